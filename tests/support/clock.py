"""Move the wall clock, of the provider and the emulator alike, past a window that takes minutes."""

from contextlib import contextmanager
from datetime import datetime, timezone

import time_machine

_travels = []


@contextmanager
def movable():
    with time_machine.travel(datetime.now(timezone.utc), tick=True) as travel:
        _travels.append(travel)
        try:
            yield
        finally:
            _travels.pop()


def advance(seconds):
    _travels[-1].shift(seconds)


def advance_if_movable(seconds):
    if _travels:
        advance(seconds)


def hurry(dataflow, call, seconds=120, **which):
    """Let this much time pass at each such call."""
    dataflow.before(call, lambda _: advance(seconds), **{"times": None} | which)
