"""The jobs and the stored triggers of each case of `waiting`. Each function returns a class name and its arguments."""

import json
from datetime import timedelta

from google.cloud import dataflow_v1beta3 as api

from dataflow_provider.emulator import Emulator, Script
from dataflow_provider.sensors import DataflowJobSensor, DataflowMetricSensor
from tests.support.drive import Task

POLL = 10
_THEIRS = {"project_id": Emulator.project_id, "poll_sleep": POLL}


def for_jobs(service, side, count):
    jobs = [service.dataflow.add_job(f"job-{number}") for number in range(count)]
    if side == "theirs":
        shared = {"expected_statuses": ["JOB_STATE_DONE"], **_THEIRS}
        return "DataflowJobStatusTrigger", [{"job_id": job.id, **shared} for job in jobs]
    stored = json.dumps(_stored(DataflowJobSensor, job_id=jobs[0].id))
    each = (stored.replace(jobs[0].id, job.id).replace(f'"{jobs[0].name}"', f'"{job.name}"') for job in jobs)
    return "DataflowTrigger", list(map(json.loads, each))


def for_names(service, side, count):
    return "DataflowTrigger", [_stored(DataflowJobSensor, job_name=f"load-{number}") for number in range(count)]


def for_metrics(service, side, count):
    """One wait, on a job with `count` entries: each metric is there as committed and as tentative."""
    job = service.dataflow.add_job("stream", script=Script.holds("RUNNING", streaming=True))
    if side == "ours":
        stored = _stored(DataflowMetricSensor, job_id=job.id, metric="count_7", step="s7", at_least=10**9)
        for number in range(count // 2):
            job.set_metric(f"count_{number % 1000}", number, step=f"s{number}")
        return "DataflowTrigger", [stored]
    metrics = api.JobMetrics.pb()()
    for number in range(count):
        entry = metrics.metrics.add(name={"origin": "user", "name": f"count_{number // 2 % 1000}"})
        entry.name.context.update(step=f"s{number // 2}", namespace="__main__", tentative=str(number % 2))
        entry.scalar.number_value = number
    service.grpc_metrics = metrics.SerializeToString()
    return "DataflowJobMetricsTrigger", [{"job_id": job.id, "fail_on_terminal_state": True, **_THEIRS}]


def _stored(sensor, **arguments):
    """What the sensor stores with default settings. It is due already, as after a triggerer's restart."""
    stored = Task(sensor, poll_interval=timedelta(seconds=POLL), **arguments).start().triggers[-1]
    stored["wait"]["notBefore"] = stored["progress"]["started"]
    return stored
