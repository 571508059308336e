"""Launch a template so that the task has exactly one job, whatever failed before."""

from __future__ import annotations

from datetime import timedelta

from dataflow_provider.client.abandoning import abandon, left_to_its_airflow
from dataflow_provider.client.bridge import run_blocking
from dataflow_provider.core import errors, states
from dataflow_provider.core.conditions import Cancels, CancelsIfBatch, Ends, Reaches
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.names import OWN_NAMES, derived_job_name
from dataflow_provider.core.ownership import STARTUP_LIMIT, LaunchStep, Move, Owner, TaskTry, next_launch_step
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import now
from dataflow_provider.core.waits import abandonment, fate, runs_on
from dataflow_provider.flows.sending import look_up, send, take_up, validate, wait_for_room, warn_if_unlabelled
from dataflow_provider.flows.session import Session


def launch(session: Session, *, request: LaunchRequest, wait: bool, validate_only: bool) -> Json:
    session.host.begin_launch(request, session.progress)
    name = request.job_name or _derived_name(session.host.task)
    if validate_only:
        validate(session, request.named(name, {}))
        session.log.info("Dataflow found nothing wrong with the launch. No job was started.")
        nothing = Job.at(session.place, "").model_copy(update={"name": name})
        return nothing.result() if wait else nothing.launch_result()

    session.cancels_on_kill = wait
    while True:
        session.timeout_from = None
        job = session.progress.job or _ensure_job(session, request, name)
        if not wait:
            session.warn_that_nothing_is_copied()
            return job.launch_result()
        try:
            return _see_through(session, job).result()
        except errors.JobError as error:
            session.timeout_from = None
            if not wait_for_room(session, error.failure):
                raise


def abandon_now(session: Session) -> str:
    """For a task that cannot defer any more: cancel its batch job from this worker, and say what became of it."""
    progress, log = session.progress, session.log
    if not session.cancels_on_kill:
        return ""
    # With no job yet, the launch may be in flight, and this is called again once it has been answered.
    session.cancels_on_kill = progress.job is None
    base_url, patience = session.host.task.base_url, STARTUP_LIMIT if progress.job else timedelta()
    job_fate = run_blocking(
        abandon(session.client, progress, session.poll_interval, log, base_url=base_url, patience=patience)
    )
    if job_fate:
        log.warning("The task was ended. %s", job_fate)
    return job_fate


def _derived_name(task: TaskTry) -> str:
    return derived_job_name(task.dag_id, f"{task.task_id} {task.scope}".strip(), task.run_id, task.map_index)


def _see_through(session: Session, job: Job) -> Job:
    session.timeout_from = session.progress.accepted or session.progress.started
    outcome = session.wait(session.plan(Reaches(), job))
    latest = outcome.job or job
    warn_if_unlabelled(session, latest)
    if outcome.status == "timed_out":
        session.time_out(outcome, outcome.fate or _abandon(session, latest))
    try:
        # A retry launches anew, which must not undo somebody's cancel.
        return session.expect(outcome, final=latest.current_state != states.FAILED)
    except errors.DataflowError as error:
        if outcome.status == "error":
            error.aftermath = (
                f"{runs_on(latest)} A retry takes it up. With no retry left, it is cancelled if it can be."
            )
        raise


def _abandon(session: Session, job: Job) -> str:
    progress = session.progress
    wait = abandonment(job, session.poll_interval, now(), is_batch=progress.is_batch)
    return left_to_its_airflow(progress, session.host.task.base_url) or fate(session.wait(wait))


def _ensure_job(session: Session, request: LaunchRequest, wanted_name: str) -> Job:
    progress, task = session.progress, session.host.task
    owner = session.host.owner(progress)
    job = None
    while job is None:
        # Every launch is noted first. With no note, an earlier try's job could have any name.
        has_no_note = task.try_number > 1 and not progress.has_searched and session.host.recall() is None
        seen = []
        if task.try_number > 1 or progress.intent or progress.name_clashes:
            seen = look_up(session, owner, [None if has_no_note else wanted_name])
        # While a launch is unaccounted for, only its name keeps a second job out.
        intent = progress.intent
        place, name = (intent.place, intent.job_name) if intent else (session.place, wanted_name)
        is_note_lost = has_no_note and task.is_retry and owner.cleared_try < task.try_number - 1
        if step := next_launch_step(owner, name, seen, is_note_lost=is_note_lost):
            job = _follow(session, owner, step)
        else:
            progress.has_searched = True
            job = send(session, place, request.named(name, owner.labels()), seen)
    return job


def _follow(session: Session, owner: Owner, step: LaunchStep) -> Job | None:
    """Take the step. Returns the job if it is this task's, and None once a job that was in the way has ended."""
    move, job = step
    if move is Move.TAKE_UP:
        session.log.info("This task has already launched job %s, so it takes that up: %s", job, job.url)
        return take_up(session, job, owner.launch_of(job))
    if move is Move.NAME_IS_HELD:
        task = owner.task
        is_derived = job.name == _derived_name(task)
        fix = OWN_NAMES if task.map_index >= 0 and not is_derived else "Choose another job_name, or wait for it to end."
        raise errors.NameTakenError(
            f"The name {job.name} is held by job {job.id}, which is {job.state_name} and not this task's. "
            f"It was left alone. {fix} {job.url}"
        )
    if move is Move.MAY_BE_OWN:
        raise errors.JobError(
            f"Job {job} is DONE, and may be this task's: it has no labels, and the task's note is gone. "
            f"If it did this task's work, mark the task successful. If not, clear the task: {job.url}"
        )
    if move is Move.EARLIER_IS_STREAMING:
        raise errors.NameTakenError(
            f"Streaming job {job}, launched before this task was cleared, was left running. Stop it first, "
            f"or use DataflowDeployStreamingJobOperator, which replaces a streaming job: {job.url}",
            final=True,
        )
    if move is Move.CANCEL_EARLIER:
        session.log.info("Job %s is from before this task was cleared. It must end first.", job)
        session.require((Cancels if session.progress.is_batch else CancelsIfBatch)(until_ended=True), job)
    else:
        session.require(Ends(), job)
    return None
