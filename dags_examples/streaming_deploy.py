"""Release a streaming job in one task: validate the new launch, drain the old job, launch, wait until it is stable.

Pub/Sub keeps the messages while no job runs. For a quick try, trigger it with a small `stable_seconds`.
"""

from datetime import timedelta

from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.operators import DataflowDeployStreamingJobOperator

# A dated version, because Google changes what is under `latest`.
TEMPLATE = "gs://dataflow-templates-us-central1/2026-09-01-00_RC00/PubSub_Subscription_to_BigQuery"

with DAG(
    "streaming_deploy",
    schedule=None,
    max_active_runs=1,
    params={"stable_seconds": 300, "poll_seconds": 10},
    doc_md=__doc__,
) as dag:
    DataflowDeployStreamingJobOperator(
        task_id="deploy",
        job_name="orders",
        template_path=TEMPLATE,
        parameters={
            "inputSubscription": "projects/example-project/subscriptions/orders",
            "outputTableSpec": "example-project:shop.orders",
        },
        temp_location="gs://shop/temp",
        max_workers=4,
        strategy="drain",
        stable_for="{{ params.stable_seconds }}",
        poll_interval="{{ params.poll_seconds }}",
        timeout=timedelta(hours=1),
        retries=2,
    )
