"""Decide how many waiting launches may go, from Dataflow's refusals and its lists of active jobs.

    room = the limit - the active jobs - the slots that are reserved for launches on their way

No call tells the limit, and a list can leave jobs out. So the answer can be wrong, and either error mends itself.
A launch that goes too early is refused and comes back. And now and then a probe, a launch for which there seems to
be no room, goes anyway to see whether the limit has been raised.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from dataflow_provider.core.job import STARTUP_LIMIT, Job
from dataflow_provider.core.times import EPOCH
from dataflow_provider.waiting.conditions import HasRoom

_MINUTE = timedelta(minutes=1)
# Dataflow takes 60. The rest is left for tasks that are on their first attempt, and for workers that start late.
_LAUNCHES_A_MINUTE = 50

# The queue counts time in ticks. A tick is the poll interval, but no longer than the default one.
LONGEST_TICK = timedelta(seconds=10)
_RESERVED_TICKS = 12
_RATE_PAUSE_TICKS = 6
_FIRST_PROBE_TICKS = 3
_LAST_PROBE_TICKS = 30
_LAST_PROBE_TICKS_WITHOUT_LISTS = 6
# A probe could overtake a launch that goes in the same round. It gives way for this long.
_GIVING_WAY_TICKS = 60


@dataclass(eq=False)
class _Reservation:
    job_name: str
    until: datetime
    is_refused: bool = False


class _Probes:
    """One launch after ever longer pauses, and twice as many as the last time if those got through."""

    def __init__(self) -> None:
        self.has_limit_risen = False
        # Of the last probes, until one is refused.
        self.names: set[str] = set()
        self._sent_at: datetime | None = None
        self._pause = _FIRST_PROBE_TICKS

    def ticks_since(self, now: datetime, tick: timedelta) -> float:
        self._sent_at = self._sent_at or now
        return (now - self._sent_at) / tick

    def take(self, waiting: Sequence[HasRoom], now: datetime, tick: timedelta, *, can_list: bool) -> int:
        ticks = self.ticks_since(now, tick)
        got_through = bool(self.names) and (self.has_limit_risen if can_list else ticks >= _FIRST_PROBE_TICKS)
        longest = _LAST_PROBE_TICKS if can_list else _LAST_PROBE_TICKS_WITHOUT_LISTS
        if not waiting or not (got_through or ticks >= min(self._pause, longest)):
            return 0
        probes = waiting[: 2 * len(self.names) if got_through else 1]
        self._pause = _FIRST_PROBE_TICKS if got_through else min(2 * self._pause, longest)
        self.names, self._sent_at, self.has_limit_risen = {launch.job_name for launch in probes}, now, False
        return len(probes)


class Quota:
    """What is known of one project's quotas. It does no I/O and reads no clock."""

    def __init__(self) -> None:
        self._can_list = True
        # The last refusal for concurrent jobs. Until there is one, only the rate of launches is limited.
        self._refusal: HasRoom | None = None
        self._limit = 0
        self._active: set[str] = set()
        self._reserved: list[_Reservation] = []
        # When the job of each woken launch was first seen, by name. It may yet fail for the quota.
        self._started: dict[str, datetime] = {}
        self._probes = _Probes()
        self._woken_at: deque[datetime] = deque()
        self._paused_until = EPOCH

    def learn_refusal(self, launch: HasRoom, poll: timedelta) -> None:
        name, last, tick = launch.job_name, self._refusal, min(poll, LONGEST_TICK)
        if name in self._probes.names:
            self._probes.names = set()
        if launch.is_rate_limited:
            self._paused_until = max(self._paused_until, launch.refused_at + _RATE_PAUSE_TICKS * tick)
            self._release(name)
            return
        if self._started.pop(name, None):
            self._reserved.append(_Reservation(name, launch.refused_at + _RESERVED_TICKS * tick))
        # Its slot stays reserved, as a job that is not listed yet may have taken it.
        for reservation in self._reserved:
            reservation.is_refused |= reservation.job_name == name
        if last is None or launch.refused_at >= last.refused_at:
            self._refusal = launch
            # Without lists, the count includes jobs whose ends cannot be seen.
            if self._can_list and launch.running is not None and launch.running != (last and last.running):
                self._limit = launch.running

    def learn_active(self, jobs: Sequence[Job], now: datetime, *, can_list: bool) -> None:
        """Without `can_list`, `jobs` are only those that some wait knows of."""
        if self._can_list and not can_list:
            self._limit = 0
        self._can_list = can_list
        self._started = {name: since for name, since in self._started.items() if now - since < STARTUP_LIMIT}
        others = 0
        for job in (job for job in jobs if job.id not in self._active):
            if self._release(job.name):
                self._started[job.name] = now
            else:
                others += 1
        # A job that nobody was woken for has taken the slot of a launch that is refused, or is one that was renamed.
        self._reserved = sorted(self._reserved, key=lambda each: not each.is_refused)[others:]
        self._active = {job.id for job in jobs}
        # A Flex job with no type may yet fail for the quota.
        if (admitted := sum(bool(job.type) for job in jobs)) > self._limit:
            self._limit, self._probes.has_limit_risen = admitted, True

    def admit(self, waiting: Sequence[HasRoom], now: datetime, poll: timedelta) -> int:
        """How many of the launches, which are in order, go now."""
        tick = min(poll, LONGEST_TICK)
        # Nothing has explained these refusals, so their slots do not exist.
        self._limit -= min(self._limit, sum(each.is_refused and each.until <= now for each in self._reserved))
        self._reserved = [each for each in self._reserved if each.until > now]
        while self._woken_at and self._woken_at[0] <= now - _MINUTE:
            self._woken_at.popleft()
        if now < self._paused_until:
            return 0

        allowed = waiting[: _LAUNCHES_A_MINUTE - len(self._woken_at)]
        room = self._limit - len(self._active) - len(self._reserved) if self._refusal else len(allowed)
        going = allowed[: max(room, 0)]
        self._reserved += [_Reservation(launch.job_name, now + _RESERVED_TICKS * tick) for launch in going]
        count = len(going)
        if not going or (self._probes.ticks_since(now, tick) >= _GIVING_WAY_TICKS and not going[0].is_urgent):
            count += self._probes.take(allowed[count:], now, tick, can_list=self._can_list)
        self._woken_at.extend([now] * count)
        return count

    def _release(self, job_name: str) -> bool:
        found = next((each for each in self._reserved if each.job_name == job_name), None)
        if found:
            self._reserved.remove(found)
        return found is not None
