"""Replace a streaming job: observe, take the step that `Deploy` chooses, and observe again."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import NoReturn

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.core import errors, states
from dataflow_provider.core.conditions import Drains, Ends, IsStable, Starts
from dataflow_provider.core.deployment import UPDATE, Action, Deploy, Handover, Step, names_of, settings_digest
from dataflow_provider.core.jobs import Job, newest
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.names import label_value
from dataflow_provider.core.ownership import REPLACES_LABEL, SETTINGS_LABEL, Kinship
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import now
from dataflow_provider.core.waits import Outcome, startup_allowance
from dataflow_provider.flows.sending import look_up, send, take_up
from dataflow_provider.flows.session import Session
from dataflow_provider.flows.stopping import cancel_if_overdue

_REFUSALS = {
    Action.FAIL_BATCH: "Job {job} holds the name, but it is a batch job. It was left alone. Choose another job_name.",
    Action.FAIL_RIVAL: "Another deploy launched job {job} after this one began, so this one launched nothing.",
    Action.FAIL_LOSSY_DRAIN: "Job {job} ended {job.state_name} instead of DRAINED, so buffered data may be "
    "lost. Check its output. Clearing this task deploys again.",
}


def deploy(
    session: Session,
    *,
    request: LaunchRequest,
    wait: bool,
    validate_only: bool,
    strategy: str,
    stable_for: timedelta,
    tolerate_errors: list[str],
    cancel_after: timedelta | None,
    skip_if_unchanged: bool,
    transform_name_mapping: dict[str, str],
) -> Json:
    session.host.keep_secret(request)
    request = replace(request, transform_name_mapping=transform_name_mapping)
    stable = IsStable(lasting=stable_for, tolerated=tuple(tolerate_errors))
    deployment = _Deployment(session, request, strategy, stable, cancel_after, skip_if_unchanged)
    if validate_only:
        deployment.validate(request.job_name)
        return _result(Job.at(session.place, "").model_copy(update={"name": request.job_name}), "", "unchanged")
    return deployment.run()


def _result(job: Job, previous_id: str, action: str) -> Json:
    return job.result() | {"previousJobId": previous_id, "action": action}


class _Deployment:
    def __init__(
        self,
        session: Session,
        request: LaunchRequest,
        strategy: str,
        stable: IsStable,
        cancel_after: timedelta | None,
        skip_if_unchanged: bool,
    ) -> None:
        self._session, self._progress = session, session.progress
        self._request, self._stable, self._cancel_after = request, stable, cancel_after
        keep = settings_digest(request) if skip_if_unchanged else None
        self._plan = Deploy(request.job_name, strategy, session.host.owner(), keep)
        self._seen: list[Job] = []

    def run(self) -> Json:
        progress = self._progress
        progress.handover = progress.handover or self._session.host.recall_handover()
        self._note()
        while True:
            self._observe()
            step = self._plan.next_step(
                self._seen,
                handover=self._handover,
                is_validated=progress.is_validated,
                is_stable={job_id: outcome.status == "met" for job_id, outcome in progress.watched.items()},
            )
            if step.job and step.action is Action.SUCCEED:
                previous_id = step.job.labels.get(REPLACES_LABEL, "")
                return _result(step.job, previous_id, "replaced" if previous_id else "launched")
            if step.job and step.action is Action.KEEP:
                self._session.log.info("Job %s already runs with these settings.", step.job)
                self._session.track(step.job)
                return _result(step.job, "", "unchanged")
            self._take(step)

    def _observe(self) -> None:
        session, progress = self._session, self._progress
        progress.intent = progress.intent or session.host.recall()
        known = [Job.at(session.place, job_id) for job_id in self._handover.drains]
        self._seen = look_up(session, names_of(self._plan.name), known + ([progress.job] if progress.job else []))

    def _take(self, step: Step) -> None:
        action, job, name = step
        if not self._session.may_launch:
            # A killed worker lives on for some seconds, and must not begin a drain that no launch will follow.
            raise errors.JobError(f"The task was ended from outside, so it went no further. {self._running_now()}")
        if action is Action.LAUNCH:
            return self._launch(name, job)
        if action is Action.VALIDATE:
            return self.validate(name)
        assert job is not None
        if action in _REFUSALS:
            reason = f"{_REFUSALS[action].format(job=job)} {self._running_now()}"
            self._session.fail(errors.JobError, reason, job if action is Action.FAIL_LOSSY_DRAIN else None)
        if action in (Action.AWAIT_START, Action.AWAIT_END):
            self._session.require(Starts() if action is Action.AWAIT_START else Ends(), job)
            return None
        steps = {
            Action.WATCH: self._watch,
            Action.RETIRE: self._retire,
            Action.DISCARD: self._drain,
            Action.ROLL_BACK: self._roll_back,
            Action.FAIL_UNSTABLE: self._fail_unstable,
        }
        return steps[action](job)

    def validate(self, name: str) -> None:
        session = self._session

        async def check(client: DataflowClient) -> None:
            # The old job may hold the name. That is no refusal, but it could hide one, so a free name is tried too.
            for tried in (name, f"{name}-validation"):
                with suppress(errors.NameTakenError):
                    return await client.validate(session.place, self._request.named(tried, {}))
            return None

        try:
            session.ask(check, refusals_can_pass=False)
        except errors.ApiError as error:
            raise type(error)(f"{error} Nothing was drained.") from None
        session.log.info("Dataflow found nothing wrong with the new launch.")
        self._progress.is_validated = True

    def _launch(self, name: str, old: Job | None) -> None:
        session, intent = self._session, self._progress.intent
        is_update = old is not None and self._plan.strategy == UPDATE
        if intent and is_update:
            # An update is sent under a name that is held, so no 409 would stop a second one.
            assert session.poll_interval is not None
            unlisted_for = startup_allowance(session.poll_interval) if self._request.is_flex else session.poll_interval
            if now() < intent.sent_at + unlisted_for:
                return session.pause("The last update may have made a job that Dataflow does not list yet.")
        elif intent and intent.job_name in names_of(self._plan.name) and not (old and old.name == intent.job_name):
            name = intent.job_name
        labels = self._plan.owner.labels() | {SETTINGS_LABEL: settings_digest(self._request)}
        if previous_id := old.id if old else self._replaced_earlier():
            labels[REPLACES_LABEL] = label_value(previous_id)
        try:
            send(session, session.place, replace(self._request, update=is_update).named(name, labels))
        except (errors.ApiError, errors.WaitTimeoutError) as error:
            if old and isinstance(error, errors.JobStateError) and self._has_moved_on(old):
                return None
            raise type(error)(f"{error} {self._running_now()}", final=error.final) from None
        return None

    def _has_moved_on(self, job: Job) -> bool:
        """Another deploy, or a person, can stop the old job between the last look and the update."""
        self._observe()
        return not any(seen.id == job.id and seen.current_state == job.current_state for seen in self._seen)

    def _replaced_earlier(self) -> str:
        if self._handover.job_id:
            return self._handover.job_id
        attempt = newest(job for job in self._seen if self._plan.owner.kinship(job) is Kinship.EARLIER_TRY)
        return attempt.labels.get(REPLACES_LABEL, "") if attempt else ""

    def _watch(self, job: Job) -> None:
        session = self._session
        kinship = self._plan.owner.kinship(job)
        is_own = kinship in (Kinship.THIS_TRY, Kinship.EARLIER_TRY)
        if is_own and self._progress.job is None:
            take_up(session, job)
        # A retry gives its job a fresh `stable_for`. Another deploy's job is judged on all that it has reported, as
        # that deploy would: if the two disagreed, one would drain the old job and the other the new.
        since = self._progress.started if kinship is Kinship.EARLIER_TRY else None
        outcome = session.wait(session.plan(self._stable.model_copy(update={"since": since}), job))
        # Running out of `timeout` is a verdict on this deploy's own job. Other trouble is a verdict on nothing.
        is_late = outcome.status == "timed_out" and session.is_timeout_first and is_own
        if outcome.status != "failed" and not is_late:
            session.expect(outcome)
        self._progress.watched[job.id] = outcome

    def _retire(self, old: Job) -> None:
        self._note(job_id=old.id)
        self._drain(old)

    def _drain(self, job: Job) -> None:
        """The next step deals with a drain that ended badly."""
        session = self._session
        self._note(drains=self._handover.drains | {job.id})
        outcome = session.wait(session.plan(Drains(until_ended=True, patience=self._cancel_after), job))
        if outcome.status == "timed_out":
            session.time_out(outcome, "It was left draining." if outcome.job and outcome.job.is_draining else "")
        if outcome.status != "failed" and not (overdue := session.expect(outcome)).has_ended:
            self._note(drains=self._handover.drains - {job.id})
            cancel_if_overdue(session, overdue)

    @property
    def _handover(self) -> Handover:
        return self._progress.handover or Handover(series=self._session.host.task.series, began=self._progress.started)

    def _note(self, **changes: object) -> None:
        handover = self._handover.model_copy(update=changes)
        if handover != self._progress.handover:
            self._session.host.remember_handover(handover)
            self._progress.handover = handover

    def _roll_back(self, new: Job) -> None:
        """It may have taken messages, so it is drained, not cancelled."""
        wait = self._session.plan(Drains(until_ended=False), new)
        limit = now() + startup_allowance(wait.poll_interval)
        outcome = self._session.wait(wait.model_copy(update={"deadline": limit}))
        if outcome.status != "met":
            self._fail_unstable(new, f"It could not be drained. {outcome.reason}")

    def _fail_unstable(self, new: Job, aftermath: str = "") -> NoReturn:
        session = self._session
        verdict = self._progress.watched[new.id]
        if new.is_draining and verdict.status != "met" and not (verdict.job and verdict.job.is_draining):
            new = self._see_out(new)
        if new.current_state in states.LOSSY_ENDS and verdict.job and not verdict.job.has_ended:
            aftermath = f"It then ended {new.state_name} instead of DRAINED, so buffered data may be lost."
        aftermath = f"{aftermath} {self._running_now()}".strip()
        if verdict.status == "timed_out":
            session.time_out(verdict, aftermath)
        if verdict.status == "met":
            verdict = Outcome(status="failed", job=new, reason=f"Job {new} was stable, but is {new.state_name} now.")
        judged = verdict.job or new
        # A retry launches again, which must not undo the work of a person or of another deploy.
        may_retry = judged.current_state in (states.FAILED, states.RUNNING) and not judged.is_batch
        reason = f"{verdict.reason} {aftermath}"
        # The job that FAILED may have done so of a tolerated error.
        blame = self._stable.is_alarming if judged.current_state == states.RUNNING else None
        session.fail(errors.JobError, reason, new, final=not may_retry, blame=blame)

    def _see_out(self, bad: Job) -> Job:
        """A broken job may never finish its drain, and the alert must not wait for that."""
        session = self._session
        wait = session.plan(Drains(until_ended=True, patience=self._cancel_after), bad)
        limit = now() + (self._cancel_after or timedelta()) + startup_allowance(wait.poll_interval)
        outcome = session.wait(wait.model_copy(update={"deadline": limit}))
        job = outcome.job or bad
        if outcome.status == "met":
            job = cancel_if_overdue(session, job)
        self._seen = [job if other.id == job.id else other for other in self._seen]
        return job

    def _running_now(self) -> str:
        active = [f"{job}, {job.state_name}" for job in self._seen if not job.has_ended]
        return f"Active now: {'; '.join(active)}." if active else f"No job of {self._plan.name} is running now."
