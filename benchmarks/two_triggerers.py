"""A backfill of 40 days against a quota of 5, on Celery workers and two triggerers. It has no faults."""

import sys
from datetime import timedelta

from benchmarks.table import COUNT, RATIO, Row
from dataflow_provider.emulator import Emulator, Script
from tests.chaos import backfill, record
from tests.chaos.celery_stack import celery_stack

# Eight weeks of weekdays.
FIRST_DAY, LAST_DAY, LAUNCHES = "2024-01-01", "2024-02-23", 40
QUOTA, JOB_SECONDS = 5, 15


def rows(folder):
    with Emulator(folder, max_active_jobs=QUOTA, launches_per_minute=None) as dataflow:
        dataflow.add_template("gs://shop/templates/report.json", Script.succeeds(seconds=JOB_SECONDS))
        with celery_stack(backfill.DAGS, {"AIRFLOW_CONN_DATAFLOW_DEFAULT": dataflow.connection()}) as stack:
            stack.wait_for(lambda: "weekdays" in stack.api.dag_ids(), "the DAG to be parsed")
            stack.backfill("weekdays", FIRST_DAY, LAST_DAY, LAUNCHES)
            stack.wait_for(lambda: len(stack.tasks(state="success")) == LAUNCHES, "the backfill", timeout=900, every=5)
            print(work := stack.work_done(), file=sys.stderr)
        jobs = dataflow.jobs
        assert len(jobs) == LAUNCHES and all(work.values())
        total = max(job.history[-1].time for job in jobs) - jobs[0].created
        yield Row("Total time against the ideal", RATIO, total / timedelta(seconds=LAUNCHES / QUOTA * JOB_SECONDS))
        yield Row("Launch requests a job", RATIO, len(dataflow.calls("launch")) / LAUNCHES)
        yield Row("All requests", COUNT, len(dataflow.requests))
        yield Row("Start order against date order", RATIO, record.order_of(jobs))
