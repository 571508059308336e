"""Keep a deploy's launch request the same once it was validated or sent, however its templates render later."""

import copy
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from dataflow_provider.api.client import DataflowClient
from dataflow_provider.checks.health import stability_of
from dataflow_provider.core import errors
from dataflow_provider.core.job import Job
from dataflow_provider.core.names import fitted_job_name, slow_digest
from dataflow_provider.core.record import Json
from dataflow_provider.deploy.arguments import DRAIN, PREVIOUS, DeployArguments
from dataflow_provider.deploy.previous import is_for_good, release_of, why_no_way_back
from dataflow_provider.launch.environment import PIPELINE_OPTIONS
from dataflow_provider.launch.pipelines import launchable, read_pipeline
from dataflow_provider.launch.request import LaunchRequest
from dataflow_provider.launch.sources import INLINE_YAML, ClassicTemplate, FlexTemplate, PythonFile, Source
from dataflow_provider.runtime.stored import Release, Staged, StoredRequest
from dataflow_provider.runtime.task_run import TaskRun

_NO_ROLLBACK = "rollback_to cannot be launched, so mend it or deploy without it."
_NOT_DRAINED = "Nothing was drained."


def settings_digest(request: LaunchRequest) -> str:
    """A digest of the request, for a label. Its parameters can be secrets."""
    source, salt = request.source, fitted_job_name(request.job_name)
    settings = [source.identity, isinstance(source, FlexTemplate), request.parameters, request.environment]
    return slow_digest(json.dumps(settings, sort_keys=True), salt=salt)


def to_store(request: LaunchRequest) -> StoredRequest:
    return StoredRequest(
        template=request.source.path,
        is_flex=isinstance(request.source, FlexTemplate),
        is_template=request.source.is_template,
        job_name=request.job_name,
        environment=_without_options(request.environment),
        digest=settings_digest(request),
        release=release_of(request),
    )


def differs(stored: StoredRequest, request: LaunchRequest) -> bool:
    """Whether the request has rendered differently, leaving its parameters aside."""
    rendered = (request.source.path, request.job_name, _without_options(request.environment))
    return request.error is None and rendered != (stored.template, stored.job_name, stored.environment)


def rollback_request(arguments: DeployArguments, previous: Release | None) -> LaunchRequest | None:
    """The request for `rollback_to`. None if there is none, or if it is the same as the release's."""
    try:
        if (overridden := arguments.rollback_with(previous)) is None:
            return None
        release, rollback = arguments.request, overridden.request
    except errors.InvalidInputError:
        # Today's arguments may not suit the previous release. `check_rollback` warns of that.
        if arguments.rollback_to != PREVIOUS:
            raise
        return None
    is_same = vars(release.source) == vars(rollback.source) and release == replace(rollback, source=release.source)
    return None if is_same else rollback


def settled_request(run: TaskRun, arguments: DeployArguments) -> LaunchRequest:
    """The request to go on with: the stored one with today's parameters if the deploy has begun, else today's."""
    progress, handover = run.progress, run.progress.deploy.handover
    request = replace(arguments.request, transform_name_mapping=arguments.transform_name_mapping)
    if handover and handover.rollback:
        gone = errors.InvalidInputError("rollback_to has no value any more. Give it one, or clear the task.")
        request = rollback_request(arguments, handover.previous) or LaunchRequest.unavailable(request.error or gone)
    if handover is None or (stored := handover.request) is None:
        if request.error:
            raise request.error
        return request
    has_drained = handover.rollback or (arguments.strategy == DRAIN and (handover.job_id or handover.drains))
    if not (
        has_drained or progress.deploy.is_validated or progress.job or progress.launch.pending_launch or request.error
    ):
        return request
    if not request.error and not _is_same_kind(stored, request.source):
        # Today's parameters would not suit the stored source.
        progress.launch.staged = None
        return replace(request, job_name=stored.job_name)
    if differs(stored, request):
        run.log.warning(
            "The template's path, the name or the environment now renders differently. The deploy goes on with %s "
            "and the settings that it began with. To deploy the new ones, clear the task afterwards.",
            stored.template,
        )
    options = {name: value for name, value in request.environment.items() if name == PIPELINE_OPTIONS}
    kind = FlexTemplate if stored.is_flex else ClassicTemplate
    source = kind(stored.template) if stored.is_template else copy.copy(request.source)
    source.path = stored.template
    return replace(request, source=source, job_name=stored.job_name, environment=stored.environment | options)


