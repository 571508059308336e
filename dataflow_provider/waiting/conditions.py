"""What a wait is waiting for. A condition judges what a poll saw, and does no I/O.

Conditions are stored in deferred triggers, by `kind`.
"""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import Field

from dataflow_provider.api.metrics import Metric
from dataflow_provider.core import states
from dataflow_provider.core.job import Job
from dataflow_provider.core.labels import LAUNCH_LABEL, OWNER_LABEL
from dataflow_provider.core.record import Record
from dataflow_provider.core.times import DataflowClock
from dataflow_provider.waiting.metric_check import MetricCheck
from dataflow_provider.waiting.outcome import Outcome


class Needs(NamedTuple):
    """What a poll must read for a condition, beyond the job itself."""

    # Picks the metrics to keep.
    metrics: Callable[[Metric], bool] | None = None
    # Whether the job has workers, whether they work, and whether it has an error for which `is_alarming` holds.
    health: bool = False
    is_alarming: Callable[[str], bool] | None = None
    # Earlier messages do not count towards `health`.
    since: datetime | None = None


class Observation(NamedTuple):
    """What one poll saw. Its times are on Dataflow's clock."""

    job: Job
    now: datetime
    # These are filled in as `Needs` asks.
    metrics: Sequence[Metric] = ()
    workers_since: datetime | None = None
    working_since: datetime | None = None
    has_errors: bool = False


class JobCondition(Record):
    """A condition on one job. `str` gives its part of the log line "Waiting for job X ..."."""

    # If so, the shared poller wakes the wait only when the job's state or type has changed.
    depends_only_on_state: ClassVar[bool] = False

    def needs(self, job: Job) -> Needs:
        return Needs()

    def judge(self, seen: Observation) -> Outcome:
        raise NotImplementedError


def _met_if(is_met: bool) -> Outcome:
    return Outcome(status="met" if is_met else "waiting")


def _waiting(reason: str = "") -> Outcome:
    return Outcome(status="waiting", reason=reason)


def _failed(job: Job, what: str) -> Outcome:
    return Outcome(status="failed", reason=f"Dataflow job {job} {what}")


class Reaches(JobCondition):
    """The job reaches one of the states in `until`: by default DONE if it is batch, and RUNNING if it streams."""

    kind: Literal["reaches"] = "reaches"
    until: tuple[str, ...] = ()
    depends_only_on_state = True

    def __str__(self) -> str:
        return "to be " + (" or ".join(map(states.short, self.until)) or "DONE (batch) or RUNNING (streaming)")

    def judge(self, seen: Observation) -> Outcome:
        job = seen.job
        # A queued Flex job has no type yet, so this is decided on each poll.
        wanted = self.until or (states.RUNNING if job.is_streaming else states.DONE,)
        if any(states.has_reached(job.current_state, state) for state in wanted):
            return Outcome(status="met")
        if job.current_state == states.UPDATED and job.replaced_by_job_id:
            return Outcome(status="follow")
        if job.has_ended:
            return _failed(job, f"ended {job.state_name} instead of {' or '.join(map(states.short, wanted))}.")
        return _waiting()


class Ends(JobCondition):
    kind: Literal["ends"] = "ends"
    depends_only_on_state = True

    def __str__(self) -> str:
        return "to end"

    def judge(self, seen: Observation) -> Outcome:
        return _met_if(seen.job.has_ended)


class Starts(JobCondition):
    """The job has come far enough to show its type and its labels."""

    kind: Literal["starts"] = "starts"
    depends_only_on_state = True

    def __str__(self) -> str:
        return "to start"

    def judge(self, seen: Observation) -> Outcome:
        job = seen.job
        return _met_if(job.has_ended or job.is_batch or (job.is_streaming and not job.is_starting))


# How long a RUNNING job may have machines and show no work, and how long it may have no machines.
_WORKS_WITHIN = timedelta(minutes=30)
_WORKERS_WITHIN = timedelta(hours=1)
NO_WORKERS = "It has no workers yet."
NOT_WORKING = "Its workers have not begun to work."


