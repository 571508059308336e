"""The job sensor. What it does in each state is in test_states.py."""

import functools
from datetime import datetime, timedelta, timezone

import pytest
from airflow.providers.common.compat.sdk import DAG, AirflowSensorTimeout, AirflowTaskTimeout

from dataflow_provider.emulator import Script, Step
from dataflow_provider.operators import DataflowGetJobOperator
from dataflow_provider.sensors import DataflowJobSensor
from tests.support.drive import Task, drive
from tests.support.versions import shown_link

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("clock"), pytest.mark.airflow]

MODES = {"deferred": True, "blocking": False}


@pytest.fixture(params=MODES)
def sense(request):
    return functools.partial(drive, DataflowJobSensor, deferrable=MODES[request.param], poll_interval=0.005)


def ago(**length):
    return datetime.now(timezone.utc) - timedelta(**length)


def add_sensors(name, job_for, **arguments):
    """A sensor for each mode, with the task id `name_mode`."""
    for mode, deferrable in MODES.items():
        job = job_for(f"{name}-{mode}")
        DataflowJobSensor(
            task_id=f"{name}_{mode}", job_id=job.id, deferrable=deferrable, poll_interval=0.01, **arguments
        )


def test_the_result_is_get_jobs_and_each_state_is_logged_once(dataflow, run_dag):
    script = Script(["QUEUED", "PENDING", Step("RUNNING", polls=3), "DONE"], labels={"team": "shop"})
    with DAG("sales") as dag:
        add_sensors("wait", lambda name: dataflow.add_job(name, script=script))

    run = run_dag(dag)

    for (mode, deferrable), job in zip(MODES.items(), dataflow.jobs, strict=True):
        task = run[f"wait_{mode}"]
        assert task.value == drive(DataflowGetJobOperator, job_id=job.id).value
        assert len(task.deferrals) == deferrable
        changes = [f"({job.id}) is {state}." for state in ("QUEUED", "PENDING", "RUNNING", "DONE")]
        assert [task.log.count(change) for change in changes] == [1, 1, 1, 1]
        assert sorted(changes, key=task.log.index) == changes


def test_a_failed_job_says_why_spends_no_retry_and_is_not_soft(dataflow, run_dag):
    script = Script(["RUNNING", "FAILED"], errors=["Table shop.orders was not found"])
    with DAG("sales") as dag:
        add_sensors("wait", lambda name: dataflow.add_job(name, script=script), retries=2, soft_fail=True)

    for task in run_dag(dag).tasks.values():
        assert (task.state, task.try_number) == ("failed", 1)
        assert "Table shop.orders was not found" in str(task.error)
        assert "Table shop.orders was not found" in task.log


def test_a_timeout_is_not_retried_and_is_soft_on_request(dataflow, run_dag):
    with DAG("sales") as dag:
        add_sensors("hard", dataflow.add_job, timeout=0.1, retries=2)
        add_sensors("soft", dataflow.add_job, timeout=timedelta(seconds=0.1), soft_fail=True)

    run = run_dag(dag)

    for mode in MODES:
        hard = run[f"hard_{mode}"]
        assert (hard.state, hard.try_number, type(hard.error)) == ("failed", 1, AirflowSensorTimeout)
        assert "RUNNING" in str(hard.error)
        assert run[f"soft_{mode}"].state == "skipped"
    assert not dataflow.calls("stop")


def test_execution_timeout_spends_a_retry_and_is_not_soft(dataflow, run_dag):
    with DAG("sales") as dag:
        add_sensors("wait", dataflow.add_job, execution_timeout=timedelta(seconds=0.15), retries=1, soft_fail=True)

    for task in run_dag(dag).tasks.values():
        assert task.state == "failed"
        assert [type(error) for error in task.errors] == [AirflowTaskTimeout] * 2
    assert not dataflow.calls("stop")


