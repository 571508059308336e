"""Tell from a poller's shared lists whether a wait for a name has reason to look the name up again."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from dataflow_provider.api.client import DataflowClient
from dataflow_provider.core.job import Job, Place
from dataflow_provider.core.namesakes import stem

# A job can be listed as ended some time after its end.
_OVERLAP = timedelta(minutes=2)
_PAGE_SIZE = 100
_MOST_PAGES = 4

_JobState = tuple[str, str, str]


@dataclass(eq=False, slots=True)
class NameWatch:
    # The names and ids that concern the wait.
    keys: frozenset[str]
    # On Airflow's clock. The wait knows of every job that ended before this.
    since: datetime
    seen: frozenset[_JobState] = frozenset()


class JobsByName:
    """The jobs of one round, by each key under which a `NameWatch` may look for them."""

    def __init__(self, watches: Iterable[NameWatch]) -> None:
        self._keys = {key for watch in watches for key in watch.keys}
        self._jobs: defaultdict[str, set[_JobState]] = defaultdict(set)

    def add(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            for key in self._keys.intersection((job.id, job.name, stem(job.name))):
                self._jobs[key].add((job.id, job.current_state, job.type))

    async def add_ended(self, client: DataflowClient, place: Place, since: datetime) -> bool:
        """Add the jobs that have ended since then. False if they are too many to list."""
        pages, cut_off = 0, client.clock.from_ours(since) - _OVERLAP
        # Dataflow lists ended jobs by their end, the latest first.
        async for page in client.job_pages(place, "TERMINATED", page_size=_PAGE_SIZE):
            self.add(recent := [job for job in page if job.in_state_since >= cut_off])
            if len(recent) < len(page):
                break
            if (pages := pages + bool(page)) == _MOST_PAGES:
                return False
        return True

    def has_news_for(self, watch: NameWatch) -> bool:
        """Whether a job that concerns the wait is new, or has changed, since the last round."""
        before = watch.seen
        watch.seen = frozenset(job for key in watch.keys for job in self._jobs.get(key, ()))
        return not watch.seen <= before
