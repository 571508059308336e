"""A deploy passes only for a job that works, and says how the last one ended."""

import pytest

from dataflow_provider.emulator import LogLine, Message, Metric
from tests.deploy.support import add_old, broken, each_mode, states, stops, streams, summary

pytestmark = pytest.mark.slow

NO_VERSION = "ERROR: No matching distribution found for pandas==9"
STOCKOUT = (
    "Startup of the worker pool in us-central1 failed to bring up any of the desired 1 workers. "
    "The service will retry. ZONE_RESOURCE_POOL_EXHAUSTED: Instance 'w' creation failed."
)


@each_mode
@pytest.mark.parametrize("limit", [{}, {"timeout": 600}], ids=["no timeout", "timeout"])
def test_machines_that_start_are_not_a_pipeline_that_works(dataflow, new_task, clock, deferrable, limit):
    add_old(dataflow)
    clock.hurry(dataflow, "metrics", 240)
    stuck = streams(works=False, logs=[LogLine(NO_VERSION, log="worker-startup")])

    result = new_task(stuck, strategy="overlap", deferrable=deferrable, **limit).run()

    assert "have not begun to work" in str(result.error) and result.xcoms["dataflow_failure"]["cause"] == NO_VERSION
    assert states(dataflow) == ["RUNNING", "DRAINED"]


@pytest.mark.parametrize(("step", "passes"), [(1, True), (0, False)], ids=["growing", "carried over"])
def test_element_counts_that_grow_show_that_it_works(dataflow, new_task, clock, step, passes):
    def count(_):
        dataflow.jobs[0].set_metric(Metric.element_count("Read", 500 + step * len(dataflow.calls("metrics"))))

    dataflow.before("metrics", count, times=None)
    clock.hurry(dataflow, "metrics", 240)

    assert (new_task(streams(works=False)).run().error is None) == passes


@pytest.mark.parametrize("gets_workers", [True, False])
def test_a_stockout_that_dataflow_retries_is_waited_out(dataflow, new_task, clock, gets_workers):
    clock.hurry(dataflow, "metrics", 600)
    if gets_workers:
        dataflow.after("metrics", lambda _: dataflow.jobs[0].set_workers(1), skip=2)

    result = new_task(streams(workers_after=None, messages=[Message(STOCKOUT, "ERROR")])).run()

    if gets_workers:
        assert result.value["action"] == "launched"
    else:
        assert result.xcoms["dataflow_failure"]["cause"].startswith("ZONE_RESOURCE_POOL_EXHAUSTED")


def test_worker_pools_are_summed(dataflow, new_task, clock):
    def empty_the_second_pool(_):
        dataflow.jobs[0].set_workers(2, pool="GPU")
        dataflow.jobs[0].set_workers(0, pool="GPU")

    dataflow.before("messages", empty_the_second_pool)
    clock.hurry(dataflow, "get", 60)

    result = new_task(streams("RUNNING"), stable_for=120, timeout=1200, log_messages="ERROR").run()

    assert result.value["action"] == "launched"
    assert [line.split()[-1] for line in result.lines("WORKERS")] == ["1.", "3.", "1."]


def test_a_job_that_fails_for_the_jobs_quota_is_launched_again_in_the_same_try(dataflow, new_task):
    old = add_old(dataflow)
    dataflow.settings.max_active_jobs, dataflow.settings.quota_fails_job = 1, True
    dataflow.after("launch", lambda _: setattr(dataflow.settings, "max_active_jobs", None), skip=1)

    result = new_task(strategy="overlap").run()

    assert summary(result) == ("replaced", old.id, dataflow.jobs[-1].id)
    assert states(dataflow) == ["DRAINED", "FAILED", "FAILED", "RUNNING"]


# Keeping a job alive


@pytest.fixture
def keep_alive(new_task):
    runs = iter(range(9))
    return lambda *scripts, **more: new_task(*scripts, run_id=f"run-{next(runs)}", skip_if_unchanged=True, **more).run()


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (broken(), "No such table"),
        (streams("RUNNING", workers_after=None), "has no workers"),
        (streams("RUNNING", works=False), "have not begun to work"),
    ],
    ids=["errors", "no workers", "no work"],
)
def test_a_broken_job_that_a_deploy_left_is_not_unchanged(dataflow, keep_alive, script, complaint):
    assert keep_alive(script, timeout=0.5).error

    result = keep_alive()

    assert complaint in str(result.error) and "left running" in str(result.error)
    assert states(dataflow) == ["RUNNING"] and not stops(dataflow)


@pytest.mark.parametrize(("minutes", "tolerated", "passes"), [(5, (), False), (5, "Bad row", True), (11, (), True)])
def test_only_a_recent_error_that_is_not_tolerated_counts(dataflow, keep_alive, clock, minutes, tolerated, passes):
    keep_alive()
    dataflow.jobs[0].add_message("Bad row", "ERROR")
    clock.advance(minutes * 60)

    assert (keep_alive(tolerate_errors=tolerated).error is None) == passes


@pytest.mark.parametrize("strategy", ["drain", "overlap"])
def test_a_relaunch_tells_why_the_last_job_died(dataflow, keep_alive, strategy):
    cause = "java.lang.OutOfMemoryError: Java heap space"
    dead = dataflow.job(keep_alive(strategy=strategy).value["jobId"])
    dead.fail(f"Error message from worker: {cause}")

    result = keep_alive(strategy=strategy)

    assert summary(result) == ("launched", dead.id, dataflow.jobs[1].id)
    assert (result.value["previousState"], result.value["previousCause"]) == ("JOB_STATE_FAILED", cause)
    assert len(result.lines(cause)) == 1


def test_a_replaced_job_has_a_state_and_no_cause(dataflow, keep_alive):
    add_old(dataflow)

    result = keep_alive().value

    assert (result["previousState"], result["previousCause"]) == ("JOB_STATE_DRAINED", "")
