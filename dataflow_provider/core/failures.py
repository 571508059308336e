"""Why a task failed, as the exception, the log and the alert tell it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from dataflow_provider.core import states
from dataflow_provider.core.diagnosis import (
    LAUNCHER_CRASH,
    LAUNCHER_TIMEOUT,
    USER_EXCEPTION,
    Finding,
    Worth,
    diagnose,
    is_jobs_quota,
    ranked,
)
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.logs import logs_url
from dataflow_provider.core.record import Record

_MOST_ERRORS = 10
_LONGEST_ERROR = 4000
_LONGEST_CAUSE = 300


class Failure(Record):
    """It is kept in XCom for callbacks that get no exception, so it is a stored format."""

    # The task's own account: what it waited for and what happened.
    reason: str
    cause: str
    hint: str = ""
    errors: tuple[str, ...] = ()
    # What could not be read about the job, and why.
    unread: str = ""
    job: Job | None = None
    # What the failure leaves running or not running, or which task to clear.
    aftermath: str = ""

    @property
    def is_own_cause(self) -> bool:
        """Whether the job has nothing to add to the task's own account."""
        return self.cause == _one_line(self.reason)

    @property
    def is_for_lack_of_room(self) -> bool:
        """Whether the job never ran, because its project was at the quota of concurrent jobs."""
        if self.job and not self.job.type and is_jobs_quota(self.cause):
            return True
        return any(is_jobs_quota(error) and "Error message from worker" not in error for error in self.errors)

    def __str__(self) -> str:
        parts = [self.reason if self.is_own_cause else f"{self.reason} Cause: {self.cause}"]
        parts += [self.hint and f"Hint: {self.hint}", self.unread]
        if self.errors:
            parts += ["The job's errors:", *self.errors]
        if self.job:
            parts += [f"Job: {self.job.url}", f"Logs: {logs_url(self.job)}"]
        return "\n".join(filter(None, parts))


@dataclass
class Evidence:
    """What has been read about a job so far."""

    job: Job | None = None
    # How often each text came.
    errors: Mapping[str, int] = field(default_factory=dict)
    from_logs: Finding | None = None
    unread: str = ""
    # Errors alone do not fail a job, as work is retried. Unless this is set, they explain only one that FAILED.
    blames_errors: bool = False

    @property
    def is_at_fault(self) -> bool:
        return self.blames_errors or (self.job is not None and self.job.current_state == states.FAILED)

    @property
    def from_errors(self) -> Finding | None:
        return next(map(diagnose, ranked(self.errors)), None)

    @property
    def needs_logs(self) -> bool:
        best = self.from_errors
        return self.is_at_fault and (best is None or best.kind.worth <= Worth.POINTS_ELSEWHERE)

    @property
    def failed_in_launcher(self) -> bool:
        best = self.from_errors
        is_untyped = self.job is not None and not self.job.type
        return is_untyped or (best is not None and best.kind in (LAUNCHER_CRASH, LAUNCHER_TIMEOUT))


def describe(reason: str, evidence: Evidence | None = None) -> Failure:
    evidence = evidence or Evidence()
    finding = _best_finding(evidence) if evidence.is_at_fault else None
    unread = evidence.unread
    if evidence.is_at_fault and not unread and (finding is None or finding.kind.worth is Worth.NOTHING):
        unread = "Dataflow gave no reason, in the job's messages or in the end of its logs."
    return Failure(
        reason=shorten(reason, _LONGEST_ERROR),
        cause=_one_line(finding.line if finding else reason),
        hint=finding.kind.hint if finding else "",
        errors=tuple(without_middle(error, _LONGEST_ERROR) for error in list(ranked(evidence.errors))[:_MOST_ERRORS]),
        unread=unread,
        job=evidence.job,
    )


def _best_finding(evidence: Evidence) -> Finding | None:
    logged, said = evidence.from_logs, evidence.from_errors
    if logged is None or said is None:
        return logged or said
    if logged.kind.worth is Worth.UNKNOWN and said.kind.worth is Worth.POINTS_ELSEWHERE:
        # Any error line says more than "see the logs", but not more than "the worker was lost".
        return Finding(said.kind, logged.line) if said.kind is LAUNCHER_CRASH else said
    # An exception in the launcher is no fault of the data.
    is_in_launcher = logged.kind is USER_EXCEPTION and evidence.failed_in_launcher
    return Finding(LAUNCHER_CRASH, logged.line) if is_in_launcher else logged


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(limit - 1, 0)] + "…"


def without_middle(text: str, limit: int, *, of: int = 0) -> str:
    """Python puts the exception last, and Java first. `of` is the text's length before an earlier cut."""
    mark = f"\n [… cut from {of or len(text):,} characters …]\n"
    half = (limit - len(mark)) // 2
    return text if len(text) <= limit else f"{text[:half]}{mark}{text[-half:]}"


def _one_line(text: str) -> str:
    printable = "".join(c for c in " ".join(text[: 4 * _LONGEST_CAUSE].split()) if c.isprintable())
    return shorten(printable, _LONGEST_CAUSE)
