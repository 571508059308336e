"""The next step of a streaming deploy, from what is observed. A retry or a restart carries on from there."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from pydantic import Field

from dataflow_provider.core import states
from dataflow_provider.core.environment import PIPELINE_OPTIONS
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.names import fitted_job_name
from dataflow_provider.core.namesakes import JobName, Namesakes
from dataflow_provider.core.ownership import REPLACES_LABEL, SETTINGS_LABEL, Kinship, Owner
from dataflow_provider.core.record import Json, Record

DRAIN, UPDATE, OVERLAP = STRATEGIES = ("DRAIN", "UPDATE", "OVERLAP")


def settings_digest(request: LaunchRequest) -> str:
    """It goes in a label and parameters can be secrets, so it is slow to guess from."""
    settings = json.dumps([request.template, request.is_flex, request.parameters, request.environment], sort_keys=True)
    return hashlib.scrypt(
        settings.encode(), salt=fitted_job_name(request.job_name).encode(), n=2**13, r=8, p=1, dklen=16
    ).hex()


class SettledRequest(Record):
    """A deploy's launch request, without the parameters and pipeline options, which can be secrets."""

    template: str
    is_flex: bool
    job_name: str
    environment: Json
    # Of the whole request: see `settings_digest`.
    digest: str

    @classmethod
    def of(cls, request: LaunchRequest) -> SettledRequest:
        return cls(
            template=request.template,
            is_flex=request.is_flex,
            job_name=request.job_name,
            environment=_storable(request.environment),
            digest=settings_digest(request),
        )

    def differs_from(self, request: LaunchRequest) -> bool:
        """Leaving the parameters aside."""
        rendered = (request.template, request.job_name, _storable(request.environment))
        return request.error is None and rendered != (self.template, self.job_name, self.environment)

    def completed_by(self, request: LaunchRequest) -> LaunchRequest:
        """This request, with the parameters of the other."""
        options = {name: value for name, value in request.environment.items() if name == PIPELINE_OPTIONS}
        settled = {"template": self.template, "is_flex": self.is_flex, "job_name": self.job_name}
        return replace(request, environment=self.environment | options, **settled)  # type: ignore[arg-type]


def _storable(environment: Json) -> Json:
    return {name: value for name, value in environment.items() if name != PIPELINE_OPTIONS}


class Handover(Record):
    """What a retry cannot observe. It is saved before each drain and each launch."""

    series: str
    # When the first try began, on Dataflow's clock, and the ids of the active jobs that it found.
    began: datetime
    found: frozenset[str] = frozenset()
    # The job that this deploy replaces, once its drain or the launch beside it is due.
    job_id: str = ""
    # The last job of the name, if it had ended before this deploy began.
    ended_job_id: str = ""
    # The drains whose bad end would be a loss that nobody asked for.
    drains: frozenset[str] = frozenset()
    # As last validated or sent.
    request: SettledRequest | None = None


class DeployedJob(Record):
    settings: str
    is_stable: bool = False


class Deployed(Record):
    """The jobs that were deployed under one name in one region, by id. It does not depend on their labels."""

    jobs: dict[str, DeployedJob] = Field(default_factory=dict)

    def settings_of(self, job: Job) -> str | None:
        return self.jobs[job.id].settings if job.id in self.jobs else job.labels.get(SETTINGS_LABEL)


class Action(Enum):
    VALIDATE = auto()
    LAUNCH = auto()
    AWAIT_START = auto()
    AWAIT_END = auto()
    WATCH = auto()
    # Drain the job that this deploy replaces.
    RETIRE = auto()
    # Drain a bad job that an earlier try or another deploy left.
    DISCARD = auto()
    ROLL_BACK = auto()
    SUCCEED = auto()
    KEEP = auto()
    FAIL_UNSTABLE = auto()
    FAIL_BATCH = auto()
    FAIL_RIVAL = auto()
    FAIL_LOOK_ALIKE = auto()
    FAIL_NO_FREE_NAME = auto()
    FAIL_LOSSY_DRAIN = auto()


class Step(NamedTuple):
    action: Action
    # The job that it concerns. For LAUNCH, the one to replace, if one runs.
    job: Job | None = None
    name: str = ""


