"""Every error that the provider raises."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataflow_provider.core.failure import Failure, Retry


class DataflowError(Exception):
    """The base of the provider's errors. `final` says that a retry of the task would not help."""

    final = False
    # Those of its `Failure`, if no job's errors tell more.
    kind = "unknown"
    retry: Retry = "unknown"
    # What to do. The message ends with it.
    advice = ""
    # What the failure leaves running or not running, or which task to clear.
    aftermath = ""

    def __init__(self, message: str, *, final: bool | None = None, failure: Failure | None = None) -> None:
        super().__init__(message)
        self.failure = failure
        if final is not None:
            self.final = final

    def __str__(self) -> str:
        message, link = super().__str__(), ""
        if self.failure and self.failure.job and message.endswith(last_line := f"\nJob: {self.failure.job.url}"):
            message, link = message.removesuffix(last_line), last_line
        return f"{message}\n{self.aftermath}".strip() + link


class InvalidInputError(DataflowError, ValueError):
    """An argument is wrong."""

    kind, retry = "invalid_input", "futile"
    final = True


class ConnectionSetupError(DataflowError):
    """The connection is missing, or one of its fields is wrong."""

    kind = "invalid_input"


class CredentialsError(DataflowError):
    """There are no credentials, or Google refuses them."""

    kind = "permissions"


class WrongRegionError(DataflowError):
    """Dataflow answered from another region."""

    kind, retry = "invalid_input", "futile"
    final = True


class ApiError(DataflowError):
    """A call failed."""


class TransientError(ApiError):
    """The call may work next time. A launch may have gone through."""

    kind, retry = "passing_fault", "helps"


class QuotaError(TransientError):
    """There is no room now. Nothing was done."""

    kind = "service_quota"


class UnreachableError(TransientError):
    """No connection was made. Nothing was done."""

    kind = "network"


class PermissionDeniedError(ApiError):
    """The answer was 403."""

    kind = "permissions"


class NotFoundError(ApiError):
    """The answer was 404."""

    kind = "not_found"


class NameTakenError(ApiError):
    """An active job holds the name."""

    kind = "name_taken"


class RejectedError(ApiError):
    """The request is wrong."""

    kind = "invalid_input"
    retry: Retry = "futile"
    final = True


class JobStateError(RejectedError):
    """The job is not in a state to take the request."""

    kind, retry = "unknown", "unknown"
    final = False


class JobError(DataflowError):
    """A job did not do what was asked."""

    final = True


class JobNotReadyError(DataflowError):
    """A streaming job is starting or being replaced, so its health cannot be told yet. The operator skips."""


class ProgramError(DataflowError):
    """A Python file has failed by itself."""


class StagingError(ProgramError):
    """A Python file could not be staged as a template, so there is no job."""


class InterpreterError(StagingError):
    """The interpreter or the requirements could not be had, whatever the Python file holds."""


class WaitTimeoutError(DataflowError):
    """`timeout` ran out."""

    kind = "timeout"
    final = True


class TryTimeoutError(WaitTimeoutError):
    """`execution_timeout` ran out."""

    final = False


class MaxCostError(DataflowError):
    """The job's estimated cost has passed `max_cost`."""

    kind = "max_cost"
    final = True


def dataflow_error_in(error: object) -> DataflowError | None:
    """The error itself, or the one that it was raised for, as Airflow's own exceptions are."""
    while isinstance(error, BaseException) and not isinstance(error, DataflowError):
        error = error.__cause__ or (error.__context__ if error.__suppress_context__ else None)
    return error if isinstance(error, DataflowError) else None


def drop_frames_if_explained(error: BaseException) -> None:
    """For a bare `raise` to follow. Our errors say all that there is to say, and frames would push that off screen."""
    if dataflow_error_in(error):
        error.__traceback__, error.__suppress_context__ = None, True


def with_fix(error: DataflowError) -> str:
    """The error's text for a person who tests a connection, with advice added for a transient error."""
    if isinstance(error, TransientError):
        return f"{error} Try again. If it lasts, check the connection's endpoint, and this machine's network and proxy."
    return str(error)
