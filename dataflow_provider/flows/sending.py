"""Send a launch once, and look for the jobs that earlier ones may have made."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.bridge import run_blocking
from dataflow_provider.core import errors
from dataflow_provider.core.jobs import Job, Place
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.ownership import Intent
from dataflow_provider.core.times import CLOCK_SKEW, now
from dataflow_provider.flows.session import Session

# At the default poll interval, these are about half an hour and an hour of back-off.
_MOST_UNANSWERED_LAUNCHES = 10
_MOST_NAME_CLASHES = 15


def send(session: Session, place: Place, request: LaunchRequest) -> Job | None:
    """Send one launch. None means that the caller must look at the jobs again before it sends another."""
    progress = session.progress
    if not session.may_launch:
        raise errors.JobError("The task was ended from outside, so its launch was not sent.")
    if session.execution_deadline and now() >= session.execution_deadline:
        # This times out, unless it is worth waiting for the last launch's job to be listed.
        session.pause("No further launch is sent.")
        return None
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
    session.log.info("Launched job %s: %s", job, job.url)
    return take_up(session, job)


def take_up(session: Session, job: Job) -> Job:
    session.track(job)
    session.progress.intent = None
    session.host.remember(_intent(session, job.place, job.name, job.id))
    return job


def validate(session: Session, request: LaunchRequest) -> None:
    session.ask(lambda client: client.validate(session.place, request), refusals_can_pass=False)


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


def look_up(session: Session, names: Iterable[str | None], known: Iterable[Job] = ()) -> list[Job]:
    """The jobs of these names that are active or from this DAG run, and the `known` ones. None is any name.

    It also looks for the job of `progress.intent`, and drops that intent once it is accounted for.
    """
    progress, task = session.progress, session.host.task
    intent = progress.intent
    since = min(task.run_started, progress.started, *([intent.sent_at] if intent else [])) - CLOCK_SKEW
    searches = {(session.place, name) for name in names} | ({(intent.place, intent.job_name)} if intent else set())
    addresses = [*known, *([Job.at(intent.place, intent.job_id)] if intent and intent.job_id else [])]

    async def look(client: DataflowClient) -> list[Job]:
        listed = {job.id: job for job in addresses}
        for place, name in searches:
            for job in await client.list_jobs(place, "ACTIVE", name=name):
                listed[job.id] = job
            # Second, so that a job that ends between the two lists is in this one.
            for job in await client.list_jobs(place, "ALL", name=name, created_since=since):
                if not job.has_ended or job.created >= since:
                    listed[job.id] = job
        # Only Get Job shows labels.
        found = await asyncio.gather(*(_get_labels(client, job) for job in listed.values()))
        return [job for job in found if job]

    seen = session.ask(look)
    progress.intent = intent if intent and intent.is_open(task, seen, now()) else None
    return seen


async def _get_labels(client: DataflowClient, job: Job) -> Job | None:
    try:
        return await client.get_job(job)
    except errors.NotFoundError:
        if job.name:
            raise  # It was seen, and may be this task's, so no launch can go ahead without it.
        return None
