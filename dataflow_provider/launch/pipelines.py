"""Turn the request for a Python file or for Beam YAML into that for a template. Any other is left as it is.

The work is imported only when it is needed, as most launches are of templates.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace

from dataflow_provider.launch.request import LaunchRequest
from dataflow_provider.launch.sources import PythonFile, YamlPipeline
from dataflow_provider.runtime.task_run import TaskRun


def read_pipeline(run: TaskRun, request: LaunchRequest) -> LaunchRequest:
    """Read and check the pipeline's files, so that the source has its `identity`."""
    if request.error or request.source.identity:
        return request
    source = copy.copy(request.source)
    if isinstance(source, YamlPipeline):
        from dataflow_provider.launch.yaml_pipeline import read_yaml

        parameters, source.identity = read_yaml(run, source, request)
        source.template = source.template or f"gs://dataflow-templates-{run.place.region}/latest/flex/Yaml_Template"
        (request := replace(request, source=source, parameters=request.parameters | parameters)).check_size()
        return request

    from dataflow_provider.launch.python.stage import identity_of

    assert isinstance(source, PythonFile)
    source.identity = run.progress.staged.identity if run.progress.staged else identity_of(run, source)
    return replace(request, source=source)


def launchable(run: TaskRun, request: LaunchRequest, labels: Mapping[str, str]) -> LaunchRequest:
    """The request as Dataflow takes it. A try stages a Python file only once, however often it is refused."""
    if request.error or not isinstance(source := copy.copy(request.source), PythonFile):
        return read_pipeline(run, request)
    if (staged := run.progress.staged) is None:
        from dataflow_provider.launch.python.stage import stage

        staged = run.progress.staged = stage(run, source, request, labels)
    source.template, source.identity, source.is_flexrs = staged.template, staged.identity, staged.is_flexrs
    source.staged_environment = staged.environment
    return replace(request, source=source)
