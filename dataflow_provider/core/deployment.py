"""The next step of a streaming deploy, from what is observed. A retry or a restart carries on from there."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from dataflow_provider.core import states
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.ownership import REPLACES_LABEL, SETTINGS_LABEL, Kinship, Owner
from dataflow_provider.core.record import Record

DRAIN, UPDATE, OVERLAP = STRATEGIES = ("DRAIN", "UPDATE", "OVERLAP")


def names_of(name: str) -> tuple[str, str, str]:
    """Every strategy looks under all three, so that the strategy can change between releases."""
    return name, f"{name}-blue", f"{name}-green"


def settings_digest(request: LaunchRequest) -> str:
    """It goes in a label and parameters can be secrets, so it is slow to guess from."""
    settings = json.dumps([request.template, request.is_flex, request.parameters, request.environment], sort_keys=True)
    return hashlib.scrypt(settings.encode(), salt=request.job_name.encode(), n=2**13, r=8, p=1, dklen=16).hex()


class Handover(Record):
    """What a retry cannot observe. It is saved before each drain."""

    series: str
    # When the first try began.
    began: datetime
    # The job that this deploy replaces, once its drain is due.
    job_id: str = ""
    # The drains whose bad end would be a loss that nobody asked for.
    drains: frozenset[str] = frozenset()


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
    FAIL_LOSSY_DRAIN = auto()


class Step(NamedTuple):
    action: Action
    # The job that it concerns. For LAUNCH, the one to replace, if one runs.
    job: Job | None = None
    name: str = ""


@dataclass(frozen=True)
class Deploy:
    name: str
    strategy: str
    owner: Owner
    # With `skip_if_unchanged`, the digest of the wanted settings.
    keep_settings: str | None

    def next_step(
        self, seen: list[Job], *, handover: Handover, is_validated: bool, is_stable: Mapping[str, bool]
    ) -> Step:
        """`is_stable` has the verdict on each job that this try has watched."""
        new, others = self._sorted_out(seen)
        if lossy := _lossy_drain(seen, handover):
            return Step(Action.FAIL_LOSSY_DRAIN, lossy)
        if new:
            return self._finish(new, [job for job in others if job.created < new.created], is_stable)
        step = self._clear_the_way(others, handover.began, is_stable) or self._replace(others[0] if others else None)
        if self.strategy == DRAIN and not is_validated and step.action in (Action.RETIRE, Action.DISCARD):
            return Step(Action.VALIDATE, name=self.name)
        return step

    def _sorted_out(self, seen: list[Job]) -> tuple[Job | None, list[Job]]:
        """This deploy's job, and the other active ones, oldest first."""
        new, others = None, []
        for job in sorted(seen, key=lambda job: job.created):
            kinship = self.owner.kinship(job)
            if kinship is Kinship.THIS_TRY or (kinship is Kinship.EARLIER_TRY and _is_alive(job)):
                new = job
            elif not job.has_ended and job.name in names_of(self.name):
                others.append(job)
        return new, others

    def _clear_the_way(self, others: list[Job], began: datetime, is_stable: Mapping[str, bool]) -> Step | None:
        """None once at most one other job is active, and that one runs."""
        for job in others:
            if job.is_batch:
                return Step(Action.FAIL_BATCH, job)
            if job.created > began and self.owner.kinship(job) is Kinship.FOREIGN:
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
        plain, blue, green = names_of(self.name)
        if old and self.keep_settings and old.labels.get(SETTINGS_LABEL) == self.keep_settings:
            return Step(Action.KEEP, old)
        if self.strategy == OVERLAP:
            return Step(Action.LAUNCH, old, green if old and old.name == blue else blue)
        if old is None:
            return Step(Action.LAUNCH, None, plain)
        if self.strategy == UPDATE:
            return Step(Action.LAUNCH, old, old.name)
        return Step(Action.RETIRE, old)

    def _finish(self, new: Job, older: list[Job], is_stable: Mapping[str, bool]) -> Step:
        if new.id not in is_stable:
            return Step(Action.WATCH, new)
        if not is_stable[new.id] or not _is_alive(new):
            # Once the old job is on its way out, the new one is all that serves, however badly.
            can_go = any(map(_is_alive, older)) or REPLACES_LABEL not in new.labels
            must_go = self.strategy == OVERLAP and _is_alive(new) and not new.is_batch
            return Step(Action.ROLL_BACK if must_go and can_go else Action.FAIL_UNSTABLE, new)
        for old in older:
            # Dataflow itself ends the job that an update replaces.
            if old.name == new.name or old.is_cancelling:
                return Step(Action.AWAIT_END, old)
            if not old.is_batch:
                return Step(Action.RETIRE, old)
        return Step(Action.SUCCEED, new)


def _is_alive(job: Job) -> bool:
    return not (job.has_ended or job.is_draining or job.is_cancelling)


def _lossy_drain(seen: list[Job], handover: Handover) -> Job | None:
    return next((job for job in seen if job.id in handover.drains and job.current_state in states.LOSSY_ENDS), None)
