"""Run a Beam Python file that loads a function from Cloud Storage and applies it to each line."""

from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.operators import DataflowLaunchPythonOperator

with DAG("function_from_storage", schedule=None, doc_md=__doc__) as dag:
    DataflowLaunchPythonOperator(
        task_id="shout",
        py_file="gs://shop/pipelines/transform_lines.py",
        parameters={
            "input": "gs://shop/text/greeting.txt",
            "output": "gs://shop/text/shouted.txt",
            "function_path": "gs://shop/functions/shout.py",
            "function_name": "transform",
        },
        temp_location="gs://shop/temp",
        wait=True,
        poll_interval=2,
    )
