"""Tell which listed jobs are news to a watcher. There is no I/O here."""

from __future__ import annotations

from collections.abc import Container, Iterable
from datetime import datetime, timedelta

from pydantic import Field

from dataflow_provider.core.job import Job
from dataflow_provider.core.record import Record
from dataflow_provider.core.times import DataflowClock

# A job can be listed as ended some time after its end, so each poll reads back this far before the last.
OVERLAP = timedelta(minutes=5)
# After an outage there can be thousands. The rest follow in the next polls.
_MOST_IN_AN_EVENT = 100
# Two processes can convert one time to Dataflow's clock a little differently.
_CLOCK_ERROR = timedelta(minutes=1)


class SeenJob(Record):
    state: str
    # On Dataflow's clock.
    ended: datetime | None = None


class EventCursor(Record):
    """How far a watcher has come. It is a stored format, and its times are on Airflow's clock."""

    # When the watcher first ran. What happened earlier is history.
    started: datetime
    # It has dealt with every job that ended before this.
    since: datetime
    # By id: each of its jobs that is active, or has ended so lately that it is still listed.
    seen: dict[str, SeenJob] = Field(default_factory=dict)

    @property
    def active_ids(self) -> set[str]:
        return {job_id for job_id, seen in self.seen.items() if seen.ended is None}

    def read(
        self, jobs: Iterable[Job], wanted: Container[str], listed_at: datetime, clock: DataflowClock
    ) -> tuple[list[Job], EventCursor]:
        """The jobs that are newly in a `wanted` state, oldest change first, and the cursor after them.

        `jobs` are all of the watcher's that are active, were active, or have ended since `since` less OVERLAP.
        """
        started, floor = clock.from_ours(self.started), clock.from_ours(self.since) - OVERLAP
        news: list[Job] = []
        seen: dict[str, SeenJob] = {
            job_id: each for job_id, each in self.seen.items() if each.ended and each.ended >= floor - _CLOCK_ERROR
        }
        since = listed_at
        for job in sorted(jobs, key=changed_at):
            before = self.seen.get(job.id)
            # A list can lag behind, and an end is final.
            if (before and before.ended) or (before is None and job.has_ended and changed_at(job) < floor):
                continue
            has_changed = before.state != job.current_state if before else changed_at(job) >= started
            if has_changed and job.current_state in wanted:
                if len(news) == _MOST_IN_AN_EVENT:
                    since = min(since, max(self.since, clock.to_ours(changed_at(job))))
                    seen |= {job.id: before} if before else {}
                    continue
                news.append(job)
            seen[job.id] = SeenJob(state=job.current_state, ended=changed_at(job) if job.has_ended else None)
        return news, EventCursor(started=self.started, since=since, seen=seen)


def changed_at(job: Job) -> datetime:
    """Dataflow gives 1970 for the time of a state that it does not know yet."""
    return max(job.in_state_since, job.created)


def key_of(job: Job) -> str:
    """What the repeats of one change share. A job ends once, but can be RUNNING again after a pause."""
    parts = (job.project_id, job.location, job.id, job.state_name)
    return "/".join(parts if job.has_ended else (*parts, job.current_state_time))
