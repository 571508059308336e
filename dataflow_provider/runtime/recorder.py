"""Keep a task's `JobRecord`s in XCom, and carry them from one try to the next in the task state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from dataflow_provider.core import states
from dataflow_provider.core.failure import Failure
from dataflow_provider.core.job import Job
from dataflow_provider.core.masking import Mask
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import DataflowClock
from dataflow_provider.runtime import compat
from dataflow_provider.runtime.arguments import ConnectionArguments
from dataflow_provider.runtime.compat_loops import iteration_of
from dataflow_provider.runtime.job_record import JobRecord, TaskJobs
from dataflow_provider.runtime.stored import Progress
from dataflow_provider.runtime.task_state import TaskState
from dataflow_provider.runtime.task_try import TaskTry
from dataflow_provider.runtime.xcoms import JOBS_KEY, REPORT_KEY
from dataflow_provider.waiting.message_log import Log

if TYPE_CHECKING:
    from dataflow_provider.waiting.job_report import Report

# Airflow takes 64 KiB of task state.
_MOST_JOBS = 40
_MOST_REPORTS = 10

# A task's own code can run several operations, each with its own `Progress`. These are by the try's label: the records
# of each scope by job id, and the reports.
_records: defaultdict[str, dict[str, dict[str, JobRecord]]] = defaultdict(dict)
_reports: defaultdict[str, dict[str, Report]] = defaultdict(dict)


class Recorder(NamedTuple):
    """The records are in `progress.waits`. Nothing here fails a task."""

    context: Any
    this_try: TaskTry
    connection: ConnectionArguments
    state: TaskState
    progress: Progress
    clock: DataflowClock
    log: Log

    @property
    def launched(self) -> list[JobRecord]:
        """The jobs that the task's tries have launched since its last clear, the oldest first."""
        return sorted((each for each in self.progress.waits.records.values() if each.try_label), key=_creation)

    def carry_forward(self) -> None:
        """At the start of a retry, for which Airflow has deleted the XComs."""
        saved = self.state.load(TaskJobs) if self.this_try.is_retry and not self.progress.waits.records else None
        if saved and saved.retry_group == self.this_try._replace(scope="").retry_group:
            for each in saved.jobs:
                _records[self._label].setdefault(each.scope, {}).setdefault(each.id, each)
            self.keep(each for each in saved.jobs if each.scope == self.this_try.scope)

    def keep(self, records: Iterable[JobRecord]) -> None:
        """Make these the operation's records."""
        self.progress.waits.records = {each.id: each for each in sorted(records, key=_creation)[-_MOST_JOBS:]}
        if self.context is not None:
            operations, scope = _records[self._label], self.this_try.scope
            # Calls that launch nothing share one scope, so one must not drop what another has recorded.
            waited = {key: each for key, each in operations.get(scope, {}).items() if not each.try_label}
            operations[scope] = waited | self.progress.waits.records
            self._push(JOBS_KEY, _as_json(self._of_all_operations()))

    def note(self, job: Job, mask: Mask, **facts: object) -> None:
        """Record what is now known of the job."""
        records = self.progress.waits.records
        self.keep((records | {job.id: self.record_of(job, mask).model_copy(update=facts)}).values())

    def note_end(self, job: Job, mask: Mask) -> None:
        """For any job that a wait has seen end, such as the one that a deploy has drained."""
        if job.has_ended and not ((record := self.progress.waits.records.get(job.id)) and record.has_ended):
            self.note(job, mask)

    def note_report(self, job: Job, mask: Mask, report: Report) -> None:
        # A job that runs on would be taken to have cost no more. Only a launch cancels its batch job when it gives up.
        is_telling = not job.is_alive or (job.is_batch and job.id in self.progress.launch.own_jobs)
        costs = {"cost": report.cost, "unpriced": report.unpriced}
        self.note(job, mask, **(costs if is_telling and report.cost is not None else {}))
        if self.context is not None:
            _reports[self._label][job.id] = report
            self._push(REPORT_KEY, list(map(_as_json, _reports[self._label].values()))[-_MOST_REPORTS:])

    def note_failure(self, failure: Failure, mask: Mask) -> Failure:
        """The failure that is returned says whether the task's job before has failed alike."""
        job = failure.job
        record = job and self.progress.waits.records.get(job.id)
        # A task that only waits for a job can also fail while that job is well.
        if not (job and record and (record.try_label or job.current_state == states.FAILED)):
            return failure
        self.note(job, mask, **facts_of(failure))
        digests = [each.exception_digest for each in self.launched[-2:]]
        return failure.model_copy(update={"is_repeat": digests == [failure.exception_digest or None] * 2})

    def save_for_retry(self) -> None:
        if self.launched and self.context is not None:
            self.state.save(self._of_all_operations())

    def record_of(self, job: Job, mask: Mask) -> JobRecord:
        now = self.clock.now()
        before = self.progress.waits.records.get(job.id) or JobRecord(
            id=job.id,
            project_id=job.project_id,
            region=job.location,
            conn_id=self.connection.dataflow_conn_id,
            impersonation_chain=self.connection.impersonation_chain,
            created=now,
            seen_at=now,
        )
        try_label = self.progress.launch.own_jobs.get(job.id, before.try_label)
        facts = {
            "try_label": try_label,
            "scope": self.this_try.scope,
            "name": compat.redact(job.name, None),
            "secrets": mask.spans,
        }
        return before.model_copy(update=facts).seen_as(job, now)

    def of_task(self, records: Iterable[JobRecord]) -> TaskJobs:
        this_try, context = self.this_try, self.context
        by_id: dict[str, JobRecord] = {}
        for each in sorted(records, key=lambda each: each.seen_at):
            by_id[each.id] = each.model_copy(update={"try_label": each.try_label or by_id.get(each.id, each).try_label})
        return TaskJobs(
            dag_id=this_try.dag_id,
            task_id=this_try.task_id,
            run_id=this_try.run_id,
            map_index=this_try.map_index,
            map_name=compat.redact(compat.map_name(context), None),
            loop_query=iteration_of(context["ti"]).url_query if context else "",
            owner=str(context["ti"].task.owner or "") if context else "",
            retry_group=this_try._replace(scope="").retry_group,
            is_open=not all(each.has_ended for each in by_id.values()),
            jobs=tuple(sorted(by_id.values(), key=_creation)[-_MOST_JOBS:]),
        )

    @property
    def _label(self) -> str:
        return self.this_try._replace(scope="").label

    def _of_all_operations(self) -> TaskJobs:
        operations = (*_records[self._label].values(), self.progress.waits.records)
        return self.of_task(each for found in operations for each in found.values())

    def _push(self, key: str, value: object) -> None:
        try:
            self.context["ti"].xcom_push(key=key, value=value)
        except Exception as error:
            self.log.warning("Could not save the task's jobs for their page: %s", error)


def facts_of(failure: Failure) -> dict[str, str]:
    """The fields of a `JobRecord` that tell why its job has failed."""
    return {name: getattr(failure, name) for name in ("kind", "cause", "hint", "exception_digest")}


def _as_json(record: TaskJobs | Report) -> Json:
    return record.model_dump(mode="json", by_alias=True, exclude_defaults=True)


def _creation(record: JobRecord) -> datetime:
    return record.created
