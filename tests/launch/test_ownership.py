"""Which jobs a launch takes up, cancels or leaves alone."""

import pytest

from dataflow_provider.core import errors
from dataflow_provider.emulator import Script, Step, Stop
from tests.launch.support import AT_ONCE, SOON, die_launching, ran_in_turn, states
from tests.support.drive import Task
from tests.support.versions import AIRFLOW

pytestmark = [pytest.mark.slow, pytest.mark.airflow]


# Clears, and runs that are made again


@pytest.mark.parametrize("again", [Task.clear, Task.make_run_again])
@pytest.mark.parametrize("is_retried", [False, True])
def test_running_a_finished_task_again_gives_a_new_job(dataflow, new_task, unkind, name, again, is_retried):
    task = new_task(AT_ONCE, job_name=name, retries=2)
    first = task.run().value["jobId"]
    again(task)
    if is_retried:
        task.writes_left = 0
        assert task.run().died

    # Only on Airflow 3.3 does the note of a job that has ended outlive a clear.
    if unkind and is_retried and name == "sales" and (again is Task.make_run_again or AIRFLOW != (3, 3)):
        # With no labels and no note, the earlier job could be that of the try that died.
        assert "may be this task's" in str(task.run().error)
        task.clear()
    assert [first, task.run().value["jobId"]] == [job.id for job in dataflow.jobs]


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("state", ["QUEUED", "PENDING", "RUNNING"])
def test_a_clear_cancels_the_earlier_batch_job_first(dataflow, new_task, name, state, wait):
    script = Script([Step(state, polls=3), Step("RUNNING")], cancel=Stop(polls=2))
    task = new_task(script, AT_ONCE, job_name=name, wait=wait)
    die_launching(dataflow, task)
    task.clear()

    assert task.run().value["jobId"] == dataflow.jobs[1].id
    assert states(dataflow) == ["CANCELLED", "DONE"]
    assert ran_in_turn(*dataflow.jobs)


@pytest.mark.parametrize("keep_task_state", [False, True], ids=["state deleted", "state kept"])
@pytest.mark.parametrize("change", [{}, {"region": "europe-west1"}], ids=["same region", "other region"])
@pytest.mark.parametrize("was", ["deferred", "finished"])
def test_a_clear_ends_the_earlier_job_wherever_it_is(dataflow, new_task, name, was, change, keep_task_state):
    task = new_task(Script.holds("RUNNING"), AT_ONCE, job_name=name, wait=was == "deferred", deferrable=True)
    assert task.start().is_over == (was == "finished")
    task.arguments |= change
    task.clear(keep_task_state=keep_task_state)

    assert task.run().value["jobId"] == dataflow.jobs[1].id
    assert states(dataflow) == ["CANCELLED", "DONE"] and ran_in_turn(*dataflow.jobs)


def test_a_run_made_again_cancels_the_earlier_job_of_its_name(dataflow, new_task, unkind):
    task = new_task(Script.holds("RUNNING"), AT_ONCE, wait=False)
    task.run()
    task.make_run_again()

    if unkind:
        # The note went with the run, so only labels could have shown whose job this is.
        assert dataflow.jobs[0].id in str(task.run().error) and states(dataflow) == ["RUNNING"]
        return
    assert task.run().value["jobId"] == dataflow.jobs[1].id
    assert states(dataflow) == ["CANCELLED", "DONE"]


def test_a_job_that_outruns_the_cancel_is_not_passed_off_as_the_new_one(dataflow, new_task):
    task = new_task(Script.holds("RUNNING", cancel=Stop(polls=1, ends="DONE")), AT_ONCE, wait=False)
    task.run()
    task.clear()

    assert task.run().value["jobId"] == dataflow.jobs[1].id


@pytest.mark.parametrize("state", ["QUEUED", "RUNNING"])
def test_a_clear_leaves_a_streaming_job_running(dataflow, new_task, name, state):
    task = new_task(Script([Step(state, polls=3), Step("RUNNING")], streaming=True), job_name=name)
    job = die_launching(dataflow, task)
    task.clear()

    result = task.run()

    assert job.id in str(result.error) and "DataflowDeployStreamingJobOperator" in str(result.error)
    assert result.is_final
    assert dataflow.jobs == [job] and not dataflow.calls("stop")


# Other people's jobs


def test_a_name_that_another_job_holds_is_an_error(dataflow, new_task):
    other = dataflow.add_job("sales")
    task = new_task(AT_ONCE)

    for result in task.run(), task.run():
        assert isinstance(result.error, errors.NameTakenError) and other.id in str(result.error)
    assert states(dataflow) == ["RUNNING"] and not dataflow.calls("stop")


def test_a_holder_that_is_not_listed_yet_is_waited_for(dataflow, new_task, deferrable):
    dataflow.settings.list_queued_jobs = False
    other = dataflow.add_job("sales", "QUEUED")
    dataflow.after("launch", lambda _: other.set_state("RUNNING"), skip=2)

    result = new_task(AT_ONCE).run()

    assert other.id in str(result.error)
    assert result.lines("does not list it yet") and bool(result.triggers) == deferrable
    assert states(dataflow) == ["RUNNING"] and not dataflow.calls("stop")


@pytest.mark.parametrize("other_is", ["a mapped sibling", "in another deployment"])
@pytest.mark.parametrize("state", ["RUNNING", "DONE"])
def test_a_lookalike_task_neither_takes_up_nor_stops_the_job(dataflow, new_task, unkind, other_is, state):
    first = new_task(Script.holds(state), AT_ONCE, map_index=0, wait=False)
    other = new_task(map_index=int(other_is == "a mapped sibling"))
    if other_is == "a mapped sibling":
        other.run_started = first.run_started
    else:
        other.variables = {}
    job_id = first.run().value["jobId"]
    other.writes_left = 0
    assert other.run().died

    result = other.run()

    if state == "DONE" and unkind:
        assert job_id in str(result.error) and len(dataflow.jobs) == 1
    elif state == "DONE":
        assert result.value["jobId"] == dataflow.jobs[1].id
    else:
        assert isinstance(result.error, errors.NameTakenError) and job_id in str(result.error)
    assert not dataflow.calls("stop")


def test_mapped_siblings_each_find_their_own_job(dataflow, new_task, unkind):
    siblings = [new_task(SOON, map_index=index, job_name=None) for index in range(3)]
    for task in siblings:
        task.run_started = siblings[0].run_started
        die_launching(dataflow, task)
        if not unkind:
            task.store.clear()

    assert [task.run().value["jobId"] for task in siblings] == [job.id for job in dataflow.jobs]
