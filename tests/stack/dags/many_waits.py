from airflow.providers.common.compat.sdk import DAG, task

from dataflow_provider.sensors import DataflowJobSensor

with DAG("many_waits", schedule=None):

    @task
    def job_ids(dag_run=None):
        return dag_run.conf["job_ids"]

    DataflowJobSensor.partial(task_id="wait", dataflow_conn_id="many_waits", poll_interval=1).expand(job_id=job_ids())
