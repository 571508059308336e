"""Launch a template so that the task has exactly one job, whatever failed before."""

from __future__ import annotations

import asyncio
from datetime import timedelta

from dataflow_provider.client.abandoning import abandon, abandon_unanswered
from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.bridge import run_blocking
from dataflow_provider.core import errors, states
from dataflow_provider.core.conditions import CancelsIfBatch, Ends, Reaches
from dataflow_provider.core.jobs import Job, Place
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.names import derived_job_name
from dataflow_provider.core.ownership import Intent, LaunchStep, Move, next_launch_step
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import CLOCK_SKEW, now
from dataflow_provider.core.waits import abandonment, fate
from dataflow_provider.flows.session import Session

# At the default poll interval, these are about half an hour and an hour of back-off.
_MOST_UNANSWERED_LAUNCHES = 10
_MOST_NAME_CLASHES = 15


def launch(session: Session, *, request: LaunchRequest, wait: bool, validate_only: bool) -> Json:
    task = session.host.task
    session.host.keep_secret(request)
    name = request.job_name or derived_job_name(task.dag_id, task.task_id, task.run_id, task.map_index)
    session.timeout_from = None
    if validate_only:
        session.ask(lambda client: client.validate(session.place, request.named(name, {})))
        session.log.info("Dataflow found nothing wrong with the launch. No job was started.")
        nothing = Job.at(session.place, "").model_copy(update={"name": name})
        return nothing.result() if wait else nothing.launch_result()

    session.cancels_on_kill = wait
    job = session.progress.job or _ensure_job(session, request, name)
    return _see_through(session, job).result() if wait else job.launch_result()


def abandon_now(session: Session) -> None:
    """For a task that cannot defer any more: cancel its batch job from this worker."""
    job, intent, interval = session.progress.job, session.progress.intent, session.poll_interval
    if interval is None or not session.cancels_on_kill:
        return
    if job:
        session.cancels_on_kill = False
        run_blocking(abandon(session.client, job, interval, session.log))
    elif intent:
        run_blocking(abandon_unanswered(session.client, intent, interval, session.log, patience=timedelta()))


def _see_through(session: Session, job: Job) -> Job:
    session.timeout_from = job.created if job.create_time else session.progress.started
    wait = session.plan(Reaches(), job)
    outcome = session.wait(wait)
    if outcome.status == "timed_out":
        session.time_out(outcome, fate(session.wait(abandonment(outcome.job or job, wait.poll_interval, now()))))
    # A retry launches anew, which must not undo somebody's cancel.
    has_failed = outcome.job is not None and outcome.job.current_state == states.FAILED
    return session.expect(outcome, final=not has_failed)


def _ensure_job(session: Session, request: LaunchRequest, wanted_name: str) -> Job:
    owner = session.host.owner()
    job = None
    while job is None:
        seen = _look_for_earlier_jobs(session, wanted_name)
        # While a launch is unaccounted for, only its name keeps a second job out.
        intent = session.progress.intent
        place, name = (intent.place, intent.job_name) if intent else (session.place, wanted_name)
        if step := next_launch_step(owner, name, seen):
            job = _follow(session, step)
        else:
            session.progress.has_searched = True
            job = send(session, place, request.named(name, owner.labels()))
    return job


def _follow(session: Session, step: LaunchStep) -> Job | None:
    """Returns the job if it is this task's. Otherwise the way is clearer than before, or this raises."""
    move, job = step
    if move is Move.TAKE_UP:
        session.log.info("This task has already launched job %s, so it takes that up: %s", job, job.url)
        session.track(job)
        session.host.remember(_intent(session, job.place, job.name, job.id))
        return job
    if move is Move.NAME_IS_HELD:
        raise errors.NameTakenError(
            f"The name {job.name} is held by job {job.id}, which is {job.state_name} and not this task's. "
            f"It was left alone. Choose another job_name, or wait for it to end: {job.url}"
        )
    if move is Move.EARLIER_IS_STREAMING:
        raise errors.NameTakenError(
            f"Streaming job {job}, launched before this task was cleared, was left running. Stop it first, "
            f"or use DataflowDeployStreamingJobOperator, which replaces a streaming job: {job.url}",
            final=True,
        )
    if move is Move.CANCEL_EARLIER:
        session.log.info("Job %s is from before this task was cleared. It must end first.", job)
    session.require(CancelsIfBatch(until_ended=True) if move is Move.CANCEL_EARLIER else Ends(), job)
    return None


