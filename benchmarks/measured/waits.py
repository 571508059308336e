"""One measured process: start every trigger at once in one event loop, and report what that cost.

Standard input has the triggers' arguments, one to a line, then an empty line, then a line that says go.
"""

import asyncio
import json
import os
import selectors
import sys
import time

import psutil
import structlog

from benchmarks.measured import collect_as_airflow_does


class TimingSelector(selectors.DefaultSelector):
    """Times each turn of the loop, plus any oversleeping before it. Unlike a ticking timer, it adds no wake-ups."""

    longest = 0.0
    due = None

    def select(self, timeout=None):
        began = time.perf_counter()
        if self.due:
            self.longest = max(self.longest, began - self.due)
        ready = super().select(timeout)
        self.due = time.perf_counter() if timeout is None else min(time.perf_counter(), began + timeout)
        return ready


def trigger_class(name):
    if name == "DataflowTrigger":
        from dataflow_provider.triggers import DataflowTrigger

        return DataflowTrigger

    from benchmarks import google_provider

    google_provider.use_endpoint("GRPC_ENDPOINT")
    return getattr(google_provider.triggers, name)


async def measure(kind, stored, selector, settle, window):
    process, events = psutil.Process(), {}

    async def run(number, trigger):
        async for event in trigger.run():
            events[number] = {"time": time.time(), "status": event.payload.get("outcome", event.payload)["status"]}

    before = peak = process.memory_info().rss
    triggers = [kind(**json.loads(line)) for line in stored]
    selector.due, opens = time.perf_counter(), time.time() + settle
    tasks = [asyncio.create_task(run(*each)) for each in enumerate(triggers)]
    while time.time() < opens:
        # These wake-ups also show when a thread keeps the loop from running.
        await asyncio.sleep(0.005)
        peak = max(peak, process.memory_info().rss)
    cpu = time.process_time()
    while (left := opens + window - time.time()) > 0:
        await asyncio.sleep(min(left, 1))
        peak = max(peak, process.memory_info().rss)
    cpu = time.process_time() - cpu
    for task in tasks:
        if task.done():
            task.result()
    return {"opens": opens, "cpu": cpu, "memory": peak - before, "stall": selector.longest, "events": events}


def _noting(problems):
    def note(_, level, entry):
        if level in ("warning", "error"):
            problems.append(str(entry))
        return entry

    return note


def main(name, settle, window):
    # Airflow logs to standard output. The lines are still formatted and written.
    report = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    # A triggerer has this loaded before its first trigger.
    import airflow.jobs.triggerer_job_runner  # noqa: F401

    collect_as_airflow_does()
    process = psutil.Process()
    bare = process.memory_info().rss
    kind = trigger_class(name)
    imported = process.memory_info().rss - bare
    stored = list(iter(sys.stdin.readline, "\n"))
    print("ready", file=report)
    sys.stdin.readline()
    selector, problems = TimingSelector(), []
    # A wait that is kept from reading only warns.
    structlog.configure(processors=[_noting(problems), *structlog.get_config()["processors"]])
    loop = asyncio.SelectorEventLoop(selector)
    figures = loop.run_until_complete(measure(kind, stored, selector, float(settle), float(window)))
    print(json.dumps(figures | {"imported": imported, "problems": problems}), file=report)
    os._exit(0)  # The triggers are still waiting.


if __name__ == "__main__":
    main(*sys.argv[1:])
