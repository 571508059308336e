"""What a flow runs in: a client, a clock, and a way to wait that either blocks or suspends the task."""

from __future__ import annotations

import random
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Any, NoReturn, Protocol, TypeVar

from pydantic import ConfigDict, Field

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.bridge import run_blocking
from dataflow_provider.client.evidence import examine
from dataflow_provider.client.waiting import Log, Waiter
from dataflow_provider.core import errors
from dataflow_provider.core.conditions import Condition, Pause
from dataflow_provider.core.deployment import Handover
from dataflow_provider.core.jobs import Job, Place
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.ownership import Intent, Owner, TaskTry
from dataflow_provider.core.record import Json, Record
from dataflow_provider.core.tails import Tail
from dataflow_provider.core.times import earliest, now
from dataflow_provider.core.waits import Outcome, Wait, backoff, startup_allowance

T = TypeVar("T")

# A task that can wait gives a call about a second of retries before it frees its worker.
_ATTEMPTS_BEFORE_PAUSING = 4
_REFUSED_CALLS_BELIEVED = 4
_LONGEST_PAUSE_WHEN_REFUSED = timedelta(seconds=15)


class Host(Protocol):
    """What Airflow knows about the task, and keeps for it between tries."""

    task: TaskTry

    def owner(self) -> Owner: ...
    def recall(self) -> Intent | None: ...
    def remember(self, intent: Intent | None, *, or_fail: bool = False) -> None: ...
    def recall_handover(self) -> Handover | None: ...
    def remember_handover(self, handover: Handover) -> None: ...
    def recall_tail(self) -> Tail | None: ...
    def remember_tail(self, tail: Tail) -> None: ...
    def announce(self, job: Job) -> None: ...
    def mask(self, text: str) -> str: ...
    def keep_secret(self, request: LaunchRequest) -> None: ...


class Progress(Record):
    """How far one try has come. It travels through the trigger and its event, so it is a stored format."""

    model_config = ConfigDict(frozen=False)

    started: datetime
    # The task's own job.
    job: Job | None = None
    outcomes: dict[str, Outcome] = Field(default_factory=dict)
    # The key in `outcomes` of the wait that is deferred.
    pending: str = ""
    tails: dict[str, Tail] = Field(default_factory=dict)
    pauses: int = 0
    refusals: int = 0
    # A launch that may have made a job.
    intent: Intent | None = None
    has_searched: bool = False
    unanswered_launches: int = 0
    name_clashes: int = 0
    # A streaming deploy.
    is_validated: bool = False
    handover: Handover | None = None
    watched: dict[str, Outcome] = Field(default_factory=dict)


class Mode(Enum):
    BLOCK = auto()
    DEFER = auto()
    RESCHEDULE = auto()


class Suspended(BaseException):
    """The flow has to wait, and must not hold its worker meanwhile."""

    def __init__(self, wait: Wait) -> None:
        self.wait = wait


