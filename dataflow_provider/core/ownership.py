"""Whose job is this, and may a launch be sent?

Template launches have no idempotency token. The evidence, strongest first, is the id in the task's note, the job's
labels, and its name with the time of its creation. Notes and labels are stored formats: see docs/stored-formats.md.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from pydantic import Field

from dataflow_provider.core import states
from dataflow_provider.core.jobs import Job, Place, newest
from dataflow_provider.core.names import digest, label_value
from dataflow_provider.core.record import Record
from dataflow_provider.core.times import DataflowClock, format_time

DAG_LABEL = "airflow-dag-id"
TASK_LABEL = "airflow-task-id"
RUN_LABEL = "airflow-run-id"
OWNER_LABEL = "airflow-owner"
LAUNCH_LABEL = "airflow-launch"
BASE_URL_LABEL = "airflow-base-url"
# Only on the jobs of a streaming deploy.
NAME_LABEL = "airflow-name"
SETTINGS_LABEL = "airflow-settings"
REPLACES_LABEL = "airflow-replaces"
OUR_LABELS = frozenset(
    {
        DAG_LABEL,
        TASK_LABEL,
        RUN_LABEL,
        OWNER_LABEL,
        LAUNCH_LABEL,
        BASE_URL_LABEL,
        NAME_LABEL,
        SETTINGS_LABEL,
        REPLACES_LABEL,
    }
)

# A Flex job may be missing from lists while it is queued, which its launcher limits to 12 minutes.
STARTUP_LIMIT = timedelta(minutes=15)
# When a launch's job can have been created, from its sending: workers' clocks differ, and requests can be slow.
CREATED_WITHIN = (timedelta(seconds=-30), timedelta(minutes=2))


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
    retries: int = 0
    # A digest of this Airflow's base URL, if it has one.
    base_url: str = ""

    @property
    def is_retry(self) -> bool:
        """Whether a try of the same series came before. A clear sets `max_tries` to the tries so far plus `retries`."""
        return self.try_number + self.retries - 1 > self.max_tries

    @property
    def launch(self) -> str:
        """The value of LAUNCH_LABEL on this try's job."""
        return f"{self.series}-{self.try_number}"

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


def is_another_airflows(launched_by: str, this_airflow: str) -> bool:
    """Takes digests of base URLs. They tell an Airflow from a copy of its database, if both have one."""
    return bool(launched_by and this_airflow) and launched_by != this_airflow


@dataclass(frozen=True)
class Owner:
    task: TaskTry
    deployment_id: str
    # The last try of this series that noted a `Clear`.
    cleared_try: int = 0
    # The jobs that are known to be this task's, whatever their labels say: the launch that made each, by id.
    launches: Mapping[str, str] = field(default_factory=dict)

    def labels(self) -> dict[str, str]:
        task = self.task
        return {
            DAG_LABEL: label_value(task.dag_id),
            TASK_LABEL: label_value(task.task_id),
            RUN_LABEL: label_value(task.run_id),
            OWNER_LABEL: digest(self.deployment_id, task.instance),
            LAUNCH_LABEL: task.launch,
            **({BASE_URL_LABEL: task.base_url} if task.base_url else {}),
        }

    def launch_of(self, job: Job) -> str:
        return self.launches.get(job.id) or job.labels.get(LAUNCH_LABEL, "")

    def kinship(self, job: Job) -> Kinship:
        series, _, try_number = self.launch_of(job).rpartition("-")
        if series == self.task.series and try_number.isdecimal() and int(try_number) > self.cleared_try:
            return Kinship.THIS_TRY if int(try_number) == self.task.try_number else Kinship.EARLIER_TRY
        if is_another_airflows(job.labels.get(BASE_URL_LABEL, ""), self.task.base_url):
            return Kinship.FOREIGN
        has_same_owner = job.labels.get(OWNER_LABEL) == self.labels()[OWNER_LABEL]
        if has_same_owner or series.startswith(self.task.in_this_run) or job.id in self.launches:
            return Kinship.BEFORE_CLEAR
        return Kinship.FOREIGN


def parameter_checks(parameters: Mapping[str, str]) -> dict[str, str]:
    """One byte of each value's digest: enough to tell two launches apart, and too little to guess a secret from."""
    return {key: digest(key, value, length=2) for key, value in parameters.items()}


class Request(Record):
    """One launch request that got no answer."""

    launch: str
    sent_at: datetime
    checks: dict[str, str]


