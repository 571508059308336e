"""The link from a task to its job."""

from typing import Any

from airflow.providers.common.compat.sdk import BaseOperatorLink, XCom

from dataflow_provider.core.job import Job
from dataflow_provider.runtime.xcoms import JOB_KEY


class DataflowJobLink(BaseOperatorLink):
    """Opens the task's job in the Google Cloud console."""

    name = "Dataflow job"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        stored = XCom.get_value(key=JOB_KEY, ti_key=ti_key)
        return Job.model_validate(stored["job"]).url if stored else ""
