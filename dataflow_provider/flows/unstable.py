"""Fail a deploy whose new job was not stable, with the cause and with what is running now."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import NoReturn

from dataflow_provider.core import errors, states
from dataflow_provider.core.conditions import NO_WORKERS, NOT_WORKING, Drains, IsStable
from dataflow_provider.core.deployment import Deploy
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.ownership import STARTUP_LIMIT
from dataflow_provider.core.times import now
from dataflow_provider.core.waits import Outcome
from dataflow_provider.flows.session import Session
from dataflow_provider.flows.stopping import cancel_if_overdue


def fail_unstable(
    session: Session, plan: Deploy, new: Job, stable: IsStable, cancel_after: timedelta | None, aftermath: str
) -> NoReturn:
    verdict = session.progress.watched[new.id]
    if new.is_draining and verdict.status != "met" and not (verdict.job and verdict.job.is_draining):
        new = _see_out(session, new, cancel_after)
    if new.current_state in states.LOSSY_ENDS and verdict.job and not verdict.job.has_ended:
        aftermath = f"It then ended {new.state_name} instead of DRAINED, so buffered data may be lost."
    aftermath = f"{aftermath} {plan.running_now(new)}".strip()
    if verdict.status == "timed_out":
        session.time_out(verdict, aftermath, _blame(verdict, stable))
    if verdict.status == "met":
        verdict = Outcome(status="failed", job=new, reason=f"Job {new} was stable, but is {new.state_name} now.")
    judged = verdict.job or new
    # A retry launches again, which must not undo the work of a person or of another deploy.
    may_retry = judged.current_state in (states.FAILED, states.RUNNING) and not judged.is_batch
    reason = f"{verdict.reason} {aftermath}"
    session.fail(errors.JobError, reason, new, final=not may_retry, blame=_blame(verdict, stable))


def _blame(verdict: Outcome, stable: IsStable) -> Callable[[str], bool] | None:
    """Which errors of a job that was still RUNNING are the cause. One that FAILED may have done so of any."""
    if verdict.job is None or verdict.job.current_state != states.RUNNING:
        return None
    if verdict.reason.endswith((NO_WORKERS, NOT_WORKING)):
        return stable.is_untolerated
    return stable.is_alarming if verdict.status == "failed" else None


def _see_out(session: Session, bad: Job, cancel_after: timedelta | None) -> Job:
    """A broken job may never finish its drain, and the alert must not wait for that."""
    wait = session.plan(Drains(until_ended=True, patience=cancel_after), bad)
    limit = now() + (cancel_after or timedelta()) + STARTUP_LIMIT
    outcome = session.wait(wait.model_copy(update={"deadline": limit}))
    job = outcome.job or bad
    return cancel_if_overdue(session, job) if outcome.status == "met" else job
