import pytest

from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator
from tests.one_job.support import POLL, TEMPLATE, changing_name
from tests.support.drive import Task


@pytest.fixture(params=[True, False], ids=["deferred", "blocking"])
def deferrable(request):
    return request.param


@pytest.fixture
def new_task(dataflow, deferrable):
    """`new_task(script, ...)` is a waiting launch, whose jobs follow these scripts."""

    def make(*scripts, **arguments):
        if scripts:
            dataflow.add_template(TEMPLATE, *scripts)
        defaults = {"job_name": "sales", "wait": True, "poll_interval": POLL, "deferrable": deferrable}
        return Task(DataflowLaunchFlexTemplateOperator, template_spec_path=TEMPLATE, **defaults | arguments)

    return make


@pytest.fixture(params=["steady name", "changing name"])
def name(request):
    return "sales" if request.param == "steady name" else changing_name()
