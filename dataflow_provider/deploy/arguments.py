"""The arguments of a streaming deploy."""

import re
from collections.abc import Mapping
from datetime import timedelta

from dataflow_provider.core import names, values
from dataflow_provider.core.arguments import OnEmpty, argument, known
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.values import one_of, optional
from dataflow_provider.launch.arguments import request_argument, strings_by_key
from dataflow_provider.launch.pipeline_arguments import PythonSourceArguments, YamlSourceArguments
from dataflow_provider.launch.sources import (
    ClassicTemplate,
    FlexTemplate,
    PythonFile,
    Source,
    YamlPipeline,
    read_template_path,
)

DRAIN, UPDATE, OVERLAP = STRATEGIES = ("DRAIN", "UPDATE", "OVERLAP")
# Each way to name a pipeline, with the arguments that go with it.
_ARGUMENTS_OF = {
    "template_path": (),
    "yaml_file": ("yaml_file", "variables", "launch_options"),
    "yaml": ("yaml", "variables", "launch_options"),
    "template_spec_path": ("launch_options",),
    "py_file": ("py_file", "pipeline_options", "python", "requirements"),
}
_ONLY_FOR = (
    ("pipeline_options", PythonFile, "py_file"),
    ("variables", YamlPipeline, "yaml_file or yaml"),
    ("launch_options", FlexTemplate, "a Flex template or Beam YAML"),
)


def meant_for_other_tasks(given: Mapping[str, object], default_args: Mapping[str, object]) -> set[str]:
    """The arguments that came from `default_args`, and are for another kind of pipeline than the deploy has."""
    shared = {name for name in given if name in default_args and given[name] == default_args[name]}
    sources = [name for name in _ARGUMENTS_OF if given.get(name) is not None]
    source = next((name for name in sources if name not in shared), next(iter(sources), None))
    others = {name for names in _ARGUMENTS_OF.values() for name in names}
    return shared & (others - set(_ARGUMENTS_OF[source])) if source else set()


def _pattern(value: object) -> str:
    pattern = value.pattern if isinstance(value, re.Pattern) and not value.flags & ~re.UNICODE else value
    values.text(pattern)
    try:
        return re.compile(str(pattern)).pattern
    except re.error as error:
        raise InvalidInputError(f"has {values.shown(pattern)}, which is no regular expression: {error}.") from None


def _patterns(value: object) -> list[str]:
    return values.several(_pattern)(() if value is None else value)


def _replaces(value: object) -> str | bool | None:
    if value is None or not str(value).strip():
        return None
    if str(value).strip().lower() == "false":
        return False
    if str(value).strip().lower() == "true":
        raise InvalidInputError("cannot be True. Give the id or the exact name of the job to replace.")
    return names.job_id(value).id


class DeployArguments(PythonSourceArguments, YamlSourceArguments):
    """
    :param job_name: Required: the name of the job to replace, and of the new one.
    :param template_spec_path: The `gs://` path of a Flex template's spec file. Give this, `template_path`, `py_file`,
        `yaml_file` or `yaml`. Beside the last two, it takes the place of Google's `Yaml_Template`.
    :param template_path: The `gs://` path of a classic template.
    :param strategy: `drain` the old job and then launch, `update` it in place, or `overlap` the two.
    :param replaces: The id or exact name of a job to replace that was not deployed as `job_name`. It is ignored once
        that job has ended. False says that jobs with similar names are unrelated.
    :param stable_for: How long the new job must work, and report no error.
    :param tolerate_errors: Regular expressions for error messages that do not count against the new job.
    :param cancel_after: Cancel a drain that has lasted this long.
    :param skip_if_unchanged: Launch nothing if the running job was deployed with the same settings. The task then
        fails if that job has no workers or has just reported an error.
    :param transform_name_mapping: For `update`: each renamed step's new name by its old one, or "" if it was removed.
    :param wait: Must be True.
    """

    job_name: str | None = request_argument(optional(names.any_job_name))
    template_spec_path: str | None = request_argument(optional(read_template_path))
    template_path: str | None = request_argument(optional(read_template_path))
    strategy: str = argument(one_of("", STRATEGIES), "drain")
    replaces: str | bool | None = argument(_replaces, on_empty=OnEmpty.ASK_READER)
    stable_for: timedelta = argument(values.duration, timedelta(minutes=5))
    tolerate_errors: list[str] = argument(_patterns, ())
    cancel_after: timedelta | None = argument(optional(values.duration))
    skip_if_unchanged: bool = argument(values.flag, False)
    transform_name_mapping: dict[str, str] = argument(strings_by_key, on_empty=OnEmpty.REFUSE_NONE)
    wait: bool = argument(values.flag, True)

    def check(self) -> None:
        super().check()
        self._check_source()
        if self.lacks("job_name"):
            raise InvalidInputError("job_name is required: a deploy finds the job to replace by its name.")
        if known(self.wait) is False:
            raise InvalidInputError("wait cannot be False: a deploy waits until its job is stable. Set stable_for.")
        renames = known(self.transform_name_mapping)
        if renames and known(self.strategy) not in (None, UPDATE):
            raise InvalidInputError('transform_name_mapping is only for strategy="update". Remove it.')
        timeout, stable_for = known(self.timeout), known(self.stable_for)
        if timeout is not None and stable_for is not None and timeout <= stable_for:
            raise InvalidInputError("timeout bounds the whole deploy, so it must be longer than stable_for.")

    def _check_source(self) -> None:
        is_flex = any(map(self.has, ("template_spec_path", "yaml_file", "yaml")))
        sources = is_flex + self.has("template_path") + self.has("py_file")
        if sources > 1 or self.lacks("template_spec_path", "yaml_file", "yaml", "template_path", "py_file"):
            raise InvalidInputError(
                "Give either template_spec_path (Flex) or template_path (classic), and not both. Or give only one of "
                "py_file, yaml_file and yaml."
            )
        for name, kind, what in _ONLY_FOR:
            if self.source and not isinstance(self.source, kind) and known(getattr(self, name)):
                raise InvalidInputError(f"{name} is only for {what}. Remove it.")

    @property
    def source(self) -> Source | None:
        if pipeline := self.python_file or self.yaml_pipeline:
            return pipeline
        if self.has("template_spec_path"):
            return FlexTemplate(str(self.template_spec_path))
        return ClassicTemplate(str(self.template_path)) if self.has("template_path") else None
