"""Launch a Flex Template every night, wait for it without holding a worker, and read its counters."""

from datetime import datetime, timezone

from airflow.providers.common.compat.sdk import DAG, task

from dataflow_provider.operators import DataflowGetJobMetricsOperator, DataflowLaunchFlexTemplateOperator
from dataflow_provider.sensors import DataflowJobSensor

# A run that is triggered by hand may have no logical date, and then `{{ ds }}` is undefined.
DAY = "{{ (dag_run.logical_date or dag_run.run_after) | ds }}"


@task
def count_orders(result):
    return {metric["name"]: metric["value"] for metric in result["metrics"] if metric["namespace"] == "sales"}


with DAG(
    "nightly_sales",
    schedule="@daily",
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    doc_md=__doc__,
) as dag:
    launch = DataflowLaunchFlexTemplateOperator(
        task_id="launch",
        job_name=f"sales-{DAY}",
        template_spec_path="gs://shop/templates/sales.json",
        parameters={"input": "gs://shop/orders/orders.csv", "output": f"gs://shop/reports/sales-{DAY}.csv"},
        max_workers=4,
    )
    wait = DataflowJobSensor(task_id="wait", job_id=launch.output, poll_interval=2)
    read = DataflowGetJobMetricsOperator(task_id="read", job_id=launch.output)
    wait >> read
    count_orders(read.output)
