from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.sensors import DataflowJobSensor

with DAG("wait_for_job", schedule=None):
    DataflowJobSensor(task_id="wait", job_id="{{ dag_run.conf.job_id }}", poll_interval=0.25)
