"""Launch a job so that the task has exactly one, whatever failed before, and wait for it if the task is to.

Every try goes round the loop in `Launch._find_or_launch` until it has a job:

1. Look for the jobs that earlier launches of this task may have made. A first try has nothing to look for.
2. Let `next_launch_step` choose what to do about them: take one up, wait for one to end, or refuse.
3. If there is nothing to do about them, send the launch. `send` first saves it, for step 1 of a later try.

A launch whose answer is lost only sends the loop round again, so it is dealt with just as a retry is.
"""

from dataclasses import dataclass, field, replace

from dataflow_provider.api.find import get_each
from dataflow_provider.core import errors, states
from dataflow_provider.core.job import STARTUP_LIMIT, Job, left_running
from dataflow_provider.core.names import OWN_NAMES, derived_job_name
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import now
from dataflow_provider.launch.arguments import LaunchArguments
from dataflow_provider.launch.cancel_on_kill import cancel_after_timeout, handling_kill, stops_own_job
from dataflow_provider.launch.earlier_jobs import find_earlier_jobs, search_dag_run
from dataflow_provider.launch.ended_jobs import note_earlier_jobs, tries_without_capacity
from dataflow_provider.launch.environment import in_words
from dataflow_provider.launch.ownership import LaunchAction, LaunchStep, Owner, next_launch_step
from dataflow_provider.launch.pipelines import launchable
from dataflow_provider.launch.request import LaunchRequest
from dataflow_provider.launch.send import (
    adopt,
    owner_of,
    requeue_if_over_quota,
    send,
    settle_run_start,
    warn_if_unlabelled,
)
from dataflow_provider.runtime.stored import PendingLaunch
from dataflow_provider.runtime.task_run import TaskRun
from dataflow_provider.runtime.task_try import TaskTry
from dataflow_provider.waiting.conditions import Ends, Reaches, Starts
from dataflow_provider.waiting.loop import LONGEST_INTERVAL_FOR_COST


