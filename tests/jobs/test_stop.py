"""Stopping a job. What a stop does in each state is in test_states.py."""

import functools
from datetime import datetime, timedelta, timezone

import pytest
from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.emulator import Script, Step, Stop
from dataflow_provider.operators import DataflowStopJobOperator
from tests.support.drive import drive

pytestmark = pytest.mark.usefixtures("clock")


@pytest.fixture(params=[True, False], ids=["deferred", "blocking"])
def stop(request):
    return functools.partial(drive, DataflowStopJobOperator, deferrable=request.param, poll_interval=0.005)


def requested(dataflow):
    return [call.body["requestedState"].removeprefix("JOB_STATE_") for call in dataflow.calls("stop")]


def test_both_modes_report_the_same_in_airflow(dataflow, run_dag):
    jobs = {mode: dataflow.add_job(mode, script=Script.holds("RUNNING", cancel=Stop(polls=2))) for mode in "ab"}
    with DAG("stop", default_args={"requested_state": "cancelled", "wait": True, "poll_interval": 0.01}) as dag:
        DataflowStopJobOperator(task_id="a", job_name="{{ task.task_id }}")
        DataflowStopJobOperator(task_id="b", job_name="{{ task.task_id }}", deferrable=False)

    run = run_dag(dag)

    assert [len(run[mode].deferrals) for mode in "ab"] == [1, 0]
    for mode, job in jobs.items():
        result = run[mode].value
        assert set(result) == {"jobId", "jobType", "requestedState", "currentState"}
        assert (result["jobId"], result["jobType"]) == (job.id, "JOB_TYPE_BATCH")
        assert result["currentState"] == job.state == "JOB_STATE_CANCELLED"
    assert run["a"].value["requestedState"] == run["b"].value["requestedState"]


def test_the_request_is_repeated_until_a_starting_job_accepts_it(dataflow, stop):
    job = dataflow.add_job("sales", script=Script([Step("PENDING", polls=4), "RUNNING"], cancel=Stop.never()))

    assert stop(job_id=job.id, requested_state="CANCELLED").value["currentState"] == "JOB_STATE_CANCELLING"
    assert [call.status for call in dataflow.calls("stop")] == [400, 400, 400, 200]


@pytest.mark.parametrize("steps", [["RUNNING"], ["QUEUED", "PENDING", "RUNNING"]], ids=["running", "no-type-yet"])
def test_draining_a_batch_job_is_refused_and_not_turned_into_a_cancel(dataflow, stop, steps):
    job = dataflow.add_job("sales", script=Script(steps))

    task = stop(job_id=job.id, requested_state="DRAINED", cancel_after=0)

    assert task.is_final and "batch" in str(task.error) and "CANCELLED" in str(task.error)
    assert requested(dataflow) == []


def test_a_job_that_ends_just_before_the_request_passes(dataflow, stop):
    job = dataflow.add_job("sales")
    dataflow.before("stop", lambda _: job.set_state("DONE"))

    assert stop(job_id=job.id, requested_state="CANCELLED").value["currentState"] == "JOB_STATE_DONE"


def test_a_cancelled_job_that_still_finishes_is_reported_done(dataflow, stop):
    job = dataflow.add_job("sales", script=Script.holds("RUNNING", cancel=Stop(polls=2, ends="DONE")))

    assert stop(job_id=job.id, requested_state="CANCELLED", wait=True).value["currentState"] == "JOB_STATE_DONE"


@pytest.mark.parametrize("end", ["CANCELLED", "FAILED"])
def test_a_drain_that_ends_badly_fails(dataflow, stop, end):
    script = Script.holds("RUNNING", streaming=True, drain=Stop(polls=2, ends=end), errors=["Sink is gone"])

    task = stop(job_id=dataflow.add_job("clicks", script=script).id, requested_state="DRAINED", wait=True)

    assert task.is_final and end in str(task.error) and "data may be lost" in str(task.error)
    assert ("Sink is gone" in str(task.error)) == (end == "FAILED")


def test_cancel_after_implies_wait_and_leaves_a_timely_drain_alone(dataflow, stop):
    job = dataflow.add_job("clicks", script=Script.holds("RUNNING", streaming=True, drain=Stop(polls=3)))

    task = stop(job_id=job.id, requested_state="DRAINED", cancel_after=timedelta(hours=1))

    assert task.value["currentState"] == "JOB_STATE_DRAINED"
    assert requested(dataflow) == ["DRAINED"]


