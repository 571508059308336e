"""What a task costs in a project with 20,000 ended jobs, when a call takes 200 ms."""

import asyncio
import os
import time
from datetime import timedelta
from unittest import mock

from airflow.providers.google.cloud.operators.dataflow import DataflowStopJobOperator as GooglesStop

from benchmarks import google_provider, services
from benchmarks.table import COUNT, SECONDS, Row
from dataflow_provider.operators import DataflowGetJobOperator, DataflowListJobsOperator, DataflowStopJobOperator
from dataflow_provider.sensors import DataflowJobSensor
from tests.support.drive import Task
from tests.support.history import add_history, retry_with_no_state

# Seconds on a worker that still count as not holding it.
HELD = 3


def rows(folder):
    async def measure():
        async with services.dataflow_on_loopback(folder) as service:
            add_history(service.dataflow, 20_000)
            service.dataflow.delay("*", 0.2, times=None)
            with mock.patch.dict(os.environ, service.environment, REST_ENDPOINT=f"{service.dataflow.url}/"):
                return await asyncio.to_thread(list, _rows(service.dataflow))

    return asyncio.run(measure())


def _rows(dataflow):
    by_name = {"job_name": "sales", "ended_after": dataflow.now - timedelta(days=1)}
    google_provider.use_endpoint("REST_ENDPOINT")
    GooglesStop(task_id="stop", job_name_prefix="sales", location=dataflow.region).execute({})
    theirs = _requests(dataflow)

    for noun, task, other in (
        ("get", Task(DataflowGetJobOperator, **by_name), None),
        ("stop", Task(DataflowStopJobOperator, requested_state="CANCELLED", **by_name), theirs),
        ("sensor", Task(DataflowJobSensor, **by_name), None),
    ):
        yield Row(f"Requests, a {noun} by a name with 2,858 ended namesakes", COUNT, _run(dataflow, task)[0], other, 4)

    requests, held = _run(dataflow, retry_with_no_state(dataflow, days=7, job_name="sales-2026-01-31"))
    yield Row("Requests, a retry with no state in a run 7 days old", COUNT, requests, None, 467)
    yield Row("Longest time on a worker, that retry", SECONDS, held, None, HELD)
    _, held = _run(dataflow, Task(DataflowListJobsOperator, name_filter="no such"))
    yield Row("Longest time on a worker, a list through the whole history", SECONDS, held, None, HELD)


def _run(dataflow, task):
    """The task's requests, and the seconds of its longest leg on a worker."""
    began = time.perf_counter()
    task.start()
    legs = [time.perf_counter() - began]
    while not task.this_try.is_over:
        event, began = task.fire(), time.perf_counter()
        task.resume(event)
        legs.append(time.perf_counter() - began)
    assert task.this_try.value
    return _requests(dataflow), max(legs)


def _requests(dataflow):
    count = sum(request.call != "token" for request in dataflow.requests)
    dataflow.requests.clear()
    return count
