"""The nightly backfill example, with retries enough for many kills."""

from datetime import datetime, timedelta, timezone

from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator

# On odd days no two renderings give the same name, so Dataflow's refusal of a taken name protects nothing.
CLOCK = "{% if logical_date.day is odd %}-{{ macros.datetime.now().strftime('%H%M%S%f') }}{% endif %}"

with DAG(
    "chaos_backfill",
    schedule="@daily",
    start_date=datetime(2024, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    end_date=datetime(2024, 12, 31, tzinfo=timezone.utc),
):
    DataflowLaunchFlexTemplateOperator(
        task_id="report",
        job_name="report-{{ ds }}" + CLOCK,
        template_spec_path="gs://shop/templates/report.json",
        parameters={"day": "{{ ds }}"},
        wait=True,
        poll_interval=1,
        retries=15,
        retry_delay=timedelta(seconds=1),
    )
