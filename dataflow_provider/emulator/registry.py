"""All the jobs, indexed so that no call has to sort them."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter

from dataflow_provider.emulator.job import ENDED, Job

#: A job's place in a listing: its section, then its time and serial number there.
Place = tuple[int, float, int]
_Row = tuple[Place, Job]
_ENDED, _ACTIVE, _ANY = range(3)


class Registry:
    def __init__(self) -> None:
        self.by_id: dict[str, Job] = {}
        self.by_name: defaultdict[str, list[Job]] = defaultdict(list)
        self._sections: list[list[_Row]] = [[], [], []]
        self._places: dict[Job, Place] = {}

    def add(self, job: Job) -> None:
        self.by_id[job.id] = job
        self.by_name[job.name].append(job)
        created, serial = job.created.timestamp(), len(self.by_id)
        self._insert((_ANY, created, serial), job)
        self._places[job] = self._insert((_ACTIVE, created, serial), job)
        job.listeners.append(self._refile)

    def oldest_first(self) -> list[Job]:
        return [job for _, job in self._sections[_ANY]]

    def count_active(self, project: str) -> int:
        return sum(job.project == project and not job.over_quota for _, job in self._sections[_ACTIVE])

    def listing(self, filter: str | None, start: Place | None) -> Iterator[_Row]:
        """Jobs in the order of a list call, from ``start``. A job that moves meanwhile shifts no other."""
        sections = {"ACTIVE": [_ACTIVE], "TERMINATED": [_ENDED], "ALL": [_ACTIVE, _ENDED]}
        for section in sections.get(filter or "", [_ANY]):
            rows = self._sections[section]
            end = bisect_left(rows, (*start[:2], start[2] + 1), key=itemgetter(0)) if start else len(rows)
            yield from (rows[index] for index in reversed(range(end)))

    def _insert(self, place: Place, job: Job) -> Place:
        insort(self._sections[place[0]], (place, job), key=itemgetter(0))
        return place

    def _refile(self, job: Job) -> None:
        state, since = job.changes[-1]
        old = self._places[job]
        section, time = (_ENDED, since) if state in ENDED else (_ACTIVE, job.created)
        rows = self._sections[old[0]]
        del rows[bisect_left(rows, old, key=itemgetter(0))]
        self._places[job] = self._insert((section, time.timestamp(), old[2]), job)
