"""Each iteration of a loop is a task of its own, and a try that a retry policy reschedules is a retry."""

import pytest

from dataflow_provider.core import errors
from dataflow_provider.emulator import Script, Stop
from tests.launch.support import AT_ONCE, changing_name, die_launching, ran_in_turn, states
from tests.support.versions import needs_loops

pytestmark = needs_loops

FAILS = Script(["FAILED"], errors=["Out of memory"])
RUNS = Script.holds("RUNNING", cancel=Stop.never())
deferred_only = pytest.mark.parametrize("deferrable", [True])


@pytest.fixture
def iterations(new_task):
    def make(*scripts, **arguments):
        first, second = new_task(*scripts, **arguments), new_task(**arguments)
        first.iteration, second.iteration, second.run_started = 1, 2, first.run_started
        second.store.variables = first.store.variables
        return first, second

    return make


def test_a_retry_does_not_take_up_another_iterations_job(dataflow, iterations, name):
    first, second = iterations(AT_ONCE, FAILS, AT_ONCE, job_name=name, retries=1)
    first.run()
    assert "Out of memory" in str(second.run().error)

    assert second.run().value["jobId"] == dataflow.jobs[2].id
    assert states(dataflow) == ["DONE", "FAILED", "DONE"]


def test_a_retry_takes_up_its_own_iterations_job(dataflow, iterations, name):
    first, second = iterations(AT_ONCE, job_name=name, retries=1)
    first.run()
    job = die_launching(dataflow, second)

    assert second.run().value["jobId"] == job.id and len(dataflow.jobs) == 2


def test_iterations_get_names_of_their_own_or_are_told_how(dataflow, iterations):
    derived = [task.run().value["jobName"] for task in iterations(RUNS, job_name=None, wait=False)]
    first, second = iterations(wait=False)
    first.run()

    assert [name[:-9] for name in derived] == ["dag-task-1", "dag-task-2"]
    assert isinstance(error := second.run().error, errors.NameTakenError) and "-{{ loop.index }}" in str(error)
    assert states(dataflow) == ["RUNNING"] * 3


@pytest.mark.parametrize(("state", "end"), [("RUNNING", "CANCELLED"), ("DONE", "DONE")])
def test_an_iteration_that_begins_again_ends_its_earlier_job_and_gets_a_new_one(dataflow, iterations, state, end):
    _, task = iterations(Script.holds(state), AT_ONCE, job_name=changing_name())
    die_launching(dataflow, task)
    task.discard_iteration()

    assert task.run().value["jobId"] == dataflow.jobs[1].id
    assert states(dataflow) == [end, "DONE"] and ran_in_turn(*dataflow.jobs)


@deferred_only
@pytest.mark.parametrize("state_of_another", ["running", "deferred", "success"])
def test_the_trigger_of_a_discarded_iteration_cancels_its_job(dataflow, iterations, state_of_another):
    _, task = iterations(RUNS)
    task.start()
    task.discard_iteration()

    task.kill_trigger(state_of_another)

    assert states(dataflow) == ["CANCELLING"]


@deferred_only
@pytest.mark.parametrize(("own", "end"), [("running", "RUNNING"), ("failed", "CANCELLING")])
@pytest.mark.parametrize("later", ["failed", "success"])
def test_an_earlier_iteration_that_runs_again_goes_by_its_own_state(dataflow, iterations, later, own, end):
    task, _ = iterations(RUNS)
    task.later_iteration = later
    dataflow.after("launch", lambda _: task.mark(own))

    task.start()

    assert states(dataflow) == [end]


@deferred_only
@pytest.mark.parametrize(("later", "told"), [(None, None), ("failed", "failed")], ids=["the next", "one from before"])
def test_a_trigger_cancels_nothing_for_a_state_that_is_a_later_iterations(dataflow, iterations, later, told):
    task, _ = iterations(RUNS)
    task.later_iteration = later
    task.start()

    task.kill_trigger(told)

    assert states(dataflow) == ["RUNNING"] and task.this_try.lines("only a later iteration's state")


@deferred_only
def test_a_stalled_trigger_leaves_the_job_that_its_iterations_retry_has_taken_up(dataflow, iterations):
    task, _ = iterations(RUNS, retries=1)
    task.start()
    stalled = task.trigger()
    task.start()

    task.wake_stalled_trigger(stalled, "deferred")

    assert states(dataflow) == ["RUNNING"]


@pytest.mark.parametrize("is_cancelled", [True, False])
def test_after_a_clear_an_iteration_gives_the_holder_of_its_name_time_to_go(dataflow, iterations, is_cancelled):
    first, second = iterations(AT_ONCE, RUNS, AT_ONCE, poll_interval=10)
    first.run()
    holder = die_launching(dataflow, second)
    first.clear()
    if is_cancelled:
        dataflow.after("get", lambda _: holder.set_state("CANCELLED"), job=holder, skip=2)

    result = first.run()

    assert isinstance(result.error, type(None) if is_cancelled else errors.NameTakenError)
    assert states(dataflow) == (["DONE", "CANCELLED", "DONE"] if is_cancelled else ["DONE", "RUNNING"])


@pytest.mark.parametrize("earlier_tries", [0, 1])
def test_a_rescheduled_try_launches_anew_after_a_failed_job(dataflow, new_task, name, earlier_tries):
    task = new_task(*[FAILS] * (2 + earlier_tries), AT_ONCE, job_name=name, retries=1)
    for _ in range(1 + earlier_tries):
        task.run()
    task.reschedule()
    assert task.run().error.failure.job.id == dataflow.jobs[1 + earlier_tries].id
    task.reschedule()

    assert task.run().value["jobId"] == dataflow.jobs[-1].id
    assert states(dataflow) == ["FAILED"] * (2 + earlier_tries) + ["DONE"]


@pytest.mark.parametrize("state", ["RUNNING", "DONE"])
def test_a_rescheduled_try_takes_up_its_job(dataflow, new_task, name, state):
    task = new_task(Script.holds(state), job_name=name, wait=False)
    job = die_launching(dataflow, task)
    task.reschedule()

    assert task.run().value["jobId"] == job.id and dataflow.jobs == [job]
