"""As `compat.py`, for what the test kit changes about `dag.test()`."""

import atexit
import functools
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.core.times import EPOCH
from dataflow_provider.runtime.compat import AIRFLOW


@functools.cache
def mend_dag_test() -> None:
    """Work around what makes `dag.test()` fail inside Airflow, or leak from one run into the next."""
    if AIRFLOW < (3, 0):
        # It deletes an earlier run of the same date, which refers to the table of users.
        importlib.import_module("airflow.providers.fab.auth_manager.models")
    elif AIRFLOW < (3, 3):
        from airflow.sdk.execution_time import supervisor

        # As 3.3 does. Or the API that a task talks to can be garbage collected under it.
        supervisor.in_process_api_server = functools.cache(supervisor.in_process_api_server)
    elif AIRFLOW >= (3, 4):
        atexit.register(_drop_async_connections)
    test = DAG.test

    @functools.wraps(test)
    def test_and_restore_params(dag: Any, *arguments: Any, **named: Any) -> Any:
        # Airflow writes a run's `conf` into the DAG's own params, as if each run had parsed the DAG anew.
        owners = (each.params for each in (dag, *dag.tasks) if hasattr(each.params, "get_param"))
        before = [(param, param.value) for params in owners for param in map(params.get_param, params)]
        try:
            return test(dag, *arguments, **named)
        finally:
            for param, value in before:
                param.value = value

    DAG.test = test_and_restore_params  # type: ignore[method-assign,assignment]


def _drop_async_connections() -> None:
    """Or Airflow tries to close them at exit, with no event loop, and prints tracebacks."""
    from airflow import settings

    if settings.async_engine:
        settings.async_engine.sync_engine.dispose(close=False)


@contextmanager
def without_retry_delays() -> Iterator[None]:
    """`dag.test()` waits out a task's `retry_delay`."""
    from airflow.models.taskinstance import TaskInstance

    with mock.patch.object(TaskInstance, "next_retry_datetime", return_value=EPOCH):
        yield
