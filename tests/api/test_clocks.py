"""Dataflow's times are compared only with Dataflow's clock, so a skew changes nothing."""

from datetime import timedelta

import pytest

from dataflow_provider.emulator import Script, Step, Stop
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.operators import (
    DataflowDeployStreamingJobOperator,
    DataflowGetJobOperator,
    DataflowLaunchFlexTemplateOperator,
    DataflowStopJobOperator,
)
from dataflow_provider.sensors import DataflowJobSensor
from tests.support.drive import Task, drive

TEMPLATE = "gs://shop/sales.json"
LAUNCH = {"template_spec_path": TEMPLATE, "job_name": "sales", "poll_interval": 0.002}


@pytest.fixture(autouse=True, params=[-360, 180], ids=["Airflow 6 min ahead", "Airflow 3 min behind"])
def skew(request, dataflow, clock):
    dataflow.settings.clock_offset = request.param


def entered(job, state):
    return dict(job.history)[f"JOB_STATE_{state}"]


def test_stable_for_and_no_rival(dataflow, clock):
    old = dataflow.add_job("sales", script=Script.holds("RUNNING", streaming=True))
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING", streaming=True))
    clock.hurry(dataflow, "messages", 20)

    result = drive(DataflowDeployStreamingJobOperator, **LAUNCH, strategy="overlap", stable_for=120)

    new = dataflow.job(result.value["jobId"])
    assert timedelta(seconds=120) <= entered(old, "DRAINING") - entered(new, "RUNNING") < timedelta(seconds=200)


def test_cancel_after(dataflow, clock):
    job = dataflow.add_job("sales", script=Script.holds("RUNNING", streaming=True, drain=Stop.never()))
    clock.hurry(dataflow, "get", 20)

    drive(DataflowStopJobOperator, job_id=job.id, requested_state="DRAINED", cancel_after=120, poll_interval=0.002)

    assert timedelta(seconds=120) <= entered(job, "CANCELLING") - entered(job, "DRAINING") < timedelta(seconds=200)


def test_a_launchs_timeout(dataflow, clock):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING"))
    clock.hurry(dataflow, "get", 20)

    drive(DataflowLaunchFlexTemplateOperator, **LAUNCH, wait=True, timeout=120)

    [job] = dataflow.jobs
    assert timedelta(seconds=120) <= entered(job, "CANCELLING") - job.created < timedelta(seconds=200)


def test_a_lost_answer(dataflow):
    dataflow.add_template(TEMPLATE, Script(["DONE"]))
    dataflow.fail("launch", reset=True, carry_out=True)

    assert [drive(DataflowLaunchFlexTemplateOperator, **LAUNCH).value["jobId"]] == [job.id for job in dataflow.jobs]


@pytest.mark.parametrize("operator", [DataflowGetJobOperator, DataflowJobSensor])
def test_a_name_means_the_active_job(dataflow, operator):
    dataflow.add_job("sales", "DONE")
    running = dataflow.add_job("sales", script=Script([Step("RUNNING", polls=2), "DONE"]))

    assert drive(operator, job_name="sales", poll_interval=0.002).value["jobId"] == running.id


@pytest.mark.parametrize(("seconds", "is_found"), [(-30, False), (30, True)])
def test_a_job_that_ended_counts_from_the_start_of_the_run(dataflow, clock, seconds, is_found):
    task = Task(DataflowGetJobOperator, job_name="sales")
    dataflow.add_job("sales", ended=dataflow.now + timedelta(seconds=seconds))

    assert (task.run().error is None) == is_found


def test_older_than(dataflow):
    for name, minutes in ("young", 1), ("old", 3):
        dataflow.add_job(name, created=dataflow.now - timedelta(minutes=minutes))

    assert [job["jobName"] for job in DataflowHook().list_jobs(older_than=120)["jobs"]] == ["old"]
