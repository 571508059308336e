"""A job's messages."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from dataflow_provider.core.record import Json
from dataflow_provider.core.times import parse_time

# Dataflow's sign that the pipeline runs, as opposed to its machines. Its importance varies.
WORKING = "finished the startup processes and began to receive work requests"
DRAIN_REQUESTED = "Drain request is committed"


class Message(NamedTuple):
    id: str
    importance: str
    text: str
    time: str

    @classmethod
    def from_api(cls, body: Json) -> Message:
        return cls(*(body.get(key, "") for key in ("id", "messageImportance", "messageText", "time")))

    def result(self) -> Json:
        return self._asdict()


def first_with(words: str, pages: list[Json]) -> datetime | None:
    """The time of the first message on these pages that has these words."""
    found = (Message.from_api(body) for page in pages for body in page.get("jobMessages", []))
    return next((parse_time(message.time) for message in found if words in message.text), None)


class WorkerCount(NamedTuple):
    time: datetime
    workers: int
    pool: str


def worker_counts(page: Json) -> list[WorkerCount]:
    """The counts in a page's autoscaling events, which come at any importance. Dataflow leaves out a count of 0."""
    return [
        WorkerCount(
            parse_time(event.get("time", "")), int(event.get("currentNumWorkers", 0)), event.get("workerPool", "")
        )
        for event in page.get("autoscalingEvents", [])
        if event.get("eventType") == "CURRENT_NUM_WORKERS_CHANGED"
    ]


def has_workers_since(counts: list[WorkerCount]) -> datetime | None:
    """Since when the job has had workers without a break, in any of its pools."""
    since, pools = None, {}
    for count in sorted(counts):
        pools[count.pool] = count.workers
        since = (since or count.time) if any(pools.values()) else None
    return since
