"""The client: one method for each API call that the provider makes, and `run_blocking` for a worker to call it."""

from __future__ import annotations

import asyncio
import functools
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, TypeVar
from urllib.parse import quote

from dataflow_provider.api.calls import LOGGING, MONITORING, STORAGE, Call, is_jobs_quota, place_path, project_path
from dataflow_provider.api.description import Description
from dataflow_provider.api.metrics import Metric, metrics_hook
from dataflow_provider.api.runtime_params import RuntimeParams
from dataflow_provider.api.time_series import Series, series_filter, series_in
from dataflow_provider.api.transport import Transport
from dataflow_provider.core import errors, importances
from dataflow_provider.core.job import Job, Place, log_filter
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import DataflowClock, format_time

T = TypeVar("T")

# These attempts take about a second. After that, a task waits without its worker.
ATTEMPTS = 4
_PAGE_SIZE = 1000
_LOG_PAGE_SIZE = 200
# `DataflowClock` can be this much behind.
_CLOCK_ERROR = timedelta(seconds=2)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class DataflowClient:
    """Async. A worker calls it through `run_blocking`."""

    transport: Transport
    attempts: int = ATTEMPTS
    # Overrides the connection's.
    request_timeout: float | None = None
    # Seconds to wait before each call, for a caller that has a budget of requests.
    pause: float = 0

    @property
    def clock(self) -> DataflowClock:
        return self.transport.clock

    def trying(self, attempts: int) -> DataflowClient:
        """This client with another number of attempts, for a caller that tries again later by itself."""
        return replace(self, attempts=attempts)

    async def launch(self, call: Call) -> Job:
        """Send a launch, and never repeat it. After a plain TransientError, the job may exist."""
        answer = await self.trying(1)._send(call)
        return _job_in(answer.get("job", {}), call)

    async def validate(self, call: Call) -> None:
        """Send a launch that has `validateOnly` set."""
        try:
            answer = await self._send(call)
        except errors.QuotaError as error:
            # The launch itself may be valid, and a deploy frees a slot when it drains the old job.
            if not is_jobs_quota(str(error)):
                raise
            return
        if answer.get("job", {}).get("id"):
            job = Job.from_api(answer["job"], call.place)
            raise errors.JobError(
                f"Dataflow was asked only to validate the launch, but answered with job {job}. "
                f"If that job runs, stop it: {job.url}"
            )

    async def get_job(self, job: Job) -> Job:
        call = _get_job(job)
        return _job_in(await self._send(call), call)

    async def get_job_json(self, job: Job) -> Json:
        """Get the job as Dataflow writes it."""
        _job_in(body := await self._send(call := _get_job(job)), call)
        return body

    async def get_runtime_params(self, job: Job) -> RuntimeParams:
        return RuntimeParams.model_validate((await self.get_job_json(job)).get("runtimeUpdatableParams", {}))

    async def update_runtime_params(self, job: Job, changes: RuntimeParams) -> None:
        query = {"updateMask": ",".join(f"runtime_updatable_params.{name}" for name in changes.fields)}
        body = {"runtimeUpdatableParams": changes.model_dump(by_alias=True, exclude_none=True)}
        action, permission = f"scale job {job.id}", "dataflow.jobs.updateContents"
        await self._send(Call(action, job.place, permission, "PUT", _job_path(job), query, body))

    async def describe_job(self, job: Job) -> Description:
        """Get the DESCRIPTION view. Empty if Dataflow refuses it, as it can for a job that failed to start."""
        query = {"view": "JOB_VIEW_DESCRIPTION"}
        call = Call(f"describe job {job.id}", job.place, "dataflow.jobs.get", "GET", _job_path(job), query)
        try:
            return Description.from_api(await self._send(call))
        except (errors.RejectedError, errors.PermissionDeniedError, errors.NotFoundError):
            return Description()

    async def request_state(self, job: Job, state: str, *, force: bool = False) -> None:
        """Ask Dataflow to cancel or drain the job. The response does not show the job's state, so it is dropped."""
        body: Json = {"requestedState": state, **({"labels": {"force_cancel_job": "true"}} if force else {})}
        await self._send(
            Call(f"stop job {job.id}", job.place, "dataflow.jobs.cancel", "PUT", _job_path(job), body=body)
        )

    async def job_pages(
        self,
        place: Place,
        filter: str = "ALL",
        *,
        name: str | None = None,
        created_since: datetime | None = None,
        page_size: int = _PAGE_SIZE,
    ) -> AsyncIterator[list[Job]]:
        """List jobs, a page at a time. Listed jobs have no labels, and a queued one may be missing."""
        query = _query(filter=filter, name=name, pageSize=page_size, **{"createTimeRange.startTime": created_since})
        call = Call("list jobs", place, "dataflow.jobs.list", "GET", f"{place_path(place)}/jobs", query)
        async for page in self._pages(call):
            jobs = [_job_in(body, call) for body in page.get("jobs", [])]
            # Whether Dataflow's own match is exact is not documented.
            yield [job for job in jobs if name in (None, job.name)]

    async def list_jobs(self, place: Place, filter: str) -> list[Job]:
        return list({job.id: job async for page in self.job_pages(place, filter) for job in page}.values())

    async def list_active_jobs_of_project(self, place: Place) -> list[Job]:
        """List the active jobs of every region."""
        path, query = f"{project_path(place)}/jobs:aggregated", _query(filter="ACTIVE", pageSize=_PAGE_SIZE)
        pages = self._pages(Call("list all regions' jobs", place, "dataflow.jobs.list", "GET", path, query))
        return [Job.from_api(body, place) async for page in pages for body in page.get("jobs", [])]

    async def get_metrics(
        self, job: Job, since: datetime | None = None, keep: Callable[[Metric], bool] = lambda _: True
    ) -> tuple[list[Metric], str]:
        """The job's metrics, each once, and the time that they are of. A job can have hundreds of thousands."""
        answer = await self._send(_get_metrics(job, since)._replace(object_hook=metrics_hook(keep)))
        return answer.get("metrics", []), answer.get("metricTime", "")

    async def get_metrics_json(self, job: Job) -> list[Json]:
        """The job's metrics as Dataflow writes them, the tentative ones too."""
        return list((await self._send(_get_metrics(job, None))).get("metrics", []))

    def message_pages(
        self,
        job: Job,
        importance: str | None = importances.ERROR,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> AsyncIterator[Json]:
        """List the job's messages, oldest first."""
        action, path = f"read the messages of job {job.id}", f"{_job_path(job)}/messages"
        query = _query(minimumImportance=importance, startTime=since, endTime=until, pageSize=_PAGE_SIZE)
        return self._pages(Call(action, job.place, "dataflow.messages.list", "GET", path, query))

    async def time_series(self, job: Job, metric: str, since: datetime) -> list[Series]:
        """Read one of the job's gauges from Cloud Monitoring."""
        interval = {
            "interval.startTime": since - _CLOCK_ERROR,
            "interval.endTime": max(since, self.clock.now()) + _CLOCK_ERROR,
        }
        path = f"/v3/projects/{quote(job.project_id, safe='')}/timeSeries"
        query = _query(filter=series_filter(job, metric), view="FULL", **interval)
        action = f"read the {metric} of job {job.id} from Cloud Monitoring"
        call = Call(action, job.place, "monitoring.timeSeries.list", "GET", path, query, service=MONITORING)
        return series_in([page async for page in self._pages(call)])

    async def log_page(self, job: Job, *, errors_only: bool, log: str, token: str, since: datetime | None) -> Json:
        """Read from Cloud Logging, newest first. `log` names one of the job's logs, or is empty for all."""
        body = {
            "resourceNames": [f"projects/{job.project_id}"],
            "filter": log_filter(job, errors_only=errors_only, log=log, since=since),
            "orderBy": "timestamp desc",
            "pageSize": _LOG_PAGE_SIZE,
            **({"pageToken": token} if token else {}),
        }
        action = f"read the logs of job {job.id}"
        return await self._send(
            Call(action, job.place, "logging.logEntries.list", "POST", "/v2/entries:list", body=body, service=LOGGING)
        )

    async def get_object(self, place: Place, path: str) -> Json:
        """What Cloud Storage says of a file. `place` is only for errors."""
        return await self._send(_get_object(place, path))

    async def read_object(self, place: Place, path: str, *, at_most: int) -> bytes:
        if (size := int((await self.get_object(place, path)).get("size", 0))) > at_most:
            raise errors.InvalidInputError(f"{path} has {size:,} bytes, and the limit is {at_most:,}. Check the path.")
        return bytes((await self._send(_get_object(place, path)._replace(query={"alt": "media"})))["content"])

    async def object_pages(self, place: Place, prefix: str) -> AsyncIterator[list[str]]:
        """List the `gs://` paths that start with `prefix`."""
        bucket, name = _bucket_and_name(prefix)
        url, query = f"/storage/v1/b/{bucket}/o", {"prefix": name}
        call = Call(f"list {prefix}", place, "storage.objects.list", "GET", url, query, service=STORAGE)
        async for page in self._pages(call):
            yield [prefix.removesuffix(name) + item["name"] for item in page.get("items", [])]

    async def _send(self, call: Call) -> Json:
        if self.pause:
            await asyncio.sleep(self.pause)
        return await self.transport.send(call, attempts=self.attempts, timeout=self.request_timeout)

    async def _pages(self, call: Call) -> AsyncIterator[Json]:
        """Yield each page until one has no token. An empty page need not be the last."""
        while True:
            page = await self._send(call)
            yield page
            if not (token := page.get("nextPageToken")):
                return
            call = call.with_page(token)


def _get_job(job: Job) -> Call:
    # The default view: JOB_VIEW_ALL is huge, and is refused for a job that failed to start.
    return Call(f"get job {job.id}", job.place, "dataflow.jobs.get", "GET", _job_path(job))


def _get_object(place: Place, path: str) -> Call:
    bucket, name = _bucket_and_name(path)
    url = f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}"
    return Call(f"read {path}", place, "storage.objects.get", "GET", url, service=STORAGE)


