"""Find the job of a task that the Google provider or the Beam provider has run, from what they leave in XCom."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from dataflow_provider.core import values
from dataflow_provider.core.job import Job
from dataflow_provider.core.record import Json
from dataflow_provider.runtime import compat
from dataflow_provider.runtime.xcoms import GOOGLE_LINK_KEY

_URL = r"/dataflow/jobs/(?P<region>[^/]+)/(?P<job_id>[\w-]+)\?project=(?P<project_id>[^&]*)"


def job_in_link(stored: object) -> Job | None:
    """The job in the GOOGLE_LINK_KEY XCom. Its project is empty if the task left that to the connection."""
    if not isinstance(stored, Mapping):
        stored = found.groupdict() if (found := re.search(_URL, str(stored))) else {}
    job_id, project, region = (str(stored.get(key) or "None") for key in ("job_id", "project_id", "region"))
    return None if job_id == "None" else Job(id=job_id, project_id=project.removesuffix("None"), location=region)


def job_xcom_of(task: Any, read_xcom: Callable[[str], Any]) -> Json | None:
    """What one of our tasks would have in its JOB_KEY XCom."""
    links = compat.class_of(task).operator_extra_links
    if not any(getattr(link, "key", "") == GOOGLE_LINK_KEY for link in links):
        return None
    settings = getattr(task, "dataflow_config", None) or task
    job = job_in_link(read_xcom(GOOGLE_LINK_KEY))
    if job is None and settings is not task and hasattr(settings, "location"):
        # A Beam operator has no link until its subprocess has ended well.
        address = {
            "job_id": read_xcom("dataflow_job_id"),
            "project_id": settings.project_id,
            "region": settings.location,
        }
        job = job_in_link(address)
    if job is None:
        return None
    chain = values.impersonation_chain(getattr(settings, "impersonation_chain", None))
    conn_id = getattr(settings, "gcp_conn_id", None) or getattr(task, "gcp_conn_id", "google_cloud_default")
    return {"connId": conn_id, "impersonationChain": list(chain), "job": job.to_json()}
