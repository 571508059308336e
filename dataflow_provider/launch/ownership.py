"""Decide whether a job is this task's, and whether a launch may be sent.

Template launches have no idempotency token. The evidence, strongest first, is the id in the task state, the job's
labels, and its name with the time of its creation.
"""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from dataflow_provider.core import labels, states
from dataflow_provider.core.job import STARTUP_LIMIT, Job, newest
from dataflow_provider.core.names import digest
from dataflow_provider.core.times import DataflowClock
from dataflow_provider.runtime.stored import PendingLaunch, ProgramJobs, SentRequest
from dataflow_provider.runtime.task_try import TaskTry, TryLabel, is_another_airflows

# How long after a launch was sent its job can have been created: workers' clocks differ, and requests can be slow.
_CREATED_WITHIN = (timedelta(seconds=-30), timedelta(minutes=2))


class Ownership(Enum):
    """Who launched a job."""

    THIS_TRY = auto()
    EARLIER_TRY = auto()
    BEFORE_CLEAR = auto()
    FOREIGN = auto()


class Owner(NamedTuple):
    """A try, with what it needs to label its job and to recognise the jobs of its task."""

    this_try: TaskTry
    airflow_id: str
    # The last try of this retry group that saved a `Clear`, or 0.
    cleared_try: int
    # `LaunchProgress.own_jobs`.
    own_jobs: Mapping[str, str]
    # What an earlier try's Python program has saved, and whether the launch at hand is that of a program itself.
    earlier_program: ProgramJobs | None = None
    is_program: bool = False

    @property
    def follows_failure(self) -> bool:
        """Whether the try before this one has failed, as opposed to having been cleared, even while it ran."""
        return self.this_try.is_retry and not (self.cleared_try and self.cleared_try >= self.this_try.try_number - 1)

    def labels(self) -> dict[str, str]:
        this_try = self.this_try
        return {
            labels.DAG_LABEL: labels.label_value(this_try.dag_id),
            labels.TASK_LABEL: labels.label_value(this_try.task_id),
            labels.RUN_LABEL: labels.label_value(this_try.run_id),
            labels.OWNER_LABEL: digest(self.airflow_id, this_try.instance),
            labels.LAUNCH_LABEL: this_try.label,
            **({labels.BASE_URL_LABEL: this_try.base_url} if this_try.base_url else {}),
            **({labels.PROGRAM_LABEL: "true"} if self.is_program else {}),
        }

    def launched_by(self, job: Job) -> str:
        """The `TaskTry.label` of the try that launched the job, or "" if nothing tells."""
        return self.own_jobs.get(job.id) or job.labels.get(labels.LAUNCH_LABEL, "")

    def ownership(self, job: Job) -> Ownership:
        this_try = self.this_try
        retry_group, try_number, _ = TryLabel.parse(label := self.launched_by(job))
        if retry_group == this_try.retry_group and try_number > self.cleared_try:
            return Ownership.THIS_TRY if label == this_try.label else Ownership.EARLIER_TRY
        if is_another_airflows(job.labels.get(labels.BASE_URL_LABEL, ""), this_try.base_url):
            return Ownership.FOREIGN
        has_same_owner = job.labels.get(labels.OWNER_LABEL) == self.labels()[labels.OWNER_LABEL]
        if has_same_owner or retry_group.startswith(this_try.run_digest) or job.id in self.own_jobs:
            return Ownership.BEFORE_CLEAR
        return Ownership.FOREIGN

    def is_left_by_program(self, job: Job) -> bool:
        """Whether the job is that of a program of this task which is gone, and whose work a retry cannot finish."""
        ownership, saved = self.ownership(job), self.earlier_program
        is_gone = ownership is Ownership.EARLIER_TRY or (ownership is Ownership.THIS_TRY and not self.is_program)
        if not is_gone or saved == ProgramJobs(job_ids=(job.id,), has_finished=True):
            return False
        return labels.PROGRAM_LABEL in job.labels or (saved is not None and job.id in self.own_jobs)

    def may_have_unseen_job(self, pending: PendingLaunch, seen: list[Job], now: datetime) -> bool:
        """Whether the launch's job may exist outside `seen`. If so, only the same name is safe: that gets a 409."""
        candidates = (job for job in seen if job.id not in pending.namesakes)
        if pending.is_refused or any(self.launched_by(job) == pending.try_label for job in candidates):
            return False
        return pending.retry_group == self.this_try.retry_group or now - pending.sent_at < STARTUP_LIMIT


