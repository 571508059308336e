"""A launch in a loop, with no retries. Its alert and its cancel run in the DAG processor."""

from airflow.providers.common.compat.sdk import DAG, task, task_group

from dataflow_provider.hooks import DataflowHook
from dataflow_provider.notifications import DataflowFailureNotifier
from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator
from tests.stack.dags.acted_on import post
from tests.support.versions import HAS_LOOPS


@task_group(prefix_group_id=False)
def body():
    DataflowLaunchFlexTemplateOperator(
        task_id="launch",
        dataflow_conn_id="{{ run_id }}",
        template_spec_path="gs://shop/sales.json",
        wait=True,
        deferrable="{{ dag_run.conf.deferrable }}",
        poll_interval=1,
    )


@task_group(prefix_group_id=False)
def body_with_the_hook():
    @task(retries=1, retry_delay=0)
    def launch(ti=None, run_id=None):
        if ti.try_number > 1:
            raise ValueError("The retry fails before it launches.")
        DataflowHook(run_id).launch_flex_template("gs://shop/sales.json", job_name="sales", wait=True, poll_interval=1)

    launch()


if HAS_LOOPS:
    with DAG("loop_with_the_hook", schedule=None, on_failure_callback=DataflowFailureNotifier(post)):
        body_with_the_hook.loop(max_iterations=2)
    with DAG("loop", schedule=None, on_failure_callback=DataflowFailureNotifier(post)):
        body.loop(max_iterations=2)
