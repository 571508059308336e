"""The one trigger. Its class path and arguments are a stored format: see docs/stored-formats.md."""

from __future__ import annotations

import asyncio
import functools
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from dataflow_provider.api.client import DataflowClient
from dataflow_provider.api.transport import Transport, within
from dataflow_provider.core.job import STARTUP_LIMIT, Job, left_running
from dataflow_provider.core.masking import Mask
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import now
from dataflow_provider.launch.cancel_on_kill import cancel_job, wants_its_job
from dataflow_provider.runtime import compat
from dataflow_provider.runtime.arguments import OnKill
from dataflow_provider.runtime.compat_loops import is_archived
from dataflow_provider.runtime.connections import load_settings_async
from dataflow_provider.runtime.stored import Progress
from dataflow_provider.runtime.task_run import TaskRun
from dataflow_provider.runtime.xcoms import FAILURE_KEY, GOOGLE_JOB_ID_KEY, JOB_KEY, is_taken_up
from dataflow_provider.waiting.conditions import Reaches
from dataflow_provider.waiting.loop import Wait, WaitLoop
from dataflow_provider.waiting.outcome import Outcome

if TYPE_CHECKING:
    from dataflow_provider.waiting.poller import SharedPoller

T = TypeVar("T")

_QUERY_SECONDS = 15
_CLEANUP_SECONDS = 30
# A busy triggerer closes a finished trigger's log before it has read the last lines.
_LAST_LINES_SECONDS = 2
# A try is on its way, but could still be called off before it has seen the job.
_BETWEEN_TRIES = ("scheduled", "queued", "up_for_retry", "up_for_reschedule")
_BETWEEN_TRIES_SECONDS = 2
_PUSHED_AT_THE_END = (GOOGLE_JOB_ID_KEY, FAILURE_KEY)
_REASONS_TO_CANCEL = {"timed_out": "The task ran out of time.", "too_costly": "The job has passed its max_cost."}

_parse_locks: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()

# The event loop holds only weak references to its tasks.
_running_cancels: set[asyncio.Task[object]] = set()


