"""Read what a condition needs to know beyond the job itself."""

from __future__ import annotations

from datetime import datetime

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.core import states
from dataflow_provider.core.conditions import IsStable, JobCondition, MetricHolds, Sight
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.messages import Message, WorkerCount, staffed_since, worker_counts
from dataflow_provider.core.metrics import Metric, read_metrics, reports_workers
from dataflow_provider.core.times import now


class Observer:
    def __init__(self, client: DataflowClient) -> None:
        self._client = client
        self._workers_first_seen: datetime | None = None

    async def sight(self, condition: JobCondition, job: Job) -> Sight:
        if isinstance(condition, IsStable) and job.current_state == states.RUNNING:
            return await self._health(condition, job)
        if isinstance(condition, MetricHolds) and condition.can_judge(job):
            return Sight(job, now(), metrics=await self._metrics(job))
        return Sight(job, now())

    async def _metrics(self, job: Job) -> list[Metric]:
        return read_metrics((await self._client.get_metrics(job)).get("metrics", []))

    async def _health(self, condition: IsStable, job: Job) -> Sight:
        # Taken first, so that no error from within the time that counts can be missed.
        moment = now()
        counts: list[WorkerCount] = []
        async for page in self._client.message_pages(job, since=condition.since):
            if any(condition.is_alarming(Message.from_api(body).text) for body in page.get("jobMessages", [])):
                return Sight(job, moment, has_errors=True)
            counts += worker_counts(page)
        if any(count.workers for count in counts):
            return Sight(job, moment, workers_since=staffed_since(counts))
        # The metric says that there are workers, but not since when.
        has_workers = reports_workers(await self._metrics(job))
        self._workers_first_seen = (self._workers_first_seen or moment) if has_workers else None
        return Sight(job, moment, workers_since=self._workers_first_seen)
