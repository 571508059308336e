"""Compare one of a job's metrics with a number."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from dataflow_provider.api.metrics import Metric
from dataflow_provider.core.record import Record
from dataflow_provider.core.values import near_words

_MOST_LISTED = 25
# Of each group in `new_filter`. Most metrics come twice, so a count of half this may have been cut short.
_MOST_KEPT = 1000


class Comparison(NamedTuple):
    metric: Metric | None
    # Empty if the check holds.
    problem: str = ""
    # Whether more work by the job could still make it hold.
    can_change: bool = True


class MetricCheck(Record):
    metric: str
    step: str | None = None
    namespace: str | None = None
    equals: int | float | None = None
    at_least: int | float | None = None
    at_most: int | float | None = None

    def __str__(self) -> str:
        return f"{self._subject} {self._bounds}"

    def new_filter(self) -> Callable[[Metric], bool]:
        """Picks the metrics that `compare` needs: those that match, and enough others to say what is there instead."""
        kept: Counter[str] = Counter()
        names: set[str] = set()
        wanted = self.metric.lower()

        def keep(metric: Metric) -> bool:
            if metric.name.lower() == wanted:
                group = "matching" if self._matches(metric) else "named"
            elif metric.name in names:
                return False
            else:
                group = f"others of {metric.origin}"
            if kept[group] == _MOST_KEPT:
                return False
            kept[group] += 1
            names.add(metric.name)
            return True

        return keep

    def _matches(self, metric: Metric) -> bool:
        is_in_step = self.step is None or self.step in (metric.step, metric.output)
        return metric.name == self.metric and is_in_step and self.namespace in (None, metric.namespace)

    def compare(self, metrics: list[Metric], *, is_streaming: bool) -> Comparison:
        named = [metric for metric in metrics if metric.name == self.metric]
        found = list(filter(self._matches, named))
        if not found:
            others = f"It is reported for {_places(named)}." if named else self._near_names(metrics)
            return Comparison(None, f"has no metric {self._subject}. {others}")
        if len(found) > 1:
            choose = f"Choose one with step or namespace: {_places(found)}."
            return Comparison(None, f"has {_count(len(found))} metrics {self._subject}. {choose}", can_change=False)
        [metric] = found
        # A streaming job may report nothing but tentative values.
        if not metric.is_committed and not is_streaming:
            return Comparison(metric, f"has only a tentative value for {self._subject}, which counts failed attempts.")
        if type(metric.value) not in (int, float):
            return Comparison(metric, f"has no single number for {self._subject}.", can_change=False)
        if not self._holds_for(metric.value):
            return Comparison(metric, f"has {self._subject} = {metric.value}, but it must be {self._bounds}.")
        return Comparison(metric)

    def _holds_for(self, value: float) -> bool:
        return (
            (self.equals is None or value == self.equals)
            and (self.at_least is None or value >= self.at_least)
            and (self.at_most is None or value <= self.at_most)
        )

    def _near_names(self, metrics: list[Metric]) -> str:
        names = {metric.name.lower(): metric.name for metric in metrics}
        if near := near_words(self.metric.lower(), names, most=5):
            return f"Near names: {', '.join(names[name] for name in near)}."
        own = sorted({metric.name for metric in metrics if metric.origin == "user"})
        # Beam reports a counter only once it has been touched.
        return f"Its own counters are: {_listed(own) or 'none'}. A counter that was never incremented is not reported."

    @property
    def _subject(self) -> str:
        where = [f" {label} {value!r}" for label, value in (("of step", self.step), ("in", self.namespace)) if value]
        return self.metric + "".join(where)

    @property
    def _bounds(self) -> str:
        bounds = (("exactly", self.equals), ("at least", self.at_least), ("at most", self.at_most))
        return " and ".join(f"{label} {bound}" for label, bound in bounds if bound is not None)


def _count(items: int, less: int = 0) -> str:
    return f"{'at least ' if items >= _MOST_KEPT // 2 else ''}{items - less}"


def _places(metrics: list[Metric]) -> str:
    return _listed(
        [
            f"step {metric.output or metric.step!r}" + (f" in {metric.namespace!r}" if metric.namespace else "")
            for metric in metrics
        ]
    )


def _listed(items: list[str]) -> str:
    more = f" and {_count(len(items), less=_MOST_LISTED)} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more
