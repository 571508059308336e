"""Check a job's metrics, and estimate its cost."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dataflow_provider.core import arguments as rules
from dataflow_provider.operators.base import JobTask


class MetricTask(JobTask):
    """Arguments of a check on a metric. Give at least one of `equals`, `at_least` and `at_most`.

    :param metric: The metric's exact name, such as `ElementCount` or that of a counter in the pipeline.
    :param step: The exact name of its step, or the full name of the step's output.
    :param namespace: The exact namespace of a counter.
    :param equals: The value that it must have.
    :param at_least: The least that it may be.
    :param at_most: The most that it may be.
    """

    own_rules = rules.METRIC_CHECK

    def __init__(
        self,
        *,
        metric: str,
        step: str | None = None,
        namespace: str | None = None,
        equals: Any = None,
        at_least: Any = None,
        at_most: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._take(metric=metric, step=step, namespace=namespace, equals=equals, at_least=at_least, at_most=at_most)


class DataflowMetricCheckOperator(MetricTask):
    """Fail unless a committed metric meets its bounds. A batch job must be DONE.

    A metric that is missing, or that matches several, never passes. Returns the metric.
    """

    flow = "checking.check_metric"


class DataflowJobCostOperator(JobTask):
    """Estimate what a job has cost so far, from its usage and the way that it is billed.

    Returns `usage estimatedCost currency`; `unpriced`, the keys of `usage` that the estimate leaves out; and
    `basis`, which says what is covered, whose prices were used, and whether the usage may be incomplete.

    :param prices: Prices in USD that override Google's list prices for Iowa. The keys are those of `usage`, such
        as `vcpuHours`.
    """

    own_rules = rules.COST
    flow = "checking.job_cost"

    def __init__(self, *, prices: Mapping[str, float | str] | str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._take(prices=prices)
