"""What becomes of a drop-in launch's job when the task is ended from outside."""

import threading
from datetime import timedelta

import pytest

from dataflow_provider.emulator import Script, Step, Stop
from tests.drop_in.support import TEMPLATE, flex, states

pytestmark = pytest.mark.airflow


def waiting(dataflow, *, streaming, **arguments):
    stops = {"drain": Stop.never(), "cancel": Stop.never()}
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING", streaming, **stops), Script.holds("DONE"))
    return flex(**{"wait_until_finished": True, "deferrable": True} | arguments)


@pytest.mark.parametrize("state", ["failed", "success", "skipped", None])
@pytest.mark.parametrize(
    ("streaming", "arguments", "becomes"),
    [
        (False, {"drain_pipeline": True}, "CANCELLING"),
        (True, {}, "CANCELLING"),
        (True, {"drain_pipeline": True}, "DRAINING"),
        (False, {"cancel_on_kill": False}, "RUNNING"),
        (True, {"cancel_on_kill": False}, "RUNNING"),
    ],
)
def test_a_users_kill_of_a_deferred_task(dataflow, streaming, arguments, becomes, state):
    (task := waiting(dataflow, streaming=streaming, **arguments)).start()

    task.kill_trigger(state)

    assert states(dataflow) == [becomes]
    assert bool(task.this_try.lines(f"Job {dataflow.jobs[0].name} ({dataflow.jobs[0].id}) is being")) == (
        becomes != "RUNNING"
    )


@pytest.mark.parametrize("state", ["deferred", "running", ConnectionError()], ids=str)
def test_a_failover_stops_nothing(dataflow, state):
    (task := waiting(dataflow, streaming=True)).start()

    task.kill_trigger(state)

    assert states(dataflow) == ["RUNNING"]


def test_a_batch_job_is_cancelled_though_airflow_refuses_the_trigger_of_a_cleared_try_its_xcoms(dataflow):
    (task := waiting(dataflow, streaming=False)).start()
    task.clear()

    task.kill_trigger("failed")

    assert states(dataflow) == ["CANCELLING"]


@pytest.mark.parametrize("state", ["success", "failed"])
def test_a_stalled_triggerer_that_wakes_after_the_task_has_ended_by_itself_stops_nothing(dataflow, state):
    dataflow.add_template(TEMPLATE, Script(["PENDING", "RUNNING"], streaming=True))
    (task := flex(deferrable=True)).start()
    if state == "failed":
        dataflow.fail("get", 400)
    assert bool(task.finish().error) == (state == "failed")

    task.kill_trigger(state)

    assert not dataflow.calls("stop")


@pytest.mark.parametrize(
    ("state", "becomes"), [("failed", "DRAINED"), ("restarting", "DRAINED"), ("running", "RUNNING")]
)
def test_a_worker_tells_a_users_kill_from_an_eviction(dataflow, state, becomes):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING", True, drain=Stop(polls=3)))
    task = flex(wait_until_finished=True, drain_pipeline=True)
    seen = []

    def kill():
        task.signal_worker(state)
        seen.extend(states(dataflow))
        dataflow.jobs[0].set_state("DONE")

    killer = threading.Thread(target=kill)
    dataflow.after("get", lambda _: killer.start(), skip=1)
    task.run()
    killer.join()

    # The worker has waited for the drain's end, as `cancel_timeout` allows.
    assert seen == [becomes]


@pytest.mark.parametrize(("streaming", "becomes"), [(False, "CANCELLING"), (True, "RUNNING")])
def test_a_lost_worker_with_no_retry_left_has_only_a_batch_job_cancelled(dataflow, streaming, becomes):
    (task := waiting(dataflow, streaming=streaming)).start()

    task.call_failure_callbacks()

    assert states(dataflow) == [becomes]


@pytest.mark.parametrize(("cancel_on_kill", "becomes"), [(True, "DRAINING"), (False, "RUNNING")])
def test_execution_timeout_is_a_kill(dataflow, clock, cancel_on_kill, becomes):
    limit = timedelta(hours=1)
    clock.hurry(dataflow, "get", 900)
    task = waiting(
        dataflow, streaming=True, drain_pipeline=True, execution_timeout=limit, cancel_on_kill=cancel_on_kill
    )

    assert "execution_timeout" in str(task.run().error) and states(dataflow) == [becomes]


def test_a_drain_waits_for_a_queued_job_to_show_its_type(dataflow, unkind):
    dataflow.add_template(TEMPLATE, Script([Step("QUEUED", polls=3), "PENDING", "RUNNING"], streaming=True))
    (task := flex(deferrable=True, drain_pipeline=True)).start()

    task.kill_trigger("failed")

    assert [stop.body["requestedState"] for stop in dataflow.calls("stop")] == ["JOB_STATE_DRAINED"]


def test_the_try_after_a_clear_drains_the_stream_that_was_still_waited_for(dataflow, unkind):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING", True), Script.holds("DONE"))
    (task := flex(deferrable=True, wait_until_finished=True, drain_pipeline=True)).start()
    task.clear()

    assert task.run().value and states(dataflow) == ["DRAINED", "DONE"]


def test_clearing_a_launch_that_has_succeeded_neither_stops_nor_doubles_its_stream(dataflow, unkind):
    dataflow.add_template(TEMPLATE, Script.streams())
    (task := flex()).run()
    task.clear()

    assert "was left running" in str(task.run().error) and states(dataflow) == ["RUNNING"]


def test_without_cancel_on_kill_the_try_after_a_clear_waits_for_the_earlier_job(dataflow):
    dataflow.add_template(TEMPLATE, Script([Step("RUNNING", polls=8), "DONE"]))
    (task := flex(deferrable=True, cancel_on_kill=False)).start()
    task.clear()
    active = []
    dataflow.before("launch", lambda _: active.extend(job for job in dataflow.jobs if job.active))

    assert task.run().value and states(dataflow) == ["DONE", "DONE"] and not active
