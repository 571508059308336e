"""Whose job is this, and may a launch be sent?

Template launches have no idempotency token, so each job carries labels that say which task made it.
The labels are a stored format: see docs/stored-formats.md.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from dataflow_provider.core import states
from dataflow_provider.core.jobs import Job, Place, newest
from dataflow_provider.core.names import digest, label_value
from dataflow_provider.core.record import Record
from dataflow_provider.core.times import format_time

DAG_LABEL = "airflow-dag-id"
TASK_LABEL = "airflow-task-id"
RUN_LABEL = "airflow-run-id"
OWNER_LABEL = "airflow-owner"
LAUNCH_LABEL = "airflow-launch"
# Only on the jobs of a streaming deploy.
SETTINGS_LABEL = "airflow-settings"
REPLACES_LABEL = "airflow-replaces"
OUR_LABELS = frozenset({DAG_LABEL, TASK_LABEL, RUN_LABEL, OWNER_LABEL, LAUNCH_LABEL, SETTINGS_LABEL, REPLACES_LABEL})

# A Flex job may be missing from lists while it is queued, which its launcher limits to 12 minutes.
UNLISTED_AT_MOST = timedelta(minutes=15)


class Kinship(Enum):
    THIS_TRY = auto()
    EARLIER_TRY = auto()
    BEFORE_CLEAR = auto()
    FOREIGN = auto()


@dataclass(frozen=True)
class TaskTry:
    """One try of one task instance."""

    dag_id: str
    task_id: str
    run_id: str
    map_index: int
    run_started: datetime
    try_number: int
    max_tries: int
    # Tells apart the launches of a task that makes several.
    scope: str = ""

    @property
    def instance(self) -> str:
        return digest(self.dag_id, self.task_id, self.run_id, self.map_index, self.scope)

    @property
    def in_this_run(self) -> str:
        """The run's start, to the microsecond, differs in a run made again and in another deployment."""
        return digest(self.instance, format_time(self.run_started))

    @property
    def series(self) -> str:
        """Shared by a try and its retries: a clear raises `max_tries`, and a retry does not."""
        return f"{self.in_this_run}-{self.max_tries}"


@dataclass(frozen=True)
class Owner:
    task: TaskTry
    deployment_id: str
    # The last try of this series that noted a `Clear`.
    cleared_try: int = 0
    # The job in the task's note. It is this task's even if the deployment's id has changed since.
    noted_job_id: str = ""

    def labels(self) -> dict[str, str]:
        task = self.task
        return {
            DAG_LABEL: label_value(task.dag_id),
            TASK_LABEL: label_value(task.task_id),
            RUN_LABEL: label_value(task.run_id),
            OWNER_LABEL: digest(self.deployment_id, task.instance),
            LAUNCH_LABEL: f"{task.series}-{task.try_number}",
        }

    def kinship(self, job: Job) -> Kinship:
        series, _, try_number = job.labels.get(LAUNCH_LABEL, "").rpartition("-")
        if series == self.task.series and try_number.isdecimal() and int(try_number) > self.cleared_try:
            return Kinship.THIS_TRY if int(try_number) == self.task.try_number else Kinship.EARLIER_TRY
        has_same_owner = job.labels.get(OWNER_LABEL) == self.labels()[OWNER_LABEL]
        if has_same_owner or series.startswith(self.task.in_this_run) or job.id == self.noted_job_id:
            return Kinship.BEFORE_CLEAR
        return Kinship.FOREIGN


class Intent(Record):
    """Saved before a launch is sent, so that a retry knows under which name to look."""

    series: str
    try_number: int
    project_id: str
    region: str
    job_name: str
    sent_at: datetime
    job_id: str = ""

    @property
    def place(self) -> Place:
        return Place(self.project_id, self.region)

    def accounts_for_all(self, task: TaskTry) -> bool:
        """Whether no later launch can have gone unnoted: a try that has its job sends no more."""
        return bool(self.job_id) and self.try_number >= task.try_number - 1

    def _made(self, job: Job) -> bool:
        return job.id == self.job_id or job.labels.get(LAUNCH_LABEL) == f"{self.series}-{self.try_number}"

    def is_open(self, task: TaskTry, seen: list[Job], now: datetime) -> bool:
        """Whether its job may exist unseen. Only a launch under the same name is then safe: that gets a 409."""
        if any(map(self._made, seen)):
            return False
        return self.series == task.series or now - self.sent_at < UNLISTED_AT_MOST


class Clear(Record):
    """Saved by a try that is cleared while it runs, as such a clear leaves `max_tries` as it is."""

    series: str
    try_number: int


class Move(Enum):
    TAKE_UP = auto()
    AWAIT_END = auto()
    CANCEL_EARLIER = auto()
    EARLIER_IS_STREAMING = auto()
    NAME_IS_HELD = auto()


class LaunchStep(NamedTuple):
    move: Move
    job: Job


def next_launch_step(owner: Owner, job_name: str, seen: list[Job]) -> LaunchStep | None:
    """What stands between this try and sending its launch. None means that nothing does."""
    kin: dict[Kinship, list[Job]] = {kinship: [] for kinship in Kinship}
    for job in seen:
        kin[owner.kinship(job)].append(job)

    if own := newest(kin[Kinship.THIS_TRY]):
        return LaunchStep(Move.TAKE_UP, own)
    lost = (states.FAILED, states.CANCELLED, states.DRAINED)
    if own := newest(job for job in kin[Kinship.EARLIER_TRY] if job.current_state not in lost):
        # A cancel can still end in DONE, so the job's end decides.
        return LaunchStep(Move.AWAIT_END if own.is_cancelling or own.is_draining else Move.TAKE_UP, own)
    if earlier := newest(job for job in kin[Kinship.BEFORE_CLEAR] if not job.has_ended):
        if earlier.is_cancelling or earlier.is_draining:
            return LaunchStep(Move.AWAIT_END, earlier)
        return LaunchStep(Move.EARLIER_IS_STREAMING if earlier.is_streaming else Move.CANCEL_EARLIER, earlier)
    if holder := newest(job for job in kin[Kinship.FOREIGN] if job.name == job_name and not job.has_ended):
        return LaunchStep(Move.NAME_IS_HELD, holder)
    return None
