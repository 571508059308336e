"""The link from a task to its job, and the XComs that say which job that is."""

from __future__ import annotations

from typing import Any

from airflow.providers.common.compat.sdk import BaseOperatorLink, XCom

from dataflow_provider.core.jobs import Job

# The task's job, and how to reach it, from the moment that the task knows it: see docs/stored-formats.md.
JOB_KEY = "dataflow_job"
# The Failure of a task that failed by its own hand.
FAILURE_KEY = "dataflow_failure"
# What to tell a person while a deploy has no job that serves, or "".
OUTAGE_KEY = "dataflow_outage"


class DataflowJobLink(BaseOperatorLink):
    """Opens the task's job in the Google Cloud console."""

    name = "Dataflow job"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        stored = XCom.get_value(key=JOB_KEY, ti_key=ti_key)
        return Job.model_validate(stored["job"]).url if stored else ""