class DataflowTrigger(BaseTrigger):
    """Runs one wait, and hands the task's progress back with the outcome. It never launches a job."""

    def __init__(
        self,
        *,
        conn_id: str,
        request_timeout: float | None,
        wait: Json,
        progress: Json,
        cancel_on_kill: bool,
        impersonation_chain: Sequence[str] = (),
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.conn_id = conn_id
        self.request_timeout = request_timeout
        self.impersonation_chain = tuple(impersonation_chain)
        self.cancel_on_kill = cancel_on_kill
        # They are kept for hours and seldom read, and as text they take far less memory.
        self._wait, self._progress = json.dumps(wait), json.dumps(progress)
        self._on_kill = OnKill(stops_job=cancel_on_kill, streaming=progress.get("streamingOnKill", ""))
        self._cancelling: asyncio.Task[object] | None = None

    @property
    def wait(self) -> Json:
        return dict(json.loads(self._wait))

    @property
    def progress(self) -> Json:
        return dict(json.loads(self._progress))

    @classmethod
    def of(cls, run: TaskRun, wait: Wait) -> DataflowTrigger:
        return cls(
            conn_id=run.connection.dataflow_conn_id,
            request_timeout=run.connection.request_timeout,
            impersonation_chain=run.connection.impersonation_chain,
            wait=wait.to_json(),
            progress=run.progress.to_json() | {"streamingOnKill": run.on_kill.streaming},
            cancel_on_kill=run.on_kill.stops_job,
        )

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("conn_id", "request_timeout", "wait", "progress", "cancel_on_kill")
        arguments = {name: getattr(self, name) for name in names}
        return "dataflow_provider.triggers.DataflowTrigger", arguments | {
            "impersonation_chain": [*self.impersonation_chain]
        }

    async def run(self) -> AsyncIterator[TriggerEvent]:
        # Airflow can end the trigger at any await, so all of them are in this block.
        try:
            outcome = await self._wait_for_outcome()
            progress = self.progress
            # A task that was cleared a moment ago takes no event, and this trigger will hear no more of it.
            if progress.get("outage") and not await self._tell_of_outage(in_doubt=False):
                self.log.info(
                    "The stream is down until the deploy has a worker again. It gets none while its DAG is paused."
                )
        except asyncio.CancelledError:
            if not compat.CALLS_TRIGGER_ON_KILL:
                self._start_cancelling()
            raise
        # In the event, because `dag.test()` and a deferral's timeout both drop `defer(kwargs=...)`.
        yield TriggerEvent({"outcome": outcome.to_json(), "progress": progress})  # type: ignore[no-untyped-call]

    async def _wait_for_outcome(self) -> Outcome:
        # `dag.test()` gives a trigger no id, and has no scheduler to wait for.
        clock = asyncio.get_running_loop().time
        fire_at = clock() + (0 if self.trigger_id is None else compat.SHORTEST_ABSENCE.total_seconds())
        wait = await self._parse_wait()
        async with self._poller(wait) as poller:
            loop = WaitLoop(self._client(poller), wait, self.log, Mask(compat.redact))
            # The loop replaces its own, and this one would be kept for hours.
            del wait
            try:
                outcome = await loop.run(poller)
                why = _REASONS_TO_CANCEL.get(outcome.status) if isinstance(loop.wait.condition, Reaches) else None
                # The trigger cancels the job, as the task of a paused DAG would not resume. In doubt, the worker does.
                if why and self.cancel_on_kill and await self._is_current(in_doubt=False):
                    outcome = outcome.model_copy(update={"aftermath": await self._cancel_job(why)})
                await asyncio.sleep(fire_at - clock())
            except asyncio.CancelledError:
                if not self.cancel_on_kill and (left := left_running(loop.wait.job)):
                    self.log.warning("This wait was ended, or moves to another triggerer. %s", left)
                raise
        return outcome

    async def _parse_wait(self) -> Wait:
        """A restart starts every trigger at once. One at a time, they do not hold up the event loop."""
        async with _parse_locks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            # Building the schemas, once, takes many milliseconds.
            await (asyncio.sleep(0) if Wait.__pydantic_complete__ else asyncio.to_thread(_build_schemas))
            return Wait.model_validate(self.wait)

    async def on_kill(self) -> None:
        self._start_cancelling()
        if self._cancelling:
            await asyncio.shield(self._cancelling)

    def _start_cancelling(self) -> None:
        if self.cancel_on_kill or self.progress.get("outage"):
            # A task of its own: Airflow cancels this one again every second, and a starting job refuses a cancel.
            act = self._cancel_if_unwanted if self.cancel_on_kill else self._tell_of_outage
            self._cancelling = asyncio.create_task(act())
            _running_cancels.add(self._cancelling)
            self._cancelling.add_done_callback(_running_cancels.discard)

    async def cleanup(self) -> None:
        """Stay for a while, through Airflow's repeated cancels, so that the task's log tells of the job."""
        if self._cancelling:
            await _through_cancels(asyncio.wait([self._cancelling], timeout=_CLEANUP_SECONDS))
        if self.trigger_id is not None and (self._cancelling or self.progress.get("outage")):
            await _through_cancels(asyncio.sleep(_LAST_LINES_SECONDS))

    async def _cancel_if_unwanted(self) -> None:
        if await self._is_cleared_iteration() or await self._is_unwanted():
            await self._cancel_job("The task was ended.")

    async def _tell_of_outage(self, *, in_doubt: bool = True) -> bool:
        """Say that nothing serves, if the deploy has been ended. It goes on if the wait only changes triggerers."""
        if is_ended := not await self._is_current(in_doubt=not in_doubt) or await self._is_cleared_iteration():
            self.log.warning("This wait was ended. %s", self.progress["outage"])
        return is_ended

    async def _is_cleared_iteration(self) -> bool:
        """A clear can discard a loop's later iterations. No try follows, and the task's state is another's."""
        progress = self.progress
        job_id = (progress.get("job") or {}).get("id", "")
        with suppress(Exception):
            if progress.get("iteration"):
                return await self._ask_airflow(lambda ti: is_archived(ti) and not is_taken_up(ti, job_id))
        return False

    async def _is_unwanted(self) -> bool:
        """Airflow also ends a trigger when the task was marked successful, or when another triggerer took over."""
        give_up_at = now() + STARTUP_LIMIT
        try:
            while (state := await self._ask_airflow(compat.task_state)) in _BETWEEN_TRIES and now() < give_up_at:  # noqa: ASYNC110
                await asyncio.sleep(_BETWEEN_TRIES_SECONDS)
            if state in ("success", "failed"):
                await self._ask_airflow(self._forget_kill_if_ended_by_itself)
        except Exception as error:
            self.log.warning("The task's state could not be read (%r), so its job was left alone.", error)
            return False
        progress = self.progress
        # An iteration that was not cleared has a state, so None is that of the next.
        if progress.get("hasLaterIteration") or (progress.get("iteration") and state is None):
            self.log.warning("Airflow gives only a later iteration's state, so this trigger left the job alone.")
            return False
        if is_wanted := wants_its_job(state, self._on_kill):
            self.log.info("This trigger was stopped while the task is %s, so it left the job alone.", state)
        return not is_wanted

    def _forget_kill_if_ended_by_itself(self, ti: Any) -> None:
        """A triggerer that has stalled sees a task that has finished without it as one that a user has marked."""
        pushed = (compat.read_xcom(compat.key_of(ti), name) for name in _PUSHED_AT_THE_END)
        if self._on_kill.streaming and (is_archived(ti) or any(pushed)):
            self._on_kill = self._on_kill._replace(streaming="")

    async def _is_current(self, *, in_doubt: bool) -> bool:
        """Whether the task still waits on this trigger. A triggerer that has stalled does not know otherwise."""

        def is_current(ti: Any) -> bool:
            if compat.task_state(ti) != "deferred" or is_archived(ti):
                return False
            pushed = compat.read_xcom(compat.key_of(ti), JOB_KEY) or {}
            return bool(pushed.get("tryNumber", ti.try_number) == ti.try_number)

        try:
            return await self._ask_airflow(is_current)
        except Exception:
            return in_doubt

    async def _ask_airflow(self, question: Callable[[Any], T]) -> T:
        return await within(_QUERY_SECONDS, sync_to_async(question)(self.task_instance))

    async def _cancel_job(self, why: str) -> str:
        wait, progress = Wait.model_validate(self.wait), Progress.from_json(self.progress)
        async with self._poller(wait) as poller:
            aftermath = await cancel_job(
                self._client(poller),
                progress,
                self.log,
                poll_interval=wait.poll_interval,
                streaming=self._on_kill.streaming,
                is_unwanted=self._is_unwanted,
            )
        self.log.warning("%s %s", why, aftermath or "It had launched no job.")
        return aftermath

    def _poller(self, wait: Wait) -> AbstractAsyncContextManager[SharedPoller]:
        # Only now, as a worker only builds the trigger.
        from dataflow_provider.waiting.poller import shared_poller

        load_settings = functools.partial(load_settings_async, self.conn_id, self.impersonation_chain)
        return shared_poller((self.conn_id, self.impersonation_chain), wait.place, lambda: Transport(load_settings))

    def _client(self, poller: SharedPoller) -> DataflowClient:
        return DataflowClient(poller.transport, request_timeout=self.request_timeout)


async def _through_cancels(work: Awaitable[object]) -> None:
    """Await `work` to its end, however often the calling task is cancelled."""
    task = asyncio.ensure_future(work)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.shield(task)


def _build_schemas() -> None:
    for record in (Job, Outcome, Wait):
        record.model_rebuild()
