"""Load, in the processes that Airflow forks for tasks and parses, what each fork would spend half a second on.

The demo's tests run without this, so they show that a task loads all that it needs.
"""

import importlib
import sys

MODULES = [
    *("tests.support.versions", "airflow.providers.standard.decorators.python", "airflow.sdk.definitions.decorators"),
    *(f"dataflow_provider.{name}" for name in ("sensors", "notifications", "alerts.callback", "triggers")),
    *(f"dataflow_provider.{name}" for name in ("launch.run", "deploy.run", "jobs.poll")),
]

if {"scheduler", "dag-processor"} & set(sys.argv):
    import httpx

    from dataflow_provider.api.network import open_client
    from dataflow_provider.core.record import Record
    from dataflow_provider.runtime.compat import AIRFLOW

    for name in MODULES:
        if AIRFLOW >= (3, 0) or not name.startswith("airflow."):
            importlib.import_module(name)
    for record in Record.__subclasses__():
        record.model_rebuild()
    open_client(httpx.AsyncClient, "http://127.0.0.1")
