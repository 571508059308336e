"""Read through a project's jobs. A worker does so only as far as it is quick, and leaves the rest to a trigger."""

import re
from collections.abc import AsyncIterator
from datetime import timedelta

from dataflow_provider.api.client import DataflowClient
from dataflow_provider.api.find import get_each
from dataflow_provider.api.network import CONNECTIONS
from dataflow_provider.core import states
from dataflow_provider.core.job import Job, Place, newest
from dataflow_provider.core.labels import LAUNCH_LABEL
from dataflow_provider.waiting.conditions import FindsOwnJobs, ListsJobs, Search

# The scheduler, whose clock gives a run its start, may be this far from a worker.
CLOCK_MARGIN = timedelta(minutes=5)
# A quick search makes this many calls one after another: a second or two.
_QUICK_CALLS = 8
# Only Get Job shows whose a job is. So many ended jobs are read, with the task state and without it.
_MOST_ENDED = 20
_MOST_ENDED_OF_ANY_NAME = 375


class _NotQuick(Exception):
    pass


class _Budget:
    def __init__(self, calls: float) -> None:
        self._left = calls

    def spend(self, calls: float) -> None:
        self._left -= calls
        if self._left < 0:
            raise _NotQuick

    async def pages(self, pages: AsyncIterator[list[Job]]) -> AsyncIterator[list[Job]]:
        async for page in pages:
            yield page
            self.spend(1)


async def search(client: DataflowClient, place: Place, wanted: Search, *, if_quick: bool) -> list[Job] | None:
    """The jobs that were searched for. With `if_quick`, None once the search turns out to be long."""
    budget = _Budget(_QUICK_CALLS if if_quick else float("inf"))
    try:
        if isinstance(wanted, ListsJobs):
            return await _list(client, place, wanted, budget)
        return await _find_own(client, place, wanted, budget)
    except _NotQuick:
        return None


async def _list(client: DataflowClient, place: Place, wanted: ListsJobs, budget: _Budget) -> list[Job]:
    # By id, as a job that ends meanwhile can show up on two pages.
    found: dict[str, Job] = {}
    async for page in budget.pages(client.job_pages(place, wanted.filter)):
        now = client.clock.now()
        found |= {job.id: job for job in page if wanted.matches(job, now) and job.id not in found}
        if len(found) >= wanted.count:
            break
    return list(found.values())[: wanted.count]


async def _find_own(client: DataflowClient, place: Place, wanted: FindsOwnJobs, budget: _Budget) -> list[Job]:
    """The task's jobs by their labels, and the last DONE job of its name whose labels were not seen."""
    name, most = (None, _MOST_ENDED_OF_ANY_NAME) if wanted.is_any_name else (wanted.job_name, _MOST_ENDED)
    pattern = _without_numbers(wanted.job_name)

    def likelihood(job: Job) -> tuple[bool, bool, str]:
        return job.name == wanted.job_name, _without_numbers(job.name) == pattern, job.create_time

    active: dict[str, Job] = {}
    ended: list[tuple[tuple[bool, bool, str], Job]] = []
    since = client.clock.from_ours(wanted.since) - CLOCK_MARGIN
    is_of_active = wanted.filter == "ACTIVE"
    pages = client.job_pages(place, wanted.filter, name=name, created_since=None if is_of_active else since)
    async for page in budget.pages(pages):
        active |= {job.id: job for job in page if not job.has_ended and (is_of_active or name)}
        # After any other end, the task would launch again even if the job were its own.
        done = (job for job in page if job.current_state in (states.DONE, states.UPDATED) and job.created >= since)
        ended += ((likelihood(job), job) for job in done)
        ended = sorted(ended, key=lambda pair: pair[0], reverse=True)[: most + 1]

    candidates = [*active.values(), *(job for _, job in ended[:most])]
    budget.spend(len(candidates) / CONNECTIONS)
    jobs: list[Job] = []
    for start in range(0, len(candidates), CONNECTIONS):
        jobs += await get_each(client, candidates[start : start + CONNECTIONS])
    # The likeliest of those that were not read has no labels, so it is in doubt if it has the task's name.
    jobs += (job for _, job in ended[most:])

    namesakes = (job for job in jobs if job.name == wanted.job_name and job.current_state == states.DONE)
    in_doubt = newest(job for job in namesakes if LAUNCH_LABEL not in job.labels)
    return [job for job in jobs if wanted.is_in_labels(job) or job is in_doubt]


def _without_numbers(name: str) -> str:
    """What is left of a name without the dates, times and random suffixes in which two tries can differ."""
    return re.sub(r"[a-f]*\d[\da-f]*", "0", name)