@dataclass(eq=False, repr=False)
class Launch:
    """One try's launch. It keeps nothing itself, as a task that resumes makes a new one."""

    run: TaskRun
    arguments: LaunchArguments
    # The job's name. By default it is the request's, or else derived from the task.
    name: str = ""
    # What `wait` waits for. By default, until a batch job is DONE or a streaming job is RUNNING.
    until: Reaches = field(default_factory=Reaches)
    # Whether a launch that does not wait still looks once, and fails if its job has ended badly already.
    checks_once: bool = False
    # Whether the try after a clear cancels the batch job from before. If not, it waits for that job's end.
    ends_earlier_job: bool = True

    def __post_init__(self) -> None:
        self.name = self.name or self.arguments.request.job_name or _derived_name(self.run.this_try)

    def carry_out(self) -> Json:
        """Launch, wait, and return the task's result."""
        settle_run_start(self.run)
        if self.arguments.validate_only:
            return self._validate()
        with handling_kill(self.run):
            return self.launch_and_wait()

    def launch_and_wait(self) -> Json:
        # This repeats only for a job that failed because the project had no room.
        while True:
            job = self.run.progress.job or self._find_or_launch()
            if not (self.arguments.wait or self._has_ended_badly(job)):
                self.run.warn_that_nothing_is_copied()
                return job.launch_result()
            try:
                return self._wait_for(job).result()
            except errors.JobError as error:
                if not requeue_if_over_quota(self.run, error.failure):
                    raise

    def _find_or_launch(self) -> Job:
        """The job of an earlier try, if that is running or DONE. Otherwise a new one."""
        owner = owner_of(self.run)
        # `adopt` gives the task its job, both when one is taken up and when a launch is answered.
        while (job := self.run.progress.job) is None:
            seen = self._look_for_jobs(owner)
            if step := self._next_step(owner, seen):
                self._take(step, owner)
            else:
                self._send(owner, seen)
        return job

    # 1. Looking

    def _look_for_jobs(self, owner: Owner) -> list[Job]:
        """The jobs that may be this task's, or in its way."""
        run, so_far, is_first = self.run, self.run.progress.launch, self.run.this_try.is_first
        if is_first and not (so_far.pending_launch or so_far.name_clashes or self.arguments.request.replaces_a_job):
            return []
        seen = find_earlier_jobs(run, owner, [self.name])
        if is_first or so_far.has_cleared_the_way:
            return seen
        # Those were only the recent jobs of known names. The rest of the DAG run's history is slower to read, so it is
        # read only while there is no job to take up.
        is_any_name = self._has_no_saved_launch
        if is_any_name and not self._can_adopt(owner, seen):
            seen = search_dag_run(run, owner, self.name, seen, "ACTIVE", is_any_name=True)
        if not self._can_adopt(owner, seen):
            seen = search_dag_run(run, owner, self.name, seen, "ALL", is_any_name=is_any_name)
        return seen

    def _can_adopt(self, owner: Owner, seen: list[Job]) -> bool:
        step = self._next_step(owner, seen)
        return step is not None and step.action is LaunchAction.ADOPT

    @property
    def _has_no_saved_launch(self) -> bool:
        """Whether earlier tries have left no record. They sent nothing, or it is lost and the job has any name."""
        run = self.run
        return not (run.this_try.is_first or run.progress.launch.has_cleared_the_way or run.state.load(PendingLaunch))

    @property
    def _name_to_send(self) -> str:
        """While a launch is unaccounted for, only its name keeps a second job out: Dataflow refuses it with a 409."""
        pending = self.run.progress.launch.pending_launch
        return pending.job_name if pending else self.name

    # 2. Dealing with what was found

    def _next_step(self, owner: Owner, seen: list[Job]) -> LaunchStep | None:
        is_state_lost, is_update = (
            self._has_no_saved_launch and owner.follows_failure,
            self.arguments.request.replaces_a_job,
        )
        return next_launch_step(owner, self._name_to_send, seen, is_state_lost=is_state_lost, is_update=is_update)

    def _take(self, step: LaunchStep, owner: Owner) -> None:
        run, job = self.run, step.job
        match step.action:
            case LaunchAction.ADOPT:
                run.log.info("This task has already launched job %s, so it takes that up: %s", job, job.url)
                if owner.earlier_program and owner.earlier_program.has_finished:
                    # `adopt` saves the launch anew, and that must still say that the program has finished.
                    run.progress.launch.program = owner.earlier_program
                adopt(run, job, owner.launched_by(job))
            case LaunchAction.AWAIT_END:
                run.wait_until(Ends(), job)
            case LaunchAction.END_EARLIER:
                self._end_job_from_before_clear(job)
            case LaunchAction.END_PROGRAMS:
                run.log.info(
                    "Job %s is that of an earlier try's Python program, which is gone. It must end first.", job
                )
                run.wait_until(stops_own_job(run.progress.launch.is_batch, states.DRAINED, until_ended=True), job)
            case LaunchAction.NAME_IS_HELD:
                self._refuse_held_name(job)
            case LaunchAction.PROGRAM_IS_CUT_OFF:
                raise errors.JobError(
                    f"Job {job} is DONE, but the rest of its Python program's work did not finish. The file was not "
                    "run again, as its first half could undo that job's work. A clear of the task runs the whole file "
                    f"again: {job.url}"
                )
            case LaunchAction.MAY_BE_OWN:
                raise errors.JobError(
                    f"Job {job} is DONE, and may be this task's: no label of it was seen, and the task's saved state "
                    f"is gone. If it did this task's work, mark the task successful. If not, clear the task: {job.url}"
                )

    def _end_job_from_before_clear(self, job: Job) -> None:
        run, until = self.run, self.until.until
        # If the task could not have finished on this job yet, the clear was a kill.
        was_killed = job.is_starting or (until and states.RUNNING not in until)
        streaming = run.on_kill.streaming if was_killed else ""
        if job.is_streaming and not streaming:
            raise errors.NameTakenError(
                f"Streaming job {job}, launched before this task was cleared, was left running. Stop it first, "
                f"or use DataflowDeployStreamingJobOperator, which replaces a streaming job: {job.url}",
                final=True,
            )
        run.log.info("Job %s is from before this task was cleared. It must end first.", job)
        if self.ends_earlier_job:
            run.wait_until(stops_own_job(run.progress.launch.is_batch, streaming, until_ended=True), job)
        else:
            run.wait_until(Ends() if job.is_batch else Starts(), job)

    def _refuse_held_name(self, job: Job) -> None:
        this_try = self.run.this_try
        follows_clear = not (this_try.is_first or this_try.is_retry)
        if this_try.iteration and follows_clear and now() < self.run.progress.started + STARTUP_LIMIT:
            why = f"Job {job} holds the name. If the clear has discarded its iteration, it is about to be cancelled."
            return self.run.pause(why)
        fix, is_given = "Choose another job_name, or wait for it to end.", job.name != _derived_name(this_try)
        if is_given and this_try.map_index >= 0:
            fix = OWN_NAMES
        elif is_given and this_try.iteration:
            fix = "If it is another iteration's, end job_name with -{{ loop.index }}, or leave job_name out."
        raise errors.NameTakenError(
            f"The name {job.name} is held by job {job.id}, which is {job.state_name} and not this task's. "
            f"It was left alone. {fix} {job.url}"
        )

    # 3. Sending

    def _send(self, owner: Owner, seen: list[Job]) -> None:
        run, so_far, name = self.run, self.run.progress.launch, self._name_to_send
        if self.arguments.request.job_name and not so_far.has_cleared_the_way:
            self._refuse_if_deployed(name)
        so_far.has_cleared_the_way = True
        if self.arguments.wait:
            note_earlier_jobs(run, owner, seen)
        self._fail_if_too_costly(None)
        request = replace(self._launchable(self.arguments.request.named(name, owner.labels())), fallback=self.fallback)
        self._log_fallback()
        for job in seen if request.replaces_a_job else ():
            if job.name == name and job.is_alive:
                run.log.info("The launch asks Dataflow to replace job %s: %s", job, job.url)
        send(run, so_far.pending_launch.place if so_far.pending_launch else run.place, request, seen)

    @property
    def fallback(self) -> Json:
        """After each job that has lacked capacity, the next of the `fallbacks` applies. The last one stays."""
        return [{}, *self.arguments.request.fallbacks][self._fallback_number]

    @property
    def _fallback_number(self) -> int:
        return min(tries_without_capacity(self.run), len(self.arguments.request.fallbacks))

    def _log_fallback(self) -> None:
        run, count = self.run, len(self.arguments.request.fallbacks)
        if number := self._fallback_number:
            run.log.info(
                "An earlier job failed for lack of capacity, so this launch takes fallback %s of %s: %s.",
                *(number, count, in_words(self.fallback)),
            )
        elif count > run.this_try.retries:
            run.log.warning(
                "The task has %s fallbacks and %s retries, and each needs one.", count, run.this_try.retries
            )

    def _fail_if_too_costly(self, own: Job | None) -> None:
        """For a job whose cancel this try has not heard of, as when a triggerer or a worker was lost just after it."""
        limit = self.arguments.max_cost
        for each in self.run.recorder.launched:
            if limit and each.cost and each.cost > limit and each.state != states.DONE:
                from dataflow_provider.waiting.job_cost import over_the_limit

                self.run.fail(errors.MaxCostError, over_the_limit(each.job, each.cost, limit), own)

    def _launchable(self, request: LaunchRequest) -> LaunchRequest:
        return request if request.source.is_template else launchable(self.run, request, {})

    def _refuse_if_deployed(self, name: str) -> None:
        """A deployed job can hold the name while it is called NAME-blue, and Dataflow would then give no 409."""
        run = self.run
        deployed = [Job.at(run.place, job_id) for job_id in run.state.load_deployed(run.place, name).jobs]
        for job in run.call(lambda client: get_each(client, deployed)):
            if job.is_alive and job.name != name:
                raise errors.NameTakenError(
                    f"Job {job} was deployed as {name}, and is {job.state_name}. It was left alone. Choose another "
                    f"job_name, or replace it with DataflowDeployStreamingJobOperator: {job.url}"
                )

    def _validate(self) -> Json:
        run = self.run
        call = launchable(run, self.arguments.request.named(self.name, {}), {}).call(run.place, validate_only=True)
        run.call(lambda client: client.validate(call), retry_refusals=False)
        run.log.info("Dataflow found nothing wrong with the launch. No job was started.")
        nothing = Job.at(run.place, "").model_copy(update={"name": self.name})
        return nothing.result() if self.arguments.wait else nothing.launch_result()

    # Once there is a job

    def _has_ended_badly(self, job: Job) -> bool:
        """For a launch that does not wait. In a full project it waits for the job's start, which the quota can fail."""
        so_far = self.run.progress.launch
        if so_far.has_met_quota and not so_far.is_batch:
            return self.run.wait_until(Starts(), job).current_state in states.LOSSY_ENDS
        return self.checks_once and (
            self.run.call(lambda client: client.get_job(job), was_seen=True).current_state in states.LOSSY_ENDS
        )

    def _wait_for(self, job: Job) -> Job:
        run = self.run
        limit, interval = self.arguments.max_cost, self.arguments.poll_interval
        interval = min(interval, LONGEST_INTERVAL_FOR_COST) if limit else interval
        outcome = run.wait(self.until, job, max_cost=limit, poll_interval=interval)
        latest = outcome.job or job
        warn_if_unlabelled(run, latest)
        if outcome.status == "timed_out":
            # With an `aftermath`, the trigger has cancelled the job already.
            run.time_out(outcome, outcome.aftermath or cancel_after_timeout(run, latest))
        if outcome.status == "too_costly":
            aftermath = outcome.aftermath or cancel_after_timeout(run, latest)
            run.fail(errors.MaxCostError, f"{outcome.reason} {aftermath}", latest)
        if outcome.status == "failed" and latest.current_state == states.CANCELLED:
            self._fail_if_too_costly(latest)
        try:
            # Only a FAILED job is worth a retry: one that somebody has cancelled must not be launched again.
            return run.raise_unless_met(outcome, final=latest.current_state != states.FAILED)
        except errors.DataflowError as error:
            if outcome.status == "error":
                last = " With no retry left, it is cancelled if it can be." if run.on_kill.stops_job else ""
                error.aftermath = f"{left_running(latest)} A retry takes it up.{last}"
            raise


def _derived_name(this_try: TaskTry) -> str:
    task_id = f"{this_try.task_id} {this_try.scope}".strip()
    return derived_job_name(this_try.dag_id, task_id, this_try.run_id, this_try.map_index, this_try.iteration)
