"""Streaming deploys, through the light driver. A real scheduler is in tests/stack."""

import itertools
from datetime import timedelta

import pytest

from dataflow_provider.core import errors
from dataflow_provider.core.times import now, parse_time
from dataflow_provider.emulator import Message, Script, Step, Stop
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.operators import DataflowDeployStreamingJobOperator
from tests.emulator.discovery import problems
from tests.support.drive import Killer, Task
from tests.support.versions import PythonOperator

pytestmark = pytest.mark.slow

TEMPLATE = "gs://shop/orders.json"
PATHS = {"flex": "template_spec_path", "classic": "template_path"}
NAME_AFTER = {"drain": "orders", "update": "orders", "overlap": "orders-blue"}
OLD_END = {"drain": "DRAINED", "update": "UPDATED", "overlap": "DRAINED"}
STARTING = [Step("QUEUED", polls=1, flex_only=True), Step("PENDING", polls=2)]

each_strategy = pytest.mark.parametrize("strategy", ["drain", "update", "overlap"])
draining_strategies = pytest.mark.parametrize("strategy", ["drain", "overlap"])
each_kind = pytest.mark.parametrize("kind", PATHS)
each_mode = pytest.mark.parametrize("deferrable", [True, False], ids=["deferred", "blocking"])


def streams(*steps, **options):
    """It moves by polls and not by the clock, so a test makes the same requests on any machine."""
    usual = {"streaming": True, "workers_after": 0, "drain": Stop(polls=2), "cancel": Stop(polls=2)}
    return Script(list(steps or [*STARTING, "RUNNING"]), **usual | options)


def broken(**options):
    return streams(messages=[Message("No such table: shop.orders", "ERROR")], **options)


def fails():
    return streams(*STARTING, "FAILED", errors=["No such table: shop.orders"])


@pytest.fixture
def new_task(dataflow):
    """`new_task(script, ...)` is a deploy of `orders`, whose jobs follow these scripts."""
    dataflow.settings.launches_per_minute = None
    dataflow.add_template(TEMPLATE, streams())

    def make(*scripts, kind="flex", **arguments):
        if scripts:
            dataflow.add_template(TEMPLATE, *scripts)
        defaults = {PATHS[kind]: TEMPLATE, "job_name": "orders", "stable_for": 0, "poll_interval": 0.002}
        return Task(DataflowDeployStreamingJobOperator, **defaults | arguments)

    return make


def add_old(dataflow, *steps, name="orders", **options):
    return dataflow.add_job(name, script=streams(*steps or ["RUNNING"], **options))


def states(dataflow):
    return [job.state.removeprefix("JOB_STATE_") for job in dataflow.jobs]


def active(dataflow):
    return [job for job in dataflow.jobs if job.active]


def summary(result):
    return tuple(result.value[key] for key in ("action", "previousJobId", "jobId"))


def stops(dataflow):
    return [(call.job_id, call.body["requestedState"].removeprefix("JOB_STATE_")) for call in dataflow.calls("stop")]


def entered(job, state):
    return next(change.time for change in job.history if change.state == f"JOB_STATE_{state}")


def awaited(task):
    return task.this_try.triggers[-1]["wait"]["condition"]["kind"]


def step_to(task, kind):
    while awaited(task) != kind:
        assert not task.step().is_over


# The steps


@each_mode
@each_kind
@each_strategy
def test_a_deploy_replaces_the_old_job(dataflow, new_task, strategy, kind, deferrable):
    old = add_old(dataflow)

    result = new_task(strategy=strategy, kind=kind, deferrable=deferrable, parameters={"table": "orders"}).run()

    new = dataflow.jobs[-1]
    assert summary(result) == ("replaced", old.id, new.id)
    assert states(dataflow) == [OLD_END[strategy], "RUNNING"]
    assert (new.name, new.kind, new.parameters) == (NAME_AFTER[strategy], kind, {"table": "orders"})
    assert result.xcoms["dataflow_job"]["job"]["id"] == new.id and bool(result.triggers) == deferrable
    assert not problems(dataflow.requests)


