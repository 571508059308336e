"""Tasks in a task group that loops, and the tasks around it."""

import pytest
from airflow.models.variable import Variable
from airflow.providers.common.compat.sdk import DAG, chain, task_group
from airflow.utils.session import create_session

from dataflow_provider.emulator import Script
from dataflow_provider.hooks import DataflowHook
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


def through_the_hook(loop):
    DataflowHook().launch_flex_template(TEMPLATE, job_name="sales", validate_only=loop.index == 2)


# In the second iteration, none of these has launched when the sensor looks.
LATE = {"task_id": "launch", "template_spec_path": TEMPLATE, "validate_only": "{{ loop.index == 2 }}"}
LATE_LAUNCHES = {
    "plain": lambda: DataflowLaunchFlexTemplateOperator(job_name="sales", **LATE),
    "mapped": lambda: DataflowLaunchFlexTemplateOperator.partial(**LATE).expand(job_name=["other", "sales"]),
    "hook": lambda: PythonOperator(task_id="launch", python_callable=through_the_hook),
}


@pytest.mark.parametrize("late_launch", LATE_LAUNCHES.values(), ids=LATE_LAUNCHES)
def test_a_sensor_does_not_pass_on_the_previous_iterations_job(dataflow, run_dag, late_launch):
    def body():
        sensor = DataflowJobSensor(task_id="wait", job_name="sales", timeout=0.3)
        # `dag.test()` runs one task at a time, so the sensor must not come first.
        chain(*(PythonOperator(task_id=f"pause_{each}", python_callable=lambda: None) for each in "ab"), sensor)
        [late_launch(), sensor] >> EmptyOperator(task_id="end")

    dataflow.add_template(TEMPLATE, DONE)
    with DAG("loop") as dag:
        twice(body)

    [error] = run_dag(dag)["wait"].errors

    [job] = [job for job in dataflow.jobs if job.name == "sales"]
    assert f"Passed over job sales ({job.id})" in str(error)


def test_after_the_loop_a_launchs_output_is_refused_with_a_template_that_works(dataflow, run_dag):
    dataflow.add_template(TEMPLATE, DONE)
    with DAG("loop") as dag:
        twice(launch)
        whole = DataflowGetJobOperator(task_id="whole", job_id=dag.get_task("launch").output)
        last = DataflowGetJobOperator(task_id="last", job_id="{{ ti.xcom_pull('launch')[-1] | tojson }}")
        dag.get_task("launch") >> [whole, last]

    run = run_dag(dag)

    assert "{{ ti.xcom_pull('TASK_ID')[-1] | tojson }}" in str(run["whole"].error)
    assert run["last"].value["jobId"] == dataflow.jobs[1].id


def test_an_alert_names_the_iteration(dataflow, run_dag):
    dataflow.add_template(TEMPLATE, DONE, FAILED)
    alerts = []
    alert = DataflowFailureNotifier(lambda context: alerts.append(context["dataflow"]))
    with DAG("loop", on_failure_callback=alert) as dag:
        twice(lambda: launch(wait=True, on_failure_callback=alert))

    run_dag(dag)

    assert [(each.cause, each.job_id) for each in alerts] == [("KeyError: 'city'", dataflow.jobs[1].id)] * 2
    assert "loop.launch, iteration 2, run" in alerts[0].summary and alerts[0].task_url.endswith("&region_index=2")
