"""These take the triggerer away. It is slow to start, so they share one kill and one stall."""

from datetime import timedelta

import pytest

from dataflow_provider.emulator import Script
from tests.stack import matrix
from tests.stack.launches import open_launch
from tests.support.versions import AIRFLOW

pytestmark = pytest.mark.stack

TIMEOUT = timedelta(seconds=15)


@pytest.mark.side_by_side("kill")
def test_a_killed_triggerer_leaves_jobs_alone_and_restarts_no_deadline(stack, together):
    with (
        open_launch(stack) as patient,
        open_launch(stack) as hurried,
        open_launch(stack) as drop_in,
    ):
        drop_in.start(Script.holds("RUNNING", streaming=True), dag_id="drop_in")
        patient.start(Script.holds("RUNNING"))
        job, stream = patient.watched_job(), drop_in.watched_job()
        together()
        hurried.start(Script.holds("RUNNING"), timeout=TIMEOUT.total_seconds())
        late_job = hurried.watched_job()

        together(lambda: stack.kill("triggerer"))
        together(lambda: stack.start("triggerer"))
        patient.until_polled(job)
        job.set_state("DONE")
        drop_in.until_polled(stream)

        # A drop-in's stream outlives the triggerer, but not a user's kill.
        assert drop_in.stops() == set()
        drop_in.task.mark("success")
        drop_in.until(lambda: drop_in.states() == ["DRAINED"], "the drain")
        assert patient.end_state() == "success"
        assert (patient.states(), patient.stops()) == (["DONE"], set())
        assert hurried.end_state() == "failed"
        assert hurried.stops() == {late_job.id}
        # A clock that began again would poll on, once a second, long after the deadline.
        deadline, cancelled = late_job.created + TIMEOUT, hurried.dataflow.calls("stop")[0].time
        assert len([poll for poll in hurried.dataflow.calls("get") if deadline < poll.time < cancelled]) <= 4


@pytest.mark.side_by_side("stall")
def test_a_stalled_triggerer_that_wakes_leaves_the_job_to_its_successor(stack, together):
    with open_launch(stack) as launch:
        launch.start(Script.holds("RUNNING"))
        job = launch.watched_job()

        try:
            together(lambda: matrix.stall(stack))
            launch.until_polled(job)
            together(lambda: matrix.wake(stack))
        finally:
            matrix.wake(stack)
        if AIRFLOW >= (3, 4):
            # It tells a move from a kill by itself, and does not ask the trigger.
            launch.until(lambda: "without on_kill" in (stack.home / "triggerer.log").read_text(), "the release")
        else:
            launch.until_logged("the task is deferred, so it left the job alone")
        job.set_state("DONE")

        assert launch.end_state() == "success"
        assert (launch.states(), launch.stops()) == (["DONE"], set())
        together(lambda: stack.kill("successor"))


@pytest.mark.side_by_side("stall")
def test_a_stalled_triggerer_that_wakes_after_a_clear_leaves_the_new_job_alone(stack, together):
    matrix.stall_the_triggerer(stack, ["running"], unkind=True, together=together)
