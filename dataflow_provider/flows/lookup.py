"""From `job_id` or `job_name` to the task's one job."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.finding import find_named
from dataflow_provider.core import states
from dataflow_provider.core.conditions import Appears
from dataflow_provider.core.errors import DataflowError, JobError, NotFoundError
from dataflow_provider.core.jobs import Job, JobChoice
from dataflow_provider.core.names import fitted_job_name
from dataflow_provider.core.namesakes import JobName, Namesakes
from dataflow_provider.core.ownership import DAG_LABEL, RUN_LABEL, TASK_LABEL
from dataflow_provider.core.waits import runs_on
from dataflow_provider.flows.session import Session

T = TypeVar("T")


class NoSuchJobError(NotFoundError):
    """The list was read, and no job of the name counts."""


def find_job(session: Session, choice: JobChoice, *, to_stop: bool = False) -> Job:
    """The job that is there now. `to_stop` refuses a name that two running jobs share."""
    if job := _known(session, choice):
        return job
    wanted = _wanted(session, choice)
    found = namesakes_of(session, JobName(wanted.name, wanted.deployed_ids), refusals_can_pass=to_stop)
    ended_after = wanted.cut_off(session.client.clock)
    job = found.pick(ended_after)
    if doubt := found.doubt(choice.name, job):
        raise JobError(doubt)
    if to_stop and len(alive := [str(job) for job in found.active if job.is_alive]) > 1:
        raise JobError(
            f"The name {choice.name} means {len(alive)} jobs, as during a deploy: {' and '.join(alive)}. "
            "None was stopped. Try again once the deploy has finished, or stop each by its id.",
            final=False,
        )
    if job:
        return _take(session, job)
    detail = found.passed_over(ended_after) or "The name must match exactly."
    raise NoSuchJobError(f"No job named {choice.name} is active or has just ended in {session.place}. {detail}")


def namesakes_of(
    session: Session, name: JobName, *, with_ended: bool = True, refusals_can_pass: bool = True
) -> Namesakes:
    """The jobs that the name means. One that a deploy has saved under its own name is no look-alike."""
    place = session.place
    found = session.ask(
        lambda client: find_named(client, place, name, with_ended=with_ended), refusals_can_pass=refusals_can_pass
    )
    unexplained = [job for job in found.look_alikes if job.id not in session.host.recall_deployed(place, job.name).jobs]
    return found._replace(look_alikes=unexplained)


def await_job(session: Session, choice: JobChoice) -> Job:
    return _known(session, choice) or _take(session, session.require(_wanted(session, choice)))


def read_job(session: Session, choice: JobChoice) -> Job:
    """With a Get Job, which also shows that the job is in the region that was asked for."""
    session.warn_that_nothing_is_copied()
    address = find_job(session, choice)
    job = read(session, address, lambda client: client.get_job(address))
    session.track(job)
    return job


def read(session: Session, job: Job, call: Callable[[DataflowClient], Awaitable[T]]) -> T:
    """Read something about a job. A read that is denied, or whose id was mistyped, fails at once."""
    return session.ask(call, refusals_can_pass=False, was_seen=job.was_seen)


@contextmanager
def watching(session: Session) -> Iterator[None]:
    """For a task that only looks on: have its error say that the job runs on, or how to launch it again."""
    try:
        yield
    except DataflowError as error:
        job = session.progress.job
        has_ended_badly = job and job.current_state in states.LOSSY_ENDS
        error.aftermath = _task_to_clear(session, job) if job and has_ended_badly else runs_on(job)
        raise


def _task_to_clear(session: Session, job: Job) -> str:
    if launched := session.host.launched_upstream(lambda other: other.id == job.id):
        task = launched[0]
    elif TASK_LABEL in job.labels:
        task = f"{job.labels[TASK_LABEL]} of DAG {job.labels.get(DAG_LABEL)}, run {job.labels.get(RUN_LABEL)}"
    else:
        return ""
    return f"To run the job again, clear the task that launched it, with its downstream tasks: {task}."


def _known(session: Session, choice: JobChoice) -> Job | None:
    if session.progress.job is None:
        if choice.id:
            session.track(Job.at(session.place, choice.id).model_copy(update={"name": choice.name}))
        elif job := _launched_in_this_run(session, choice):
            _take(session, job)
    return session.progress.job


def _launched_in_this_run(session: Session, choice: JobChoice) -> Job | None:
    names = (choice.name, fitted_job_name(choice.name))
    launched = session.host.launched_upstream(lambda job: job.name in names and job.place == session.place)
    if launched is None:
        return None
    job = read(session, launched[1], lambda client: client.get_job(launched[1]))
    is_too_old = job.has_ended and choice.ended_after and job.in_state_since <= choice.ended_after
    # A streaming job hands its name on to the job that replaces it.
    return None if is_too_old or job.current_state in (states.UPDATED, states.DRAINED) else job


def _wanted(session: Session, choice: JobChoice) -> Appears:
    return Appears(
        name=choice.name,
        deployed_ids=tuple(session.host.recall_deployed(session.place, fitted_job_name(choice.name)).jobs),
        ended_after=choice.ended_after or session.host.task.run_started,
        is_on_our_clock=choice.ended_after is None,
    )


def _take(session: Session, job: Job) -> Job:
    session.log.info("The name means job %s, which is %s.", job, job.state_name)
    session.track(job)
    return job
