"""The service's state, and the calls that change it. Callers hold the clock's lock."""

from collections import deque
from datetime import datetime, timedelta
from pathlib import Path

from dataflow_provider.emulator import errors
from dataflow_provider.emulator.auth import Accounts
from dataflow_provider.emulator.bigquery import Table
from dataflow_provider.emulator.buckets import Buckets
from dataflow_provider.emulator.channel import Channel
from dataflow_provider.emulator.clock import Clock
from dataflow_provider.emulator.errors import Refusal, precondition, traced
from dataflow_provider.emulator.job import (
    CANCELLED,
    CANCELLING,
    DONE,
    DRAINED,
    DRAINING,
    FAILED,
    PENDING,
    QUEUED,
    RUNNING,
    UPDATED,
    Job,
)
from dataflow_provider.emulator.launch import NOT_CREATED, Launch
from dataflow_provider.emulator.process import PipelineProcess
from dataflow_provider.emulator.pubsub import PubSub
from dataflow_provider.emulator.regions import serving_region
from dataflow_provider.emulator.registry import Registry
from dataflow_provider.emulator.script import MOMENT, Message, Pipeline, Script, Step, Stop, starting
from dataflow_provider.emulator.settings import Settings
from dataflow_provider.emulator.templates import Templates

NOT_MODIFIED = "Workflow modification failed."
_FORCE_CANCEL_AFTER = timedelta(minutes=30)
_ENDINGS: dict[str | None, tuple[str, str]] = {
    DONE: ("SUCCESS", "succeeded"),
    FAILED: ("FAILED", "failed"),
    CANCELLED: ("CANCELLED", "cancelled"),
    DRAINED: ("DRAINED", "was drained"),
    UPDATED: ("UPDATED", "was updated"),
}


