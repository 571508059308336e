"""An estimate of what a job has cost, from its usage metrics."""

from __future__ import annotations

from collections.abc import Mapping

from dataflow_provider.core import values
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.metrics import Metric
from dataflow_provider.core.record import Json

# For each key: the metrics to try in turn, and how many of their units make one of its.
_USAGE = {
    "vcpuHours": (("TotalVcpuTime",), 3600),
    "memoryGibHours": (("TotalMemoryUsage",), 1024 * 3600),
    # Dataflow discounts small shuffles, and bills the first of these.
    "shuffleGib": (("BillableShuffleDataProcessed", "TotalShuffleDataProcessed"), 1),
    "streamingGib": (("TotalStreamingDataProcessed",), 1),
}
_BATCH_PRICES = {"vcpuHours": 0.056, "memoryGibHours": 0.003557, "shuffleGib": 0.011, "streamingGib": 0.018}
_STREAMING_PRICES = _BATCH_PRICES | {"vcpuHours": 0.069}


def read_prices(value: object) -> dict[str, float]:
    prices = {}
    for key, price in values.mapping(value).items():
        if key not in _USAGE:
            raise InvalidInputError(f"has the key {values.shown(key)}. Its keys are {', '.join(_USAGE)}.")
        amount = values.read(f"[{key!r}]", values.number, price)
        if not isinstance(amount, values.Unrendered):
            if amount < 0:
                raise InvalidInputError(f"[{key!r}] cannot be negative.")
            prices[key] = float(amount)
    return prices


def estimate(job: Job, metrics: list[Metric], own_prices: Mapping[str, float]) -> Json:
    # A user's counter may have the same name.
    reported = {m.name: m.value for m in metrics if m.origin != "user" and type(m.value) in (int, float)}
    usage = {
        key: next((reported[name] for name in names if name in reported), 0) / units
        for key, (names, units) in _USAGE.items()
    }
    prices = (_STREAMING_PRICES if job.is_streaming else _BATCH_PRICES) | dict(own_prices)
    return {
        "usage": {key: round(amount, 6) for key, amount in usage.items()},
        "estimatedCost": round(sum(usage[key] * prices[key] for key in usage), 4),
        "currency": "USD",
        "basis": _basis(job, own_prices, has_usage=any(usage.values())),
    }


def _basis(job: Job, own_prices: Mapping[str, float], *, has_usage: bool) -> str:
    listed = f"Google's {'streaming' if job.is_streaming else 'batch'} list prices for Iowa (us-central1)"
    if own_prices.keys() == _USAGE.keys():
        whose = "your prices"
    else:
        whose = f"your prices for {', '.join(own_prices)}, and otherwise {listed}" if own_prices else listed
    caveat = "" if has_usage else " The job has reported no usage."
    return f"vCPUs, memory, shuffle and streaming data so far, at {whose}. No disks, GPUs or other services.{caveat}"
