"""A nightly report, with retries enough for many kills: from a template on weekdays, and a Python file at weekends."""

from datetime import datetime, timedelta, timezone
from pathlib import Path

from airflow.providers.common.compat.sdk import DAG

from dataflow_provider import demo
from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator, DataflowLaunchPythonOperator

# On odd days no two renderings give the same name, so Dataflow's refusal of a taken name protects nothing.
CLOCK = "{% if logical_date.day is odd %}-at-{{ macros.datetime.now().strftime('%H%M%S%f') }}{% endif %}"
YEAR = {
    "start_date": datetime(2024, 1, 1, tzinfo=timezone.utc),
    "end_date": datetime(2024, 12, 31, tzinfo=timezone.utc),
    "catchup": False,
}
REPORT = {
    "task_id": "report",
    "job_name": "report-{{ ds }}" + CLOCK,
    "wait": True,
    "poll_interval": 1,
    "retries": 15,
    "retry_delay": timedelta(seconds=1),
}

with DAG("weekdays", schedule="0 0 * * 1-5", **YEAR):
    DataflowLaunchFlexTemplateOperator(
        template_spec_path="gs://shop/templates/report.json", parameters={"day": "{{ ds }}"}, **REPORT
    )

with DAG("weekends", schedule="0 0 * * 0,6", **YEAR):
    DataflowLaunchPythonOperator(
        py_file=str(Path(demo.__file__).with_name("pipelines") / "sales.py"),
        parameters={"input": "gs://shop/orders/orders.csv", "output": "gs://shop/reports/{{ ds }}.csv"},
        temp_location="gs://shop/temp",
        **REPORT,
    )