def test_reschedule_mode_waits_and_times_out_without_deferring(dataflow, run_dag):
    dataflow.add_job("finishes", script=Script(["RUNNING", "DONE"]))
    dataflow.add_job("lasts")
    with DAG("sales", default_args={"mode": "reschedule", "poke_interval": 0.01, "retries": 1}) as dag:
        DataflowJobSensor(task_id="finishes", job_name="finishes")
        DataflowJobSensor(task_id="lasts", job_name="lasts", timeout=0.3)

    run = run_dag(dag)

    assert run["finishes"].value["currentState"] == "JOB_STATE_DONE"
    assert isinstance(run["lasts"].error, AirflowSensorTimeout)
    for task in run.tasks.values():
        assert (task.try_number, task.deferrals) == (1, [])


def test_mapped_sensors_each_have_their_own_job_and_verdict(dataflow, run_dag):
    jobs = [dataflow.add_job(end, script=Script(["RUNNING", end])) for end in ("done", "cancelled")]
    with DAG("sales") as dag:
        sensor = DataflowJobSensor.partial(task_id="wait", poll_interval=0.01, retries=1)
        sensor.expand(job_id=[*(job.id for job in jobs), ""])

    run = run_dag(dag)

    assert run["wait", 0].value["jobId"] == jobs[0].id
    assert jobs[1].id in str(run["wait", 1].error)
    assert "job_id" in str(run["wait", 2].error)
    assert [run["wait", index].try_number for index in range(3)] == [1, 1, 1]


def test_a_name_waits_for_todays_job_and_logs_yesterdays(dataflow, run_dag):
    yesterdays = dataflow.add_job("sales", ended=ago(days=1))
    dataflow.add_job("sales-eu", "DONE")
    dataflow.after("list", lambda _: dataflow.add_job("sales", script=Script(["RUNNING", "DONE"])), skip=2)
    with DAG("sales") as dag:
        DataflowJobSensor(task_id="wait", job_name="sales", poll_interval=0.01)

    task = run_dag(dag)["wait"]

    assert task.value["jobId"] == dataflow.jobs[-1].id
    assert f"Passed over job sales ({yesterdays.id})" in task.log


def test_a_name_means_the_active_job_before_a_newer_one_that_ended(dataflow, sense):
    active = dataflow.add_job("sales", created=ago(hours=3), script=Script(["RUNNING", "DONE"]))
    dataflow.add_job("sales", ended=ago(hours=1))

    assert sense(job_name="sales", ended_after=ago(days=1)).value["jobId"] == active.id


def test_a_name_means_the_newest_that_ended_after_ended_after(dataflow, sense):
    dataflow.add_job("sales", "DONE", ended=ago(hours=2))
    newest = dataflow.add_job("sales", "CANCELLED", ended=ago(hours=1))

    task = sense(job_name="sales", ended_after=ago(hours=3).isoformat())

    assert task.is_final and newest.id in str(task.error)


def test_a_name_that_never_appears_is_named_at_the_timeout(dataflow, sense):
    task = sense(job_name="sales", timeout=0.05)

    assert isinstance(task.error, AirflowSensorTimeout) and "sales" in str(task.error)


def test_a_name_is_resolved_once(dataflow, sense):
    first = dataflow.add_job("sales")

    def replace(_):
        first.set_state("CANCELLED")
        dataflow.add_job("sales", "DONE")

    dataflow.after("get", replace)

    assert f"({first.id}) ended CANCELLED" in str(sense(job_name="sales").error)


def test_a_result_brings_its_project_and_region(dataflow, sense):
    job = dataflow.add_job("sales", script=Script(["RUNNING", "DONE"]), project="other-shop", region="asia-south1")

    result = sense(job_id={"jobId": job.id, "projectId": "other-shop", "region": "asia-south1"}).value

    assert (result["projectId"], result["region"]) == ("other-shop", "asia-south1")


@pytest.mark.parametrize("end", ["DRAINED", "FAILED"])
def test_updates_are_followed_and_the_link_follows_too(dataflow, sense, end):
    first, second = (dataflow.add_job("clicks", streaming=True) for _ in range(2))
    last = dataflow.add_job("clicks", script=Script(["RUNNING", end], streaming=True, errors=["Bad schema"]))
    second.set_state("UPDATED", replaced_by=last)
    dataflow.after("get", lambda _: first.set_state("UPDATED", replaced_by=second))

    task = sense(job_id=first.id, until=["cancelled", "JOB_STATE_DRAINED"])

    if end == "DRAINED":
        assert task.value["jobId"] == last.id
    else:
        assert last.id in str(task.error) and "Bad schema" in str(task.error)
    link = shown_link(task.xcoms)
    assert link.startswith("https://") and last.id in link


