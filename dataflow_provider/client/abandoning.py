"""Cancel the batch job of a waiting launch that was ended from outside."""

from __future__ import annotations

from datetime import timedelta

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.waiting import Log, Waiter
from dataflow_provider.core.conditions import Appears
from dataflow_provider.core.errors import DataflowError
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.ownership import LAUNCH_LABEL, Intent
from dataflow_provider.core.times import now
from dataflow_provider.core.waits import Wait, abandonment, fate


async def abandon(client: DataflowClient, job: Job, poll_interval: timedelta, log: Log) -> None:
    outcome = await Waiter(client, abandonment(job, poll_interval, now()), log).run()
    log.warning("The task was ended. %s", fate(outcome))


async def abandon_unanswered(
    client: DataflowClient, intent: Intent, poll_interval: timedelta, log: Log, *, patience: timedelta
) -> None:
    """For a launch whose answer was lost. If it made a job, that may take `patience` to be listed."""
    wait = Wait(
        condition=Appears(name=intent.job_name, ended_after=now(), asked_at=now()),
        project_id=intent.project_id,
        region=intent.region,
        poll_interval=poll_interval,
        deadline=now() + patience,
    )
    listed = (await Waiter(client, wait, log).run()).job
    try:
        job = listed and await client.get_job(listed)
    except DataflowError as error:
        log.warning("%s", error)
        job = None
    # By series: the intent may have been sent again by a later try than the one that made the job.
    if job and job.labels.get(LAUNCH_LABEL, "").rpartition("-")[0] == intent.series:
        await abandon(client, job, poll_interval, log)
    else:
        log.warning("The task was ended. Its launch of %s got no answer, and no job of it was found.", intent.job_name)
