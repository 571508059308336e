"""The Airflow of the stack tests and of the matrix."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from dataflow_provider.demo import airflow2
from dataflow_provider.demo.stack import AirflowStack

# Airflow notices a user's act, a lost triggerer or a new file in seconds. Waits that block need a worker each.
QUICK = {
    "AIRFLOW__CORE__PARALLELISM": "10",
    "AIRFLOW__CORE__PLUGINS_FOLDER": str(Path(__file__).with_name("plugins")),
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.5",
    "AIRFLOW__CORE__KILLED_TASK_CLEANUP_TIME": "10",
    "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "2",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_SEC": "2",
    "AIRFLOW__SCHEDULER__JOB_HEARTBEAT_SEC": "2",
    "AIRFLOW__TRIGGERER__JOB_HEARTBEAT_SEC": "1",
    "AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "6",
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "2",
    "AIRFLOW__DAG_PROCESSOR__BUNDLE_REFRESH_CHECK_INTERVAL": "2",
    "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
    "AIRFLOW__CORE__MIN_SERIALIZED_DAG_FETCH_INTERVAL": "1",
}
QUICK_ON_2 = {"AIRFLOW__SCHEDULER__DAG_DIR_LIST_INTERVAL": "2"}


@contextmanager
def quick_airflow(env=None, **options):
    """Its DAGs are a copy of `dags/`, to which a test may add files."""
    with tempfile.TemporaryDirectory(prefix="dags-") as folder:
        dags = shutil.copytree(Path(__file__).with_name("dags"), Path(folder, "dags"))
        settings = QUICK | (QUICK_ON_2 if airflow2.IS_INSTALLED else {}) | (env or {})
        with AirflowStack(dags, env=settings, **options) as stack:
            yield stack
