"""A failure's `kind`, and whether a retry is worth it. The texts have the shapes of real ones."""

import re
from pathlib import Path

import pytest

from dataflow_provider.core import errors
from dataflow_provider.diagnostics import kinds
from dataflow_provider.emulator import Script
from tests.diagnostics.support import CRASH, GAVE_UP, LOST, POOL, WORKER, examined

CAUSES = "Workflow failed. Causes: "
STUCK = CAUSES + "The Dataflow job appears to be stuck because no worker activity has been seen in the last 1h."
BEAM = "/usr/local/lib/python3.12/site-packages/apache_beam"
HANDLING = "\n\nDuring handling of the above exception, another exception occurred:\n\n"
DIRECT = "\n\nThe above exception was the direct cause of the following exception:\n\n"


def stack(exception, file="/app/load.py", code="go()"):
    return f'Traceback (most recent call last):\n  File "{file}", line 8, in process\n    {code}\n{exception}'


def python(*arguments, **named):
    return [WORKER + stack(*arguments, **named), GAVE_UP]


def java(exception, *frames):
    return [WORKER + exception + "".join(f"\n\tat {frame}.run(Some.java:7)" for frame in frames), GAVE_UP]


def launcher(text):
    return [CRASH], [*text.splitlines(), "Error: Template launch failed: exit status 1"]


# The errors, or those and the log's lines. Then the kind, and the verdict.
CASES = {
    "KeyError": (python("KeyError: 'city' [while running 'Open connection']"), "user_exception futile"),
    "with no stack": (["KeyError: 'timeout'"], "user_exception futile"),
    "bad number": (
        java('java.lang.NumberFormatException: For input string: "x"', "java.lang.Long"),
        "user_exception futile",
    ),
    "a type in Beam's sink": (
        python("TypeError: set is not JSON serializable", f"{BEAM}/io/gcp/bigquery.py"),
        "user_exception futile",
    ),
    "own NullPointer": (
        java("java.lang.NullPointerException", "java.util.Objects", "com.shop.Load"),
        "user_exception futile",
    ),
    "a bad int": (python("ValueError: invalid literal for int() with base 10: 'x'"), "user_exception futile"),
    "on purpose": (python("ValueError: Geocoding API returned OVER_QUERY_LIMIT"), "user_exception unknown"),
    "no blob": (python("AttributeError: 'NoneType' object", code="get_blob(name).size"), "user_exception unknown"),
    "an empty answer": (python("JSONDecodeError: Expecting value: line 1 (char 0)"), "user_exception unknown"),
    "a partner's 403": (python("HTTPError: 403 Client Error: Forbidden for url"), "permissions unknown"),
    "an assertion": (java("java.lang.AssertionError: 2", "org.apache.beam.sdk.PAssert"), "user_exception unknown"),
    "generic": (python("RuntimeError: bad row"), "user_exception unknown"),
    "own words for no input": (python("ValueError: no rows for 2026-01-31"), "user_exception unknown"),
    "a service's answer": (python("KeyError: 'data'", code="return response.json()['data']"), "user_exception unknown"),
    "in a client library": (
        python("ValueError: bad page", "/lib/site-packages/google/api_core/x.py"),
        "user_exception unknown",
    ),
    "beside a lost worker": ([WORKER + stack("KeyError: 1"), LOST], "user_exception unknown"),
    "Beam's KeyError": (
        python("KeyError: 'process_bundle-1'", f"{BEAM}/runners/worker/sdk_worker.py"),
        "other_exception unknown",
    ),
    "Beam's state": (
        java("java.lang.IllegalStateException", "org.apache.beam.sdk.io.gcp.Writes"),
        "other_exception unknown",
    ),
    "Beam's check": (
        java(
            "java.lang.IllegalArgumentException",
            "org.apache.beam.sdk.util.Preconditions",
            "org.apache.beam.fn.harness.X",
        ),
        "other_exception unknown",
    ),
    "first of a chain": (
        [
            WORKER
            + stack("TimeoutError: [Errno 110] Connect call failed")
            + DIRECT
            + stack("FileNotFoundError: https://a/b")
        ],
        "network unknown",
    ),
    "in a handler": (
        [WORKER + stack("ConnectionResetError: by peer") + HANDLING + stack("KeyError: 1")],
        "passing_fault helps",
    ),
    "lost stream": (
        java("java.lang.RuntimeException: Append to stream s failed with stream doesn't exist"),
        "passing_fault helps",
    ),
    "launcher's VM": (
        [
            "Failed to start the VM, launcher-1, used for launching because of status code: UNAVAILABLE, "
            "reason: [UNAVAILABLE] 'HTTP_503'."
        ],
        "passing_fault helps",
    ),
    "stockout": ([POOL + "ZONE_RESOURCE_POOL_EXHAUSTED: Instance creation failed."], "stockout helps"),
    "newer words": (
        [CAUSES + "Project p has insufficient resource(s) to execute this workflow."],
        "worker_quota helps",
    ),
    "throttled": (
        python("google.api_core.exceptions.ResourceExhausted: 429 Too many mutations"),
        "service_quota helps",
    ),
    "another service's quota": (python("RuntimeError: QUOTA_EXCEEDED for predictions"), "service_quota helps"),
    "no input": (python("OSError: No files found based on the file pattern gs://a/*"), "not_found unknown"),
    "no table": (
        python("Forbidden: 403 Access Denied: Table t: no permission, or perhaps it does not exist"),
        "permissions unknown",
    ),
    "denied": (python("Forbidden: 403 Access Denied: Table shop:raw.orders"), "permissions futile"),
    "lost token": (java("io.grpc.StatusRuntimeException: UNAUTHENTICATED: bad credentials"), "permissions unknown"),
    "module": (python("ModuleNotFoundError: No module named 'shop'"), "missing_module futile"),
    "static initialiser": (
        java("java.lang.NoClassDefFoundError: Could not initialize class a.B"),
        "missing_module unknown",
    ),
    "another Beam": (
        python("RuntimeError: Pipeline construction environment and pipeline runtime environment are not compatible."),
        "missing_module futile",
    ),
    "wheel": (([STUCK], ["Building wheel for shop (setup.py): finished with status 'error'"]), "missing_module futile"),
    "silent index": (
        (
            [STUCK],
            [
                "ERROR: Could not find a version that satisfies a (from versions: none)",
                "ERROR: No matching distribution",
            ],
        ),
        "missing_module unknown",
    ),
    "schema": (python("BadRequest: 400 Provided Schema does not match Table t"), "bigquery_job futile"),
    "BigQuery's own fault": (
        python("RuntimeError: BigQuery job j failed. reason: backendError"),
        "passing_fault helps",
    ),
    "memory": (java("java.lang.OutOfMemoryError: Java heap space"), "memory unknown"),
    "flag": (launcher("main.py: error: the following arguments are required: --day"), "launcher_crash futile"),
    "option": (
        launcher(stack("ValueError: Bad options: \nMissing required option: project.", f"{BEAM}/pipeline.py")),
        "launcher_crash futile",
    ),
    "first of no files": (launcher(stack("IndexError: list index out of range")), "launcher_crash unknown"),
    "nothing": (["Workflow failed."], "unknown unknown"),
}