def parameter_checks(parameters: Mapping[str, str]) -> dict[str, str]:
    """One byte of each value's digest: enough to tell two launches apart, and too little to guess a secret from."""
    return {key: digest(key, value, length=2) for key, value in parameters.items()}


def requests_that_fit(pending: PendingLaunch, job: Job, clock: DataflowClock) -> list[SentRequest]:
    """The unanswered requests that fit a job with no labels by name and time, the likeliest first."""
    is_namesake = (job.name, job.place) == (pending.job_name, pending.place)
    if labels.LAUNCH_LABEL in job.labels or job.id in pending.namesakes or not is_namesake:
        return []
    least, most = _CREATED_WITHIN
    delays = [(job.created - clock.from_ours(request.sent_at), request) for request in pending.unanswered]
    # The last one that was sent before the job was created.
    delays.sort(key=lambda pair: (pair[0] < timedelta(), abs(pair[0])))
    return [request for delay, request in delays if least <= delay <= most]


def is_too_new_to_tell(pending: PendingLaunch, job: Job, clock: DataflowClock) -> bool:
    """Whether an unanswered request may have made the job, which is queued, and so shows no labels or options yet."""
    return not (job.type or job.has_ended or pending.is_batch) and bool(requests_that_fit(pending, job, clock))


def try_that_fits(requests: list[SentRequest], options: Mapping[str, str]) -> str:
    """The try of the first request whose parameters do not contradict a job's `options`. Empty if all do."""
    shown = parameter_checks(options)
    fitting = (each for each in requests if all(shown.get(key, check) == check for key, check in each.checks.items()))
    return next((request.try_label for request in fitting), "")


class LaunchAction(Enum):
    # The job is this task's, so it becomes this try's.
    ADOPT = auto()
    # The job is being stopped, and how it ends decides.
    AWAIT_END = auto()
    # Stop the job from before a clear, or that of a Python program which is gone.
    END_EARLIER = auto()
    END_PROGRAMS = auto()
    # These fail the task.
    NAME_IS_HELD = auto()
    MAY_BE_OWN = auto()
    PROGRAM_IS_CUT_OFF = auto()


class LaunchStep(NamedTuple):
    action: LaunchAction
    job: Job


def next_launch_step(
    owner: Owner, job_name: str, seen: list[Job], *, is_state_lost: bool, is_update: bool = False
) -> LaunchStep | None:
    """What the try must do about the jobs `seen` before it may launch. None means that it may launch now."""
    # What the program does before its pipeline, such as emptying a table, must not run beside or after its job.
    left = [job for job in seen if owner.is_left_by_program(job)]
    if active := newest(job for job in left if not job.has_ended):
        return LaunchStep(LaunchAction.END_PROGRAMS if active.is_alive else LaunchAction.AWAIT_END, active)
    succeeded = [job for job in left if job.current_state == states.DONE]
    if last := newest(succeeded):
        saved = owner.earlier_program
        is_whole = saved and saved.has_finished and set(saved.job_ids) <= {job.id for job in succeeded}
        return LaunchStep(LaunchAction.ADOPT if is_whole else LaunchAction.PROGRAM_IS_CUT_OFF, last)

    by_owner: dict[Ownership, list[Job]] = {ownership: [] for ownership in Ownership}
    for job in (job for job in seen if job not in left):
        by_owner[owner.ownership(job)].append(job)

    if own := newest(by_owner[Ownership.THIS_TRY]):
        return LaunchStep(LaunchAction.ADOPT, own)
    lost = (states.FAILED, states.CANCELLED, states.DRAINED)
    if own := newest(job for job in by_owner[Ownership.EARLIER_TRY] if job.current_state not in lost):
        # A cancel can still end in DONE, so the job's end decides.
        return LaunchStep(LaunchAction.ADOPT if own.is_alive or own.has_ended else LaunchAction.AWAIT_END, own)
    if is_update:
        # The job that holds the name is the one to replace, whoever launched it.
        return None
    if earlier := newest(job for job in by_owner[Ownership.BEFORE_CLEAR] if not job.has_ended):
        return LaunchStep(LaunchAction.END_EARLIER if earlier.is_alive else LaunchAction.AWAIT_END, earlier)
    namesakes = [job for job in by_owner[Ownership.FOREIGN] if job.name == job_name]
    if holder := newest(job for job in namesakes if not job.has_ended):
        return LaunchStep(LaunchAction.AWAIT_END if holder.is_cancelling else LaunchAction.NAME_IS_HELD, holder)
    done = newest(job for job in namesakes if job.current_state == states.DONE and not owner.launched_by(job))
    return LaunchStep(LaunchAction.MAY_BE_OWN, done) if done and is_state_lost else None
