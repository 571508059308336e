"""The arguments that name a pipeline in place of a template: a Python file, or Beam YAML."""

import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from dataflow_provider.core import values
from dataflow_provider.core.arguments import REQUIRED, OnEmpty, argument, known
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.record import Json
from dataflow_provider.core.values import empty_is_unset, optional
from dataflow_provider.launch.arguments import LaunchArguments, LauncherArguments, TemplateArguments, request_argument
from dataflow_provider.launch.beam_options import read_pipeline_options
from dataflow_provider.launch.sources import PythonFile, Source, YamlPipeline, read_pipeline_path, read_template_path

# The file's access token lasts an hour, and cannot be refreshed.
_LONGEST_STAGING = timedelta(minutes=50)
_YAML_PARAMETERS = {"yaml_pipeline": "yaml", "yaml_pipeline_file": "yaml_file", "jinja_variables": "variables"}


def _py_file(value: object) -> str:
    if (path := read_pipeline_path(value)).lower().endswith((".jar", ".go", ".yaml", ".yml", ".json", ".ipynb", "/")):
        raise InvalidInputError(
            f"is {values.shown(path)}, which is no Python file. Beam YAML has DataflowLaunchYamlOperator, and a Java "
            "or Go pipeline needs a template."
        )
    return path


def _requirements(value: object) -> list[str]:
    lines = (line.strip() for item in values.several(values.text)(value or []) for line in item.splitlines())
    found = sorted({line for line in lines if line and not line.startswith("#")})
    if any(line.endswith(".txt") and not line.startswith("-") for line in found):
        raise InvalidInputError('names a file. List the packages themselves, as in ["apache-beam[gcp]==2.70.0"].')
    return found


def _staging_timeout(value: object) -> timedelta:
    if (limit := values.interval(value)) > _LONGEST_STAGING:
        raise InvalidInputError("can be 50 minutes at most, as the file's access token lasts an hour.")
    return limit


def _yaml(value: object) -> str:
    if isinstance(value, str):
        if ":" not in values.text(value).removeprefix("gs:"):
            raise InvalidInputError("must be the pipeline's text. A path goes in yaml_file.")
        return value
    import yaml

    def text(dumper: Any, item: str) -> Any:
        # In any other style, quotes inside a placeholder would be escaped.
        return dumper.represent_scalar("tag:yaml.org,2002:str", item, style="|" if "{" in item else None)

    dumper: Any = type("Dumper", (yaml.SafeDumper,), {})
    dumper.add_representer(str, text)
    # Through JSON, which refuses what is no plain data.
    return str(yaml.dump(json.loads(_json(values.mapping(value))), Dumper=dumper, sort_keys=False))


def _variables(value: object) -> Json:
    if "datetime" in (found := values.mapping(value)):
        raise InvalidInputError("has datetime, which is Python's module in every pipeline. Choose another name.")
    _json(found)
    return found


def _json(value: Mapping[str, object]) -> str:
    try:
        return json.dumps(value)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"must hold only text, numbers, lists and mappings. {error}.") from None


class PythonSourceArguments(TemplateArguments):
    """Arguments of a Python file. `parameters` are the file's own arguments, and `temp_location` is required.

    :param py_file: The pipeline's `gs://` path or local path. A relative one starts at the DAG's folder. A Python
        launch requires it.
    :param pipeline_options: Beam's options. True is a bare flag, and a list repeats the flag.
    :param python: The interpreter that runs the file. It must have Beam. By default, the worker's own.
    :param requirements: Packages, Beam among them, from which to build an interpreter instead. A worker builds each
        set once. They serve only the staging: give Dataflow's workers theirs with the option `requirements_file`.
    :param staging_timeout: How long the file may take to stage, and how long `requirements` may take to install.
    """

    py_file: str | None = request_argument(optional(_py_file))
    pipeline_options: Json = request_argument(read_pipeline_options, on_empty=OnEmpty.REFUSE_NONE)
    python: str | None = request_argument(empty_is_unset(read_pipeline_path), on_empty=OnEmpty.ASK_READER)
    requirements: list[str] = request_argument(_requirements)
    staging_timeout: timedelta = argument(_staging_timeout, timedelta(minutes=15))

    @property
    def python_file(self) -> PythonFile | None:
        if not self.has("py_file"):
            return None
        options = known(self.pipeline_options) or {}
        return PythonFile(str(self.py_file), options, self.python, self.requirements, self.staging_timeout)


class YamlSourceArguments(LauncherArguments):
    """Arguments of a pipeline in Beam YAML. Give `yaml_file` or `yaml`.

    :param yaml_file: A `gs://` path, or a local one, which may be relative to the DAG's folder.
    :param yaml: The pipeline as text, or as a mapping. Airflow does not render it: its placeholders are Beam's.
    :param variables: The values of the pipeline's placeholders.
    :param template_spec_path: By default, the latest release of Google's `Yaml_Template` in the task's region.
    """

    yaml_file: str | None = request_argument(optional(read_pipeline_path))
    yaml: str | None = request_argument(optional(_yaml), is_template=False)
    variables: Json = request_argument(_variables, on_empty=OnEmpty.REFUSE_NONE)
    template_spec_path: str | None = request_argument(optional(read_template_path))

    def check(self) -> None:
        super().check()
        if self.has("yaml_file") and self.has("yaml"):
            raise InvalidInputError("Give either yaml_file or yaml, and not both.")
        if self.yaml_pipeline and (taken := sorted(_YAML_PARAMETERS.keys() & (known(self.parameters) or {}).keys())):
            raise InvalidInputError(f"parameters has {taken[0]}. Give that as {_YAML_PARAMETERS[taken[0]]}.")

    @property
    def yaml_pipeline(self) -> YamlPipeline | None:
        is_given = self.has("yaml_file") or self.has("yaml")
        return YamlPipeline(self.yaml_file, self.yaml, self.template_spec_path) if is_given else None

    @property
    def _parameters(self) -> dict[str, str]:
        return self.parameters | ({"jinja_variables": _json(self.variables)} if self.variables else {})


class PythonArguments(LaunchArguments, PythonSourceArguments):
    py_file: str | None = request_argument(_py_file, REQUIRED)

    @property
    def source(self) -> Source | None:
        return self.python_file


class YamlArguments(LaunchArguments, YamlSourceArguments):
    def check(self) -> None:
        super().check()
        if self.lacks("yaml_file", "yaml"):
            raise InvalidInputError("Give yaml_file or yaml: there is no pipeline to launch.")

    @property
    def source(self) -> Source | None:
        return self.yaml_pipeline
