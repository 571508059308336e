"""From `job_id` or `job_name` to the task's one job."""

from __future__ import annotations

from datetime import datetime

from dataflow_provider.client.waiting import passed_over
from dataflow_provider.core.conditions import Appears
from dataflow_provider.core.errors import NotFoundError
from dataflow_provider.core.jobs import Job, JobChoice, newest, pick_by_name
from dataflow_provider.core.times import now
from dataflow_provider.flows.session import Session


class NoSuchJobError(NotFoundError):
    """The list was read, and no job of the name counts."""


def find_job(session: Session, choice: JobChoice) -> Job:
    if job := _known(session, choice):
        return job
    ended_after = _ended_after(session, choice)
    namesakes = session.ask(lambda client: client.list_jobs(session.place, name=choice.name))
    if job := pick_by_name(namesakes, ended_after, now()):
        return _take(session, job)
    older = newest(namesakes)
    detail = passed_over(older, ended_after) if older else "The name must match exactly."
    raise NoSuchJobError(f"No job named {choice.name} is active or has just ended in {session.place}. {detail}")


def await_job(session: Session, choice: JobChoice) -> Job:
    if job := _known(session, choice):
        return job
    wanted = Appears(name=choice.name, ended_after=_ended_after(session, choice), asked_at=session.progress.started)
    return _take(session, session.require(wanted))


def read_job(session: Session, choice: JobChoice) -> Job:
    """With a Get Job, which also shows that the job is in the region that was asked for."""
    address = find_job(session, choice)
    job = session.ask(lambda client: client.get_job(address))
    session.track(job)
    return job


def _known(session: Session, choice: JobChoice) -> Job | None:
    if choice.id and session.progress.job is None:
        session.track(Job.at(session.place, choice.id))
    return session.progress.job


def _ended_after(session: Session, choice: JobChoice) -> datetime:
    return choice.ended_after or session.host.task.run_started


def _take(session: Session, job: Job) -> Job:
    session.log.info("The name means job %s, which is %s.", job, job.state_name)
    session.track(job)
    return job
