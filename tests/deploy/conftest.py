import pytest

from dataflow_provider.operators import DataflowDeployStreamingJobOperator
from tests.deploy.support import PATHS, TEMPLATE, streams
from tests.support.drive import Task


@pytest.fixture
def new_task(dataflow):
    """`new_task(script, ...)` is a deploy of `orders`, whose jobs follow these scripts."""
    dataflow.settings.launches_per_minute = None
    dataflow.add_template(TEMPLATE, streams())

    def make(*scripts, kind="flex", **arguments):
        if scripts:
            dataflow.add_template(TEMPLATE, *scripts)
        defaults = {PATHS[kind]: TEMPLATE, "job_name": "orders", "stable_for": 0, "poll_interval": 0.002}
        return Task(DataflowDeployStreamingJobOperator, **defaults | arguments)

    return make