@dataclass(frozen=True)
class Deploy:
    """What a deploy knows at one moment."""

    name: JobName
    strategy: str
    owner: Owner
    handover: Handover
    deployed: Deployed
    namesakes: Namesakes
    # The active jobs that the name means, this task's own, and those that it has drained. All have their labels.
    seen: list[Job]
    # The verdict on each job that this try has watched.
    is_stable: Mapping[str, bool]
    is_validated: bool
    # With `skip_if_unchanged`, the digest of the wanted settings.
    keep_settings: str | None
    ignores_look_alikes: bool

    def next_step(self) -> Step:
        new, others = self._sorted_out()
        lossy = (job for job in self.seen if job.id in self.handover.drains and job.current_state in states.LOSSY_ENDS)
        if job := next(lossy, None):
            return Step(Action.FAIL_LOSSY_DRAIN, job)
        if new:
            return self._finish(new, [job for job in others if job.created < new.created])
        # Once the old job is on its way out, a refusal would leave nothing serving.
        if self.namesakes.look_alikes and not self.ignores_look_alikes and not self.handover.job_id:
            job = self.namesakes.look_alikes[0]
            # One that is queued may yet turn out to be a batch job, or show its labels.
            return Step(Action.FAIL_LOOK_ALIKE if job.type else Action.AWAIT_START, job)
        step = self._clear_the_way(others) or self._replace(others[0] if others else None)
        if self.strategy == DRAIN and not self.is_validated and step.action in (Action.RETIRE, Action.DISCARD):
            return Step(Action.VALIDATE, name=self.name.fitted)
        return step

    def previous_id(self, new: Job) -> str:
        """The id of the job that `new` replaces."""
        return self.handover.job_id or new.labels.get(REPLACES_LABEL, "")

    def running_now(self, *newer: Job) -> str:
        """A sentence for an error. `newer` are jobs that were read after the last observation."""
        jobs = {job.id: job for job in (*self.seen, *newer)}.values()
        active = [f"{job}, {job.state_name}" for job in sorted(jobs, key=lambda job: job.created) if not job.has_ended]
        return f"Active now: {'; '.join(active)}." if active else f"No job of {self.name.fitted} is running now."

    def _sorted_out(self) -> tuple[Job | None, list[Job]]:
        """This deploy's job, and the other active ones, oldest first."""
        new, others = None, []
        for job in sorted(self.seen, key=lambda job: job.created):
            kinship = self.owner.kinship(job)
            if kinship is Kinship.THIS_TRY or (kinship is Kinship.EARLIER_TRY and job.is_alive):
                new = job
            elif not job.has_ended:
                others.append(job)
        return new, others

    def _clear_the_way(self, others: list[Job]) -> Step | None:
        """The step that deals with jobs in the way. None once at most one other job is active, and that one runs."""
        is_stable = self.is_stable
        for job in others:
            if job.is_batch:
                return Step(Action.FAIL_BATCH, job)
            came_later = job.id not in self.handover.found and job.created > self.handover.began
            if came_later and self.owner.kinship(job) is Kinship.FOREIGN:
                return Step(Action.FAIL_RIVAL, job)
        for job in others:
            if job.is_starting or not job.is_streaming:
                return Step(Action.AWAIT_START, job)
            if job.is_cancelling:
                return Step(Action.AWAIT_END, job)
            if job.is_draining:
                was_bad = self.owner.kinship(job) is Kinship.EARLIER_TRY or is_stable.get(job.id) is False
                return Step(Action.DISCARD if was_bad else Action.RETIRE, job)
        if len(others) < 2:
            return None
        # An overlap that another deploy has not finished. Finish it as that one would.
        oldest, latest = others[0], others[-1]
        if latest.id not in is_stable:
            return Step(Action.WATCH, latest)
        return Step(Action.RETIRE, oldest) if is_stable[latest.id] else Step(Action.DISCARD, latest)

    def _replace(self, old: Job | None) -> Step:
        if old and self.keep_settings and self.deployed.settings_of(old) == self.keep_settings:
            return Step(Action.KEEP, old)
        if old and self.strategy == UPDATE:
            return Step(Action.LAUNCH, old, old.name)
        names = self.name.colours if self.strategy == OVERLAP else (self.name.fitted,)
        taken = {*self.namesakes.taken_names, old.name if old and self.strategy == OVERLAP else ""}
        if not (free := [name for name in names if name not in taken]):
            return Step(Action.FAIL_NO_FREE_NAME, name=" and ".join(names))
        return Step(Action.RETIRE, old) if old and self.strategy == DRAIN else Step(Action.LAUNCH, old, free[0])

    def _finish(self, new: Job, older: list[Job]) -> Step:
        if new.id not in self.is_stable:
            return Step(Action.WATCH, new)
        if not self.is_stable[new.id] or not new.is_alive:
            # Once the old job is on its way out, the new one is all that serves, however badly.
            can_go = any(job.is_alive for job in older) or not self.previous_id(new)
            must_go = self.strategy == OVERLAP and new.is_alive and not new.is_batch
            return Step(Action.ROLL_BACK if must_go and can_go else Action.FAIL_UNSTABLE, new)
        for old in older:
            # Dataflow itself ends the job that an update replaces.
            if old.name == new.name or old.is_cancelling:
                return Step(Action.AWAIT_END, old)
            if not old.is_batch:
                return Step(Action.RETIRE, old)
        return Step(Action.SUCCEED, new)
