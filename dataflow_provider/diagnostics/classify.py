"""Pick from a job's errors the line that a person would pick, and say what kind of failure it is."""

import re
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from dataflow_provider.api.responses import JOBS_QUOTA


class Worth(IntEnum):
    """How much an error tells, least first."""

    NOTHING = 0
    SUMMARY = 1
    POINTS_ELSEWHERE = 2
    UNKNOWN = 3
    EXPLAINS = 4
    EXCEPTION = 5


class Kind(NamedTuple):
    name: str
    worth: Worth
    # Short fragments, as Dataflow's wording drifts.
    fragments: tuple[str, ...]
    hint: str


_MORE_MEMORY = "use a machine type with more memory or fewer threads per worker, or look for a hot key."

# Matched against an exception's own line only: its stack, or a user's message, can hold any word.
_EXCEPTION_KINDS = (
    Kind("memory", Worth.EXCEPTION, ("MemoryError",), f"A worker ran out of memory: {_MORE_MEMORY}"),
    Kind(
        "missing module",
        Worth.EXCEPTION,
        ("ModuleNotFoundError", "No module named", "ClassNotFoundException", "NoClassDefFoundError"),
        "A dependency is missing where the pipeline runs: add it to the template's image, requirements or jar.",
    ),
)
USER_EXCEPTION = Kind(
    "user exception",
    Worth.EXCEPTION,
    (),
    "The pipeline's code raised this: fix the code or the input, as running it again will likely fail the same way.",
)
LAUNCHER_CRASH = Kind(
    "launcher crash",
    Worth.POINTS_ELSEWHERE,
    ("Error occurred in the launcher container", "Failed to read the job file", "Failed to read the result file"),
    "The Flex launcher failed before it built the job: check the parameters and the template's start-up code.",
)
LAUNCHER_TIMEOUT = Kind(
    "launcher timeout",
    Worth.POINTS_ELSEWHERE,
    ("Timeout in polling result file",),
    "The Flex launcher did not finish in time: put the dependencies in the image, check that the launcher can reach "
    "Google's APIs, and do not wait for the pipeline in its main program.",
)

# The first match counts. A stockout's text also says "quota", so it comes first.
_SERVICE_KINDS = (
    Kind(
        "stockout",
        Worth.EXPLAINS,
        ("ZONE_RESOURCE_POOL_EXHAUSTED", "does not have enough resources available"),
        "The zone has no such machines free: try again later, or use another machine type, zone or region.",
    ),
    Kind(
        "quota",
        Worth.EXPLAINS,
        ("QUOTA_EXCEEDED", "insufficient quota", *JOBS_QUOTA),
        "The project is out of quota in this region: ask for more, lower max_workers, or run fewer jobs at once.",
    ),
    Kind(
        "permissions",
        Worth.EXPLAINS,
        ("compute.subnetworks.use",),
        "Grant roles/compute.networkUser on the subnetwork to the Dataflow service agent and the workers' account.",
    ),
    Kind(
        "permissions",
        Worth.EXPLAINS,
        ("service agent cannot access the worker service account", "problem refreshing your credentials"),
        "Check that the workers' account exists and is enabled, and that the Dataflow service agent has "
        "roles/dataflow.serviceAgent.",
    ),
    Kind(
        "permissions",
        Worth.EXPLAINS,
        ("Permissions verification for controller service account", "Missing permissions"),
        "Grant the workers' account roles/dataflow.worker, and access to whatever the error names.",
    ),
    Kind(
        "disabled API",
        Worth.EXPLAINS,
        ("Cloud APIs need to be enabled",),
        "Enable the APIs that the job's errors name, in the job's project.",
    ),
    Kind(
        "network",
        Worth.EXPLAINS,
        ("is not accessible to Dataflow Service account",),
        "Check that the subnetwork exists in the job's region; a Shared VPC needs its full URL and "
        "roles/compute.networkUser.",
    ),
    Kind("memory", Worth.EXPLAINS, ("GC thrashing",), f"A worker ran out of memory: {_MORE_MEMORY}"),
    Kind(
        "memory",
        Worth.POINTS_ELSEWHERE,
        ("lost contact with the service", "Timed out waiting for an update from the worker"),
        f"A worker was lost, most often for lack of memory: {_MORE_MEMORY}",
    ),
    Kind(
        "stuck",
        Worth.POINTS_ELSEWHERE,
        ("appears to be stuck",),
        "No worker reported for an hour: look in the workers' start-up logs for a failed install or a blocked network.",
    ),
    LAUNCHER_TIMEOUT,
    LAUNCHER_CRASH,
    Kind(
        "retries used up",
        Worth.SUMMARY,
        ("a work item has failed", "A work item was attempted"),
        "The same piece of work failed on every attempt: the workers' logs have the exception.",
    ),
)
_NO_CAUSE = Kind("no cause", Worth.NOTHING, (), "")
_UNKNOWN = Kind("unknown", Worth.UNKNOWN, (), "")

