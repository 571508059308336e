"""The arguments of the Google provider's launches, and their translation."""

from datetime import timedelta
from typing import Any

from dataflow_provider.core import states, values
from dataflow_provider.core.arguments import REQUIRED, OnEmpty, argument, known
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.job import BATCH, STREAMING
from dataflow_provider.core.record import Json
from dataflow_provider.core.values import Reader, blank_is_unset, one_of, optional
from dataflow_provider.drop_in import requests
from dataflow_provider.drop_in.base import (
    DEFAULT_DEFERRABLE,
    DEFAULT_LOCATION,
    GoogleArguments,
    location_argument,
    seconds_argument,
)
from dataflow_provider.jobs.arguments import read_states
from dataflow_provider.launch.arguments import (
    ClassicArguments,
    FlexArguments,
    LaunchArguments,
    request_argument,
    strings_by_key,
)
from dataflow_provider.launch.pipeline_arguments import YamlArguments
from dataflow_provider.launch.sources import ContainerSpec, Source, read_pipeline_path, read_template_path

_EXPECTED_STATES = (states.RUNNING, states.DONE, states.FAILED, states.CANCELLED, states.DRAINED, states.UPDATED)


class DropInLaunch(LaunchArguments):
    """A launch with all its choices as fields, so that a deferred task stores them."""

    may_replace = True
    append_job_name: bool = argument(values.flag, False)
    until: tuple[str, ...] = argument(read_states)
    job_type: str | None = argument(optional(values.text))
    leaves_job: bool = argument(values.flag, False)
    streaming_on_kill: str = argument(str, "")
    cancel_timeout: timedelta | None = argument(optional(values.duration))
    update: bool = request_argument(values.flag, False)
    transform_name_mapping: dict[str, str] = request_argument(strings_by_key)


class FlexLaunch(DropInLaunch, FlexArguments):
    template_spec_path: str = request_argument(lambda path: path)
    container_spec: Json = request_argument(values.mapping)

    def check(self) -> None:
        super().check()
        if self.lacks("template_spec_path") and not self.container_spec:
            raise InvalidInputError("body names no template. Give launchParameter a containerSpecGcsPath.")

    @property
    def source(self) -> Source | None:
        return ContainerSpec(spec) if (spec := known(self.container_spec)) else super().source


class ClassicLaunch(DropInLaunch, ClassicArguments):
    pass


class YamlLaunch(DropInLaunch, YamlArguments):
    pass


def _of_request(read: Reader[Any], default: object = None) -> Any:
    return request_argument(read, default, on_empty=OnEmpty.REFUSE_ONLY_NONE)


class GoogleLaunchArguments(GoogleArguments):
    poll_sleep: timedelta = argument(values.interval, 10)
    cancel_timeout: timedelta | None = seconds_argument(600)
    append_job_name: bool = argument(values.flag, True)
    deferrable: bool = argument(values.flag, DEFAULT_DEFERRABLE)
    expected_terminal_state: str | None = argument(blank_is_unset(one_of(states.PREFIX, _EXPECTED_STATES)))
    cancel_on_kill: bool = argument(values.flag, True)

    def translated(self) -> Json:
        wait_until_finished, expected = (
            known(vars(self).get("wait_until_finished")),
            known(self.expected_terminal_state),
        )
        # A deferred launch of the Google provider waits even if told not to, and DAGs count on that.
        wait = wait_until_finished is not False or bool(self.deferrable)
        until = states.DONE if wait_until_finished and expected in (None, states.RUNNING) else expected
        on_kill = states.DRAINED if vars(self).get("drain_pipeline") else states.CANCELLED
        return super().translated() | {
            "poll_interval": self.poll_sleep,
            "wait": wait,
            "until": (until,) if until else (),
            "job_type": None
            if wait_until_finished
            else {states.DONE: BATCH, states.DRAINED: STREAMING}.get(until or ""),
            "append_job_name": self.append_job_name,
            "leaves_job": not self.cancel_on_kill,
            "streaming_on_kill": on_kill if wait and self.cancel_on_kill else "",
            "cancel_timeout": self.cancel_timeout,
        }


class GoogleFlexArguments(GoogleLaunchArguments):
    body: Json = _of_request(requests.flex_body, REQUIRED)
    location: str | None = location_argument(REQUIRED)
    drain_pipeline: bool = argument(values.flag, False)
    wait_until_finished: bool | None = argument(blank_is_unset(values.flag))

    def translated(self) -> Json:
        return super().translated() | (known(self.body) or {})


class GoogleClassicArguments(GoogleLaunchArguments):
    template: str = _of_request(read_template_path, REQUIRED)
    job_name: str = _of_request(requests.job_name, "{{task.task_id}}")
    options: Json = _of_request(requests.classic_options)
    dataflow_default_options: Json = _of_request(requests.classic_options)
    parameters: dict[str, str] = _of_request(requests.parameters)
    location: str | None = location_argument(None)
    environment: Json = _of_request(requests.environment)
    wait_until_finished: bool | None = argument(blank_is_unset(values.flag))

    def translated(self) -> Json:
        # Each wins over those before it.
        levels: list[Json] = [{"environment": known(self.environment) or {}}]
        levels += (known(options) or {} for options in (self.dataflow_default_options, self.options))
        found = super().translated() | {
            "template_path": self.template,
            "job_name": self.job_name,
            "parameters": self.parameters,
            "environment": {name: item for level in levels for name, item in level.get("environment", {}).items()},
        }
        for name, own, argument_name in (
            ("project_id", self.project_id, "project_id"),
            ("region", self.location, "location"),
        ):
            if given := known(levels[2].get(name)) or known(levels[1].get(name)):
                if known(own) not in (None, given):
                    raise InvalidInputError(f"{argument_name} is {own}, but the options name {given}. Keep one.")
                found[name] = given
        return found


class GoogleYamlArguments(GoogleLaunchArguments):
    job_name: str = _of_request(requests.job_name, REQUIRED)
    yaml_pipeline_file: str = _of_request(read_pipeline_path, REQUIRED)
    region: str | None = location_argument(DEFAULT_LOCATION)
    drain_pipeline: bool = argument(values.flag, False)
    cancel_timeout: timedelta | None = seconds_argument(300)
    jinja_variables: Json = _of_request(YamlArguments.fields["variables"].read)
    options: Json = _of_request(requests.gcloud_flags)

    def translated(self) -> Json:
        own = {"job_name": self.job_name, "yaml_file": self.yaml_pipeline_file, "variables": self.jinja_variables}
        return super().translated() | own | (known(self.options) or {})
