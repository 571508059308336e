"""Hold the launches that Dataflow had no room for, and wake them in order as jobs end.

A triggerer has one queue for each project, whatever the regions and connections. It only ends waits: workers send
the launches. It stores nothing, as each wait brings its own rank and its last refusal.
"""

import asyncio
import contextvars
from dataclasses import dataclass, field
from datetime import timedelta
from operator import attrgetter
from weakref import WeakKeyDictionary

from dataflow_provider.api.client import DataflowClient
from dataflow_provider.core import errors
from dataflow_provider.core.job import Job, Place
from dataflow_provider.core.times import now
from dataflow_provider.waiting.conditions import HasRoom
from dataflow_provider.waiting.message_log import Log
from dataflow_provider.waiting.poller import first_round_in, watched_jobs
from dataflow_provider.waiting.quota import Quota

# What a queue has learnt outlasts its last launch by this many poll intervals, as that one may be refused again.
_POLLS_REMEMBERED = 60
# Rounds in a poll interval while a deploy waits, so that it sees a free slot before other triggerers do.
_URGENT_ROUNDS = 5


@dataclass(eq=False)
class WaitingLaunch:
    condition: HasRoom
    client: DataflowClient
    place: Place
    poll_interval: timedelta
    log: Log
    turn: asyncio.Event = field(default_factory=asyncio.Event)
    # Airflow routes a line to a task's log by this.
    _context: contextvars.Context = field(default_factory=contextvars.copy_context)
    _logged: int | None = None

    def log_position(self, ahead: int, *, can_list: bool) -> None:
        """Log how many launches are ahead, each time that this has changed by a quarter."""
        if self._logged is None and not can_list:
            warning = "The project's jobs cannot be listed, so room is found by trying. Grant dataflow.jobs.list."
            self._context.run(self.log.warning, warning)
        if self._logged is None or 4 * abs(ahead - self._logged) > self._logged:
            self._logged = ahead
            self._context.run(self.log.info, "Launches ahead of this one in the queue: %s.", ahead)


class LaunchQueue:
    def __init__(self) -> None:
        self._quota = Quota()
        self._forget_at = now()
        self._waiting: set[WaitingLaunch] = set()
        self._listed: list[Job] = []
        self._was_denied = False
        self._rounds: asyncio.Task[None] | None = None

    async def wait_for_turn(self, launch: WaitingLaunch, seconds: float | None) -> None:
        """Return when it is the launch's turn, or after `seconds`."""
        if not self._waiting and now() >= self._forget_at:
            self._quota, self._listed = Quota(), []
        self._quota.learn_refusal(launch.condition, launch.poll_interval)
        self._waiting.add(launch)
        if self._rounds is None:
            # Outside any task's context, as it outlives this wait.
            self._rounds = contextvars.Context().run(asyncio.create_task, self._run_rounds(launch.poll_interval))
        alarm = None if seconds is None else asyncio.get_running_loop().call_later(seconds, launch.turn.set)
        try:
            await launch.turn.wait()
        finally:
            self._waiting.discard(launch)
            self._forget_at = now() + _POLLS_REMEMBERED * launch.poll_interval
            if alarm:
                alarm.cancel()
            if not self._waiting and self._rounds:
                self._rounds.cancel()
                self._rounds = None

    async def _run_rounds(self, interval: timedelta) -> None:
        try:
            await asyncio.sleep(first_round_in(interval.total_seconds()))
            while True:
                interval = min(launch.poll_interval for launch in self._waiting)
                await self._round(interval)
                is_urgent = any(launch.condition.is_urgent for launch in self._waiting)
                seconds = interval.total_seconds() / (_URGENT_ROUNDS if is_urgent else 1)
                # By the wall clock, or the triggerer whose rounds come first would take every slot.
                await asyncio.sleep(seconds - now().timestamp() % seconds)
        except Exception:
            # Should a round ever crash, its launches try for themselves, and start new rounds.
            for launch in self._waiting:
                launch.turn.set()
            self._rounds = None
            raise

    async def _round(self, interval: timedelta) -> None:
        quota, first = self._quota, min(self._waiting, key=_rank)
        await self._list(first.client, first.place)
        # A list can leave a queued job out. A wait can be a poll late in seeing a later state.
        watched = [job for job in watched_jobs(first.place.project_id) if job.is_starting or not quota.can_list]
        quota.learn_active(list({job.id: job for job in (*watched, *self._listed)}.values()))

        waiting = sorted((launch for launch in self._waiting if not launch.turn.is_set()), key=_rank)
        count = quota.admit([launch.condition for launch in waiting], now(), interval)
        for launch in waiting[:count]:
            launch.turn.set()
        for ahead, launch in enumerate(waiting[count:]):
            launch.log_position(ahead, can_list=quota.can_list)
            if ahead % 100 == 99:
                await asyncio.sleep(0)

    async def _list(self, client: DataflowClient, place: Place) -> None:
        """List the project's active jobs. What cannot be listed now is taken to be as it was."""
        try:
            try:
                self._listed = await client.list_active_jobs_of_project(place)
            except errors.ApiError:
                # One region that does not answer fails that list.
                others = [job for job in self._listed if job.place != place]
                self._listed = others + await client.list_jobs(place, "ACTIVE")
            self._quota.can_list = True
        except errors.PermissionDeniedError:
            # One 403 among answers can be a hiccup, and would make every slot look free.
            if not self._listed or self._was_denied:
                self._listed, self._quota.can_list = [], False
            self._was_denied = True
            return
        except errors.DataflowError:
            return
        self._was_denied = False


_rank = attrgetter("condition.rank")


_queues: WeakKeyDictionary[object, dict[tuple[str | None, str], LaunchQueue]] = WeakKeyDictionary()


def queue_for(launch: WaitingLaunch, shared_by: object) -> LaunchQueue:
    """The queue of the launch's project. `shared_by` is a triggerer's event loop, or a blocking task's transport."""
    key = (launch.condition.endpoint, launch.place.project_id)
    return _queues.setdefault(shared_by, {}).setdefault(key, LaunchQueue())
