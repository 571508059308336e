"""Stop a job of either type, or all the jobs whose names start with a prefix."""

from dataflow_provider.api.find import get_each
from dataflow_provider.core import states
from dataflow_provider.core.errors import JobError
from dataflow_provider.core.job import Job
from dataflow_provider.jobs.arguments import StopAllArguments
from dataflow_provider.jobs.lookup import read_job
from dataflow_provider.runtime import upstream
from dataflow_provider.runtime.stored import Stopping
from dataflow_provider.runtime.task_run import TaskRun
from dataflow_provider.waiting.conditions import stops
from dataflow_provider.waiting.outcome import Outcome


def stop_all(run: TaskRun, arguments: StopAllArguments) -> None:
    """Every job is asked to stop before any is waited for, and a job that fails the task holds up no other."""
    outcomes: dict[str, Outcome] = {}
    jobs = _jobs_to_stop(run, arguments)
    for until_ended in (False, True) if arguments.wait else (False,):
        for job in jobs:
            if job.id not in outcomes or outcomes[job.id].status == "met":
                outcomes[job.id] = run.wait(stops(arguments.requested_state, until_ended=until_ended), job)
    for outcome in outcomes.values():
        if outcome.status != "met" and outcome.job:
            run.set_job(outcome.job)
        run.raise_unless_met(outcome)


def _jobs_to_stop(run: TaskRun, arguments: StopAllArguments) -> tuple[Job, ...]:
    progress, group = run.progress, run.this_try.retry_group
    if progress.stopping is None and (saved := run.state.load(Stopping)) and saved.retry_group == group:
        progress.stopping = saved
    if progress.stopping is None:
        found = [read_job(run, arguments.job)] if arguments.job else _with_prefix(run, str(arguments.name_prefix))
        # An UPDATED job is kept, so that the task fails and names the job that runs in its place.
        active = [job for job in found if not job.has_ended or (arguments.job and job.current_state == states.UPDATED)]
        # A job that is starting does not take the request yet.
        progress.stopping = Stopping(retry_group=group, jobs=tuple(sorted(active, key=lambda job: job.is_starting)))
        run.state.save(progress.stopping)
        for job in active:
            run.log.info("Job %s is %s, and is to be stopped: %s", job, job.state_name, job.url)
        if not active:
            ended = "".join(f" Job {job} has ended {job.state_name}." for job in found)
            run.log.info("There is nothing to stop in %s.%s", run.place, ended)
    return progress.stopping.jobs


def _with_prefix(run: TaskRun, prefix: str) -> list[Job]:
    place = run.place
    listed = run.call(lambda client: client.list_jobs(place, "ACTIVE"))
    found = {job.id: job for job in listed if job.name.startswith(prefix)}
    # A list can leave out a job that is queued.
    launches = upstream.find_launches(run.context, lambda job: job.name.startswith(prefix) and job.place == place)
    unlisted = [launch.job for launch in launches if launch.job.id not in found]
    found |= {job.id: job for job in run.call(lambda client: get_each(client, unlisted), was_seen=True)}
    near = next((job for job in listed if job.name.startswith(prefix.replace("_", "-"))), None)
    if near and not found:
        raise JobError(
            f"No job's name starts with {prefix}, but job {near} is active, and a launch turns underscores into "
            f"hyphens. It was left alone. If it is meant, write the prefix with hyphens: {near.url}"
        )
    return list(found.values())