@dataclass
class Session:
    client: DataflowClient
    place: Place
    host: Host
    log: Log
    progress: Progress
    # None for an operation that never waits.
    poll_interval: timedelta | None
    timeout: timedelta | None
    # None while `timeout` is not counting.
    timeout_from: datetime | None
    execution_deadline: datetime | None = None
    mode: Mode = Mode.BLOCK
    # Whether the task's batch job goes down with the task.
    cancels_on_kill: bool = False
    may_launch: bool = True
    log_messages: str | None = None

    def run(self, flow: Callable[..., Json], arguments: Json) -> Json:
        # Now, because a deploy that resumes may not come back to the wait that has ended.
        self._collect_tails()
        try:
            return flow(self, **arguments)
        finally:
            run_blocking(self.client.transport.aclose())

    def track(self, job: Job) -> None:
        before, self.progress.job = self.progress.job, job
        if before is None or before.id != job.id:
            self.host.announce(job)

    def ask(self, call: Callable[[DataflowClient], Coroutine[Any, Any, T]], *, refusals_can_pass: bool = True) -> T:
        """Make calls that are safe to repeat. A task that can wait sits out an outage, and a passing 403 or 404."""
        if self.poll_interval is None:
            return run_blocking(call(self.client))
        while True:
            try:
                answer = run_blocking(call(self.client.trying(_ATTEMPTS_BEFORE_PAUSING)))
            except errors.TransientError as error:
                self.pause(str(error))
            except (errors.PermissionDeniedError, errors.NotFoundError) as error:
                self.progress.refusals += 1
                if not refusals_can_pass or self.progress.refusals >= _REFUSED_CALLS_BELIEVED:
                    raise
                self.pause(str(error), min(self.poll_interval, _LONGEST_PAUSE_WHEN_REFUSED))
            else:
                self.progress.refusals = 0
                return answer

    def pause(self, why: str, length: timedelta | None = None) -> None:
        """Back off. The flow must be able to pick up from its top afterwards."""
        wait = self.plan(Pause())
        if wait.deadline and self.cancels_on_kill and self.progress.intent:
            # A job that this task would have to cancel may be about to show up.
            wait = wait.model_copy(update={"deadline": wait.deadline + startup_allowance(wait.poll_interval)})
        if wait.deadline and now() >= wait.deadline:
            self.time_out(Outcome(status="timed_out", job=self.progress.job, reason=why))
        length = length or backoff(wait.poll_interval, self.progress.pauses, random.random())
        self.progress.pauses += 1
        self.log.warning("%s Trying again in %.0f s.", why, length.total_seconds())
        wait = wait.model_copy(update={"not_before": now() + length})
        if self.mode is not Mode.BLOCK:
            self.progress.pending = ""
            raise Suspended(wait)
        run_blocking(Waiter(self.client, wait, self.log).run())

    def plan(self, condition: Condition, job: Job | None = None) -> Wait:
        assert self.poll_interval is not None
        place = job.place if job else self.place
        return Wait(
            condition=condition,
            project_id=place.project_id,
            region=place.region,
            job=job,
            poll_interval=self.poll_interval,
            deadline=earliest(self._timeout_at, self.execution_deadline),
        )

    def wait(self, wait: Wait) -> Outcome:
        key = f"{wait.job.id if wait.job else ''} {wait.condition.model_dump_json()}"
        if key not in self.progress.outcomes:
            self.progress.outcomes[key] = self._carry_out(wait, key)
            self._collect_tails()
        return self.progress.outcomes[key]

    def _collect_tails(self) -> None:
        """Keep one tail for each job, so that its next wait logs on from there."""
        for key, outcome in self.progress.outcomes.items():
            if outcome.tail:
                self.progress.tails[outcome.tail.job_id] = outcome.tail
                self.progress.outcomes[key] = outcome.model_copy(update={"tail": None})

    def _carry_out(self, wait: Wait, key: str) -> Outcome:
        # A sensor that is rescheduled keeps no progress.
        keeps_tail = self.mode is Mode.RESCHEDULE and self.log_messages
        if self.log_messages and wait.job:
            tail = self.host.recall_tail() if keeps_tail else self.progress.tails.get(wait.job.id)
            wait = wait.model_copy(update={"log_messages": self.log_messages, "tail": tail})
        waiter = Waiter(self.client, wait, self.log, self.host.mask)
        # Look once here: a deferral that ends at once costs more than a call, and Airflow can mishandle it.
        if outcome := run_blocking(waiter.look_until_sure() if self.mode is Mode.RESCHEDULE else waiter.look()):
            return outcome
        self.log.info("Waiting %s.", waiter.wait)
        waiter.wait = waiter.wait.model_copy(update={"not_before": now() + waiter.interval})
        if self.mode is Mode.BLOCK:
            return run_blocking(waiter.run())
        if keeps_tail and waiter.wait.tail and waiter.wait.tail != wait.tail:
            self.host.remember_tail(waiter.wait.tail)
        self.progress.pending = key
        raise Suspended(waiter.wait)

    def require(self, condition: Condition, job: Job | None = None) -> Job:
        """Wait, and return the job that met the condition."""
        return self.expect(self.follow(condition, job))

    def follow(self, condition: Condition, job: Job | None) -> Outcome:
        """Wait. The task's link follows its UPDATED job to the successor, also when that one fails."""
        outcome = self.wait(self.plan(condition, job))
        if job and outcome.job and job == self.progress.job:
            self.track(outcome.job)
        return outcome

    def expect(self, outcome: Outcome, *, final: bool = True) -> Job:
        if outcome.status == "timed_out":
            self.time_out(outcome)
        if outcome.status == "error":
            raise getattr(errors, outcome.error, errors.ApiError)(outcome.reason)
        assert outcome.job is not None
        if outcome.status == "failed":
            self.fail(errors.JobError, outcome.reason, outcome.job, final=final)
        return outcome.job

    def time_out(self, outcome: Outcome, aftermath: str = "") -> NoReturn:
        is_own = self.is_timeout_first
        limit = f"timeout ({self.timeout})" if is_own else "execution_timeout"
        job = outcome.job
        state = f" while job {job} was {job.state_name}" if job else ""
        reason = " ".join(filter(None, [f"The task ran out of its {limit}{state}.", outcome.reason, aftermath]))
        self.fail(errors.WaitTimeoutError if is_own else errors.TryTimeoutError, reason, job)

    def fail(
        self,
        kind: type[errors.DataflowError],
        reason: str,
        job: Job | None,
        *,
        final: bool | None = None,
        blame: Callable[[str], bool] | None = None,
    ) -> NoReturn:
        """Raise `kind`, with the job's own errors. `blame` picks those that are the cause though the job lives."""
        if job is None:
            raise kind(reason, final=final)
        failure = run_blocking(examine(self.client, job, reason, mask=self.host.mask, blame=blame))
        raise kind(str(failure), final=final, failure=failure)

    @property
    def is_timeout_first(self) -> bool:
        """Whether a wait's deadline is that of `timeout`, as opposed to `execution_timeout`."""
        return self._timeout_at is not None and self._timeout_at == earliest(self._timeout_at, self.execution_deadline)

    @property
    def _timeout_at(self) -> datetime | None:
        return self.timeout_from + self.timeout if self.timeout is not None and self.timeout_from else None