def send(session: Session, place: Place, request: LaunchRequest) -> Job | None:
    """Send one launch. None means that the caller must look at the jobs again before it sends another."""
    progress = session.progress
    if not session.may_launch:
        raise errors.JobError("The task was ended from outside, so its launch was not sent.")
    already_open = progress.intent
    intent = _intent(session, place, request.job_name)
    session.host.remember(intent, or_fail=True)
    progress.intent = intent
    try:
        job = run_blocking(session.client.launch(place, request))
    except errors.WrongRegionError:
        raise
    except errors.DataflowError as error:
        if type(error) is not errors.TransientError:  # Every other error says that no job was made.
            progress.intent = already_open
            session.host.remember(already_open)
        _sit_out(session, error, request.job_name)
        return None
    session.track(job)
    progress.intent = None
    session.host.remember(intent.model_copy(update={"job_id": job.id}))
    session.log.info("Launched job %s: %s", job, job.url)
    return job


def _sit_out(session: Session, error: errors.DataflowError, name: str) -> None:
    progress = session.progress
    if isinstance(error, errors.QuotaError):
        session.pause(f"{error} The launch waits for room.")
    elif isinstance(error, errors.NameTakenError) and progress.name_clashes < _MOST_NAME_CLASHES:
        progress.name_clashes += 1
        # The first clash is looked into at once. Another means that the look found no holder.
        if progress.name_clashes > 1:
            session.pause(f"An active job holds the name {name}, but Dataflow does not list it yet.")
    elif isinstance(error, errors.TransientError) and progress.unanswered_launches < _MOST_UNANSWERED_LAUNCHES:
        progress.unanswered_launches += 1
        session.pause(f"{error} The job will be looked for before the launch is sent again.")
    else:
        raise error


def _intent(session: Session, place: Place, job_name: str, job_id: str = "") -> Intent:
    task = session.host.task
    return Intent(
        series=task.series,
        try_number=task.try_number,
        project_id=place.project_id,
        region=place.region,
        job_name=job_name,
        sent_at=now(),
        job_id=job_id,
    )


def _look_for_earlier_jobs(session: Session, name: str) -> list[Job]:
    """Also leaves in `progress.intent` the launch, if any, whose job may exist unseen."""
    progress, task = session.progress, session.host.task
    intent = progress.intent or session.host.recall()
    if task.try_number <= 1 and not intent and not progress.name_clashes:
        return []
    # Unless the last try said which job it had, that job could have any name.
    is_accounted_for = task.try_number <= 1 or progress.has_searched or (intent and intent.accounts_for_all(task))
    seen = look_up(session, {(session.place, name if is_accounted_for else None)}, intent)
    progress.intent = intent if intent and intent.is_open(task, seen, now()) else None
    return seen


def look_up(session: Session, names: set[tuple[Place, str | None]], intent: Intent | None) -> list[Job]:
    """The jobs of these names, and of the intent, that are active or from this DAG run. None is any name."""
    starts = [session.host.task.run_started, session.progress.started, *([intent.sent_at] if intent else [])]
    since = min(starts) - CLOCK_SKEW
    if intent:
        names = names | {(intent.place, intent.job_name)}

    async def look(client: DataflowClient) -> list[Job]:
        listed: dict[str, Job] = {}
        for place, name in names:
            for job in await client.list_jobs(place, "ACTIVE", name=name):
                listed[job.id] = job
            # Second, so that a job that ends between the two lists is in this one.
            for job in await client.list_jobs(place, "ALL", name=name, created_since=since):
                if not job.has_ended or job.created >= since:
                    listed[job.id] = job
        if intent and intent.job_id:
            listed.setdefault(intent.job_id, Job.at(intent.place, intent.job_id))
        # Only Get Job shows labels.
        found = await asyncio.gather(*(_get_labels(client, job) for job in listed.values()))
        return [job for job in found if job]

    return session.ask(look)


async def _get_labels(client: DataflowClient, job: Job) -> Job | None:
    try:
        return await client.get_job(job)
    except errors.NotFoundError as error:
        if job.name:
            # It was just listed, and may be this task's, so no launch can go ahead without it.
            raise errors.TransientError(str(error)) from None
        return None
