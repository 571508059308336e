"""A deploy that is cut short or meets another leaves one job."""

import itertools

import pytest

from dataflow_provider.emulator import Step, Stop
from dataflow_provider.hooks import DataflowHook
from tests.deploy.support import (
    NAME_AFTER,
    OLD_END,
    TEMPLATE,
    active,
    add_deployed,
    add_old,
    broken,
    each_kind,
    each_mode,
    each_strategy,
    fails,
    launch_number,
    leave_the_queue,
    states,
    stops,
    streams,
    summary,
)
from tests.support import clock
from tests.support.drive import Killer, step_to

pytestmark = pytest.mark.slow


# Crashes, kills and clears


def at_request(dataflow, calls, carry_out):
    def crash(task, n):
        with Killer(dataflow, task).at(calls, skip=n, carry_out=carry_out):
            return task.run()

    return crash


def crash_everywhere(dataflow, new_task, crash, strategy, **arguments):
    """`crash(task, n)` runs a try that dies at its nth chance. Each round deploys a name of its own."""
    for n in itertools.count():
        name = f"orders-{n}"
        old, task = add_old(dataflow, name=name), new_task(strategy=strategy, job_name=name, run_id=name, **arguments)
        died = crash(task, n).died
        if strategy == "update":
            # Past the time for which the job of an update that was noted, but never sent, could be unlisted.
            leave_the_queue(dataflow)
            clock.advance(15 * 60)
        result = task.run()

        first, new = (job for job in dataflow.jobs if job.created >= old.created)
        assert summary(result) == ("replaced", old.id, new.id), f"crash {n}"
        assert (first.state, active(dataflow)) == (f"JOB_STATE_{OLD_END[strategy]}", [new]), f"crash {n}"
        new.set_state("CANCELLED")
        if not died:
            break
    return n


@each_strategy
@pytest.mark.parametrize(
    ("kind", "deferrable", "carry_out"), [("flex", True, True), ("classic", False, False)], ids=["after", "before"]
)
def test_a_crash_at_any_request_leaves_one_job(dataflow, new_task, strategy, kind, deferrable, carry_out):
    crash = at_request(dataflow, "*", carry_out)

    assert crash_everywhere(dataflow, new_task, crash, strategy, kind=kind, deferrable=deferrable) > 10


@pytest.mark.parametrize(
    ("strategy", "call"), [*itertools.product(["drain", "overlap"], ["launch", "stop"]), ("update", "launch")]
)
@pytest.mark.parametrize(
    ("kind", "deferrable", "carry_out"), [("flex", True, False), ("classic", False, True)], ids=["before", "after"]
)
def test_a_crash_on_the_other_side_of_a_change_leaves_one_job(
    dataflow, new_task, strategy, call, kind, deferrable, carry_out
):
    crash = at_request(dataflow, call, carry_out)

    assert crash_everywhere(dataflow, new_task, crash, strategy, kind=kind, deferrable=deferrable) > 0


@each_strategy
def test_a_crash_at_any_write_to_airflow_leaves_one_job(dataflow, new_task, strategy):
    def crash(task, n):
        task.writes_left = n
        result = task.run()
        task.writes_left = None
        return result

    # The last round retries a try that has done all its work, as a crash at any key of the result would.
    assert crash_everywhere(dataflow, new_task, crash, strategy, do_xcom_push=False) > 3


@each_kind
@each_strategy
@pytest.mark.parametrize("carry_out", [False, True], ids=["never created", "created"])
def test_a_lost_answer_leaves_one_job(dataflow, new_task, strategy, kind, carry_out):
    old = add_old(dataflow)
    dataflow.fail("launch", reset=True, carry_out=carry_out, skip=launch_number(dataflow, strategy))
    if not carry_out:
        clock.hurry(dataflow, "list")

    result = new_task(strategy=strategy, kind=kind).run()

    assert summary(result) == ("replaced", old.id, dataflow.jobs[-1].id)
    assert states(dataflow) == [OLD_END[strategy], "RUNNING"]


def test_an_unanswered_update_is_not_sent_again_while_its_job_may_be_unlisted(dataflow, new_task):
    dataflow.settings.list_queued_jobs = False
    old = add_old(dataflow)
    dataflow.fail("launch", reset=True, carry_out=True)
    task = new_task(streams(Step("QUEUED"), "RUNNING"), strategy="update")
    task.start()
    for _ in range(3):
        # However short the poll, as the launcher may take 12 minutes.
        clock.advance(4 * 60)
        task.step()
    dataflow.jobs[1].advance()

    assert summary(task.finish()) == ("replaced", old.id, dataflow.jobs[1].id)
    assert len(dataflow.calls("launch")) == 1


