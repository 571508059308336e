"""The link from a task to its job, and the XComs that say which job that is."""

from __future__ import annotations

from typing import Any

from airflow.providers.common.compat.sdk import BaseOperatorLink, XCom

from dataflow_provider.core.jobs import Job

# {"connId": ..., "job": ...}, from the moment the task knows its job.
JOB_KEY = "dataflow_job"
# The Failure of a task that failed by its own hand.
FAILURE_KEY = "dataflow_failure"


class DataflowJobLink(BaseOperatorLink):
    """Opens the task's job in the Google Cloud console."""

    name = "Dataflow job"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        stored = XCom.get_value(key=JOB_KEY, ti_key=ti_key)
        return Job.model_validate(stored["job"]).url if stored else ""
