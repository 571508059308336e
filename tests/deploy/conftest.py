import pytest

from dataflow_provider.operators import DataflowDeployStreamingJobOperator
from tests.deploy.support import PATHS, TEMPLATE, leave_the_queue, streams
from tests.support.drive import Task


@pytest.fixture
def new_task(dataflow, unkind):
    """`new_task(script, ...)` is a deploy of `orders`, whose jobs follow these scripts."""
    dataflow.settings.launches_per_minute = None
    dataflow.add_template(TEMPLATE, streams())

    variables = {}
    if unkind:
        # A job that no list shows gets no polls, and leaves the queue all the same.
        dataflow.after("list", lambda _: leave_the_queue(dataflow), skip=4, times=None)

    def make(*scripts, kind="flex", **arguments):
        if scripts:
            dataflow.add_template(TEMPLATE, *scripts)
        defaults = {PATHS[kind]: TEMPLATE, "job_name": "orders", "stable_for": 0, "poll_interval": 0.002}
        return Task(DataflowDeployStreamingJobOperator, variables=variables, **defaults | arguments)

    return make
