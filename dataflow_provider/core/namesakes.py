"""Decide which job a name means. Every task that takes `job_name` uses this."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from dataflow_provider.core.job import Job, newest
from dataflow_provider.core.labels import NAME_LABEL, SETTINGS_LABEL
from dataflow_provider.core.names import digest, fitted_job_name
from dataflow_provider.core.times import format_time


def stem(job_name: str) -> str:
    """The name without a deploy's colour, or the Google provider's eight hexadecimal digits."""
    return re.sub(r"-(blue|green|[0-9a-f]{8})$", "", job_name)


@dataclass(frozen=True)
class JobName:
    """A task's `job_name`, with the other evidence of which jobs it means."""

    given: str
    # The jobs that a deploy has saved under this name.
    deployed_ids: tuple[str, ...] = ()
    # The id or exact name that a deploy's `replaces` gives.
    replaces: str = ""

    @cached_property
    def fitted(self) -> str:
        return fitted_job_name(self.given)

    @property
    def colours(self) -> tuple[str, str]:
        """The names that an overlap deploy launches under, in turn."""
        return f"{self.fitted}-blue", f"{self.fitted}-green"

    @property
    def label(self) -> str:
        return digest(self.fitted)

    @property
    def replaces_by_name(self) -> bool:
        """An id starts with a digit, and a name with a letter."""
        return self.replaces[:1].isalpha()

    def is_only_replaced(self, job: Job) -> bool:
        """Whether nothing but `replaces` says that the job is meant."""
        is_deployed = job.id in self.deployed_ids or job.name in (self.given, self.fitted) or self.is_in_labels(job)
        return self.replaces in (job.id, job.name) and not is_deployed

    def is_certain(self, job: Job) -> bool:
        """Whether the job is meant, going only by what a list shows."""
        return job.id in (*self.deployed_ids, self.replaces) or job.name in (self.given, self.replaces or self.given)

    def resembles(self, job: Job) -> bool:
        """Whether the job has this name, perhaps with a suffix."""
        return self.fitted in (job.name, stem(job.name))

    def is_in_labels(self, job: Job) -> bool:
        if NAME_LABEL in job.labels:
            return job.labels[NAME_LABEL] == self.label
        # A deploy's job need not have that label: see docs/stored-formats.md.
        return SETTINGS_LABEL in job.labels and job.name in (self.fitted, *self.colours)

    def sort_out(self, jobs: list[Job]) -> Namesakes:
        """Sort jobs into those that the name means and the rest. Those that are not certain need their labels."""
        is_taken_as_given = any(job.name == self.given and not job.has_ended for job in jobs)

        def is_meant(job: Job) -> bool:
            is_fitted = job.name == self.fitted and not is_taken_as_given
            return self.is_certain(job) or is_fitted or self.is_in_labels(job)

        meant = sorted(filter(is_meant, jobs), key=lambda job: job.created)
        others = [job for job in jobs if job not in meant and not job.has_ended]
        return Namesakes(
            active=[job for job in meant if not job.has_ended],
            last_ended=max((job for job in meant if job.has_ended), key=lambda job: job.in_state_since, default=None),
            look_alikes=[job for job in others if not job.is_batch and NAME_LABEL not in job.labels],
            taken_names=frozenset(job.name for job in others),
        )


class Namesakes(NamedTuple):
    """The jobs that a name means, and the active jobs with similar names."""

    # Oldest first. There are several only during an overlap or an update.
    active: list[Job]
    last_ended: Job | None
    # Active jobs that may be meant: nothing shows that they are, or that they are not.
    look_alikes: list[Job]
    # Similar names that other active jobs hold.
    taken_names: frozenset[str]

    def pick(self, ended_after: datetime) -> Job | None:
        """The active job, else the last one if it ended after `ended_after`, which is on Dataflow's clock."""
        ended = self.last_ended if self.last_ended and self.last_ended.in_state_since > ended_after else None
        return newest(job for job in self.active if job.is_alive) or newest(self.active) or ended

    def doubt(self, name: str, picked: Job | None) -> str:
        """Why `picked` may be the wrong job, or "": no job of the name is active, but one of a similar name is."""
        stream = next((job for job in self.look_alikes if job.is_streaming), None)
        if stream is None or self.active or (picked and picked.is_batch):
            return ""
        return (
            f"No job named {name} is active, but streaming job {stream} is, and nothing shows whether it was "
            f"deployed as {name}. It was left alone. If it is the one meant, give its own name or id: {stream.url}"
        )

    def passed_over(self, ended_after: datetime) -> str:
        if (job := self.last_ended) is None:
            return ""
        return (
            f"Passed over job {job}: it ended {job.state_name} at {job.current_state_time}, "
            f"which is not after ended_after ({format_time(ended_after)})."
        )
