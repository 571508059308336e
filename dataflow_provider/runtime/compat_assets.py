"""As `compat.py`, for assets and their watchers. Importing it fails on Airflow 2, which has no watchers."""

from datetime import datetime
from typing import Any

from dataflow_provider.runtime.compat import AIRFLOW

if AIRFLOW < (3, 0):
    raise ImportError(
        "DataflowJobEventTrigger needs Airflow 3.1 or later, as Airflow 2 has no asset watchers. Schedule a DAG with "
        "DataflowJobSensor(job_name=..., outlets=[dataset]) instead, and schedule the other DAG on that dataset."
    )

from airflow.triggers.base import BaseEventTrigger

__all__ = ["BaseEventTrigger", "events_since"]

# Since 3.4, each event starts a run by default, and none is held back.
STARTS_A_RUN_FOR_EACH_EVENT = AIRFLOW >= (3, 4)
WATCHERS_HAVE_QUEUES = AIRFLOW >= (3, 4)


def events_since(context: Any, asset: Any, since: datetime) -> list[Any]:
    """The events of one of the task's inlets. Airflow 3.1 can only read them all."""
    events = context["inlet_events"][asset]
    return [
        event
        for event in (events.after(since.isoformat()) if AIRFLOW >= (3, 2) else events)
        if event.timestamp >= since
    ]
