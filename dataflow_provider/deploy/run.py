"""Replace a streaming job: observe, take the step that `Plan` chooses, and observe again."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import NoReturn

from dataflow_provider.api.find import get_each
from dataflow_provider.core import errors, states
from dataflow_provider.core.job import STARTUP_LIMIT, Job
from dataflow_provider.core.labels import NAME_LABEL, REPLACES_LABEL, SETTINGS_LABEL, label_value
from dataflow_provider.core.names import fitted_job_name
from dataflow_provider.core.namesakes import JobName
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import now
from dataflow_provider.deploy.arguments import UPDATE, DeployArguments
from dataflow_provider.deploy.plan import Action, Plan, Step
from dataflow_provider.deploy.settings import (
    differs,
    settings_digest,
    settled_request,
    staged_release,
    to_store,
    validate_release,
)
from dataflow_provider.deploy.unstable import fail_unstable
from dataflow_provider.jobs.lookup import namesakes_of
from dataflow_provider.jobs.stop import cancel_if_overdue
from dataflow_provider.launch.earlier_jobs import find_earlier_jobs, owner_of, warn_if_unlabelled
from dataflow_provider.launch.kill_handler import handling_kill
from dataflow_provider.launch.ownership import Ownership
from dataflow_provider.launch.pipelines import read_pipeline
from dataflow_provider.launch.request import LaunchRequest
from dataflow_provider.launch.send import adopt, prepare, requeue_if_over_quota, send
from dataflow_provider.runtime.stored import Deployed, DeployedJob, Handover, StoredRequest
from dataflow_provider.runtime.task_run import TaskRun
from dataflow_provider.runtime.xcoms import OUTAGE_KEY
from dataflow_provider.waiting.conditions import Drains, Ends, IsStable, Needs, Starts
from dataflow_provider.waiting.observer import Observer

_RECENT = timedelta(minutes=10)
_REFUSALS = {
    Action.FAIL_BATCH: "Job {job} holds the name, but it is a batch job. It was left alone. Choose another job_name.",
    Action.FAIL_RIVAL: "Another deploy launched job {job} after this one began, so this one launched nothing.",
    Action.FAIL_LOSSY_DRAIN: "Job {job} ended {job.state_name} instead of DRAINED, so buffered data may be "
    "lost. Check its output. Clearing this task deploys again.",
    Action.FAIL_LOOK_ALIKE: "Job {job} is active, and nothing shows whether it is an earlier release of {name}. It "
    'was left alone, and nothing was launched. To replace it, set replaces="{job.id}". If it is unrelated, set '
    "replaces=False.",
    Action.FAIL_REPLACES_AGAIN: "Job {job} has the name in replaces, but {name} has been deployed before, so it may "
    'be a later job of that name. It was left alone. To replace it, set replaces="{job.id}". If not, remove replaces.',
    Action.FAIL_NO_FREE_NAME: "No name is free for the new job, as other jobs hold {name}. Choose another job_name.",
}
_OUTAGE = (
    "Nothing serves {name}: none of its jobs is running, and none is starting. "
    "Only this task launches one, so unpause its DAG if that is paused, or clear the task if it has ended."
)


def deploy(run: TaskRun, arguments: DeployArguments) -> Json:
    progress = run.progress
    prepare(run, arguments.request)
    if progress.handover is None and (saved := run.state.load(Handover)):
        progress.handover = saved if saved.retry_group == run.this_try.retry_group else None
        progress.staged = progress.handover.staged if progress.handover else None
    request = settled_request(run, arguments)
    if arguments.validate_only:
        validate_release(run, staged_release(run, request, {}))
        name = fitted_job_name(request.job_name)
        return _result(Job.at(run.place, "").model_copy(update={"name": name}), "unchanged")
    try:
        with handling_kill(run):
            return _Deploy(run, arguments, request).take_steps()
    except errors.DataflowError as error:
        error.aftermath = progress.outage
        raise


def _result(job: Job, action: str, previous: Job | None = None, cause: str = "") -> Json:
    return job.result() | {
        "action": action,
        "previousJobId": previous.id if previous else "",
        "previousState": previous.current_state if previous else "",
        "previousCause": cause,
    }


class _Deploy:
    """Carries out the steps. `plan` is what it observed last."""

    plan: Plan

    def __init__(self, run: TaskRun, arguments: DeployArguments, request: LaunchRequest) -> None:
        self.run, self.arguments, self.request = run, arguments, request
        self.stable = IsStable(lasting=arguments.stable_for, tolerated=tuple(arguments.tolerate_errors))
        self._progress = run.progress
        self._name = fitted_job_name(request.job_name)
        self._owner = owner_of(run)
        self._keep = None
        # Once the deploy has its job, the pipeline's files no longer matter, and need not be there.
        if arguments.skip_if_unchanged and not request.error and not run.progress.job:
            self.request = read_pipeline(run, request)
            self._keep = settings_digest(self.request)

    def take_steps(self) -> Json:
        while True:
            self._observe()
            step = self.plan.next_step()
            if step.job and step.action is Action.SUCCEED:
                return self._succeed(step.job)
            if step.job and step.action is Action.KEEP:
                return self._keep_running(step.job)
            self._take(step)

    def _observe(self) -> None:
        run, progress, place = self.run, self._progress, self.run.place
        handover = progress.handover
        drains = handover.drains if handover else frozenset()
        known = [*(Job.at(place, job_id) for job_id in drains), *([progress.job] if progress.job else [])]
        found = find_earlier_jobs(run, self._owner, [], known)
        own = [job for job in found if job.id in drains or self._owner.ownership(job) is not Ownership.FOREIGN]
        deployed = run.state.load_deployed(place, self._name)
        ids = (*deployed.jobs, *(job.id for job in own if not job.has_ended))
        name = JobName(
            self.request.job_name, ids, self.arguments.replaces if isinstance(self.arguments.replaces, str) else ""
        )
        # Ended jobs matter only at first, to tell how the last one ended.
        namesakes = namesakes_of(run, name, with_ended=handover is None)
        listed = [job for job in namesakes.active if job.id not in {job.id for job in own}]
        seen = own + run.call(lambda client: get_each(client, listed), was_seen=True)
        if handover is None:
            if name.replaces and not (seen or namesakes.last_ended or deployed.jobs):
                raise errors.InvalidInputError(
                    f"replaces is {name.replaces!r}, but no job in {place} has that id or exact name, so nothing was "
                    "launched. Correct it, or remove it if there is no job to replace."
                )
            self._begin(seen, None if namesakes.active else namesakes.last_ended)
        self._forget_used_template(seen)
        self.plan = Plan(
            name=name,
            strategy=self.arguments.strategy,
            owner=self._owner,
            handover=self._handover,
            deployed=deployed,
            namesakes=namesakes,
            seen=seen,
            is_stable={job_id: outcome.status == "met" for job_id, outcome in progress.watched.items()},
            is_validated=progress.is_validated,
            keep_settings=self._keep,
            ignores_look_alikes=self.arguments.replaces is False,
        )
        might_serve = [*seen, *(namesakes.look_alikes if self.arguments.replaces is not False else ())]
        self._set_outage(not any(job.is_alive for job in might_serve))

    def _forget_used_template(self, seen: list[Job]) -> None:
        """An earlier try's template is not launched again once it has made a job: some sources read only once."""
        staged, owner = self._progress.staged, self._owner
        earlier = (job for job in seen if owner.ownership(job) is Ownership.EARLIER_TRY)
        if staged and any(int(owner.launched_by(job).rpartition("-")[2]) >= staged.try_number for job in earlier):
            self._progress.staged = None
            self._save(staged=None)

    def _begin(self, seen: list[Job], ended: Job | None) -> None:
        """Save which jobs were there before this deploy."""
        ended = None if ended and ended.is_batch else ended
        handover = Handover(
            retry_group=self.run.this_try.retry_group,
            began=self._started,
            found=frozenset(job.id for job in seen),
            ended_job_id=ended.id if ended else "",
        )
        if ended and (cause := self._cause_of(ended)):
            self.run.log.warning("The last job, %s, FAILED at %s: %s", ended, ended.current_state_time, cause)
        self.run.state.save(handover, or_fail=True)
        self._progress.handover = handover

    def _take(self, step: Step) -> None:
        action, job, name = step
        run = self.run
        if run.killed.is_set():
            # A killed worker lives on for some seconds, and must not begin a drain that no launch will follow.
            raise errors.JobError(f"The task was ended from outside, so it went no further. {self.plan.running_now()}")
        if action in _REFUSALS:
            reason = f"{_REFUSALS[action].format(job=job, name=name or self._name)} {self.plan.running_now()}"
            run.fail(errors.JobError, reason, job if action is Action.FAIL_LOSSY_DRAIN else None)
        if action is Action.LAUNCH:
            return self._launch(name, job)
        if action is Action.VALIDATE:
            self.request = staged_release(run, self.request, self._owner.labels())
            validate_release(run, self.request)
            self._save_request()
            self._progress.is_validated = True
            return None
        assert job is not None
        if action in (Action.AWAIT_START, Action.AWAIT_END):
            run.wait_until(Starts() if action is Action.AWAIT_START else Ends(), job)
            return None
        steps = {
            Action.WATCH: self._watch,
            Action.DRAIN_OLD: self._drain_old,
            Action.DRAIN_BAD: self._drain,
            Action.ROLL_BACK: self._roll_back,
            Action.FAIL_UNSTABLE: self._fail_unstable,
        }
        return steps[action](job)

    def _save_request(self, **changes: object) -> StoredRequest:
        before, settled, staged = self._handover.request, to_store(self.request), self._progress.staged
        if before and staged and staged == self._handover.staged:
            if before.digest != settled.digest:
                self.run.log.warning("The parameters now render differently. The deploy goes on with the staged ones.")
            settled = before
        elif before and before.digest != settled.digest and not differs(before, self.request):
            self.run.log.warning("The parameters now render differently than before. The new ones are used.")
        self._save(request=settled, staged=staged, **changes)
        return settled

    def _launch(self, name: str, old: Job | None) -> None:
        """Launch the new job. After a launch that got no answer, use its name again, so that a second gets a 409."""
        run, pending = self.run, self._progress.pending_launch
        is_update = old is not None and self.arguments.strategy == UPDATE
        if pending and is_update:
            # An update is sent under a name that is held, so no 409 would stop a second one.
            if now() < pending.sent_at + self.request.source.unlisted_for:
                return run.pause("The last update may have made a job that Dataflow does not list yet.")
        elif pending and self._name in (pending.job_name, pending.job_name.rpartition("-")[0]):
            is_held = pending.job_name in self.plan.namesakes.taken_names or (old and old.name == pending.job_name)
            name = name if is_held else pending.job_name
        if self.request.error:
            raise self.request.error
        had_staged = self._progress.staged
        self.request = staged_release(run, self.request, self._owner.labels())
        if self._progress.staged is not had_staged:
            # Staging takes a while, so the jobs are observed again first.
            return None
        settled = self._save_request(job_id=old.id if old else self._handover.job_id)
        labels = self._owner.labels() | {NAME_LABEL: self.plan.name.label, SETTINGS_LABEL: settled.digest}
        if self._handover.job_id:
            labels[REPLACES_LABEL] = label_value(self._handover.job_id)
        request = replace(self.request, update=is_update).named(name, labels)
        try:
            if job := send(run, run.place, request, self.plan.seen):
                self._save_job(job, DeployedJob(settings=labels[SETTINGS_LABEL]))
                self._set_outage(False)
        except (errors.ApiError, errors.WaitTimeoutError) as error:
            if old and isinstance(error, errors.JobStateError) and self._has_changed(old):
                return None
            raise type(error)(f"{error} {self.plan.running_now()}", final=error.final) from None
        return None

    def _save_job(self, job: Job, entry: DeployedJob) -> None:
        """Save the job under the name, beside the others that are still active."""
        state, place = self.run.state, self.run.place
        before = state.load_deployed(place, self._name).jobs
        ended = self.plan.deployed.jobs.keys() - {job.id for job in self.plan.seen if not job.has_ended}
        jobs = {job_id: other for job_id, other in before.items() if job_id not in ended} | {job.id: entry}
        if jobs != before:
            state.save_deployed(place, self._name, Deployed(jobs=jobs))

    def _save_own_job(self, job: Job, *, is_stable: bool) -> None:
        settled = self._handover.request
        settings = self.plan.deployed.settings_of(job) or (settled.digest if settled else "")
        self._save_job(job, DeployedJob(settings=settings, is_stable=is_stable))

    def _has_changed(self, job: Job) -> bool:
        """Whether the job's state has changed since it was observed, as when somebody else has stopped it."""
        self._observe()
        return not any(seen.id == job.id and seen.current_state == job.current_state for seen in self.plan.seen)

    def _watch(self, job: Job) -> None:
        """Wait until the job is stable or has shown that it is not, and keep that outcome for the next step."""
        run = self.run
        ownership = self._owner.ownership(job)
        is_own = ownership in (Ownership.THIS_TRY, Ownership.EARLIER_TRY)
        if is_own and self._progress.job is None:
            self._save_own_job(job, is_stable=False)
            adopt(run, job, self._owner.launched_by(job))
        # A retry ignores the errors from before it began. For another deploy's job every error counts, as it does for
        # that deploy: if the two disagreed, one would drain the old job and the other the new.
        since = self._started if ownership is Ownership.EARLIER_TRY else None
        outcome = run.wait(self.stable.model_copy(update={"since": since}), job)
        # If `timeout` runs out, this deploy's own job counts as not stable. An API error only fails the task.
        is_late = outcome.status == "timed_out" and run.is_timeout_first and is_own
        if outcome.status != "failed" and not is_late:
            run.raise_unless_met(outcome)
        if is_own and outcome.job:
            warn_if_unlabelled(run, outcome.job)
            if outcome.job.current_state == states.FAILED:
                self._set_outage(not any(other.is_alive for other in self.plan.seen if other.id != job.id))
                if requeue_if_over_quota(run, run.collect_failure(outcome.job, outcome.reason)):
                    return
        self._progress.watched[job.id] = outcome

    def _drain_old(self, old: Job) -> None:
        self._save(job_id=old.id)
        self._drain(old)

    def _drain(self, job: Job) -> None:
        """Drain a job to its end. If it ends CANCELLED or FAILED, the next step fails the deploy."""
        run = self.run
        self._save(drains=self._handover.drains | {job.id})
        self._set_outage(not any(other.is_alive for other in self.plan.seen if other.id != job.id))
        outcome = run.wait(Drains(until_ended=True, patience=self.arguments.cancel_after), job)
        if outcome.status != "met" and outcome.job and outcome.job.is_alive:
            self._set_outage(False)
        if outcome.status == "timed_out":
            run.time_out(outcome, "It was left draining." if outcome.job and outcome.job.is_draining else "")
        if outcome.status != "failed" and not (overdue := run.raise_unless_met(outcome)).has_ended:
            self._save(drains=self._handover.drains - {job.id})
            cancel_if_overdue(run, overdue)

    def _succeed(self, new: Job) -> Json:
        self._save_own_job(new, is_stable=True)
        replaced_id = self.plan.previous_id(new)
        if not (previous_id := replaced_id or self._handover.ended_job_id):
            return _result(new, "launched")
        address = Job.at(new.place, previous_id)
        known = [job for job in self.plan.seen if job.id == previous_id]
        [previous, *_] = known or self.run.call(lambda client: get_each(client, [address])) or [address]
        return _result(new, "replaced" if replaced_id else "launched", previous, self._cause_of(previous))

    def _keep_running(self, job: Job) -> Json:
        run = self.run
        run.set_job(job)
        entry = self.plan.deployed.jobs.get(job.id)
        needs = Needs(is_alarming=self.stable.is_alarming, since=run.client.clock.now() - _RECENT)
        has_worked = entry is None or entry.is_stable
        if problem := run.call(lambda client: Observer(client).problem(job, needs, has_worked=has_worked)):
            reason = f"Job {job} runs with these settings, but {problem}. It was left running."
            run.fail(errors.JobError, reason, job, blame=self.stable.is_untolerated)
        run.log.info("Job %s already runs with these settings.", job)
        self._save_own_job(job, is_stable=True)
        return _result(job, "unchanged")

    def _cause_of(self, job: Job) -> str:
        if job.current_state != states.FAILED:
            return ""
        return self.run.collect_failure(job, "Dataflow gave no reason.").cause

    @property
    def _started(self) -> datetime:
        """When this try began, on Dataflow's clock. It needs an answer from Dataflow first."""
        progress = self._progress
        if progress.started_on_dataflows_clock is None:
            progress.started_on_dataflows_clock = self.run.client.clock.from_ours(progress.started)
        return progress.started_on_dataflows_clock

    @property
    def _handover(self) -> Handover:
        assert self._progress.handover is not None
        return self._progress.handover

    def _save(self, **changes: object) -> None:
        handover = self._handover.model_copy(update=changes)
        if handover != self._progress.handover:
            self.run.state.save(handover, or_fail=True)
            self._progress.handover = handover

    def _set_outage(self, is_out: bool) -> None:
        """Keep what the log and the alert must say if the task goes no further."""
        outage = _OUTAGE.format(name=self._name) if is_out else ""
        if outage != self._progress.outage:
            self._progress.outage = outage
            if self.run.context is not None:
                self.run.context["ti"].xcom_push(key=OUTAGE_KEY, value=outage)
            if is_out and self._handover.job_id:
                self.run.log.warning("%s", outage)

    def _roll_back(self, new: Job) -> None:
        """Drain the bad new job. It may have taken messages, which a cancel would lose."""
        outcome = self.run.wait(Drains(until_ended=False), new, deadline=now() + STARTUP_LIMIT)
        if outcome.status != "met":
            self._fail_unstable(new, f"It could not be drained. {outcome.reason}")

    def _fail_unstable(self, new: Job, aftermath: str = "") -> NoReturn:
        fail_unstable(self.run, self.plan, new, self.stable, self.arguments.cancel_after, aftermath)
