"""A waiting launch's batch job lives only while a try wants it."""

import itertools
import threading
import time
from contextlib import suppress
from datetime import timedelta

import pytest

from dataflow_provider.core.times import now
from dataflow_provider.emulator import Script, Step, Stop
from tests.launch.support import AT_ONCE, die_launching, states
from tests.support.triggerer import FiredFirst

pytestmark = [pytest.mark.slow, pytest.mark.airflow]

deferred_only = pytest.mark.parametrize("deferrable", [True])
RUNS = Script.holds("RUNNING", cancel=Stop.never())


def run_out_the_timeout(task):
    task.this_try.triggers[-1]["wait"]["deadline"] = now().isoformat()


@deferred_only
@pytest.mark.parametrize(
    "state", [None, "removed", "upstream_failed", "skipped", "failed", "restarting", "a new state"]
)
def test_any_state_but_those_that_want_the_job_cancels_it(dataflow, new_task, state):
    task = new_task(RUNS)
    task.start()

    task.kill_trigger(state)

    assert states(dataflow) == ["CANCELLING"] and task.this_try.lines("is being cancelled")


@deferred_only
def test_the_job_is_cancelled_at_whichever_await_the_trigger_is_ended(dataflow, new_task):
    with suppress(FiredFirst):
        for awaits in itertools.count():
            task = new_task(RUNS, job_name=f"sales-{awaits}", log_messages="WARNING")
            task.start()
            run_out_the_timeout(task)
            task.kill_trigger("failed", after_awaits=awaits)
            assert states(dataflow) == ["CANCELLING"] * (awaits + 1)

    assert awaits > 3


@deferred_only
@pytest.mark.parametrize("state", ["deferred", "running", "success", ConnectionError("Airflow is down")], ids=str)
def test_a_try_that_wants_the_job_or_no_answer_leaves_it_alone(dataflow, new_task, state):
    task = new_task(RUNS)
    task.start()

    task.kill_trigger(state)

    assert states(dataflow) == ["RUNNING"] and task.this_try.lines("alone")


@deferred_only
def test_a_trigger_that_moves_to_another_triggerer_leaves_the_job_alone(dataflow, new_task):
    task = new_task(RUNS)
    task.start()

    task.move_trigger()

    assert states(dataflow) == ["RUNNING"]


@deferred_only
def test_a_task_that_is_cleared_and_has_failed_by_the_time_its_trigger_asks_has_its_job_cancelled(dataflow, new_task):
    task = new_task(RUNS)
    task.start()
    task.clear()

    task.kill_trigger("failed")

    assert states(dataflow) == ["CANCELLING"]


@deferred_only
@pytest.mark.parametrize(("then", "end"), [("running", "RUNNING"), ("failed", "CANCELLING")])
@pytest.mark.parametrize("first", ["scheduled", "up_for_reschedule"])
def test_a_try_that_is_on_its_way_keeps_the_job_unless_it_is_called_off(dataflow, new_task, first, then, end):
    task = new_task(RUNS)
    task.start()

    task.kill_trigger(first, then)

    assert states(dataflow) == [end]


@deferred_only
def test_a_launch_that_does_not_wait_cancels_nothing_when_it_ends(dataflow, new_task):
    dataflow.fail("launch", reset=True, carry_out=True)
    task = new_task(RUNS, wait=False)
    task.start()

    task.kill_trigger(None)

    assert states(dataflow) == ["RUNNING"]


@deferred_only
def test_the_trigger_itself_cancels_the_job_at_the_timeout(dataflow, new_task):
    task = new_task(Script([Step("PENDING", polls=4), "RUNNING"], cancel=Stop.never()), timeout=3600)
    task.start()
    run_out_the_timeout(task)

    event = task.fire()

    assert states(dataflow) == ["CANCELLING"]
    result = task.work("resume", event=event)
    assert result.is_final and "is being cancelled" in str(result.error) and len(result.triggers) == 1


@deferred_only
@pytest.mark.parametrize("meanwhile", ["marked successful", "taken up by a retry"])
def test_a_stalled_trigger_that_wakes_past_its_deadline_cancels_no_wanted_job(dataflow, new_task, meanwhile):
    task = new_task(RUNS, execution_timeout=timedelta(hours=1))
    task.start()
    run_out_the_timeout(task)
    if meanwhile == "marked successful":
        task.mark("success")
    else:
        task.this_try.xcoms["dataflow_job"]["tryNumber"] = 2

    assert task.fire()["outcome"]["status"] == "timed_out"
    assert states(dataflow) == ["RUNNING"]


@deferred_only
@pytest.mark.parametrize("state", ["failed", "restarting", None])
def test_a_task_that_was_ended_just_before_it_defers_cancels_its_job(dataflow, new_task, state):
    task = new_task(RUNS)
    dataflow.after("launch", lambda _: task.mark(state))

    task.start()

    assert states(dataflow) == ["CANCELLING"]


