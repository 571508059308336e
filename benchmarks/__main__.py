"""Take every measurement and print the table. The exit status is 1 if a target is missed."""

import argparse
import asyncio
import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks.runs import Case, measure_imports, measure_waits
from benchmarks.services import POLL
from tests.support.tls import write_certificate

FEW = (1, 25, 100)
OURS, THEIRS, MANY = Case("ours", 1000), Case("theirs", 1000), Case("ours", 10_000)
ENDING = Case("ours", 1000, endings=40)


async def measure(folder, window, repeats):
    write_certificate(folder)
    print("Measuring imports", file=sys.stderr)
    imports = await measure_imports(repeats)
    light = [ENDING, *(Case(side, waits) for waits in FEW for side in ("ours", "theirs"))]
    figures = {}
    for cases in ([OURS], [THEIRS], [MANY], light):
        print("Measuring", ", ".join(f"{case.waits:,} of {case.side}" for case in cases), file=sys.stderr)
        figures |= await measure_waits(folder, window, *cases)
    return figures, imports


def rows(figures, imports):
    """Each is the measure, its format, ours, theirs, the target, and the most that meets it."""
    ours, theirs, many, ending = (figures[case] for case in (OURS, THEIRS, MANY, ENDING))
    (our_import, our_modules), (their_import, their_modules) = imports
    count, seconds, mib, ms = "{:,.0f}", "{:.2f} s", "{:.1f} MiB", "{:,.0f} ms"

    yield "Requests a minute, 1,000 waits", count, ours.requests_a_minute, theirs.requests_a_minute, "fixed", 100
    for waits in FEW:
        mine, other = (figures[Case(side, waits)].requests_a_minute for side in ("ours", "theirs"))
        yield f"Requests a minute, {waits} wait{'s' * (waits > 1)}", count, mine, other, "theirs", other
    mine, other = ours.cpu_a_minute, theirs.cpu_a_minute
    yield "CPU a minute, 1,000 waits", seconds, mine, other, "1/25 of theirs", other / 25
    yield "Added memory, 1,000 waits", mib, ours.added_mib, theirs.added_mib, "1/5 of theirs", theirs.added_mib / 5
    yield "Longest loop stall, 1,000 waits", ms, ours.stall_ms, theirs.stall_ms, "fixed", 100
    limit = POLL + ending.longest_round
    yield "Job's end to event, 1,000 waits", seconds, ending.longest_delay, None, "a poll and a round", limit
    for name, form, field in (
        ("Requests a minute", count, "requests_a_minute"),
        ("CPU a minute", seconds, "cpu_a_minute"),
        ("Added memory", mib, "added_mib"),
    ):
        # "About ten times" is read as eleven at most.
        yield f"{name}, 10,000 waits", form, getattr(many, field), None, "11 times 1,000", 11 * getattr(ours, field)
    mine, other = our_import * 1000, their_import * 1000
    yield "CPU to import and build a task", ms, mine, other, "1/20 of theirs", other / 20
    yield "Google modules imported", count, our_modules, their_modules, "fixed", 0


def print_table(measured):
    table = [("Measure", "Ours", "Google's", "Target: at most", "Met")]
    for name, form, ours, theirs, rule, limit in measured:
        target = form.format(limit) + ("" if rule == "fixed" else f" ({rule})")
        other = "" if theirs is None else form.format(theirs)
        table.append((name, form.format(ours), other, target, "yes" if ours <= limit else "NO"))
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for row in table:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="measure over one poll interval instead of three")
    window, repeats = (POLL, 1) if parser.parse_args().quick else (3 * POLL, 3)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AIRFLOW_HOME"] = folder
        figures, imports = asyncio.run(measure(Path(folder), window, repeats))
    measured = list(rows(figures, imports))
    print(
        f"\nAirflow {version('apache-airflow')}, Google provider {version('apache-airflow-providers-google')}, "
        f"Python {platform.python_version()}, {os.cpu_count()} {platform.machine()} cores. "
        f"A {POLL} s poll; {window} s scaled to a minute.\n"
    )
    print_table(measured)
    print(f"\nWith 10,000 waits started at once, the longest loop stall was {figures[MANY].stall_ms:,.0f} ms.")
    mine, other = (figures[case].added_mib_after_import for case in (OURS, THEIRS))
    print(f"Leaving out the import of the trigger's module, 1,000 waits added {mine:.1f} MiB against {other:.1f} MiB.")
    return any(ours > limit for _, _, ours, _, _, limit in measured)


if __name__ == "__main__":
    sys.exit(main())
