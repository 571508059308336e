"""Choose the cause of a failure from what was collected about the job."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from dataflow_provider.core import importances, states
from dataflow_provider.core.errors import DataflowError
from dataflow_provider.core.failure import Failure, Retry
from dataflow_provider.core.job import Job
from dataflow_provider.core.masking import Mask
from dataflow_provider.core.names import digest
from dataflow_provider.core.text import one_line, shorten, without_middle
from dataflow_provider.diagnostics import classify, kinds
from dataflow_provider.diagnostics.excerpts import as_cause
from dataflow_provider.diagnostics.kinds import Worth

_MOST_ERRORS = 10
_LONGEST_ERROR = 4000
_WITHHELD = (
    "The job never started, and its errors may quote parameters that this task does not know and so cannot hide. "
    "Read them in the job's logs."
)


@dataclass
class Evidence:
    """What has been read about a job so far."""

    job: Job | None = None
    # How often each text came.
    errors: Mapping[str, int] = field(default_factory=dict)
    from_logs: classify.Finding | None = None
    unread: str = ""
    # Errors alone do not fail a job, as work is retried. Unless this is set, they explain only one that FAILED.
    blames_errors: bool = False
    # Whether the job's text may quote parameters that could not be masked.
    is_withheld: bool = False
    # Earlier errors and log lines are not read.
    since: datetime | None = None

    @property
    def is_at_fault(self) -> bool:
        return self.blames_errors or (self.job is not None and self.job.current_state == states.FAILED)

    @property
    def from_errors(self) -> classify.Finding | None:
        return classify.diagnose_errors(self.errors)

    @property
    def needs_logs(self) -> bool:
        best = self.from_errors
        return self.is_at_fault and (best is None or best.kind.worth <= Worth.SYMPTOM)

    @property
    def failed_in_launcher(self) -> bool:
        is_untyped = self.job is not None and not self.job.type
        return is_untyped or any(kinds.match(kinds.LAUNCHER_KINDS, error) for error in self.errors)

    @property
    def may_not_have_started(self) -> bool:
        """Whether the workers may have failed as they started, which they log at any severity."""
        best = self.from_errors
        if self.blames_errors or best is None or best.kind.name in ("stuck", "crash"):
            return True
        return best.kind in (kinds.WRAPPER, kinds.NO_CAUSE, kinds.ONLY_THE_STAGE)

    @property
    def is_explained_by_logs(self) -> bool:
        return self.from_logs is not None and self.from_logs.kind.worth >= Worth.EXPLAINS


def describe(reason: str, evidence: Evidence | None = None) -> Failure:
    evidence = evidence or Evidence()
    finding = _best_finding(evidence) if evidence.is_at_fault else None
    unread = evidence.unread
    if evidence.is_at_fault and not unread and (finding is None or finding.kind.worth is Worth.NOTHING):
        unread = "Dataflow gave no reason, in the job's messages or in the end of its logs."
    kind, retry, exception_digest = _verdict(evidence, finding)
    errors = list(classify.ranked(evidence.errors))[:_MOST_ERRORS]
    if evidence.is_withheld and (finding or errors):
        finding = finding and finding._replace(line=finding.without_values)
        errors, unread = [], f"{_WITHHELD} {unread}".strip()
    return Failure(
        reason=shorten(reason, _LONGEST_ERROR),
        cause=as_cause(finding.line) if finding else one_line(reason),
        hint=finding.kind.hint if finding else "",
        errors=tuple(without_middle(error, _LONGEST_ERROR) for error in errors),
        unread=unread,
        job=evidence.job,
        kind=kind,
        retry=retry,
        exception_digest=exception_digest,
    )


def failure_of(error: DataflowError, job: Job | None, mask: Mask) -> Failure:
    """The error's failure. Unless a job's errors explain it, it is of the error's own kind."""
    failure = error.failure or describe(mask(error.args[0])).model_copy(update={"job": job})
    is_explained = failure.kind != kinds.UNKNOWN.name or not failure.is_own_cause
    return failure if is_explained else failure.model_copy(update={"kind": error.kind, "retry": error.retry})


def _verdict(evidence: Evidence, finding: classify.Finding | None) -> tuple[str, Retry, str]:
    """A failure's `kind`, `retry` and `exception_digest`."""
    if finding is None:
        is_cancelled = evidence.job and evidence.job.current_state == states.CANCELLED
        return "cancelled" if is_cancelled else kinds.UNKNOWN.name, "unknown", ""
    # The errors of a job that has not FAILED may have been retried away, and those not read may tell another story.
    is_sure = evidence.job and evidence.job.current_state == states.FAILED and not evidence.unread
    retry = finding.kind.retry if is_sure or finding.kind.retry != "futile" else "unknown"
    return finding.kind.name, retry, digest(finding.identity) if is_sure and finding.recurs_if_repeated else ""


def shown_message(job: Job, importance: str, text: str, mask: Mask) -> str:
    """A job's message as a log or a result may have it."""
    is_safe = importance != importances.ERROR or mask.covers(job)
    return mask.message(text) if is_safe else classify.diagnose(text).without_values


def in_brief(text: str, mask: Mask | None) -> str:
    """A job's message on one line, with its hint. With no `mask`, nothing that it may quote is shown."""
    finding = classify.diagnose(mask.message(text) if mask else text)
    # The others are for a job that has failed.
    hint = finding.kind.hint if finding.kind.name in ("memory", "disk", "network") else ""
    return f"{as_cause(finding.line) if mask else finding.without_values} {hint and f'Hint: {hint}'}".strip()


def _best_finding(evidence: Evidence) -> classify.Finding | None:
    logged, said = evidence.from_logs, evidence.from_errors
    if logged and evidence.failed_in_launcher:
        # An exception in the launcher is no fault of the data.
        if logged.kind.name == kinds.USER_EXCEPTION.name or not logged.kind.hint:
            if logged.kind is kinds.UNKNOWN and said and said.kind in (kinds.LAUNCHER_TIMEOUT, kinds.LAUNCHER_RESULT):
                return said
            return logged._replace(kind=kinds.LAUNCHER_CRASH._replace(retry=logged.kind.retry))
        return logged
    if logged is None or said is None or said.kind.worth is Worth.NOTHING:
        return logged or said
    # A machine logs errors of its own, so a line that nothing is known about does not overrule Dataflow.
    return logged if logged.kind.worth > said.kind.worth and logged.kind is not kinds.UNKNOWN else said