@pytest.mark.parametrize(
    ("wait", "streaming", "end"), [(True, False, "CANCELLING"), (True, True, "PENDING"), (False, False, "RUNNING")]
)
@deferred_only
def test_a_task_that_fails_for_good_without_its_worker_has_its_job_cancelled(dataflow, new_task, wait, streaming, end):
    task = new_task(Script.holds("PENDING", streaming=True) if streaming else RUNS, wait=wait)
    task.start()

    task.call_failure_callbacks()

    assert states(dataflow) == [end]


@pytest.mark.parametrize(
    "how", [{"environment": {"flexrsGoal": "COST_OPTIMIZED"}}, {"parameters": {"flexRSGoal": "COST_OPTIMIZED"}}]
)
def test_a_queued_flexrs_job_is_cancelled_as_the_batch_job_that_it_is(dataflow, new_task, clock, how):
    dataflow.settings.cancel_queued_jobs = True
    clock.hurry(dataflow, "get")

    result = new_task(Script.holds("QUEUED", cancel=Stop.never()), timeout=0.01, **how).run()

    assert "is being cancelled" in str(result.error) and states(dataflow) == ["CANCELLING"]


def test_a_clear_cancels_a_queued_flexrs_job(dataflow, new_task):
    dataflow.settings.cancel_queued_jobs = True
    task = new_task(Script.holds("QUEUED"), AT_ONCE, wait=False, environment={"flexrsGoal": "COST_OPTIMIZED"})
    task.run()
    task.clear()

    assert task.run().value["jobId"] == dataflow.jobs[1].id and states(dataflow) == ["CANCELLED", "DONE"]


# A copy of the database


def move_to(monkeypatch, url):
    for name in ("AIRFLOW__API__BASE_URL", "AIRFLOW__WEBSERVER__BASE_URL"):
        monkeypatch.setenv(name, url)


@pytest.mark.parametrize("note", ["copied", "not copied"])
def test_a_clear_in_a_copy_of_the_database_leaves_the_originals_job(dataflow, new_task, monkeypatch, note):
    move_to(monkeypatch, "https://production.example.com")
    task = new_task(RUNS, AT_ONCE, wait=False)
    task.run()
    move_to(monkeypatch, "https://staging.example.com")
    task.clear()
    if note == "not copied":
        task.store.clear()

    assert dataflow.jobs[0].id in str(task.run().error)
    assert states(dataflow) == ["RUNNING"] and not dataflow.calls("stop")


@deferred_only
@pytest.mark.parametrize(("url", "end"), [("https://staging.example.com", "RUNNING"), ("", "CANCELLING")])
def test_a_copied_trigger_cancels_nothing_unless_its_airflow_has_no_base_url(dataflow, new_task, monkeypatch, url, end):
    move_to(monkeypatch, "https://production.example.com")
    task = new_task(RUNS)
    task.start()
    move_to(monkeypatch, url)

    task.kill_trigger("failed")

    assert states(dataflow) == [end]


def test_a_retry_takes_up_its_job_after_airflow_has_moved(dataflow, new_task, monkeypatch):
    move_to(monkeypatch, "https://old.example.com")
    task = new_task(AT_ONCE)
    job = die_launching(dataflow, task)
    move_to(monkeypatch, "https://new.example.com")

    assert task.run().value["jobId"] == job.id and dataflow.jobs == [job]


# Signals


@pytest.mark.parametrize("deferrable", [False])
def test_a_signal_in_the_middle_of_a_call_to_airflow_neither_hangs_nor_loses_the_cancel(dataflow, new_task):
    task = new_task(Script.holds("RUNNING"))
    lock, handled = threading.Lock(), []

    def interrupted_push(key):
        """Airflow's client holds a lock for each call, and a signal's handler runs in the thread that holds it."""
        if key == "jobId" and not handled:
            with lock:
                began = time.monotonic()
                task.signal_worker("failed")
                handled.append(time.monotonic() - began)

    def needs_the_lock():
        assert lock.acquire(timeout=20), "The handler never returned"
        lock.release()

    task.before_push, task.before_state = interrupted_push, needs_the_lock

    task.run()

    assert handled[0] < 20 and states(dataflow) == ["CANCELLED"]


@pytest.mark.parametrize("deferrable", [False])
def test_a_signal_while_airflow_does_not_answer_raises_nothing(dataflow, new_task):
    task = new_task(Script([Step("RUNNING", polls=3), "DONE"]))
    dataflow.after("get", lambda _: task.signal_worker(ConnectionError("Airflow is down")))

    assert task.run().value["currentState"] == "JOB_STATE_DONE"


@deferred_only
def test_an_event_of_the_try_before_a_clear_is_not_the_new_trys_verdict(dataflow, new_task):
    task = new_task(Script.holds("RUNNING"))
    task.start()
    dataflow.jobs[0].set_state("CANCELLED")
    late_event = task.fire()
    task.clear()
    task.start()

    task.work("resume", event=late_event)
    dataflow.jobs[1].set_state("DONE")

    assert task.finish().value["jobId"] == dataflow.jobs[1].id
    assert states(dataflow) == ["CANCELLED", "DONE"]
