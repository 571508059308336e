"""One real Airflow and one emulator, shared by every test here. Mark each ``stack``.

DAGs live in ``dags/``. A test gives its jobs names of its own, through the run's ``conf``.
"""

from pathlib import Path

import pytest

from dataflow_provider.demo.stack import AirflowStack
from dataflow_provider.emulator import Emulator


@pytest.fixture(scope="session")
def dataflow(tmp_path_factory):
    with Emulator(tmp_path_factory.mktemp("gs")) as emulator:
        yield emulator


@pytest.fixture(scope="session")
def stack(dataflow):
    env = {"AIRFLOW_CONN_DATAFLOW_DEFAULT": dataflow.connection()}
    with AirflowStack(Path(__file__).with_name("dags"), env=env) as airflow:
        yield airflow
