"""What becomes of the job when its task is ended."""

from datetime import timedelta

import pytest
from airflow.providers.common.compat.sdk import AirflowTaskTimeout

from dataflow_provider.core import errors
from dataflow_provider.core.times import now, parse_time
from dataflow_provider.emulator import Script, Step, Stop
from tests.launch.support import AT_ONCE, die_launching, ran_in_turn, run_out_the_clock, states
from tests.support.drive import step_to
from tests.support.versions import refusal

pytestmark = [pytest.mark.slow, pytest.mark.airflow]


# The task is ended


@pytest.mark.parametrize("state", ["QUEUED", "PENDING", "RUNNING"])
def test_timeout_cancels_a_batch_job(dataflow, new_task, state):
    task = new_task(Script([Step(state, polls=4), Step("RUNNING")], cancel=Stop.never()), timeout=0.01)

    result = task.run()

    assert result.is_final and "is being cancelled" in str(result.error)
    assert states(dataflow) == ["CANCELLING"]


def test_timeout_leaves_a_job_that_turns_out_to_stream(dataflow, new_task):
    result = new_task(Script([Step("QUEUED", polls=4), Step("PENDING")], streaming=True), timeout=0.01).run()

    assert "streaming job, so it was left running" in str(result.error)
    assert not dataflow.calls("stop")


def test_timeout_leaves_a_job_that_never_gets_a_type(dataflow, new_task, clock):
    clock.hurry(dataflow, "get")

    result = new_task(Script.holds("QUEUED"), timeout=0.01).run()

    assert "was left running" in str(result.error)
    assert not dataflow.calls("stop")


def test_a_retry_does_not_restart_the_timeout(dataflow, new_task, clock):
    task = new_task(Script.holds("RUNNING"), timeout=3600)
    die_launching(dataflow, task)
    clock.advance(7200)

    assert "ran out of its timeout" in str(task.run().error)


def end_the_wait(dataflow, task, state):
    """Airflow kills a launch that waits, and the task is in `state` by then."""
    if task.arguments["deferrable"]:
        task.start()
        task.kill_trigger(state)
        return task.this_try

    def terminate(_):
        task.signal_worker(state)
        task.is_dead = True
        dataflow.fail("*", 400, times=None)

    dataflow.after("get", terminate)
    result = task.run()
    dataflow.clear_faults()
    return result


@pytest.mark.parametrize("state", ["QUEUED", "PENDING", "RUNNING"])
def test_marking_the_task_failed_cancels_a_batch_job(dataflow, new_task, state):
    task = new_task(Script([Step(state, polls=3), Step("RUNNING")], cancel=Stop.never()))

    assert end_the_wait(dataflow, task, "failed").lines("is being cancelled")
    assert states(dataflow) == ["CANCELLING"]


def test_marking_the_task_failed_leaves_a_streaming_job(dataflow, new_task):
    task = new_task(Script([Step("QUEUED", polls=3), Step("PENDING")], streaming=True))

    assert end_the_wait(dataflow, task, "failed").lines("streaming job, so it was left running")
    assert not dataflow.calls("stop")


@pytest.mark.parametrize("why", ["marked successful", "evicted or failed over"])
def test_other_kills_leave_the_job_alone(dataflow, new_task, deferrable, why):
    state = "success" if why == "marked successful" else "deferred" if deferrable else "running"

    end_the_wait(dataflow, new_task(Script.holds("RUNNING")), state)

    assert states(dataflow) == ["RUNNING"] and not dataflow.calls("stop")


@pytest.mark.parametrize("deferrable", [False])
def test_a_clear_on_the_worker_is_not_taken_for_a_retry(dataflow, new_task):
    task = new_task(Script.holds("RUNNING", cancel=Stop(polls=1, ends="DONE")), AT_ONCE)
    end_the_wait(dataflow, task, "restarting")

    assert task.run().value["jobId"] == dataflow.jobs[1].id


@pytest.mark.parametrize("deferrable", [True])
class TestWhileDeferred:
    @pytest.mark.parametrize("state", ["PENDING", "RUNNING"])
    def test_execution_timeout_cancels_the_job_and_the_retry_launches_anew(self, dataflow, new_task, state):
        task = new_task(Script([Step(state, polls=4), Step("RUNNING")]), AT_ONCE)
        task.arguments["execution_timeout"] = timedelta(hours=1)

        run_out_the_clock(task.start())
        first = task.finish()
        del task.arguments["execution_timeout"]

        assert isinstance(first.error, AirflowTaskTimeout) and not first.is_final
        assert task.run().value["jobId"] == dataflow.jobs[1].id
        assert states(dataflow) == ["CANCELLED", "DONE"]

    def test_a_triggerer_restart_keeps_the_job_and_the_deadline(self, dataflow, new_task):
        task = new_task(Script.holds("RUNNING"), timeout=3600)
        [trigger] = task.start().triggers
        [job] = dataflow.jobs

        task.step(stop_when=lambda: len(dataflow.calls("get")) > 2)

        assert job.active and not dataflow.calls("stop")
        created = job.created - timedelta(seconds=dataflow.settings.clock_offset)
        assert abs(parse_time(trigger["wait"]["deadline"]) - created - timedelta(hours=1)) < timedelta(seconds=1)
        job.set_state("DONE")
        assert task.finish().value["jobId"] == job.id

    def test_the_old_trigger_never_cancels_the_new_job(self, dataflow, new_task):
        old, new = new_task(Script.holds("RUNNING")), new_task(wait=False)
        old.start()
        new.run_started, new.try_number, new.store = old.run_started, 1, old.store
        new.clear()
        new.run()

        old.kill_trigger("failed")

        assert states(dataflow) == ["CANCELLED", "RUNNING"]

    def test_the_back_off_grows_from_poll_interval(self, dataflow, new_task):
        dataflow.fail("launch", 503, times=None)
        task = new_task(AT_ONCE, poll_interval=10)
        result = task.start()
        for seconds in 20, 40, 80, 160, 300, 300:
            event = {"outcome": {"status": "met"}, "progress": result.triggers[-1]["progress"]}
            before = now()
            task.work("resume", event=event)

            wakes = parse_time(result.triggers[-1]["wait"]["notBefore"])
            assert before + timedelta(seconds=seconds) <= wakes <= now() + timedelta(seconds=seconds * 1.25)


