"""One job for each day, fit for a backfill:

    airflow backfill create --dag-id nightly_backfill --from-date 2026-01-01 --to-date 2026-03-01

Days that do not fit Dataflow's quota of concurrent jobs wait in date order, with no worker and no retry spent. A
retry takes up the day's job if that is active or DONE, and launches anew only if it FAILED.
"""

from datetime import datetime, timedelta, timezone

from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator

DAY = "{{ (dag_run.logical_date or dag_run.run_after) | ds }}"

with DAG(
    "nightly_backfill",
    schedule="@daily",
    start_date=datetime(2026, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    doc_md=__doc__,
) as dag:
    DataflowLaunchFlexTemplateOperator(
        task_id="report",
        job_name=f"daily-report-{DAY}",
        template_spec_path="gs://shop/templates/sales.json",
        parameters={"input": "gs://shop/orders/orders.csv", "output": f"gs://shop/reports/daily-{DAY}.csv"},
        wait=True,
        poll_interval=2,
        timeout=timedelta(hours=6),
        retries=3,
    )