@each_strategy
def test_with_nothing_running_it_is_a_first_deploy(dataflow, new_task, strategy):
    dataflow.add_job("orders", "CANCELLED", streaming=True)
    add_old(dataflow, name="orders-eu")

    result = new_task(strategy=strategy).run()

    assert summary(result) == ("launched", "", dataflow.jobs[-1].id)
    assert states(dataflow) == ["CANCELLED", "RUNNING", "RUNNING"] and not stops(dataflow)


@pytest.mark.parametrize("conflicts", [False, True], ids=["validated", "409 at validation"])
def test_drain_validates_then_drains_then_launches(dataflow, new_task, conflicts):
    dataflow.settings.validation_conflicts = conflicts
    old = add_old(dataflow)

    result = new_task().run()

    changes = [(call.call, call.status) for call in dataflow.requests if call.call in ("launch", "stop")]
    assert changes == [("launch", 409)] * conflicts + [("launch", 200), ("stop", 200), ("launch", 200)]
    assert entered(old, "DRAINED") <= dataflow.job(result.value["jobId"]).created


@each_kind
def test_update_sends_the_mapping_and_stops_nothing(dataflow, new_task, kind):
    old, mapping = add_old(dataflow), {"Parse": "ParseOrder", "Debug": ""}

    result = new_task(strategy="update", kind=kind, transform_name_mapping=mapping).run()

    new = dataflow.job(result.value["jobId"])
    assert (new.replaces, new.transform_name_mapping) == (old, mapping)
    assert not stops(dataflow) and not problems(dataflow.requests)


def test_overlap_drains_only_once_the_new_job_is_stable(dataflow, new_task):
    old = add_old(dataflow)

    result = new_task(strategy="overlap", stable_for=0.1).run()

    assert entered(old, "DRAINING") - entered(dataflow.job(result.value["jobId"]), "RUNNING") >= timedelta(seconds=0.09)


def test_colours_alternate_and_the_strategy_can_change(dataflow, new_task):
    previous = ""
    for run, strategy in enumerate(["overlap", "overlap", "update", "overlap", "drain", "overlap"]):
        result = new_task(strategy=strategy, run_id=f"run-{run}").run()
        [job] = active(dataflow)
        assert summary(result)[1:] == (previous, job.id)
        previous = job.id

    assert [job.name.removeprefix("orders") for job in dataflow.jobs] == [
        *("-blue", "-green", "-green", "-blue", "", "-blue")
    ]


def test_validate_only_changes_nothing(dataflow, new_task):
    add_old(dataflow)

    assert summary(new_task(validate_only=True).run()) == ("unchanged", "", "")
    assert states(dataflow) == ["RUNNING"] and len(dataflow.calls("launch")) == 1


@each_kind
def test_the_hook_deploys(dataflow, new_task, kind):
    old = add_old(dataflow)
    arguments = {PATHS[kind]: TEMPLATE, "job_name": "orders", "stable_for": 0, "poll_interval": 0.002}

    result = Task(PythonOperator, python_callable=lambda: DataflowHook().deploy_streaming_job(**arguments)).run()

    assert summary(result) == ("replaced", old.id, dataflow.jobs[1].id)
    assert states(dataflow) == ["DRAINED", "RUNNING"]


# What is running before


@each_strategy
def test_an_old_job_that_is_starting_is_waited_for(dataflow, new_task, strategy):
    old = add_old(dataflow, Step("QUEUED", polls=3), Step("PENDING", polls=3), "RUNNING")

    result = new_task(strategy=strategy).run()

    assert summary(result) == ("replaced", old.id, dataflow.jobs[1].id)
    assert states(dataflow) == [OLD_END[strategy], "RUNNING"]
    assert entered(old, "RUNNING") <= dataflow.jobs[1].created


