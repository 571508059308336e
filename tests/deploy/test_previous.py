"""`rollback_to="previous"`, and the `template` that a result names. A Python file's cases are with its other tests."""

import json

import pytest

from dataflow_provider.core.errors import JobError
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.operators import DataflowHealthCheckOperator
from tests.deploy.support import active, add_deployed, broken, each_mode, fails, streams, templates
from tests.support.drive import Task

pytestmark = pytest.mark.slow

V1, V2, V3 = (f"gs://shop/orders-{number}.json" for number in (1, 2, 3))
YAML = "pipeline: {type: chain, transforms: [{type: ReadFromPubSub, config: {topic: %s, format: RAW}}]}"


@pytest.fixture
def release(dataflow, new_task):
    """`release(path, script)` is a new run's deploy of that template."""
    runs = iter(range(100))

    def make(path, *scripts, argument="template_spec_path", **arguments):
        dataflow.add_template(
            path if argument.startswith("template") else "gs://dataflow-templates*", *scripts or [streams()]
        )
        usual = {"template_spec_path": None, argument: path, "rollback_to": "previous", "run_id": f"run-{next(runs)}"}
        return new_task(**usual | arguments)

    return make


def warnings(this_try):
    return this_try.lines("nothing to roll back to")


@each_mode
def test_each_bad_release_goes_back_to_the_last_stable_one_with_todays_parameters(dataflow, release, deferrable):
    assert [release(path, deferrable=deferrable).run().value["template"] for path in (V1, V2)] == [V1, V2]

    for bad in broken(), fails():
        task = release(V3, bad, parameters={"token": "s3cret-value"}, deferrable=deferrable, rollback_to=" Previous")
        assert f"serves now, from {V2}" in str(task.run().error)

    assert templates(dataflow) == [V1, V2, V3, V2, V3, V2]
    assert active(dataflow)[0].parameters == {"token": "s3cret-value"} and "s3cret" not in json.dumps(task.variables)


def test_it_goes_back_to_another_kind_of_template_and_to_a_job_that_has_ended(dataflow, release):
    release(V1, argument="template_path", rollback_to=None).run()
    dataflow.jobs[0].set_state("CANCELLED")

    assert f"serves now, from {V1}" in str(release(V2, broken()).run().error)
    assert [job.kind for job in dataflow.jobs] == ["classic", "flex", "classic"]


def test_a_run_that_only_keeps_the_job_alive_keeps_the_previous_release_alive(dataflow, release):
    release(V1).run()
    assert release(V1, skip_if_unchanged=True).run().value["template"] == V1
    release(V2, broken(), skip_if_unchanged=True).run()
    dataflow.jobs[-1].fail("Out of memory")

    assert f"serves now, from {V1}" in str(release(V2, broken(), skip_if_unchanged=True).run().error)
    assert templates(dataflow) == [V1, V2, V1, V1]


def no_record(dataflow, release):
    add_deployed(dataflow, "orders")


def inline_yaml(dataflow, release):
    release(V1).run()
    assert release(YAML % "a", argument="yaml").run().value["template"] == ""


def changed_file(dataflow, release):
    dataflow.path(file := "gs://shop/orders.yaml").write_text(YAML % "a")
    assert release(file, argument="yaml_file").run().value["template"] == file
    dataflow.path(file).write_text(YAML % "b")


def deleted_file(dataflow, release):
    changed_file(dataflow, release)
    dataflow.path("gs://shop/orders.yaml").unlink()


def needs_a_parameter(dataflow, release):
    release(V1, streams(required=["table"]), parameters={"table": "t"}).run()


@pytest.mark.parametrize(
    ("before", "why"),
    [
        (lambda *_: None, "no release of this name is on record as stable"),
        (no_record, "no release of this name is on record as stable"),
        (inline_yaml, "was inline YAML"),
        (lambda _, release: release(V2).run(), f"was launched from {V2} too"),
        (changed_file, "orders.yaml, or a file that it uses, has changed"),
        (deleted_file, "orders.yaml cannot be launched"),
        (needs_a_parameter, "Missing required parameter"),
    ],
)
def test_with_no_way_back_the_deploy_warns_before_the_drain_and_goes_on(dataflow, release, before, why):
    before(dataflow, release)
    task, at_the_drain = release(V2, broken()), []
    dataflow.before("stop", lambda _: at_the_drain.append(warnings(task.this_try)))

    result = task.run()

    [warning] = warnings(result)
    assert why in warning and at_the_drain in ([], [[warning]])
    assert "No such table" in str(result.error) and [job.template for job in active(dataflow)] == [V2]


@pytest.mark.parametrize("is_changed", [False, True])
def test_a_file_is_launched_again_unless_it_changes_during_the_deploy(dataflow, release, is_changed):
    (file := dataflow.path("gs://shop/orders.yaml")).write_text(YAML % "a")
    release("gs://shop/orders.yaml", argument="yaml_file").run()
    dataflow.after("stop", lambda _: file.write_text(YAML % "ab"[is_changed]))

    result = release(V2, broken()).run()

    assert ("serves now, from gs://shop/orders.yaml" in str(result.error)) != is_changed
    assert len(dataflow.jobs) == 3 - is_changed and len(active(dataflow)) == 1


def test_a_missing_role_is_no_reason_to_go_on_without_a_rollback(dataflow, release):
    dataflow.path("gs://shop/orders.yaml").write_text(YAML % "a")
    release("gs://shop/orders.yaml", argument="yaml_file").run()
    dataflow.fail("storage", 403, times=None)

    assert "403" in str(release(V2).run().error) and dataflow.calls("stop") == []


def test_a_retry_goes_back_to_what_was_previous_when_the_deploy_began(dataflow, release):
    release(V1).run()
    task = release(V2, broken(), retries=1)
    task.start()
    while len(dataflow.jobs) < 2:
        task.step()

    assert f"serves now, from {V1}" in str(task.run().error) and templates(dataflow) == [V1, V2, V1]


def test_a_health_check_names_the_template_that_serves(dataflow, release):
    release(V1, strategy="overlap").run()
    (task := release(V2, strategy="overlap")).run()
    by_hand = dataflow.add_job("clicks", script=streams("RUNNING"))

    choices = {"job_name": "orders"}, {"job_id": dataflow.jobs[1].id}, {"job_id": by_hand.id}
    checks = (Task(DataflowHealthCheckOperator, variables=task.variables, **choice) for choice in choices)
    assert [check.run().value["template"] for check in checks] == [V2, V2, ""]


def test_a_healthy_job_passes_its_check_by_id_while_variables_cannot_be_read(dataflow, release):
    (task := release(V1)).run()
    check = Task(DataflowHealthCheckOperator, variables=task.variables, job_id=dataflow.jobs[0].id)
    check.store.fails = lambda key: key.startswith(("dataflow_deploy", "dataflow_probe"))

    result = check.run()

    assert result.value["template"] == "" and result.lines("The result names no template")


def test_outside_a_task_a_hook_remembers_its_own_releases(dataflow, clock):
    dataflow.add_template(V1, streams())
    dataflow.add_template(V2, broken())
    hook, arguments = DataflowHook(), {"job_name": "orders", "stable_for": 0, "rollback_to": "previous"}
    hook.deploy_streaming_job(template_spec_path=V1, **arguments)

    with pytest.raises(JobError):
        hook.deploy_streaming_job(template_spec_path=V2, **arguments)

    assert hook.check_health(job_name="orders")["template"] == V1
