"""Wait until a function of the user's accepts a job's metrics, messages or autoscaling events.

A trigger cannot run that function. So a deferred task comes back to a worker for each poll.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

from dataflow_provider.api.client import DataflowClient
from dataflow_provider.api.messages import Message
from dataflow_provider.core import states
from dataflow_provider.core.errors import JobError
from dataflow_provider.core.job import Job
from dataflow_provider.core.record import Json
from dataflow_provider.diagnostics.collect import learn_parameters
from dataflow_provider.diagnostics.report import shown_message
from dataflow_provider.jobs.arguments import PollArguments
from dataflow_provider.jobs.lookup import adding_aftermath, read_job
from dataflow_provider.runtime.task_run import TaskRun
from dataflow_provider.waiting.conditions import Reaches, Starts

T = TypeVar("T")

# The field of Dataflow's answer.
Subject = Literal["metrics", "jobMessages", "autoscalingEvents"]


def poll_until(run: TaskRun, arguments: PollArguments, subject: Subject, accept: Callable[[list[Json]], T | None]) -> T:
    """Return the first answer of `accept` that is not None. It is given the entries as Dataflow writes them."""
    with adding_aftermath(run):
        while True:
            job = read_job(run, arguments.job)
            if job.has_ended and arguments.fail_on_terminal_state:
                _fail(run, job)
            entries = run.call(partial(_read, job=job, subject=subject), retry_refusals=False, was_seen=True)
            if (answer := accept(entries)) is not None:
                return answer
            if job.is_starting and not job.type and subject != "jobMessages":
                # A queued job has neither, so this part of the wait needs no worker.
                run.wait_until(Starts(), job)
            run.wait_for_next_poll(
                f"Job {job} is {job.state_name}. Its {subject} do not pass yet ({len(entries)} read)."
            )


def with_parameters_hidden(run: TaskRun, messages: list[Json]) -> list[Json]:
    """The messages of the task's job, for XCom."""
    job = run.progress.job
    assert job is not None
    mask = run.mask_for(job)
    run.call(lambda client: learn_parameters(client, job, mask))
    read = zip(messages, map(Message.from_api, messages), strict=True)
    return [body | {"messageText": shown_message(job, each.importance, each.text, mask)} for body, each in read]


async def _read(client: DataflowClient, job: Job, subject: Subject) -> list[Json]:
    if subject == "metrics":
        return await client.get_metrics_json(job)
    return [entry async for page in client.message_pages(job, None) for entry in page.get(subject, [])]


def _fail(run: TaskRun, job: Job) -> None:
    if job.current_state == states.FAILED:
        # The wait gives the job's errors time to come.
        run.wait(Reaches(), job)
    reason = f"Dataflow job {job} has ended {job.state_name}, and fail_on_terminal_state is True."
    run.fail(JobError, reason, job)
