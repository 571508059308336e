"""The one way from blocking code into the async client."""

from __future__ import annotations

import asyncio
import functools
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


@functools.cache
def _loop_of(process_id: int) -> asyncio.AbstractEventLoop:
    """One per process, since a forked worker inherits its parent's loop but not the thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="dataflow-client", daemon=True).start()
    return loop


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Unlike `asyncio.run`, this works in `on_kill`, which is a signal handler that interrupts another call."""
    future = asyncio.run_coroutine_threadsafe(coroutine, _loop_of(os.getpid()))
    try:
        return future.result()
    finally:
        future.cancel()
