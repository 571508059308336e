"""A launch outlasts trouble on the side of Dataflow."""

from datetime import timedelta

import pytest

from dataflow_provider.core import errors
from dataflow_provider.emulator import Script, Step
from tests.launch.support import AT_ONCE, SOON, die_launching, states
from tests.support.drive import Killer

pytestmark = pytest.mark.slow


# Trouble while polling


@pytest.mark.parametrize(
    "fault",
    [{"status": 429}, {"status": 500}, {"status": 503}, {"reset": True}, {"status": 502, "html": True}],
    ids=str,
)
def test_a_wait_outlasts_an_outage(dataflow, new_task, fault):
    dataflow.fail("get", **fault, times=15)

    result = new_task(SOON).run()

    assert result.value["currentState"] == "JOB_STATE_DONE"
    assert result.lines("Dataflow answers again")


def test_a_wait_outlasts_a_passing_404(dataflow, new_task):
    dataflow.fail("get", 404, skip=1)

    assert new_task(SOON).run().value["currentState"] == "JOB_STATE_DONE"


def test_a_wait_outlasts_its_token(dataflow, new_task, monkeypatch):
    connection = dataflow.connection(keyfile_dict=dataflow.service_account_key())
    monkeypatch.setenv("AIRFLOW_CONN_DATAFLOW_DEFAULT", connection)
    dataflow.after("get", lambda _: dataflow.expire_tokens(), skip=1)

    assert new_task(SOON).run().value["currentState"] == "JOB_STATE_DONE"
    assert 401 in [request.status for request in dataflow.calls("get")]


def test_an_outage_lasts_until_the_timeout(dataflow, new_task, clock):
    clock.hurry(dataflow, "get")
    dataflow.fail("get", 503, times=None)

    result = new_task(SOON, timeout=0.05).run()

    assert "ran out of its timeout" in str(result.error) and "503" in str(result.error)


@pytest.mark.parametrize(("status", "reason"), [(403, "dataflow.jobs.get"), (404, "Check the project")])
def test_a_lasting_refusal_fails_the_try_and_leaves_the_job(dataflow, new_task, clock, status, reason):
    clock.hurry(dataflow, "get")
    task = new_task(SOON)
    dataflow.fail("get", status, times=None)

    error = str(task.run().error)
    assert reason in error and f"({dataflow.jobs[0].id}) was not stopped, and runs on" in error
    dataflow.clear_faults()
    assert [task.run().value["jobId"]] == [job.id for job in dataflow.jobs]


# No room, and PAUSED


@pytest.mark.parametrize(
    ("setting", "status", "why"),
    [
        ("max_active_jobs", 400, "Dataflow quota error"),
        ("max_active_jobs", 429, "Dataflow quota error"),
        ("launches_per_minute", 429, "Job creation requests"),
    ],
)
def test_a_launch_waits_for_room(dataflow, new_task, deferrable, setting, status, why):
    dataflow.settings.quota_status, dataflow.settings.quota_fails_job = status, False
    setattr(dataflow.settings, setting, 0)
    dataflow.after("launch", lambda _: setattr(dataflow.settings, setting, None), skip=2)

    # `timeout` counts from when the job is accepted.
    result = new_task(AT_ONCE, timeout=0.01).run()

    assert [result.value["jobId"]] == [job.id for job in dataflow.jobs]
    assert len(result.lines(why)) == 3
    assert len(result.triggers) == (3 if deferrable else 0)


@pytest.mark.parametrize("fails_job", [False, True], ids=["refused", "failed job"])
@pytest.mark.parametrize("is_named", [False, True], ids=["bare", "named"])
def test_either_form_of_the_jobs_quota_spends_no_retry(dataflow, new_task, name, fails_job, is_named):
    settings = dataflow.settings
    settings.max_active_jobs, settings.quota_status, settings.quota_fails_job, settings.name_quota = (
        0,
        400,
        fails_job,
        is_named,
    )
    dataflow.after("launch", lambda _: setattr(settings, "max_active_jobs", None), skip=1)

    result = new_task(SOON, job_name=name).run()

    assert result.value["jobId"] == result.xcoms["dataflow_job"]["job"]["id"] == dataflow.jobs[-1].id
    assert states(dataflow) == ["FAILED"] * 2 * fails_job + ["DONE"]


def test_a_pipelines_own_quota_error_is_a_failure(dataflow, new_task):
    result = new_task(Script.fails("Error message from worker: RuntimeError: Dataflow quota error")).run()

    assert isinstance(result.error, errors.JobError) and states(dataflow) == ["FAILED"]


def test_a_job_that_was_seen_may_answer_404_for_minutes(dataflow, new_task, clock):
    dataflow.fail("get", 404, skip=1, times=30)
    clock.hurry(dataflow, "get", 10)

    assert new_task(SOON).run().value["currentState"] == "JOB_STATE_DONE"


@pytest.mark.parametrize("paused", ["at the first look", "later", "before the retry"])
def test_a_paused_job_is_reported_once(dataflow, new_task, paused):
    running = [Step("RUNNING", polls=2)] if paused == "later" else []
    task = new_task(Script([*running, Step("PAUSED", polls=5), "DONE"]))
    if paused == "before the retry":
        die_launching(dataflow, task)

    result = task.run()

    assert result.value["currentState"] == "JOB_STATE_DONE"
    assert len(result.lines("needs a person")) == 1


def test_a_retry_launches_again_if_the_job_of_a_lost_answer_failed_for_the_quota(dataflow, new_task):
    """Dataflow refuses to describe that job, and its refusal quotes the quota's error."""
    dataflow.settings.quota_fails_job, dataflow.settings.max_active_jobs = True, 1
    other, task = (
        dataflow.add_job("other"),
        new_task(Script(["DONE"]), retries=1, execution_timeout=timedelta(seconds=20)),
    )
    with Killer(dataflow, task).at("launch", carry_out=True):
        assert task.run().died
    other.set_state("DONE")

    assert task.run().value["jobId"] == dataflow.jobs[2].id
