"""The arguments of the operations on existing jobs."""

from datetime import datetime, timedelta

from dataflow_provider.core import names, states, values
from dataflow_provider.core.arguments import REQUIRED, argument, known
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.job import BATCH, STREAMING, JobChoice
from dataflow_provider.core.values import one_of, optional
from dataflow_provider.runtime.arguments import TaskArguments, read_importance


def _states(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        value = value.split(",")
    if value is not None and not value:
        raise InvalidInputError("is empty. Name a state, or leave it out.")
    return () if value is None else tuple(values.several(one_of(states.PREFIX, states.PHASES))(value))


class JobArguments(TaskArguments):
    """Arguments of a task that works on one existing job. Give `job_id` or `job_name`.

    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
        else the active job, else the last that ended after `ended_after`.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG run.
    """

    job_id: JobChoice | None = argument(optional(names.job_id))
    job_name: str | None = argument(optional(names.any_job_name))
    ended_after: datetime | None = argument(optional(values.moment))

    def check(self) -> None:
        if self.has_both_or_neither("job_id", "job_name"):
            raise InvalidInputError("Give either job_id or job_name, and not both.")
        if self.has("job_id") and self.has("ended_after"):
            raise InvalidInputError("ended_after chooses among jobs of one name. Remove it, or give job_name.")

    @property
    def job(self) -> JobChoice:
        return self.job_id or JobChoice(name=self.job_name or "", ended_after=self.ended_after)


class WaitForJobArguments(JobArguments):
    """:param until: A state or several. By default DONE for a batch job and RUNNING for a streaming one."""

    until: tuple[str, ...] = argument(_states)


class StopArguments(JobArguments):
    """
    :param requested_state: CANCELLED or DRAINED. Only a streaming job can be drained.
    :param wait: Wait until the job has ended.
    :param missing_ok: Pass, with an empty result, when there is no such job.
    :param cancel_after: Cancel a drain that has lasted this long. It implies `wait`.
    """

    requested_state: str = argument(one_of(states.PREFIX, [states.CANCELLED, states.DRAINED]), REQUIRED)
    wait: bool = argument(values.flag, False)
    missing_ok: bool = argument(values.flag, False)
    cancel_after: timedelta | None = argument(optional(values.duration))

    def check(self) -> None:
        super().check()
        if known(self.missing_ok) and (job := known(self.job_id)) and names.could_be_a_name(job.id):
            raise InvalidInputError(f"job_id is {job.id!r}, a name, so missing_ok would always pass. Use job_name.")
        if known(self.requested_state) == states.CANCELLED and self.has("cancel_after"):
            raise InvalidInputError("cancel_after limits a drain. Remove it, or request DRAINED.")


class MetricsArguments(JobArguments):
    """
    :param since: Only metrics that have changed since this time.
    :param max_items: The most metrics to return, 1 to 5000.
    """

    since: datetime | None = argument(optional(values.moment))
    max_items: int = argument(values.whole_number(1, 5000), 500)


class MessagesArguments(JobArguments):
    """
    :param minimum_importance: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param since: Only messages from this time on.
    :param until: Only messages before this time.
    :param max_items: The most messages to return, 1 to 1000.
    """

    minimum_importance: str = argument(read_importance, "BASIC")
    since: datetime | None = argument(optional(values.moment))
    until: datetime | None = argument(optional(values.moment))
    max_items: int = argument(values.whole_number(1, 1000), 100)

    def check(self) -> None:
        super().check()
        if (since := known(self.since)) and (until := known(self.until)) and since >= until:
            raise InvalidInputError("since must be earlier than until.")


class ListJobsArguments(TaskArguments):
    """
    :param filter: ALL, ACTIVE or TERMINATED.
    :param name_filter: Text that the name must contain. Case matters.
    :param job_type: BATCH or STREAMING. A Flex job has no type while it is queued.
    :param older_than: Only jobs that were created longer ago than this.
    :param max_items: The most jobs to return, 1 to 1000.
    """

    filter: str = argument(one_of("", ["ALL", "ACTIVE", "TERMINATED"]), "ALL")
    name_filter: str | None = argument(optional(values.text))
    job_type: str | None = argument(optional(one_of("JOB_TYPE_", [BATCH, STREAMING])))
    older_than: timedelta | None = argument(optional(values.duration))
    max_items: int = argument(values.whole_number(1, 1000), 100)