class IsStable(JobCondition):
    """A streaming job has worked, with no errors, for `lasting`.

    RUNNING alone is not enough: Dataflow says so before any worker exists, and while the pipeline fails to start.
    """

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
        """Whether the error fails the wait. One that Dataflow says it will retry, such as a stockout, does not."""
        return self.is_untolerated(error) and "The service will retry" not in error

    def needs(self, job: Job) -> Needs:
        return Needs(health=job.current_state == states.RUNNING, is_alarming=self.is_alarming, since=self.since)

    def judge(self, seen: Observation) -> Outcome:
        job = seen.job
        if job.is_batch:
            return _failed(job, "is a batch job. Launch its template with a launch operator instead.")
        if job.current_state == states.UPDATED:
            return _failed(job, f"was replaced by {job.replaced_by_job_id or 'another job'} before it was stable.")
        if job.has_ended:
            return _failed(job, f"ended {job.state_name} before it was stable.")
        if job.is_draining or job.is_cancelling:
            return _failed(job, "is being stopped, by a person or another deploy, before it was stable.")
        if job.current_state != states.RUNNING:
            return _waiting()
        if seen.has_errors:
            return _failed(job, "reported errors before it was stable.")
        return self._judge_work(seen)

    def _judge_work(self, seen: Observation) -> Outcome:
        job = seen.job
        began = max(filter(None, [job.in_state_since, self.since, seen.workers_since, seen.working_since]))
        elapsed = max(seen.now - began, timedelta())
        if seen.workers_since and seen.working_since:
            return Outcome(status="met") if elapsed >= self.lasting else _waiting("It works.")
        limit, lack = (_WORKS_WITHIN, NOT_WORKING) if seen.workers_since else (_WORKERS_WITHIN, NO_WORKERS)
        return _failed(job, f"did not start within {limit}. {lack}") if elapsed >= limit else _waiting(lack)


class MetricHolds(JobCondition):
    kind: Literal["metric-holds"] = "metric-holds"
    check: MetricCheck

    def __str__(self) -> str:
        return f"to have {self.check}"

    def needs(self, job: Job) -> Needs:
        return Needs(metrics=self.check.new_filter() if self._can_judge(job) else None)

    def _can_judge(self, job: Job) -> bool:
        """Whether the job's metrics count yet. A batch job must be DONE, as its counters can change until then."""
        good = (states.RUNNING, states.DRAINING, states.DRAINED, states.DONE) if job.is_streaming else (states.DONE,)
        return job.current_state in good and not job.is_cancelling

    def judge(self, seen: Observation) -> Outcome:
        job = seen.job
        if job.current_state == states.UPDATED and job.replaced_by_job_id:
            return Outcome(status="follow")
        if not self._can_judge(job):
            if job.has_ended:
                return _failed(job, f"ended {job.state_name}, so its metrics prove nothing.")
            return _waiting(f"Its metrics count once it is {'RUNNING' if job.is_streaming else 'DONE'}.")
        metric, problem, can_change = self.check.compare(list(seen.metrics), is_streaming=job.is_streaming)
        if not problem:
            return Outcome(status="met", metric=metric and metric.result())
        return _waiting(f"It {problem}") if can_change and not job.has_ended else _failed(job, problem)


class Cancels(JobCondition):
    """Cancel the job. The request is repeated until Dataflow accepts it."""

    kind: Literal["cancels"] = "cancels"
    until_ended: bool

    def __str__(self) -> str:
        return "to be CANCELLED" if self.until_ended else "to accept a cancel"

    def judge(self, seen: Observation) -> Outcome:
        job = seen.job
        if job.current_state == states.UPDATED:
            return _was_replaced(job)
        if job.is_cancelling:
            return _met_if(not self.until_ended)
        return Outcome(status="met") if job.has_ended else Outcome(status="cancel")


class CancelsIfBatch(JobCondition):
    """Cancel the job once it shows that it is a batch job. A streaming job is left running."""

    kind: Literal["cancels-if-batch"] = "cancels-if-batch"
    until_ended: bool

    def __str__(self) -> str:
        return "to be cancelled, if it is a batch job"

    def judge(self, seen: Observation) -> Outcome:
        job = seen.job
        if job.is_streaming or job.has_ended:
            return Outcome(status="met")
        if not job.is_batch:
            return _waiting("It has no type yet, and only a batch job is cancelled.")
        return Cancels(until_ended=self.until_ended).judge(seen)


