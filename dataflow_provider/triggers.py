"""The one trigger. Its class path and arguments are a stored format: see docs/stored-formats.md."""

from __future__ import annotations

import asyncio
import functools
import json
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any
from weakref import WeakKeyDictionary

from airflow.triggers.base import BaseTrigger, TriggerEvent

from dataflow_provider import _compat
from dataflow_provider.client.abandoning import abandon, abandon_unanswered
from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.transport import Transport
from dataflow_provider.client.waiting import Waiter
from dataflow_provider.client.watcher import Watcher, shared_watcher
from dataflow_provider.connections import load_settings_async
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.record import Json
from dataflow_provider.core.waits import Outcome, Wait, startup_allowance
from dataflow_provider.flows.session import Progress

# Marked failed, or skipped by `dagrun_timeout`. After a clear it is the new try that deals with the job.
GIVEN_UP = ("failed", "skipped")

_STATE_QUERY_SECONDS = 15
_STAY_SECONDS = 30

_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()

# The event loop holds only weak references to its tasks.
_endings: set[asyncio.Task[None]] = set()


class DataflowTrigger(BaseTrigger):
    """Runs one wait, and hands the task's progress back with the outcome. It never launches a job."""

    def __init__(
        self, *, conn_id: str, request_timeout: float | None, wait: Json, progress: Json, cancel_on_kill: bool
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.conn_id = conn_id
        self.request_timeout = request_timeout
        # As text, which takes a quarter of the memory: a triggerer holds thousands of these for hours.
        self._wait = json.dumps(wait)
        self._progress = json.dumps(progress)
        self.cancel_on_kill = cancel_on_kill
        self._ending: asyncio.Task[None] | None = None

    @property
    def wait(self) -> Json:
        return dict(json.loads(self._wait))

    @property
    def progress(self) -> Json:
        return dict(json.loads(self._progress))

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("conn_id", "request_timeout", "wait", "progress", "cancel_on_kill")
        return "dataflow_provider.triggers.DataflowTrigger", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        wait = await _read_in_turn(self._wait)
        async with self._watcher(wait) as watcher:
            try:
                outcome = await Waiter(self._client(watcher), wait, self.log).run(watcher)
            except asyncio.CancelledError:
                if not _compat.CALLS_TRIGGER_ON_KILL:
                    self._begin_ending()
                raise
        # In the event, because `dag.test()` and a deferral's timeout both drop `defer(kwargs=...)`.
        yield TriggerEvent({"outcome": outcome.to_json(), "progress": self.progress})  # type: ignore[no-untyped-call]

    async def on_kill(self) -> None:
        self._begin_ending()
        if self._ending:
            await asyncio.shield(self._ending)

    def _begin_ending(self) -> None:
        if self.cancel_on_kill:
            # A task of its own: Airflow cancels this one again every second, and a starting job refuses a cancel.
            self._ending = asyncio.create_task(self._abandon_if_given_up())
            _endings.add(self._ending)
            self._ending.add_done_callback(_endings.discard)

    async def cleanup(self) -> None:
        """Stay for a while, through Airflow's repeated cancels, so that the job's fate reaches the task's log."""
        leave_at = time.monotonic() + _STAY_SECONDS
        while self._ending and not self._ending.done() and (left := leave_at - time.monotonic()) > 0:
            with suppress(asyncio.CancelledError):
                await asyncio.wait([self._ending], timeout=left)

    async def _abandon_if_given_up(self) -> None:
        # Airflow also ends a trigger when the task was marked successful, or when another triggerer took over.
        try:
            state = await asyncio.wait_for(_compat.task_state_in_triggerer(self.task_instance), _STATE_QUERY_SECONDS)
        except Exception as error:
            self.log.warning("The task's state could not be read (%r), so its job was left alone.", error)
            return
        if state not in GIVEN_UP:
            self.log.info("This trigger was stopped while the task is %s, so it left the job alone.", state)
            return
        wait = Wait.model_validate(self.wait)
        progress = Progress.model_validate(self.progress)
        async with self._watcher(wait) as watcher:
            client = self._client(watcher)
            if job := progress.job:
                await abandon(client, job, wait.poll_interval, self.log)
            elif intent := progress.intent:
                patience = startup_allowance(wait.poll_interval)
                await abandon_unanswered(client, intent, wait.poll_interval, self.log, patience=patience)

    def _watcher(self, wait: Wait) -> AbstractAsyncContextManager[Watcher]:
        load_settings = functools.partial(load_settings_async, self.conn_id)
        return shared_watcher(self.conn_id, wait.place, lambda: Transport(load_settings))

    def _client(self, watcher: Watcher) -> DataflowClient:
        return DataflowClient(watcher.transport, request_timeout=self.request_timeout)


async def _read_in_turn(stored: str) -> Wait:
    """A restart starts every trigger at once. One at a time, they do not hold up the event loop."""
    async with _turns.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        # Building the schemas, once, takes many milliseconds.
        await (asyncio.sleep(0) if Wait.__pydantic_complete__ else asyncio.to_thread(_build_schemas))
        return Wait.model_validate_json(stored)


def _build_schemas() -> None:
    for record in (Job, Outcome, Wait):
        record.model_rebuild()
