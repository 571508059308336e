"""A job's metrics, each once."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from dataflow_provider.core.record import Json

_VALUE_FIELDS = ("scalar", "distribution", "gauge", "set", "trie", "boundedTrie", "internal")


class Metric(NamedTuple):
    name: str
    origin: str
    step: str
    output: str
    namespace: str
    kind: str
    value: Any
    cumulative: bool
    update_time: str
    is_committed: bool
    context: Json

    def result(self) -> Json:
        return {
            "name": self.name,
            "origin": self.origin,
            "step": self.step,
            "namespace": self.namespace,
            "kind": self.kind,
            "value": self.value,
            "cumulative": self.cumulative,
            "updateTime": self.update_time,
        }


def metrics_hook(keep: Callable[[Metric], bool]) -> Callable[[Json], object]:
    """An `object_hook` that turns the answer's `metrics` into a list of those to `keep`, as each is parsed."""

    def hook(parsed: Json) -> object:
        if type(parsed.get("name")) is dict:
            metric = _read_metric(parsed)
            return metric if keep(metric) else None
        if type(parsed.get("metrics")) is list:
            parsed["metrics"] = _each_once(entry for entry in parsed["metrics"] if type(entry) is Metric)
        return parsed

    return hook


def _read_metric(entry: Json) -> Metric:
    name = entry["name"]
    context = name.get("context", {})
    is_committed = context.pop("tentative", "") != "true"
    output = context.get("output_user_name", "")
    return Metric(
        name=name.get("name", ""),
        origin=name.get("origin", ""),
        step=context.get("step") or (output and re.sub(r"-out\d+$", "", output)),
        output=output,
        namespace=context.get("namespace", ""),
        kind=entry.get("kind", ""),
        value=_value(entry),
        cumulative=entry.get("cumulative", False),
        update_time=entry.get("updateTime", ""),
        is_committed=is_committed,
        context=context,
    )


def _each_once(metrics: Iterable[Metric]) -> list[Metric]:
    """Committed if possible. Dataflow also lists tentative values, which count discarded work."""
    found: dict[tuple[object, ...], Metric] = {}
    for metric in metrics:
        identity = (metric.origin, metric.name, *sorted(metric.context.items()))
        if metric.is_committed or identity not in found:
            found[identity] = metric
    return list(found.values())


def service_total(metrics: Iterable[Metric], name: str) -> float | None:
    """The sum of the service's metrics of this name. None if there is none."""
    found = [m.value for m in metrics if m.name == name and m.origin != "user" and type(m.value) in (int, float)]
    return sum(found) if found else None


def _value(entry: Json) -> Any:
    for field in _VALUE_FIELDS:
        if entry.get(field) is not None:
            return entry[field]
    return {field: entry[field] for field in ("meanSum", "meanCount") if field in entry} or ""
