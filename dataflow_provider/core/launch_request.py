"""What to launch: the template, its parameters and its environment, checked before anything is sent."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from dataflow_provider.core import environment, names, values
from dataflow_provider.core.environment import EXPERIMENTS, LABELS, PIPELINE_OPTIONS, option_name
from dataflow_provider.core.errors import DataflowError, InvalidInputError
from dataflow_provider.core.masking import without_values
from dataflow_provider.core.record import Json
from dataflow_provider.core.values import Unrendered, shown

_LARGEST_REQUEST_BYTES = 1_000_000
# Dataflow's own ways to replace a job. They take away the 409 for a name that is held, and can cancel the old job.
_REPLACING = re.compile(r"\b(create_or_update_job|update_strategy_\w+|parallel_replace_job_\w+)")
_HOLD_EXPERIMENTS = (
    "experiment",
    "experiments",
    "additionalexperiments",
    "dataflowserviceoption",
    "dataflowserviceoptions",
)
_USE_A_DEPLOY = "Remove it. To replace a streaming job, use DataflowDeployStreamingJobOperator and its strategy."


@dataclass(frozen=True)
class LaunchRequest:
    template: str
    is_flex: bool
    job_name: str
    parameters: dict[str, str] = field(repr=False)
    environment: Json = field(repr=False)
    update: bool = False
    transform_name_mapping: dict[str, str] = field(default_factory=dict)
    # Why the request could not be made from its templates this time. A task that has its job needs no request.
    error: DataflowError | None = None

    @classmethod
    def unavailable(cls, error: DataflowError) -> LaunchRequest:
        return cls("", False, "", {}, {}, error=error)

    def named(self, job_name: str, labels: Mapping[str, str]) -> LaunchRequest:
        labels = {**self.environment.get(LABELS, {}), **labels}
        return replace(self, job_name=job_name, environment=self.environment | {LABELS: labels})

    @property
    def options(self) -> dict[str, str]:
        """Parameters and additional pipeline options: the values that can be secrets."""
        return pipeline_options(self.environment) | self.parameters

    @property
    def is_flexrs(self) -> bool:
        goals = [value for key, value in self.options.items() if _plain(key) == "flexrsgoal"]
        return any("OPTIMIZED" in goal.upper() for goal in [*goals, self.environment.get("flexrsGoal", "")])

    def body(self) -> Json:
        if self.error:
            raise self.error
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
        return without_values({value: key for key, value in self.options.items()}, answer)


def pipeline_options(settings: Json) -> dict[str, str]:
    """An environment's additional pipeline options, by name."""
    entries = next(
        (item for key, item in settings.items() if environment.BY_SPELLING.get(key) == PIPELINE_OPTIONS), None
    )
    entries = [] if isinstance(entries, Unrendered) else values.several(str)(entries or [])
    return {option_name(entry): entry.lstrip("-").removeprefix(option_name(entry))[1:] for entry in entries}


def _plain(option: str) -> str:
    """Java and Python spell an option differently."""
    return re.sub(r"[-_\s]", "", option).lower()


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


def numbers_as_text(value: object) -> object:
    """For parameters that come from an XCom or a mapping, whose author cannot put them in quotes."""
    if value is None:
        return None
    found = values.mapping(value)
    return {key: json.dumps(item) if isinstance(item, (int, float)) else item for key, item in found.items()}


def fitted_labels(value: object) -> object:
    """For labels that a template or a mapping filled in."""
    if value is None or str(value).strip() in ("", "None"):
        return value
    found = values.mapping(numbers_as_text(value))
    return {key: names.fitted_label(item) if isinstance(item, str) else item for key, item in found.items()}


def fitted_environment(value: object) -> object:
    if value is None:
        return None
    found = values.mapping(value)
    return found | {key: fitted_labels(found[key]) for key in found if environment.BY_SPELLING.get(key) == LABELS}


def checked_environment(arguments: Mapping[str, Any], *, is_flex: bool | None) -> Json:
    """The merged environment, once nothing in it or in the parameters undoes what the provider relies on."""
    settings = environment.merged(arguments, is_flex=is_flex)
    parameters = arguments["parameters"] if isinstance(arguments.get("parameters"), dict) else {}
    options = [("parameters", parameters), (f"environment's {PIPELINE_OPTIONS}", pipeline_options(settings))]
    if isinstance(settings.get(EXPERIMENTS), list):
        options.append(("environment", {EXPERIMENTS: " ".join(settings[EXPERIMENTS])}))
    for where, given in options:
        for key, value in given.items():
            _check_option(where, key, value)
    # A Flex launcher passes both on as pipeline options.
    for key in parameters if is_flex else ():
        if not isinstance(settings.get(environment.BY_SPELLING.get(key, ""), Unrendered()), Unrendered):
            raise InvalidInputError(f"{key} is given twice, in parameters and as a launch setting. Keep one.")
    return settings


def _check_option(where: str, key: str, value: str) -> None:
    if _plain(key) in ("labels", _plain(LABELS)) or (_plain(key) == "label" and where != "parameters"):
        raise InvalidInputError(f"{where} has {key}, which would replace the job's labels. Use labels=.")
    if _plain(key) == "update":
        raise InvalidInputError(f"{where} has {key}, with which a repeated launch would replace a job. {_USE_A_DEPLOY}")
    if found := _REPLACING.search(value if _plain(key) in _HOLD_EXPERIMENTS else key):
        raise InvalidInputError(
            f"{where} has the experiment {found[1]}, with which Dataflow replaces a job by itself. {_USE_A_DEPLOY}"
        )


def build(arguments: Mapping[str, Any]) -> LaunchRequest:
    flex_path = arguments.get("template_spec_path")
    request = LaunchRequest(
        template=flex_path or arguments["template_path"],
        is_flex=bool(flex_path),
        job_name=arguments["job_name"] or "",
        parameters=arguments["parameters"],
        environment=checked_environment(arguments, is_flex=bool(flex_path)),
    )
    size = len(json.dumps(request.body(), ensure_ascii=False).encode(errors="replace"))
    if size > _LARGEST_REQUEST_BYTES:
        raise InvalidInputError(
            f"parameters make a request of {size:,} bytes, and Dataflow takes 1 MB. "
            "Put large values in Cloud Storage and pass their paths."
        )
    return request
