"""Time: a lazy timeline, and Google's way of writing a timestamp."""

import heapq
import itertools
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone

from dataflow_provider.emulator.settings import Settings

_RFC_3339 = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)")


def parse_time(value: str | datetime) -> datetime:
    """A datetime in UTC, from another (naive means UTC) or from RFC 3339 text."""
    if isinstance(value, str):
        if not (match := _RFC_3339.fullmatch(value)):
            raise ValueError(f"{value!r} is not an RFC 3339 time, such as 2026-01-31T12:00:00Z.")
        seconds, fraction, zone = match.groups("")
        value = datetime.fromisoformat(f"{seconds}.{fraction:0<6.6}{zone.replace('Z', '+00:00')}")
    offset = value.utcoffset() or timedelta()
    return datetime.combine(value.date(), value.time(), timezone.utc) - offset


def format_time(time: datetime, nanoseconds: int = 0) -> str:
    """RFC 3339 with 0, 3, 6 or 9 fraction digits: as few as hold the value."""
    fraction = f"{time.microsecond:06}{nanoseconds:03}"
    while fraction.endswith("000"):
        fraction = fraction[:-3]
    return f"{time.isoformat()[:19]}{'.' if fraction else ''}{fraction}Z"


def whole_milliseconds(time: datetime) -> datetime:
    return time.replace(microsecond=time.microsecond // 1000 * 1000)


class Clock:
    """The emulator's one lock and its timers.

    Nothing ticks. Whoever looks at the state first runs the timers that are due, each as of its own
    time, so an idle job costs nothing and its history does not depend on when it was observed.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.now = self.present()
        self._lock = threading.RLock()
        self._held = False
        self._timers: list[tuple[datetime, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def present(self) -> datetime:
        return datetime.now(timezone.utc) + timedelta(seconds=self._settings.clock_offset)

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._timers, (self.now + timedelta(seconds=seconds), next(self._order), action))

    @contextmanager
    def current(self) -> Iterator[None]:
        """Hold the lock, with the state brought up to the present."""
        with self._lock:
            if self._held:
                yield
                return
            self._held = True
            try:
                present = self.present()
                while self._timers and self._timers[0][0] <= present:
                    self.now, _, action = heapq.heappop(self._timers)
                    action()
                self.now = present
                yield
            finally:
                self._held = False