@each_strategy
@pytest.mark.parametrize(("passing", "end"), [("DRAINING", "DRAINED"), ("CANCELLING", "CANCELLED")])
def test_an_old_job_that_is_stopping_is_waited_for(dataflow, new_task, strategy, passing, end):
    old = add_old(dataflow, Step(passing, polls=4), end)

    result = new_task(strategy=strategy).run()

    assert entered(old, end) <= dataflow.job(result.value["jobId"]).created and not stops(dataflow)


@each_strategy
@pytest.mark.parametrize("name", ["orders", "orders-green"])
def test_a_batch_job_under_the_name_is_an_error(dataflow, new_task, strategy, name):
    add_old(dataflow, Step("QUEUED", polls=2), "RUNNING", name=name, streaming=False)

    result = new_task(strategy=strategy).run()

    assert "batch job" in str(result.error) and result.is_final
    assert states(dataflow) == ["RUNNING"] and not dataflow.calls("launch")


@pytest.mark.parametrize("newer_is_bad", [False, True])
def test_an_unfinished_overlap_is_finished_first(dataflow, new_task, newer_is_bad):
    blue, green = add_old(dataflow, name="orders-blue"), add_old(dataflow, name="orders-green")
    if newer_is_bad:
        green.add_message("No such table", "ERROR")

    result = new_task(strategy="overlap").run()

    first, last = (green, blue) if newer_is_bad else (blue, green)
    assert stops(dataflow) == [(first.id, "DRAINED"), (last.id, "DRAINED")]
    assert summary(result) == ("replaced", last.id, dataflow.jobs[2].id)


# Stable


@pytest.mark.parametrize("shown_by", ["events", "metric"])
def test_running_is_not_stable_until_there_are_workers(dataflow, new_task, shown_by):
    task = new_task(streams("RUNNING", workers_after=None), stable_for=0.05)
    task.start()
    assert not task.step(stop_when=lambda: len(dataflow.calls("metrics")) > 10).is_over

    staffed = now()
    if shown_by == "events":
        dataflow.jobs[0].set_workers(1)
        dataflow.jobs[0].set_metric("CurrentVcpuCount", 0)
    else:
        dataflow.jobs[0].set_metric("CurrentVcpuCount", 2)

    assert task.finish().value["action"] == "launched"
    assert now() - staffed >= timedelta(seconds=0.045)


@pytest.mark.parametrize(
    ("tolerated", "passes"),
    [((), False), ("No such", False), (["^No such table", r"Quota \d+"], True)],
)
def test_only_tolerated_errors_pass(dataflow, new_task, tolerated, passes):
    dataflow.settings.message_page_size = 1
    said = [Message("Slow", "WARNING"), Message("No such table", "ERROR"), Message("Quota 12 is low", "ERROR")]

    result = new_task(streams(messages=said), tolerate_errors=tolerated).run()

    assert (result.error is None) == passes
    if not passes:
        assert "Quota 12" in str(result.error)
        assert ("No such table" in str(result.error)) == (not tolerated)


def test_an_error_late_in_stable_for_counts(dataflow, new_task):
    dataflow.after("messages", lambda _: dataflow.jobs[0].add_message("Out of memory", "ERROR"), skip=3)

    assert "Out of memory" in str(new_task(stable_for=3600).run().error)


def test_a_batch_template_is_an_error(dataflow, new_task):
    add_old(dataflow)

    result = new_task(streams(streaming=False), strategy="overlap").run()

    assert "is a batch job" in str(result.error) and result.is_final and not stops(dataflow)


# The new job is bad


@each_kind
@pytest.mark.parametrize("conflicts", [False, True])
def test_drain_refused_at_validation_drains_nothing(dataflow, new_task, kind, conflicts):
    dataflow.settings.validation_conflicts = conflicts
    add_old(dataflow)

    result = new_task(streams(required=["table"]), kind=kind).run()

    assert "table" in str(result.error) and "Nothing was drained" in str(result.error) and result.is_final
    assert states(dataflow) == ["RUNNING"]


