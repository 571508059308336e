"""The trigger of an asset watcher. Its class path, its arguments and its events are stored formats."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Any

from airflow.triggers.base import TriggerEvent

from dataflow_provider.core import values
from dataflow_provider.core.arguments import as_json
from dataflow_provider.core.record import Json
from dataflow_provider.events.arguments import EventArguments
from dataflow_provider.runtime.compat_assets import STARTS_A_RUN_FOR_EACH_EVENT, BaseEventTrigger

if TYPE_CHECKING:
    from dataflow_provider.events.cursor import EventCursor

# Airflow stores an event about two seconds after it is yielded.
_SECONDS_TO_STORE = 10


class DataflowJobEventTrigger(BaseEventTrigger):
    """For an `AssetWatcher`: fires when a job of a name, launched by anyone, enters one of `states`.

    An event is `{"jobs": [...]}`. Each entry has what `DataflowGetJobOperator` returns, and a `key`. A change is
    delivered at least once, and a repeat has the same key. Read a run's jobs with `jobs_for_this_run`.
    """

    arguments_class = EventArguments

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        with values.naming(f"{type(self).__name__}:"):
            self.arguments = EventArguments.from_call(arguments)
        self.queue = self.arguments.queue

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {name: as_json(getattr(self.arguments, name)) for name in EventArguments.fields}
        # Airflow would not move a watcher whose stored arguments stay the same, and would restart any other.
        if self.queue is None:
            del arguments["queue"]
        return "dataflow_provider.events.DataflowJobEventTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        """For Airflow 3.1 and 3.2. They do not say when an event is stored, so the cursor is saved a while later."""
        from dataflow_provider.events.feed import JobFeed

        feed = JobFeed(self.arguments, self.log)
        async for entries, cursor in feed.changes():
            if entries:
                yield _event(entries)
                await asyncio.sleep(_SECONDS_TO_STORE)
            await feed.save(cursor)

    # Since 3.3, Airflow runs these three instead, and tells the producer once an event is stored.

    def shared_stream_key(self) -> str:
        # Each watcher has its own stream, as one that joins another's late would miss events.
        return json.dumps(self.serialize())

    @classmethod
    def create_shared_stream_producer(cls, kwargs: dict[str, Any]) -> Any:
        return _Producer(EventArguments.from_call(kwargs))

    async def filter_shared_stream(self, shared_stream: AsyncIterator[Any]) -> AsyncIterator[TriggerEvent]:
        async for entries in shared_stream:
            if STARTS_A_RUN_FOR_EACH_EVENT:
                for entry in entries:
                    yield _event([entry])
            elif entries:
                yield _event(entries)


def _event(entries: list[Json]) -> TriggerEvent:
    return TriggerEvent({"jobs": entries})  # type: ignore[no-untyped-call]


class _Producer:
    """Airflow's `SharedStreamProducer`, which earlier versions do not have to extend."""

    def __init__(self, arguments: EventArguments) -> None:
        from dataflow_provider.events.feed import JobFeed

        self._feed = JobFeed(arguments, logging.getLogger(__name__))

    def open_stream(self) -> AsyncIterator[tuple[list[Json], EventCursor]]:
        return self._feed.changes()

    def get_advance_lane(self, _: EventCursor) -> None:
        """One lane keeps the cursors in order."""

    async def advance(self, batch: Sequence[Any]) -> None:
        if not all(item.outcome.is_clean for item in batch):
            raise RuntimeError("An event was not stored, so the watcher starts again from its last saved place.")
        await self._feed.save(batch[-1].broker_payload)

    async def aclose(self) -> None:
        """The stream closes its own poller."""
