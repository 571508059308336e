"""Read what a job has to say about its failure, in bounded time and memory."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from datetime import datetime, timedelta

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.core.errors import DataflowError
from dataflow_provider.core.failures import Failure, describe
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.messages import Message
from dataflow_provider.core.times import now

_MOST_PAGES = 10
_MOST_ERRORS = 200
_LAST_MOMENTS = timedelta(minutes=2)


async def read_errors(client: DataflowClient, job: Job) -> list[str]:
    """Messages come oldest first, with no way to reverse them. Of very many, read the first and the last."""
    errors, is_whole = await _read_from(client, job, None)
    if not is_whole:
        end = job.in_state_since if job.has_ended else now()
        errors += (await _read_from(client, job, end - _LAST_MOMENTS))[0]
    return errors


async def _read_from(client: DataflowClient, job: Job, since: datetime | None) -> tuple[list[str], bool]:
    errors: dict[str, None] = {}
    pages = 0
    async for page in client.message_pages(job, since=since):
        errors |= dict.fromkeys(Message.from_api(body).text for body in page.get("jobMessages", []))
        pages += 1
        if page.get("nextPageToken") and (pages >= _MOST_PAGES or len(errors) >= _MOST_ERRORS):
            return list(errors), False
    return list(errors), True


async def examine(
    client: DataflowClient,
    job: Job,
    reason: str,
    *,
    mask: Callable[[str], str],
    seconds: float = 60,
    refresh: bool = False,
    blame: Callable[[str], bool] | None = None,
) -> Failure:
    """Never fails: a failure whose cause cannot be read is still reported. `refresh` reads the job first."""

    async def read() -> list[str]:
        nonlocal job
        if refresh:
            job = await client.get_job(job)
        return await read_errors(client, job)

    try:
        errors = await asyncio.wait_for(read(), seconds)
    except (DataflowError, asyncio.TimeoutError) as error:
        why = str(error) or f"No answer came in {seconds:g} s."
        return describe(reason, job, unread=f"The job's errors could not be read. {why}")
    # Masked before anything is cut, as half a secret is no longer recognised.
    return describe(reason, job, [mask(error) for error in filter(blame, errors)], blames_errors=blame is not None)
