"""One real Airflow and one emulator, shared by every test here. Mark each ``stack``.

DAGs live in ``dags/``. A test gives its jobs names of its own, through the run's ``conf``. One that
injects faults takes a ``Launch``, which has an emulator to itself.

These tests mostly wait. So those with the same ``side_by_side`` marker run in threads, and each then only reports its
outcome. They take no fixtures but ``stack``, ``dataflow`` and ``together``.
"""

import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dataflow_provider.emulator import Emulator
from tests.stack.quick_airflow import quick_airflow

AT_ONCE = 14
_outcomes = {}


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not (marker := pyfuncitem.get_closest_marker("side_by_side")):
        return None
    if pyfuncitem not in _outcomes:
        items = [item for item in pyfuncitem.session.items if item.get_closest_marker("side_by_side") == marker]
        _start([item for item in items if not _is_skipped(item)], pyfuncitem)
    _outcomes[pyfuncitem].result()
    return True


def _is_skipped(item):
    return any(mark.args[0] for mark in item.iter_markers("skipif"))


def _start(items, first):
    threads, meeting = ThreadPoolExecutor(AT_ONCE), threading.Barrier(len(items), timeout=180)

    def together(action=lambda: None):
        if meeting.wait() == 0:
            action()
        meeting.wait()

    for item in items:
        given = first.funcargs | {"together": together} | (item.callspec.params if hasattr(item, "callspec") else {})
        arguments = {name: given[name] for name in inspect.signature(item.function).parameters}
        _outcomes[item] = threads.submit(item.function, **arguments)
        _outcomes[item].add_done_callback(
            lambda outcome: outcome.cancelled() or not outcome.exception() or meeting.abort()
        )
    first.session.addfinalizer(lambda: threads.shutdown(wait=False, cancel_futures=True))


@pytest.fixture
def together():
    """`together(action)` waits until every test of its `side_by_side` marker has come that far, and acts once."""


@pytest.fixture(scope="session")
def dataflow(tmp_path_factory):
    with Emulator(tmp_path_factory.mktemp("gs")) as emulator:
        yield emulator


@pytest.fixture(scope="session")
def stack(dataflow):
    with quick_airflow({"AIRFLOW_CONN_DATAFLOW_DEFAULT": dataflow.connection()}) as airflow:
        yield airflow
