"""Operations that only read."""

from __future__ import annotations

from collections.abc import AsyncIterator
from datetime import datetime, timedelta

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.evidence import learn_parameters
from dataflow_provider.core import jobs
from dataflow_provider.core.conditions import Reaches
from dataflow_provider.core.jobs import JobChoice
from dataflow_provider.core.messages import Message
from dataflow_provider.core.metrics import read_metrics
from dataflow_provider.core.record import Json
from dataflow_provider.flows.lookup import await_job, read, read_job, watching
from dataflow_provider.flows.session import Session


def get_job(session: Session, *, job: JobChoice) -> Json:
    return read_job(session, job).result()


def wait_for_job(session: Session, *, job: JobChoice, until: tuple[str, ...]) -> Json:
    with watching(session):
        return session.require(Reaches(until=until), await_job(session, job)).result()


def list_jobs(
    session: Session,
    *,
    filter: str,
    name_filter: str | None,
    job_type: str | None,
    older_than: timedelta | None,
    max_items: int,
) -> Json:
    session.warn_that_nothing_is_copied()

    async def matching(client: DataflowClient) -> AsyncIterator[Json]:
        seen = set()  # A job that ends meanwhile can show up on two pages.
        async for page in client.job_pages(session.place, filter):
            now = client.clock.now()
            for job in page:
                wanted = jobs.matches(job, name_part=name_filter, job_type=job_type, older_than=older_than, now=now)
                if wanted and job.id not in seen:
                    seen.add(job.id)
                    yield job.result()

    found = session.ask(lambda client: _first(matching(client), max_items + 1), refusals_can_pass=False)
    return _listing("job", found, max_items)


def get_job_metrics(session: Session, *, job: JobChoice, since: datetime | None, max_items: int) -> Json:
    found = read_job(session, job)
    answer = read(session, found, lambda client: client.get_metrics(found, since))
    metrics = [metric.result() for metric in read_metrics(answer.get("metrics", []))]
    return _listing("metric", metrics, max_items) | {"metricTime": answer.get("metricTime", "")}


def list_job_messages(
    session: Session,
    *,
    job: JobChoice,
    minimum_importance: str,
    since: datetime | None,
    until: datetime | None,
    max_items: int,
) -> Json:
    found = read_job(session, job)
    mask = session.host.mask_for(found)

    async def messages(client: DataflowClient) -> AsyncIterator[Json]:
        await learn_parameters(client, found, mask)
        async for page in client.message_pages(found, minimum_importance, since, until):
            for message in map(Message.from_api, page.get("jobMessages", [])):
                yield message._replace(text=mask.message(message.text)).result()

    return _listing("message", read(session, found, lambda client: _first(messages(client), max_items + 1)), max_items)


async def _first(items: AsyncIterator[Json], count: int) -> list[Json]:
    found = []
    async for item in items:
        found.append(item)
        if len(found) == count:
            break
    return found


def _listing(noun: str, items: list[Json], limit: int) -> Json:
    kept = items[:limit]
    return {f"{noun}s": kept, f"{noun}Count": len(kept), "truncated": len(items) > limit}
