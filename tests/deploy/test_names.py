"""A name means the same job to a deploy and to every other task."""

import itertools

import pytest

from dataflow_provider.emulator import Step
from dataflow_provider.operators import (
    DataflowGetJobOperator,
    DataflowLaunchFlexTemplateOperator,
    DataflowMetricCheckOperator,
    DataflowStopJobOperator,
)
from dataflow_provider.sensors import DataflowJobSensor
from tests.deploy.support import TEMPLATE, active, add_deployed, add_old, each_strategy, states, stops, streams, summary
from tests.support.drive import Task

pytestmark = pytest.mark.slow

DRAIN = {"requested_state": "DRAINED", "missing_ok": True, "wait": True}
READERS = {
    DataflowGetJobOperator: {},
    DataflowJobSensor: {"timeout": 1},
    DataflowMetricCheckOperator: {"metric": "rows", "equals": 5},
    DataflowStopJobOperator: DRAIN,
}


@pytest.fixture
def by_name(new_task):
    """Runs a task of another DAG in the same Airflow, and gives the id of the job that it took, or its error."""
    variables = new_task().variables

    def run(operator, name="orders", **arguments):
        arguments = {"job_name": name, "poll_interval": 0.002, **READERS[operator], **arguments}
        task = Task(operator, task_id="other", variables=variables, **arguments)
        result = task.run()
        return str(result.error) if result.error else result.xcoms.get("dataflow_job", {"job": {"id": ""}})["job"]["id"]

    return run


@pytest.mark.parametrize("operator", READERS)
def test_the_name_means_the_job_that_was_deployed_under_it(dataflow, new_task, by_name, operator):
    blue = dataflow.job(new_task(streams(metrics={"rows": 5}), strategy="overlap").run().value["jobId"])

    assert blue.name == "orders-blue" and by_name(operator) == blue.id
    assert blue.active == (operator is not DataflowStopJobOperator)


def test_a_job_of_a_release_that_saved_nothing_is_known_by_its_labels_also_once_it_has_ended(dataflow, by_name):
    green = add_deployed(dataflow, "orders-green")

    assert by_name(DataflowStopJobOperator) == green.id
    assert by_name(DataflowJobSensor, until="DRAINED", ended_after="2020-01-01") == green.id


@pytest.mark.parametrize("operator", READERS)
@pytest.mark.parametrize("name", ["orders-blue", "orders-1a2b3c4d"])
def test_no_task_passes_beside_a_stream_that_might_be_the_one_meant(dataflow, by_name, operator, name):
    other = add_old(dataflow, name=name)

    assert f"streaming job {name} ({other.id})" in by_name(operator) and not stops(dataflow)


def test_a_stop_in_the_middle_of_an_overlap_is_refused(dataflow, by_name):
    jobs = [add_deployed(dataflow, name) for name in ("orders-blue", "orders-green")]

    error = by_name(DataflowStopJobOperator)

    assert all(job.id in error for job in jobs) and not stops(dataflow)


@each_strategy
@pytest.mark.parametrize("name", ["orders-blue", "orders-1a2b3c4d"])
def test_a_deploy_refuses_beside_a_look_alike(dataflow, new_task, strategy, name):
    other = add_old(dataflow, name=name)

    result = new_task(strategy=strategy).run()

    assert result.is_final and f'replaces="{other.id}"' in str(result.error) and "replaces=False" in str(result.error)
    assert states(dataflow) == ["RUNNING"] and not dataflow.calls("launch")


@each_strategy
@pytest.mark.parametrize("name", ["orders-blue", "orders-1a2b3c4d", "legacy"])
@pytest.mark.parametrize("by", ["id", "name"])
def test_replaces_names_the_job_and_is_ignored_once_that_has_ended(dataflow, new_task, by_name, strategy, name, by):
    previous = add_old(dataflow, name=name)
    replaces = getattr(previous, by)

    for run in "ab":
        result = new_task(strategy=strategy, replaces=replaces, run_id=run).run()
        [job] = active(dataflow)
        assert summary(result) == ("replaced", previous.id, job.id)
        previous = job
    assert by_name(DataflowGetJobOperator) == job.id


@each_strategy
def test_replaces_false_leaves_look_alikes_alone(dataflow, new_task, strategy):
    others = [add_old(dataflow, name=name) for name in ("orders-blue", "orders-1a2b3c4d")]

    assert new_task(strategy=strategy, replaces=False).run().value["action"] == "launched"
    assert all(job.active for job in others) and not stops(dataflow)


