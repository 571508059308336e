"""Cut the suite off from the developer's Airflow, Google account and network."""

import atexit
import gc
import os
import secrets
import shutil
import sys
import tempfile
from pathlib import Path

from tests.support.offline import network_guard

_SUPPORT = Path(__file__).parent
_AMBIENT = ("AIRFLOW", "GOOGLE_", "GCLOUD_", "GCE_", "CLOUDSDK_")


def isolate():
    """Give this process a temporary Airflow home. Airflow reads its settings once, when it is imported."""
    assert "airflow" not in sys.modules, "Airflow was imported before the tests could give it a home"
    home = Path(tempfile.mkdtemp(prefix="dataflow-tests-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)

    for name in list(os.environ):
        # A proxy on loopback would carry requests past the guard.
        if name.startswith(_AMBIENT) or name.lower().endswith("_proxy"):
            del os.environ[name]
    python_path = [str(_SUPPORT / "offline"), os.environ.get("PYTHONPATH")]
    os.environ.update(
        AIRFLOW_HOME=str(home),
        AIRFLOW__API_AUTH__JWT_SECRET=secrets.token_hex(32),  # `dag.test()` on 3.2 needs one
        AIRFLOW__CORE__DAGS_FOLDER=str(_SUPPORT / "dags"),
        AIRFLOW__CORE__LOAD_EXAMPLES="False",
        AIRFLOW__CORE__HOSTNAME_CALLABLE="socket.gethostname",
        AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY="0",
        AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL="0",
        AIRFLOW__DATABASE__LOAD_DEFAULT_CONNECTIONS="False",  # or Airflow 2 masks the word "password"
        CLOUDSDK_CONFIG=str(home / "gcloud"),  # where google-auth looks for a gcloud login
        NO_GCE_CHECK="true",
        PYTHONPATH=os.pathsep.join(filter(None, python_path)),
    )
    network_guard.install()
    gc.set_threshold(50_000)  # as sitecustomize.py does
