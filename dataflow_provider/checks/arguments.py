"""The arguments of the checks."""

from dataflow_provider.checks.cost import read_prices
from dataflow_provider.core import values
from dataflow_provider.core.arguments import REQUIRED, argument, known
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.values import optional
from dataflow_provider.jobs.arguments import JobArguments


class MetricCheckArguments(JobArguments):
    """Arguments of a check on a metric. Give at least one of `equals`, `at_least` and `at_most`.

    :param metric: The metric's exact name, such as `ElementCount` or that of a counter in the pipeline.
    :param step: The exact name of its step, or the full name of the step's output.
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


class CostArguments(JobArguments):
    """
    :param prices: Prices in USD that override Google's list prices for Iowa. The keys are those of `usage`, such
        as `vcpuHours`.
    """

    prices: dict[str, float] = argument(read_prices)
