"""The arguments of the checks."""

import re
from datetime import datetime, timedelta

from dataflow_provider.core import values
from dataflow_provider.core.arguments import REQUIRED, argument, known
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.values import optional
from dataflow_provider.jobs.arguments import JobArguments
from dataflow_provider.runtime.arguments import TaskArguments

ERRORS_WITHIN = timedelta(minutes=10)


def _prices(value: object) -> dict[str, float]:
    prices = {}
    for key, price in values.mapping(value).items():
        from dataflow_provider.api.cost import USAGE  # Here, as every parse of a DAG would pay for it.

        if key not in USAGE:
            raise InvalidInputError(f"has the key {values.shown(key)}. Its keys are {', '.join(USAGE)}.")
        amount = values.read(f"[{key!r}]", values.number, price)
        if not isinstance(amount, values.Unrendered):
            if amount < 0:
                raise InvalidInputError(f"[{key!r}] cannot be negative.")
            prices[key] = float(amount)
    return prices


def _pattern(value: object) -> str:
    pattern = value.pattern if isinstance(value, re.Pattern) and not value.flags & ~re.UNICODE else value
    values.text(pattern)
    try:
        return re.compile(str(pattern)).pattern
    except re.error as error:
        raise InvalidInputError(f"has {values.shown(pattern)}, which is no regular expression: {error}.") from None


def _patterns(value: object) -> list[str]:
    return values.several(_pattern)(() if value is None else value)


class HealthArguments(TaskArguments):
    """What counts against a streaming job, in a health check and in a deploy.

    The limits are read from Cloud Monitoring, which takes the role `roles/monitoring.viewer`.

    :param tolerate_errors: Regular expressions for error messages that do not count against the job.
    :param max_system_lag: The longest that an element may have been waiting or in work, as seconds or a timedelta.
    :param max_watermark_age: How far the job's watermark may trail the clock, as seconds or a timedelta.
    :param max_backlog_bytes: The most input that may be waiting, summed over the job's stages.
    """

    tolerate_errors: list[str] = argument(_patterns, (), accepts="Pattern[str] | Collection[str | Pattern[str]]")
    max_system_lag: timedelta | None = argument(optional(values.duration))
    max_watermark_age: timedelta | None = argument(optional(values.duration))
    max_backlog_bytes: int | None = argument(optional(values.whole_number(0, 2**63 - 1)))

    @property
    def given_limits(self) -> list[str]:
        return list(filter(self.has, ("max_system_lag", "max_watermark_age", "max_backlog_bytes")))


class HealthCheckArguments(JobArguments, HealthArguments):
    """
    :param errors_within: How far back an error message counts.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, every job does.
    """

    errors_within: timedelta = argument(values.interval, ERRORS_WITHIN)
    ended_after: datetime | None = argument(optional(values.moment))


class MetricCheckArguments(JobArguments):
    """Arguments of a check on a metric. Give at least one of `equals`, `at_least` and `at_most`.

    :param metric: The metric's exact name, such as `ElementCount` or that of a counter in the pipeline.
    :param step: The exact name of its step, or the full name of the step's output, such as `Split-out1`.
    :param namespace: The exact namespace of a counter.
    :param equals: The value that it must have.
    :param at_least: The least that it may be.
    :param at_most: The most that it may be.
    """

    metric: str = argument(values.text, REQUIRED)
    step: str | None = argument(optional(values.text))
    namespace: str | None = argument(optional(values.text))
    equals: float | None = argument(optional(values.number))
    at_least: float | None = argument(optional(values.number))
    at_most: float | None = argument(optional(values.number))

    def check(self) -> None:
        super().check()
        if self.lacks("equals", "at_least", "at_most"):
            raise InvalidInputError("Give equals, at_least or at_most: there is nothing to compare the metric with.")
        rising = [bound for bound in map(known, (self.at_least, self.equals, self.at_most)) if bound is not None]
        if rising != sorted(rising):
            raise InvalidInputError("No value can meet at_least, equals and at_most as they are given. Correct one.")


class MetricWaitArguments(MetricCheckArguments):
    pass


class CostArguments(JobArguments):
    """
    :param prices: Prices in USD that override Google's list prices for Iowa. The keys are those of `usage`, such
        as `vcpuHours`.
    """

    prices: dict[str, float] = argument(_prices)
