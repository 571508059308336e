"""A backfill that is bigger than the quota, on a simulated clock. The tests and `make bench` both run it."""

import asyncio
import statistics
from bisect import bisect_left
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from dataflow_provider.emulator import Script, Step, Stop
from dataflow_provider.operators import DataflowDeployStreamingJobOperator, DataflowLaunchFlexTemplateOperator
from tests.support.drive import Task
from tests.support.simulation import simulate

TEMPLATE, STREAM = "gs://shop/sales.json", "gs://shop/clicks.json"
FIRST_DAY = datetime(2026, 1, 1, tzinfo=timezone.utc)


class Figures(NamedTuple):
    # From the first launch to the end of the last job, against full slots all the time.
    time_against_ideal: float
    launch_requests_a_job: float
    worker_starts_a_job: float
    # Spearman's correlation of the order of the jobs' starts with that of their dates.
    order: float
    # Leaving out each task's first attempt, which the queue has no say in.
    most_launches_a_minute: int


def order_of(days):
    return statistics.correlation([sorted(days).index(day) for day in days], list(range(len(days))))


class Backfill:
    def __init__(self, dataflow, launches, minutes, **arguments):
        self.dataflow, self.minutes = dataflow, minutes
        dataflow.add_template(
            TEMPLATE, Script([Step("QUEUED", seconds=60), Step("RUNNING", seconds=60 * minutes - 60), "DONE"])
        )
        self.tasks = [self.task(day, **arguments) for day in range(launches)]

    @staticmethod
    def task(day, **arguments):
        arguments = {"job_name": f"sales-{day}", "wait": True} | arguments
        task = Task(DataflowLaunchFlexTemplateOperator, run_id=f"day-{day}", template_spec_path=TEMPLATE, **arguments)
        task.logical_date = FIRST_DAY + timedelta(days=day)
        return task

    @property
    def jobs(self):
        return [job for job in self.dataflow.jobs if job.template == TEMPLATE and not job.over_quota]

    def run(self, *beside):
        """Each of `beside` is an `async def (airflow)` that runs meanwhile."""

        async def scenario(airflow):
            await asyncio.gather(*map(airflow.run, self.tasks), *(each(airflow) for each in beside))
            while any(job.active for job in self.jobs):  # noqa: ASYNC110 (time is simulated)
                await asyncio.sleep(60)
            assert sorted(task.this_try.value["jobId"] for task in self.tasks) == sorted(job.id for job in self.jobs)
            return self._figures(sum(airflow.worker_starts[task] for task in self.tasks))

        return simulate(scenario)

    def _figures(self, worker_starts):
        jobs, launches = self.jobs, self.dataflow.calls("launch")
        waves = -(-len(jobs) // (self.dataflow.settings.max_active_jobs or len(jobs)))
        total = max(job.history[-1].time for job in jobs) - jobs[0].created
        days = [int(job.name.rpartition("-")[2]) for job in jobs]
        names = [request.body["launchParameter"]["jobName"] for request in launches]
        repeats = [request.time for at, request in enumerate(launches) if names.index(names[at]) < at]
        in_a_minute = [bisect_left(repeats, time + timedelta(minutes=1)) - at for at, time in enumerate(repeats)]
        return Figures(
            time_against_ideal=total / timedelta(minutes=waves * self.minutes),
            launch_requests_a_job=len(launches) / len(jobs),
            worker_starts_a_job=worker_starts / len(jobs),
            order=order_of(days) if len(days) > 1 else 1,
            most_launches_a_minute=max(in_a_minute, default=0),
        )


def deploy_in_the_middle(dataflow, launches, minutes, *, after, backfills_poll=10, **arguments):
    """Seconds from the first end of a job, once a `drain` deploy has lost its slot, to the launch of its new job."""
    backfill = Backfill(dataflow, launches, minutes, poll_interval=backfills_poll)
    dataflow.add_template(STREAM, Script.streams(drain=Stop(seconds=90)))
    deploy = Task(DataflowDeployStreamingJobOperator, job_name="clicks", template_spec_path=STREAM, **arguments)
    dataflow.add_job("clicks", script=Script.streams(drain=Stop(seconds=90)))

    def lose_the_slot(request):
        """Or the deploy could take the old job's slot before the backfill does."""
        is_new_job = "clicks" in str(request.body) and not request.body["validateOnly"]
        if is_new_job and not any(job.name == "other" for job in dataflow.jobs):
            is_free = sum(job.active for job in dataflow.jobs) < dataflow.settings.max_active_jobs
            dataflow.add_job("other", "RUNNING" if is_free else "DONE")

    async def deploying(airflow):
        await asyncio.sleep(after)
        assert (await airflow.run(deploy)).value["action"] == "replaced"

    dataflow.before("launch", lose_the_slot, times=None)
    backfill.run(deploying)
    sent = [request for request in dataflow.calls("launch") if "clicks" in str(request.body)]
    refused = next(request.time for request in sent if not request.body["validateOnly"])
    new = next(job for job in dataflow.jobs if job.template == STREAM and not job.over_quota)
    assert new.created > refused, "The deploy never had to wait."
    next_end = min(end for job in backfill.jobs if (end := job.history[-1].time) > refused)
    return (new.created - next_end).total_seconds()
