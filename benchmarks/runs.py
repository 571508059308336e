"""Start the measured processes, and turn their reports into figures."""

import asyncio
import json
import os
import statistics
import sys
import time
from asyncio.subprocess import PIPE
from contextlib import AsyncExitStack
from dataclasses import dataclass
from itertools import pairwise

from benchmarks import services
from benchmarks.services import POLL

# The window opens after the first poll of every wait, and before the second.
SETTLE = 8


@dataclass(frozen=True)
class Case:
    side: str
    waits: int
    # This many jobs end, spread evenly over the first poll interval.
    endings: int = 0


@dataclass
class Figures:
    requests_a_minute: float
    cpu_a_minute: float
    # With the import of the trigger's module: one side loads its libraries then, the other at the first call.
    added_mib: float
    added_mib_after_import: float
    stall_ms: float
    longest_delay: float
    longest_round: float


async def measure_waits(folder, window, *cases):
    """The cases run side by side, and start only when all have finished importing."""
    async with AsyncExitStack() as stack:
        served = [await stack.enter_async_context(getattr(services, c.side)(folder, c.waits)) for c in cases]
        pairs = list(zip(cases, served, strict=True))
        children = await asyncio.gather(*(_prepare(case, service, window) for case, service in pairs))
        reports = await asyncio.gather(*(_run(child, *pair) for child, pair in zip(children, pairs, strict=True)))
    return {
        case: _figures(report, service.request_times, window)
        for (case, service), report in zip(pairs, reports, strict=True)
    }


async def measure_imports(repeats):
    """For each side: the median CPU seconds, and how many Google modules it loaded."""

    async def once(side):
        child = await _start("imports", side)
        output, _ = await child.communicate()
        return json.loads(output.splitlines()[-1])

    async def median(side):
        await once(side)  # Writes the bytecode.
        reports = [await once(side) for _ in range(repeats)]
        return statistics.median(report["cpu"] for report in reports), reports[0]["google"]

    return await asyncio.gather(median("ours"), median("theirs"))


async def _start(module, *arguments, **environment):
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    return await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, env=os.environ | environment, limit=1 << 24
    )


async def _prepare(case, service, window):
    window = 2 * POLL if case.endings else window
    child = await _start("waits", case.side, SETTLE, window, **service.environment)
    child.stdin.write("".join(f"{json.dumps(arguments)}\n" for arguments in service.triggers).encode() + b"\n")
    if await child.stdout.readline() != b"ready\n":
        raise SystemExit(f"{case} did not start. Its error is above.")
    return child


async def _run(child, case, service):
    child.stdin.write(b"go\n")
    ended = {}
    for count in range(case.endings):
        await asyncio.sleep(POLL / case.endings)
        number = count * case.waits // case.endings
        ended[str(number)] = time.time()
        service.jobs[number].set_state("DONE")
    report = json.loads(await child.stdout.read())
    await child.wait()
    events = report["events"]
    # A trigger that has given up costs nothing, and would flatter its side.
    if events.keys() != ended.keys() or any(e["payload"]["outcome"]["status"] != "met" for e in events.values()):
        raise SystemExit(f"{case}: {len(ended)} jobs ended, but the events were {str(events)[:1000]}")
    return report | {"delays": [events[number]["time"] - at for number, at in ended.items()]}


def _figures(report, request_times, window):
    return Figures(
        requests_a_minute=sum(0 <= at - report["opens"] < window for at in request_times) * 60 / window,
        cpu_a_minute=report["cpu"] * 60 / window,
        added_mib=(report["imported"] + report["memory"]) / 2**20,
        added_mib_after_import=report["memory"] / 2**20,
        stall_ms=report["stall"] * 1000,
        longest_delay=max(report["delays"], default=0),
        longest_round=_longest_round([at for at in request_times if at >= report["opens"]]),
    )


def _longest_round(times):
    longest = length = 0
    for earlier, later in pairwise(sorted(times)):
        length = length + later - earlier if later - earlier < POLL / 2 else 0
        longest = max(longest, length)
    return longest