@each_mode
def test_drain_launches_again_if_the_bad_job_has_ended(dataflow, new_task, deferrable):
    old = add_old(dataflow)
    task = new_task(fails(), streams(), deferrable=deferrable)

    first, second = task.run(), task.run()

    assert "No such table" in str(first.error) and "No job of orders is running now" in str(first.error)
    assert not first.is_final
    assert summary(second) == ("replaced", old.id, dataflow.jobs[2].id)


def test_drain_says_that_nothing_runs_if_the_launch_is_refused_after_the_drain(dataflow, new_task):
    add_old(dataflow)
    dataflow.fail("launch", 400, skip=1, message="The subnetwork is gone")

    result = new_task().run()

    assert "The subnetwork is gone" in str(result.error) and "No job of orders is running now" in str(result.error)


@each_mode
@pytest.mark.parametrize("strategy", ["drain", "update"])
def test_a_retry_watches_a_bad_job_that_still_runs_afresh(dataflow, new_task, strategy, deferrable):
    old = add_old(dataflow)
    task = new_task(broken(), strategy=strategy, deferrable=deferrable, stable_for=0.05)

    first, retried, second = task.run(), now(), task.run()

    _, new = dataflow.jobs
    assert "No such table" in str(first.error) and f"Active now: orders ({new.id}), RUNNING." in str(first.error)
    assert not first.is_final
    assert summary(second) == ("replaced", old.id, new.id) and now() - retried >= timedelta(seconds=0.05)


@each_mode
@each_kind
def test_an_incompatible_update_leaves_the_old_job_running(dataflow, new_task, kind, deferrable):
    old = add_old(dataflow)

    result = new_task(streams(compatible=False), strategy="update", kind=kind, deferrable=deferrable).run()

    assert "not compatible" in str(result.error) and f"Active now: orders ({old.id}), RUNNING." in str(result.error)
    assert states(dataflow) == ["RUNNING", "FAILED"]


@each_mode
@pytest.mark.parametrize(("bad", "end"), [(broken, "DRAINED"), (fails, "FAILED")])
def test_overlap_drains_a_bad_job_and_never_touches_the_old(dataflow, new_task, bad, end, deferrable):
    old = add_old(dataflow)
    task = new_task(bad(), streams(), strategy="overlap", deferrable=deferrable)

    first = task.run()

    assert "No such table" in str(first.error) and f"Active now: orders ({old.id}), RUNNING." in str(first.error)
    assert states(dataflow) == ["RUNNING", end] and not first.is_final
    assert summary(task.run()) == ("replaced", old.id, dataflow.jobs[2].id)


def test_overlap_does_not_wait_for_ever_for_a_bad_job_to_drain(dataflow, new_task):
    add_old(dataflow)

    result = new_task(broken(drain=Stop.never()), strategy="overlap").run()

    assert "No such table" in str(result.error) and states(dataflow) == ["RUNNING", "DRAINING"]


def test_overlap_drains_a_job_that_is_not_stable_by_timeout(dataflow, new_task):
    add_old(dataflow)

    result = new_task(streams("RUNNING", workers_after=None), strategy="overlap", timeout=0.1).run()

    assert "no workers yet" in str(result.error) and result.is_final
    assert states(dataflow) == ["RUNNING", "DRAINED"]


# Drains


@each_mode
@draining_strategies
@pytest.mark.parametrize("end", ["CANCELLED", "FAILED"])
def test_a_drain_that_ends_badly_fails_the_task(dataflow, new_task, strategy, end, deferrable):
    add_old(dataflow, drain=Stop(polls=2, ends=end), errors=["Disk full"])
    task = new_task(strategy=strategy, deferrable=deferrable)

    result = task.run()

    assert f"ended {end} instead of DRAINED, so buffered data may be lost" in str(result.error) and result.is_final
    assert states(dataflow) == [end] + ["RUNNING"] * (strategy == "overlap")
    task.clear()
    assert [task.run().value["jobId"]] == [job.id for job in active(dataflow)]


