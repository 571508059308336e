"""What a task stages and sends, beside the job that Beam submits when the same program is run by hand."""

import json
import os
import re
import subprocess
from argparse import ArgumentParser
from importlib.metadata import version
from importlib.util import find_spec

import pytest
from packaging.version import Version

from dataflow_provider.launch.beam_options import snake_case
from tests.launch.python.support import PIPELINE, TEMP

pytestmark = [pytest.mark.slow]

# Runs a module as by hand, and prints the job in place of submitting it.
BY_HAND = """
import os, runpy, sys
import google.auth, google.auth.credentials
from apache_beam.runners.dataflow.internal import apiclient
google.auth.default = lambda *_, **__: (google.auth.credentials.AnonymousCredentials(), None)
apiclient.DataflowApplicationClient.submit_job_description = lambda _, job: (print(job.json(), flush=True), os._exit(0))
runpy._run_module_as_main(sys.argv.pop(1))
"""
TEXT, OUT, TABLE = "gs://shop/in.txt", "gs://shop/out", "shop-1:sales.out"
FILES = {"input": TEXT, "output": OUT}
TOPIC = "projects/shop-1/topics/in"
# Those that Beam installs, and that build with no Java, no further packages and no service but Cloud Storage.
EXAMPLES = {
    "wordcount": FILES,
    "wordcount_minimal": FILES,
    "wordcount_debugging": FILES,
    "wordcount_with_metrics": FILES,
    "streaming_wordcount": {"input_topic": TOPIC, "output_topic": TOPIC},
    "streaming_wordcount_debugging": {"input_topic": TOPIC, "output_topic": TOPIC},
    "avro_nyc_trips": FILES,
    "matrix_power": {"input_matrix": TEXT, "input_vector": TEXT, "output": OUT, "exponent": "1"},
    "rate_limiter_simple": {},
    "complete.autocomplete": FILES,
    "complete.estimate_pi": {"output": OUT},
    "complete.tfidf": {"uris": TEXT, "output": OUT},
    "complete.top_wikipedia_sessions": FILES,
    "complete.distribopt": FILES,
    "complete.game.user_score": FILES,
    "complete.game.hourly_team_score": {"input": TEXT, "dataset": "games"},
    "complete.game.leader_board": {"topic": TOPIC, "dataset": "games"},
    "complete.game.game_stats": {"topic": TOPIC, "dataset": "games"},
    "cookbook.bigquery_schema": {"output": TABLE},
    "cookbook.bigquery_side_input": {"output": OUT, "num_groups": "2"},
    "cookbook.bigquery_tornadoes": {"output": TABLE},
    "cookbook.coders": FILES,
    "cookbook.custom_ptransform": FILES,
    "cookbook.filters": {"output": TABLE},
    "cookbook.group_with_coder": FILES,
    "cookbook.mergecontacts": {f"input_{kind}": TEXT for kind in ("email", "phone", "snailmail")}
    | {"output_tsv": OUT, "output_stats": OUT},
    "cookbook.multiple_output_pardo": FILES,
}
WORKER_OPTIONS = {
    "num_workers": 2,
    "max_num_workers": 5,
    "autoscaling_algorithm": "NONE",
    "machine_type": "n2-standard-2",
    "disk_size_gb": 40,
    "disk_type": "compute.googleapis.com/projects//zones//diskTypes/pd-ssd",
    "disk_provisioned_iops": 3000,
    "disk_provisioned_throughput_mibps": 140,
    "network": "vpc",
    "subnetwork": "regions/us-central1/subnetworks/data",
    "sdk_container_image": "example.com/beam:1",
    "sdk_harness_container_image_overrides": ".*java.*,example.com/java:1",
    "default_sdk_harness_log_level": "DEBUG",
    "sdk_harness_log_level_overrides": '{"a.b": "DEBUG"}',
    "no_use_public_ips": True,
    "min_cpu_platform": "Intel Ice Lake",
    "max_cache_memory_usage_mb": 50,
    "element_processing_timeout_minutes": 30,
    "worker_zone": "us-central1-f",
    "service_account_email": "worker@example-project.iam.gserviceaccount.com",
    "dataflow_kms_key": "projects/shop-1/locations/us-central1/keyRings/a/cryptoKeys/b",
    "dataflow_service_options": "enable_prime",
    "experiments": "one",
    "enable_hot_key_logging": True,
    "flexrs_goal": "COST_OPTIMIZED",
    "number_of_worker_harness_threads": 4,
    "resource_hints": "min_ram=8GB",
    "staging_location": "gs://shop/staging",
}
# These exclude some of the above.
OTHER_OPTIONS = [
    {"zone": "us-central1-f", "use_public_ips": True, "worker_harness_container_image": "example.com/beam:1"},
    {"worker_region": "us-east1", "streaming": True, "dataflow_container_base_repository": "example.com/beam"},
]
# Python 3.10 and `make test-lowest` have an older Beam, which lacks some or all of these.
IS_OLDER_BEAM = Version(version("apache-beam")) < Version("2.79")
NEW_OPTIONS = {"dataflow_container_base_repository", "disk_provisioned_iops", "disk_provisioned_throughput_mibps"}


