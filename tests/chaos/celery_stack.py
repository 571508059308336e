"""Airflow as large teams deploy it: PostgreSQL, Redis, Celery workers that share no folder, and two triggerers."""

import re
from collections import Counter
from contextlib import contextmanager

from dataflow_provider.demo.stack import COMPONENTS, AirflowStack
from tests.chaos.servers import postgres, redis


@contextmanager
def celery_stack(dags_folder, env):
    with postgres() as database_url, redis() as broker_url:
        settings = {
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__CORE__PARALLELISM": "32",
            "AIRFLOW__CELERY__BROKER_URL": broker_url,
            "AIRFLOW__CELERY__RESULT_BACKEND": broker_url,
            "AIRFLOW__CELERY__SYNC_PARALLELISM": "1",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "1",
            # In a container, the tests are root.
            "C_FORCE_ROOT": "1",
        }
        with CeleryStack(dags_folder, database_url=database_url, env=settings | env) as stack:
            yield stack


class CeleryStack(AirflowStack):
    workers, triggerers = ("worker-1", "worker-2"), ("triggerer-1", "triggerer-2")
    components = (
        {name: command for name, command in COMPONENTS.items() if name != "triggerer"}
        | dict.fromkeys(triggerers, COMPONENTS["triggerer"])
        | {
            name: f"celery worker --skip-serve-logs --concurrency 3 --celery-hostname {name}@localhost"
            for name in workers
        }
    )

    def environment_of(self, name):
        """Each worker and triggerer has its own home, as on a machine of its own."""
        shared = super().environment_of(name)
        if name not in (*self.workers, *self.triggerers):
            return shared
        (home := self.home / name).mkdir(exist_ok=True)
        return shared | dict.fromkeys(["HOME", "AIRFLOW_HOME", "TMPDIR", "XDG_CACHE_HOME"], str(home))

    def backfill(self, dag_id, first_day, last_day, runs_at_once):
        dates = f"--from-date={first_day}", f"--to-date={last_day}"
        self.run("backfill", "create", f"--dag-id={dag_id}", *dates, f"--max-active-runs={runs_at_once}")

    def tasks(self, **which):
        """Up to a hundred task instances, of any DAG."""
        return self.api.call("GET", "/dags/~/dagRuns/~/taskInstances", limit=100, **which)["task_instances"]

    def work_done(self):
        """For each worker and triggerer, how many DAG runs it has had a part in, going by its own logs."""
        logs = self.home.glob("*/logs/dag_id=*/run_id=*")
        found = Counter(re.search(r"([^/]+)/logs/dag_id=", str(path))[1] for path in logs)
        return {name: found[name] for name in (*self.workers, *self.triggerers)}