@draining_strategies
@pytest.mark.parametrize("end", ["CANCELLED", "FAILED"])
def test_a_drain_that_ends_badly_during_a_crash_fails_the_retry(dataflow, new_task, strategy, end):
    old, task = add_old(dataflow), new_task(strategy=strategy)
    with Killer(dataflow, task).at("stop", carry_out=True):
        assert task.run().died
    old.set_state(end)

    result = task.run()

    assert "buffered data may be lost" in str(result.error) and result.is_final


@draining_strategies
def test_a_drain_that_outlasts_timeout_is_left_draining(dataflow, new_task, strategy):
    old, task = add_old(dataflow, drain=Stop.never()), new_task(strategy=strategy, timeout=3600)
    task.start()
    step_to(task, "drains")
    wait = task.this_try.triggers[-1]["wait"]
    assert parse_time(wait["deadline"]) - parse_time(task.this_try.triggers[0]["progress"]["started"]) == timedelta(
        hours=1
    )
    wait["deadline"] = now().isoformat()

    result = task.finish()

    assert "left draining" in str(result.error) and result.is_final
    assert stops(dataflow) == [(old.id, "DRAINED")] and states(dataflow)[0] == "DRAINING"


@each_mode
@draining_strategies
def test_cancel_after_turns_the_drain_into_a_cancel(dataflow, new_task, strategy, deferrable):
    old = add_old(dataflow, drain=Stop.never())

    result = new_task(strategy=strategy, deferrable=deferrable, cancel_after=0.05).run()

    assert summary(result) == ("replaced", old.id, dataflow.jobs[1].id) and result.lines("may lose buffered data")
    assert stops(dataflow) == [(old.id, "DRAINED"), (old.id, "CANCELLED")]
    assert entered(old, "CANCELLING") - entered(old, "DRAINING") >= timedelta(seconds=0.045)


@pytest.mark.parametrize("carry_out", [False, True])
def test_a_retry_knows_that_the_cancel_was_its_own(dataflow, new_task, carry_out):
    old, task = add_old(dataflow, drain=Stop.never()), new_task(cancel_after=0.01)
    with Killer(dataflow, task).at("stop", skip=1, carry_out=carry_out):
        assert task.run().died

    assert summary(task.run()) == ("replaced", old.id, dataflow.jobs[-1].id)
    assert states(dataflow) == ["CANCELLED", "RUNNING"]


def test_cancel_after_also_ends_the_drain_of_a_bad_job_left_by_an_earlier_try(dataflow, new_task):
    old = add_old(dataflow)
    task = new_task(broken(drain=Stop.never()), streams(), strategy="overlap", cancel_after=0.01)
    with Killer(dataflow, task).at("stop", carry_out=True):
        assert task.run().died

    assert summary(task.run()) == ("replaced", old.id, dataflow.jobs[-1].id)
    assert states(dataflow) == ["DRAINED", "CANCELLED", "RUNNING"]


# Each run redeploys, unless told otherwise


@each_strategy
def test_skip_if_unchanged(dataflow, new_task, strategy):
    runs = itertools.count()

    def action(**arguments):
        usual = {"strategy": strategy, "skip_if_unchanged": True, "parameters": {"table": "a"}}
        result = new_task(run_id=f"run-{next(runs)}", **usual | arguments).run()
        assert [result.value["jobId"]] == [job.id for job in active(dataflow)]
        return result.value["action"]

    assert [action(), action(), action(skip_if_unchanged=False), action()] == [
        *("launched", "unchanged", "replaced", "unchanged")
    ]
    dataflow.jobs[-1].fail("Out of memory")
    assert [action(), action(max_workers=3), action(max_workers=3, parameters={"table": "b"})] == [
        *("launched", "replaced", "replaced")
    ]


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

    assert crash_everywhere(dataflow, new_task, crash, strategy, kind=kind, deferrable=deferrable) > 15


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

    assert crash_everywhere(dataflow, new_task, crash, strategy) > 3


