"""Everything that a user or Airflow can do to a task. Each action takes a `Case`, which is in one of the phases."""

import signal
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.stack.cases import LINGER_SECONDS, PHASES, open_case

ACTIONS = {}
# Airflow refuses to delete a DAG that has a running task.
IMPOSSIBLE = {("delete_the_dag", "blocking")}


def action(function):
    ACTIONS[function.__name__] = function
    return function


def all_cases():
    return [(name, phase) for name in ACTIONS for phase in PHASES if (name, phase) not in IMPOSSIBLE]


def play(stack, name, phase, *, unkind):
    with tempfile.TemporaryDirectory() as folder, open_case(stack, Path(folder), phase, unkind=unkind) as case:
        ACTIONS[name](case)


@action
def pause_until_the_timeout(case):
    case.begin(timeout=3600 if case.is_deploy else 25)
    case.stack.api.set_paused(case.id, True)
    case.assert_ends()


@action
def pause_and_unpause(case):
    case.begin()
    case.stack.api.set_paused(case.id, True)
    case.release()
    if case.is_deploy:
        case.until_logged("The task goes on once it has a worker. Nothing serves orders-a")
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


def stall_the_triggerer(stack, phases, *, unkind):
    """Tasks are cleared while their triggerer is stalled. It wakes once they have new jobs. Nothing else may run."""
    with ExitStack() as opened:
        folder = Path(opened.enter_context(tempfile.TemporaryDirectory()))
        cases = [opened.enter_context(open_case(stack, folder / phase, phase, unkind=unkind)) for phase in phases]
        for case in cases:
            case.begin()
        stack.send_signal("triggerer", signal.SIGSTOP)
        try:
            stack.start("triggerer", name="successor")
            opened.callback(stack.kill, "successor")
            for case in cases:
                case.task.clear()
                case.release()
            for case in cases:
                case.until(lambda case=case: len(case.jobs()) > len(case.first_jobs), "the new try's job")
        finally:
            stack.send_signal("triggerer", signal.SIGCONT)
        # Each old trigger now hears that it was stopped, or is quicker and reports the end of the job that it knew.
        time.sleep(2 * LINGER_SECONDS)
        for case in cases:
            case.assert_starts_again()
