"""The fields that each request may have, checked as Google's front end checks them."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from dataflow_provider.emulator.clock import parse_time
from dataflow_provider.emulator.errors import Json, bad_field, bad_value
from dataflow_provider.emulator.script import IMPORTANCES

# A shape is a type, a set of enum names, [shape] for a list, TEXT_MAP, or a mapping of field to shape.
TEXT_MAP = object()

_ENVIRONMENT: Json = {
    "additionalExperiments": [str],
    "additionalPipelineOptions": [str],
    "additionalUserLabels": TEXT_MAP,
    "diskSizeGb": int,
    "enableStreamingEngine": bool,
    "ipConfiguration": {"WORKER_IP_UNSPECIFIED", "WORKER_IP_PUBLIC", "WORKER_IP_PRIVATE"},
    "kmsKeyName": str,
    "machineType": str,
    "maxWorkers": int,
    "network": str,
    "numWorkers": int,
    "serviceAccountEmail": str,
    "streamingMode": {f"STREAMING_MODE_{mode}" for mode in ("UNSPECIFIED", "EXACTLY_ONCE", "AT_LEAST_ONCE")},
    "subnetwork": str,
    "tempLocation": str,
    "workerRegion": str,
    "workerZone": str,
    "zone": str,
}
_FLEX_ENVIRONMENT = _ENVIRONMENT | {
    "autoscalingAlgorithm": {f"AUTOSCALING_ALGORITHM_{name}" for name in ("UNKNOWN", "NONE", "BASIC")},
    "dumpHeapOnOom": bool,
    "enableLauncherVmSerialPortLogging": bool,
    "flexrsGoal": {"FLEXRS_UNSPECIFIED", "FLEXRS_SPEED_OPTIMIZED", "FLEXRS_COST_OPTIMIZED"},
    "launcherMachineType": str,
    "saveHeapDumpsToGcsPath": str,
    "sdkContainerImage": str,
    "stagingLocation": str,
}
_LAUNCH: Json = {"jobName": str, "parameters": TEXT_MAP, "update": bool}

FLEX_BODY: Json = {
    "validateOnly": bool,
    "launchParameter": {
        **_LAUNCH,
        "containerSpec": {"image": str, "sdkInfo": {"language": str, "version": str}},
        "containerSpecGcsPath": str,
        "environment": _FLEX_ENVIRONMENT,
        "launchOptions": TEXT_MAP,
        "transformNameMappings": TEXT_MAP,
    },
}
CLASSIC_BODY: Json = {
    **_LAUNCH,
    "environment": _ENVIRONMENT | {"bypassTempDirValidation": bool},
    "transformNameMapping": TEXT_MAP,
}
STOP_BODY: Json = {"requestedState": str, "labels": TEXT_MAP, "id": str, "projectId": str, "location": str}
TUNE_BODY: Json = {
    "runtimeUpdatableParams": {"minNumWorkers": int, "maxNumWorkers": int, "workerUtilizationHint": float}
}
LOGS_BODY: Json = {"resourceNames": [str], "filter": str, "orderBy": str, "pageSize": int, "pageToken": str}
IMPERSONATE_BODY: Json = {"delegates": [str], "scope": [str], "lifetime": str}

_PAGE: Json = {"pageSize": int, "pageToken": str}
CLASSIC_QUERY: Json = {"gcsPath": str, "validateOnly": {"true", "false"}}
GET_QUERY: Json = {"view": {f"JOB_VIEW_{view}" for view in ("UNKNOWN", "SUMMARY", "ALL", "DESCRIPTION")}}
LIST_QUERY: Json = {
    **_PAGE,
    **GET_QUERY,
    "filter": {"UNKNOWN", "ALL", "TERMINATED", "ACTIVE"},
    "filterExpression": str,
    "name": str,
    "createTimeRange.startTime": datetime,
    "createTimeRange.endTime": datetime,
    "terminationTimeRange.startTime": datetime,
    "terminationTimeRange.endTime": datetime,
}
TUNE_QUERY: Json = {"updateMask": str}
TIME_SERIES_QUERY: Json = {
    **_PAGE,
    "filter": str,
    "interval.startTime": datetime,
    "interval.endTime": datetime,
    "view": {"FULL"},
}
METRICS_QUERY: Json = {"startTime": datetime}
MESSAGES_QUERY: Json = {
    **_PAGE,
    "minimumImportance": {f"JOB_MESSAGE_{level}" for level in ("IMPORTANCE_UNKNOWN", *IMPORTANCES)},
    "startTime": datetime,
    "endTime": datetime,
}


def read(value: Any, shape: Any, path: str = "") -> Any:
    """``value`` with its numbers and times parsed and its nulls dropped, or a 400."""
    if isinstance(shape, Mapping) and isinstance(value, dict):
        return _read_fields(value, shape, path)
    if shape is TEXT_MAP and isinstance(value, dict):
        return {key: read(text, str, f"{path}[{key}].value") for key, text in value.items()}
    if isinstance(shape, list) and isinstance(value, list):
        return [read(item, shape[0], f"{path}[{index}]") for index, item in enumerate(value)]
    if isinstance(shape, set) and isinstance(value, str) and value in shape:
        return value
    if shape is int and re.fullmatch(r"-?\d{1,10}", str(value)):
        return int(value)
    if shape is float and type(value) in (int, float):
        return float(value)
    if shape is datetime:
        try:
            return parse_time(value)
        except ValueError:
            raise bad_value(path, "type.googleapis.com/google.protobuf.Timestamp", value) from None
    if shape in (str, bool) and isinstance(value, shape):
        return value
    kinds: dict[object, str] = {str: "TYPE_STRING", int: "TYPE_INT32", float: "TYPE_DOUBLE", bool: "TYPE_BOOL"}
    other = "TYPE_ENUM" if isinstance(shape, set) else "TYPE_MESSAGE"
    raise bad_value(path, kinds[shape] if isinstance(shape, type) else other, value)


def _read_fields(value: Json, shape: Mapping[str, Any], path: str) -> Json:
    fields = {}
    for name, item in value.items():
        if name not in shape:
            where = f" at '{path}'" if path else ""
            raise bad_field(path, f'Invalid JSON payload received. Unknown name "{name}"{where}: Cannot find field.')
        if item is not None:
            snake_case = re.sub("[A-Z]", r"_\g<0>", name).lower()
            fields[name] = read(item, shape[name], f"{path}.{snake_case}".lstrip("."))
    return fields
