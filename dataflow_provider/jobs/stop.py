"""Cancel or drain one job."""

from dataflow_provider.core import states
from dataflow_provider.core.errors import NotFoundError
from dataflow_provider.core.job import Job
from dataflow_provider.core.record import Json
from dataflow_provider.jobs.arguments import StopArguments
from dataflow_provider.jobs.lookup import NoSuchJobError, find_job
from dataflow_provider.runtime.task_run import TaskRun
from dataflow_provider.waiting.conditions import Cancels, Drains


def stop_job(run: TaskRun, arguments: StopArguments) -> Json:
    missing_ok, cancel_after = arguments.missing_ok, arguments.cancel_after
    try:
        target = find_job(run, arguments.job, to_stop=True)
    except NoSuchJobError as error:
        if missing_ok:
            return _nothing_to_stop(run, str(error))
        raise

    condition: Cancels | Drains = Cancels(until_ended=arguments.wait)
    if arguments.requested_state == states.DRAINED:
        condition = Drains(until_ended=arguments.wait or cancel_after is not None, patience=cancel_after)
    outcome = run.wait(condition, target)
    # A stop that is denied also answers 404, so only a job that was never seen counts as missing.
    if missing_ok and outcome.error == NotFoundError.__name__ and outcome.job and not outcome.job.was_seen:
        return _nothing_to_stop(run, outcome.reason)
    stopped = run.raise_unless_met(outcome)
    if cancel_after is not None:
        stopped = cancel_if_overdue(run, stopped)
    return stopped.stop_result()


def cancel_if_overdue(run: TaskRun, drained: Job) -> Job:
    """Cancel the job if it is still draining after a wait for `Drains` with `patience`."""
    if drained.has_ended:
        return drained
    run.log.warning("The drain of job %s outlasted cancel_after. Cancelling may lose buffered data.", drained)
    return run.wait_until(Cancels(until_ended=True), drained)


def _nothing_to_stop(run: TaskRun, why: str) -> Json:
    run.log.info("There is nothing to stop. %s", why)
    return Job(id="").stop_result()
