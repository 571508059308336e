"""24 mapped launches of 20 s jobs against a quota of 4, on a real scheduler and with no retries."""

import json
import sys
import time

from benchmarks.scheduler import airflow_with, tasks_in
from benchmarks.table import COUNT, Row
from dataflow_provider.emulator import Emulator, Script

LAUNCHES = 24


def rows(folder):
    with airflow_with("ours", LAUNCHES, {}) as stack:
        seconds, lost = run_once(stack, folder, "default", poll_interval=10)
        yield Row("24 launches against a quota of 4, ideally 120 s", "{:,.0f} s", seconds, None, 240)
        yield Row("Tasks lost in that run", COUNT, lost, None, 0)


def run_once(stack, folder, name, poll_interval):
    """The run's seconds, and how many of its tasks did not succeed."""
    with Emulator(folder, max_active_jobs=4, record_answers=False) as dataflow:
        dataflow.add_template("gs://shop/sales.json", Script.succeeds(seconds=20))
        stack.api.add_connection(name, **json.loads(dataflow.connection()))
        run = stack.trigger("launches", {"connection": name, "poll_interval": poll_interval})
        began = time.monotonic()
        stack.wait_for(run.has_ended, "the run to end", timeout=900, every=1)
        seconds, passed = time.monotonic() - began, tasks_in(run, "success")
        print(f"{name}: {seconds:.0f} s, {passed} passed, {len(dataflow.calls('launch'))} launches", file=sys.stderr)
        assert passed <= len(dataflow.jobs) <= LAUNCHES
        return seconds, LAUNCHES - passed
