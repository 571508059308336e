"""The arguments that every task has."""

from collections.abc import Mapping
from datetime import timedelta
from enum import Enum, auto
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

from dataflow_provider.core import importances, names, values
from dataflow_provider.core.arguments import Argument, Arguments, OnEmpty, argument
from dataflow_provider.core.job import JobChoice
from dataflow_provider.core.values import optional
from dataflow_provider.provider_info import DEFAULT_CONN_ID

read_importance = values.one_of(importances.PREFIX, importances.ALL)


class Mode(Enum):
    """How a task waits."""

    BLOCK = auto()
    DEFER = auto()
    RESCHEDULE = auto()


class OnKill(NamedTuple):
    """What becomes of a task's job when the task is ended first: by a user, by a timeout, or with no retry left."""

    # Whether the job is cancelled if it is a batch job. If not, any job is left alone.
    stops_job: bool = False
    # CANCELLED or DRAINED, if a user's kill stops a streaming job too. Marking the task successful is then a kill.
    streaming: str = ""
    # How long a worker that has stopped the job waits for its end.
    cancel_timeout: timedelta | None = None


class ConnectionArguments(Arguments):
    """Which connection to use, and what to override in it.

    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    dataflow_conn_id: str = argument(values.text, DEFAULT_CONN_ID)
    project_id: str | None = argument(optional(names.project_id))
    region: str | None = argument(optional(names.region))
    request_timeout: float | None = argument(optional(values.request_timeout), accepts="float | timedelta")
    impersonation_chain: tuple[str, ...] = argument(values.impersonation_chain, on_empty=OnEmpty.ASK_READER)


class OperatorArguments(ConnectionArguments):
    """What an operator takes beside the arguments of its operation.

    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    """

    deferrable: bool = argument(values.flag, True)


class TaskArguments(Arguments):
    """Arguments of every task. Tasks that only read take them too, as they wait out an outage of Dataflow's API.

    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    """

    poll_interval: timedelta = argument(values.interval, 10)
    timeout: timedelta | None = argument(optional(values.duration))
    log_messages: str | None = argument(optional(read_importance))

    # Whether the operation saves task state for its retries.
    has_state: ClassVar[bool] = False

    @property
    def job(self) -> JobChoice | None:
        """The existing job that the operation is about, if there is one."""
        return None

    @property
    def secrets(self) -> list[dict[str, str]]:
        """The values that the operation sends, and that must be hidden in a job's text."""
        return []

    @property
    def on_kill(self) -> OnKill:
        return OnKill()

    @property
    def timeout_starts_with_job(self) -> bool:
        """Whether `timeout` counts from when Dataflow accepts the job, and not from the start of the try."""
        return False


@runtime_checkable
class OurOperator(Protocol):
    """What the layers below the operators know of an operator's class: the arguments of its operation, and its own."""

    arguments_class: type[TaskArguments]
    own_fields: Mapping[str, Argument]