class Intent(Record):
    """Saved before a launch is sent, so that a retry knows under which name to look, and again with its job's id."""

    series: str
    try_number: int
    project_id: str
    region: str
    job_name: str
    sent_at: datetime
    job_id: str = ""
    # Dataflow answered that it made no job.
    is_refused: bool = False
    # The launch that made `job_id`, if that was not this try's.
    made_by: str = ""
    checks: dict[str, str] = Field(default_factory=dict)
    # The unanswered requests before this one, all under the same name.
    earlier: tuple[Request, ...] = ()
    # The ids of the jobs of this name that no such request made.
    namesakes: frozenset[str] = frozenset()
    # A FlexRS job is batch, though it has no type during the hours that it is queued.
    is_batch: bool = False
    base_url: str = ""
    run_started: datetime | None = None

    @property
    def place(self) -> Place:
        return Place(self.project_id, self.region)

    @property
    def launch(self) -> str:
        return self.made_by or f"{self.series}-{self.try_number}"

    @property
    def requests(self) -> tuple[Request, ...]:
        if self.job_id or self.is_refused:
            return ()
        return *self.earlier, Request(launch=self.launch, sent_at=self.sent_at, checks=self.checks)

    def may_have_made(self, job: Job, clock: DataflowClock) -> list[Request]:
        """The requests that fit a job with no labels by name and time, the likeliest first."""
        if (
            LAUNCH_LABEL in job.labels
            or job.id in self.namesakes
            or (job.name, job.place) != (self.job_name, self.place)
        ):
            return []
        earliest, latest = CREATED_WITHIN
        delays = [(job.created - clock.from_ours(request.sent_at), request) for request in self.requests]
        # The last one that was sent before the job was created.
        delays.sort(key=lambda pair: (pair[0] < timedelta(), abs(pair[0])))
        return [request for delay, request in delays if earliest <= delay <= latest]

    def is_open(self, owner: Owner, seen: list[Job], now: datetime) -> bool:
        """Whether its job may exist unseen. Only a launch under the same name is then safe: that gets a 409."""
        if self.is_refused or any(owner.launch_of(job) == self.launch for job in seen if job.id not in self.namesakes):
            return False
        return self.series == owner.task.series or now - self.sent_at < STARTUP_LIMIT


def launch_that_fits(requests: list[Request], options: Mapping[str, str]) -> str:
    """The first of these requests whose parameters do not contradict a job's `options`. Empty if all do."""
    shown = parameter_checks(options)
    fitting = (each for each in requests if all(shown.get(key, check) == check for key, check in each.checks.items()))
    return next((request.launch for request in fitting), "")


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
    MAY_BE_OWN = auto()


class LaunchStep(NamedTuple):
    move: Move
    job: Job


def next_launch_step(owner: Owner, job_name: str, seen: list[Job], *, is_note_lost: bool) -> LaunchStep | None:
    """What stands between this try and sending its launch. None means that nothing does."""
    kin: dict[Kinship, list[Job]] = {kinship: [] for kinship in Kinship}
    for job in seen:
        kin[owner.kinship(job)].append(job)

    if own := newest(kin[Kinship.THIS_TRY]):
        return LaunchStep(Move.TAKE_UP, own)
    lost = (states.FAILED, states.CANCELLED, states.DRAINED)
    if own := newest(job for job in kin[Kinship.EARLIER_TRY] if job.current_state not in lost):
        # A cancel can still end in DONE, so the job's end decides.
        return LaunchStep(Move.TAKE_UP if own.is_alive or own.has_ended else Move.AWAIT_END, own)
    if earlier := newest(job for job in kin[Kinship.BEFORE_CLEAR] if not job.has_ended):
        if not earlier.is_alive:
            return LaunchStep(Move.AWAIT_END, earlier)
        return LaunchStep(Move.EARLIER_IS_STREAMING if earlier.is_streaming else Move.CANCEL_EARLIER, earlier)
    namesakes = [job for job in kin[Kinship.FOREIGN] if job.name == job_name]
    if holder := newest(job for job in namesakes if not job.has_ended):
        return LaunchStep(Move.AWAIT_END if holder.is_cancelling else Move.NAME_IS_HELD, holder)
    done = newest(job for job in namesakes if job.current_state == states.DONE and not owner.launch_of(job))
    return LaunchStep(Move.MAY_BE_OWN, done) if done and is_note_lost else None