def test_an_overlap_with_no_free_colour_launches_nothing(dataflow, new_task):
    add_deployed(dataflow, "orders-green"), add_old(dataflow, name="orders-blue", streaming=False)

    assert "No name is free" in str(new_task(strategy="overlap").run().error) and not dataflow.calls("launch")


def test_a_job_that_was_deployed_under_the_longer_name_is_no_look_alike(dataflow, new_task):
    other = dataflow.job(new_task(job_name="orders-blue", task_id="other").run().value["jobId"])

    assert new_task().run().value["action"] == "launched" and other.active


@each_strategy
def test_deploys_and_skips_need_no_labels(dataflow, new_task, strategy):
    dataflow.settings.show_labels = False
    add_old(dataflow)
    runs = itertools.count()

    def action(**arguments):
        return new_task(strategy=strategy, skip_if_unchanged=True, run_id=f"run-{next(runs)}", **arguments).run()

    first = action()

    assert [each.value["action"] for each in (first, action(), action(max_workers=2))] == [
        "replaced",
        "unchanged",
        "replaced",
    ]
    assert len(active(dataflow)) == 1 and len(first.lines("none of the provider's labels")) == 1


def test_a_name_from_before_todays_rule_is_tried_as_given_first(dataflow, new_task, by_name):
    old = add_old(dataflow, name="orders_stream")
    assert by_name(DataflowGetJobOperator, "orders_stream") == old.id

    result = new_task(job_name="orders_stream").run()

    [new] = active(dataflow)
    assert summary(result) == ("replaced", old.id, new.id) and new.name == "orders-stream"
    assert by_name(DataflowStopJobOperator, "orders_stream") == new.id


def test_a_launch_refuses_a_name_that_a_deployed_job_holds_under_a_colour(dataflow, new_task):
    deploy = new_task(strategy="overlap")
    blue = deploy.run().value["jobId"]

    launch = Task(
        DataflowLaunchFlexTemplateOperator, variables=deploy.variables, template_spec_path=TEMPLATE, job_name="orders"
    )

    assert blue in str(launch.run().error) and len(dataflow.jobs) == 1


def test_a_sensor_that_began_before_the_deploy_finds_its_job(dataflow, new_task):
    deploy = new_task(strategy="overlap")
    sensor = Task(DataflowJobSensor, variables=deploy.variables, job_name="orders", poll_interval=0.002, timeout=90)

    assert not sensor.start().is_over
    blue = deploy.run().value["jobId"]

    assert sensor.finish().value["jobId"] == blue


def test_a_stop_waits_to_see_what_a_queued_look_alike_is(dataflow, by_name):
    dataflow.settings.list_queued_jobs = True
    other = add_old(dataflow, Step("QUEUED", polls=6), "RUNNING", name="orders-1a2b3c4d")

    assert f"streaming job {other.name}" in by_name(DataflowStopJobOperator) and not stops(dataflow)


def test_replaces_does_not_take_a_later_job_of_the_same_name(dataflow, new_task):
    add_old(dataflow, name="legacy")
    assert new_task(replaces="legacy").run().value
    later = add_old(dataflow, name="legacy")

    result = new_task(replaces="legacy", run_id="next").run()

    assert result.is_final and f'replaces="{later.id}"' in str(result.error)
    assert states(dataflow) == ["DRAINED", "RUNNING", "RUNNING"]


def test_replaces_drains_the_job_that_it_names_though_that_is_the_newer_one(dataflow, new_task):
    new_task().run()
    other = add_old(dataflow, name="orders-1a2b3c4d")

    assert new_task(replaces=other.id, strategy="update", run_id="next").run().value
    assert states(dataflow) == ["UPDATED", "DRAINED", "RUNNING"]


@pytest.mark.parametrize("typo", ["legac", "2026-01-31_00_00_00-1"])
def test_a_first_deploy_refuses_a_replaces_that_names_no_job(dataflow, new_task, typo):
    legacy = add_old(dataflow, name="legacy")

    assert typo in str(new_task(replaces=typo).run().error) and not dataflow.calls("launch")
    legacy.set_state("DRAINED")
    assert new_task(replaces="legacy").run().value["action"] == "launched"
