"""Cancel or drain one job."""

from __future__ import annotations

from datetime import timedelta

from dataflow_provider.core import states
from dataflow_provider.core.conditions import Cancels, Drains
from dataflow_provider.core.errors import NotFoundError
from dataflow_provider.core.jobs import Job, JobChoice
from dataflow_provider.core.record import Json
from dataflow_provider.flows.lookup import NoSuchJobError, find_job
from dataflow_provider.flows.session import Session


def stop_job(
    session: Session,
    *,
    job: JobChoice,
    requested_state: str,
    wait: bool,
    missing_ok: bool,
    cancel_after: timedelta | None,
) -> Json:
    try:
        target = find_job(session, job, to_stop=True)
    except NoSuchJobError as error:
        if missing_ok:
            return _nothing_to_stop(session, str(error))
        raise

    condition: Cancels | Drains = Cancels(until_ended=wait)
    if requested_state == states.DRAINED:
        condition = Drains(until_ended=wait or cancel_after is not None, patience=cancel_after)
    outcome = session.wait(session.plan(condition, target))
    # A stop that is denied also answers 404, so only a job that was never seen counts as missing.
    if missing_ok and outcome.error == NotFoundError.__name__ and outcome.job and not outcome.job.was_seen:
        return _nothing_to_stop(session, outcome.reason)
    stopped = session.expect(outcome)
    if cancel_after is not None:
        stopped = cancel_if_overdue(session, stopped)
    return stopped.stop_result()


def cancel_if_overdue(session: Session, drained: Job) -> Job:
    """Takes the job as a `Drains` with `patience` left it."""
    if drained.has_ended:
        return drained
    session.log.warning("The drain of job %s outlasted cancel_after. Cancelling may lose buffered data.", drained)
    return session.require(Cancels(until_ended=True), drained)


def _nothing_to_stop(session: Session, why: str) -> Json:
    session.log.info("There is nothing to stop. %s", why)
    return Job(id="").stop_result()
