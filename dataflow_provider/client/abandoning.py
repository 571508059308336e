"""Cancel the batch job of a waiting launch that no try wants any more."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.message_log import Log
from dataflow_provider.client.waiting import Waiter
from dataflow_provider.core.conditions import Appears, Condition, Starts
from dataflow_provider.core.errors import DataflowError
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.ownership import (
    LAUNCH_LABEL,
    STARTUP_LIMIT,
    Intent,
    is_another_airflows,
    launch_that_fits,
)
from dataflow_provider.core.progress import Progress
from dataflow_provider.core.times import now
from dataflow_provider.core.waits import Wait, abandonment, fate

# The states of a task that has a try which wants the job, or is about to have one. Any other cancels it: a task
# that was cleared has no state, and one whose run or DAG was deleted has no record.
WANTS_ITS_JOB = ("deferred", "scheduled", "queued", "running", "up_for_retry", "success")


def left_to_its_airflow(progress: Progress, base_url: str) -> str:
    """Why the task's job must not be cancelled from the Airflow with this base URL. Empty if it may be."""
    launched_by = progress.intent.base_url if progress.intent and not progress.job else progress.base_url
    if not is_another_airflows(launched_by, base_url):
        return ""
    return "The job was left running: an Airflow with another base URL launched it."


async def abandon(
    client: DataflowClient,
    progress: Progress,
    poll_interval: timedelta,
    log: Log,
    *,
    base_url: str,
    patience: timedelta = STARTUP_LIMIT,
    is_unwanted: Callable[[], Awaitable[bool]] | None = None,
) -> str:
    """Cancel the job if it is batch, and say what became of it. Empty if the launch was never sent.

    :param patience: How long to stay with a job that is not listed yet, or does not take a cancel yet.
    :param is_unwanted: Asked again once the job of an unanswered launch is found, as a new try's may look the same.
    """
    job, is_batch, deadline = progress.job, progress.is_batch, now() + patience
    if (job or progress.intent) and (reason := left_to_its_airflow(progress, base_url)):
        return reason
    if job is None:
        if (intent := progress.intent) is None or intent.is_refused:
            return ""
        job, is_batch = await _job_of(client, intent, poll_interval, log, deadline), intent.is_batch
        if job is None:
            return f"Its launch of {intent.job_name} got no answer, and no job of it was found."
        if LAUNCH_LABEL not in job.labels and is_unwanted and not await is_unwanted():
            return f"Job {job} was left to the task's new try."
    wait = abandonment(job, poll_interval, now(), is_batch=is_batch).model_copy(update={"deadline": deadline})
    return fate(await Waiter(client, wait, log).run())


async def _job_of(
    client: DataflowClient, intent: Intent, poll_interval: timedelta, log: Log, deadline: datetime
) -> Job | None:
    async def wait_for(condition: Condition, job: Job | None = None) -> Job | None:
        place = intent.place._asdict()
        wait = Wait(condition=condition, job=job, poll_interval=poll_interval, deadline=deadline, **place)
        return (await Waiter(client, wait, log).run()).job

    if intent.job_id:
        return Job.at(intent.place, intent.job_id)
    job = await wait_for(Appears(name=intent.job_name, ended_after=now(), is_on_our_clock=True))
    try:
        job = job and await client.get_job(job)
        if job and not job.type and intent.may_have_made(job, client.clock):
            job = await wait_for(Starts(), job)
        if job and (requests := intent.may_have_made(job, client.clock)):
            return job if launch_that_fits(requests, (await client.describe_job(job)).options) else None
    except DataflowError as error:
        log.warning("%s", error)
        return None
    launches = {request.launch for request in intent.requests}
    return job if job and job.labels.get(LAUNCH_LABEL) in launches else None
