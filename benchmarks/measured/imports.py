"""One measured process: what a DAG parse pays for Dataflow, on top of Airflow itself."""

import json
import sys
import time

from airflow.sdk import DAG, BaseOperator

from benchmarks.measured import collect_as_airflow_does


def ours():
    from dataflow_provider import notifications, operators, sensors  # noqa: F401

    sensors.DataflowJobSensor(task_id="wait", job_name="sales")


def drop_in():
    from dataflow_provider import drop_in

    drop_in.DataflowJobStatusSensor(task_id="wait", job_id="sales", expected_statuses="JOB_STATE_DONE")


def theirs():
    from airflow.providers.google.cloud.operators import dataflow as operators  # noqa: F401
    from airflow.providers.google.cloud.sensors import dataflow as sensors

    sensors.DataflowJobStatusSensor(task_id="wait", job_id="sales", expected_statuses="JOB_STATE_DONE")


if __name__ == "__main__":
    collect_as_airflow_does()
    with DAG("parsed"):
        # Any DAG pays for its first task.
        BaseOperator(task_id="first")
        loaded, began = set(sys.modules), time.process_time()
        {"ours": ours, "drop_in": drop_in, "theirs": theirs}[sys.argv[1]]()
        cpu = time.process_time() - began
    google = [name for name in sys.modules.keys() - loaded if name.startswith(("google", "grpc", "apache_beam"))]
    print(json.dumps({"cpu": cpu, "google": len(google)}))
