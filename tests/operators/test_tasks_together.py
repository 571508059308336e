"""A task that looks at the job of another task of its run, and operators that are run from a task's own code."""

import threading
from datetime import timedelta

import pytest
from airflow.providers.common.compat.sdk import DAG, BaseOperator, get_current_context, task

from dataflow_provider.core.errors import ConnectionSetupError
from dataflow_provider.emulator import Script, Step
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.notifications import DataflowFailureNotifier
from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator, DataflowStopJobOperator
from dataflow_provider.sensors import DataflowJobSensor
from tests.support.drive import Task, drive

pytestmark = [pytest.mark.slow, pytest.mark.airflow]

TEMPLATE = "gs://shop/sales.json"
QUICK = {"poll_interval": 0.01}


def launch(task_id="load", **arguments):
    return DataflowLaunchFlexTemplateOperator(task_id=task_id, template_spec_path=TEMPLATE, **QUICK | arguments)


@pytest.mark.parametrize("through", ["operator", "hook"])
@pytest.mark.parametrize("then", ["wait", "stop"])
def test_a_name_means_this_runs_job_though_no_list_shows_it(dataflow, run_dag, through, then):
    dataflow.settings.list_queued_jobs = False
    dataflow.add_template(TEMPLATE, Script([Step("QUEUED", polls=4), Step("RUNNING", polls=9), "DONE"]))
    # The job of an overlapping run ends just before this run's launch.
    other = dataflow.add_job("sales")
    dataflow.before("launch", lambda _: other.set_state("DONE"))
    with DAG("overlapping", default_args=QUICK) as dag:
        if through == "operator":
            first = launch(job_name="sales")
        else:
            first = task(lambda: DataflowHook().launch_flex_template(TEMPLATE, job_name="sales"), task_id="load")()
        if then == "wait":
            first >> DataflowJobSensor(task_id="then", job_name="sales")
        else:
            first >> DataflowStopJobOperator(task_id="then", job_name="sales", requested_state="cancelled", wait=True)

    result = run_dag(dag)["then"].value

    assert result["jobId"] == dataflow.jobs[1].id
    assert result["currentState"] == {"wait": "JOB_STATE_DONE", "stop": "JOB_STATE_CANCELLED"}[then]


def test_a_sensor_whose_job_failed_names_the_task_to_clear(dataflow, run_dag):
    dataflow.add_template(TEMPLATE, Script.fails("KeyError: 'city'"))
    alerts = []
    alert = DataflowFailureNotifier(lambda context: alerts.append(context["dataflow"].summary))
    with DAG("failing", default_args=QUICK) as dag:
        DataflowJobSensor(task_id="wait", job_id=launch().output, on_failure_callback=alert)

    error = run_dag(dag)["wait"].error
    elsewhere = drive(DataflowJobSensor, job_id=dataflow.jobs[0].id).error

    advice = "clear the task that launched it, with its downstream tasks: load"
    assert advice in str(error) and advice in alerts[0] and f"{advice} of DAG failing" in str(elsewhere)


def test_a_sensor_that_is_cut_short_says_that_the_job_runs_on(dataflow):
    job = dataflow.add_job("sales")
    deferred = Task(DataflowJobSensor, job_id=job.id, **QUICK)
    blocking = Task(DataflowJobSensor, job_id=job.id, deferrable=False, timeout=0.2, **QUICK)

    deferred.start()
    deferred.step(stop_when=lambda: len(dataflow.calls("get")) > 2)
    dataflow.after("get", lambda _: blocking.signal_worker("failed"), skip=2)
    blocking.run()

    assert deferred.this_try.lines("runs on") and blocking.this_try.lines("runs on")
    assert "runs on" in str(blocking.this_try.error) and not dataflow.calls("stop")