def _get_metrics(job: Job, since: datetime | None) -> Call:
    action, path = f"read the metrics of job {job.id}", f"{_job_path(job)}/metrics"
    return Call(action, job.place, "dataflow.metrics.get", "GET", path, _query(startTime=since))


def _job_in(body: Json, call: Call) -> Job:
    if not body.get("id"):
        raise errors.TransientError(call.problem("the answer held no job."))
    job = Job.from_api(body, call.place)
    if job.location != call.place.region:
        raise errors.WrongRegionError(
            f"Job {job} is in {job.location}, not in {call.place.region} as asked: Dataflow serves a region that it "
            f"does not know as us-central1. Correct the region. The job was not stopped: {job.url}"
        )
    return job


def _query(**given: object) -> Json:
    return {
        name: format_time(value) if isinstance(value, datetime) else value
        for name, value in given.items()
        if value is not None
    }


def _bucket_and_name(path: str) -> tuple[str, str]:
    bucket, _, name = path.removeprefix("gs://").partition("/")
    return quote(bucket, safe=""), name


def _job_path(job: Job) -> str:
    return f"{place_path(job.place)}/jobs/{quote(job.id, safe='')}"


@functools.cache
def _loop_of(process_id: int) -> asyncio.AbstractEventLoop:
    """An event loop in a thread. Each process needs one, since a fork does not copy the thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="dataflow-client", daemon=True).start()
    return loop


def run_in_background(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, _loop_of(os.getpid()))


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end. Unlike `asyncio.run`, this works in a signal handler such as `on_kill`."""
    future = run_in_background(coroutine)
    try:
        return future.result()
    finally:
        future.cancel()
