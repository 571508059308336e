"""Choose the next step of a deploy from the jobs that exist, so that a retry carries on where the last try ended."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from dataflow_provider.core import states
from dataflow_provider.core.job import Job
from dataflow_provider.core.labels import REPLACES_LABEL
from dataflow_provider.core.namesakes import JobName, Namesakes
from dataflow_provider.deploy.arguments import DRAIN, OVERLAP, UPDATE
from dataflow_provider.launch.ownership import Owner, Ownership
from dataflow_provider.runtime.stored import Deployed, Handover


class Action(Enum):
    VALIDATE = auto()
    LAUNCH = auto()
    AWAIT_START = auto()
    AWAIT_END = auto()
    WATCH = auto()
    # Drain the job that this deploy replaces.
    DRAIN_OLD = auto()
    # Drain a job that is one too many, such as a bad one that an earlier try or another deploy left.
    DRAIN_BAD = auto()
    ROLL_BACK = auto()
    SUCCEED = auto()
    KEEP = auto()
    FAIL_UNSTABLE = auto()
    FAIL_BATCH = auto()
    FAIL_RIVAL = auto()
    FAIL_LOOK_ALIKE = auto()
    FAIL_REPLACES_AGAIN = auto()
    FAIL_NO_FREE_NAME = auto()
    FAIL_LOSSY_DRAIN = auto()


class Step(NamedTuple):
    action: Action
    # The job that it concerns. For LAUNCH, the one to replace, if one runs.
    job: Job | None = None
    name: str = ""


@dataclass(frozen=True)
class Plan:
    """What a deploy knows at one moment, and the step that follows from that."""

    name: JobName
    strategy: str
    owner: Owner
    handover: Handover
    deployed: Deployed
    namesakes: Namesakes
    # The active jobs that the name means, this task's own, and those that it has drained. All have their labels.
    seen: list[Job]
    # By id, for each job that this try has watched.
    is_stable: Mapping[str, bool]
    is_validated: bool
    # With `skip_if_unchanged`, the digest of the wanted settings.
    keep_settings: str | None
    ignores_look_alikes: bool

    def next_step(self) -> Step:
        new, others = self._split_jobs()
        lossy = (job for job in self.seen if job.id in self.handover.drains and job.current_state in states.LOSSY_ENDS)
        if job := next(lossy, None):
            return Step(Action.FAIL_LOSSY_DRAIN, job)
        if new:
            return self._finish(new, [job for job in others if job.created < new.created])
        # Look-alikes are refused only until the old job is chosen: after its drain, that would leave nothing serving.
        if self.namesakes.look_alikes and not self.ignores_look_alikes and not self.handover.job_id:
            job = self.namesakes.look_alikes[0]
            # One that is queued may yet turn out to be a batch job, or show its labels.
            return Step(Action.FAIL_LOOK_ALIKE if job.type else Action.AWAIT_START, job)
        step = self._deal_with_others(others) or self._replace(others[0] if others else None)
        if self.strategy == DRAIN and not self.is_validated and step.action in (Action.DRAIN_OLD, Action.DRAIN_BAD):
            return Step(Action.VALIDATE, name=self.name.fitted)
        return step

    def previous_id(self, new: Job) -> str:
        """The id of the job that `new` replaces."""
        return self.handover.job_id or new.labels.get(REPLACES_LABEL, "")

    def running_now(self, *newer: Job) -> str:
        """A sentence that lists the active jobs, for an error. `newer` are jobs that were read after `seen`."""
        jobs = {job.id: job for job in (*self.seen, *newer)}.values()
        active = [f"{job}, {job.state_name}" for job in sorted(jobs, key=lambda job: job.created) if not job.has_ended]
        return f"Active now: {'; '.join(active)}." if active else f"No job of {self.name.fitted} is running now."

    def _split_jobs(self) -> tuple[Job | None, list[Job]]:
        """This deploy's job, and the other active ones, oldest first."""
        new, others = None, []
        for job in sorted(self.seen, key=lambda job: job.created):
            ownership = self.owner.ownership(job)
            if ownership is Ownership.THIS_TRY or (ownership is Ownership.EARLIER_TRY and job.is_alive):
                new = job
            elif not job.has_ended:
                others.append(job)
        return new, others

    def _deal_with_others(self, others: list[Job]) -> Step | None:
        """The step for a job that is starting, stopping or one too many. None once at most one other job runs."""
        is_stable = self.is_stable
        for job in others:
            if job.is_batch:
                return Step(Action.FAIL_BATCH, job)
            came_later = job.id not in self.handover.found and job.created > self.handover.began
            if came_later and self.owner.ownership(job) is Ownership.FOREIGN:
                return Step(Action.FAIL_RIVAL, job)
            if self._has_name_of_replaced_job(job):
                return Step(Action.FAIL_REPLACES_AGAIN, job)
        for job in others:
            if job.is_starting or not job.is_streaming:
                return Step(Action.AWAIT_START, job)
            if job.is_cancelling:
                return Step(Action.AWAIT_END, job)
            if job.is_draining:
                was_bad = self.owner.ownership(job) is Ownership.EARLIER_TRY or is_stable.get(job.id) is False
                return Step(Action.DRAIN_BAD if was_bad else Action.DRAIN_OLD, job)
        if len(others) < 2:
            return None
        oldest, latest = others[0], others[-1]
        if self.name.is_only_replaced(latest):
            return Step(Action.DRAIN_BAD, latest)
        # An overlap that another deploy has not finished. Finish it as that one would.
        if latest.id not in is_stable:
            return Step(Action.WATCH, latest)
        return Step(Action.DRAIN_OLD, oldest) if is_stable[latest.id] else Step(Action.DRAIN_BAD, latest)

    def _has_name_of_replaced_job(self, job: Job) -> bool:
        """Once a deploy has succeeded, the job that `replaces` named is gone, and one of that name is another job."""
        has_succeeded = any(entry.is_stable for entry in self.deployed.jobs.values())
        is_chosen = job.id == self.handover.job_id or job.id in self.handover.drains
        return has_succeeded and not is_chosen and self.name.replaces_by_name and self.name.is_only_replaced(job)

    def _replace(self, old: Job | None) -> Step:
        if old and self.keep_settings and self.deployed.settings_of(old) == self.keep_settings:
            return Step(Action.KEEP, old)
        if old and self.strategy == UPDATE:
            return Step(Action.LAUNCH, old, old.name)
        names = self.name.colours if self.strategy == OVERLAP else (self.name.fitted,)
        taken = {*self.namesakes.taken_names, old.name if old and self.strategy == OVERLAP else ""}
        if not (free := [name for name in names if name not in taken]):
            return Step(Action.FAIL_NO_FREE_NAME, name=" and ".join(names))
        return Step(Action.DRAIN_OLD, old) if old and self.strategy == DRAIN else Step(Action.LAUNCH, old, free[0])

    def _finish(self, new: Job, older: list[Job]) -> Step:
        if new.id not in self.is_stable:
            return Step(Action.WATCH, new)
        if not self.is_stable[new.id] or not new.is_alive:
            # If the old job is draining or gone, the bad new job is all that serves, so it is not rolled back.
            may_roll_back = any(job.is_alive for job in older) or not self.previous_id(new)
            needs_roll_back = self.strategy == OVERLAP and new.is_alive and not new.is_batch
            return Step(Action.ROLL_BACK if needs_roll_back and may_roll_back else Action.FAIL_UNSTABLE, new)
        for old in older:
            # Dataflow itself ends the job that an update replaces.
            if old.name == new.name or old.is_cancelling:
                return Step(Action.AWAIT_END, old)
            if not old.is_batch:
                return Step(Action.DRAIN_OLD, old)
        return Step(Action.SUCCEED, new)