@each_strategy
@pytest.mark.parametrize("state", ["failed", "restarting"], ids=["killed", "cleared"])
@pytest.mark.airflow
def test_a_kill_or_a_clear_stops_nothing(dataflow, new_task, strategy, state):
    add_old(dataflow)
    task = new_task(streams("RUNNING"), strategy=strategy, stable_for=3600)
    task.start()
    step_to(task, "is-stable")
    before = states(dataflow), stops(dataflow)

    task.kill_trigger(state)

    assert (states(dataflow), stops(dataflow)) == before and before[0][-1] == "RUNNING"


@each_strategy
@pytest.mark.parametrize("state", ["failed", "restarting"], ids=["killed", "cleared"])
@pytest.mark.airflow
def test_a_signal_to_a_blocking_deploy_stops_nothing(dataflow, new_task, strategy, state):
    add_old(dataflow)
    task = new_task(strategy=strategy, stable_for=3600, deferrable=False)
    dataflow.after("messages", lambda _: task.signal_worker(state))

    with Killer(dataflow, task).at("messages", skip=1, carry_out=False):
        assert task.run().died

    assert states(dataflow) == ["RUNNING" if strategy == "overlap" else OLD_END[strategy], "RUNNING"]


@pytest.mark.parametrize("state", ["failed", "restarting"], ids=["killed", "cleared"])
@pytest.mark.airflow
def test_a_deploy_that_is_killed_before_its_drain_does_not_begin_it(dataflow, new_task, state):
    add_old(dataflow)
    task = new_task(deferrable=False)
    dataflow.after("launch", lambda _: task.signal_worker(state))

    assert "ended from outside" in str(task.run().error)
    assert states(dataflow) == ["RUNNING"]


@each_strategy
@pytest.mark.airflow
def test_a_clear_deploys_again(dataflow, new_task, strategy):
    task = new_task(strategy=strategy)
    first = task.run()
    task.clear()

    assert summary(task.run()) == ("replaced", first.value["jobId"], dataflow.jobs[1].id)
    assert states(dataflow) == [OLD_END[strategy], "RUNNING"]


# Two deploys at once


@pytest.mark.parametrize("strategies", list(itertools.product(NAME_AFTER, repeat=2)), ids="-".join)
@pytest.mark.parametrize("head_start", [0, 1, 2])
def test_two_deploys_at_once_leave_one_job(dataflow, new_task, strategies, head_start):
    add_old(dataflow, drain=Stop(polls=6))
    tasks = {run: new_task(strategy=strategy, run_id=run) for run, strategy in zip("ab", strategies, strict=True)}
    tasks["a"].start()
    for _ in range(head_start):
        if not tasks["a"].this_try.is_over:
            tasks["a"].step()
    tasks["b"].start()
    while unfinished := [task for task in tasks.values() if not task.this_try.is_over]:
        for task in unfinished:
            task.step()

    [survivor] = active(dataflow)
    assert tasks[survivor.labels["airflow-run-id"]].this_try.value["jobId"] == survivor.id
    for run, task in tasks.items():
        assert task.this_try.is_final or dataflow.job(task.this_try.value["jobId"]).labels["airflow-run-id"] == run


@pytest.mark.parametrize("strategies", list(itertools.product(NAME_AFTER, repeat=2)), ids="-".join)
def test_a_deploy_that_is_overtaken_just_before_its_launch_leaves_one_job(dataflow, new_task, strategies):
    def overtake(_):
        arguments = {"job_name": "orders", "strategy": strategies[1], "stable_for": 0, "poll_interval": 0.002}
        rival.update(DataflowHook().deploy_streaming_job(template_spec_path=TEMPLATE, **arguments))

    rival = {}
    add_old(dataflow)
    dataflow.before("launch", overtake, skip=launch_number(dataflow, strategies[0]))

    result = new_task(strategy=strategies[0]).run()

    [survivor] = active(dataflow)
    if survivor.id == rival["jobId"]:
        assert "Another deploy launched" in str(result.error) and result.is_final
    else:
        assert result.value["jobId"] == survivor.id


# Leftovers and rivals


def test_nothing_is_drained_before_validation_even_if_two_jobs_run(dataflow, new_task):
    add_deployed(dataflow, "orders-blue"), add_deployed(dataflow, "orders-green")

    result = new_task(template_spec_path="gs://shop/missing.json").run()

    assert "Nothing was drained" in str(result.error) and stops(dataflow) == []


def test_a_retry_does_not_replace_a_job_that_came_after_its_first_try(dataflow, new_task):
    task = new_task(fails())
    task.run()
    rival = add_old(dataflow)

    result = task.run()

    assert result.is_final and f"Another deploy launched job orders ({rival.id})" in str(result.error)
    assert active(dataflow) == [rival] and stops(dataflow) == []


@each_mode
def test_a_bad_overlap_job_whose_drain_fails_is_said_to_have_lost_data(dataflow, new_task, deferrable):
    add_old(dataflow)

    result = new_task(broken(drain=Stop(polls=3, ends="CANCELLED")), strategy="overlap", deferrable=deferrable).run()

    assert "buffered data may be lost" in str(result.error) and "No such table" in str(result.error)