_TRACEBACK = "Traceback (most recent call last):"
_EXCEPTION = re.compile(r"(?<![\w.$])(?:\w+\.)*(?:[A-Z][\w$]*Error|(?:[A-Z][\w$]*)?Exception)(?=: |$)")
_CAUSED_BY = re.compile(r"^Caused by: (.+)", re.MULTILINE)
_PREAMBLE = re.compile(r"^(?:\([0-9a-f]+\): |Workflow failed\. Causes: |Error message from worker: |generic::\w+: )+")
_COMPUTE_CODE = re.compile(r"\b(?:QUOTA_EXCEEDED|ZONE_RESOURCE_POOL_EXHAUSTED)\w*")
_LAUNCHER_NOISE = re.compile(r"Template launch failed|failed with exit status|See console logs")


class Finding(NamedTuple):
    kind: Kind
    line: str

    @property
    def without_values(self) -> str:
        """Only the exception's name, or Dataflow's own fixed words."""
        exception = (
            re.search(r"[\w.$]*(?:Error|Exception)\b", self.line) if self.kind.worth is Worth.EXCEPTION else None
        )
        named = exception[0] if exception else next((each for each in self.kind.fragments if each in self.line), "")
        return f"{named} [the text is not shown]".strip()


def diagnose(error: str) -> Finding:
    text = _PREAMBLE.sub("", error.strip())
    if line := _exception_line(text, is_from_worker="Error message from worker" in error):
        return Finding(_match(_EXCEPTION_KINDS, line) or USER_EXCEPTION, line)
    if text.rstrip(".") in ("", "Workflow failed"):
        return Finding(_NO_CAUSE, text)
    lines = text.splitlines()
    if not (kind := _match(_SERVICE_KINDS, text)):
        return Finding(_UNKNOWN, lines[0].strip())
    line = next(line for line in lines if _match([kind], line))
    # Compute Engine's code comes after a long opening that is the same for every cause.
    code = _COMPUTE_CODE.search(line)
    return Finding(kind, line[code.start() if code else 0 :].strip())


def _match(kinds: Iterable[Kind], text: str) -> Kind | None:
    # Plain loops, as this runs for each of a job's errors.
    for kind in kinds:
        for fragment in kind.fragments:
            if fragment in text:
                return kind
    return None


def _exception_line(text: str, *, is_from_worker: bool = False) -> str:
    """The line of the exception: the first unindented one of Python's last traceback, or Java's last "Caused by"."""
    if _TRACEBACK in text:
        lines = text.rpartition(_TRACEBACK)[2].splitlines()
        unindented = [line for line in lines[1:] if line.strip() and not line[0].isspace()]
        # Where the indentation was lost on the way, only the exception's name tells.
        if unindented and not unindented[0].startswith('File "'):
            return unindented[0].strip()
        if named := _last_named_exception(lines):
            return named
    if causes := _CAUSED_BY.findall(text):
        return str(causes[-1]).strip()
    first_line = text.partition("\n")[0].strip()
    return first_line if _EXCEPTION.match(first_line) or (is_from_worker and _EXCEPTION.search(first_line)) else ""


def _last_named_exception(lines: list[str]) -> str:
    for line in reversed(lines):
        if found := _EXCEPTION.search(line.rstrip()):
            return line[found.start() :].strip()
    return ""


def explains(error: str) -> bool:
    """Whether the error names a cause, so that there is no need to wait for a better one."""
    return diagnose(error).kind.worth > Worth.SUMMARY


def ranked(errors: Mapping[str, int]) -> dict[str, int]:
    """Merge the repeats among errors, which are counts by text, and put the most informative first.

    Of two that tell as much, the one that came more often wins, then the later: an error that is retried away
    comes once, and the one that fails the job comes on every attempt.
    """
    groups: dict[str, tuple[Worth, int, int, str]] = {}
    for position, (error, count) in enumerate(errors.items()):
        kind, line = diagnose(error)
        # Each attempt has a stack and a step number of its own.
        key = re.sub(r"-ptransform-\d+", "", line) if kind.worth is Worth.EXCEPTION else _PREAMBLE.sub("", error)
        so_far = groups[key][1] if key in groups else 0
        groups[key] = (kind.worth, so_far + count, position, error)
    return {error: count for _, count, _, error in sorted(groups.values(), reverse=True) if error.strip()}


def diagnose_logs(lines: list[tuple[str, str]]) -> Finding | None:
    """Find a cause in (severity, text) pairs, oldest first. A launcher logs its traceback line by line, as INFO."""
    texts = [text.rstrip("\n") for _, text in lines]
    joined = "\n".join(texts)
    has_stack = _TRACEBACK in joined or _CAUSED_BY.search(joined)
    if line := (has_stack and _exception_line(joined)) or _last_named_exception(joined.splitlines()):
        return Finding(_match(_EXCEPTION_KINDS, line) or USER_EXCEPTION, line)
    findings = [
        diagnose(text)
        for severity, text in lines
        if (severity in ("ERROR", "CRITICAL") or re.search(r"\b(?:error|ERROR):", text))
        and not _LAUNCHER_NOISE.search(text)
    ]
    telling = [finding for finding in reversed(findings) if finding.kind.worth >= Worth.UNKNOWN]
    return max(telling, key=lambda finding: finding.kind.worth, default=None)
