"""One case of each action. `make chaos` plays every action in every phase."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.stack import matrix

pytestmark = pytest.mark.stack

AT_ONCE = 8
PHASES = {
    "pause_and_unpause": "draining",
    "clear_alone": "queued",
    "clear_with_downstream": "waiting_for_room",
    "mark_failed": "draining",
    "mark_the_run_failed": "queued",
    "dagrun_timeout": "draining",
}


@pytest.fixture(scope="module")
def results(request, stack):
    """Starts the cases whose tests were selected. They mostly wait, so they run side by side."""
    selected = [item for item in request.session.items if item.path == request.path]
    names = [item.callspec.params["name"] for item in selected]
    threads = ThreadPoolExecutor(AT_ONCE)
    yield {name: threads.submit(matrix.play, stack, name, PHASES.get(name, "running"), unkind=True) for name in names}
    threads.shutdown(wait=False, cancel_futures=True)


@pytest.mark.parametrize("name", matrix.ACTIONS)
def test_action(results, name):
    results[name].result()
