"""One real Airflow and one emulator, shared by every test here. Mark each ``stack``.

DAGs live in ``dags/``. A test gives its jobs names of its own, through the run's ``conf``. One that
injects faults takes a ``Launch``, which has an emulator to itself.
"""

import pytest

from dataflow_provider.emulator import Emulator
from tests.stack.quick_airflow import quick_airflow


@pytest.fixture(scope="session")
def dataflow(tmp_path_factory):
    with Emulator(tmp_path_factory.mktemp("gs")) as emulator:
        yield emulator


@pytest.fixture(scope="session")
def stack(dataflow):
    with quick_airflow({"AIRFLOW_CONN_DATAFLOW_DEFAULT": dataflow.connection()}) as airflow:
        yield airflow
