"""Check a streaming job's health, and allow for one that is starting or being replaced."""

import functools
from datetime import datetime, timedelta
from typing import NoReturn

from dataflow_provider.api import messages
from dataflow_provider.api.client import DataflowClient
from dataflow_provider.api.find import last_ended
from dataflow_provider.checks.arguments import HealthCheckArguments
from dataflow_provider.checks.health import Health, first_pages, read_health, stability_of
from dataflow_provider.core import importances, states
from dataflow_provider.core.errors import DataflowError, JobError, JobNotReadyError
from dataflow_provider.core.job import Job
from dataflow_provider.core.names import fitted_job_name
from dataflow_provider.core.namesakes import stem
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import EPOCH, in_words
from dataflow_provider.jobs.lookup import NoSuchJobError, adding_aftermath, read_about, read_stream
from dataflow_provider.runtime.task_run import TaskRun

# For a drain, the gap after it and the new job's start together.
_LONGEST_REPLACEMENT = timedelta(minutes=30)
# How long before a job's end its errors can be the cause, and its drain is looked for.
_LAST_HOUR = timedelta(hours=1)


def check_health(run: TaskRun, arguments: HealthCheckArguments) -> Json:
    job, others = _find(run, arguments)
    if job.is_batch:
        _fail(run, job, "is a batch job. Wait for it with DataflowJobSensor, or use DataflowMetricCheckOperator.")
    if not job.is_alive:
        _judge_stopped(run, job, is_by_name=not arguments.job.id)
    if others:
        _skip_or_fail(run, job, f"is active beside job {others[0]}, as during a deploy", job.created)
    if job.is_starting:
        _skip_or_fail(run, job, f"is {job.state_name}", _start_began(run, job))
    if job.current_state != states.RUNNING:
        _fail(run, job, f"is {job.state_name}, since {job.current_state_time}.")

    standard = stability_of(arguments)
    health = read_about(run, job, lambda client: read_health(client, job, standard, arguments.errors_within))
    if health.problem:
        _judge_unhealthy(run, job, health)
    run.log.info("Job %s is healthy: %s", job, health.result())
    return job.result() | health.result() | {"template": _template_of(run, job, arguments.job.name)}


def _template_of(run: TaskRun, job: Job, given_name: str) -> str:
    """What a deploy launched the job from. Without a name, the job's own is tried with and without its suffix."""
    names = [fitted_job_name(given_name)] if given_name else []
    names += [job.name, stem(job.name)]
    records = (run.state.load_deployed(run.place, name) for name in dict.fromkeys(names))
    try:
        return next((deployed.template_of(job) for deployed in records if job.id in deployed.jobs), "")
    except DataflowError as error:
        # The verdict does not rest on it.
        run.log.warning("The result names no template, as Airflow's Variables cannot be read: %s", error.__cause__)
        return ""


def _judge_unhealthy(run: TaskRun, job: Job, health: Health) -> NoReturn:
    if health.may_be_starting and health.now - job.created < _LONGEST_REPLACEMENT:
        # A job that works has ended the replacement, however long that took.
        _skip_unless_overdue(
            run, job, f"is new, and {health.problem}", job.created if health.works else _start_began(run, job)
        )
    reason = f"Dataflow job {job} is RUNNING, but {health.problem}."
    run.fail(JobError, reason, job, blame=health.blame, since=health.errors_since)


def _find(run: TaskRun, arguments: HealthCheckArguments) -> tuple[Job, list[Job]]:
    # After a pause for an outage, the name may mean another job.
    run.forget_job()
    try:
        job, others = read_stream(run, arguments.job._replace(ended_after=arguments.ended_after or EPOCH))
    except NoSuchJobError as error:
        raise NoSuchJobError(f"{error} Dataflow forgets a job 30 days after its end.", final=True) from None
    while job.current_state == states.UPDATED and job.replaced_by_job_id:
        successor = Job.at(job.place, job.replaced_by_job_id)
        run.set_job(job := read_about(run, job, functools.partial(DataflowClient.get_job, job=successor)))
    return job, others


def _judge_stopped(run: TaskRun, job: Job, *, is_by_name: bool) -> NoReturn:
    """Only a name can be taken up by another job, so a job that was given by its id is not being replaced."""
    since = read_about(run, job, lambda client: _drain_began(client, job)) if is_by_name else None
    if since and not job.has_ended:
        _skip_or_fail(run, job, "is being drained" if job.is_draining else "is being cancelled after a drain", since)
    what = f"ended {job.state_name} at {job.current_state_time}" if job.has_ended else "is being stopped"
    if since:
        _skip_unless_overdue(run, job, f"{what}, and no job has replaced it yet", since)
    ago = f", {in_words(run.client.clock.now() - job.in_state_since)} ago" if job.has_ended else ""
    with adding_aftermath(run):
        _fail(run, job, f"{what}{ago}.")


async def _drain_began(client: DataflowClient, job: Job) -> datetime | None:
    """When a job that is stopping or has ended began to make way for another. None if it did not."""
    if job.current_state in (states.DRAINING, states.UPDATED):
        return job.in_state_since
    if job.current_state in (states.FAILED, states.DONE):
        return None
    if job.current_state == states.RUNNING:
        # The request has only just been made.
        return client.clock.now() if job.is_draining else None
    # A job keeps only the time of its last state. And `cancel_after` ends a deploy's drain with a cancel.
    pages, _ = await first_pages(client, job, importances.BASIC, job.in_state_since - _LAST_HOUR)
    requested = messages.first_with(messages.DRAIN_REQUESTED, pages)
    return requested or (job.in_state_since if job.current_state == states.DRAINED else None)


def _start_began(run: TaskRun, job: Job) -> datetime:
    """When the job was launched or, if it follows a drain closely, when that began."""

    async def read(client: DataflowClient) -> datetime:
        for before in await last_ended(client, job.place, {job.name}):
            if timedelta() <= job.created - before.in_state_since < _LONGEST_REPLACEMENT:
                return await _drain_began(client, before) or job.created
        return job.created

    return read_about(run, job, read)


def _skip_unless_overdue(run: TaskRun, job: Job, what: str, since: datetime) -> None:
    """Skip the check, unless the start or the replacement has taken too long."""
    if run.client.clock.now() - since < _LONGEST_REPLACEMENT:
        raise JobNotReadyError(f"Dataflow job {job} {what}. That is allowed for {in_words(_LONGEST_REPLACEMENT)}.")


def _skip_or_fail(run: TaskRun, job: Job, what: str, since: datetime) -> NoReturn:
    _skip_unless_overdue(run, job, what, since)
    took, limit = in_words(run.client.clock.now() - since), in_words(_LONGEST_REPLACEMENT)
    _fail(run, job, f"{what}. The start or replacement has lasted {took}, and {limit} is the limit.")


def _fail(run: TaskRun, job: Job, what: str) -> NoReturn:
    until = job.in_state_since if job.has_ended else run.client.clock.now()
    run.fail(JobError, f"Dataflow job {job} {what}", job, since=until - _LAST_HOUR)
