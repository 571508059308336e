"""The DAG processor, which gets no XCom of a task in a loop, still finds the task's job."""

import pytest

from dataflow_provider.emulator import Script
from tests.stack.launches import open_launch
from tests.support.versions import needs_loops
from tests.support.webhook import webhook

pytestmark = [pytest.mark.stack, pytest.mark.side_by_side, needs_loops]


def test_a_dags_alert_has_the_cause_and_the_job_of_the_iteration_that_failed(stack):
    with open_launch(stack) as launch, webhook() as (url, alerts):
        scripts = Script.holds("DONE"), Script.holds("FAILED", errors=["KeyError: 'city'"])
        launch.start(*scripts, dag_id="loop", iteration=2, webhook=url)

        [alert] = launch.until(lambda: alerts, "the alert")

        assert alert.startswith("KeyError: 'city'") and launch.job(1).id in alert and launch.job(0).id not in alert
        assert f"Task: loop.launch, iteration 2, run {launch.id}" in alert
        assert f"/tasks/launch?region_id={launch.task.details()['region_id']}&region_index=2" in alert


def test_a_dags_alert_does_not_blame_the_job_of_an_earlier_try(stack):
    with open_launch(stack) as launch, webhook() as (url, alerts):
        launch.start(Script.fails("KeyError: 'city'"), dag_id="loop_with_the_hook", iteration=1, webhook=url)

        [alert] = launch.until(lambda: alerts, "the alert")

        assert launch.states() == ["FAILED"] and "KeyError" not in alert and "loop_with_the_hook.launch" in alert


def test_the_job_of_an_iteration_whose_last_worker_dies_is_cancelled(stack):
    with open_launch(stack) as launch, webhook() as (url, _):
        scripts = Script.holds("DONE"), Script.holds("RUNNING")
        launch.start(*scripts, dag_id="loop", iteration=2, webhook=url, deferrable=False)
        job = launch.watched_job(1, deferrable=False)

        # With its supervisor, which would otherwise record the failure itself, with no callback.
        worker = stack.worker(launch.task)
        worker.parent().kill()
        worker.kill()

        launch.until(lambda: not job.active, "the job to end")
        assert launch.states() == ["DONE", "CANCELLED"]
