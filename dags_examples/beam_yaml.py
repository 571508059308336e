"""Launch a pipeline that is written in Beam YAML. `variables` fill in the placeholders in its text."""

from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.operators import DataflowLaunchYamlOperator

with DAG("beam_yaml", schedule=None, doc_md=__doc__) as dag:
    DataflowLaunchYamlOperator(
        task_id="sales",
        job_name="sales-yaml",
        yaml_file="gs://shop/yaml/sales.yaml",
        variables={"input": "gs://shop/orders/orders.csv", "output": "gs://shop/reports/yaml.csv"},
        wait=True,
        poll_interval=2,
    )
