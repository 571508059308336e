# `make docs` writes this file.
from collections.abc import Collection, Mapping
from datetime import date, timedelta
from typing import Any

from typing_extensions import Unpack

from dataflow_provider._types import AirflowArguments, Templated
from dataflow_provider.checks.arguments import MetricWaitArguments
from dataflow_provider.core.times import Duration
from dataflow_provider.jobs.arguments import WaitForJobArguments
from dataflow_provider.operators.sensor import JobSensor

__all__ = ["DataflowJobSensor", "DataflowMetricSensor"]
UNSUPPORTED = {
    "exponential_backoff": "Raise poll_interval instead.",
    "max_wait": "Raise poll_interval instead.",
    "silent_fail": "API errors that pass already fail no task.",
    "never_fail": "A job that ended badly passes no sensor. Name its state in until, or use a trigger rule.",
}

class DataflowSensor(JobSensor):
    """Arguments of the sensors. `soft_fail` skips the task on its timeout only. `mode="reschedule"` is used
    in place of deferring.

    :param poll_interval: Time between two polls of the job: by default `poke_interval`, else 10 seconds.
    :param poke_interval: Airflow's name for `poll_interval`.
    :param timeout: How long to wait: by default Airflow's `[sensors] default_timeout`.
    """
    def __init__(
        self,
        *,
        poll_interval: Duration | None = None,
        poke_interval: Duration | None = None,
        timeout: Duration | None = None,
        **kwargs: Any,
    ) -> None: ...
    @classmethod
    def partial(cls, **kwargs: Any) -> Any: ...

class DataflowJobSensor(DataflowSensor):
    """Wait until a job reaches a state. Any other end fails the task at once, with the cause and no retry.

    DONE counts as having reached QUEUED, PENDING and RUNNING; no other state implies another. An UPDATED job is
    followed to its successor. With `job_name`, the sensor waits for such a job to appear.

    Returns what `DataflowGetJobOperator` returns.

    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
        else the active job, else the last that ended after `ended_after`.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
        run.
    :param until: A state or several. By default DONE for a batch job and RUNNING for a streaming one.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job: by default `poke_interval`, else 10 seconds.
    :param timeout: How long to wait: by default Airflow's `[sensors] default_timeout`.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    :param poke_interval: Airflow's name for `poll_interval`.
    """

    job_id: Any
    job_name: Any
    ended_after: Any
    until: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        until: Collection[str] | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated | None = None,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        poke_interval: float | timedelta | Templated | None = None,
        soft_fail: bool = False,
        mode: str = "poke",
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        until: Collection[str] | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated | None = None,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        poke_interval: float | timedelta | Templated | None = None,
        soft_fail: bool = False,
        mode: str = "poke",
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = WaitForJobArguments

class DataflowMetricSensor(DataflowSensor):
    """Wait for what `DataflowMetricCheckOperator` checks. A job that ends without meeting it fails the task at once.

    Returns the metric.

    :param metric: The metric's exact name, such as `ElementCount` or that of a counter in the pipeline.
    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
        else the active job, else the last that ended after `ended_after`.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
        run.
    :param step: The exact name of its step, or the full name of the step's output, such as `Split-out1`.
    :param namespace: The exact namespace of a counter.
    :param equals: The value that it must have.
    :param at_least: The least that it may be.
    :param at_most: The most that it may be.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job: by default `poke_interval`, else 10 seconds.
    :param timeout: How long to wait: by default Airflow's `[sensors] default_timeout`.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    :param poke_interval: Airflow's name for `poll_interval`.
    """

    metric: Any
    job_id: Any
    job_name: Any
    ended_after: Any
    step: Any
    namespace: Any
    equals: Any
    at_least: Any
    at_most: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        metric: Templated = ...,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        step: Templated | None = None,
        namespace: Templated | None = None,
        equals: float | Templated | None = None,
        at_least: float | Templated | None = None,
        at_most: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated | None = None,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        poke_interval: float | timedelta | Templated | None = None,
        soft_fail: bool = False,
        mode: str = "poke",
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        metric: Templated = ...,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        step: Templated | None = None,
        namespace: Templated | None = None,
        equals: float | Templated | None = None,
        at_least: float | Templated | None = None,
        at_most: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated | None = None,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        poke_interval: float | timedelta | Templated | None = None,
        soft_fail: bool = False,
        mode: str = "poke",
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = MetricWaitArguments
