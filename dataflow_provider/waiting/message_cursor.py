"""Follow a job's messages, so that each is logged once."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import NamedTuple

from pydantic import Field

from dataflow_provider.api.messages import Message, worker_counts
from dataflow_provider.core import importances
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
        return f"{format_time(self.time)} {self.importance.removeprefix(importances.PREFIX)}: {self.text}"


class MessageCursor(Record):
    """How far a job's messages have been logged. Their ids are not unique, so they are known by a digest."""

    job_id: str
    since: datetime | None = None
    seen: dict[str, datetime] = Field(default_factory=dict)
    workers: int = 0
    pools: dict[str, int] = Field(default_factory=dict)

    def read(self, page: Json) -> tuple[list[Line], MessageCursor]:
        """The page's new lines, and the cursor after them."""
        seen, workers, pools = dict(self.seen), self.workers, dict(self.pools)

        def is_new(line: Line) -> bool:
            key = digest(*line, length=12)
            if key in seen or (self.since and line.time < self.since):
                return False
            seen[key] = line.time
            return True

        found = map(Message.from_api, page.get("jobMessages", []))
        lines = list(filter(is_new, (Line(parse_time(m.time), m.importance, m.text) for m in found)))
        for count in sorted(worker_counts(page), key=lambda count: count.time):
            if is_new(Line(count.time, count.pool, str(count.workers))):
                pools[count.pool] = count.workers
                # An event can repeat the count, as when a pool begins to start or stop.
                if (total := sum(pools.values())) != workers:
                    lines.append(Line(count.time, "WORKERS", f"The job now has {total}."))
                    workers = total
        cursor = self.model_copy(update={"seen": seen, "workers": workers, "pools": pools})
        return sorted(lines, key=lambda line: line.time), cursor

    def moved_on(self) -> MessageCursor:
        """The cursor after the last page. It forgets the messages that the next read will not return."""
        if not self.seen:
            return self
        times = sorted(self.seen.values())
        floor = times[-_MOST_REMEMBERED] if len(times) > _MOST_REMEMBERED else times[-1] - _OVERLAP
        since = max(times[-1] - _OVERLAP, floor, self.since or floor)
        seen = {key: at for key, at in self.seen.items() if at >= since}
        return self.model_copy(update={"since": since, "seen": seen})
