"""Every error that the provider raises.

DataflowError
├── InvalidInputError        an argument is wrong
├── ConnectionSetupError     the connection is missing, or one of its fields is wrong
├── CredentialsError         there are no credentials, or Google refuses them
├── WrongRegionError         Dataflow answered from another region
├── ApiError                 a call failed
│   ├── TransientError       it may work next time; a launch may have gone through
│   │   ├── QuotaError       there is no room now; nothing was done
│   │   └── UnreachableError no connection was made; nothing was done
│   ├── PermissionDeniedError
│   ├── NotFoundError
│   ├── NameTakenError
│   └── RejectedError        the request is wrong
│       └── JobStateError    the job is not in a state to take it
├── JobError                 a job did not do what was asked
└── WaitTimeoutError         `timeout` ran out
    └── TryTimeoutError      `execution_timeout` ran out
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataflow_provider.core.failures import Failure


class DataflowError(Exception):
    """Base class. `final` says that a retry of the task would not help."""

    final = False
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
        return f"{super().__str__()}\n{self.aftermath}".strip()


class InvalidInputError(DataflowError, ValueError):
    final = True


class ConnectionSetupError(DataflowError):
    pass


class CredentialsError(DataflowError):
    pass


class WrongRegionError(DataflowError):
    final = True


class ApiError(DataflowError):
    pass


class TransientError(ApiError):
    pass


class QuotaError(TransientError):
    pass


class UnreachableError(TransientError):
    pass


class PermissionDeniedError(ApiError):
    pass


class NotFoundError(ApiError):
    pass


class NameTakenError(ApiError):
    pass


class RejectedError(ApiError):
    final = True


class JobStateError(RejectedError):
    final = False


class JobError(DataflowError):
    final = True


class WaitTimeoutError(DataflowError):
    final = True


class TryTimeoutError(WaitTimeoutError):
    final = False


def with_fix(error: DataflowError) -> str:
    """For a check of the connection. A task sits out a transient error, so its own text offers no fix."""
    if isinstance(error, TransientError):
        return f"{error} Try again. If it lasts, check the connection's endpoint, and this machine's network and proxy."
    return str(error)
