"""Answer what a pipeline's process asks of Pub/Sub and BigQuery. Callers hold the clock's lock.

A streaming job's writes take effect with the acknowledgement of the messages that they came from, or not at all.
"""

import base64
import time
from collections.abc import Callable
from functools import partial

from dataflow_provider.emulator.bigquery import Table, table_name
from dataflow_provider.emulator.errors import Json
from dataflow_provider.emulator.job import DRAINING, PENDING, QUEUED, RUNNING, Job
from dataflow_provider.emulator.lag import DEFAULT_STAGE
from dataflow_provider.emulator.pubsub import PubSub, Subscription


class Channel:
    """One job's. Each public method that takes JSON is a question that `beam_events.ask` can put."""

    def __init__(self, job: Job, pubsub: PubSub, tables: dict[str, Table], replaces: "Channel | None") -> None:
        self._job, self._pubsub, self._tables, self._replaces = job, pubsub, tables, replaces
        # In an update: the job that has asked for this one's state, and that state.
        self._successor: Job | None = None
        self._state: str | None = None
        #: One for each of the pipeline's reads.
        self.subscriptions: list[Subscription] = []
        self._own_subscriptions: list[str] = []
        #: Those of the jobs that were launched after this one.
        self.newer: list[Channel] = []
        # Each with its table or topic.
        self._writes: list[tuple[str, Callable[[], object]]] = []
        self._lag = {"backlog_bytes": 0, "system_lag": 0, "watermark_age": 0}

    def subscribe(self, sources: list[str]) -> None:
        """For a topic, Dataflow makes a subscription that lasts as long as the job and those that update it."""
        first = self._job
        while first.replaces:
            first = first.replaces
        for index, name in enumerate(sources):
            if "/topics/" in name:
                topic, name = name, f"{name.replace('/topics/', '/subscriptions/')}.subscription-{first.id}-{index}"
                self._pubsub.subscribe(name, topic)
                self._own_subscriptions.append(name)
            self.subscriptions.append(self._pubsub.subscription(name))

    def order(self) -> str:
        """What the process is to do next."""
        if self._job.state != RUNNING:
            return "drain"
        if self._successor and self._successor.active:
            return "wait" if self._state else "hand over"
        self._successor = self._state = None
        return "work"

    def hand_over(self, state: str) -> None:
        self._state = state

    def take_over(self) -> str | None:
        """The state of the job that this one updates. It is empty if there is none, and None if it has yet to come."""
        if not (old := self._replaces) or not old.subscriptions:
            return ""
        old._successor = self._job
        return old._state

    def keep(self, held: list[tuple[int, int]]) -> None:
        """These messages, as pairs of a source and an id, are in the state that the job has taken over."""
        for source, message_id in held:
            if source < len(self.subscriptions) and (each := self.subscriptions[source].held.get(message_id)):
                each.job_id = self._job.id

    def pull(self, source: int) -> Json:
        subscription = self.subscriptions[source]
        self._report_lag()
        # A new release meets each message first, so that no race decides whether a test finds it broken.
        gives_way = any(each._may_read(subscription) for each in self.newer)
        pulled = subscription.pull(self._job.id, only_failed=gives_way) if self._job.state == RUNNING else []
        return {
            # A message that is still to come holds the watermark back, or it would be dropped as late.
            "is_all": len(pulled) == len(subscription.backlog),
            "messages": [
                {
                    "id": each.id,
                    "data": base64.b64encode(each.data).decode(),
                    "attributes": each.attributes,
                    "published": each.published,
                }
                for each in pulled
            ],
        }

    def commit(self, source: int, processed: list[int], acknowledged: list[tuple[int, int]]) -> None:
        """Carry out the writes since the last commit. `acknowledged` has pairs of a source and a message's id."""
        subscription = self.subscriptions[source]
        written_before = subscription.backlog[processed[0]].written_to if processed else frozenset()
        for destination, write in self._writes:
            if destination not in written_before:
                write()
        for message_id in processed:
            subscription.hold(message_id, frozenset(destination for destination, _ in self._writes))
        for its_source, message_id in acknowledged:
            for each in self.subscriptions[its_source : its_source + 1]:
                each.held.pop(message_id, None)
        self._writes.clear()
        self._report_lag()

    def discard(self, source: int, failed: list[int]) -> None:
        """Drop the writes since the last commit, and deliver these messages again."""
        self._writes.clear()
        for message_id in failed:
            self.subscriptions[source].give_back(message_id)

    def publish(self, topic: str, data: str, attributes: dict[str, str]) -> None:
        self._write(topic, partial(self._pubsub.publish, topic, base64.b64decode(data), attributes))

    def table(self, name: str, fields: list[Json] | None = None) -> Json:
        """The table's fields, or nothing if it does not exist. With `fields`, a missing table is made."""
        name = table_name(name, self._job.project)
        if fields is not None:
            self._tables.setdefault(name, Table(fields))
        return {"fields": self._tables[name].fields or []} if name in self._tables else {}

    def insert(self, name: str, request: Json) -> Json:
        """BigQuery's `insertAll`."""
        table = self._tables[name := table_name(name, self._job.project)]
        rows = [each["json"] for each in request["rows"]]
        errors = [table.errors(row, ignore_unknown=request.get("ignoreUnknownValues", False)) for row in rows]
        if any(errors) and not request.get("skipInvalidRows"):
            errors = [
                each or [{"reason": "stopped", "location": "", "debugInfo": "", "message": ""}] for each in errors
            ]
        self._write(name, partial(table.rows.extend, [row for row, bad in zip(rows, errors, strict=True) if not bad]))
        return {"insertErrors": [{"index": index, "errors": each} for index, each in enumerate(errors) if each]}

    def is_behind(self, published_by: float) -> bool:
        """Whether the job has yet to try a message that was there at this time, or to finish its drain."""
        if self._job.state != RUNNING:
            return self._job.state == DRAINING and bool(self.subscriptions)
        backlog = (each for subscription in self.subscriptions for each in subscription.backlog.values())
        return any(not each.has_failed and each.published <= published_by for each in backlog)

    def close(self) -> None:
        """The job has stopped reading."""
        for subscription in self.subscriptions:
            subscription.release(self._job.id)
        for name in () if self._job.replaced_by else self._own_subscriptions:
            self._pubsub.subscriptions.pop(name, None)
        self.subscriptions, self._own_subscriptions = [], []

    def _may_read(self, subscription: Subscription) -> bool:
        state = self._job.state
        return state in (QUEUED, PENDING) or (state == RUNNING and subscription in self.subscriptions)

    def _write(self, destination: str, write: Callable[[], object]) -> None:
        if self.subscriptions:
            self._writes.append((destination, write))
        else:
            write()

    def _report_lag(self) -> None:
        """Only a change is reported, so that a figure which a test has set stays while the job keeps up."""
        backlog = [each for subscription in self.subscriptions for each in subscription.backlog.values()]
        age = int(time.time() - min(each.published for each in backlog)) if backlog else 0
        lag = {"backlog_bytes": sum(len(each.data) for each in backlog), "system_lag": age, "watermark_age": age}
        for figure, value in lag.items() - self._lag.items():
            self._job.lag.set(figure, DEFAULT_STAGE, value, self._job.clock.now)
        self._lag = lag