def test_cancel_after_cancels_a_drain_that_lasts(dataflow, stop):
    job = dataflow.add_job("clicks", script=Script.holds("RUNNING", streaming=True, drain=Stop.never()))

    task = stop(job_id=job.id, requested_state="DRAINED", cancel_after=0.05)

    assert task.value["currentState"] == "JOB_STATE_CANCELLED"
    assert requested(dataflow) == ["DRAINED", "CANCELLED"]
    began = dict(job.history)
    assert began["JOB_STATE_CANCELLING"] - began["JOB_STATE_DRAINING"] >= timedelta(seconds=0.049)


def test_a_timeout_does_not_turn_a_drain_into_a_cancel(dataflow, stop):
    job = dataflow.add_job("clicks", script=Script.holds("RUNNING", streaming=True, drain=Stop.never()))

    task = stop(job_id=job.id, requested_state="DRAINED", cancel_after=3600, timeout=0.05)

    assert task.is_final and "timeout" in str(task.error)
    assert requested(dataflow) == ["DRAINED"]


@pytest.mark.parametrize("state", ["CANCELLED", "DRAINED"])
def test_an_updated_job_fails_the_stop_and_its_successor_runs_on(dataflow, stop, state):
    old, new = (dataflow.add_job("clicks", streaming=True) for _ in range(2))
    dataflow.before("stop", lambda _: old.set_state("UPDATED", replaced_by=new))

    task = stop(job_id=old.id, requested_state=state)

    assert task.is_final and new.id in str(task.error)
    assert new.state == "JOB_STATE_RUNNING"


def test_a_name_is_never_a_prefix(dataflow, stop):
    dataflow.add_job("sales-eu")

    assert "No job named sales " in str(stop(job_name="sales", requested_state="CANCELLED").error)
    assert requested(dataflow) == []


def test_missing_ok_passes_with_every_key_empty(dataflow, stop):
    dataflow.add_job("sales", ended=datetime.now(timezone.utc) - timedelta(days=1))

    task = stop(job_name="sales", requested_state="CANCELLED", missing_ok=True)

    assert task.value == {"jobId": "", "jobType": "", "requestedState": "", "currentState": ""}


@pytest.mark.slow
def test_missing_ok_does_not_hide_a_denied_list(dataflow, stop):
    dataflow.fail("list", 403, times=None)

    assert "dataflow.jobs.list" in str(stop(job_name="sales", requested_state="CANCELLED", missing_ok=True).error)


@pytest.mark.slow
def test_missing_ok_does_not_hide_a_stop_that_is_answered_404(dataflow):
    """That is how Dataflow denies a stop."""
    job = dataflow.add_job("sales")
    dataflow.fail("stop", 404, times=None)

    task = drive(
        DataflowStopJobOperator,
        job_id=job.id,
        requested_state="CANCELLED",
        missing_ok=True,
        poll_interval=0.01,
    )

    assert job.id in str(task.error)
    assert job.active


def test_a_name_is_resolved_once(dataflow, stop):
    first = dataflow.add_job("sales", script=Script.holds("RUNNING", cancel=Stop.never()))

    def replace(_):
        first.set_state("CANCELLED")
        dataflow.add_job("sales")

    dataflow.after("get", replace, skip=1)

    assert stop(job_name="sales", requested_state="CANCELLED", wait=True).value["jobId"] == first.id
    assert dataflow.jobs[1].state == "JOB_STATE_RUNNING"


@pytest.mark.parametrize("by", ["id", "name"])
def test_a_job_in_another_region_is_never_stopped(dataflow, stop, by):
    job = dataflow.add_job("sales")

    task = stop(**{f"job_{by}": getattr(job, by)}, region="antarctica-south1", requested_state="CANCELLED")

    assert requested(dataflow) == []
    assert task.is_final and "us-central1" in str(task.error) and "antarctica-south1" in str(task.error)


def test_hiccups_fail_no_stop(dataflow, stop):
    job = dataflow.add_job("sales")
    dataflow.fail("stop", 503)
    dataflow.fail("stop", reset=True, carry_out=True)

    task = stop(job_id=job.id, requested_state="CANCELLED", wait=True)

    assert task.value["currentState"] == "JOB_STATE_CANCELLED"


@pytest.mark.parametrize(
    ("arguments", "field"),
    [({"requested_state": "DONE"}, "requested_state"), ({"cancel_after": 60}, "cancel_after")],
)
def test_a_wrong_literal_is_refused_at_parse_time(arguments, field):
    with pytest.raises(ValueError, match=field):
        DataflowStopJobOperator(task_id="stop", job_name="sales", **{"requested_state": "CANCELLED", **arguments})
