"""Send a launch once, and look for the jobs that earlier ones may have made."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.bridge import run_blocking
from dataflow_provider.client.finding import get_each
from dataflow_provider.core import errors
from dataflow_provider.core.conditions import Starts
from dataflow_provider.core.failures import Failure
from dataflow_provider.core.jobs import Job, Place
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.ownership import (
    BASE_URL_LABEL,
    LAUNCH_LABEL,
    Intent,
    Owner,
    is_another_airflows,
    launch_that_fits,
    parameter_checks,
)
from dataflow_provider.core.times import now
from dataflow_provider.flows.session import Session

# At the default poll interval, these are about half an hour and an hour of back-off.
_MOST_UNANSWERED_LAUNCHES = 10
_MOST_NAME_CLASHES = 15
_MOST_REQUESTS_NOTED = 20
# The scheduler, whose clock gives a run its start, may be this far from a worker.
_SEARCH_MARGIN = timedelta(minutes=5)


def send(session: Session, place: Place, request: LaunchRequest, seen: list[Job]) -> Job | None:
    """Send one launch, having looked at the jobs `seen`. None means: look again before sending another."""
    progress = session.progress
    if request.error:
        raise request.error
    if not session.may_launch:
        raise errors.JobError("The task was ended from outside, so its launch was not sent.")
    if session.execution_deadline and now() >= session.execution_deadline:
        # This times out, unless it is worth waiting for the last launch's job to be listed.
        session.pause("No further launch is sent.")
        return None
    already_open = progress.intent
    namesakes = {job.id for job in seen if job.name == request.job_name} | progress.over_quota
    intent = _intent(session, place, request.job_name).model_copy(
        update={
            "checks": parameter_checks(request.parameters),
            "earlier": already_open.requests[-_MOST_REQUESTS_NOTED:] if already_open else (),
            "namesakes": frozenset(namesakes | (already_open.namesakes if already_open else set())),
            "is_batch": request.is_flexrs,
        }
    )
    session.host.remember(intent, or_fail=True)
    progress.intent = intent
    try:
        job = run_blocking(session.client.launch(place, request))
    except errors.WrongRegionError:
        raise
    except errors.DataflowError as error:
        if type(error) is not errors.TransientError:  # Every other error says that no job was made.
            progress.intent = already_open
            session.host.remember(already_open or intent.model_copy(update={"is_refused": True}))
        _sit_out(session, error, request.job_name)
        return None
    session.log.info("Launched job %s: %s", job, job.url)
    progress.is_batch, progress.base_url = intent.is_batch, intent.base_url
    return take_up(session, job, intent.launch)


def take_up(session: Session, job: Job, made_by: str) -> Job:
    """Make the job the task's own. `made_by` is the launch that made it."""
    progress = session.progress
    progress.launches[job.id] = made_by
    progress.accepted = session.client.clock.to_ours(job.created) if job.create_time else now()
    progress.base_url = job.labels.get(BASE_URL_LABEL, progress.base_url)
    progress.intent = None
    session.track(job)
    facts = {"job_id": job.id, "made_by": made_by, "is_batch": progress.is_batch, "base_url": progress.base_url}
    session.host.remember(_intent(session, job.place, job.name).model_copy(update=facts))
    return job


def wait_for_room(session: Session, failure: Failure | None) -> bool:
    """If the task's job failed for the jobs quota, forget it and back off, as after a launch that was refused."""
    progress = session.progress
    if not (failure and failure.job and failure.is_for_lack_of_room):
        return False
    job = failure.job
    progress.over_quota |= {job.id}
    progress.outcomes = {key: outcome for key, outcome in progress.outcomes.items() if not key.startswith(job.id)}
    progress.launches.pop(job.id, None)
    progress.job = progress.accepted = None
    session.pause(f"Job {job} failed without running: {failure.cause} The launch waits for room.")
    return True


def validate(session: Session, request: LaunchRequest) -> None:
    session.ask(lambda client: client.validate(session.place, request), refusals_can_pass=False)


def warn_if_unlabelled(session: Session, job: Job) -> None:
    """Takes the task's job as Get Job shows it."""
    if job.type and LAUNCH_LABEL not in job.labels and not session.progress.has_missed_labels:
        session.progress.has_missed_labels = True
        session.log.warning(
            "Dataflow shows none of the provider's labels on job %s, so the task goes by the job's id. "
            "If the pipeline's code sets the option `labels`, have it add to those that it is given.",
            job,
        )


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


def _intent(session: Session, place: Place, job_name: str) -> Intent:
    task = session.host.task
    return Intent(
        series=task.series,
        try_number=task.try_number,
        project_id=place.project_id,
        region=place.region,
        job_name=job_name,
        sent_at=now(),
        base_url=task.base_url,
        run_started=task.run_started,
    )


def look_up(session: Session, owner: Owner, names: Iterable[str | None], known: Iterable[Job] = ()) -> list[Job]:
    """The jobs of these names that are active or from this DAG run, and the `known` ones. None is any name.

    It also looks for the job of the last launch, and keeps that launch in `progress.intent` while its job may exist
    unseen.
    """
    progress, task = session.progress, session.host.task
    intent = progress.intent or (None if progress.job else session.host.recall())
    # A note that came with a copy of another Airflow's database tells of that Airflow's job.
    is_copied = intent and intent.series != task.series and is_another_airflows(intent.base_url, task.base_url)
    if intent and (is_copied or intent.is_refused or intent.job_id in progress.over_quota):
        intent = None
    progress.intent = intent
    searches = {(session.place, name) for name in names} | ({(intent.place, intent.job_name)} if intent else set())
    addresses = [*known, *([Job.at(intent.place, intent.job_id)] if intent and intent.job_id else [])]
    began = min(task.run_started, progress.started, *(request.sent_at for request in intent.requests) if intent else ())

    async def look(client: DataflowClient) -> list[Job]:
        listed = {job.id: job for job in addresses}
        for place, name in searches:
            for job in await client.list_jobs(place, "ACTIVE", name=name):
                listed[job.id] = job
            # Second, so that a job that ends between the two lists is in this one.
            since = client.clock.from_ours(began) - _SEARCH_MARGIN
            for job in await client.list_jobs(place, "ALL", name=name, created_since=since):
                if not job.has_ended or job.created >= since:
                    listed[job.id] = job
        # Only Get Job shows labels.
        return await get_each(client, [job for job in listed.values() if job.id not in progress.over_quota])

    seen = session.ask(look, was_seen=True)
    if intent:
        seen = [_recognise(session, intent, job) for job in seen]
        progress.intent = intent if intent.is_open(owner, seen, now()) else None
    return seen


def _recognise(session: Session, intent: Intent, job: Job) -> Job:
    """Note in `progress.launches` if the job is that of `intent`, though its labels may not say so."""
    progress, made_by = session.progress, ""
    if job.id == intent.job_id:
        made_by = intent.launch
    elif job.id not in progress.launches and (requests := intent.may_have_made(job, session.client.clock)):
        if not (job.type or job.has_ended or intent.is_batch):
            session.log.info("Job %s has no labels yet, and may be the one that this task launched.", job)
            job = session.require(Starts(), job)
        if LAUNCH_LABEL not in job.labels:
            made_by = launch_that_fits(requests, session.ask(lambda client: client.describe_job(job)).options)
    if made_by:
        progress.launches[job.id] = made_by
        warn_if_unlabelled(session, job)
    if made_by or job.labels.get(LAUNCH_LABEL) == intent.launch:
        progress.is_batch, progress.base_url = intent.is_batch, intent.base_url
    return job
