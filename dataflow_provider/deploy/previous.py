"""`rollback_to="previous"`: record what a release was launched from, and tell whether it can be launched again."""

from dataflow_provider.core import errors
from dataflow_provider.deploy.arguments import DeployArguments
from dataflow_provider.launch.pipelines import files_digest
from dataflow_provider.launch.request import LaunchRequest
from dataflow_provider.launch.sources import INLINE_YAML
from dataflow_provider.runtime.stored import Release
from dataflow_provider.runtime.task_run import TaskRun


def release_of(request: LaunchRequest) -> Release:
    source = request.source
    if source.path == INLINE_YAML:
        return Release()
    return Release(argument=source.argument, template=source.path, files_digest=source.files_digest)


def why_no_way_back(run: TaskRun, arguments: DeployArguments, previous: Release | None) -> str:
    """What keeps the deploy from launching `previous` again, as the rest of a sentence. Empty if nothing does."""
    if previous is None:
        return "no release of this name is on record as stable"
    if not previous.template:
        return "the last stable release was inline YAML, or its source is not on record"
    try:
        if (rollback := arguments.rollback_with(previous)) is None:
            return f"the last stable release was launched from {previous.template} too"
        rollback.check()
        if files_digest(run, rollback.request) != previous.files_digest:
            return f"{previous.template}, or a file that it uses, has changed since the last stable release"
    except errors.DataflowError as error:
        if not is_for_good(error):
            raise
        return f"{previous.template} cannot be launched: {run.mask(str(error)).rstrip('.')}"
    return ""


def is_for_good(error: errors.DataflowError) -> bool:
    """Whether the error is the release's own, as opposed to an outage or a missing role, which can be mended."""
    failure = error.failure
    if isinstance(error, errors.InterpreterError) or (
        failure and (failure.retry == "helps" or failure.kind == "timeout")
    ):
        return False
    kinds = (errors.RejectedError, errors.NotFoundError, errors.InvalidInputError, errors.StagingError)
    # The base class stands for a local file that cannot be read.
    return isinstance(error, kinds) or type(error) is errors.DataflowError
