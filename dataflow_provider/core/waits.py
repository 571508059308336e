"""A wait and its outcome, as they pass between worker and triggerer. Both are stored formats."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Literal

from dataflow_provider.core.conditions import Cancels, CancelsIfBatch, Condition
from dataflow_provider.core.jobs import Job, Place
from dataflow_provider.core.masking import Spans
from dataflow_provider.core.ownership import STARTUP_LIMIT
from dataflow_provider.core.record import Json, Record
from dataflow_provider.core.tails import Tail

_LONGEST_BACKOFF = timedelta(minutes=5)
_CANCEL_INTERVAL = timedelta(seconds=5)
# Dataflow can answer 404 for a job that exists. For a job that was seen, that is believed only after this long.
MISSING_AT_MOST = timedelta(minutes=10)


class Wait(Record):
    """Its times are absolute, so a restart resets no clock."""

    condition: Condition
    project_id: str
    region: str
    # As last seen.
    job: Job | None = None
    poll_interval: timedelta
    not_before: datetime | None = None
    deadline: datetime | None = None
    # The least importance of the job's messages to log, and how far they have been logged.
    log_messages: str | None = None
    tail: Tail | None = None
    # What to hide in those messages. None if the worker does not know the job's parameters either.
    secrets: Spans | None = None
    # Since when a job that was seen has answered 404.
    refused_since: datetime | None = None

    @property
    def place(self) -> Place:
        return Place(self.project_id, self.region)

    def __str__(self) -> str:
        return f"for job {self.job} {self.condition}" if self.job else str(self.condition)


class Outcome(Record):
    """It holds no text of the job's, as Airflow logs trigger events where the task's secrets are not masked."""

    status: Literal["met", "failed", "timed_out", "error"]
    job: Job | None = None
    reason: str = ""
    # For "error": the name of its class in `errors`.
    error: str = ""
    metric: Json | None = None
    tail: Tail | None = None
    # The messages after `tail` are left for the worker, which knows what to hide in them.
    has_withheld_messages: bool = False
    # For a waiting launch's "timed_out": what became of the job, if the trigger has dealt with it.
    fate: str = ""


def backoff(poll_interval: timedelta, pauses_so_far: int, jitter: float) -> timedelta:
    """Doubles from `poll_interval`. `jitter`, from 0 to 1, keeps a backfill's tasks from coming back together."""
    seconds = poll_interval.total_seconds() * 2 ** min(pauses_so_far, 5)
    longest = max(_LONGEST_BACKOFF, poll_interval).total_seconds()
    return timedelta(seconds=min(seconds, longest) * (1 + jitter / 4))


def abandonment(job: Job, poll_interval: timedelta, now: datetime, *, is_batch: bool) -> Wait:
    """The wait that cancels the batch job of a launch that has given up on it."""
    return Wait(
        condition=(Cancels if is_batch else CancelsIfBatch)(until_ended=False),
        project_id=job.project_id,
        region=job.location,
        job=job,
        poll_interval=min(poll_interval, _CANCEL_INTERVAL),
        deadline=now + STARTUP_LIMIT,
    )


def fate(abandoned: Outcome) -> str:
    job = abandoned.job
    assert job is not None
    if job.has_ended:
        return f"Job {job} has ended {job.state_name}."
    if job.is_cancelling:
        return f"Job {job} is being cancelled."
    if job.is_streaming:
        return f"Job {job} is a streaming job, so it was left running."
    return f"Job {job} was left running; stop it if it is not wanted. {abandoned.reason}".strip()


def runs_on(job: Job | None) -> str:
    """For a task that ends while its job is active, and does not stop it."""
    if job is None or not job.is_alive or not job.was_seen:
        return ""
    return f"Job {job} was not stopped, and runs on: {job.url}"
