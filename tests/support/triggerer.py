"""Run and stop one trigger, as the triggerer of the installed Airflow does."""

import asyncio
import types
from contextlib import suppress

from dataflow_provider.waiting.loop import Wait
from tests.support.versions import AIRFLOW

_ON_KILL_SECONDS = 30
_CANCELS_AGAIN_AFTER = 35 if AIRFLOW >= (3, 4) else 1


async def first_event(trigger, stop_when):
    """The payload of the trigger's event, or None if the triggerer was shut down as `stop_when()` held."""

    async def run():
        return [event async for event in trigger.run()]

    running = asyncio.create_task(run())
    while stop_when and not (await asyncio.wait([running], timeout=0.002))[0]:
        if stop_when():
            return None  # `clock.run` cancels it, as a triggerer's shutdown does.
    return (await running)[0].payload


class FiredFirst(AssertionError):
    """The trigger fired before it was stopped."""


async def stop(trigger, *, is_moved, after_awaits=1):
    """Take away a trigger, and return once all that it started has ended. After one await, it has begun to wait."""
    # Only 3.3 and later call `on_kill`, and only 3.4 tells a move to another triggerer from a user's action.
    message = None if AIRFLOW < (3, 3) else "moved" if is_moved and AIRFLOW >= (3, 4) else "ended"

    async def run():
        try:
            await cancelled_after(after_awaits, anext(trigger.run()), message)
        except asyncio.CancelledError as error:
            calls_on_kill = error.args == ("ended",)
            with suppress(asyncio.CancelledError, asyncio.TimeoutError):
                await (asyncio.wait_for(trigger.on_kill(), _ON_KILL_SECONDS) if calls_on_kill else asyncio.sleep(0))
        else:
            raise FiredFirst
        await trigger.cleanup()

    # With an id, it does not fire at once. With the schema built, it reaches its wait without a thread.
    trigger.trigger_id = 1
    Wait.model_rebuild()
    await asyncio.create_task(run())
    while others := asyncio.all_tasks() - {asyncio.current_task()}:
        for each in (await asyncio.wait(others))[0]:
            assert each.cancelled() or not each.exception(), each.exception()


@types.coroutine
def cancelled_after(awaits, work, message):
    """Await `work`, and cancel the calling task once that has been suspended so often."""
    steps = work.__await__()
    with suppress(StopIteration):
        for _ in range(awaits):
            yield next(steps)
        _keep_cancelling(asyncio.current_task(), message)
        yield from steps


def _keep_cancelling(task, message):
    if task.cancel(message):
        task.get_loop().call_later(_CANCELS_AGAIN_AFTER, _keep_cancelling, task, message)
