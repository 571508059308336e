"""A real Airflow that has the DAG `launches`."""

import os
from pathlib import Path

from dataflow_provider.demo.stack import AirflowStack

HERE = Path(__file__).parent


def airflow_with(side, launches, environment):
    python_path = os.pathsep.join([str(HERE.parent), os.environ["PYTHONPATH"]])
    return AirflowStack(
        HERE / "dags", env=environment | {"SIDE": side, "LAUNCHES": str(launches), "PYTHONPATH": python_path}
    )


def tasks_in(run, state):
    return run.api.call("GET", f"{run.path}/taskInstances", state=state, limit=1)["total_entries"]
