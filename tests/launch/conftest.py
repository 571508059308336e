import pytest

from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator
from tests.launch.support import POLL, TEMPLATE, changing_name, leave_the_queue
from tests.support.drive import Task


@pytest.fixture(params=[True, False], ids=["deferred", "blocking"])
def deferrable(request):
    return request.param


@pytest.fixture
def new_task(dataflow, unkind, deferrable):
    """`new_task(script, ...)` is a waiting launch, whose jobs follow these scripts."""
    if unkind:
        # A job that no list shows is found once it leaves the queue, as a real one does within minutes.
        dataflow.after("list", lambda _: leave_the_queue(dataflow), skip=40, times=None)

    def make(*scripts, **arguments):
        if scripts:
            dataflow.add_template(TEMPLATE, *scripts)
        defaults = {"job_name": "sales", "wait": True, "poll_interval": POLL, "deferrable": deferrable}
        return Task(DataflowLaunchFlexTemplateOperator, template_spec_path=TEMPLATE, **defaults | arguments)

    return make


@pytest.fixture(params=["steady name", "changing name"])
def name(request):
    return "sales" if request.param == "steady name" else changing_name()
