"""The arguments of the checks."""

from dataflow_provider.core import values
from dataflow_provider.core.arguments import REQUIRED, argument, known
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.values import optional
from dataflow_provider.jobs.arguments import JobArguments

# For each key of `usage` and `prices`: the metrics to try in turn, and how many of their units make one of its.
USAGE = {
    "vcpuHours": (("TotalVcpuTime",), 3600),
    "memoryGibHours": (("TotalMemoryUsage",), 1024 * 3600),
    # Dataflow discounts small shuffles, and bills the first of these.
    "shuffleGib": (("BillableShuffleDataProcessed", "TotalShuffleDataProcessed"), 1),
    "streamingGib": (("TotalStreamingDataProcessed",), 1),
    "diskGibHours": (("TotalPdUsage",), 3600),
    "ssdGibHours": (("TotalSsdUsage",), 3600),
    "gpuHours": (("TotalGpuTime",), 3600),
    "streamingComputeUnits": (("TotalSeCuUsage",), 1),
    "dataComputeUnits": (("TotalDcuUsage",), 1_000_000),
}


def _prices(value: object) -> dict[str, float]:
    prices = {}
    for key, price in values.mapping(value).items():
        if key not in USAGE:
            raise InvalidInputError(f"has the key {values.shown(key)}. Its keys are {', '.join(USAGE)}.")
        amount = values.read(f"[{key!r}]", values.number, price)
        if not isinstance(amount, values.Unrendered):
            if amount < 0:
                raise InvalidInputError(f"[{key!r}] cannot be negative.")
            prices[key] = float(amount)
    return prices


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

    prices: dict[str, float] = argument(_prices)
