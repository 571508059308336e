"""Launch a template so that the task has exactly one job, whatever failed before."""

from __future__ import annotations

from datetime import timedelta

from dataflow_provider.client.abandoning import abandon, abandon_unanswered
from dataflow_provider.client.bridge import run_blocking
from dataflow_provider.core import errors, states
from dataflow_provider.core.conditions import CancelsIfBatch, Ends, Reaches
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.names import derived_job_name
from dataflow_provider.core.ownership import LaunchStep, Move, next_launch_step
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import now
from dataflow_provider.core.waits import abandonment, fate
from dataflow_provider.flows.sending import look_up, send, take_up, validate
from dataflow_provider.flows.session import Session


def launch(session: Session, *, request: LaunchRequest, wait: bool, validate_only: bool) -> Json:
    task = session.host.task
    session.host.keep_secret(request)
    name = request.job_name or derived_job_name(task.dag_id, task.task_id, task.run_id, task.map_index)
    if validate_only:
        validate(session, request.named(name, {}))
        session.log.info("Dataflow found nothing wrong with the launch. No job was started.")
        nothing = Job.at(session.place, "").model_copy(update={"name": name})
        return nothing.result() if wait else nothing.launch_result()

    session.timeout_from = None
    session.cancels_on_kill = wait
    job = session.progress.job or _ensure_job(session, request, name)
    if wait:
        return _see_through(session, job).result()
    # Not refused, as `default_args` may give it to a launch and its sensor alike.
    if session.log_messages:
        session.log.warning("log_messages copies nothing from a job that this task does not wait for. Set wait=True.")
    return job.launch_result()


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
        return take_up(session, job)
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


def _look_for_earlier_jobs(session: Session, name: str) -> list[Job]:
    progress, task = session.progress, session.host.task
    intent = progress.intent = progress.intent or session.host.recall()
    if task.try_number <= 1 and not intent and not progress.name_clashes:
        return []
    # Unless the last try said which job it had, that job could have any name.
    is_accounted_for = task.try_number <= 1 or progress.has_searched or (intent and intent.accounts_for_all(task))
    return look_up(session, [name if is_accounted_for else None])
