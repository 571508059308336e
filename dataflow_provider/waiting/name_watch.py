"""Tell from a poller's shared lists whether a wait for a name has reason to look the name up again."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from dataflow_provider.api.client import DataflowClient
from dataflow_provider.core.job import Job, Place
from dataflow_provider.core.namesakes import stem

# A job can be listed as ended some time after its end.
_OVERLAP = timedelta(minutes=2)
_PAGE_SIZE = 100
_MOST_PAGES = 4
# An asset watcher that is further behind catches up alone, so as not to hold up a round.
_SHARED_REACH = timedelta(minutes=15)


@dataclass(eq=False, slots=True)
class NameWatch:
    # The names and ids that concern the wait.
    keys: frozenset[str]
    # On Airflow's clock. The wait knows of every job that ended before this.
    since: datetime
    # Whether it concerns every job. Each round then wakes it, with what it has listed in `listed`.
    takes_all: bool = False
    listed: list[Job] | None = None


def reach_of(watches: Collection[NameWatch], at: datetime) -> tuple[datetime, float]:
    """How far back a round lists the ended jobs, and in how many pages at most.

    In a busy region, it is cheaper for a wait to look its name up. An asset watcher has no such way out.
    """
    since = min(watch.since for watch in watches)
    if any(watch.takes_all for watch in watches):
        return max(since, at - _SHARED_REACH), math.inf
    return since, _MOST_PAGES


class ListedNames:
    """The ids and names of the jobs that one round has listed."""

    def __init__(self) -> None:
        self._keys: set[str] = set()
        self.jobs: list[Job] = []

    def add(self, jobs: list[Job]) -> None:
        self.jobs += jobs
        self._keys.update(key for job in jobs for key in (job.id, job.name, stem(job.name)))

    async def add_ended(self, client: DataflowClient, place: Place, since: datetime, most_pages: float) -> bool:
        """Add the jobs that have ended since then. False if they are too many to list."""
        pages, cut_off = 0, client.clock.from_ours(since) - _OVERLAP
        # Dataflow lists ended jobs by their end, the latest first.
        async for page in client.job_pages(place, "TERMINATED", page_size=_PAGE_SIZE):
            self.add(recent := [job for job in page if job.in_state_since >= cut_off])
            if len(recent) < len(page):
                break
            if (pages := pages + bool(page)) == most_pages:
                return False
        return True

    def concern(self, watch: NameWatch) -> bool:
        return watch.takes_all or not self._keys.isdisjoint(watch.keys)
