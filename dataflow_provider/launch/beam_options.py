"""Beam's pipeline options, and how they match the fields of a launch's environment."""

import json
import re
from collections.abc import Mapping

from dataflow_provider.core import values
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.record import Json

# Beam's option for each field that has the same value in both.
OPTIONS = {
    "diskSizeGb": "disk_size_gb",
    "enableStreamingEngine": "enable_streaming_engine",
    "kmsKeyName": "dataflow_kms_key",
    "machineType": "machine_type",
    "maxWorkers": "max_num_workers",
    "network": "network",
    "numWorkers": "num_workers",
    "serviceAccountEmail": "service_account_email",
    "subnetwork": "subnetwork",
    "tempLocation": "temp_location",
    "workerRegion": "worker_region",
    "workerZone": "worker_zone",
    "zone": "zone",
}
_FLEX_OPTIONS = {"sdkContainerImage": "sdk_container_image", "stagingLocation": "staging_location"}
_PUBLIC_IPS = {"WORKER_IP_PUBLIC": True, "WORKER_IP_PRIVATE": False}
# The options that the task sets, each with what to do instead.
OWNED = {
    "job_name": "Give job_name to the task.",
    "project": "Give project_id to the task.",
    "region": "Give region to the task.",
    "runner": "Remove it: the pipeline always runs on Dataflow.",
    "template_location": "Remove it: the task launches the job itself.",
}


def read_pipeline_options(value: object) -> Json:
    """Options by their name without dashes. None and "" are left out, and a rendered "True" or "False" is a flag."""
    found: Json = {}
    for key, item in values.mapping(value).items():
        name = key.strip().lstrip("-")
        if not re.fullmatch(r"[\w.-]+", name):
            raise InvalidInputError("has a key that is no option's name. Write it as in {'max_num_workers': 5}.")
        if name in ("dry_run", "dataflow_job_file"):
            raise InvalidInputError(f"has {name}, which a launch cannot honour. To start no job, give validate_only.")
        if name in found:
            raise InvalidInputError(f"has {name} twice. Keep one.")
        try:
            item = json.loads(json.dumps(item)) if not isinstance(item, str) else item
        except TypeError:
            raise InvalidInputError(f"[{key!r}] must be text, a number, True, False, a list or a mapping.") from None
        if item is not None and (item != "" or isinstance(item, values.Unrendered)):
            found[name] = item == "True" if item in ("True", "False") else item
    return found


def as_flags(options: Mapping[str, object]) -> list[str]:
    """The command line for these options: True is a bare flag, and a list repeats the flag."""
    flags = []
    for name, value in options.items():
        for item in value if isinstance(value, list) else [value]:
            if item is True:
                flags.append(f"--{name}")
            elif item is not False:
                flags.append(f"--{name}={item if isinstance(item, str) else json.dumps(item)}")
            elif name == "use_public_ips":
                # The one flag that is on unless it is turned off.
                flags.append("--no_use_public_ips")
    return flags


def options_of(environment: Json) -> Json:
    """Beam's options for the fields of an environment, but for its labels and its additional options."""
    options = {
        option: environment[field] for field, option in (OPTIONS | _FLEX_OPTIONS).items() if field in environment
    }
    if environment.get("ipConfiguration") in _PUBLIC_IPS:
        options["use_public_ips"] = _PUBLIC_IPS[environment["ipConfiguration"]]
    if environment.get("streamingMode") == "STREAMING_MODE_AT_LEAST_ONCE":
        options["dataflow_service_options"] = ["streaming_mode_at_least_once"]
    return options | ({"experiments": found} if (found := environment.get("additionalExperiments")) else {})


def environment_of(options: Json) -> Json:
    """The fields for a staged pipeline's options. A launch that left one out might put a default in its place."""
    environment = {field: options[option] for field, option in OPTIONS.items() if options.get(option)}
    ip = next((name for name, is_public in _PUBLIC_IPS.items() if is_public is options.get("use_public_ips")), None)
    return environment | ({"ipConfiguration": ip} if ip else {})


def clash(options: Mapping[str, object], environment: Json, *, merges_lists: bool = True) -> tuple[str, str] | None:
    """An option that would undo what the task sets, and what to say about it."""
    own = options_of(environment)
    for name, value in options.items():
        if name in OWNED:
            return name, f"{name}, which the task sets itself. {OWNED[name]}"
        pair = (value, own.get(name, value))
        may_agree = (list, values.Unrendered) if merges_lists else values.Unrendered
        if not any(isinstance(each, may_agree) for each in pair) and str(pair[0]) != str(pair[1]):
            return name, f"{name}, for which the task has another value. Keep one."
    return None
