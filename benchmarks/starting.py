"""What the provider adds to the parse of a DAG, and to the start of a worker."""

import asyncio
import json
import statistics

from benchmarks import measured, services
from benchmarks.table import COUNT, MS, Row
from dataflow_provider.emulator import Script

REPEATS = 9
SIDES = ("ours", "drop_in", "theirs")


def rows(folder):
    (ours, drop_in, theirs), (our_launch, drop_in_launch, their_launch) = asyncio.run(_measure(folder))
    yield Row("CPU to import and build a task", MS, ours["ms"], theirs["ms"], theirs["ms"] / 20, "1/20 of theirs")
    yield Row("The same, a drop-in", MS, drop_in["ms"], theirs["ms"], theirs["ms"] / 10, "1/10 of theirs")
    yield Row("Google modules imported", COUNT, ours["google"] + drop_in["google"], theirs["google"], 0)
    mine, other = our_launch["ms"], their_launch["ms"]
    yield Row("CPU added to a worker that launches", MS, mine, other, other / 3, "1/3 of theirs")
    yield Row("The same, a drop-in on a Google connection", MS, drop_in_launch["ms"], other, other / 2, "1/2 of theirs")


async def _measure(folder):
    async with services.dataflow_on_loopback(folder) as service:
        service.dataflow.add_template("gs://shop/sales.json", Script.holds("QUEUED"))
        return [await _medians(module, service) for module in ("imports", "launch")]


async def _medians(module, service):
    # The sides take turns, so that a busy minute falls on all of them. The first turn writes the bytecode.
    _, *turns = [[await _report(module, side, service) for side in SIDES] for _ in range(1 + REPEATS)]
    return [
        reports[-1] | {"ms": 1000 * statistics.median(report["cpu"] for report in reports)}
        for reports in zip(*turns, strict=True)
    ]


async def _report(module, side, service):
    output, _ = await (await measured.start(module, side, **service.environment)).communicate()
    # Or the later launches would meet the quota.
    for job in service.dataflow.jobs:
        if job.active:
            job.set_state("CANCELLED")
    return json.loads(output.splitlines()[-1])
