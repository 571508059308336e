"""Start a DAG when a job changes state. It needs Airflow 3.1 or later."""

from dataflow_provider.events.run_jobs import jobs_for_this_run
from dataflow_provider.events.trigger import DataflowJobEventTrigger

__all__ = ["DataflowJobEventTrigger", "jobs_for_this_run"]
