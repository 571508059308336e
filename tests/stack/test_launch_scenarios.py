"""One job per task, under real signals and a user's acts."""

from contextlib import suppress
from datetime import timedelta
from functools import partial

import psutil
import pytest

from dataflow_provider.emulator import Script, Stop
from tests.stack.launches import open_launch

pytestmark = [pytest.mark.stack, pytest.mark.side_by_side]

SCENARIOS = {}

RUNS = Script.holds("RUNNING")
STARTING_STREAM = Script.holds("PENDING", streaming=True)
BOTH_WAITS = {"deferred": {"deferrable": True}, "blocking": {"deferrable": False}}


def scenario(**variants):
    def register(function):
        for variant, arguments in (variants or {"": {}}).items():
            SCENARIOS[f"{function.__name__}-{variant}".rstrip("-")] = partial(function, **arguments)
        return function

    return register


def assert_succeeds_with(launch, job):
    job.set_state("DONE")
    assert launch.end_state() == "success"
    assert launch.task.xcom()["jobId"] == job.id


def assert_is_cancelled(launch, job):
    launch.until(lambda: not job.active, "the job to end")
    assert launch.states() == ["CANCELLED"]


# Time runs out. These take longest, so they start first.


@scenario()
def dagrun_timeout_cancels_the_job(launch):
    launch.start(RUNS, dag_id="dagrun_timeout")
    job = launch.job()

    assert launch.end_state() == "skipped"
    assert_is_cancelled(launch, job)


@scenario(**BOTH_WAITS)
def execution_timeout_cancels_the_job(launch, deferrable):
    launch.start(RUNS, dag_id="execution_timeout", deferrable=deferrable)
    job = launch.job()

    assert_is_cancelled(launch, job)
    assert launch.end_state() == "failed"
    assert "AirflowTaskTimeout" in launch.log()


@scenario(**BOTH_WAITS)
def timeout_cancels_the_job_and_is_not_retried(launch, deferrable):
    launch.start(RUNS, timeout=8, deferrable=deferrable)
    job = launch.job()

    assert_is_cancelled(launch, job)
    assert launch.end_state() == "failed"
    assert launch.dataflow.calls("stop")[0].time >= job.created + timedelta(seconds=8)
    assert "ran out of its timeout" in launch.log()
    assert launch.retries_spent() == 0


# Dataflow misbehaves


@scenario()
def a_quota_wait_is_deferred_and_spends_no_retries(launch):
    launch.dataflow.settings.max_active_jobs = 1
    other = launch.dataflow.add_job("other")
    launch.start(RUNS, wait=False)
    launch.until(lambda: len(launch.dataflow.calls("launch")) >= 2, "a second refusal")
    launch.until_logged("jobs-per-project quota")
    launch.until_state("deferred")
    other.set_state("DONE")

    assert launch.end_state() == "success"
    assert launch.states() == ["DONE", "RUNNING"]
    assert launch.retries_spent() == 0


@scenario(
    never_created={"state": "RUNNING", "carry_out": False},
    running={"state": "RUNNING", "carry_out": True},
    finished={"state": "DONE", "carry_out": True},
)
def a_lost_answer_makes_one_job(launch, state, carry_out):
    launch.dataflow.fail("launch", reset=True, carry_out=carry_out)
    launch.start(Script.holds(state), wait=False, clock_name=True)

    assert launch.end_state() == "success"
    [job] = launch.dataflow.jobs
    assert launch.task.xcom()["jobId"] == job.id
    assert launch.retries_spent() == 0


@scenario()
def the_wait_outlasts_a_pause_and_an_outage(launch):
    launch.start(RUNS)
    job = launch.watched_job()
    job.set_state("PAUSED")
    launch.until_polled(job)
    for fault in ({"status": 429}, {"status": 502, "html": True}, {"reset": True}, {"status": 404}):
        launch.dataflow.fail("get", **fault)
    launch.until_polled(job, times=6)

    assert launch.task.state() == "deferred"
    assert_succeeds_with(launch, job)
    assert launch.log().count("PAUSED and needs a person") == 1


@scenario()
def anothers_job_of_the_same_name_is_left_alone(launch):
    other = launch.dataflow.add_job("sales-daily")
    launch.start(RUNS, dag_id="no_retries")

    assert launch.end_state() == "failed"
    launch.until_logged(f"is held by job {other.id}")
    assert (launch.states(), launch.stops()) == (["RUNNING"], set())


# The worker dies


def kill_worker_before_the_answer(launch):
    launch.dataflow.after("launch", lambda _: launch.stack.worker(launch.task).kill())


@scenario(fixed_name={"clock_name": False}, clock_name={"clock_name": True})
def a_killed_workers_job_is_taken_up(launch, clock_name):
    kill_worker_before_the_answer(launch)
    launch.start(RUNS, wait=False, clock_name=clock_name)

    assert launch.end_state() == "success"
    [job] = launch.dataflow.jobs
    assert launch.task.xcom()["jobId"] == job.id
    assert launch.task.details()["try_number"] == 2


