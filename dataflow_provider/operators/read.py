"""Read jobs, their metrics and their messages."""

from __future__ import annotations

from typing import Any

from dataflow_provider.core import arguments as rules
from dataflow_provider.core.times import Duration, Moment
from dataflow_provider.operators.base import DataflowTask, JobTask


class DataflowGetJobOperator(JobTask):
    """Read one job, in whatever state it is.

    Returns `jobId jobName jobType region projectId createTime jobUrl currentState currentStateTime
    requestedState startTime sdkVersion labels`.
    """

    flow = "reading.get_job"


class DataflowListJobsOperator(DataflowTask):
    """List the jobs of one project and region.

    Returns `jobs jobCount truncated`. Each job is as `DataflowGetJobOperator` returns it, but Dataflow lists
    no labels.

    :param filter: ALL, ACTIVE or TERMINATED.
    :param name_filter: Text that the name must contain. Case matters.
    :param job_type: BATCH or STREAMING. A Flex job has no type while it is queued.
    :param older_than: Only jobs that were created longer ago than this.
    :param max_items: The most jobs to return, 1 to 1000.
    """

    own_rules = rules.LIST_JOBS
    flow = "reading.list_jobs"

    def __init__(
        self,
        *,
        filter: str = "ALL",
        name_filter: str | None = None,
        job_type: str | None = None,
        older_than: Duration | None = None,
        max_items: int | str = 100,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._take(
            filter=filter,
            name_filter=name_filter,
            job_type=job_type,
            older_than=older_than,
            max_items=max_items,
        )


class DataflowGetJobMetricsOperator(JobTask):
    """Read one job's metrics. Each appears once, with its committed value where it has one.

    Returns `metrics metricCount metricTime truncated`. Each metric has `name origin step namespace kind value
    cumulative updateTime`.

    :param since: Only metrics that have changed since this time.
    :param max_items: The most metrics to return, 1 to 5000.
    """

    own_rules = rules.METRICS
    flow = "reading.get_job_metrics"

    def __init__(self, *, since: Moment | None = None, max_items: int | str = 500, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._take(since=since, max_items=max_items)


class DataflowListJobMessagesOperator(JobTask):
    """Read one job's messages, oldest first.

    Returns `messages messageCount truncated`. Each message has `id importance text time`.

    :param minimum_importance: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param since: Only messages from this time on.
    :param until: Only messages before this time.
    :param max_items: The most messages to return, 1 to 1000.
    """

    own_rules = rules.MESSAGES
    flow = "reading.list_job_messages"

    def __init__(
        self,
        *,
        minimum_importance: str = "BASIC",
        since: Moment | None = None,
        until: Moment | None = None,
        max_items: int | str = 100,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._take(minimum_importance=minimum_importance, since=since, until=until, max_items=max_items)
