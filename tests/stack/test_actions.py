"""One case of each action. `make chaos` plays every action in every phase."""

import pytest

from tests.stack import matrix

pytestmark = [pytest.mark.stack, pytest.mark.side_by_side]

PHASES = {
    "pause_and_unpause": "draining",
    "clear_alone": "queued",
    "clear_with_downstream": "waiting_for_room",
    "mark_failed": "draining",
    "mark_the_run_failed": "queued",
    "dagrun_timeout": "draining",
    "clear_the_iteration": "blocking",
}


@pytest.mark.parametrize("name", matrix.ACTIONS)
def test_action(stack, name):
    matrix.play(stack, name, PHASES.get(name, "running"), unkind=True)


def test_the_alert_tells_of_a_stream_that_a_cleared_deploy_has_left_down(stack):
    matrix.play(stack, "clear_with_an_upstream_that_then_fails", "draining", unkind=True)
