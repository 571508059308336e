"""A job's life: its states, and stopping it."""

from datetime import timedelta

import pytest

from dataflow_provider.emulator import Script, Step, Stop
from tests.emulator.support import Api, ended, refusal, states, wait_until


@pytest.mark.parametrize(("kind", "first"), [("flex", ["QUEUED"]), ("classic", [])])
def test_history_is_the_scripts_whenever_it_is_observed(api, kind, first):
    job = ended(api.start(Script.succeeds(seconds=0.02), kind))
    assert states(job) == [*first, "PENDING", "RUNNING", "DONE"]
    assert job.history[-1].time - job.history[-2].time == timedelta(seconds=0.02)


def test_steps_that_last_polls_with_absent_and_unknown_states(api):
    job = api.start(Script([None, Step("hibernating", polls=2), "DONE"]))
    api.names()
    seen = [api.read(job).get("currentState") for _ in range(5)]
    assert seen == [None, *["JOB_STATE_HIBERNATING"] * 2, *["JOB_STATE_DONE"] * 2]


def test_a_flex_job_has_no_type_while_queued(api):
    job = api.start(Script([Step("QUEUED"), "PENDING"], streaming=True))
    assert not {"type", "jobMetadata"} & api.read(job).keys()
    job.advance()
    assert api.read(job)["type"] == "JOB_TYPE_STREAMING"
    with pytest.raises(ValueError, match="no step after"):
        job.advance()


def test_moving_a_job_drops_its_timers(dataflow, api):
    job = dataflow.add_job("held", script=Script([Step("RUNNING", seconds=0.01), "DONE"]))
    job.set_state("PAUSED")
    ended(api.start(Script.succeeds()))
    assert job.state == "JOB_STATE_PAUSED"


def test_errors_can_trail_the_failure(api):
    assert api.texts(ended(api.start(Script.fails("Boom", error_delay=3600))), "ERROR") == []
    soon = api.start(Script.fails("Boom", error_delay=0.05))
    assert wait_until(lambda: api.texts(soon, "ERROR")) == ["Boom"]


def test_a_job_that_failed_to_start(api):
    job = ended(api.start(Script.fails_in_launcher("No module named 'shop'")))
    assert "type" not in api.read(job)
    assert "No module named 'shop'" in api.logs(job).text
    assert "400 FAILED_PRECONDITION" in refusal(api.get(f"jobs/{job.id}?view=JOB_VIEW_ALL"))
    assert "terminated in state NOT_STARTED" in refusal(api.stop(job))


def test_a_streaming_job_runs_before_it_has_workers(api):
    job = api.start(Script.holds("RUNNING", streaming=True, workers_after=None))

    def workers():
        return [event.get("currentNumWorkers") for event in api.read(job, "/messages")["autoscalingEvents"]]

    assert (api.committed(job), workers()) == ({"CurrentVcpuCount": 0}, [None, None])
    job.set_workers(3)
    assert (api.committed(job), workers()[-1]) == ({"CurrentVcpuCount": 6}, "3")
    other = api.start(Script.streams(), name="other")
    wait_until(lambda: api.committed(other) == {"CurrentVcpuCount": 2})


def test_a_made_up_region_is_us_central1_and_a_real_wrong_one_is_404(dataflow):
    job = dataflow.add_job("sales")
    with Api(dataflow, "mars-north1") as mars, Api(dataflow, "europe-west1") as europe:
        assert mars.read(job)["location"] == "us-central1"
        assert "could not be found" in refusal(europe.get(f"jobs/{job.id}"))
        assert "404 NOT_FOUND" in refusal(europe.stop(job))
        assert europe.names() == []
        assert mars.stop(job).status_code == 200


@pytest.mark.parametrize(
    ("state", "asked", "then"),
    [
        ("QUEUED", "CANCELLED", "CANCELLING"),
        ("RUNNING", "CANCELLED", "CANCELLING"),
        ("PAUSED", "CANCELLED", "CANCELLING"),
        ("CANCELLING", "CANCELLED", "CANCELLING"),
        ("DRAINING", "CANCELLED", "CANCELLING"),
        ("RUNNING", "DRAINED", "DRAINING"),
        ("RUNNING", "DRAINING", "DRAINING"),
        ("DRAINING", "DRAINED", "DRAINING"),
    ],
)
def test_an_accepted_stop_says_batch_and_shows_at_once(api, state, asked, then):
    job = api.start(Script.holds(state, streaming=True, cancel=Stop.never(), drain=Stop.never()))
    assert api.stop(job, asked).json() == {"type": "JOB_TYPE_BATCH"}
    seen = api.read(job)
    assert seen["currentState"] == f"JOB_STATE_{then}"
    assert seen["requestedState"] == f"JOB_STATE_{then.replace('ING', 'ED')}"


@pytest.mark.parametrize(
    ("state", "streaming", "asked", "status", "text"),
    [
        ("PENDING", False, "CANCELLED", "FAILED_PRECONDITION", "not yet ready for canceling"),
        ("QUEUED", False, "CANCELLED", "FAILED_PRECONDITION", "not yet ready for canceling"),
        ("DONE", False, "CANCELLED", "FAILED_PRECONDITION", "terminated in state SUCCESS"),
        ("FAILED", False, "CANCELLED", "FAILED_PRECONDITION", "terminated in state FAILED"),
        ("CANCELLED", False, "CANCELLED", "FAILED_PRECONDITION", "terminated in state CANCELLED"),
        ("DRAINED", True, "CANCELLED", "FAILED_PRECONDITION", "terminated in state DRAINED"),
        ("RUNNING", False, "DRAINED", "INVALID_ARGUMENT", "not a streaming workflow"),
        ("DONE", False, "DRAINED", "INVALID_ARGUMENT", "not a streaming workflow"),
        ("DRAINED", True, "DRAINED", "FAILED_PRECONDITION", "Job has terminated."),
        ("PENDING", True, "DRAINED", "FAILED_PRECONDITION", "not yet ready for draining"),
        ("CANCELLING", True, "DRAINED", "FAILED_PRECONDITION", "being cancelled"),
        ("RUNNING", True, "PAUSING", "INVALID_ARGUMENT", "only cancels and drains"),
    ],
)
def test_a_refused_stop_changes_nothing(dataflow, api, state, streaming, asked, status, text):
    dataflow.settings.cancel_queued_jobs = False
    job = dataflow.add_job("sales", state, streaming=streaming)
    answer = refusal(api.stop(job, asked))
    assert answer.startswith(f"400 {status}") and text in answer
    assert states(job) == [state]


@pytest.mark.parametrize(("ends", "state"), [(None, "DRAINED"), ("FAILED", "FAILED")])
def test_a_stop_ends_as_scripted(api, ends, state):
    job = api.start(Script.holds("RUNNING", streaming=True, drain=Stop(polls=1, ends=ends)))
    api.stop(job, "DRAINED")
    assert api.read(job)["currentState"] == "JOB_STATE_DRAINING"
    assert "requestedState" not in api.read(job)
    assert states(job) == ["RUNNING", "DRAINING", state]
    assert api.texts(job, "BASIC") == [f"Drain request is committed for workflow job: {job.id}."]
