"""What a launch sends and returns."""

import pytest
from airflow.providers.common.compat.sdk import DAG, task
from pydantic.alias_generators import to_snake

from dataflow_provider.core import errors
from dataflow_provider.emulator import Script
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.operators import (
    DataflowGetJobOperator,
    DataflowLaunchClassicTemplateOperator,
    DataflowLaunchFlexTemplateOperator,
)
from tests.emulator.discovery import document, problems
from tests.support.drive import drive
from tests.support.versions import shown_link

TEMPLATE = "gs://shop/sales & more.json"
KEYS = {"jobId", "jobName", "jobType", "region", "projectId", "createTime", "jobUrl"}
SCHEMAS = {"flex": "FlexTemplateRuntimeEnvironment", "classic": "RuntimeEnvironment"}
both_kinds = pytest.mark.parametrize("kind", SCHEMAS)


@pytest.fixture(autouse=True)
def template_and_valid_requests(dataflow):
    dataflow.add_template(TEMPLATE, Script.succeeds())
    yield
    assert problems(dataflow.requests) == []


def launch(kind, job_name="sales", **arguments):
    return getattr(DataflowHook(), f"launch_{kind}_template")(TEMPLATE, job_name=job_name, **arguments)


def fields_of(kind):
    return document("dataflow.v1b3")["schemas"][SCHEMAS[kind]]["properties"]


@both_kinds
def test_one_call_launches_the_job_with_every_argument(dataflow, kind):
    result = launch(
        kind,
        parameters='{"city": " Pune ", "empty": ""}',
        machine_type="n2-standard-2",
        max_workers="4",
        num_workers=2,
        service_account_email="worker@example-project.iam.gserviceaccount.com",
        temp_location="gs://shop/tmp",
        subnetwork="regions/us-central1/subnetworks/data",
        labels={"team": "data"},
        environment={"ip_configuration": "private", "enableStreamingEngine": "false", "network": None},
    )

    [job] = dataflow.jobs
    assert len(dataflow.requests) == 1
    assert (job.name, job.template, job.parameters) == ("sales", TEMPLATE, {"city": " Pune ", "empty": ""})
    assert job.labels["team"] == "data"
    assert {name: value for name, value in job.environment.items() if name != "additionalUserLabels"} == {
        "machineType": "n2-standard-2",
        "maxWorkers": 4,
        "numWorkers": 2,
        "serviceAccountEmail": "worker@example-project.iam.gserviceaccount.com",
        "tempLocation": "gs://shop/tmp",
        "subnetwork": "regions/us-central1/subnetworks/data",
        "ipConfiguration": "WORKER_IP_PRIVATE",
        "enableStreamingEngine": False,
    }
    assert result.keys() == KEYS
    assert (result["jobId"], result["jobType"]) == (job.id, "" if kind == "flex" else "JOB_TYPE_BATCH")
    console = "https://console.cloud.google.com/dataflow/jobs"
    assert result["jobUrl"] == f"{console}/us-central1/{job.id}?project=example-project"


def typed_and_sent(schema):
    if "enum" in schema:
        return schema["enum"][-1].lower(), schema["enum"][-1]
    return {
        "string": ("gs://shop/x", "gs://shop/x"),
        "integer": ("30", 30),
        "boolean": ("True", True),
        "array": ("one", ["one"]),
    }[schema["type"]]


@both_kinds
@pytest.mark.parametrize("spell", [str, to_snake])
def test_environment_takes_every_field_that_the_api_has(dataflow, kind, spell):
    fields = {name: schema for name, schema in fields_of(kind).items() if name != "additionalUserLabels"}
    # These two cannot go with a zone, or with each other.
    apart = [{name: fields.pop(name)} for name in ("workerRegion", "workerZone")]
    for number, group in enumerate([fields, *apart]):
        environment = {spell(name): typed_and_sent(schema)[0] for name, schema in group.items()}
        result = launch(kind, f"sales-{number}", environment=environment | {spell("additionalUserLabels"): {"a": "b"}})

        sent = dict(dataflow.job(result["jobId"]).environment)
        assert sent.pop("additionalUserLabels")["a"] == "b"
        assert sent == {name: typed_and_sent(schema)[1] for name, schema in group.items()}


@pytest.mark.parametrize(("kind", "other"), [("flex", "classic"), ("classic", "flex")])
def test_environment_refuses_every_field_of_the_other_kind(kind, other):
    foreign = fields_of(other).keys() - fields_of(kind).keys()
    assert foreign
    for name in foreign:
        with pytest.raises(errors.InvalidInputError, match=f"{name}, which only"):
            launch(kind, environment={name: typed_and_sent(fields_of(other)[name])[0]})


