"""What to launch: the template, its parameters and its environment, checked before anything is sent."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from dataflow_provider.core import values
from dataflow_provider.core.errors import DataflowError, InvalidInputError
from dataflow_provider.core.job import Place
from dataflow_provider.core.masking import with_variables, without_parameters
from dataflow_provider.core.record import Json
from dataflow_provider.core.values import Unrendered
from dataflow_provider.launch import beam_options, environment
from dataflow_provider.launch.environment import EXPERIMENTS, LABELS, PIPELINE_OPTIONS, option_name
from dataflow_provider.launch.sources import ClassicTemplate, PythonFile, Source
from dataflow_provider.runtime import compat

if TYPE_CHECKING:
    from dataflow_provider.api.calls import Call

_LARGEST_REQUEST_BYTES = 1_000_000
# Dataflow's own ways to replace a job. They take away the 409 for a name that is held, and can cancel the old job.
_REPLACING = r"\b(create_or_update_job|update_strategy_\w+|parallel_replace_job_\w+)"
_HOLD_EXPERIMENTS = (
    "experiment",
    "experiments",
    "additionalexperiments",
    "dataflowserviceoption",
    "dataflowserviceoptions",
)
_USE_A_DEPLOY = "Remove it. To replace a streaming job, use DataflowDeployStreamingJobOperator and its strategy."


# No repr, as parameters and options can be secrets.
@dataclass(frozen=True, repr=False)
class LaunchRequest:
    source: Source
    job_name: str
    parameters: dict[str, str]
    environment: Json
    launch_options: dict[str, str] = field(default_factory=dict)
    update: bool = False
    transform_name_mapping: dict[str, str] = field(default_factory=dict)
    # Settings for after a lack of capacity, and the one of them that this launch has over its `environment`.
    fallbacks: Sequence[Json] = ()
    fallback: Json = field(default_factory=dict)
    # Why the arguments could not be rendered this time. It is raised only if the request has to be sent.
    error: DataflowError | None = None

    @classmethod
    def unavailable(cls, error: DataflowError) -> LaunchRequest:
        return cls(ClassicTemplate(""), "", {}, {}, error=error)

    def named(self, job_name: str, labels: Mapping[str, str]) -> LaunchRequest:
        labels = {**self.environment.get(LABELS, {}), **labels}
        return replace(self, job_name=job_name, environment=self.environment | {LABELS: labels})

    @property
    def settings(self) -> Json:
        """The environment as it is sent."""
        settings = environment.with_fallback(self.source.staged_environment | self.environment, self.fallback)
        if "workerZone" in self.source.staged_environment and "zone" in settings:
            # Beam has made that of it.
            settings.setdefault("workerZone", settings.pop("zone"))
        return settings

    @property
    def options(self) -> dict[str, str]:
        """Parameters and additional pipeline options: the values that can be secrets."""
        return pipeline_options(self.settings) | self.source.options | with_variables(self.parameters)

    @property
    def sent_parameters(self) -> dict[str, str]:
        return self.parameters if self.source.takes_parameters else {}

    @property
    def is_flexrs(self) -> bool:
        goals = [value for key, value in self.options.items() if _plain(key) == "flexrsgoal"]
        goals.append(self.settings.get("flexrsGoal", ""))
        return self.source.is_flexrs or any("OPTIMIZED" in goal.upper() for goal in goals)

    @property
    def replaces_a_job(self) -> bool:
        """Whether Dataflow takes it while an active job holds the name, so that no 409 would stop a repeat."""
        options = self.options if self.source.settings_become_options else pipeline_options(self.environment)
        options |= {EXPERIMENTS: " ".join(self.environment.get(EXPERIMENTS, []))}
        is_update = any(_plain(key) == "update" and value.lower() != "false" for key, value in options.items())
        return self.update or is_update or any(_replacing_experiment(*option) for option in options.items())

    def check_size(self) -> None:
        size = len(json.dumps(self._launch(), ensure_ascii=False).encode(errors="replace"))
        if size > _LARGEST_REQUEST_BYTES:
            raise InvalidInputError(
                f"parameters make a request of {size:,} bytes, and Dataflow takes 1 MB. "
                "Put large values in Cloud Storage and pass their paths."
            )

    def call(self, place: Place, *, validate_only: bool = False) -> Call:
        from dataflow_provider.api.calls import Call, place_path  # Here, as every parse of a DAG would pay for it.

        method, query, body = self.source.request(self._launch(), validate_only=validate_only)
        action = f"{'validate' if validate_only else 'launch'} {self.source.path} as {self.job_name}"
        path = f"{place_path(place)}/{method}"
        # Dataflow quotes the parameters that it refuses.
        return Call(action, place, "dataflow.jobs.create", "POST", path, query, body, scrub=self.scrub)

    def scrub(self, text: str) -> str:
        return without_parameters(self.options, compat.redact, text)

    def _launch(self) -> Json:
        if self.error:
            raise self.error
        launch: Json = {"jobName": self.job_name, "parameters": self.sent_parameters, "environment": self.settings}
        launch |= {"launchOptions": self.launch_options} if self.launch_options else {}
        if self.update or (self.transform_name_mapping and self.replaces_a_job):
            launch[self.source.renames_field] = self.transform_name_mapping
        return launch | {"update": True} if self.update else launch


def pipeline_options(settings: Json) -> dict[str, str]:
    """An environment's additional pipeline options, by name."""
    entries = next(
        (item for key, item in settings.items() if environment.BY_SPELLING.get(key) == PIPELINE_OPTIONS), None
    )
    entries = [] if isinstance(entries, Unrendered) else values.several(str)(entries or [])
    return {option_name(entry): entry.lstrip("-").removeprefix(option_name(entry))[1:] for entry in entries}


