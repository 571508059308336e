"""Why a task failed, as the exception, the log and the alert tell it."""

from __future__ import annotations

from dataflow_provider.core import states
from dataflow_provider.core.diagnosis import cause_line, ranked
from dataflow_provider.core.jobs import Job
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
    # Why the job's errors are missing.
    unread: str = ""
    job: Job | None = None

    @property
    def is_own_cause(self) -> bool:
        """Whether the job has nothing to add to the task's own account."""
        return self.cause == _one_line(self.reason)

    def __str__(self) -> str:
        parts = [self.reason]
        if not self.is_own_cause:
            parts[0] += f" Cause: {self.cause}"
        parts += [self.hint, self.unread]
        if self.errors:
            parts += ["The job's errors:", *self.errors]
        if self.job:
            parts.append(f"Job: {self.job.url}")
        return "\n".join(filter(None, parts))


def describe(
    reason: str,
    job: Job | None = None,
    errors: list[str] | None = None,
    unread: str = "",
    *,
    blames_errors: bool = False,
) -> Failure:
    """Errors alone do not fail a job, as work is retried, so by default they are the cause only of one that FAILED."""
    best = ranked(errors or [])[:_MOST_ERRORS]
    has_failed = job is not None and job.current_state == states.FAILED
    if has_failed and not best and not unread:
        unread = "Dataflow gave no error message for the job. Its logs may have one."
    return Failure(
        reason=shorten(reason, _LONGEST_ERROR),
        cause=_one_line(cause_line(best[0]) if best and (has_failed or blames_errors) else reason),
        errors=tuple(_without_middle(error) for error in best),
        unread=unread,
        job=job,
    )


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(limit - 1, 0)] + "…"


def _one_line(text: str) -> str:
    return shorten(" ".join(text.split()), _LONGEST_CAUSE)


def _without_middle(error: str) -> str:
    """Python puts the exception last, and Java first."""
    half = _LONGEST_ERROR // 2
    return error if len(error) <= _LONGEST_ERROR else f"{error[:half]}\n…\n{error[-half:]}"