@both_kinds
def test_validate_only_starts_nothing_and_still_reports_a_bad_launch(dataflow, kind):
    dataflow.add_template(TEMPLATE, Script.succeeds(required=["day"]))

    result = launch(kind, validate_only=True, parameters={"day": "monday"})
    with pytest.raises(errors.RejectedError, match="day"):
        launch(kind, validate_only=True)

    assert (result.keys(), result["jobId"], result["jobUrl"]) == (KEYS, "", "")
    assert dataflow.jobs == []


def test_a_launch_that_lands_in_another_region_is_an_error_and_is_left_running(dataflow):
    with pytest.raises(errors.WrongRegionError, match="not stopped"):
        DataflowHook(region="europe-west15").launch_flex_template(TEMPLATE, job_name="sales")

    assert [request.call for request in dataflow.requests] == ["launch"]


def test_the_hook_waits_and_stops_outside_a_task(dataflow):
    hook = DataflowHook()
    assert launch("flex", wait=True, poll_interval=0.02)["currentState"] == "JOB_STATE_DONE"

    job = dataflow.add_job("clicks", streaming=True)
    assert hook.wait_for_job(job_name="clicks")["jobId"] == job.id
    stopped = hook.stop_job(job.id, requested_state="drained", wait=True, poll_interval=0.02)
    assert stopped["currentState"] == "JOB_STATE_DRAINED"


@pytest.mark.slow
def test_a_task_names_labels_and_links_its_job(dataflow, run_dag):
    with DAG("Nightly_Sales") as dag:
        flex = DataflowLaunchFlexTemplateOperator(task_id="flex", template_spec_path=TEMPLATE, region="europe-west1")
        DataflowLaunchClassicTemplateOperator(task_id="classic", template_path=TEMPLATE, job_name="as-given")
        DataflowGetJobOperator(task_id="by_result", job_id=flex.output)
        DataflowGetJobOperator(task_id="by_id", job_id=flex.output["jobId"], region="europe-west1")

    run = run_dag(dag)

    result = run["flex"].value
    assert result.keys() == run["classic"].value.keys() == KEYS
    assert result["jobName"].startswith("nightly-sales-flex-")
    assert run["classic"].value["jobName"] == "as-given"
    labels = run["by_result"].value["labels"]
    assert (labels["airflow-dag-id"], labels["airflow-task-id"]) == ("nightly_sales", "flex")
    assert labels["airflow-run-id"].startswith("manual__")
    for name in ("flex", "by_result", "by_id"):
        assert run[name].value["jobId"] == result["jobId"]
        assert shown_link(run[name].xcoms) == result["jobUrl"]


@pytest.mark.slow
def test_every_hook_method_works_inside_a_task(dataflow, run_dag):
    dataflow.add_template(TEMPLATE, Script.succeeds(metrics={"orders": 5}, messages=["Hello"]))
    stream = dataflow.add_job("clicks", streaming=True)

    @task
    def work():
        hook = DataflowHook()
        first = launch("flex")
        hook.wait_for_job(first, poll_interval=0.02)
        second = launch("classic", wait=True, poll_interval=0.02)
        return [
            hook.test_connection()[0],
            hook.get_job(job_name="sales")["jobId"] == second["jobId"] != first["jobId"],
            hook.list_jobs()["jobCount"],
            [metric["value"] for metric in hook.get_job_metrics(first)["metrics"] if metric["name"] == "orders"],
            "Hello" in [message["text"] for message in hook.list_job_messages(first)["messages"]],
            hook.stop_job(job_name="clicks", requested_state="cancelled")["jobId"],
        ]

    with DAG("hook") as dag:
        work()

    assert run_dag(dag)["work"].value == [True, True, 3, [5], True, stream.id]


def test_a_parameter_that_the_job_quotes_is_kept_out_of_the_error(dataflow):
    secret, path = "jdbc:pg://db/shop?password=hunter22", "gs://shop/orders.csv"
    dataflow.add_template("gs://shop/quotes.json", Script.fails(f"Cannot copy {path} to {secret} or pg://u:pw@h"))

    outcome = drive(
        DataflowLaunchFlexTemplateOperator,
        template_spec_path="gs://shop/quotes.json",
        parameters={"url": secret, "input": path},
        wait=True,
        poll_interval=0.02,
    )

    assert f"Cannot copy {path} to <value of url> or pg://u:***@h" in str(outcome.error)
    assert "hunter22" not in str(outcome.xcoms)
