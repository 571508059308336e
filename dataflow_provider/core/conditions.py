"""What a wait is waiting for. A condition looks at a job and gives a verdict; it does no I/O.

Conditions are stored in deferred triggers, by `kind`.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from dataflow_provider.core import states
from dataflow_provider.core.checks import MetricCheck
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.metrics import Metric
from dataflow_provider.core.record import Record
from dataflow_provider.core.times import DataflowClock


class Sight(NamedTuple):
    """What one poll saw."""

    job: Job
    # On Dataflow's clock, as are the other times here.
    now: datetime
    # Read only for the conditions that look at them.
    workers_since: datetime | None = None
    working_since: datetime | None = None
    has_errors: bool = False
    metrics: Sequence[Metric] = ()


class Verdict(NamedTuple):
    status: Literal["waiting", "met", "failed", "follow", "request"]
    # Why it failed or still waits; the successor's id to follow; the state to request.
    detail: str = ""
    metric: Metric | None = None


WAITING = Verdict("waiting")
MET = Verdict("met")


def failed(job: Job, what: str) -> Verdict:
    return Verdict("failed", f"Dataflow job {job} {what}")


class Reaches(Record):
    kind: Literal["reaches"] = "reaches"
    # Empty: DONE for a batch job, RUNNING for a streaming one.
    until: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "to be " + (" or ".join(map(states.short, self.until)) or "DONE (batch) or RUNNING (streaming)")

    def judge(self, sight: Sight) -> Verdict:
        job = sight.job
        # A queued Flex job has no type yet, so this is decided on each poll.
        wanted = self.until or (states.RUNNING if job.is_streaming else states.DONE,)
        if any(states.has_reached(job.current_state, state) for state in wanted):
            return MET
        if job.current_state == states.UPDATED and job.replaced_by_job_id:
            return Verdict("follow", job.replaced_by_job_id)
        if job.has_ended:
            return failed(job, f"ended {job.state_name} instead of {' or '.join(map(states.short, wanted))}.")
        return WAITING


class Ends(Record):
    kind: Literal["ends"] = "ends"

    def __str__(self) -> str:
        return "to end"

    def judge(self, sight: Sight) -> Verdict:
        return MET if sight.job.has_ended else WAITING


class Starts(Record):
    kind: Literal["starts"] = "starts"

    def __str__(self) -> str:
        return "to start"

    def judge(self, sight: Sight) -> Verdict:
        job = sight.job
        return MET if job.has_ended or job.is_batch or (job.is_streaming and not job.is_starting) else WAITING


# How long a RUNNING job may have machines and show no work, and how long it may have no machines.
_WORKS_WITHIN = timedelta(minutes=30)
_WORKERS_WITHIN = timedelta(hours=1)
NO_WORKERS = "It has no workers yet."
NOT_WORKING = "Its workers have not begun to work."


class IsStable(Record):
    """Dataflow says RUNNING before any worker exists, and machines can be up while the pipeline is not."""

    kind: Literal["is-stable"] = "is-stable"
    lasting: timedelta
    tolerated: tuple[str, ...] = ()
    # On Dataflow's clock. What came before does not count, for the job or against it.
    since: datetime | None = None

    def __str__(self) -> str:
        return f"to work with no errors for {self.lasting}"

    def is_untolerated(self, error: str) -> bool:
        return not any(re.search(pattern, error) for pattern in self.tolerated)

    def is_alarming(self, error: str) -> bool:
        """A failed start of the workers that Dataflow tries again, as in a stockout, may still end well."""
        return self.is_untolerated(error) and "The service will retry" not in error

    def judge(self, sight: Sight) -> Verdict:
        job = sight.job
        if job.is_batch:
            return failed(job, "is a batch job. Launch its template with a launch operator instead.")
        if job.current_state == states.UPDATED:
            return failed(job, f"was replaced by {job.replaced_by_job_id or 'another job'} before it was stable.")
        if job.has_ended:
            return failed(job, f"ended {job.state_name} before it was stable.")
        if job.is_draining or job.is_cancelling:
            return failed(job, "is being stopped, by a person or another deploy, before it was stable.")
        if job.current_state != states.RUNNING:
            return WAITING
        if sight.has_errors:
            return failed(job, "reported errors before it was stable.")
        return self._judge_work(sight)

    def _judge_work(self, sight: Sight) -> Verdict:
        job = sight.job
        began = max(filter(None, [job.in_state_since, self.since, sight.workers_since, sight.working_since]))
        elapsed = max(sight.now - began, timedelta())
        if sight.workers_since and sight.working_since:
            return MET if elapsed >= self.lasting else Verdict("waiting", "It works.")
        limit, lack = (_WORKS_WITHIN, NOT_WORKING) if sight.workers_since else (_WORKERS_WITHIN, NO_WORKERS)
        return failed(job, f"did not start within {limit}. {lack}") if elapsed >= limit else Verdict("waiting", lack)


class MetricHolds(Record):
    kind: Literal["metric-holds"] = "metric-holds"
    check: MetricCheck

    def __str__(self) -> str:
        return f"to have {self.check}"

    def can_judge(self, job: Job) -> bool:
        """A batch job's figures count once it is DONE: no errors so far is not no errors."""
        good = (states.RUNNING, states.DRAINING, states.DRAINED, states.DONE) if job.is_streaming else (states.DONE,)
        return job.current_state in good and not job.is_cancelling

    def judge(self, sight: Sight) -> Verdict:
        job = sight.job
        if job.current_state == states.UPDATED and job.replaced_by_job_id:
            return Verdict("follow", job.replaced_by_job_id)
        if not self.can_judge(job):
            if job.has_ended:
                return failed(job, f"ended {job.state_name}, so its metrics prove nothing.")
            return Verdict("waiting", f"Its metrics count once it is {'RUNNING' if job.is_streaming else 'DONE'}.")
        metric, problem, can_change = self.check.compare(list(sight.metrics), is_streaming=job.is_streaming)
        if not problem:
            return Verdict("met", metric=metric)
        return Verdict("waiting", f"It {problem}") if can_change and not job.has_ended else failed(job, problem)


