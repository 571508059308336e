"""Replace a streaming job: observe, take the step that `Deploy` chooses, and observe again."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NoReturn

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.finding import get_each
from dataflow_provider.client.observing import Observer
from dataflow_provider.core import errors, states
from dataflow_provider.core.conditions import Drains, Ends, IsStable, Starts
from dataflow_provider.core.deployment import (
    DRAIN,
    UPDATE,
    Action,
    Deploy,
    Deployed,
    DeployedJob,
    Handover,
    SettledRequest,
    Step,
    settings_digest,
)
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.names import fitted_job_name, label_value
from dataflow_provider.core.namesakes import JobName
from dataflow_provider.core.ownership import (
    CREATED_WITHIN,
    NAME_LABEL,
    REPLACES_LABEL,
    SETTINGS_LABEL,
    STARTUP_LIMIT,
    Kinship,
)
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import now
from dataflow_provider.flows.lookup import namesakes_of
from dataflow_provider.flows.sending import look_up, send, take_up, wait_for_room, warn_if_unlabelled
from dataflow_provider.flows.session import Session
from dataflow_provider.flows.stopping import cancel_if_overdue
from dataflow_provider.flows.unstable import fail_unstable

_RECENT = timedelta(minutes=10)
_REFUSALS = {
    Action.FAIL_BATCH: "Job {job} holds the name, but it is a batch job. It was left alone. Choose another job_name.",
    Action.FAIL_RIVAL: "Another deploy launched job {job} after this one began, so this one launched nothing.",
    Action.FAIL_LOSSY_DRAIN: "Job {job} ended {job.state_name} instead of DRAINED, so buffered data may be "
    "lost. Check its output. Clearing this task deploys again.",
    Action.FAIL_LOOK_ALIKE: "Job {job} is active, and nothing shows whether it is an earlier release of {name}. It "
    'was left alone, and nothing was launched. To replace it, set replaces="{job.id}". If it is unrelated, set '
    "replaces=False.",
    Action.FAIL_NO_FREE_NAME: "No name is free for the new job, as other jobs hold {name}. Choose another job_name.",
}
_OUTAGE = (
    "Nothing serves {name}: none of its jobs is running, and no new one has been launched. "
    "Only this task launches one, so unpause its DAG if that is paused, or clear the task if it has ended."
)


def deploy(
    session: Session,
    *,
    request: LaunchRequest,
    wait: bool,
    validate_only: bool,
    strategy: str,
    replaces: str | bool | None,
    stable_for: timedelta,
    tolerate_errors: list[str],
    cancel_after: timedelta | None,
    skip_if_unchanged: bool,
    transform_name_mapping: dict[str, str],
) -> Json:
    progress = session.progress
    session.host.begin_launch(request, progress)
    progress.handover = progress.handover or session.host.recall_handover()
    request = replace(_settled(session, request, strategy), transform_name_mapping=transform_name_mapping)
    if validate_only:
        _validate(session, request)
        name = fitted_job_name(request.job_name)
        return _result(Job.at(session.place, "").model_copy(update={"name": name}), "unchanged")
    stable = IsStable(lasting=stable_for, tolerated=tuple(tolerate_errors))
    try:
        return _Deployment(session, request, strategy, replaces, stable, cancel_after, skip_if_unchanged).run()
    except errors.DataflowError as error:
        error.aftermath = progress.outage
        raise


def _settled(session: Session, request: LaunchRequest, strategy: str) -> LaunchRequest:
    """The request to go on with. Once one was validated for a drain, or sent, a new rendering cannot change it."""
    progress, handover = session.progress, session.progress.handover
    if handover is None or handover.request is None:
        if request.error:
            raise request.error
        return request
    has_drained = strategy == DRAIN and (handover.job_id or handover.drains)
    if not (has_drained or progress.is_validated or progress.job or progress.intent or request.error):
        return request
    if handover.request.differs_from(request):
        session.log.warning(
            "The template's path, the name or the environment now renders differently. The deploy goes on with %s "
            "and the settings that it began with. To deploy the new ones, clear the task afterwards.",
            handover.request.template,
        )
    return handover.request.completed_by(request)


def _validate(session: Session, request: LaunchRequest) -> None:
    name = fitted_job_name(request.job_name)

    async def check(client: DataflowClient) -> None:
        # The old job may hold the name. That is no refusal, but it could hide one, so a free name is tried too.
        for tried in (name, f"{name}-validation"):
            with suppress(errors.NameTakenError):
                return await client.validate(session.place, request.named(tried, {}))
        return None

    try:
        session.ask(check, refusals_can_pass=False)
    except errors.ApiError as error:
        if session.progress.handover and session.progress.handover.drains:
            raise
        raise type(error)(f"{error} Nothing was drained.") from None
    session.log.info("Dataflow found nothing wrong with the new launch.")


def _result(job: Job, action: str, previous: Job | None = None, cause: str = "") -> Json:
    return job.result() | {
        "action": action,
        "previousJobId": previous.id if previous else "",
        "previousState": previous.current_state if previous else "",
        "previousCause": cause,
    }


@dataclass
class _Deployment:
    session: Session
    request: LaunchRequest
    strategy: str
    replaces: str | bool | None
    stable: IsStable
    cancel_after: timedelta | None
    skip_if_unchanged: bool
    plan: Deploy = field(init=False)

    def __post_init__(self) -> None:
        self._progress = self.session.progress
        self._name = fitted_job_name(self.request.job_name)
        self._owner = self.session.host.owner(self._progress)
        self._keep = settings_digest(self.request) if self.skip_if_unchanged and not self.request.error else None

    def run(self) -> Json:
        while True:
            self._observe()
            step = self.plan.next_step()
            if step.job and step.action is Action.SUCCEED:
                return self._succeed(step.job)
            if step.job and step.action is Action.KEEP:
                return self._keep_running(step.job)
            self._take(step)

    def _observe(self) -> None:
        session, progress, place = self.session, self._progress, self.session.place
        handover = progress.handover
        drains = handover.drains if handover else frozenset()
        known = [*(Job.at(place, job_id) for job_id in drains), *([progress.job] if progress.job else [])]
        found = look_up(session, self._owner, [], known)
        own = [job for job in found if job.id in drains or self._owner.kinship(job) is not Kinship.FOREIGN]
        deployed = session.host.recall_deployed(place, self._name)
        ids = (*deployed.jobs, *(job.id for job in own if not job.has_ended))
        name = JobName(self.request.job_name, ids, self.replaces if isinstance(self.replaces, str) else "")
        # Ended jobs matter only at first, to tell how the last one ended.
        namesakes = namesakes_of(session, name, with_ended=handover is None)
        listed = [job for job in namesakes.active if job.id not in {job.id for job in own}]
        seen = own + session.ask(lambda client: get_each(client, listed), was_seen=True)
        if handover is None:
            self._begin(seen, None if namesakes.active else namesakes.last_ended)
        self.plan = Deploy(
            name=name,
            strategy=self.strategy,
            owner=self._owner,
            handover=self._handover,
            deployed=deployed,
            namesakes=namesakes,
            seen=seen,
            is_stable={job_id: outcome.status == "met" for job_id, outcome in progress.watched.items()},
            is_validated=progress.is_validated,
            keep_settings=self._keep,
            ignores_look_alikes=self.replaces is False,
        )
        might_serve = [*seen, *(namesakes.look_alikes if self.replaces is not False else ())]
        self._set_outage(not any(job.is_alive for job in might_serve))

    def _begin(self, seen: list[Job], ended: Job | None) -> None:
        ended = None if ended and ended.is_batch else ended
        handover = Handover(
            series=self.session.host.task.series,
            began=self._started,
            found=frozenset(job.id for job in seen),
            ended_job_id=ended.id if ended else "",
        )
        if ended and (cause := self._cause_of(ended)):
            self.session.log.warning("The last job, %s, FAILED at %s: %s", ended, ended.current_state_time, cause)
        self.session.host.remember_handover(handover)
        self._progress.handover = handover

    def _take(self, step: Step) -> None:
        action, job, name = step
        session = self.session
        if not session.may_launch:
            # A killed worker lives on for some seconds, and must not begin a drain that no launch will follow.
            raise errors.JobError(f"The task was ended from outside, so it went no further. {self.plan.running_now()}")
        if action in _REFUSALS:
            reason = f"{_REFUSALS[action].format(job=job, name=name or self._name)} {self.plan.running_now()}"
            session.fail(errors.JobError, reason, job if action is Action.FAIL_LOSSY_DRAIN else None)
        if action is Action.LAUNCH:
            return self._launch(name, job)
        if action is Action.VALIDATE:
            _validate(session, self.request)
            self._settle()
            self._progress.is_validated = True
            return None
        assert job is not None
        if action in (Action.AWAIT_START, Action.AWAIT_END):
            session.require(Starts() if action is Action.AWAIT_START else Ends(), job)
            return None
        steps = {
            Action.WATCH: self._watch,
            Action.RETIRE: self._retire,
            Action.DISCARD: self._drain,
            Action.ROLL_BACK: self._roll_back,
            Action.FAIL_UNSTABLE: self._fail_unstable,
        }
        return steps[action](job)

    def _settle(self, **changes: object) -> SettledRequest:
        before, settled = self._handover.request, SettledRequest.of(self.request)
        if before and before.digest != settled.digest and not before.differs_from(self.request):
            self.session.log.warning("The parameters now render differently than before. The new ones are used.")
        self._note(request=settled, **changes)
        return settled

    def _launch(self, name: str, old: Job | None) -> None:
        session, intent = self.session, self._progress.intent
        is_update = old is not None and self.strategy == UPDATE
        if intent and is_update:
            # An update is sent under a name that is held, so no 409 would stop a second one.
            if now() < intent.sent_at + (STARTUP_LIMIT if self.request.is_flex else CREATED_WITHIN[1]):
                return session.pause("The last update may have made a job that Dataflow does not list yet.")
        elif intent and self._name in (intent.job_name, intent.job_name.rpartition("-")[0]):
            is_held = intent.job_name in self.plan.namesakes.taken_names or (old and old.name == intent.job_name)
            name = name if is_held else intent.job_name
        if self.request.error:
            raise self.request.error
        settled = self._settle(job_id=old.id if old else self._handover.job_id)
        labels = self._owner.labels() | {NAME_LABEL: self.plan.name.label, SETTINGS_LABEL: settled.digest}
        if self._handover.job_id:
            labels[REPLACES_LABEL] = label_value(self._handover.job_id)
        request = replace(self.request, update=is_update).named(name, labels)
        try:
            if job := send(session, session.place, request, self.plan.seen):
                self._record(job, DeployedJob(settings=labels[SETTINGS_LABEL]))
                self._set_outage(False)
        except (errors.ApiError, errors.WaitTimeoutError) as error:
            if old and isinstance(error, errors.JobStateError) and self._has_moved_on(old):
                return None
            raise type(error)(f"{error} {self.plan.running_now()}", final=error.final) from None
        return None

    def _record(self, job: Job, entry: DeployedJob) -> None:
        """Save the job under the name, beside the others that are still active."""
        host, place = self.session.host, self.session.place
        before = host.recall_deployed(place, self._name).jobs
        ended = self.plan.deployed.jobs.keys() - {job.id for job in self.plan.seen if not job.has_ended}
        jobs = {job_id: other for job_id, other in before.items() if job_id not in ended} | {job.id: entry}
        if jobs != before:
            host.remember_deployed(place, self._name, Deployed(jobs=jobs))

    def _record_own(self, job: Job, *, is_stable: bool) -> None:
        settled = self._handover.request
        settings = self.plan.deployed.settings_of(job) or (settled.digest if settled else "")
        self._record(job, DeployedJob(settings=settings, is_stable=is_stable))

    def _has_moved_on(self, job: Job) -> bool:
        """Another deploy, or a person, can stop the old job between the last look and the update."""
        self._observe()
        return not any(seen.id == job.id and seen.current_state == job.current_state for seen in self.plan.seen)

    def _watch(self, job: Job) -> None:
        session = self.session
        kinship = self._owner.kinship(job)
        is_own = kinship in (Kinship.THIS_TRY, Kinship.EARLIER_TRY)
        if is_own and self._progress.job is None:
            self._record_own(job, is_stable=False)
            take_up(session, job, self._owner.launch_of(job))
        # A retry gives its job a fresh `stable_for`. Another deploy's job is judged on all that it has reported, as
        # that deploy would: if the two disagreed, one would drain the old job and the other the new.
        since = self._started if kinship is Kinship.EARLIER_TRY else None
        outcome = session.wait(session.plan(self.stable.model_copy(update={"since": since}), job))
        # Running out of `timeout` is a verdict on this deploy's own job. Any other error says nothing about the job.
        is_late = outcome.status == "timed_out" and session.is_timeout_first and is_own
        if outcome.status != "failed" and not is_late:
            session.expect(outcome)
        if is_own and outcome.job:
            warn_if_unlabelled(session, outcome.job)
            if outcome.job.current_state == states.FAILED:
                self._set_outage(not any(other.is_alive for other in self.plan.seen if other.id != job.id))
                if wait_for_room(session, session.examine(outcome.job, outcome.reason)):
                    return
        self._progress.watched[job.id] = outcome

    def _retire(self, old: Job) -> None:
        self._note(job_id=old.id)
        self._drain(old)

    def _drain(self, job: Job) -> None:
        """The next step deals with a drain that ended badly."""
        session = self.session
        self._note(drains=self._handover.drains | {job.id})
        self._set_outage(not any(other.is_alive for other in self.plan.seen if other.id != job.id))
        outcome = session.wait(session.plan(Drains(until_ended=True, patience=self.cancel_after), job))
        if outcome.status != "met" and outcome.job and outcome.job.is_alive:
            self._set_outage(False)
        if outcome.status == "timed_out":
            session.time_out(outcome, "It was left draining." if outcome.job and outcome.job.is_draining else "")
        if outcome.status != "failed" and not (overdue := session.expect(outcome)).has_ended:
            self._note(drains=self._handover.drains - {job.id})
            cancel_if_overdue(session, overdue)

    def _succeed(self, new: Job) -> Json:
        self._record_own(new, is_stable=True)
        replaced_id = self.plan.previous_id(new)
        if not (previous_id := replaced_id or self._handover.ended_job_id):
            return _result(new, "launched")
        address = Job.at(new.place, previous_id)
        known = [job for job in self.plan.seen if job.id == previous_id]
        [previous, *_] = known or self.session.ask(lambda client: get_each(client, [address])) or [address]
        return _result(new, "replaced" if replaced_id else "launched", previous, self._cause_of(previous))

    def _keep_running(self, job: Job) -> Json:
        session = self.session
        session.track(job)
        entry = self.plan.deployed.jobs.get(job.id)
        recent = self.stable.model_copy(update={"since": session.client.clock.now() - _RECENT})
        has_worked = entry is None or entry.is_stable
        if ailment := session.ask(lambda client: Observer(client).ailment(recent, job, has_worked=has_worked)):
            reason = f"Job {job} runs with these settings, but {ailment}. It was left running."
            session.fail(errors.JobError, reason, job, blame=self.stable.is_untolerated)
        session.log.info("Job %s already runs with these settings.", job)
        self._record_own(job, is_stable=True)
        return _result(job, "unchanged")

    def _cause_of(self, job: Job) -> str:
        if job.current_state != states.FAILED:
            return ""
        return self.session.examine(job, "Dataflow gave no reason.").cause

    @property
    def _started(self) -> datetime:
        """When this try began, on Dataflow's clock. It needs an answer from Dataflow first."""
        progress = self._progress
        if progress.started_on_dataflows_clock is None:
            progress.started_on_dataflows_clock = self.session.client.clock.from_ours(progress.started)
        return progress.started_on_dataflows_clock

    @property
    def _handover(self) -> Handover:
        assert self._progress.handover is not None
        return self._progress.handover

    def _note(self, **changes: object) -> None:
        handover = self._handover.model_copy(update=changes)
        if handover != self._progress.handover:
            self.session.host.remember_handover(handover)
            self._progress.handover = handover

    def _set_outage(self, is_out: bool) -> None:
        """Keep what the log and the alert must say if the task goes no further."""
        outage = _OUTAGE.format(name=self._name) if is_out else ""
        if outage != self._progress.outage:
            self._progress.outage = outage
            self.session.host.announce_outage(outage)
            if is_out and self._handover.job_id:
                self.session.log.warning("%s", outage)

    def _roll_back(self, new: Job) -> None:
        """It may have taken messages, so it is drained, not cancelled."""
        wait = self.session.plan(Drains(until_ended=False), new)
        outcome = self.session.wait(wait.model_copy(update={"deadline": now() + STARTUP_LIMIT}))
        if outcome.status != "met":
            self._fail_unstable(new, f"It could not be drained. {outcome.reason}")

    def _fail_unstable(self, new: Job, aftermath: str = "") -> NoReturn:
        fail_unstable(self.session, self.plan, new, self.stable, self.cancel_after, aftermath)