class Service:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.root = root
        self.settings = settings
        self.clock = Clock(settings)
        self.jobs = Registry()
        self.templates = Templates(root)
        self.buckets = Buckets(root)
        self.pubsub = PubSub()
        self.tables: dict[str, Table] = {}
        # Set once the emulator has a port.
        self.url = ""
        self.accounts = Accounts(settings, self.clock)
        self.processes: list[PipelineProcess] = []
        self._recent_launches: deque[datetime] = deque()

    def find(self, project: str, region: str, job_id: str) -> Job | None:
        job = self.jobs.by_id.get(job_id)
        return job if job and (job.project, job.region) == (project, serving_region(region)) else None

    def get(self, project: str, region: str, job_id: str) -> Job:
        if job := self.find(project, region, job_id):
            return job
        raise errors.job_not_found(job_id)

    def launch(self, project: str, region: str, launch: Launch) -> Job | None:
        """The new job, or None if the launch is only validated."""
        region = serving_region(region)
        self._check_rate(project)
        launch.check()
        behaviour = self.templates.next(launch.template, launch.kind)
        launch.check_parameters(behaviour)
        old = self._job_to_replace(project, region, launch)
        if launch.validate_only:
            return None
        no_room = "" if old else self._check_quota(project, launch)
        if no_room:
            steps = [Step(QUEUED, seconds=MOMENT), Step(FAILED)]
            behaviour = Script(steps, errors=[f"Workflow failed. Causes: {no_room}"])
        elif old and not behaviour.compatible:
            error = f"Workflow failed. Causes: The new job is not compatible with {old.id}."
            error += " The original job has not been aborted."
            behaviour = Script([*starting(), FAILED], streaming=True, errors=[error], error_delay=behaviour.error_delay)
        elif lacking := [each for each in launch.machines if each in behaviour.out_of_stock]:
            error = "Startup of the worker pool in its zone failed to bring up any of the desired 1 workers. "
            error += f"ZONE_RESOURCE_POOL_EXHAUSTED: Instance creation failed: there is no capacity for {lacking[0]}."
            behaviour = Script.fails(error, streaming=behaviour.streaming, workers_after=None)
        if not no_room:
            self.templates.count_launch(launch.template)
        job = Job(
            name=launch.name,
            project=project,
            region=region,
            created=self.clock.now,
            kind=launch.kind,
            template=launch.template,
            parameters=launch.parameters,
            environment=launch.environment,
            labels={**behaviour.labels, **launch.labels},
            transform_name_mapping=launch.transform_name_mapping,
            replaces=old,
            behaviour=behaviour,
            over_quota=bool(no_room),
            clock=self.clock,
        )
        self.jobs.add(job)
        if isinstance(behaviour, Pipeline):
            job.start([Step(QUEUED if launch.kind == "flex" else PENDING)], job.created)
            replaced = next((each.channel for each in self.processes if each.job is old), None)
            channel = Channel(job, self.pubsub, self.tables, replaced)
            for each in self.processes:
                each.channel.newer.append(channel)
            self.processes.append(PipelineProcess(job, behaviour, self.root, self.url, channel))
        else:
            job.start(behaviour.steps, job.created)
        return job

    def stop(self, project: str, region: str, job_id: str, requested: str | None, *, force: bool = False) -> None:
        if not (job := self.find(project, region, job_id)):
            raise errors.cannot_stop_unknown(project)
        if requested == CANCELLED:
            self._cancel(job, force=force)
        elif requested in (DRAINED, DRAINING):
            self._drain(job)
        else:
            raise Refusal(400, f"The emulator only cancels and drains. It cannot request {requested!r}.")

    def _cancel(self, job: Job, *, force: bool) -> None:
        if not job.active:
            never_started = job.state == FAILED and not job.has_run
            name, verb = ("NOT_STARTED", "failed to start") if never_started else _ENDINGS[job.state]
            raise precondition(
                NOT_MODIFIED,
                f"Cannot perform operation 'cancel' on Job: {job.id}. "
                f"Job has terminated in state {name}: Workflow job: {job.id} {verb}.",
            )
        if job.state == PENDING or (job.state == QUEUED and not self.settings.cancel_queued_jobs):
            raise _not_ready(job, "cancel")
        if force:
            is_due = job.state == CANCELLING and self.clock.now - job.changes[-1].time >= _FORCE_CANCEL_AFTER
            if not is_due and self.settings.refuse_early_force_cancel:
                raise precondition(NOT_MODIFIED, f"Job {job.id} has not been cancelling for 30 minutes.")
            job.set_state(CANCELLED)
        elif job.state != CANCELLING:
            _wind_down(job, "Cancel", CANCELLING, CANCELLED, job.behaviour.cancel)

    def _drain(self, job: Job) -> None:
        if not job.streaming:
            text = f"Job {job.id} is not a streaming workflow. Only streaming workflows can be drained."
            raise Refusal(400, traced(text))
        if not job.active:
            text = f"Cannot perform operation 'drain' on Job: {job.id}. Job has terminated."
            raise precondition(NOT_MODIFIED, text)
        if job.state == RUNNING:
            _wind_down(job, "Drain", DRAINING, DRAINED, job.behaviour.drain)
        elif job.state == CANCELLING:
            text = f"Operation drain not allowed for job {job.id}. Job is being cancelled."
            raise precondition(NOT_MODIFIED, text)
        elif job.state != DRAINING:
            raise _not_ready(job, "drain")

    def _job_to_replace(self, project: str, region: str, launch: Launch) -> Job | None:
        namesakes = self.jobs.by_name.get(launch.name, [])
        holders = [job for job in namesakes if (job.project, job.region) == (project, region) and job.active]
        if not launch.update:
            if holders and (not launch.validate_only or self.settings.validation_conflicts):
                raise launch.name_taken()
            return None
        if len(holders) > 1:
            raise launch.name_taken()
        if not holders:
            raise precondition(NOT_CREATED, f"Could not find an active job named {launch.name} to update.")
        if not holders[0].streaming or holders[0].state not in (RUNNING, DRAINING):
            raise precondition(NOT_CREATED, f"Job {holders[0].id} is not a running streaming job.")
        return holders[0]

    def _check_rate(self, project: str) -> None:
        recent, limit = self._recent_launches, self.settings.launches_per_minute
        while recent and recent[0] <= self.clock.now - timedelta(minutes=1):
            recent.popleft()
        if limit is not None and len(recent) >= limit:
            raise errors.rate_limited(project, "Job creation requests")
        recent.append(self.clock.now)

    def _check_quota(self, project: str, launch: Launch) -> str:
        """Refuse a launch that is over the quota, or return the error with which its job will fail."""
        settings = self.settings
        if settings.max_active_jobs is None or (count := self.jobs.count_active(project)) < settings.max_active_jobs:
            return ""
        text = "Dataflow quota error"
        if settings.name_quota:
            text += f" for jobs-per-project quota. Project {project} is running {count} jobs."
        if settings.quota_fails_job and launch.kind == "flex":
            return text
        if settings.quota_status == 400:
            raise precondition(NOT_CREATED, text)
        raise Refusal(settings.quota_status, traced(NOT_CREATED, text))


def _not_ready(job: Job, operation: str) -> Refusal:
    return precondition(
        NOT_MODIFIED,
        f"Operation {operation} not allowed for job {job.id}. "
        f"Job is not yet ready for {operation}ing. Please retry in a few minutes.",
    )


def _wind_down(job: Job, operation: str, passing: str, end: str, stop: Stop) -> None:
    note = Message(f"{operation} request is committed for workflow job: {job.id}.")
    job.play([Step(passing, seconds=stop.seconds, polls=stop.polls, messages=[note]), Step(stop.ends or end)])
