"""Tasks in a task group that loops, and the tasks around it."""

import pytest
from airflow.models.variable import Variable
from airflow.providers.common.compat.sdk import DAG, task_group
from airflow.utils.session import create_session

from dataflow_provider.emulator import Script
from dataflow_provider.notifications import DataflowFailureNotifier
from dataflow_provider.operators import DataflowGetJobOperator, DataflowLaunchFlexTemplateOperator
from dataflow_provider.sensors import DataflowJobSensor
from tests.support.versions import EmptyOperator, PythonOperator, needs_loops

pytestmark = [needs_loops, pytest.mark.quick]

TEMPLATE = "gs://shop/sales.json"
DONE, FAILED = Script.holds("DONE"), Script.holds("FAILED", errors=["KeyError: 'city'"])


def launch(**arguments):
    return DataflowLaunchFlexTemplateOperator(task_id="launch", template_spec_path=TEMPLATE, **arguments)


def twice(body):
    return task_group(prefix_group_id=False, group_id="body")(body).loop(max_iterations=2)


def variables():
    with create_session() as session:
        return {key for (key,) in session.query(Variable.key)} - {"dataflow_deployment_id"}


@pytest.mark.parametrize("deferrable", [True, False])
def test_a_retry_in_the_second_iteration_gets_a_third_job_and_no_variable_is_left(dataflow, run_dag, deferrable):
    dataflow.add_template(TEMPLATE, DONE, FAILED, Script(["RUNNING", "RUNNING", "DONE"]))
    with DAG("loop") as dag:
        twice(lambda: launch(wait=True, deferrable=deferrable, retries=1))
    before = variables()

    assert run_dag(dag).state == "success"
    assert [job.state[10:] for job in dataflow.jobs] == ["DONE", "FAILED", "DONE"] and variables() == before


def test_a_mapped_launch_has_a_name_for_each_iteration_and_index(dataflow, run_dag):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING"))
    with DAG("loop") as dag:
        shared = {"task_id": "launch", "template_spec_path": TEMPLATE}
        twice(lambda: DataflowLaunchFlexTemplateOperator.partial(**shared).expand(max_workers=[1, 2]))

    assert run_dag(dag).state == "success"
    assert sorted(job.name[-12:-9] for job in dataflow.jobs) == ["1-0", "1-1", "2-0", "2-1"]


def test_after_the_loop_a_name_means_the_last_iterations_job(dataflow, run_dag):
    dataflow.add_template(TEMPLATE, DONE, FAILED)
    with DAG("loop") as dag:
        mapped = DataflowGetJobOperator.partial(task_id="get").expand(job_name=["sales"])
        twice(lambda: launch(job_name="sales")) >> [DataflowJobSensor(task_id="wait", job_name="sales"), mapped]

    run = run_dag(dag)

    assert dataflow.jobs[1].id in str(run["wait"].error)
    assert run["get", 0].value["jobId"] == dataflow.jobs[1].id


def test_in_the_loop_a_name_means_the_iterations_own_job(dataflow, run_dag):
    dataflow.add_template(TEMPLATE, DONE, FAILED)
    with DAG("loop") as dag:
        twice(lambda: launch(job_name="sales") >> DataflowJobSensor(task_id="wait", job_name="sales"))

    [error] = run_dag(dag)["wait"].errors

    assert dataflow.jobs[1].id in str(error) and "KeyError: 'city'" in str(error)


def test_a_sensor_beside_the_launch_does_not_pass_on_the_previous_iterations_job(dataflow, run_dag):
    def body():
        # In the second iteration, the launch has not launched when the sensor looks.
        first = launch(job_name="sales", validate_only="{{ loop.index == 2 }}")
        sensor = DataflowJobSensor(task_id="wait", job_name="sales", timeout=0.3)
        # `dag.test()` runs one task at a time, so the sensor must not come first.
        PythonOperator(task_id="pause", python_callable=lambda: None) >> sensor
        [first, sensor] >> EmptyOperator(task_id="end")

    dataflow.add_template(TEMPLATE, DONE)
    with DAG("loop") as dag:
        twice(body)

    [error] = run_dag(dag)["wait"].errors

    assert f"Passed over job sales ({dataflow.jobs[-1].id})" in str(error)


def test_an_alert_names_the_iteration(dataflow, run_dag):
    dataflow.add_template(TEMPLATE, DONE, FAILED)
    alerts = []
    alert = DataflowFailureNotifier(lambda context: alerts.append(context["dataflow"]))
    with DAG("loop", on_failure_callback=alert) as dag:
        twice(lambda: launch(wait=True, on_failure_callback=alert))

    run_dag(dag)

    assert [(each.cause, each.job_id) for each in alerts] == [("KeyError: 'city'", dataflow.jobs[1].id)] * 2
    assert "loop.launch, iteration 2, run" in alerts[0].summary and alerts[0].task_url.endswith("&region_index=2")
