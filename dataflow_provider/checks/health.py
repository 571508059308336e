"""Tell from one look whether a RUNNING streaming job is healthy. The cost does not grow with the job's age."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from dataflow_provider.api import messages
from dataflow_provider.api.client import DataflowClient
from dataflow_provider.api.messages import WorkerCount, has_workers_since, worker_counts
from dataflow_provider.api.metrics import service_total
from dataflow_provider.checks.arguments import HealthArguments
from dataflow_provider.core import importances
from dataflow_provider.core.errors import PermissionDeniedError, TransientError
from dataflow_provider.core.job import Job
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import in_words
from dataflow_provider.waiting.conditions import IsStable, Needs
from dataflow_provider.waiting.lag import FIGURES, POINTS_WITHIN, Figure, LagLimits, Reading
from dataflow_provider.waiting.observer import Observer, read_figures, tells_of_health

# Only autoscaling events count workers, and they come oldest first. So the last one is looked for in these in turn.
_EVENTS_WITHIN = (timedelta(hours=1), timedelta(days=1), None)
_MOST_PAGES = 3


def stability_of(arguments: HealthArguments, lasting: timedelta = timedelta()) -> IsStable:
    limits = LagLimits.model_validate(arguments, from_attributes=True) if arguments.given_limits else None
    return IsStable(lasting=lasting, tolerated=tuple(arguments.tolerate_errors), limits=limits)


class Health(NamedTuple):
    """What one look saw, and what it was held against. Its times are on Dataflow's clock."""

    standard: IsStable
    now: datetime
    errors_within: timedelta
    has_errors: bool
    has_workers: bool
    works: bool
    # The latest changes in the number of workers. Empty if they could not be found.
    counts: list[WorkerCount]
    readings: dict[Figure, Reading]

    @property
    def problem(self) -> str:
        """All that is wrong, as the rest of a sentence about the job. Empty if nothing is."""
        limits = self.standard.limits
        found = [
            self.has_errors and f"it has reported errors in the last {in_words(self.errors_within)}",
            not self.has_workers and "it has no workers",
            self.has_workers and not self.works and "it has workers that have not begun to work",
            *(limits.problems(self.readings, self.now) if limits and self.works else ()),
        ]
        return ", and ".join(clause for clause in found if clause)

    @property
    def blame(self) -> Callable[[str], bool] | None:
        """A test for the errors that explain the problem. None if the job is only behind."""
        if not self.works:
            return self.standard.is_untolerated
        return self.standard.is_alarming if self.has_errors else None

    @property
    def errors_since(self) -> datetime:
        """A job that has lost its workers may have said why before `errors_within`."""
        return self.now - max(self.errors_within, timedelta(hours=not self.works))

    @property
    def may_be_starting(self) -> bool:
        """Whether all that is wrong is something that a new job does not have yet."""
        limits, since = self.standard.limits, has_workers_since(self.counts)
        if self.has_errors or (limits and limits.exceeded(self.readings)):
            return False
        return not self.works or (since is not None and self.now - since < POINTS_WITHIN)

    def result(self) -> Json:
        figures = {each.result_key: self.readings[each].latest.value for each in self.readings}
        return {"workers": _workers(self.counts) or None, **{each.result_key: None for each in FIGURES}, **figures}


async def read_health(
    client: DataflowClient, job: Job, standard: IsStable, errors_within: timedelta, *, has_worked: bool = False
) -> Health:
    """`has_worked` says that the job is known to have begun to work."""
    now = client.clock.now()
    needs = Needs(is_alarming=standard.is_alarming, since=now - errors_within)
    has_errors = await Observer(client).read_errors(job, needs) is None
    metrics, _ = await client.get_metrics(job, keep=tells_of_health)
    vcpus = service_total(metrics, "CurrentVcpuCount")
    counts = [] if vcpus == 0 else await _latest_counts(client, job, now)
    has_workers = bool(vcpus or _workers(counts))
    works = has_workers and (
        has_worked or bool(service_total(metrics, "ElementCount")) or await _may_have_said_it_works(client, job)
    )
    readings = await _read_figures(client, job, standard.limits, now - POINTS_WITHIN) if standard.limits else {}
    return Health(standard, now, errors_within, has_errors, has_workers, works, counts, readings)


async def first_pages(
    client: DataflowClient, job: Job, importance: str, since: datetime | None = None
) -> tuple[list[Json], bool]:
    """A few pages of the job's messages, and whether they are all that there are."""
    pages, filled = [], 0
    async for page in client.message_pages(job, importance, since):
        pages.append(page)
        filled += bool(page.get("jobMessages") or page.get("autoscalingEvents"))
        if filled == _MOST_PAGES and page.get("nextPageToken"):
            return pages, False
    return pages, True


def _workers(counts: list[WorkerCount]) -> int:
    return sum({count.pool: count.workers for count in sorted(counts, key=lambda count: count.time)}.values())


async def _latest_counts(client: DataflowClient, job: Job, now: datetime) -> list[WorkerCount]:
    for within in _EVENTS_WITHIN:
        since = within and now - within
        pages, is_whole = await first_pages(client, job, importances.ERROR, since or None)
        if not is_whole:
            break
        if _workers(counts := [count for page in pages for count in worker_counts(page)]):
            return counts
        if not since or since <= job.created:
            break
    return []


async def _may_have_said_it_works(client: DataflowClient, job: Job) -> bool:
    """For a job that has had no input. It says so at its start, which is out of reach if it has said much since."""
    pages, is_whole = await first_pages(client, job, importances.DEBUG)
    return not is_whole or messages.first_with(messages.WORKING, pages) is not None


async def _read_figures(client: DataflowClient, job: Job, limits: LagLimits, since: datetime) -> dict[Figure, Reading]:
    """The figures that have a limit, with the worst stage of those that are over it."""
    try:
        readings = await read_figures(client, job, limits.figures, since)
    except PermissionDeniedError as error:
        error.final = True
        raise
    for figure in limits.exceeded(readings):
        # The stage is not worth holding the alert back for.
        with suppress(TransientError):
            if not readings[figure].worst_stage and (
                found := await client.time_series(job, figure.stage_metric, since)
            ):
                readings[figure] = readings[figure]._replace(worst_stage=Reading.of(figure, found).worst_stage)
    return readings
