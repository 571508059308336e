from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.drop_in import DataflowStartFlexTemplateOperator

with DAG("drop_in", schedule=None, default_args={"gcp_conn_id": "{{ run_id }}", "location": "us-central1"}) as dag:
    DataflowStartFlexTemplateOperator(
        task_id="launch",
        body={"launchParameter": {"jobName": "orders", "containerSpecGcsPath": "gs://shop/sales.json"}},
        wait_until_finished=True,
        drain_pipeline=True,
        deferrable=True,
        poll_sleep=1,
    )