class Cancels(Record):
    kind: Literal["cancels"] = "cancels"
    until_ended: bool

    def __str__(self) -> str:
        return "to be CANCELLED" if self.until_ended else "to accept a cancel"

    def judge(self, sight: Sight) -> Verdict:
        job = sight.job
        if job.current_state == states.UPDATED:
            return _was_replaced(job)
        if job.is_cancelling:
            return WAITING if self.until_ended else MET
        return MET if job.has_ended else Verdict("request", states.CANCELLED)


class CancelsIfBatch(Record):
    """The only stop that nobody asked for. It leaves a streaming job alone, and waits to learn a job's type."""

    kind: Literal["cancels-if-batch"] = "cancels-if-batch"
    until_ended: bool

    def __str__(self) -> str:
        return "to be cancelled, if it is a batch job"

    def judge(self, sight: Sight) -> Verdict:
        job = sight.job
        if job.is_streaming or job.has_ended:
            return MET
        if not job.is_batch:
            return Verdict("waiting", "It has no type yet, and only a batch job is cancelled.")
        return Cancels(until_ended=self.until_ended).judge(sight)


class Drains(Record):
    """Also met, with the job still draining, once the drain has lasted `patience`."""

    kind: Literal["drains"] = "drains"
    until_ended: bool
    patience: timedelta | None = None

    def __str__(self) -> str:
        return "to be DRAINED" if self.until_ended else "to accept a drain"

    def judge(self, sight: Sight) -> Verdict:
        job = sight.job
        if job.is_batch:
            return failed(job, "is a batch job, and only streaming jobs can be drained. Request CANCELLED instead.")
        if job.current_state == states.UPDATED:
            return _was_replaced(job)
        if job.current_state in states.LOSSY_ENDS:
            return failed(job, f"ended {job.state_name} instead of DRAINED, so buffered data may be lost.")
        if job.has_ended:
            return MET
        if job.is_draining:
            return MET if not self.until_ended or self._is_overdue(sight) else WAITING
        if job.is_starting:
            return Verdict("waiting", "It can be drained once it runs.")
        return WAITING if job.is_cancelling else Verdict("request", states.DRAINED)

    def _is_overdue(self, sight: Sight) -> bool:
        # Until the state says DRAINING, its time is that of RUNNING.
        if self.patience is None or sight.job.current_state != states.DRAINING:
            return False
        return sight.now - sight.job.in_state_since >= self.patience


def _was_replaced(job: Job) -> Verdict:
    successor = job.replaced_by_job_id or "a newer job"
    return failed(job, f"was UPDATED: {successor} replaced it and was not stopped. To stop that one, name it.")


class Appears(Record):
    """Has no job yet: it is met by the job that the name means."""

    kind: Literal["appears"] = "appears"
    name: str
    deployed_ids: tuple[str, ...] = ()
    ended_after: datetime
    # Whether `ended_after` was read from Airflow's clock, as the start of the DAG run is.
    is_on_our_clock: bool = False

    def __str__(self) -> str:
        return f"for a job named {self.name}"

    def cut_off(self, clock: DataflowClock) -> datetime:
        """`ended_after` on Dataflow's clock."""
        return clock.from_ours(self.ended_after) if self.is_on_our_clock else self.ended_after


class Pause(Record):
    """Has no job: it lasts until the wait's `not_before`."""

    kind: Literal["pause"] = "pause"


JobCondition = Reaches | Ends | Starts | IsStable | MetricHolds | Cancels | CancelsIfBatch | Drains
Condition = Annotated[JobCondition | Appears | Pause, Field(discriminator="kind")]
