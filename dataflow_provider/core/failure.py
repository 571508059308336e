"""Why a task failed, as the exception, the log and the alert tell it."""

from dataflow_provider.core.job import Job
from dataflow_provider.core.logs import logs_url
from dataflow_provider.core.record import Record
from dataflow_provider.core.text import one_line


class Failure(Record):
    """A task's failure. It is a stored format, as it is kept in XCom for callbacks that get no exception."""

    # What the task waited for and what happened.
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
        """Whether `cause` only repeats `reason`, because no error of the job explains the failure."""
        return self.cause == one_line(self.reason)

    def __str__(self) -> str:
        parts = [self.reason if self.is_own_cause else f"{self.reason} Cause: {self.cause}"]
        parts += [self.hint and f"Hint: {self.hint}", self.unread]
        if self.errors:
            parts += ["The job's errors:" if self.job else "The output:", *self.errors]
        if self.job:
            parts += [f"Job: {self.job.url}", f"Logs: {logs_url(self.job)}"]
        return "\n".join(filter(None, parts))