class Drains(JobCondition):
    """Drain the job. It is also met, with the job still draining, once the drain has lasted `patience`."""

    kind: Literal["drains"] = "drains"
    until_ended: bool
    patience: timedelta | None = None

    def __str__(self) -> str:
        return "to be DRAINED" if self.until_ended else "to accept a drain"

    def judge(self, seen: Observation) -> Outcome:
        job = seen.job
        if job.is_batch:
            return _failed(job, "is a batch job, and only streaming jobs can be drained. Request CANCELLED instead.")
        if job.current_state == states.UPDATED:
            return _was_replaced(job)
        if job.current_state in states.LOSSY_ENDS:
            return _failed(job, f"ended {job.state_name} instead of DRAINED, so buffered data may be lost.")
        if job.has_ended:
            return Outcome(status="met")
        if job.is_draining:
            return _met_if(not self.until_ended or self._is_overdue(seen))
        if job.is_starting:
            return _waiting("It can be drained once it runs.")
        return _waiting() if job.is_cancelling else Outcome(status="drain")

    def _is_overdue(self, seen: Observation) -> bool:
        # Until the state says DRAINING, its time is that of RUNNING.
        if self.patience is None or seen.job.current_state != states.DRAINING:
            return False
        return seen.now - seen.job.in_state_since >= self.patience


def _was_replaced(job: Job) -> Outcome:
    successor = job.replaced_by_job_id or "a newer job"
    return _failed(job, f"was UPDATED: {successor} replaced it and was not stopped. To stop that one, name it.")


class Appears(Record):
    """A job of this name exists. The wait has no job until then."""

    kind: Literal["appears"] = "appears"
    name: str
    deployed_ids: tuple[str, ...] = ()
    ended_after: datetime
    # Whether `ended_after` was read from Airflow's clock, as the start of the DAG run is.
    is_on_our_clock: bool = False
    # If set, any other streaming job with a similar name ends the wait as "look_alike".
    known_look_alikes: frozenset[str] | None = None

    def __str__(self) -> str:
        return f"for a job named {self.name}"

    def cut_off(self, clock: DataflowClock) -> datetime:
        """`ended_after` on Dataflow's clock."""
        return clock.from_ours(self.ended_after) if self.is_on_our_clock else self.ended_after


class Pause(Record):
    """The wait's `not_before` has come. The wait has no job."""

    kind: Literal["pause"] = "pause"


class HasRoom(Record):
    """It is this launch's turn in its project's queue, after Dataflow refused it. The wait has no job."""

    kind: Literal["has-room"] = "has-room"
    job_name: str
    # The connection's. Emulators have projects of the same name.
    endpoint: str | None = None

    refused_at: datetime
    # Whether it was refused for the launches a minute, as opposed to the concurrent jobs.
    is_rate_limited: bool = False
    # How many jobs the project was running, if the refusal said so.
    running: int | None = None

    # Whether it is a deploy that has no job serving.
    is_urgent: bool = False
    logical_date: datetime
    map_index: int
    try_started: datetime

    @property
    def rank(self) -> tuple[bool, datetime, int, datetime]:
        """The lowest goes first."""
        return not self.is_urgent, self.logical_date, self.map_index, self.try_started


class ListsJobs(Record):
    """The first `count` jobs that match have been listed. The wait has no job."""

    kind: Literal["lists-jobs"] = "lists-jobs"
    filter: str
    name_filter: str | None = None
    job_type: str | None = None
    older_than: timedelta | None = None
    count: int

    def matches(self, job: Job, now: datetime) -> bool:
        return (
            (self.name_filter is None or self.name_filter in job.name)
            and (self.job_type is None or job.type == self.job_type)
            and (self.older_than is None or job.created < now - self.older_than)
        )


class FindsOwnJobs(Record):
    """The jobs since the start of the DAG run have been searched for those of this task. The wait has no job."""

    kind: Literal["finds-own-jobs"] = "finds-own-jobs"
    job_name: str
    # Whether the task state is gone, so that an earlier try's job could have any name.
    is_any_name: bool
    # The active jobs are searched by themselves first, so that a task has its job before a long search is deferred.
    filter: Literal["ACTIVE", "ALL"]
    # On Airflow's clock.
    since: datetime
    # The task's jobs have this OWNER_LABEL, or a LAUNCH_LABEL that starts with this `TaskTry.run_digest`.
    owner: str
    run_digest: str

    def is_in_labels(self, job: Job) -> bool:
        return job.labels.get(OWNER_LABEL) == self.owner or job.labels.get(LAUNCH_LABEL, "").startswith(self.run_digest)


# These read through the project's history, which can take minutes.
Search = ListsJobs | FindsOwnJobs

Condition = Annotated[
    Reaches | Ends | Starts | IsStable | MetricHolds | Cancels | CancelsIfBatch | Drains
    | Appears | Pause | HasRoom | ListsJobs | FindsOwnJobs,
    Field(discriminator="kind"),
]  # fmt: skip
