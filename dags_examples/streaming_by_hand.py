"""Drain and relaunch step by step, to change the table while no job writes to it.

Unlike `streaming_deploy`, this validates nothing before the drain, and takes RUNNING as proof of health.
"""

import logging
from datetime import timedelta

from airflow.providers.common.compat.sdk import DAG, task

from dataflow_provider.operators import DataflowLaunchClassicTemplateOperator, DataflowStopJobOperator
from dataflow_provider.sensors import DataflowJobSensor

TEMPLATE = "gs://dataflow-templates-us-central1/2026-09-01-00_RC00/PubSub_Subscription_to_BigQuery"
TABLE = "example-project:shop.orders"


@task
def migrate_table():
    logging.getLogger(__name__).info("No job writes to %s now. Change its schema here.", TABLE)


with DAG(
    "streaming_by_hand",
    schedule=None,
    max_active_runs=1,
    params={"poll_seconds": 10},
    default_args={"poll_interval": "{{ params.poll_seconds }}"},
    doc_md=__doc__,
) as dag:
    drain = DataflowStopJobOperator(
        task_id="drain",
        job_name="orders",
        requested_state="DRAINED",
        missing_ok=True,  # the first release has nothing to drain
        wait=True,
        timeout=timedelta(hours=1),
    )
    launch = DataflowLaunchClassicTemplateOperator(
        task_id="launch",
        job_name="orders",
        template_path=TEMPLATE,
        parameters={"inputSubscription": "projects/example-project/subscriptions/orders", "outputTableSpec": TABLE},
        temp_location="gs://shop/temp",
        max_workers=4,
    )
    running = DataflowJobSensor(task_id="running", job_id=launch.output, timeout=timedelta(minutes=15))
    drain >> migrate_table() >> launch >> running