@pytest.mark.parametrize("wait", [False, True])
@pytest.mark.parametrize("task_ids", [("a", "b"), ("same", "same")])
def test_operators_that_a_task_executes_each_get_one_job_across_a_retry(dataflow, run_dag, wait, task_ids):
    dataflow.add_template(TEMPLATE, Script([Step("RUNNING", polls=2), "DONE"]))

    def both():
        context = get_current_context()
        first = launch(task_ids[0], parameters={"part": "1"}, wait=wait).execute(context)
        if context["ti"].try_number == 1:
            raise ValueError("Between the two")
        return [first["jobId"], launch(task_ids[1], parameters={"part": "2"}, wait=wait).execute(context)["jobId"]]

    with DAG("nested") as dag:
        task(both, retries=1, retry_delay=0)()

    assert run_dag(dag)["both"].value == [job.id for job in dataflow.jobs]
    assert [job.parameters["part"] for job in dataflow.jobs] == ["1", "2"]


@pytest.mark.parametrize("ending", ["FAILED", "CANCELLED"])
def test_a_stream_that_has_ended_hands_its_name_to_the_one_that_runs(dataflow, run_dag, ending):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING", streaming=True))

    def relaunch():
        dataflow.jobs[0].set_state(ending)
        dataflow.add_job("orders", streaming=True)

    with DAG("kept_alive", default_args=QUICK) as dag:
        stop = DataflowStopJobOperator(task_id="stop", job_name="orders", requested_state="cancelled", wait=True)
        launch(job_name="orders") >> task(relaunch)() >> stop

    assert run_dag(dag)["stop"].value["jobId"] == dataflow.jobs[1].id and not dataflow.jobs[1].active


def test_a_name_means_the_unlisted_job_of_another_branch_of_the_run(dataflow, run_dag):
    dataflow.settings.list_queued_jobs = False
    dataflow.add_template(TEMPLATE, Script.holds("QUEUED"))
    with DAG("branches", default_args=QUICK) as dag:
        launch(job_name="sales")
        stop = DataflowStopJobOperator(task_id="stop", job_name="sales", requested_state="cancelled", missing_ok=True)
        task(lambda: None, task_id="gate")() >> stop

    assert run_dag(dag)["stop"].value["jobId"] == dataflow.jobs[0].id and dataflow.calls("stop")


def test_a_waiting_launch_through_the_hook_is_cancelled_when_its_task_runs_out_of_time(dataflow, run_dag):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING"))
    with DAG("late") as dag:

        @task(execution_timeout=timedelta(seconds=3))
        def load():
            DataflowHook().launch_flex_template(TEMPLATE, job_name="sales", wait=True, poll_interval=0.5)

        load()

    assert run_dag(dag)["load"].state == "failed" and len(dataflow.calls("stop")) == 1


@pytest.mark.parametrize(("state", "stops"), [("failed", 1), ("running", 0)], ids=["marked failed", "evicted"])
def test_it_is_also_cancelled_when_a_user_ends_its_task(dataflow, state, stops):
    class Load(BaseOperator):
        def execute(self, context):
            return DataflowHook().launch_flex_template(TEMPLATE, job_name="sales", wait=True, **QUICK)

    dataflow.add_template(TEMPLATE, Script([Step("RUNNING", polls=30), "DONE"]))
    load = Task(Load)
    signal = threading.Thread(target=load.signal_worker, args=[state])
    dataflow.after("get", lambda _: signal.start(), skip=1)

    load.run()
    signal.join()

    assert len(dataflow.calls("stop")) == stops


def test_a_hook_call_that_fails_on_its_connection_does_not_make_the_retry_launch_again(dataflow):
    class Load(BaseOperator):
        def execute(self, context):
            if context["ti"].try_number == 1:
                with pytest.raises(ConnectionSetupError):
                    DataflowHook("missing").launch_flex_template(TEMPLATE, job_name="sales")
            return DataflowHook().launch_flex_template(TEMPLATE, job_name="sales")

    dataflow.add_template(TEMPLATE, Script(["DONE"]))
    load = Task(Load, retries=1)

    assert load.run().value["jobId"] == load.run().value["jobId"] and len(dataflow.jobs) == 1
