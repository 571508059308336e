"""300 launches against a quota of 25, on a simulated clock. The Google provider has no queue: its tasks fail."""

import os
from contextlib import contextmanager
from unittest import mock

from benchmarks.table import COUNT, RATIO, SECONDS, Row
from dataflow_provider.emulator import Emulator
from tests.support.backfill import Backfill, deploy_in_the_middle
from tests.support.simulation import TRIGGERER_LOOP, WORKER_START, stopped_clock

LAUNCHES = 300


def rows(folder):
    for minutes in (5, 20):
        with _project(folder) as dataflow:
            figures = Backfill(dataflow, LAUNCHES, minutes).run()
        jobs = f"{minutes}-minute jobs"
        yield Row(f"Total time against the ideal, {jobs}", "{:.3f}", figures.time_against_ideal, None, 1.05)
        yield Row(f"Launch requests a job, {jobs}", RATIO, figures.launch_requests_a_job, None, 2.2)
        yield Row(f"Worker starts a job, {jobs}", RATIO, figures.worker_starts_a_job, None, 3.3)
        yield Row(f"Start order against date order, {jobs}", "{:.3f}", figures.order, None, 0.95, is_at_least=True)
        yield Row(f"Most launches woken in a minute, {jobs}", COUNT, figures.most_launches_a_minute, None, 60)

    with _project(folder) as dataflow:
        seconds = deploy_in_the_middle(dataflow, LAUNCHES, 20, after=7000)
    limit = 10 + TRIGGERER_LOOP + WORKER_START[1]
    yield Row(
        "From the next job's end to a drained deploy's launch", SECONDS, seconds, None, limit, "a poll and a start"
    )


@contextmanager
def _project(folder):
    with (
        stopped_clock(),
        Emulator(folder, record_answers=False) as dataflow,
        mock.patch.dict(os.environ, AIRFLOW_CONN_DATAFLOW_DEFAULT=dataflow.connection()),
    ):
        yield dataflow
