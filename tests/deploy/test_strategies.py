"""What each strategy does when all goes well."""

import itertools
from datetime import timedelta

import pytest

from dataflow_provider.core import errors
from dataflow_provider.emulator import Step
from dataflow_provider.hooks import DataflowHook
from tests.deploy.support import (
    NAME_AFTER,
    OLD_END,
    PATHS,
    TEMPLATE,
    active,
    add_deployed,
    add_old,
    each_kind,
    each_mode,
    each_strategy,
    entered,
    launch_number,
    states,
    stops,
    summary,
)
from tests.emulator.discovery import problems
from tests.support.drive import Task
from tests.support.versions import PythonOperator

pytestmark = pytest.mark.slow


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
    add_old(dataflow, name="orders-eu")

    result = new_task(strategy=strategy).run()

    assert summary(result) == ("launched", "", dataflow.jobs[-1].id)
    assert (result.value["previousState"], result.value["previousCause"]) == ("", "")
    assert states(dataflow) == ["RUNNING", "RUNNING"] and not stops(dataflow)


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
    assert states(dataflow) == ["RUNNING"] and len(dataflow.calls("launch")) == launch_number(dataflow, "drain")


@each_kind
def test_the_hook_deploys(dataflow, new_task, kind):
    old = add_old(dataflow)
    arguments = {PATHS[kind]: TEMPLATE, "job_name": "orders", "stable_for": 0, "poll_interval": 0.002}

    result = Task(PythonOperator, python_callable=lambda: DataflowHook().deploy_streaming_job(**arguments)).run()

    assert summary(result) == ("replaced", old.id, dataflow.jobs[1].id)
    assert states(dataflow) == ["DRAINED", "RUNNING"]


# What is running before


@each_strategy
def test_an_old_job_that_is_starting_is_waited_for(dataflow, new_task, unkind, strategy):
    old = add_old(dataflow, Step("QUEUED", polls=3), Step("PENDING", polls=3), "RUNNING")

    result = new_task(strategy=strategy).run()

    assert summary(result) == ("replaced", old.id, dataflow.jobs[1].id)
    assert states(dataflow) == [OLD_END[strategy], "RUNNING"]
    # No list shows the queued job, and an overlap's own name is free. It finds the old job afterwards.
    assert entered(old, "RUNNING") <= dataflow.jobs[1].created or (unkind and strategy == "overlap")


@each_strategy
@pytest.mark.parametrize(("passing", "end"), [("DRAINING", "DRAINED"), ("CANCELLING", "CANCELLED")])
def test_an_old_job_that_is_stopping_is_waited_for(dataflow, new_task, strategy, passing, end):
    old = add_old(dataflow, Step(passing, polls=4), end)

    result = new_task(strategy=strategy).run()

    assert entered(old, end) <= dataflow.job(result.value["jobId"]).created and not stops(dataflow)


@each_strategy
def test_a_batch_job_under_the_name_is_an_error(dataflow, new_task, unkind, strategy):
    add_old(dataflow, Step("PENDING" if unkind else "QUEUED", polls=2), "RUNNING", streaming=False)

    result = new_task(strategy=strategy).run()

    assert "batch job" in str(result.error) and result.is_final
    assert len(active(dataflow)) == 1 and not stops(dataflow) and not dataflow.calls("launch")


@pytest.mark.parametrize("newer_is_bad", [False, True])
def test_an_unfinished_overlap_is_finished_first(dataflow, new_task, newer_is_bad):
    blue, green = add_deployed(dataflow, "orders-blue"), add_deployed(dataflow, "orders-green")
    if newer_is_bad:
        green.add_message("No such table", "ERROR")

    result = new_task(strategy="overlap").run()

    first, last = (green, blue) if newer_is_bad else (blue, green)
    assert stops(dataflow) == [(first.id, "DRAINED"), (last.id, "DRAINED")]
    assert summary(result) == ("replaced", last.id, dataflow.jobs[2].id)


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