def test_the_default_is_decided_once_a_queued_job_has_a_type(dataflow, sense):
    job = dataflow.add_job("clicks", script=Script(["QUEUED", "QUEUED", "RUNNING"], streaming=True))

    assert sense(job_id=job.id).value["currentState"] == "JOB_STATE_RUNNING"


def test_the_error_that_trails_failed_is_waited_for(dataflow, sense):
    job = dataflow.add_job("sales", script=Script(["RUNNING", "FAILED"], errors=["Workflow failed."]))
    dataflow.after("messages", lambda _: job.add_message("Quota CPUS exceeded", "ERROR"), skip=2)

    assert "Cause: Quota CPUS exceeded" in str(sense(job_id=job.id).error)


def test_a_job_that_failed_long_ago_is_not_waited_on_for_errors(dataflow, sense):
    task = sense(job_id=dataflow.add_job("sales", "FAILED", ended=ago(seconds=51)).id)

    assert task.is_final and "gave no reason" in str(task.error)
    assert len(dataflow.calls("messages")) == 1


def test_a_timeout_while_errors_trail_is_still_the_jobs_failure(dataflow, sense):
    task = sense(job_id=dataflow.add_job("sales", "FAILED").id, timeout=0.05, soft_fail=True)

    assert task.is_final and "ended FAILED" in str(task.error)


def test_hiccups_fail_no_wait(dataflow, sense):
    job = dataflow.add_job("sales", script=Script(["RUNNING", "DONE"]))
    dataflow.fail("get", 503, times=12)
    dataflow.fail("get", 429)
    dataflow.fail("get", 502, html=True)
    dataflow.fail("get", reset=True)

    assert sense(job_id=job.id).value["currentState"] == "JOB_STATE_DONE"


@pytest.mark.parametrize("by", ["id", "name"])
def test_a_job_in_another_region_passes_no_wait(dataflow, sense, by):
    job = dataflow.add_job("sales", "DONE")

    task = sense(
        **{f"job_{by}": getattr(job, by)},
        region="antarctica-south1",
        ended_after=None if by == "id" else ago(days=1),
    )

    assert task.is_final and "us-central1" in str(task.error)


@pytest.mark.parametrize(
    "wrong",
    [{"until": "FINISHED"}, {"until": []}, {"poll_interval": 0}, {"timeout": -1}, {"never_fail": True}],
)
def test_a_wrong_literal_is_refused_at_parse_time(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        DataflowJobSensor(task_id="wait", job_name="sales", **wrong)


def test_a_tasks_own_interval_wins_under_either_name():
    with DAG("intervals", default_args={"poll_interval": 30}):
        assert DataflowJobSensor(task_id="a", job_id="1", poke_interval=300).poll_interval == 300
    with DAG("intervals", default_args={"poke_interval": 30}):
        assert DataflowJobSensor(task_id="a", job_id="1", poll_interval=5).poll_interval == 5
    with pytest.raises(ValueError, match="Keep one"):
        DataflowJobSensor(task_id="a", job_id="1", poll_interval=5, poke_interval=6)
    with pytest.raises(ValueError, match="never_fail is not supported"):
        DataflowJobSensor.partial(task_id="a", never_fail=True)


def test_a_blocking_wait_ends_at_its_execution_timeout_even_if_airflows_alarm_is_lost(dataflow):
    job = dataflow.add_job("sales")

    # The light driver sets no alarm.
    result = drive(DataflowJobSensor, job_id=job.id, deferrable=False, execution_timeout=timedelta(seconds=0.1))

    assert isinstance(result.error, AirflowTaskTimeout) and not result.is_final


def test_a_rescheduled_sensor_stays_away_until_the_scheduler_has_seen_its_worker_exit(dataflow):
    job = dataflow.add_job("sales")
    task = Task(DataflowJobSensor, job_id=job.id, mode="reschedule", poke_interval=0.01)

    assert task.start().error.reschedule_date > dataflow.requests[-1].time + timedelta(seconds=5)
