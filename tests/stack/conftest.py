"""One real Airflow and one emulator, shared by every test here. Mark each ``stack``.

DAGs live in ``dags/``. A test gives its jobs names of its own, through the run's ``conf``. One that
injects faults takes a ``Launch``, which has an emulator to itself.
"""

from pathlib import Path

import pytest

from dataflow_provider.demo.stack import AirflowStack
from dataflow_provider.emulator import Emulator

# Airflow notices a user's act, or a lost triggerer, in seconds. Waits that block need a worker each.
QUICK = {
    "AIRFLOW__CORE__PARALLELISM": "10",
    "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "2",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_SEC": "2",
    "AIRFLOW__SCHEDULER__JOB_HEARTBEAT_SEC": "2",
    "AIRFLOW__TRIGGERER__JOB_HEARTBEAT_SEC": "1",
    "AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "6",
}


@pytest.fixture(scope="session")
def dataflow(tmp_path_factory):
    with Emulator(tmp_path_factory.mktemp("gs")) as emulator:
        yield emulator


@pytest.fixture(scope="session")
def stack(dataflow):
    env = {"AIRFLOW_CONN_DATAFLOW_DEFAULT": dataflow.connection(), **QUICK}
    with AirflowStack(Path(__file__).with_name("dags"), env=env) as airflow:
        yield airflow
