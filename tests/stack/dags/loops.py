"""A launch in a loop, with no retries. Its alert and its cancel run in the DAG processor."""

from airflow.providers.common.compat.sdk import DAG, task_group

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


if HAS_LOOPS:
    with DAG("loop", schedule=None, on_failure_callback=DataflowFailureNotifier(post)):
        body.loop(max_iterations=2)
