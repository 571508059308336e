"""A job's metrics, each once."""

import re
from collections.abc import Iterable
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


def read_metrics(entries: Iterable[Json]) -> list[Metric]:
    """Each metric once, committed if possible. Dataflow also lists tentative values, which count discarded work."""
    found: dict[tuple[object, ...], Metric] = {}
    for entry in entries:
        name = entry.get("name", {})
        context = dict(name.get("context", {}))
        is_committed = context.pop("tentative", "") != "true"
        identity = (name.get("origin"), name.get("name"), *sorted(context.items()))
        if is_committed or identity not in found:
            output = context.get("output_user_name", "")
            found[identity] = Metric(
                name=name.get("name", ""),
                origin=name.get("origin", ""),
                step=context.get("step") or re.sub(r"-out\d+$", "", output),
                output=output,
                namespace=context.get("namespace", ""),
                kind=entry.get("kind", ""),
                value=_value(entry),
                cumulative=entry.get("cumulative", False),
                update_time=entry.get("updateTime", ""),
                is_committed=is_committed,
            )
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
