"""Put a task's job in the events of its outlets."""

from typing import Any

from airflow.providers.common.compat.sdk import Asset

from dataflow_provider.core.job import Job

_EXTRA_KEYS = ("jobId", "jobName", "currentState", "jobUrl")


def add_job_to_outlets(context: Any, job: Job) -> None:
    """What the DAG's author has put in an event's extra is kept."""
    result = job.result()
    for asset in context["ti"].task.outlets:
        if isinstance(asset, Asset):
            event = context["outlet_events"][asset]
            event.extra = {key: result[key] for key in _EXTRA_KEYS} | event.extra
