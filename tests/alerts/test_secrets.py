"""What a launch would hide, every other task, callback and trigger hides too."""

import itertools
import json

import pytest
from airflow.providers.common.compat.sdk import DAG, task

from dataflow_provider.emulator import Message, Script, Step
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.notifications import DataflowFailureNotifier
from dataflow_provider.operators import (
    DataflowDeployStreamingJobOperator,
    DataflowLaunchFlexTemplateOperator,
    DataflowListJobMessagesOperator,
    DataflowMetricCheckOperator,
)
from dataflow_provider.sensors import DataflowJobSensor
from tests.support.drive import Task, drive
from tests.support.versions import rendered_templates

pytestmark = pytest.mark.airflow

TEMPLATE = "gs://shop/sales.json"
READERS = {
    DataflowJobSensor: {},
    DataflowMetricCheckOperator: {"metric": "rows", "equals": 0},
    DataflowListJobMessagesOperator: {},
}
_count = itertools.count()


@pytest.fixture
def secret():
    """Airflow never forgets a value that it was told to hide, so each test has its own."""
    return f"horse-{next(_count)}-battery"


def denied(secret):
    return f"OperationalError: password {secret} was denied"


def launch(**arguments):
    return DataflowLaunchFlexTemplateOperator(task_id="launch", template_spec_path=TEMPLATE, **arguments)


@pytest.mark.parametrize("operator", READERS)
def test_a_task_that_knows_only_the_job_hides_its_parameters(dataflow, secret, operator):
    script = Script(["FAILED"], errors=[denied(secret)])
    job = dataflow.add_job("sales", script=script, parameters={"password": secret})

    result = drive(operator, job_id=job.id, **READERS[operator])

    assert "was denied" in repr(result) and secret not in repr(result)


def test_the_hook_hides_them_in_messages(dataflow, secret):
    job = dataflow.add_job("sales", parameters={"dsn": secret})
    job.add_message(denied(secret))

    assert denied("<value of dsn>") in str(DataflowHook().list_job_messages(job_id=job.id))


@pytest.mark.slow
@pytest.mark.parametrize("is_mapped", [False, True], ids=["plain", "mapped"])
def test_the_upstream_task_tells_them_for_a_job_that_failed_to_start(dataflow, run_dag, monkeypatch, secret, is_mapped):
    dataflow.settings.describe_failed_starts = False
    dataflow.add_template(TEMPLATE, Script.fails_in_launcher("Traceback (most recent call last):", denied(secret)))
    monkeypatch.setenv("AIRFLOW_VAR_DSN", secret)
    alerts, parameters = [], {"dsn": "{{ var.value.dsn }}"}
    alert = DataflowFailureNotifier(lambda context: alerts.append(context["dataflow"]))
    with DAG("leak", default_args={"on_failure_callback": alert, "poll_interval": 0.01}):
        if is_mapped:
            partial = DataflowLaunchFlexTemplateOperator.partial(task_id="launch", template_spec_path=TEMPLATE)
            wait = DataflowJobSensor.partial(task_id="wait").expand(
                job_id=partial.expand(parameters=[parameters]).output
            )
        else:
            wait = DataflowJobSensor(task_id="wait", job_id=launch(parameters=parameters).output)

    result = run_dag(wait.dag)["wait", 0 if is_mapped else -1]

    assert [alert.cause for alert in alerts] == [denied("<value of dsn>")]
    assert secret not in f"{result!r} {alerts!r}"


def failed_start(secret):
    return Script.fails_in_launcher("Traceback (most recent call last):", denied(secret), errors=[denied(secret)])


@pytest.mark.parametrize("operator", READERS)
def test_a_task_that_cannot_know_them_shows_only_the_kind_of_a_failed_start(dataflow, secret, operator):
    job = dataflow.add_job("sales", script=failed_start(secret), parameters={"dsn": secret})
    job.set_state("FAILED")
    dataflow.settings.describe_failed_starts = False

    result = drive(operator, job_id=job.id, log_messages="ERROR", **READERS[operator])

    assert "OperationalError [the text is not shown]" in repr(result) and secret not in repr(result)


def test_nor_does_it_show_the_errors_of_a_job_that_was_cancelled_before_it_started(dataflow, secret):
    dataflow.settings.describe_failed_starts = False
    job = dataflow.add_job("sales", script=Script.holds("QUEUED"))
    job.add_message(denied(secret), "ERROR")
    job.set_state("CANCELLED")

    result = drive(DataflowJobSensor, job_id=job.id)

    assert "ended CANCELLED" in str(result.error) and secret not in repr(result)


