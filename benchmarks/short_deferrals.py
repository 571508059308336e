"""Ten runs of `small_quota` at a 1 s poll, two at a time. Airflow fails a task that resumes too soon."""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.scheduler import airflow_with
from benchmarks.small_quota import LAUNCHES, run_once
from benchmarks.table import COUNT, Row


def rows(folder):
    with airflow_with("ours", LAUNCHES, {}) as stack, ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda number: run_once(stack, folder, f"run_{number}", poll_interval=1), range(10)))
    yield Row("Tasks lost in ten runs of 24 at a 1 s poll", COUNT, sum(lost for _, lost in runs), None, 0)
