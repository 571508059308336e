"""Run many tasks for hours of simulated time: the real operators and triggers, over HTTP, against the emulator.

Only Airflow's scheduler is a model. It gives tasks to a limited number of workers, in the order that they became
ready, and a worker takes some seconds to start. Calls take no time.
"""

import asyncio
import random
import selectors
from collections import Counter
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from unittest import mock

import httpx
import time_machine

WORKERS = 16
WORKER_START = (2, 5)
# The triggerer takes this long to pick up a trigger, and again to hand in its event.
TRIGGERER_LOOP = 0.5


class _Loop(asyncio.SelectorEventLoop):
    """Jumps to its next timer, with the wall clock, whenever no call or thread is under way."""

    def __init__(self, wall_clock):
        self.seconds, self.under_way = 0.0, 0
        loop = self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                if loop.under_way or timeout is None:
                    return super().select(0 if timeout == 0 else None)
                if not (ready := super().select(0)) and timeout:
                    # The wall clock has whole microseconds.
                    step = round(timeout, 6) + 1e-6
                    loop.seconds += step
                    wall_clock.shift(step)
                return ready

        super().__init__(Selector())

    def time(self):
        return self.seconds

    def run_in_executor(self, *arguments):
        self.under_way += 1
        future = super().run_in_executor(*arguments)
        future.add_done_callback(self.finished)
        return future

    def finished(self, _=None):
        self.under_way -= 1


_wall_clocks = []


@contextmanager
def stopped_clock():
    """Stop the wall clock on the next whole hour, so that every run is the same. The marker `simulated` does this."""
    start = datetime.now(timezone.utc).replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
    with time_machine.travel(start, tick=False) as wall_clock:
        _wall_clocks.append(wall_clock)
        yield
        _wall_clocks.pop()


def simulate(scenario):
    """Under `stopped_clock`, run `async def scenario(airflow)`, and return its result."""
    send = httpx.AsyncClient.send

    async def counted(*arguments, **options):
        if asyncio.get_running_loop() is not loop:
            return await send(*arguments, **options)
        loop.under_way += 1
        try:
            return await send(*arguments, **options)
        finally:
            loop.finished()

    with mock.patch.object(httpx.AsyncClient, "send", counted):
        loop = _Loop(_wall_clocks[-1])
        try:
            return loop.run_until_complete(asyncio.wait_for(scenario(Airflow()), 5 * 3600))
        finally:
            loop.run_until_complete(loop.shutdown_asyncgens())
            loop.close()


class Airflow:
    def __init__(self):
        self.worker_starts = Counter()
        self._workers = asyncio.Semaphore(WORKERS)
        self._triggers = set()

    async def run(self, task):
        """Run the next try of a `drive.Task` to its end."""
        await self._on_a_worker(task, task.start)
        while not task.this_try.is_over:
            await asyncio.sleep(TRIGGERER_LOOP)
            self._triggers.add(running := asyncio.create_task(_event_of(task.trigger())))
            await asyncio.wait([running])
            self._triggers.remove(running)
            if not running.cancelled():
                await asyncio.sleep(TRIGGERER_LOOP)
                await self._on_a_worker(task, task.resume, running.result())
        return task.this_try

    def restart_triggerer(self):
        for running in self._triggers:
            running.cancel()

    async def _on_a_worker(self, task, leg, *arguments):
        async with self._workers:
            # Seeded for each start, as answers that come at one simulated moment can come in any order.
            seed = f"{task.arguments['job_name']} {self.worker_starts[task]}"
            await asyncio.sleep(random.Random(seed).uniform(*WORKER_START))
            self.worker_starts[task] += 1
            leg(*arguments)


async def _event_of(trigger):
    trigger.trigger_id = 1
    [event] = [event async for event in trigger.run()]
    return event.payload
