"""The drop-in stop."""

import pytest
from airflow.providers.common.compat.sdk import DAG

from dataflow_provider import drop_in
from dataflow_provider.emulator import Script, Step, Stop
from tests.drop_in.support import TEMPLATE, body, states
from tests.support.drive import Killer, Task

pytestmark = [pytest.mark.usefixtures("clock"), pytest.mark.airflow]


def stop(**arguments):
    return Task(drop_in.DataflowStopJobOperator, **{"poll_sleep": 0.01} | arguments)


@pytest.mark.parametrize(("drain_pipeline", "end"), [(True, "DRAINED"), (False, "CANCELLED")])
def test_a_prefix_stops_every_match_and_names_each(dataflow, unkind, drain_pipeline, end):
    jobs = [
        dataflow.add_job("orders-1a2b3c4d", streaming=True),
        dataflow.add_job("orders-eu", script=Script([Step("PENDING", polls=3), "RUNNING"], streaming=True)),
        dataflow.add_job("orders-backfill"),
    ]
    dataflow.add_job("old-orders", streaming=True)
    dataflow.add_job("orders-failed", "FAILED", streaming=True)

    done = stop(job_name_prefix="Orders", drain_pipeline=drain_pipeline).run()

    assert done.value is None and states(dataflow) == [end, end, "CANCELLED", "RUNNING", "FAILED"]
    assert all(
        done.lines(f"({job.id}) is {'PENDING' if 'eu' in job.name else 'RUNNING'}, and is to be stopped")
        for job in jobs
    )


@pytest.mark.parametrize("state", ["DONE", "FAILED", "CANCELLED", "DRAINED"])
def test_a_job_that_had_ended_before_passes(dataflow, state):
    job = dataflow.add_job("orders", state, streaming=True)

    for which in {"job_id": job.id}, {"job_name_prefix": "orders"}:
        assert stop(**which).run().lines("There is nothing to stop")
    assert not dataflow.calls("stop")


def test_a_batch_job_that_finishes_while_it_is_cancelled_passes(dataflow):
    job = dataflow.add_job("sales", script=Script.holds("RUNNING", cancel=Stop(ends="DONE")))

    assert stop(job_id=job.id).run().error is None and states(dataflow) == ["DONE"]


def test_a_drain_that_ends_cancelled_fails_and_holds_up_no_other_job(dataflow):
    bad = dataflow.add_job("orders-1", script=Script.holds("RUNNING", True, drain=Stop(seconds=0, ends="CANCELLED")))
    dataflow.add_job("orders-2", streaming=True)

    failed = stop(job_name_prefix="orders").run()

    assert failed.is_final and f"({bad.id}) ended CANCELLED instead of DRAINED" in str(failed.error)
    assert states(dataflow) == ["CANCELLED", "DRAINED"]


def test_a_retry_sees_how_its_drain_ended_and_stops_no_later_job(dataflow):
    job = dataflow.add_job("orders-1", script=Script.holds("RUNNING", True, drain=Stop.never()))
    task = stop(job_name_prefix="orders", retries=1)
    with Killer(dataflow, task).at("stop", carry_out=True):
        assert task.run().died
    job.set_state("CANCELLED")
    dataflow.add_job("orders-2", streaming=True)

    assert "instead of DRAINED" in str(task.run().error) and states(dataflow) == ["CANCELLED", "RUNNING"]


def test_a_drain_that_outlasts_stop_timeout_is_waited_for_by_the_retry(dataflow):
    job = dataflow.add_job("orders", script=Script.holds("RUNNING", True, drain=Stop.never()))
    task = stop(job_id=job.id, stop_timeout=0.2, retries=1)

    assert "ran out of its timeout" in str((first := task.run()).error) and not first.is_final
    job.set_state("DRAINED")
    assert task.run().error is None and len(dataflow.calls("stop")) == 1


def test_no_stop_timeout_is_no_wait(dataflow):
    job = dataflow.add_job("orders", script=Script.holds("RUNNING", True, drain=Stop.never()))

    assert stop(job_id=job.id, stop_timeout=None).run().error is None and states(dataflow) == ["DRAINING"]


def test_it_does_not_pass_beside_a_job_that_may_be_meant(dataflow):
    replaced = dataflow.add_job("clicks", "UPDATED", streaming=True)
    dataflow.add_job("load-sales-1a2b3c4d")

    assert "was UPDATED" in str(stop(job_id=replaced.id).run().error)
    assert "write the prefix with hyphens" in str(stop(job_name_prefix="load_sales").run().error)
    assert "Give job_id or job_name_prefix" in str(stop(job_name_prefix="").run().error)
    assert not dataflow.calls("stop")


@pytest.mark.slow
def test_a_prefix_finds_this_runs_queued_job_and_an_empty_placeholder_stops_nothing(dataflow, run_dag):
    dataflow.settings.list_queued_jobs = False
    dataflow.add_template(TEMPLATE, Script([Step("QUEUED", polls=4), "RUNNING"]))
    dataflow.add_job("orders-eu", streaming=True)
    with DAG("stops", default_args={"poll_sleep": 0.01, "location": "us-central1"}, params={"shop": ""}) as dag:
        launch = drop_in.DataflowStartFlexTemplateOperator(task_id="launch", body=body(), wait_until_finished=False)
        launch >> drop_in.DataflowStopJobOperator(task_id="stop", job_name_prefix="sales")
        drop_in.DataflowStopJobOperator(task_id="empty", job_name_prefix="orders-{{ params.shop }}")

    run = run_dag(dag)

    assert run["stop"].state == "success" and "rendered as nothing" in str(run["empty"].error)
    assert states(dataflow) == ["RUNNING", "CANCELLED"]


def test_a_stop_is_deferred_as_airflows_setting_says_unless_a_subclass_has_code_after_it(dataflow, monkeypatch):
    monkeypatch.setenv("AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE", "True")

    class WithCodeAfter(drop_in.DataflowStopJobOperator):
        def execute(self, context):
            super().execute(context)
            return "after"

    jobs = [dataflow.add_job(name, script=Script.holds("RUNNING", True, drain=Stop(polls=4))) for name in "ab"]
    plain, own = (
        Task(kind, job_id=job.id, poll_sleep=0.01).run()
        for kind, job in zip((drop_in.DataflowStopJobOperator, WithCodeAfter), jobs, strict=True)
    )

    assert plain.triggers and own.value == "after" and states(dataflow) == ["DRAINED", "DRAINED"]
