"""Run the backfill and the matrix of actions, under both readings of Dataflow. Exit with 1 unless all pass."""

import argparse
import logging
import signal
import sys
import time
from itertools import product
from pathlib import Path

from tests.support.environment import isolate

isolate()

from tests.chaos import actions, backfill, report  # noqa: E402 (they import Airflow)

PARTS = ("backfill", "actions")
READINGS = ("kind", "unkind")


def main():
    fewest, most = backfill.FEWEST_DAYS, backfill.MOST_DAYS
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--days", type=int, required=True, help=f"{fewest} to {most}; a few may see too little chaos")
    parser.add_argument("--part", choices=PARTS, help="run only this")
    parser.add_argument("--reading", choices=READINGS, help="run only under this")
    parser.add_argument("--logs", type=Path, help="a folder in which to keep the tasks' logs")
    options = parser.parse_args()
    if not fewest <= options.days <= most:
        parser.error(f"DAYS must be from {fewest} to {most}, not {options.days}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    logging.getLogger("uvicorn.error").setLevel(logging.WARNING)  # Or each emulator announces itself.
    runs = product([options.part] if options.part else PARTS, [options.reading] if options.reading else READINGS)
    verdicts = [run(part, reading, options) for part, reading in runs]
    print(f"{'Passed' if all(verdicts) else 'FAILED'} with SEED={options.seed}.")
    return 0 if all(verdicts) else 1


def run(part, reading, options):
    started = time.monotonic()
    logs, unkind = options.logs and options.logs / f"{part}-{reading}", reading == "unkind"
    if part == "backfill":
        figures = backfill.run(options.days, options.seed, logs, unkind=unkind)
    else:
        figures = actions.run(logs, unkind=unkind)
    print(f"\nThe {part}, with the {reading} Dataflow, in {time.monotonic() - started:.0f} s:")
    print(f"{report.table(figures)}\n", flush=True)
    return all(figure.holds for figure in figures)


if __name__ == "__main__":
    sys.exit(main())