@pytest.fixture
def compare(dataflow, python_task, warm_python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataflow.path(TEXT).write_text("1 2\n")

    def run(module, parameters, options=None, spell=str):
        given = {"runner": "DataflowRunner", "project": dataflow.project_id, "region": dataflow.region}
        given |= {"job_name": "sales", "temp_location": TEMP} | parameters | (options or {})
        flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items()]
        variables = os.environ | {"STORAGE_EMULATOR_HOST": dataflow.url}
        by_hand = subprocess.run(
            [warm_python, "-c", BY_HAND, module, *flags], env=variables, capture_output=True, text=True
        )
        assert by_hand.stdout, by_hand.stderr
        options = {spell(name): value for name, value in (options or {}).items()}
        arguments = {"py_file": None, "py_module": module, "parameters": parameters, "pipeline_options": options}
        assert python_task(**arguments, wait=False, skip_code_after=True).run().value

        [job], beams = dataflow.jobs, json.loads(by_hand.stdout)
        staged = json.loads(dataflow.path(job.template).read_text())
        assert for_workers(dataflow, staged) == for_workers(dataflow, beams)
        assert {name: value for name, value in job.environment.items() if "Labels" not in name} == as_launch(beams)

    return run


def for_workers(dataflow, job):
    """The job and its steps, without what differs from run to run, and what only makes it a template of the task's."""
    from apache_beam.portability.api import beam_runner_api_pb2

    environment = job["environment"]
    options = environment.pop("sdkPipelineOptions")["options"]
    graph = beam_runner_api_pb2.Pipeline.FromString(dataflow.path(options["pipelineUrl"]).read_bytes())
    steps = sorted((each.unique_name, each.spec.urn) for each in graph.components.transforms.values())
    for name in "template_location", "labels", "pipelineProtoHash", "dry_run":
        options.pop(name, None)
    for each in environment, options:
        each["experiments"] = sorted(entry for entry in each["experiments"] if not entry.startswith("emulator_python"))
    options["beam_plugins"].sort()
    for pool in environment["workerPools"]:
        packages = [each["name"] for each in pool.get("packages", ())]
        pool["packages"] = sorted(name for name in packages if "pipeline_modules" not in name)
        for image in pool["sdkHarnessContainerImages"]:
            image["capabilities"].sort()
    text = json.dumps([job["name"], job["type"], environment, options, steps])
    return json.loads(re.sub(r"sales\.\d+\.\d+", "sales.TIME", text))


def as_launch(job):
    """What a classic launch's environment must say of a job that Beam has built."""
    environment = job["environment"]
    [pool] = environment["workerPools"]
    fields = {name: pool.get(name) for name in ("numWorkers", "machineType", "diskSizeGb", "network", "subnetwork")}
    fields |= {name: environment.get(name) for name in ("serviceAccountEmail", "workerRegion", "workerZone")}
    fields |= {
        "ipConfiguration": pool.get("ipConfiguration"),
        "maxWorkers": pool["autoscalingSettings"].get("maxNumWorkers"),
        "kmsKeyName": environment.get("serviceKmsKeyName"),
        "enableStreamingEngine": "enable_streaming_engine" in environment["experiments"],
        "tempLocation": TEMP,
    }
    return {name: value for name, value in fields.items() if value}


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_of_beams_examples_gives_beams_own_job(compare, example):
    module = f"apache_beam.examples.{example}"
    if IS_OLDER_BEAM and not find_spec(module):
        pytest.skip("This Beam does not have that example yet.")

    compare(module, EXAMPLES[example])


def camel_case(name):
    camel = re.sub("_(.)", lambda found: found[1].upper(), name)
    assert snake_case(camel) == name
    return camel


@pytest.mark.parametrize("spell", [str, camel_case])
@pytest.mark.parametrize("options", [WORKER_OPTIONS, *OTHER_OPTIONS], ids=["most", "zone", "region"])
def test_each_worker_option_gives_beams_own_job(compare, tmp_path, options, spell):
    (tmp_path / "plain.py").write_text(PIPELINE)
    if IS_OLDER_BEAM:
        options = {name: value for name, value in options.items() if name not in NEW_OPTIONS}

    compare("plain", {}, options, spell)


def test_no_worker_option_of_beams_is_left_out():
    from apache_beam.options.pipeline_options import WorkerOptions

    WorkerOptions._add_argparse_args(parser := ArgumentParser())

    assert set(vars(parser.parse_args([]))) <= set().union(WORKER_OPTIONS, *OTHER_OPTIONS)
