"""Which try of which task instance this is. The digests here go into job labels, so they are stored formats."""

from __future__ import annotations

import re
import uuid
from datetime import datetime
from typing import Any, NamedTuple

from dataflow_provider.core.names import digest
from dataflow_provider.core.times import format_time, in_utc, now
from dataflow_provider.runtime import compat
from dataflow_provider.runtime.compat_loops import iteration_of


class TryLabel(NamedTuple):
    """The parts of a `TaskTry.label`. Within one retry group, a later try is greater."""

    retry_group: str
    try_number: int
    reschedules: int = 0

    @classmethod
    def parse(cls, label: str) -> TryLabel:
        """Any other text is of no retry group."""
        found = re.fullmatch(r"(.*)-(\d+)(?:r(\d+))?", label)
        return cls(found[1], int(found[2]), int(found[3] or 0)) if found else cls("", 0)

    def __str__(self) -> str:
        return f"{self.retry_group}-{self.try_number}{f'r{self.reschedules}' if self.reschedules else ''}"


class TaskTry(NamedTuple):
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
    # Not the URL, but its `base_url_digest`.
    base_url: str = ""
    logical_date: datetime | None = None
    is_backfill: bool = False
    # A retry policy can run a try again under the same number. For a launch, that is a retry like any other.
    reschedules: int = 0
    # See `Iteration`.
    iteration: int = 0
    trajectory: int = 1

    @classmethod
    def of(cls, context: Any, scope: str = "") -> TaskTry:
        """The running try. `context` is None for a hook that is used outside any task."""
        if context is None:
            return cls("", "", uuid.uuid4().hex, -1, now(), 1, 0)
        ti, logical_date = context["ti"], getattr(context["dag_run"], "logical_date", None)
        iteration = iteration_of(ti)
        return cls(
            dag_id=ti.dag_id,
            task_id=ti.task_id,
            run_id=ti.run_id,
            map_index=compat.map_index_of(ti),
            run_started=in_utc(context["dag_run"].start_date or ti.start_date),
            try_number=ti.try_number,
            max_tries=ti.max_tries,
            scope=scope,
            retries=ti.task.retries or 0,
            base_url=base_url_digest(),
            logical_date=logical_date and in_utc(logical_date),
            is_backfill=getattr(context["dag_run"], "run_type", "") == "backfill",
            reschedules=context.get("task_reschedule_count") or 0,
            iteration=iteration.number,
            trajectory=iteration.trajectory,
        )

    @property
    def instance(self) -> str:
        """A digest that all the tries of this task instance share."""
        in_loop = [self.iteration] if self.iteration else []
        return digest(self.dag_id, self.task_id, self.run_id, self.map_index, self.scope, *in_loop)

    @property
    def run_digest(self) -> str:
        """As `instance`, but it differs in a DAG run or an iteration that was made again, and in another Airflow."""
        made_again = [self.trajectory] if self.trajectory > 1 else []
        return digest(self.instance, format_time(self.run_started), *made_again)

    @property
    def retry_group(self) -> str:
        """Names a try and its retries. A clear begins a new group, as it raises `max_tries` and a retry does not."""
        return f"{self.run_digest}-{self.max_tries}"

    @property
    def label(self) -> str:
        """Names this one try. It is the value of LAUNCH_LABEL on the job that the try launches."""
        return str(TryLabel(self.retry_group, self.try_number, self.reschedules))

    @property
    def is_first(self) -> bool:
        """Whether nothing of this task instance has run before, so that it has no state and no job."""
        return self.try_number <= 1 and not self.reschedules and self.trajectory == 1

    @property
    def is_retry(self) -> bool:
        """Whether a try of the same group came before. A clear sets `max_tries` to the tries so far plus `retries`."""
        return self.reschedules > 0 or self.try_number + self.retries - 1 > self.max_tries


def base_url_digest() -> str:
    """A digest of this Airflow's base URL, or "" if it has none."""
    return digest(url, length=12) if (url := compat.base_url()) else ""


def is_another_airflows(launched_by: str, this_airflow: str) -> bool:
    """Compare two digests of base URLs. They tell an Airflow from a copy of its database, if both have one."""
    return bool(launched_by and this_airflow) and launched_by != this_airflow