@scenario()
def a_killed_workers_job_is_taken_up_though_no_list_shows_it(launch):
    launch.dataflow.settings.list_queued_jobs = False
    kill_worker_before_the_answer(launch)
    launch.start(Script.holds("QUEUED"), wait=False, clock_name=True)
    job = launch.job()
    launch.until_state("deferred")
    job.set_state("RUNNING")

    assert launch.end_state() == "success"
    assert launch.dataflow.jobs == [job]
    assert launch.task.xcom()["jobId"] == job.id
    assert {request.status for request in launch.dataflow.calls("launch")[1:]} == {409}


@scenario()
def an_evicted_worker_leaves_the_job_to_the_retry(launch):
    launch.start(RUNS, deferrable=False, clock_name=True)
    job = launch.watched_job(deferrable=False)
    worker = launch.stack.worker(launch.task)
    worker.terminate()
    launch.until_logged("left the job alone")
    with suppress(psutil.NoSuchProcess):
        worker.kill()
    launch.until_logged("takes that up")

    assert_succeeds_with(launch, job)
    assert (launch.states(), launch.stops()) == (["DONE"], set())


# A user starts the task again


@scenario()
def a_clear_and_a_run_made_again_each_get_a_new_job(launch):
    def assert_has_job(index):
        job = launch.job(index)
        assert launch.end_state() == "success"
        assert launch.task.xcom()["jobId"] == job.id

    launch.start(Script.holds("DONE"))
    assert_has_job(0)
    launch.task.clear()
    assert_has_job(1)
    launch.run.delete()
    # Its first launch is lost, so it looks through the jobs of the deleted run.
    launch.dataflow.fail("launch", reset=True)
    launch.start()
    assert_has_job(2)

    assert launch.states() == ["DONE"] * 3


def new_try_log(launch):
    return launch.task.log() if launch.task.details()["try_number"] > 1 else []


def clear_with_an_active_job(launch, *scripts, wait=True, deferrable=True):
    # With a new name each time, Dataflow itself would let two jobs run at once.
    launch.start(*scripts, wait=wait, deferrable=deferrable, clock_name=True)
    if wait:
        launch.watched_job(deferrable=deferrable)
    else:
        assert launch.end_state() == "success"
    launch.task.clear()
    return launch.job()


@scenario(not_waiting={"wait": False}, **BOTH_WAITS)
def a_clear_cancels_the_batch_job_before_it_starts_another(launch, **how):
    old = clear_with_an_active_job(launch, Script.holds("RUNNING", cancel=Stop.never()), RUNS, **how)
    launch.until(lambda: any("Waiting for job" in line for line in new_try_log(launch)), "the new try to wait")
    launch.until(lambda: old.state == "JOB_STATE_CANCELLING", "the cancel")
    launch.until_polled(old)
    assert launch.states() == ["CANCELLING"]
    old.set_state("CANCELLED")

    assert_succeeds_with(launch, launch.job(1))
    assert (launch.states(), launch.stops()) == (["CANCELLED", "DONE"], {old.id})


@scenario(not_waiting={"wait": False}, **BOTH_WAITS)
def a_clear_leaves_the_streaming_job_and_says_what_to_use(launch, **how):
    job = clear_with_an_active_job(launch, STARTING_STREAM, **how)

    assert launch.end_state() == "failed"
    assert (launch.states(), launch.stops()) == (["PENDING"], set())
    log = " ".join(launch.task.log())
    assert "DataflowDeployStreamingJobOperator" in log and f"({job.id}), launched before" in log


# A user ends the task


@scenario(**BOTH_WAITS)
def marked_failed_cancels_the_job_from_pending(launch, deferrable):
    launch.start(Script.holds("PENDING"), deferrable=deferrable)
    job = launch.watched_job(deferrable=deferrable)
    launch.dataflow.after("stop", lambda _: job.set_state("RUNNING"))
    launch.task.mark("failed")

    assert_is_cancelled(launch, job)
    assert [request.status for request in launch.dataflow.calls("stop")][:2] == [400, 200]


@scenario(batch={"streaming": False}, streaming={"streaming": True})
def marked_failed_waits_for_a_queued_jobs_type(launch, streaming):
    launch.start(Script.holds("QUEUED", streaming=streaming))
    job = launch.watched_job()
    launch.task.mark("failed")
    launch.until_logged("It has no type yet")
    launch.until_polled(job, times=4)  # By now Airflow has cancelled the trigger a second time.
    assert launch.stops() == set()
    job.set_state("RUNNING")

    if streaming:
        launch.until_logged("is a streaming job, so it was left running")
        assert (launch.states(), launch.stops()) == (["RUNNING"], set())
    else:
        assert_is_cancelled(launch, job)


@scenario()
def marked_failed_while_blocking_leaves_a_streaming_job(launch):
    launch.start(STARTING_STREAM, deferrable=False)
    launch.watched_job(deferrable=False)
    launch.task.mark("failed")
    launch.until_logged("is a streaming job, so it was left running")

    assert (launch.states(), launch.stops()) == (["PENDING"], set())


@scenario(**BOTH_WAITS)
def marked_successful_leaves_the_job(launch, deferrable):
    launch.start(RUNS, deferrable=deferrable)
    launch.watched_job(deferrable=deferrable)
    launch.task.mark("success")
    launch.until_logged("the task is success, so it left the job alone")

    assert (launch.states(), launch.stops()) == (["RUNNING"], set())


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(stack, name):
    with open_launch(stack) as launch:
        SCENARIOS[name](launch)