def _plain(option: str) -> str:
    """An option's name without case and separators, in which Java and Python differ."""
    return re.sub(r"[-_\s]", "", option).lower()


def checked_environment(arguments: Mapping[str, Any], source: Source | None) -> Json:
    """Merge the environment, and refuse what is given twice, or would replace a job or the provider's labels."""
    settings = environment.merged(arguments, source)
    parameters = arguments["parameters"] if isinstance(arguments.get("parameters"), dict) else {}
    if isinstance(source, PythonFile):
        # Its parameters are the file's own, and the wrapper checks what Beam makes of them.
        settings, parameters = _checked_for_python(source, parameters, settings, arguments), {}
    _check_options(settings, parameters, source)
    fallbacks = arguments.get("fallbacks", ())
    for number, fallback in enumerate(() if isinstance(fallbacks, Unrendered) else fallbacks):
        with values.naming(f"With fallbacks[{number}],"):
            _check_fallback(settings, fallback, parameters, source)
    return settings


def _check_options(settings: Json, parameters: Json, source: Source | None) -> None:
    options = [("parameters", parameters), (f"environment's {PIPELINE_OPTIONS}", pipeline_options(settings))]
    if isinstance(settings.get(EXPERIMENTS), list):
        options.append(("environment", {EXPERIMENTS: " ".join(settings[EXPERIMENTS])}))
    for where, given in options:
        for key, value in given.items():
            check_option(where, key, value)
    for key in parameters if source and source.settings_become_options else ():
        if not isinstance(settings.get(environment.BY_SPELLING.get(key, ""), Unrendered()), Unrendered):
            raise InvalidInputError(f"{key} is given twice, in parameters and as a launch setting. Keep one.")


def _check_fallback(own: Json, fallback: Json, parameters: Json, source: Source | None) -> None:
    if needed := next((name for name in (LABELS, "tempLocation") if fallback.get(name, "") is None), None):
        raise InvalidInputError(f"the job would have no {needed}, which it needs. Leave that field out.")
    environment.check_settings(settings := environment.with_fallback(own, fallback), source)
    _check_options(settings, parameters, source)
    # A pipeline option for the same thing may win over the fallback, and the same job would then be launched again.
    options = pipeline_options(settings) | (parameters if source and source.settings_become_options else {})
    fields = {*fallback, *(environment.PLACES_OF_WORKERS if fallback.keys() & environment.PLACES_OF_WORKERS else ())}
    changed = {
        _plain(name) for field in fields for name in (field, f"worker{field}", beam_options.OPTIONS.get(field, field))
    }
    if key := next((key for key in options if _plain(key) in changed), None):
        raise InvalidInputError(f"the option {key} would stay as it is. Give it as a field of environment instead.")


def _is_known(arguments: Mapping[str, Any]) -> bool:
    """Whether every setting is there: not so in `.partial()`, nor while a whole mapping is a template."""
    mappings = ("environment", "pipeline_options")
    return "shared_settings" in arguments and not any(isinstance(arguments[name], Unrendered) for name in mappings)


def _checked_for_python(source: PythonFile, parameters: Json, settings: Json, arguments: Mapping[str, Any]) -> Json:
    """The settings, with what the pipeline options add to them."""
    beam_options.task_arguments(source.pipeline_options, arguments)
    settings = beam_options.with_options(settings, source.pipeline_options)
    values.read("labels", environment.SHARED_FIELDS[LABELS], settings.get(LABELS))
    options = beam_options.for_beam(source.pipeline_options)
    in_snake_case = {beam_options.snake_case(name): value for name, value in options.items()}
    additional = f"environment's {PIPELINE_OPTIONS}", pipeline_options(settings)
    for where, given in ("pipeline_options", in_snake_case), additional:
        if found := beam_options.clash(given, settings):
            raise InvalidInputError(f"{where} has {found[1]}")
    for key, value in options.items():
        if not beam_options.is_off(value):
            check_option("pipeline_options", key, str(value))
        if parameters.get(key, str(value)) != str(value):
            raise InvalidInputError(f"{key} is given twice, in parameters and in pipeline_options. Keep one.")
    if _is_known(arguments) and "tempLocation" not in settings:
        raise InvalidInputError("temp_location is required: the Python file is staged in that gs:// folder.")
    return settings


def check_option(where: str, key: str, value: str) -> None:
    if _plain(key) in ("labels", _plain(LABELS)) or (_plain(key) == "label" and where != "parameters"):
        raise InvalidInputError(f"{where} has {key}, which would replace the job's labels. Use labels=.")
    if _plain(key) == "update":
        raise InvalidInputError(f"{where} has {key}, with which a repeated launch would replace a job. {_USE_A_DEPLOY}")
    if found := _replacing_experiment(key, value):
        raise InvalidInputError(
            f"{where} has the experiment {found}, with which Dataflow replaces a job by itself. {_USE_A_DEPLOY}"
        )


def _replacing_experiment(key: str, value: str) -> str:
    found = re.search(_REPLACING, value if _plain(key).partition(".")[0] in _HOLD_EXPERIMENTS else key)
    return found[1] if found else ""
