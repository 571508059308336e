"""Builds the DAG of one case of the matrix. Each case writes a file of its own that calls this."""

import json
import urllib.request
from datetime import timedelta
from pathlib import Path

from airflow.providers.common.compat.sdk import DAG, task

from dataflow_provider.notifications import DataflowFailureNotifier
from dataflow_provider.operators import DataflowDeployStreamingJobOperator, DataflowLaunchFlexTemplateOperator
from tests.support.versions import EmptyOperator


def post(context):
    body = json.dumps(context["dataflow"].summary).encode()
    urllib.request.urlopen(context["dag_run"].conf["webhook"], body, timeout=10).close()


@task(retries=0)
def extract(dag_run=None):
    """The arguments of each piece of work. It fails once its file is gone."""
    return json.loads(Path(dag_run.conf["work"]).read_text())


def build(dag_id, *, is_deploy, shape="alone", version=1, dagrun_timeout=None, **arguments):
    """`extract >> launch >> report`. `shape` is one of: alone, after_extract, mapped, removed."""
    operator = DataflowDeployStreamingJobOperator if is_deploy else DataflowLaunchFlexTemplateOperator
    arguments |= {"stable_for": 0} if is_deploy else {"wait": True}
    arguments |= {
        "task_id": "launch",
        "dataflow_conn_id": dag_id,
        "template_spec_path": f"gs://shop/{version}.json",
        "retries": 3,
        "retry_delay": timedelta(),
    }
    limit = dagrun_timeout and timedelta(seconds=dagrun_timeout)
    with DAG(dag_id, schedule=None, dagrun_timeout=limit, on_failure_callback=DataflowFailureNotifier(post)) as dag:
        report = EmptyOperator(task_id="report")
        # With a new name each time, Dataflow itself would let two jobs of a launch run at once.
        name = "orders-a" if is_deploy else "sales-{{ macros.datetime.now().strftime('%H%M%S-%f') }}"
        if shape == "mapped":
            operator.partial(**arguments).expand_kwargs(extract()) >> report
        elif shape == "after_extract":
            item = "{{ ti.xcom_pull('extract')[0].parameters.item }}"
            extract() >> operator(job_name=name, parameters={"item": item}, **arguments) >> report
        elif shape == "alone":
            operator(job_name=name, parameters={"item": "a"}, **arguments) >> report
    return dag
