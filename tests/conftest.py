"""Fixtures for the whole suite. Nothing here imports Airflow before `isolate` has run."""

from contextlib import nullcontext

import pytest

from tests.support.environment import isolate

isolate()

pytest_plugins = ["dataflow_provider.testing"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run one Airflow stack at a time: all on one worker, and the shared one last, since it stays up."""
    for item in items:
        if item.get_closest_marker("stack"):
            item.add_marker(pytest.mark.xdist_group("stack"))
    items.sort(key=lambda item: "stack" in item.fixturenames)


@pytest.fixture(autouse=True)
def _simulated(request):
    from tests.support.simulation import stopped_clock

    with stopped_clock() if request.node.get_closest_marker("simulated") else nullcontext():
        yield


@pytest.fixture
def quick_waits(request):
    """The provider's own tests keep the real timing, unless they are marked `quick`."""
    from dataflow_provider.testing import shortened_waits

    with shortened_waits() if request.node.get_closest_marker("quick") else nullcontext():
        yield


@pytest.fixture
def clock():
    """`clock.advance(seconds)` and `clock.hurry(dataflow, call)`. A minute passes before each try of a `Task`."""
    from tests.support import clock

    with clock.movable():
        yield clock


@pytest.fixture(params=[pytest.param(False, marks=pytest.mark.kind), True], ids=["kind", "unkind"])
def unkind(request, dataflow, clock):
    """Runs a test under both readings of what is not known about Dataflow."""
    if request.param:
        dataflow.settings.be_unkind()
    return request.param


@pytest.fixture(scope="session")
def airflow_database():
    """Airflow's tables, made once for each process that needs them."""
    from tests.support import dag_runs

    dag_runs.create_database()


@pytest.fixture
def run_dag(airflow_database):
    """``run_dag(dag, **dag_test_kwargs)`` runs any DAG object through the real ``dag.test()``::

        with DAG("sales") as dag:
            DataflowJobSensor(task_id="wait", job_id=job_id)
        wait = run_dag(dag)["wait"]  # or ["wait", 2] for a map index

        wait.state, wait.try_number  # "success", 1
        wait.value, wait.xcoms  # `value` fails the test, with the cause, unless the task succeeded
        wait.errors, wait.error  # the exception of each failed try, and of the last
        wait.deferrals  # each has the trigger's `classpath` and `kwargs`, and its `event` payload
        wait.log  # what its tries, triggers and callbacks logged

    The run itself has ``state``, ``run_id`` and ``tasks``. Retries have no delay unless the task sets
    one. Every test starts with no runs, so tests may share a DAG id.

    ``dag.test()`` runs triggers inline. It drops ``defer(kwargs=)``, ignores the deferral's timeout and
    calls neither ``cleanup`` nor ``on_kill``: test those in tests/stack.
    """
    from tests.support import dag_runs

    yield dag_runs.run_dag
    dag_runs.forget_runs()
