"""The DAG of the parts that run on a real scheduler. SIDE says whose operator it has."""

import os

from airflow.sdk import DAG

TEMPLATE = "gs://shop/sales.json"
NAMES = [f"sales-{number}" for number in range(int(os.environ["LAUNCHES"]))]

with DAG("launches", schedule=None, max_active_tasks=128):
    if os.environ["SIDE"] == "ours":
        from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator

        DataflowLaunchFlexTemplateOperator.partial(
            task_id="launch",
            template_spec_path=TEMPLATE,
            wait=True,
            dataflow_conn_id="{{ dag_run.conf.get('connection', 'dataflow_default') }}",
            poll_interval="{{ dag_run.conf.get('poll_interval', 10) }}",
        ).expand(job_name=NAMES)
    else:
        from airflow.providers.google.cloud.operators import dataflow

        from benchmarks import google_provider

        google_provider.use_endpoint("REST_ENDPOINT")
        dataflow.TemplateJobStartTrigger = google_provider.TemplateJobStartTrigger
        bodies = [{"launchParameter": {"jobName": name, "containerSpecGcsPath": TEMPLATE}} for name in NAMES]
        dataflow.DataflowStartFlexTemplateOperator.partial(
            task_id="launch", location="us-central1", deferrable=True
        ).expand(body=bodies)
