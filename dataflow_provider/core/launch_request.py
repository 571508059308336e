"""What to launch: the template, its parameters and its environment, checked before anything is sent."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic.alias_generators import to_snake

from dataflow_provider.core import names, values
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.ownership import OUR_LABELS
from dataflow_provider.core.record import Json
from dataflow_provider.core.values import Reader, Unrendered, blank_is_unset, one_of, optional, shown

_LARGEST_REQUEST_BYTES = 1_000_000
_MOST_LABELS = 64 - len(OUR_LABELS)
_LABELS = "additionalUserLabels"

_text = optional(values.text)
_texts = optional(values.several(values.text))
_path = optional(values.storage_path)
_flag = blank_is_unset(values.flag)
_count = blank_is_unset(values.whole_number(1))


def _labels(value: object) -> dict[str, str] | None:
    labels = names.labels(value)
    if taken := sorted(labels.keys() & OUR_LABELS):
        raise InvalidInputError(f"has the key {taken[0]!r}, which the provider sets itself. Choose another.")
    if len(labels) > _MOST_LABELS:
        raise InvalidInputError(f"has {len(labels)} entries. Beside the provider's own, {_MOST_LABELS} fit.")
    return labels or None


SHARED_FIELDS: dict[str, Reader[Any]] = {
    "additionalExperiments": _texts,
    "additionalPipelineOptions": _texts,
    _LABELS: _labels,
    "diskSizeGb": blank_is_unset(values.whole_number(0)),
    "enableStreamingEngine": _flag,
    "ipConfiguration": optional(one_of("WORKER_IP_", ["UNSPECIFIED", "PUBLIC", "PRIVATE"])),
    "kmsKeyName": _text,
    "machineType": _text,
    "maxWorkers": _count,
    "network": _text,
    "numWorkers": _count,
    "serviceAccountEmail": _text,
    "streamingMode": optional(one_of("STREAMING_MODE_", ["UNSPECIFIED", "EXACTLY_ONCE", "AT_LEAST_ONCE"])),
    "subnetwork": _text,
    "tempLocation": _path,
    "workerRegion": _text,
    "workerZone": _text,
    "zone": _text,
}
FLEX_FIELDS: dict[str, Reader[Any]] = {
    "autoscalingAlgorithm": optional(one_of("AUTOSCALING_ALGORITHM_", ["UNKNOWN", "NONE", "BASIC"])),
    "dumpHeapOnOom": _flag,
    "enableLauncherVmSerialPortLogging": _flag,
    "flexrsGoal": optional(one_of("FLEXRS_", ["UNSPECIFIED", "SPEED_OPTIMIZED", "COST_OPTIMIZED"])),
    "launcherMachineType": _text,
    "saveHeapDumpsToGcsPath": _path,
    "sdkContainerImage": _text,
    "stagingLocation": _path,
}
CLASSIC_FIELDS: dict[str, Reader[Any]] = {"bypassTempDirValidation": _flag}
_ALL_FIELDS = SHARED_FIELDS | FLEX_FIELDS | CLASSIC_FIELDS

# Arguments of their own for the fields that most launches set.
SHORTCUTS = {
    "machine_type": "machineType",
    "max_workers": "maxWorkers",
    "num_workers": "numWorkers",
    "service_account_email": "serviceAccountEmail",
    "temp_location": "tempLocation",
    "subnetwork": "subnetwork",
    "labels": _LABELS,
}
_BY_SPELLING = {spelling: name for name in _ALL_FIELDS for spelling in (name, to_snake(name))}


@dataclass(frozen=True)
class LaunchRequest:
    template: str
    is_flex: bool
    job_name: str
    parameters: dict[str, str] = field(repr=False)
    environment: Json = field(repr=False)
    update: bool = False
    transform_name_mapping: dict[str, str] = field(default_factory=dict)

    def named(self, job_name: str, labels: Mapping[str, str]) -> LaunchRequest:
        labels = {**self.environment.get(_LABELS, {}), **labels}
        return replace(self, job_name=job_name, environment=self.environment | {_LABELS: labels})

    def body(self) -> Json:
        body: Json = {
            "jobName": self.job_name,
            "parameters": self.parameters,
            "environment": self.environment,
        }
        if self.update:
            # Plural for Flex, singular for classic.
            renames = "transformNameMappings" if self.is_flex else "transformNameMapping"
            body |= {"update": True, renames: self.transform_name_mapping}
        return body

    def without_values(self, answer: str) -> str:
        """Dataflow quotes parameters that it refuses, and they may be secrets."""
        return _without(self.parameters, answer)

    def without_secrets(self, job_text: str) -> str:
        """As `without_values`, but an error must still make sense: short words and Storage paths stay."""
        parameters = self.parameters.items()
        return _without({k: v for k, v in parameters if len(v) >= 8 and not v.startswith("gs://")}, job_text)


def _without(parameters: Mapping[str, str], text: str) -> str:
    keys = {value: key for key, value in parameters.items() if value.strip() and value in text}
    # Shorter values would match ordinary words and numbers, unless they stand in quotes.
    patterns = [
        rf"(?<![^\W_]){re.escape(value)}(?![^\W_])" if len(value) > 3 else rf"(?<=['\"]){re.escape(value)}(?=['\"])"
        for value in sorted(keys, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), lambda found: f"<value of {keys[found[0]]}>", text) if patterns else text


def template_path(value: object) -> str:
    path = values.text(value)
    if path.lower().endswith((".py", ".jar")):
        raise InvalidInputError(
            f"is {shown(path)}, a pipeline's code. Dataflow launches a staged template: make one with "
            "`gcloud dataflow flex-template build` (Flex) or by running the pipeline with --template_location "
            "(classic), and give the path of the file that this writes."
        )
    if values.storage_path(path).endswith("/") or path.count("/") < 3:
        raise InvalidInputError(f"is {shown(path)}, a bucket or folder. Give the path of the template's file.")
    return path


def strings_by_key(value: object) -> dict[str, str]:
    found = values.mapping(value)
    for key, item in found.items():
        if not isinstance(item, str):
            raise InvalidInputError(f"[{key!r}] must be a string, not {type(item).__name__}. {_quoted_form(item)}")
    return found


def _quoted_form(value: object) -> str:
    if value is None:
        return 'Leave it out, or write "" for an empty value.'
    if isinstance(value, (bool, int, float)):
        return f'Write "{json.dumps(value)}".'
    if isinstance(value, (list, tuple, set)):
        return 'Join the items as the template expects them, such as "a,b".'
    return 'Write it in quotes, such as "2026-01-31" or \'{"a": 1}\'.'


def environment(value: object) -> Json:
    found: Json = {}
    for key, item in values.mapping(value).items():
        name = _BY_SPELLING.get(key.strip())
        if name is None:
            raise InvalidInputError(f"has no field {shown(key)}.{values.suggestion(key, _ALL_FIELDS)}")
        setting = values.read(f"[{key!r}]", _ALL_FIELDS[name], item)
        if setting is not None:
            if name in found:
                raise InvalidInputError(f"has {name} twice, also as {to_snake(name)}. Keep one.")
            found[name] = setting
    return found


def merged_environment(arguments: Mapping[str, Any], *, is_flex: bool | None) -> Json:
    """`environment` with the shortcut arguments in it. `is_flex` is None while the kind is not known."""
    given = arguments.get("environment", {})
    merged = {} if isinstance(given, Unrendered) else dict(given)
    for argument, name in SHORTCUTS.items():
        if arguments.get(argument) is not None:
            if name in merged:
                raise InvalidInputError(f"{argument} is given twice, also as {name} in environment. Keep one.")
            merged[name] = arguments[argument]

    other_kind, its_fields = ("classic", CLASSIC_FIELDS) if is_flex else ("Flex", FLEX_FIELDS)
    if is_flex is not None and (foreign := sorted(merged.keys() & its_fields.keys())):
        raise InvalidInputError(f"environment has {foreign[0]}, which only {other_kind} templates take. Remove it.")
    known = {name: setting for name, setting in merged.items() if not isinstance(setting, Unrendered)}
    if known.get("numWorkers", 0) > known.get("maxWorkers", float("inf")):
        raise InvalidInputError(
            f"num_workers ({known['numWorkers']}) cannot exceed max_workers ({known['maxWorkers']})."
        )
    if "workerRegion" in known and known.keys() & {"workerZone", "zone"}:
        raise InvalidInputError("environment has both workerRegion and workerZone (or zone). Keep one.")
    if is_flex and isinstance(arguments.get("parameters"), dict):
        _refuse_settings_as_parameters(arguments["parameters"], known)
    return merged


def _refuse_settings_as_parameters(parameters: Mapping[str, str], settings: Json) -> None:
    """A Flex launcher passes both on as pipeline options, and the provider always sets labels."""
    for key in parameters:
        if key == "labels" or _BY_SPELLING.get(key) == _LABELS:
            raise InvalidInputError(f"parameters has {key}, which would replace the job's labels. Use labels=.")
        if _BY_SPELLING.get(key) in settings:
            raise InvalidInputError(f"{key} is given twice, in parameters and as a launch setting. Keep one.")


def build(arguments: Mapping[str, Any]) -> LaunchRequest:
    flex_path = arguments.get("template_spec_path")
    request = LaunchRequest(
        template=flex_path or arguments["template_path"],
        is_flex=bool(flex_path),
        job_name=arguments["job_name"] or "",
        parameters=arguments["parameters"],
        environment=merged_environment(arguments, is_flex=bool(flex_path)),
    )
    size = len(json.dumps(request.body(), ensure_ascii=False).encode(errors="replace"))
    if size > _LARGEST_REQUEST_BYTES:
        raise InvalidInputError(
            f"parameters make a request of {size:,} bytes, and Dataflow takes 1 MB. "
            "Put large values in Cloud Storage and pass their paths."
        )
    return request
