"""Decide how many waiting launches may go, from Dataflow's refusals and its lists of active jobs.

    room = the limit - the active jobs - the slots that are reserved for launches on their way

No call tells the limit, and a list can leave jobs out. So the answer can be wrong, and either error mends itself.
A launch that goes too early is refused and comes back. And now and then a probe, a launch for which there seems to
be no room, goes anyway to see whether the limit has been raised.
"""

from collections import deque
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from dataflow_provider.core.job import Job
from dataflow_provider.core.times import EPOCH
from dataflow_provider.waiting.conditions import HasRoom

_MINUTE = timedelta(minutes=1)
# Dataflow takes 60. The rest is left for tasks that are on their first attempt, and for workers that start late.
_LAUNCHES_A_MINUTE = 50

# These are counted in poll intervals.
_RESERVED_FOR = 12
_RATE_PAUSE = 6
_FIRST_PROBE = 3
_LAST_PROBE = 30
_LAST_PROBE_WITHOUT_LISTS = 6


class _Reservation(NamedTuple):
    job_name: str
    until: datetime


class Quota:
    """What is known of one project's quotas. It does no I/O and reads no clock."""

    def __init__(self) -> None:
        self.can_list = True
        # The last refusal for concurrent jobs. Until there is one, only the rate of launches is limited.
        self._refusal: HasRoom | None = None
        self._most_seen = 0
        self._active: set[str] = set()
        self._reserved: list[_Reservation] = []

        self._woken_at: deque[datetime] = deque()
        self._paused_until = EPOCH

        # The names of the last probes, until one is refused. If they get through, twice as many follow.
        self._probes: set[str] = set()
        self._has_limit_risen = False
        self._probed_at: datetime | None = None
        self._probe_pause = _FIRST_PROBE

    @property
    def _limit(self) -> int:
        # Without lists, the refusal's count includes jobs whose ends cannot be seen.
        stated = self._refusal.running if self._refusal and self.can_list else None
        return max(stated or 0, self._most_seen)

    def learn_refusal(self, launch: HasRoom, poll: timedelta) -> None:
        if launch.job_name in self._probes:
            self._probes = set()
        if launch.is_rate_limited:
            self._paused_until = max(self._paused_until, launch.refused_at + min(_RATE_PAUSE * poll, _MINUTE))
            self._release(launch.job_name)
        elif self._refusal is None or launch.refused_at >= self._refusal.refused_at:
            # A slot that was reserved for it stays so: a job that is not listed yet must have taken it.
            self._refusal = launch
            self._most_seen = min(self._most_seen, self._most_seen if launch.running is None else launch.running)

    def learn_active(self, jobs: Sequence[Job]) -> None:
        new = [job for job in jobs if job.id not in self._active]
        # A job that nobody was woken for has taken the slot of a launch that will be refused, or was renamed.
        del self._reserved[: sum(not self._release(job.name) for job in new)]
        self._active = {job.id for job in jobs}
        # A Flex job with no type may yet fail for the quota.
        admitted = sum(bool(job.type) for job in jobs)
        self._has_limit_risen |= admitted > self._limit
        self._most_seen = max(self._most_seen, admitted)

    def admit(self, waiting: Sequence[HasRoom], now: datetime, poll: timedelta) -> int:
        """How many of the launches, which are in order, go now."""
        self._reserved = [each for each in self._reserved if each.until > now]
        while self._woken_at and self._woken_at[0] <= now - _MINUTE:
            self._woken_at.popleft()
        if now < self._paused_until:
            return 0

        allowed = waiting[: _LAUNCHES_A_MINUTE - len(self._woken_at)]
        room = self._limit - len(self._active) - len(self._reserved) if self._refusal else len(allowed)
        going = allowed[: max(room, 0)]
        self._reserved += [_Reservation(launch.job_name, now + _RESERVED_FOR * poll) for launch in going]
        self._probed_at = self._probed_at or now
        polls = (now - self._probed_at) / poll
        # A probe could overtake those that go. It gives way to them, unless every round has some.
        gives_way = going and (polls < 2 * _LAST_PROBE or going[0].is_urgent)
        count = len(going) + (0 if gives_way else self._probe(allowed[len(going) :], now, polls))
        self._woken_at.extend([now] * count)
        return count

    def _probe(self, waiting: Sequence[HasRoom], now: datetime, polls: float) -> int:
        """How many go although there seems to be no room. The last probe was `polls` intervals ago."""
        got_through = bool(self._probes) and (self._has_limit_risen if self.can_list else polls >= _FIRST_PROBE)
        longest = _LAST_PROBE if self.can_list else _LAST_PROBE_WITHOUT_LISTS
        if not waiting or not (got_through or polls >= min(self._probe_pause, longest)):
            return 0
        probes = waiting[: 2 * len(self._probes) if got_through else 1]
        self._probe_pause = _FIRST_PROBE if got_through else min(2 * self._probe_pause, longest)
        self._probes, self._probed_at, self._has_limit_risen = {launch.job_name for launch in probes}, now, False
        return len(probes)

    def _release(self, job_name: str) -> bool:
        found = next((each for each in self._reserved if each.job_name == job_name), None)
        if found:
            self._reserved.remove(found)
        return found is not None
