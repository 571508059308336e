"""Run many tasks for hours of simulated time: the real operators and triggers, over HTTP, against the emulator.

Only Airflow's scheduler is a model. It gives tasks to a limited number of workers, in the order that they became
ready, and a worker takes some seconds to start. Calls take no time.
"""

import asyncio
import random
from collections import Counter
from datetime import datetime, timedelta, timezone

from tests.support import clock

WORKERS = 16
WORKER_START = (2, 5)
# The triggerer takes this long to pick up a trigger, and again to hand in its event.
TRIGGERER_LOOP = 0.5


def stopped_clock():
    """Stop the wall clock on the next whole hour, so that every run is the same. The marker `simulated` does this."""
    start = datetime.now(timezone.utc).replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
    return clock.movable(start, tick=False)


def simulate(scenario):
    """Under `stopped_clock`, run `async def scenario(airflow)`, and return its result."""

    async def limited():
        return await asyncio.wait_for(scenario(Airflow()), 5 * 3600)

    return clock.run(limited(), is_stopped=True)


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
