"""Fail a deploy whose new job was not stable, with the cause and with what is running now."""

from collections.abc import Callable
from datetime import timedelta
from typing import NoReturn

from dataflow_provider.core import errors, states
from dataflow_provider.core.job import STARTUP_LIMIT, Job
from dataflow_provider.core.times import now
from dataflow_provider.deploy.plan import Plan
from dataflow_provider.jobs.stop import cancel_if_overdue
from dataflow_provider.runtime.task_run import TaskRun
from dataflow_provider.waiting.conditions import NO_WORKERS, NOT_WORKING, Drains, IsStable
from dataflow_provider.waiting.outcome import Outcome


def fail_unstable(
    run: TaskRun, plan: Plan, new: Job, stable: IsStable, cancel_after: timedelta | None, aftermath: str
) -> NoReturn:
    watched = run.progress.watched[new.id]
    if new.is_draining and watched.status != "met" and not (watched.job and watched.job.is_draining):
        new = _wait_for_drain(run, new, cancel_after)
    if new.current_state in states.LOSSY_ENDS and watched.job and not watched.job.has_ended:
        aftermath = f"It then ended {new.state_name} instead of DRAINED, so buffered data may be lost."
    aftermath = f"{aftermath} {plan.running_now(new)}".strip()
    if watched.status == "timed_out":
        run.time_out(watched, aftermath, _blame(watched, stable))
    if watched.status == "met":
        watched = Outcome(status="failed", job=new, reason=f"Job {new} was stable, but is {new.state_name} now.")
    judged = watched.job or new
    # A retry launches again, which must not undo the work of a person or of another deploy.
    may_retry = judged.current_state in (states.FAILED, states.RUNNING) and not judged.is_batch
    reason = f"{watched.reason} {aftermath}"
    run.fail(errors.JobError, reason, new, final=not may_retry, blame=_blame(watched, stable))


def _blame(watched: Outcome, stable: IsStable) -> Callable[[str], bool] | None:
    """A test for the errors that made a RUNNING job unstable. None for a job that FAILED, where any error counts."""
    if watched.job is None or watched.job.current_state != states.RUNNING:
        return None
    if watched.reason.endswith((NO_WORKERS, NOT_WORKING)):
        return stable.is_untolerated
    return stable.is_alarming if watched.status == "failed" else None


def _wait_for_drain(run: TaskRun, bad: Job, cancel_after: timedelta | None) -> Job:
    """Wait for a bad job's drain, but not for long: it may never finish, and the alert must go out."""
    limit = now() + (cancel_after or timedelta()) + STARTUP_LIMIT
    outcome = run.wait(Drains(until_ended=True, patience=cancel_after), bad, deadline=limit)
    job = outcome.job or bad
    return cancel_if_overdue(run, job) if outcome.status == "met" else job