def test_a_deploy_does_not_show_the_parameters_of_a_release_that_failed_to_start(dataflow, secret):
    dataflow.settings.describe_failed_starts = False
    dataflow.add_job("orders", script=failed_start(secret), parameters={"dsn": secret}).set_state("FAILED")
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING", streaming=True, workers_after=0))

    result = drive(
        DataflowDeployStreamingJobOperator,
        template_spec_path=TEMPLATE,
        job_name="orders",
        parameters={"dsn": "the-corrected-one"},
        stable_for=0,
        poll_interval=0.01,
    )

    assert result.value["previousCause"].startswith("OperationalError") and secret not in repr(result)


@pytest.mark.slow
@pytest.mark.parametrize("through", ["params", "another branch", "the hook, in the same task", "the hook, upstream"])
def test_no_way_to_launch_in_the_same_dag_leaks_them(dataflow, run_dag, secret, through):
    dataflow.settings.describe_failed_starts = False
    dataflow.add_template(TEMPLATE, failed_start(secret))

    def launch_by_hook():
        return DataflowHook().launch_flex_template(TEMPLATE, job_name="sales", parameters={"dsn": secret})

    with DAG("leak", params={"dsn": "the-dags-own"}, default_args={"poll_interval": 0.01}) as dag:
        if through == "params":
            first = launch(params={"dsn": secret}, parameters={"dsn": "{{ params.dsn }}"})
            DataflowJobSensor(task_id="wait", job_id=first.output)
        elif through == "another branch":
            launch(job_name="sales", parameters={"dsn": secret})
            task(lambda: None, task_id="gate")() >> DataflowJobSensor(task_id="wait", job_name="sales")
        elif through == "the hook, upstream":
            DataflowJobSensor(task_id="wait", job_id=task(launch_by_hook)())
        else:
            task(lambda: DataflowHook().wait_for_job(launch_by_hook(), poll_interval=0.01), task_id="wait")()

    result = run_dag(dag)["wait"]

    # Under `dag.test()` all tasks share one process, so a sensor can know what the hook has launched.
    assert "OperationalError" in str(result.error) and secret not in repr(result)
    assert "<value of dsn>" in str(result.error) or through == "the hook, upstream"


def test_a_callback_with_no_error_at_hand_hides_them(dataflow, secret):
    job = dataflow.add_job("sales", parameters={"password": secret})
    job.add_message(denied(secret), "ERROR")
    alerts = []
    sensor = Task(DataflowJobSensor, job_id=job.id, on_failure_callback=DataflowFailureNotifier(alerts.append))

    sensor.start()
    sensor.call_failure_callbacks()

    assert "was denied" in repr(alerts[0]["dataflow"]) and secret not in repr(alerts[0]["dataflow"])


@pytest.mark.parametrize("is_described", [True, False], ids=["described", "not described"])
@pytest.mark.parametrize("operator", [DataflowLaunchFlexTemplateOperator, DataflowJobSensor])
def test_the_triggerer_hides_them_in_log_messages_and_stores_none(dataflow, secret, operator, is_described):
    script = Script([Step("RUNNING", polls=2), Step("RUNNING", polls=3, messages=[Message(denied(secret))]), "DONE"])
    if operator is DataflowJobSensor:
        arguments = {"job_id": dataflow.add_job("sales", script=script, parameters={"dsn": secret}).id}
    else:
        dataflow.add_template(TEMPLATE, script)
        arguments = {"template_spec_path": TEMPLATE, "parameters": {"dsn": secret}, "wait": True}
    if not is_described and operator is not DataflowJobSensor:
        dataflow.after("launch", lambda _: dataflow.jobs[0].parameters.clear())

    result = drive(operator, log_messages="BASIC", poll_interval=0.01, **arguments)

    assert result.value and len(result.lines(denied("<value of dsn>"))) == 1 and secret not in repr(result)


@pytest.mark.slow
@pytest.mark.parametrize("field", ["parameters", "environment"])
def test_rendered_templates_hide_a_password_in_json_text_or_a_pipeline_option(dataflow, run_dag, secret, field):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING"))
    given = {"parameters": {"password": secret}, "environment": {"additionalPipelineOptions": [f"password={secret}"]}}
    with DAG("rendered") as dag:
        launch(**{field: json.dumps(given[field])})

    assert run_dag(dag)["launch"].value

    assert secret in json.dumps(dataflow.calls("launch")[0].body)
    assert "password" in (shown := str(rendered_templates("rendered")[field])) and secret not in shown


def test_a_huge_message_is_cut_and_marked_in_a_result_and_in_the_log(dataflow):
    job = dataflow.add_job("sales", "DONE")
    job.add_message("x" * 1_000_000)

    [message] = DataflowHook().list_job_messages(job_id=job.id)["messages"][-1:]
    [line] = drive(DataflowJobSensor, job_id=job.id, log_messages="BASIC").lines("xxx")

    assert all(len(text) < 10_200 and "characters" in text for text in (message["text"], line))
