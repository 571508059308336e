"""What a flow runs in: a client, a clock, and a way to wait that either blocks or suspends the task."""

from __future__ import annotations

import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NoReturn, Protocol, TypeVar

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.bridge import run_blocking
from dataflow_provider.client.evidence import examine
from dataflow_provider.client.message_log import Log, MessageLog
from dataflow_provider.client.waiting import Waiter
from dataflow_provider.core import errors
from dataflow_provider.core.conditions import Condition, Pause
from dataflow_provider.core.deployment import Deployed, Handover
from dataflow_provider.core.failures import Failure
from dataflow_provider.core.jobs import Job, Place
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.masking import Mask
from dataflow_provider.core.ownership import STARTUP_LIMIT, Intent, Owner, TaskTry
from dataflow_provider.core.progress import Poke, Progress
from dataflow_provider.core.record import Json
from dataflow_provider.core.tails import Tail
from dataflow_provider.core.times import earliest, now
from dataflow_provider.core.waits import MISSING_AT_MOST, Outcome, Wait, backoff

T = TypeVar("T")

_REFUSED_CALLS_BELIEVED = 4
_LONGEST_PAUSE_WHEN_REFUSED = timedelta(seconds=15)


class Host(Protocol):
    """What Airflow knows about the task, and keeps for it between tries."""

    task: TaskTry
    mask: Mask

    def begin_launch(self, request: LaunchRequest, progress: Progress) -> None: ...
    def owner(self, progress: Progress) -> Owner: ...
    def recall(self) -> Intent | None: ...
    def remember(self, intent: Intent, *, or_fail: bool = False) -> None: ...
    def recall_handover(self) -> Handover | None: ...
    def remember_handover(self, handover: Handover) -> None: ...
    def recall_tail(self) -> Tail | None: ...
    def remember_tail(self, tail: Tail) -> None: ...
    def recall_poke(self) -> Poke | None: ...
    def remember_poke(self, poke: Poke) -> None: ...
    def recall_deployed(self, place: Place, name: str) -> Deployed: ...
    def remember_deployed(self, place: Place, name: str, deployed: Deployed) -> None: ...
    def announce(self, job: Job) -> None: ...
    def announce_outage(self, outage: str) -> None: ...
    def launched_upstream(self, is_wanted: Callable[[Job], bool]) -> tuple[str, Job] | None: ...
    def mask_for(self, job: Job) -> Mask: ...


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
    # Its project is empty, until the flow runs, if only the credentials name one.
    place: Place
    find_project: Callable[[], Awaitable[str]]
    host: Host
    log: Log
    progress: Progress
    poll_interval: timedelta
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
        progress = self.progress
        poke = self.host.recall_poke() if self.mode is Mode.RESCHEDULE else None
        if poke:
            progress.job, progress.refused_since = poke.job, poke.refused_since
        try:
            # Now, because a deploy that resumes may not come back to the wait that has ended.
            self._collect_tails()
            if not self.place.project_id:
                progress.project_id = progress.project_id or self.ask(lambda _: self.find_project())
                self.place = self.place._replace(project_id=progress.project_id)
            return flow(self, **arguments)
        except Suspended as suspended:
            wait = suspended.wait
            latest = Poke(launch=self.host.task.launch, job=wait.job or progress.job, refused_since=wait.refused_since)
            if self.mode is Mode.RESCHEDULE and latest.job and latest != poke:
                self.host.remember_poke(latest)
            raise
        finally:
            run_blocking(self.client.transport.aclose())

    def track(self, job: Job) -> None:
        before, self.progress.job = self.progress.job, job
        if before is None or before.id != job.id:
            self.host.announce(job)

    def ask(
        self, call: Callable[[DataflowClient], Awaitable[T]], *, refusals_can_pass: bool = True, was_seen: bool = False
    ) -> T:
        """Make calls that are safe to repeat, and sit out an outage.

        :param refusals_can_pass: Also sit out a 403 or 404 that passes within a minute.
        :param was_seen: The calls are about a job that exists, so sit out a 404 for longer.
        """
        progress = self.progress

        async def calling() -> T:
            return await call(self.client)

        while True:
            try:
                answer = run_blocking(calling())
            except errors.TransientError as error:
                self.pause(str(error))
            except (errors.PermissionDeniedError, errors.NotFoundError) as error:
                if was_seen and isinstance(error, errors.NotFoundError):
                    progress.refused_since = progress.refused_since or now()
                    is_believed = now() - progress.refused_since >= MISSING_AT_MOST
                else:
                    progress.refusals += 1
                    is_believed = not refusals_can_pass or progress.refusals >= _REFUSED_CALLS_BELIEVED
                if is_believed:
                    raise
                self.pause(
                    str(error), None if progress.refused_since else min(self.poll_interval, _LONGEST_PAUSE_WHEN_REFUSED)
                )
            else:
                progress.refusals, progress.refused_since = 0, None
                return answer

    def warn_that_nothing_is_copied(self) -> None:
        """`log_messages` is not refused where it does nothing, as `default_args` may give it to every task."""
        if self.log_messages:
            self.log.warning("log_messages copies nothing here, as this task does not wait for a job.")

    def pause(self, why: str, length: timedelta | None = None) -> None:
        """Back off. The flow must be able to pick up from its top afterwards."""
        wait = self.plan(Pause())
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
        place, deadline = job.place if job else self.place, earliest(self._timeout_at, self.execution_deadline)
        if deadline and self.cancels_on_kill and self.progress.intent:
            # A job that this task would have to cancel may be about to show up.
            deadline += STARTUP_LIMIT
        return Wait(
            condition=condition,
            project_id=place.project_id,
            region=place.region,
            job=job,
            poll_interval=self.poll_interval,
            deadline=deadline,
            refused_since=self.progress.refused_since,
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
            tail, job = outcome.tail, outcome.job
            if outcome.has_withheld_messages and job and self.log_messages:
                messages = MessageLog(self.client, self.log_messages, self.log, self.host.mask_for(job), None)
                tail = run_blocking(messages.copy(job, tail, is_last=True))
            if tail:
                self.progress.tails[tail.job_id] = tail
                self.progress.outcomes[key] = outcome.model_copy(update={"tail": None, "has_withheld_messages": False})

    def _carry_out(self, wait: Wait, key: str) -> Outcome:
        # A sensor that is rescheduled keeps no progress.
        keeps_tail = self.mode is Mode.RESCHEDULE and self.log_messages
        if self.log_messages and wait.job:
            tail = self.host.recall_tail() if keeps_tail else self.progress.tails.get(wait.job.id)
            secrets = self.host.mask_for(wait.job).spans
            wait = wait.model_copy(update={"log_messages": self.log_messages, "tail": tail, "secrets": secrets})
        waiter = Waiter(self.client, wait, self.log, self.host.mask)
        # Look once here: a deferral that ends at once costs more than a call, and Airflow can mishandle it.
        if outcome := run_blocking(waiter.look_until_sure() if self.mode is Mode.RESCHEDULE else waiter.look()):
            return outcome
        self.log.info("Waiting %s.", waiter.wait)
        waiter.wait = waiter.wait.model_copy(update={"not_before": now() + waiter.interval})
        if self.mode is Mode.BLOCK:
            # So that a kill can say what it leaves running.
            if (job := waiter.wait.job) and wait.job == self.progress.job:
                self.track(job)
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
        is_own = job is not None and job == self.progress.job
        outcome = self.wait(self.plan(condition, job))
        if is_own and outcome.job:
            self.track(outcome.job)
        return outcome

    def expect(self, outcome: Outcome, *, final: bool = True) -> Job:
        if outcome.status == "timed_out":
            self.time_out(outcome)
        if outcome.status == "error":
            raise getattr(errors, outcome.error, errors.ApiError)(outcome.reason)
        if outcome.status == "failed":
            self.fail(errors.JobError, outcome.reason, outcome.job, final=final)
        assert outcome.job is not None
        return outcome.job

    def time_out(self, outcome: Outcome, aftermath: str = "", blame: Callable[[str], bool] | None = None) -> NoReturn:
        is_own = self.is_timeout_first
        limit = f"timeout ({self.timeout})" if is_own else "execution_timeout"
        job = outcome.job
        state = f" while job {job} was {job.state_name}" if job else ""
        reason = " ".join(filter(None, [f"The task ran out of its {limit}{state}.", outcome.reason, aftermath]))
        self.fail(errors.WaitTimeoutError if is_own else errors.TryTimeoutError, reason, job, blame=blame)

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
        failure = self.examine(job, reason, blame)
        raise kind(str(failure), final=final, failure=failure)

    def examine(self, job: Job, reason: str, blame: Callable[[str], bool] | None = None) -> Failure:
        return run_blocking(examine(self.client, job, reason, mask=self.host.mask_for(job), blame=blame))

    @property
    def is_timeout_first(self) -> bool:
        """Whether a wait's deadline is that of `timeout`, as opposed to `execution_timeout`."""
        return self._timeout_at is not None and self._timeout_at == earliest(self._timeout_at, self.execution_deadline)

    @property
    def _timeout_at(self) -> datetime | None:
        return self.timeout_from + self.timeout if self.timeout is not None and self.timeout_from else None
