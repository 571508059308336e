"""Follow a job's messages, so that each is logged once."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import NamedTuple

from pydantic import Field

from dataflow_provider.core import messages
from dataflow_provider.core.messages import Message, worker_counts
from dataflow_provider.core.names import digest
from dataflow_provider.core.record import Json, Record
from dataflow_provider.core.times import format_time, parse_time

# A message can show up after a later one, so each read overlaps the last.
_OVERLAP = timedelta(seconds=60)
_MOST_REMEMBERED = 500


class Line(NamedTuple):
    time: datetime
    importance: str
    text: str

    def __str__(self) -> str:
        return f"{format_time(self.time)} {self.importance.removeprefix(messages.PREFIX)}: {self.text}"


class Tail(Record):
    """How far a job's messages have been logged. Their ids are not unique, so they are known by a digest."""

    job_id: str
    since: datetime | None = None
    seen: dict[str, datetime] = Field(default_factory=dict)

    def read(self, page: Json) -> tuple[list[Line], Tail]:
        """The page's new lines, and the tail that has seen them."""
        lines = [
            Line(parse_time(m.time), m.importance, m.text) for m in map(Message.from_api, page.get("jobMessages", []))
        ]
        lines += [Line(count.time, "WORKERS", f"The job now has {count.workers}.") for count in worker_counts(page)]
        by_digest = {digest(*line, length=12): line for line in lines if self.since is None or line.time >= self.since}
        new = {key: line for key, line in by_digest.items() if key not in self.seen}
        seen = self.seen | {key: line.time for key, line in new.items()}
        return sorted(new.values(), key=lambda line: line.time), self.model_copy(update={"seen": seen})

    def moved_on(self) -> Tail:
        """After a whole read: forget what the next one will not return."""
        if not self.seen:
            return self
        times = sorted(self.seen.values())
        floor = times[-_MOST_REMEMBERED] if len(times) > _MOST_REMEMBERED else times[-1] - _OVERLAP
        since = max(times[-1] - _OVERLAP, floor, self.since or floor)
        return Tail(job_id=self.job_id, since=since, seen={key: at for key, at in self.seen.items() if at >= since})
