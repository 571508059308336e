"""Everything that a user or Airflow can do to a task. Each action takes a `Case`, which is in one of the phases."""

import signal
import sqlite3
import time
from contextlib import ExitStack, closing

from tests.stack.cases import LINGER_SECONDS, PHASES, open_case
from tests.support.versions import AIRFLOW

ACTIONS = {}
PAUSED_DEPLOY = "The stream is down until the deploy has a worker again"
# Airflow refuses to delete a DAG that has a running task.
IMPOSSIBLE = {("delete_the_dag", "blocking")}


def action(function):
    ACTIONS[function.__name__] = function
    return function


def action_since_3_4(function):
    return action(function) if AIRFLOW >= (3, 4) else function


def all_cases():
    return [(name, phase) for name in ACTIONS for phase in PHASES if (name, phase) not in IMPOSSIBLE]


def play(stack, name, phase, *, unkind):
    with open_case(stack, phase, unkind=unkind) as case:
        ACTIONS[name](case)


@action
def pause_until_the_timeout(case):
    case.begin(timeout=3600 if case.is_deploy else 25)
    case.stack.api.set_paused(case.id, True)
    case.assert_ends(deploy_says=PAUSED_DEPLOY)


@action
def pause_and_unpause(case):
    case.begin()
    case.stack.api.set_paused(case.id, True)
    case.release()
    if case.is_deploy:
        case.until_logged(PAUSED_DEPLOY)
    case.stack.api.set_paused(case.id, False)
    case.assert_carries_on()


@action
def shrink_the_mapping(case):
    case.begin("ab", shape="mapped")
    case.set_work("b")
    case.run.task("extract").clear(downstream=True)
    case.assert_starts_again("b")
    if case.is_deploy:
        case.until_logged("Nothing serves orders-a")


@action
def clear_alone(case):
    case.begin()
    case.task.clear()
    case.assert_starts_again()


@action_since_3_4
def clear_keeping_the_task_state(case):
    case.begin()
    case.task.clear(keep_task_state=True)
    case.assert_starts_again()


@action
def change_the_region_and_clear(case):
    case.begin()
    case.change_dag(region="europe-west1")
    case.task.clear()
    case.assert_starts_again()


@action
def clear_with_downstream(case):
    case.begin()
    case.task.clear(downstream=True)
    case.assert_starts_again()


@action
def clear_with_an_upstream_that_then_fails(case):
    case.begin(shape="after_extract")
    case.work_file.unlink()
    case.task.clear(upstream=True)
    case.assert_ends(is_alerted=True)


@action
def clear_only_the_upstream(case):
    case.begin(shape="after_extract")
    extract = case.run.task("extract")
    extract.clear()
    case.until(lambda: extract.state() == "success", "the upstream task to run again")
    case.assert_carries_on()


@action
def mark_failed(case):
    case.begin()
    case.task.mark("failed")
    case.assert_ends(is_alerted=True)


@action
def mark_successful(case):
    case.begin()
    case.task.mark("success")
    case.assert_is_left()


@action
def mark_the_run_failed(case):
    case.begin()
    case.run.mark("failed")
    case.assert_ends()


@action
def delete_the_run(case):
    case.begin()
    # Airflow 3 deletes no run that is running, and a paused DAG's run stays queued.
    case.hide_from_the_scheduler()
    case.run.mark("queued")
    case.run.delete()
    case.assert_ends()


@action
def delete_the_dag(case):
    case.begin()
    case.hide_from_the_scheduler()
    case.stack.api.delete_dag(case.id)
    case.assert_ends()


@action
def dagrun_timeout(case):
    case.begin()
    case.change_dag(dagrun_timeout=1)
    case.until(case.run.has_ended, "the run to time out")
    case.assert_ends(is_alerted=True)


@action
def change_the_tasks_arguments(case):
    case.begin()
    case.change_dag(version=2)
    case.assert_carries_on()
    if case.is_deploy:
        assert case.jobs()[0].template == "gs://shop/1.json"


@action
def remove_the_task_from_the_file(case):
    case.begin()
    case.change_dag(shape="removed")
    case.until(case.run.has_ended, "the run to end")
    case.assert_ends()


@action_since_3_4
def go_on_to_the_next_iteration(case):
    case.begin(shape="loop")
    case.assert_goes_round_twice()


@action_since_3_4
def clear_the_iteration(case):
    case.begin(shape="second_of_loop")
    case.task.clear()
    case.assert_starts_again()


@action_since_3_4
def clear_from_an_earlier_iteration(case):
    """Airflow discards the task's iteration, and later begins it again at try 1."""
    case.begin(shape="second_of_loop")
    case.run.task("launch", iteration=1).clear(downstream=True)
    case.assert_starts_again()


@action_since_3_4
def end_the_loop_at_an_earlier_iteration(case):
    """Airflow discards the task's iteration, and from then on gives the first one's state, a success."""
    case.begin(shape="second_of_loop")
    case.work_file.unlink()
    case.run.task("is_last", iteration=1).clear()
    case.until(case.run.has_ended, "the run to end")
    case.assert_ends()


@action_since_3_4
def have_a_retry_policy_reschedule_it(case):
    """The try fails after its job has done its work, and runs again under the same number."""
    case.begin(is_rescheduled=True)
    case.assert_carries_on()
    assert case.task.details()["try_number"] == 1 and "UP_FOR_RESCHEDULE" in case.log()


def stall(stack):
    """Stop the triggerer in its tracks, and start another to take over."""
    # Stopped while it has SQLite's lock, it would keep all others from writing. On PostgreSQL, this file is unused.
    with closing(sqlite3.connect(stack.home / "airflow.db", timeout=60)) as database:
        database.execute("BEGIN EXCLUSIVE")
        stack.send_signal("triggerer", signal.SIGSTOP)
    stack.start("triggerer", name="successor")


def wake(stack):
    stack.send_signal("triggerer", signal.SIGCONT)


def stall_the_triggerer(stack, phases, *, unkind, together=lambda action: action()):
    """Tasks are cleared while their triggerer is stalled. It wakes once they have new jobs. Nothing else may run."""
    with ExitStack() as opened:
        cases = [opened.enter_context(open_case(stack, phase, unkind=unkind)) for phase in phases]
        for case in cases:
            case.begin()
        opened.callback(wake, stack)
        together(lambda: stall(stack))
        for case in cases:
            case.task.clear()
            case.release()
        for case in cases:
            case.until(lambda case=case: len(case.jobs()) > len(case.first_jobs), "the new try's job")
        together(lambda: wake(stack))
        # Each old trigger now hears that it was stopped, or is quicker and reports the end of the job that it knew.
        time.sleep(2 * LINGER_SECONDS)
        for case in cases:
            case.assert_starts_again()
        together(lambda: stack.kill("successor"))
