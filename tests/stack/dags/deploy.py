from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.operators import DataflowDeployStreamingJobOperator

with DAG("deploy", schedule=None):
    DataflowDeployStreamingJobOperator(
        task_id="deploy",
        job_name="{{ dag_run.conf.job_name }}",
        template_spec_path="gs://shop/orders.json",
        stable_for=1,
        poll_interval=1,
    )
