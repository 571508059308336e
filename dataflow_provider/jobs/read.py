"""Read jobs, their metrics and their messages, and wait for a job's state."""

from collections.abc import AsyncIterator

from dataflow_provider.api.client import DataflowClient
from dataflow_provider.api.messages import Message
from dataflow_provider.core.record import Json
from dataflow_provider.diagnostics.collect import learn_parameters
from dataflow_provider.diagnostics.report import shown_message
from dataflow_provider.jobs.arguments import (
    JobArguments,
    ListJobsArguments,
    MessagesArguments,
    MetricsArguments,
    WaitForJobArguments,
)
from dataflow_provider.jobs.lookup import adding_aftermath, read_about, read_job, wait_for_job_to_exist
from dataflow_provider.runtime.task_run import TaskRun
from dataflow_provider.waiting.conditions import ListsJobs, Reaches


def get_job(run: TaskRun, arguments: JobArguments) -> Json:
    return read_job(run, arguments.job).result()


def wait_for_job(run: TaskRun, arguments: WaitForJobArguments) -> Json:
    with adding_aftermath(run):
        return run.wait_until(Reaches(until=arguments.until), wait_for_job_to_exist(run, arguments.job)).result()


def list_jobs(run: TaskRun, arguments: ListJobsArguments) -> Json:
    run.warn_that_nothing_is_copied()
    wanted = ListsJobs(
        filter=arguments.filter,
        name_filter=arguments.name_filter,
        job_type=arguments.job_type,
        older_than=arguments.older_than,
        count=arguments.max_items + 1,
    )
    return _listing("job", [job.result() for job in run.search(wanted, retry_refusals=False)], arguments.max_items)


def get_job_metrics(run: TaskRun, arguments: MetricsArguments) -> Json:
    job = read_job(run, arguments.job)
    metrics, time = read_about(run, job, lambda client: client.get_metrics(job, arguments.since))
    found = [metric.result() for metric in metrics[: arguments.max_items + 1]]
    return _listing("metric", found, arguments.max_items) | {"metricTime": time}


def list_job_messages(run: TaskRun, arguments: MessagesArguments) -> Json:
    job = read_job(run, arguments.job)
    mask = run.mask_for(job)

    async def masked(client: DataflowClient) -> AsyncIterator[Json]:
        await learn_parameters(client, job, mask)
        async for page in client.message_pages(job, arguments.minimum_importance, arguments.since, arguments.until):
            for message in map(Message.from_api, page.get("jobMessages", [])):
                yield message._replace(text=shown_message(job, message.importance, message.text, mask)).result()

    found = read_about(run, job, lambda client: _first(masked(client), arguments.max_items + 1))
    return _listing("message", found, arguments.max_items)


async def _first(items: AsyncIterator[Json], count: int) -> list[Json]:
    found = []
    async for item in items:
        found.append(item)
        if len(found) == count:
            break
    return found


def _listing(noun: str, items: list[Json], limit: int) -> Json:
    kept = items[:limit]
    return {f"{noun}s": kept, f"{noun}Count": len(kept), "truncated": len(items) > limit}
