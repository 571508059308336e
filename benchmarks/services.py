"""A Dataflow for each side, on loopback and behind TLS. Both run in the process that takes no measurements."""

import json
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta

import grpc
from google.cloud import dataflow_v1beta3 as api

from dataflow_provider.core.job import Job, Place
from dataflow_provider.core.times import now
from dataflow_provider.emulator import Emulator, wire
from dataflow_provider.runtime.stored import Progress
from dataflow_provider.waiting.conditions import Reaches
from dataflow_provider.waiting.loop import Wait
from tests.support.tls import HOST, tls_in_front_of

POLL = 10
PLACE = Place(Emulator.project_id, Emulator.region)


@dataclass
class Service:
    environment: dict
    # The stored arguments of one trigger for each job.
    triggers: list
    request_times: list
    jobs: list


@asynccontextmanager
async def ours(folder, waits):
    """The emulator."""
    with Emulator(folder, page_size=100, require_token=True, record_answers=False) as dataflow:
        jobs = [dataflow.add_job(f"job-{number}") for number in range(waits)]
        async with await tls_in_front_of(int(dataflow.url.rpartition(":")[2]), folder) as front:
            endpoint = f"https://{HOST}:{front.sockets[0].getsockname()[1]}"
            connection = dataflow.connection(endpoint=endpoint, keyfile_dict=dataflow.service_account_key())
            environment = {"AIRFLOW_CONN_DATAFLOW_DEFAULT": connection, "SSL_CERT_FILE": str(folder / "cert.pem")}
            service = Service(environment, [_our_arguments(job) for job in jobs], [], jobs)
            yield service
            service.request_times += [request.time.timestamp() for request in dataflow.requests]


@asynccontextmanager
async def theirs(folder, waits):
    """The Google provider's trigger speaks gRPC, and only ever calls Get Job."""
    times = []

    async def get_job(request, context):
        times.append(time.time())
        return api.Job(id=request.job_id, name=request.job_id, current_state=api.JobState.JOB_STATE_RUNNING)

    handler = grpc.unary_unary_rpc_method_handler(get_job, api.GetJobRequest.deserialize, api.Job.serialize)
    calls = grpc.method_handlers_generic_handler("google.dataflow.v1beta3.JobsV1Beta3", {"GetJob": handler})
    server = grpc.aio.server(handlers=[calls])
    pair = ((folder / "key.pem").read_bytes(), (folder / "cert.pem").read_bytes())
    port = server.add_secure_port(f"{HOST}:0", grpc.ssl_server_credentials([pair]))
    connection = {"conn_type": "google_cloud_platform", "extra": {"is_anonymous": True, "project": PLACE.project_id}}
    environment = {
        "AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT": json.dumps(connection),
        "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(folder / "cert.pem"),
        "STAND_IN": f"{HOST}:{port}",
        "no_grpc_proxy": HOST,
    }
    shared = {"expected_statuses": ["JOB_STATE_DONE"], "project_id": PLACE.project_id, "poll_sleep": POLL}
    await server.start()
    try:
        yield Service(environment, [{"job_id": f"job-{number}", **shared} for number in range(waits)], times, [])
    finally:
        await server.stop(None)


def _our_arguments(emulated):
    """What a `DataflowJobSensor` with default settings stores after its first look."""
    job = Job.from_api(wire.summary(emulated), PLACE)
    wait = Wait(
        condition=Reaches(until=()),
        project_id=PLACE.project_id,
        region=PLACE.region,
        job=job,
        poll_interval=timedelta(seconds=POLL),
        # Due already, as after a triggerer's restart.
        not_before=now(),
        deadline=now() + timedelta(days=7),
    )
    progress = Progress(started=now(), job=job, pending=f"{job.id} {wait.condition.model_dump_json()}")
    return {
        "conn_id": "dataflow_default",
        "request_timeout": None,
        "wait": wait.to_json(),
        "progress": progress.to_json(),
        "cancel_on_kill": False,
    }
