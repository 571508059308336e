"""Read what a condition needs to know beyond the job itself."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from dataflow_provider.api import messages
from dataflow_provider.api.client import DataflowClient
from dataflow_provider.api.messages import Message, WorkerCount, has_workers_since, worker_counts
from dataflow_provider.api.metrics import Metric, service_total
from dataflow_provider.core import importances
from dataflow_provider.core.job import Job
from dataflow_provider.waiting.conditions import Needs, Observation
from dataflow_provider.waiting.lag import POINTS_WITHIN, Figure, Reading

# A message can show up after a later one, so each read overlaps the last.
_OVERLAP = timedelta(minutes=2)


def tells_of_health(metric: Metric) -> bool:
    return metric.name in ("CurrentVcpuCount", "ElementCount")


async def read_figures(
    client: DataflowClient, job: Job, figures: Iterable[Figure], since: datetime
) -> dict[Figure, Reading]:
    """Read from Cloud Monitoring. A figure with no point since then is left out."""
    found = {figure: await client.time_series(job, figure.metric, since) for figure in figures}
    return {figure: Reading.of(figure, series) for figure, series in found.items() if series}


class Observer:
    """Reads for the polls of one wait, and remembers what takes more than one poll to learn."""

    def __init__(self, client: DataflowClient) -> None:
        self._client = client
        self._workers_first_seen: datetime | None = None
        self._working_since: datetime | None = None
        self._elements: float | None = None
        self._read_up_to: datetime | None = None

    async def observe(self, job: Job, needs: Needs) -> Observation:
        seen = await self._health(job, needs) if needs.health else Observation(job, self._client.clock.now())
        if needs.figures and seen.working_since:
            # Before it works, a job has nothing to lag behind.
            since = max(seen.working_since, seen.now - POINTS_WITHIN)
            seen = seen._replace(readings=await read_figures(self._client, job, needs.figures, since))
        if needs.runtime_params:
            seen = seen._replace(runtime_params=await self._client.get_runtime_params(job))
        return seen._replace(metrics=await self._metrics(job, needs.metrics)) if needs.metrics else seen

    async def _metrics(self, job: Job, keep: Callable[[Metric], bool] = tells_of_health) -> list[Metric]:
        return (await self._client.get_metrics(job, keep=keep))[0]

    async def _health(self, job: Job, needs: Needs) -> Observation:
        # Taken first, so that no error from within the time that counts can be missed.
        moment = self._client.clock.now()
        if (counts := await self.read_errors(job, needs)) is None:
            return Observation(job, moment, has_errors=True)
        workers_since = has_workers_since(counts)
        if not (workers_since and self._working_since):
            metrics = await self._metrics(job)
            # For a job with no events since `since`. The metric says that there are workers, but not since when.
            has_workers = service_total(metrics, "CurrentVcpuCount")
            self._workers_first_seen = (self._workers_first_seen or moment) if has_workers else None
            workers_since = workers_since or self._workers_first_seen
            if workers_since and not self._working_since:
                self._working_since = await self._said_it_works(job) or (moment if self._has_grown(metrics) else None)
        return Observation(job, moment, workers_since=workers_since, working_since=self._working_since)

    def _has_grown(self, metrics: list[Metric]) -> bool:
        """Whether the job has processed elements since the last poll. An update can carry old counts over."""
        before, self._elements = self._elements, service_total(metrics, "ElementCount")
        return before is not None and (self._elements or 0) > before

    async def read_errors(self, job: Job, needs: Needs) -> list[WorkerCount] | None:
        """The changes in the number of workers, which come with the errors. None if an error is alarming."""
        counts: list[WorkerCount] = []
        async for page in self._client.message_pages(job, since=needs.since):
            errors = (Message.from_api(body).text for body in page.get("jobMessages", []))
            if needs.is_alarming and any(map(needs.is_alarming, errors)):
                return None
            counts += worker_counts(page)
        return counts

    async def _said_it_works(self, job: Job) -> datetime | None:
        began = self._client.clock.now()
        async for page in self._client.message_pages(job, importances.DEBUG, self._read_up_to):
            if said := messages.first_with(messages.WORKING, [page]):
                return said
        self._read_up_to = began - _OVERLAP
        return None