@each_kind
@each_strategy
@pytest.mark.parametrize("carry_out", [False, True], ids=["never created", "created"])
def test_a_lost_answer_leaves_one_job(dataflow, new_task, strategy, kind, carry_out):
    old = add_old(dataflow)
    dataflow.fail("launch", reset=True, carry_out=carry_out, skip=int(strategy == "drain"))

    result = new_task(strategy=strategy, kind=kind).run()

    assert summary(result) == ("replaced", old.id, dataflow.jobs[-1].id)
    assert states(dataflow) == [OLD_END[strategy], "RUNNING"]


def test_an_unanswered_update_is_not_sent_again_while_its_job_may_be_unlisted(dataflow, new_task):
    dataflow.settings.list_queued_jobs = False
    old = add_old(dataflow)
    dataflow.fail("launch", reset=True, carry_out=True)
    task = new_task(streams(Step("QUEUED"), "RUNNING"), strategy="update", poll_interval=0.05)
    task.start()
    task.step()
    dataflow.jobs[1].advance()

    assert summary(task.finish()) == ("replaced", old.id, dataflow.jobs[1].id)
    assert len(dataflow.calls("launch")) == 1


@each_strategy
@pytest.mark.parametrize("state", ["failed", "restarting"], ids=["killed", "cleared"])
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
def test_a_signal_to_a_blocking_deploy_stops_nothing(dataflow, new_task, strategy, state):
    add_old(dataflow)
    task = new_task(strategy=strategy, stable_for=3600, deferrable=False)
    dataflow.after("messages", lambda _: task.signal_worker(state))

    with Killer(dataflow, task).at("messages", skip=1, carry_out=False):
        assert task.run().died

    assert states(dataflow) == ["RUNNING" if strategy == "overlap" else OLD_END[strategy], "RUNNING"]


@pytest.mark.parametrize("state", ["failed", "restarting"], ids=["killed", "cleared"])
def test_a_deploy_that_is_killed_before_its_drain_does_not_begin_it(dataflow, new_task, state):
    add_old(dataflow)
    task = new_task(deferrable=False)
    dataflow.after("launch", lambda _: task.signal_worker(state))

    assert "ended from outside" in str(task.run().error)
    assert states(dataflow) == ["RUNNING"]


@each_strategy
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
    dataflow.before("launch", overtake, skip=int(strategies[0] == "drain"))

    result = new_task(strategy=strategies[0]).run()

    [survivor] = active(dataflow)
    if survivor.id == rival["jobId"]:
        assert "Another deploy launched" in str(result.error) and result.is_final
    else:
        assert result.value["jobId"] == survivor.id


# Refused input


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"job_name": None}, "job_name is required"),
        ({"template_path": TEMPLATE}, "not both"),
        ({"template_spec_path": None}, "Give either"),
        ({"strategy": "rolling"}, "strategy"),
        ({"wait": False}, "wait cannot be False"),
        ({"stable_for": -1}, "stable_for"),
        ({"stable_for": 60, "timeout": 60}, "longer than stable_for"),
        ({"tolerate_errors": ["("]}, "no regular expression"),
        ({"tolerate_errors": [""]}, "tolerate_errors"),
        ({"transform_name_mapping": {"a": "b"}}, 'only for strategy="update"'),
    ],
)
def test_bad_input_is_refused_before_any_call(dataflow, new_task, arguments, complaint):
    error = new_task(**arguments).run().error

    assert isinstance(error, errors.InvalidInputError) and complaint in str(error)
    assert not dataflow.requests


# Leftovers and rivals


def test_nothing_is_drained_before_validation_even_if_two_jobs_run(dataflow, new_task):
    add_old(dataflow, name="orders-blue"), add_old(dataflow, name="orders-green")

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