def _is_same_kind(stored: StoredRequest, source: Source) -> bool:
    if stored.is_template or source.is_template:
        return stored.is_template and source.is_template
    return (stored.is_flex, stored.template == INLINE_YAML) == (
        isinstance(source, FlexTemplate),
        source.path == INLINE_YAML,
    )


def staged_release(run: TaskRun, request: LaunchRequest, labels: Mapping[str, str]) -> LaunchRequest:
    """As `launchable`. A Python file is refused here if it does not stream, or if work follows its pipeline."""
    ready = launchable(run, request, labels, is_release=True)
    if run.progress.launch.staged:
        _refuse_batch(request, run.progress.launch.staged)
    return ready


def _refuse_batch(request: LaunchRequest, staged: Staged) -> None:
    if not staged.is_streaming:
        raise errors.InvalidInputError(
            f"{request.source.path} is a batch pipeline. Launch it with DataflowLaunchPythonOperator, or if it should "
            "stream, give pipeline_options={'streaming': True}."
        )


def check_monitoring(run: TaskRun, arguments: DeployArguments) -> None:
    """Find a missing Monitoring role while the old job still serves."""
    try:
        if limits := stability_of(arguments).limits:
            metric, nothing = limits.figures[0].metric, Job.at(run.place, "none")
            run.call(lambda client: client.time_series(nothing, metric, client.clock.now()))
    except errors.ApiError as error:
        raise type(error)(f"{arguments.given_limits[0]} cannot be checked. {error} Nothing was changed.") from None


def check_rollback(run: TaskRun, arguments: DeployArguments, previous: Release | None, *, validates: bool) -> bool:
    """Whether `rollback_to` can be launched. One that the DAG names wrongly fails the task, and "previous" only warns.

    :param validates: Also stage its Python file, or have Dataflow check its launch.
    """
    is_previous = arguments.rollback_to == PREVIOUS
    why_not = why_no_way_back(run, arguments, previous) if is_previous else ""
    if not why_not and (request := rollback_request(arguments, previous)) and validates:
        try:
            _validate_rollback(run, request)
        except errors.DataflowError as error:
            if not (is_previous and is_for_good(error)):
                raise
            reason = run.mask(str(error)).removeprefix(_NO_ROLLBACK).removesuffix(_NOT_DRAINED).strip(" .")
            why_not = f"{request.source.path} cannot be launched: {reason}"
    elif arguments.rollback and not request:
        why_not = "rollback_to is the same as this release"
    if why_not:
        run.log.warning("There is nothing to roll back to, as %s. The deploy goes on without a rollback.", why_not)
    return not why_not


def _validate_rollback(run: TaskRun, request: LaunchRequest) -> None:
    try:
        if isinstance(request.source, PythonFile):
            from dataflow_provider.launch.python.stage import stage

            _refuse_batch(request, stage(run, request.source, request, {}, refuses_work=True, uploads=False))
        else:
            validate_release(run, read_pipeline(run, request))
    except (errors.ApiError, errors.InvalidInputError, errors.StagingError) as error:
        failure = error.failure and error.failure.model_copy(
            update={"reason": f"{_NO_ROLLBACK} {error.failure.reason}"}
        )
        raise type(error)(f"{_NO_ROLLBACK} {error}", failure=failure) from None


def validate_release(run: TaskRun, request: LaunchRequest) -> None:
    """Have Dataflow check the launch while the old job still runs."""
    name = fitted_job_name(request.job_name)

    async def check(client: DataflowClient) -> None:
        # The old job may hold the name. That 409 could hide a real refusal, so a free name is tried next.
        for tried in (name, f"{name}-validation"):
            with suppress(errors.NameTakenError):
                return await client.validate(request.named(tried, {}).call(run.place, validate_only=True))
        return None

    try:
        run.call(check, retry_refusals=False)
    except errors.ApiError as error:
        if run.progress.deploy.handover and run.progress.deploy.handover.drains:
            raise
        raise type(error)(f"{error} {_NOT_DRAINED}") from None
    run.log.info("Dataflow found nothing wrong with the launch of %s.", request.source.path)


def _without_options(environment: Json) -> Json:
    return {name: value for name, value in environment.items() if name != PIPELINE_OPTIONS}
