"""A project with a month of ended jobs. The tests and `make bench` both use it."""

from datetime import timedelta

from dataflow_provider.emulator import Script
from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator
from tests.support.drive import Task

TEMPLATE = "gs://shop/sales.json"
NAMES = ("sales", "orders", "stock", "returns", "refunds", "visits", "prices")


def add_history(dataflow, count, **options):
    """Jobs that ended evenly over the last 30 days, under each of `NAMES` in turn."""
    now, step = dataflow.now, timedelta(days=30) / count
    for number in reversed(range(count)):
        end = now - timedelta(minutes=10) - number * step
        dataflow.add_job(NAMES[number % len(NAMES)], created=end - timedelta(minutes=1), ended=end, **options)


def retry_with_no_state(dataflow, days, **arguments):
    """A launch whose first try, in a DAG run of that age, has left nothing in the task state."""
    dataflow.add_template(TEMPLATE, Script(["DONE"]))
    task = Task(DataflowLaunchFlexTemplateOperator, template_spec_path=TEMPLATE, retries=1, **arguments)
    task.run_started -= timedelta(days=days)
    task.try_number = 1
    return task
