"""One measured process: what a worker pays for Dataflow, from the import to the deferral of a Flex launch."""

import json
import sys
import time
from datetime import datetime, timezone
from types import SimpleNamespace

# A worker has these before it reads the DAG.
import airflow.sdk.execution_time.supervisor
import airflow.sdk.execution_time.task_runner  # noqa: F401
from airflow.sdk import DAG, BaseHook, BaseOperator, Variable
from airflow.sdk.exceptions import TaskDeferred

from benchmarks.measured import collect_as_airflow_does

TEMPLATE = "gs://shop/sales.json"


def ours(name):
    from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator

    return DataflowLaunchFlexTemplateOperator(task_id="launch", template_spec_path=TEMPLATE, job_name=name, wait=True)


def drop_in(name):
    from dataflow_provider.drop_in import DataflowStartFlexTemplateOperator

    return _with_a_body(DataflowStartFlexTemplateOperator, name)


def theirs(name):
    from airflow.providers.google.cloud.operators.dataflow import DataflowStartFlexTemplateOperator

    from benchmarks import google_provider

    google_provider.use_endpoint("REST_ENDPOINT")
    return _with_a_body(DataflowStartFlexTemplateOperator, name)


def _with_a_body(operator, name):
    body = {"launchParameter": {"jobName": name, "containerSpecGcsPath": TEMPLATE}}
    return operator(task_id="launch", body=body, location="us-central1", deferrable=True)


def context_of(task):
    """Calls to Airflow are left out on both sides. The end-to-end part has them."""
    now, ignore = datetime.now(timezone.utc), lambda *_, **__: None
    key = {"dag_id": "dag", "task_id": "launch", "run_id": "run", "map_index": -1}
    ti = SimpleNamespace(**key, task=task, try_number=1, max_tries=0, start_date=now, xcom_push=ignore)
    variables = {"dataflow_deployment_id": "benchmark"}
    Variable.get, Variable.set = variables.get, lambda key, value, **_: variables.update({key: value})
    store = SimpleNamespace(get=ignore, set=ignore)
    return {"ti": ti, "task": task, "dag_run": SimpleNamespace(start_date=now), "task_state_store": store}


if __name__ == "__main__":
    collect_as_airflow_does()
    with DAG("dag"):
        # Any task pays for these.
        BaseOperator(task_id="first")
        BaseHook.get_connection("dataflow_default").extra_dejson  # noqa: B018
        began = time.process_time()
        operator = {"ours": ours, "drop_in": drop_in, "theirs": theirs}[sys.argv[1]](f"sales-{time.time_ns()}")
    try:
        operator.execute(context_of(operator))
    except TaskDeferred:
        print(json.dumps({"cpu": time.process_time() - began}))
