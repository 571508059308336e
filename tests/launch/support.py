"""Jobs and crashes for the tests of one job per task. Real signals and a real scheduler are in tests/stack."""

import itertools
from datetime import timedelta

from dataflow_provider.core.times import now
from dataflow_provider.emulator import Script, Step
from tests.support.drive import Killer, Rendered

TEMPLATE = "gs://shop/sales.json"
POLL = 0.01
AT_ONCE = Script(["DONE"])
SOON = Script([Step("RUNNING", polls=3), "DONE"])
LOST_ANSWERS = {
    "reset": {"reset": True},
    "503": {"status": 503},
    "error page": {"status": 502, "html": True},
    "empty": {"status": 200, "body": {}},
}


def changing_name():
    count = itertools.count()
    return Rendered(lambda: f"sales-{next(count)}")


def die_launching(dataflow, task):
    """A try whose launch goes through, and that never hears of it."""
    with Killer(dataflow, task).at("launch", carry_out=True):
        assert task.run().died
    return dataflow.jobs[-1]


def leave_the_queue(dataflow):
    for job in dataflow.jobs:
        if job.state == "JOB_STATE_QUEUED":
            job.set_state("RUNNING")


def run_out_the_clock(deferred_try):
    """As if the try had begun an hour ago, and its deadline had just come."""
    trigger = deferred_try.triggers[-1]
    trigger["wait"]["deadline"] = now().isoformat()
    trigger["progress"]["started"] = (now() - timedelta(hours=1)).isoformat()


def states(dataflow):
    return [job.state.removeprefix("JOB_STATE_") for job in dataflow.jobs]


def ran_in_turn(first, second):
    return not first.active and first.history[-1].time <= second.created