def alert_of(dataflow, said, **options):
    messages, logs = said if isinstance(said, tuple) else (said, [])
    job = dataflow.add_job("sales", script=Script(["RUNNING"]))
    for line in logs:
        job.add_log(line)
    job.fail(*messages)
    return examined(dataflow, job, **options)


@pytest.mark.parametrize(("said", "verdict"), CASES.values(), ids=CASES)
def test_the_kind_and_whether_a_retry_helps(dataflow, said, verdict):
    alert = alert_of(dataflow, said)

    assert f"{alert.kind} {alert.retry}" == verdict


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("option", "Bad options: Missing required option: project."),
        ("first of a chain", "Connect call failed (it caused FileNotFoundError: https://a/b)"),
        ("wheel", "Building wheel for shop"),
    ],
)
def test_the_cause_has_the_reason(dataflow, case, cause):
    assert cause in alert_of(dataflow, CASES[case][0]).cause


@pytest.mark.parametrize("case", ["stockout", "newer words"])
def test_the_hint_for_a_lack_of_capacity_names_fallbacks(dataflow, case):
    assert "fallbacks" in alert_of(dataflow, CASES[case][0]).hint


def test_nothing_is_futile_while_the_job_has_not_failed(dataflow):
    job = dataflow.add_job("orders", streaming=True)
    job.add_message("KeyError: 1", "ERROR")

    alert = examined(dataflow, job, blame=lambda _: True)

    assert (alert.kind, alert.retry) == ("user_exception", "unknown")


def test_the_manual_lists_exactly_the_kinds_that_there_are():
    page = (
        (Path(__file__).parents[2] / "docs" / "causes.md").read_text().partition("| `kind` |")[2].partition("\n\n")[0]
    )
    of_jobs = [
        each for each in (*vars(kinds).values(), *kinds.CAUSES, *kinds.SUMMARIES) if isinstance(each, kinds.Kind)
    ]
    of_errors = {each.kind for each in vars(errors).values() if isinstance(each, type) and hasattr(each, "final")}

    assert set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) == {each.name for each in of_jobs} | of_errors | {
        "cancelled"
    }
