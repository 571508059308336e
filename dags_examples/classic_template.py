"""Run a classic template. It is the pipeline of `function_from_storage`, staged beforehand."""

from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.operators import DataflowLaunchClassicTemplateOperator

with DAG("classic_template", schedule=None, doc_md=__doc__) as dag:
    DataflowLaunchClassicTemplateOperator(
        task_id="shout",
        template_path="gs://shop/templates/transform_lines",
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
