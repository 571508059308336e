"""A job's lines in Cloud Logging."""

from __future__ import annotations

import json
from datetime import timedelta
from urllib.parse import quote

from dataflow_provider.core.jobs import CONSOLE, Job
from dataflow_provider.core.times import format_time


def log_filter(job: Job) -> str:
    terms = ['resource.type="dataflow_step"', f"resource.labels.job_id={json.dumps(job.id)}"]
    if job.create_time:
        # Without a time, Logging searches only the last hour or day.
        terms.append(f'timestamp>="{format_time(job.created - timedelta(minutes=1))}"')
    return " AND ".join(terms)


def logs_url(job: Job) -> str:
    return f"{CONSOLE}/logs/query;query={quote(log_filter(job), safe='')}?project={quote(job.project_id, safe='')}"
