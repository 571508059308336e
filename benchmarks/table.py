"""One measure of each side with its target, and the table of their medians."""

import statistics
from typing import NamedTuple

COUNT, RATIO, SECONDS, MIB, MS = "{:,.0f}", "{:.2f}", "{:,.2f} s", "{:.1f} MiB", "{:,.0f} ms"


class Row(NamedTuple):
    measure: str
    form: str
    ours: float
    theirs: float | None = None
    # None for a figure that has no target.
    limit: float | None = None
    # Where the limit comes from, if it is not fixed.
    rule: str = ""
    is_at_least: bool = False

    @property
    def is_met(self):
        return self.limit is None or (self.ours >= self.limit if self.is_at_least else self.ours <= self.limit)


def medians(runs):
    """One list of rows from those of several runs."""

    def median(rows, field):
        return None if getattr(rows[0], field) is None else statistics.median(getattr(row, field) for row in rows)

    return [
        rows[0]._replace(**{field: median(rows, field) for field in ("ours", "theirs", "limit")})
        for rows in zip(*runs, strict=True)
    ]


def print_table(rows):
    table = [("Measure", "Ours", "Google's", "Target", "Met")]
    for row in rows:
        ours, theirs, limit = ("" if each is None else row.form.format(each) for each in row[2:5])
        target = limit and f"{'≥' if row.is_at_least else '≤'} {limit}" + (row.rule and f" ({row.rule})")
        table.append((row.measure, ours, theirs, target, limit and ("yes" if row.is_met else "NO")))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for cells in table:
        print("|", " | ".join(map(str.ljust, cells, widths)), "|", flush=True)
