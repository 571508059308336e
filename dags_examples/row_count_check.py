"""Publish a report only if the job wrote as many rows as the source says it should."""

from airflow.providers.common.compat.sdk import DAG, task

from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator, DataflowMetricCheckOperator

REPORT = "gs://shop/reports/sales-by-city.csv"


@task
def count_cities():
    return 3  # Ask the source system here.


@task
def publish():
    print(f"{REPORT} is complete.")


with DAG("row_count_check", schedule=None, doc_md=__doc__) as dag:
    load = DataflowLaunchFlexTemplateOperator(
        task_id="load",
        template_spec_path="gs://shop/templates/sales.json",
        parameters={"input": "gs://shop/orders/orders.csv", "output": REPORT},
        wait=True,
        poll_interval=2,
        log_messages="WARNING",
    )
    check = DataflowMetricCheckOperator(
        task_id="check",
        job_id=load.output,
        metric="ElementCount",
        # ElementCount counts what a step emits, so count the step that feeds the sink.
        step="Format",
        equals=count_cities(),
    )
    check >> publish()
