"""`log_messages` copies a job's messages into the task's log, each once."""

from datetime import datetime, timedelta, timezone

import pytest
from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.emulator import Message, Script, Step, Stop
from dataflow_provider.operators import (
    DataflowDeployStreamingJobOperator,
    DataflowLaunchFlexTemplateOperator,
    DataflowStopJobOperator,
)
from dataflow_provider.sensors import DataflowJobSensor
from tests.support.drive import Task, drive

pytestmark = pytest.mark.slow

TEMPLATE = "gs://shop/sales.json"
NOTES = ["note 1", "note 2", "note 3"]


@pytest.fixture(params=[True, False], ids=["deferred", "blocking"])
def run(request):
    options = {"deferrable": request.param, "poll_interval": 0.001, "log_messages": "basic"}
    return lambda operator_class, **arguments: drive(operator_class, **options | arguments)


def talkative(end="DONE"):
    return Script(
        [
            Step("PENDING", polls=2, messages=["note 1", Message("note for debugging", "DEBUG")]),
            Step("RUNNING", polls=2, messages=["note 2"]),
            Step(end, messages=[Message("note 3", "ERROR")]),
        ]
    )


def notes(result):
    return [line.rpartition(": ")[2] for line in result.lines(": note ") if line.startswith("Dataflow ")]


@pytest.mark.parametrize("end", ["DONE", "CANCELLED"])
def test_a_sensor_logs_each_message_once_up_to_the_last(dataflow, run, end):
    result = run(DataflowJobSensor, job_id=dataflow.add_job("sales", script=talkative(end)).id)

    assert notes(result) == NOTES
    assert (result.error is None) == (end == "DONE")


def test_a_launch_logs_each_message_once(dataflow, run):
    dataflow.add_template(TEMPLATE, talkative())

    assert notes(run(DataflowLaunchFlexTemplateOperator, template_spec_path=TEMPLATE, wait=True)) == NOTES


def test_a_stop_logs_each_message_once_across_its_drain_and_its_cancel(dataflow, run):
    script = Script.streams(messages=["note 1"], drain=Stop.never(), cancel=Stop(polls=3))
    job = dataflow.add_job("orders", script=script)

    result = run(DataflowStopJobOperator, job_id=job.id, requested_state="DRAINED", cancel_after=0.05)

    assert notes(result) == ["note 1"]
    assert [len(result.lines(f"{verb} request is committed")) for verb in ("Drain", "Cancel")] == [1, 1]


@pytest.mark.parametrize("strategy", ["drain", "update"])
def test_a_deploy_logs_each_message_once(dataflow, run, strategy):
    # Still starting, by polls and not by the clock: an update waits on the old job only for that.
    steps = [Step("PENDING", polls=4), "RUNNING"]
    dataflow.add_job("orders", script=Script(steps, streaming=True, messages=["note old"], drain=Stop(polls=3)))
    dataflow.add_template(TEMPLATE, Script.streams(messages=["note new"]))

    result = run(
        DataflowDeployStreamingJobOperator,
        job_name="orders",
        template_spec_path=TEMPLATE,
        strategy=strategy,
        stable_for=0.05,
    )

    assert result.value["action"] == "replaced"
    assert sorted(notes(result)) == ["note new", "note old"]


def test_worker_counts_are_logged_once_at_any_importance(dataflow, run):
    job = dataflow.add_job("sales", script=Script([Step("RUNNING", polls=5), "DONE"], workers_after=None))
    dataflow.after("messages", lambda _: job.set_workers(4))
    dataflow.after("messages", lambda _: job.set_workers(2), skip=2)

    result = run(DataflowJobSensor, job_id=job.id, log_messages="ERROR")

    assert [line.split()[-1] for line in result.lines("WORKERS")] == ["4.", "2.", "0."]


def test_a_message_that_shows_up_after_a_later_one_is_logged(dataflow, run):
    job = dataflow.add_job("sales", script=talkative())
    earlier = datetime.now(timezone.utc) - timedelta(seconds=30)
    dataflow.after("messages", lambda _: job.add_message("note late", time=earlier), skip=1)

    assert sorted(notes(run(DataflowJobSensor, job_id=job.id))) == [*NOTES, "note late"]


def test_a_flood_is_logged_once_and_not_all_remembered(dataflow):
    job = dataflow.add_job("sales", script=Script([Step("RUNNING", polls=2), "DONE"]))
    start = datetime.now(timezone.utc) - timedelta(seconds=10)
    for number in range(1200):
        job.add_message(f"note {number}", time=start + timedelta(milliseconds=number))

    result = drive(DataflowJobSensor, job_id=job.id, poll_interval=0.001, log_messages="BASIC")

    assert notes(result) == [f"note {number}" for number in range(1200)]
    assert len(result.triggers[0]["wait"]["tail"]["seen"]) <= 500


def test_messages_that_cannot_be_read_change_no_verdict(dataflow, run):
    job = dataflow.add_job("sales", script=talkative())
    dataflow.fail("messages", 403, times=None)

    result = run(DataflowJobSensor, job_id=job.id)

    assert result.value["currentState"] == "JOB_STATE_DONE"
    assert len(result.lines("without the job's messages")) == 1 + len(result.triggers)


def test_messages_that_an_outage_hid_are_logged_afterwards(dataflow, run):
    job = dataflow.add_job("sales", script=talkative())
    dataflow.fail("messages", 503, skip=1, times=2)

    assert notes(run(DataflowJobSensor, job_id=job.id)) == NOTES


def test_a_triggerer_restart_repeats_only_the_lines_since_the_deferral(dataflow):
    job = dataflow.add_job("sales")
    job.add_message("note 1")
    task = Task(DataflowJobSensor, job_id=job.id, poll_interval=0.001, log_messages="BASIC")
    result = task.start()
    job.add_message("note 2")
    task.step(stop_when=lambda: result.lines("note 2"))
    job.set_state("DONE")

    assert notes(task.finish()) == ["note 1", "note 2", "note 2"]


def test_a_rescheduled_sensor_logs_each_message_once(dataflow, run_dag):
    job = dataflow.add_job("sales", script=talkative())
    with DAG("sales") as dag:
        DataflowJobSensor(task_id="wait", job_id=job.id, mode="reschedule", poll_interval=0.01, log_messages="BASIC")

    wait = run_dag(dag)["wait"]

    assert (wait.state, wait.deferrals) == ("success", [])
    assert [wait.log.count(note) for note in NOTES] == [1, 1, 1]


def test_no_messages_are_read_unless_asked_for(dataflow, run):
    result = run(DataflowJobSensor, job_id=dataflow.add_job("sales", script=talkative()).id, log_messages=None)

    assert result.value and not dataflow.calls("messages")


def test_a_launch_that_does_not_wait_says_that_it_copies_nothing(dataflow, run):
    dataflow.add_template(TEMPLATE, talkative())

    result = run(DataflowLaunchFlexTemplateOperator, template_spec_path=TEMPLATE)

    assert result.value and result.lines("log_messages copies nothing")


def test_a_value_that_is_no_importance_is_refused():
    with pytest.raises(InvalidInputError, match=r"log_messages.*WARNING"):
        DataflowJobSensor(task_id="wait", job_name="sales", log_messages=True)