# A launch that is cut short


@pytest.mark.parametrize("deferrable", [True])
@pytest.mark.parametrize("whose", ["own", "other parameters", "later"])
def test_marking_failed_after_a_lost_answer_cancels_only_its_own_job(dataflow, new_task, clock, whose):
    dataflow.fail("launch", reset=True, carry_out=whose == "own")
    task = new_task(Script.holds("RUNNING"), parameters={"day": "monday"})
    task.start()
    if whose == "later":
        clock.advance(180)
    if whose != "own":
        dataflow.add_job("sales", parameters={"day": "tuesday" if whose == "other parameters" else "monday"})

    task.kill_trigger("failed")

    assert len(dataflow.calls("stop")) == (whose == "own")


def test_a_try_that_airflow_has_given_up_on_sends_nothing(dataflow, new_task):
    def refuse(*_):
        raise refusal()

    task = new_task(AT_ONCE)
    task.store.set = refuse

    result = task.run()

    assert "nothing was sent" in str(result.error) and not result.is_final
    assert dataflow.requests == []


@pytest.mark.parametrize("deferrable", [True])
@pytest.mark.parametrize("failing_call", ["list", "launch"])
def test_marking_a_retry_failed_before_it_has_found_its_job_cancels_that_job(dataflow, new_task, failing_call):
    dataflow.settings.list_queued_jobs = False
    task = new_task(Script.holds("QUEUED"))
    job = die_launching(dataflow, task)
    dataflow.fail(failing_call, 503, times=None)
    task.start()
    dataflow.clear_faults()
    job.set_state("RUNNING")

    task.kill_trigger("failed")

    assert [request.job_id for request in dataflow.calls("stop")] == [job.id]


@pytest.mark.parametrize(("times", "error"), [(1, type(None)), (None, errors.PermissionDeniedError)])
def test_a_403_while_looking_for_the_job_fails_the_try_only_if_it_lasts(dataflow, new_task, times, error):
    dataflow.fail("launch", reset=True, carry_out=True)
    dataflow.fail("list", 403, times=times)

    assert isinstance(new_task(AT_ONCE).run().error, error)
    assert len(dataflow.jobs) == 1


@pytest.mark.parametrize("deferrable", [True])
def test_room_that_comes_after_the_execution_timeout_launches_nothing(dataflow, new_task):
    dataflow.settings.max_active_jobs = 0
    task = new_task(AT_ONCE, execution_timeout=timedelta(hours=1))
    task.start()
    step_to(task, "has-room")
    run_out_the_clock(task.this_try)
    dataflow.settings.max_active_jobs = None

    assert isinstance(task.finish().error, AirflowTaskTimeout)
    assert [job for job in dataflow.jobs if not job.over_quota] == []


@pytest.mark.parametrize("deferrable", [True])
def test_an_execution_timeout_after_a_lost_answer_cancels_the_job_once_it_is_listed(dataflow, new_task):
    dataflow.settings.list_queued_jobs = False
    dataflow.fail("launch", reset=True, carry_out=True)
    task = new_task(Script.holds("QUEUED"), execution_timeout=timedelta(hours=1), poll_interval=0.1)
    run_out_the_clock(task.start())

    assert not task.step().is_over
    dataflow.jobs[0].set_state("RUNNING")

    assert isinstance(task.finish().error, AirflowTaskTimeout)
    assert (len(dataflow.calls("launch")), len(dataflow.calls("stop"))) == (1, 1)


def test_a_clear_finds_its_job_after_the_deployments_id_has_changed(dataflow, new_task, name):
    task = new_task(Script.holds("RUNNING"), job_name=name, wait=False)
    task.run()
    task.variables["dataflow_deployment_id"], task.run_started = "another", now()
    task.clear()

    assert task.run().value["jobId"] == dataflow.jobs[1].id
    assert ran_in_turn(*dataflow.jobs)


@pytest.mark.parametrize("deferrable", [True])
def test_a_lasting_404_fails_a_retry_that_looks_for_its_job(dataflow, new_task, clock):
    clock.hurry(dataflow, "get")
    task = new_task(Script.holds("RUNNING"))
    die_launching(dataflow, task)
    dataflow.fail("get", 404, times=None)

    assert isinstance(task.run().error, errors.NotFoundError)
    assert len(dataflow.jobs) == 1
