"""Keep a streaming job running. Every 15 minutes, launch it if it has ended, or replace it if its settings changed.

To release, change the version in the template's path. To stop the job for good, pause this DAG first.
"""

from datetime import datetime, timedelta, timezone

from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.operators import DataflowDeployStreamingJobOperator

with DAG(
    "streaming_keep_alive",
    schedule="*/15 * * * *",
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    max_active_runs=1,
    params={"stable_seconds": 300, "poll_seconds": 10},
    doc_md=__doc__,
) as dag:
    DataflowDeployStreamingJobOperator(
        task_id="keep_alive",
        job_name="clicks",
        template_spec_path="gs://shop/templates/clicks-1.4.json",
        parameters={"subscription": "projects/example-project/subscriptions/clicks"},
        max_workers=4,
        skip_if_unchanged=True,
        stable_for="{{ params.stable_seconds }}",
        poll_interval="{{ params.poll_seconds }}",
        timeout=timedelta(hours=1),
    )
