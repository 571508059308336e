"""Read what a condition needs to know beyond the job itself."""

from __future__ import annotations

from datetime import datetime, timedelta

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.core import messages, states
from dataflow_provider.core.conditions import IsStable, JobCondition, MetricHolds, Sight
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.messages import Message, WorkerCount, staffed_since, worker_counts
from dataflow_provider.core.metrics import Metric, read_metrics, service_total
from dataflow_provider.core.times import parse_time

# A message can show up after a later one, so each read overlaps the last.
_OVERLAP = timedelta(minutes=2)


class Observer:
    """Reads for the polls of one wait, and remembers what takes more than one poll to learn."""

    def __init__(self, client: DataflowClient) -> None:
        self._client = client
        self._workers_first_seen: datetime | None = None
        self._working_since: datetime | None = None
        self._elements: float | None = None
        self._read_up_to: datetime | None = None

    async def sight(self, condition: JobCondition, job: Job) -> Sight:
        if isinstance(condition, IsStable) and job.current_state == states.RUNNING:
            return await self._health(condition, job)
        if isinstance(condition, MetricHolds) and condition.can_judge(job):
            return Sight(job, self._client.clock.now(), metrics=await self._metrics(job))
        return Sight(job, self._client.clock.now())

    async def ailment(self, condition: IsStable, job: Job, *, has_worked: bool) -> str:
        """What is wrong with a job that has run for a while, going by one look. Empty if nothing is."""
        if await self._read_errors(condition, job, condition.since) is None:
            return "has reported errors in the last 10 minutes"
        metrics = await self._metrics(job)
        vcpus = service_total(metrics, "CurrentVcpuCount")
        # Without the metric, only the events of the job's whole life tell.
        if not (vcpus if vcpus is not None else staffed_since(await self._read_errors(None, job, None) or [])):
            return "has no workers"
        if has_worked or service_total(metrics, "ElementCount") or await self._said_it_works(job):
            return ""
        return "has workers that have not begun to work"

    async def _metrics(self, job: Job) -> list[Metric]:
        return read_metrics((await self._client.get_metrics(job)).get("metrics", []))

    async def _health(self, condition: IsStable, job: Job) -> Sight:
        # Taken first, so that no error from within the time that counts can be missed.
        moment = self._client.clock.now()
        if (counts := await self._read_errors(condition, job, condition.since)) is None:
            return Sight(job, moment, has_errors=True)
        workers_since = staffed_since(counts)
        if not (workers_since and self._working_since):
            metrics = await self._metrics(job)
            # For a job with no events since `since`. The metric says that there are workers, but not since when.
            has_workers = service_total(metrics, "CurrentVcpuCount")
            self._workers_first_seen = (self._workers_first_seen or moment) if has_workers else None
            workers_since = workers_since or self._workers_first_seen
            if workers_since and not self._working_since:
                self._working_since = await self._said_it_works(job) or (moment if self._has_grown(metrics) else None)
        return Sight(job, moment, workers_since, self._working_since)

    def _has_grown(self, metrics: list[Metric]) -> bool:
        """Whether the job has processed elements since the last poll. An update can carry old counts over."""
        before, self._elements = self._elements, service_total(metrics, "ElementCount")
        return before is not None and (self._elements or 0) > before

    async def _read_errors(self, judge: IsStable | None, job: Job, since: datetime | None) -> list[WorkerCount] | None:
        """The changes in the number of workers, which come with the errors. None if an error is alarming."""
        counts: list[WorkerCount] = []
        async for page in self._client.message_pages(job, since=since):
            if judge and any(judge.is_alarming(Message.from_api(body).text) for body in page.get("jobMessages", [])):
                return None
            counts += worker_counts(page)
        return counts

    async def _said_it_works(self, job: Job) -> datetime | None:
        began = self._client.clock.now()
        async for page in self._client.message_pages(job, messages.DEBUG, self._read_up_to):
            for message in map(Message.from_api, page.get("jobMessages", [])):
                if messages.WORKING in message.text:
                    return parse_time(message.time)
        self._read_up_to = began - _OVERLAP
        return None
