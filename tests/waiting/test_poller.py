"""Many real triggers in one event loop, as in a triggerer. Requests are counted by round, never by the clock."""

import asyncio
import contextvars
import functools
import logging
import subprocess
import sys
import threading
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace
from unittest import mock

import pytest
from airflow.secrets.environment_variables import EnvironmentVariablesBackend

from dataflow_provider.emulator import Script, Step
from dataflow_provider.triggers import DataflowTrigger

pytestmark = pytest.mark.slow

# Airflow routes a line to a task's log by a context variable like this one.
log_owner = contextvars.ContextVar("log_owner", default=None)


class Waiting:
    """A running trigger that waits for a job to be DONE."""

    def __init__(self, dataflow, job_id, poll_interval=0.03):
        wait = {
            "condition": {"kind": "reaches"},
            "project_id": dataflow.project_id,
            "region": dataflow.region,
            "job": {"id": job_id, "project_id": dataflow.project_id, "location": dataflow.region},
            "poll_interval": poll_interval,
        }
        trigger = DataflowTrigger(
            conn_id="dataflow_default", request_timeout=None, wait=wait, progress={}, cancel_on_kill=False
        )
        self.log = []
        trigger._log = trigger._cached_logger = SimpleNamespace(info=self._record, warning=self._record)
        self.task = asyncio.create_task(self._outcome(trigger))

    def _record(self, message, *args):
        self.log.append(message % args)

    async def _outcome(self, trigger):
        log_owner.set(self)
        [event] = [event async for event in trigger.run()]
        return event.payload["outcome"]


def in_one_loop(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), 40))

    return run


def add_jobs(dataflow, count, state="RUNNING"):
    return [dataflow.add_job(f"{state.lower()}-{index}", state) for index in range(count)]


async def until(condition):
    while not condition():  # noqa: ASYNC110 (the emulator's thread has no event to wait for)
        await asyncio.sleep(0.005)


async def watch(dataflow, jobs, **options):
    """Returns once every wait has seen its job."""
    waits = [Waiting(dataflow, job.id, **options) for job in jobs]
    await until(lambda: all(wait.log for wait in waits))
    return waits


async def rounds(dataflow, count=2):
    """The calls of the next whole rounds. Each begins with a first page; the very next may overlap earlier gets."""
    seen = len(dataflow.requests)

    def starts():
        requests = enumerate(dataflow.requests[seen:], seen)
        return [at for at, request in requests if request.call == "list" and "pageToken" not in request.query]

    await until(lambda: len(starts()) >= count + 2)
    return [
        Counter(request.call for request in dataflow.requests[start:end])
        for start, end in pairwise(starts()[1 : count + 2])
    ]


async def finish(jobs, waits):
    for job in jobs:
        job.set_state("DONE")
    assert [(await wait.task)["status"] for wait in waits] == ["met"] * len(waits)


def gets(dataflow):
    return Counter(request.job_id for request in dataflow.calls("get"))


@pytest.mark.parametrize("count", [1, 3])
@in_one_loop
async def test_a_few_waits_cost_one_get_each_a_round(dataflow, count):
    script = Script([Step("RUNNING", polls=3), "DONE"])
    jobs = [dataflow.add_job(f"job-{index}", script=script) for index in range(count)]

    await asyncio.gather(*(Waiting(dataflow, job.id).task for job in jobs))

    assert [request.call for request in dataflow.requests] == ["get"] * 4 * count


@pytest.mark.parametrize(("count", "pages"), [(25, 1), (100, 1), (1000, 10)])
@in_one_loop
async def test_many_waits_cost_one_request_a_page_each_round(dataflow, count, pages):
    await watch(dataflow, add_jobs(dataflow, count))

    made = await rounds(dataflow, 10)

    assert [(each["list"], each["get"]) for each in made] == [(pages, 0)] * 10


@in_one_loop
async def test_only_a_job_that_ended_costs_a_get_and_each_log_has_its_own_job(dataflow):
    jobs = add_jobs(dataflow, 10, "PENDING")
    waits = await watch(dataflow, jobs)
    await rounds(dataflow, 0)
    dataflow.requests.clear()

    jobs[0].set_state("PAUSING")
    await until(lambda: "PAUSING" in waits[0].log[-1])
    await finish(jobs[1:2], waits[1:2])
    await rounds(dataflow, 0)

    assert gets(dataflow) == {jobs[1].id: 1}
    assert [len(wait.log) for wait in waits] == [2, 2] + [1] * 8
    assert all(job.id in line for job, wait in zip(jobs, waits, strict=True) for line in wait.log)


@in_one_loop
async def test_shared_requests_are_logged_to_no_task(dataflow, caplog):
    owners = []
    caplog.set_level(logging.INFO, "httpx")
    with mock.patch.object(logging.getLogger("httpx"), "filters", [lambda _: owners.append(log_owner.get())]):
        jobs = add_jobs(dataflow, 10)
        await finish(jobs, await watch(dataflow, jobs))

    assert set(owners) == {None}


@in_one_loop
async def test_a_listed_job_gets_its_verdict_from_get_job(dataflow):
    await watch(dataflow, add_jobs(dataflow, 10))
    job = dataflow.add_job("stream", "PENDING", streaming=True, labels={"team": "shop"})
    [wait] = await watch(dataflow, [job])

    job.set_state("RUNNING")

    # Lists have no labels.
    assert (await wait.task)["job"]["labels"]["team"] == "shop"


@in_one_loop
async def test_a_job_that_lists_leave_out_is_got_each_round_until_it_ends(dataflow):
    dataflow.settings.list_queued_jobs = False
    [queued] = add_jobs(dataflow, 1, "QUEUED")
    wait, *_ = await watch(dataflow, [queued, *add_jobs(dataflow, 10, "PENDING")])
    await rounds(dataflow, 0)
    dataflow.requests.clear()

    await until(lambda: gets(dataflow)[queued.id] >= 3)
    assert set(gets(dataflow)) == {queued.id}
    assert not wait.task.done()

    queued.set_state("CANCELLED")
    outcome = await wait.task
    assert (outcome["status"], "ended CANCELLED" in outcome["reason"]) == ("failed", True)


@in_one_loop
async def test_tasks_on_one_job_share_one_poll(dataflow):
    job = dataflow.add_job("shared")
    waits = await watch(dataflow, [job] * 30)

    await finish([job], waits)

    assert {request.call for request in dataflow.requests} == {"get"}
    assert [request.answer["currentState"] for request in dataflow.requests].count("JOB_STATE_DONE") == 1


@in_one_loop
async def test_a_cancelled_task_does_not_take_the_shared_poll_with_it(dataflow):
    job = dataflow.add_job("shared")
    first, second = await watch(dataflow, [job, job])
    arrived, release = threading.Event(), threading.Event()
    dataflow.before("get", lambda _: (arrived.set(), release.wait(60)))
    await until(arrived.is_set)

    first.task.cancel()
    await asyncio.wait([first.task])
    release.set()

    await finish([job], [second])
    assert len(second.log) == 2


@pytest.mark.parametrize("fault", [{"status": 400}, {"status": 503}, {"hang": True}], ids=str)
@in_one_loop
async def test_one_tasks_trouble_reaches_no_other(dataflow, fault):
    unlucky, *jobs = add_jobs(dataflow, 10)
    troubled, *waits = await watch(dataflow, [unlucky, *jobs])
    dataflow.fail("get", job=unlucky, times=None, **fault)
    unlucky.set_state("DONE")
    await until(lambda: any(request.faulted or not request.status for request in dataflow.calls("get", unlucky)))

    await finish(jobs, waits)

    assert {len(wait.log) for wait in waits} == {2}
    assert not troubled.task.done() or troubled.task.result()["status"] == "error"


@in_one_loop
async def test_each_task_keeps_its_own_poll_interval(dataflow):
    slow_job, quick_job = add_jobs(dataflow, 2)
    await watch(dataflow, [slow_job], poll_interval=3600)
    quick = await watch(dataflow, [quick_job])

    await until(lambda: gets(dataflow)[quick_job.id] >= 3)
    await finish([quick_job], quick)

    assert gets(dataflow)[slow_job.id] == 1


@in_one_loop
async def test_a_slow_wait_has_its_first_look_whoever_started_the_watcher(dataflow):
    quick_job, slow_job = add_jobs(dataflow, 2)
    await watch(dataflow, [quick_job])
    slow_job.set_state("DONE")

    assert (await Waiting(dataflow, slow_job.id, poll_interval=3600).task)["status"] == "met"


@in_one_loop
async def test_all_waits_share_one_look_up_one_token_and_one_pool(dataflow, monkeypatch):
    dataflow.settings.require_token = True
    monkeypatch.setenv(
        "AIRFLOW_CONN_DATAFLOW_DEFAULT", dataflow.connection(keyfile_dict=dataflow.service_account_key())
    )
    jobs = add_jobs(dataflow, 60)
    read = EnvironmentVariablesBackend.get_conn_value

    with mock.patch.object(EnvironmentVariablesBackend, "get_conn_value", autospec=True, side_effect=read) as look_up:
        await finish(jobs, await watch(dataflow, jobs))

    assert (look_up.call_count, len(dataflow.calls("token"))) == (1, 1)
    assert len({request.port for request in dataflow.requests if request.call != "token"}) <= 20


@in_one_loop
async def test_a_rotated_key_is_picked_up(dataflow, monkeypatch):
    dataflow.settings.require_token = True
    old, new = (dataflow.service_account_key(f"{name}@shop.iam.gserviceaccount.com") for name in ("old", "new"))
    monkeypatch.setenv("AIRFLOW_CONN_DATAFLOW_DEFAULT", dataflow.connection(keyfile_dict=old))
    jobs = add_jobs(dataflow, 10)
    waits = await watch(dataflow, jobs)

    monkeypatch.setenv("AIRFLOW_CONN_DATAFLOW_DEFAULT", dataflow.connection(keyfile_dict=new))
    dataflow.revoke_key(old)
    dataflow.expire_tokens()

    await finish(jobs, waits)
    assert dataflow.calls("get")[-1].identity == new["client_email"]


@in_one_loop
async def test_a_slow_token_refresh_does_not_hold_up_the_loop(dataflow, monkeypatch):
    monkeypatch.setenv(
        "AIRFLOW_CONN_DATAFLOW_DEFAULT", dataflow.connection(keyfile_dict=dataflow.service_account_key())
    )
    loop, loop_ran, answers = asyncio.get_running_loop(), threading.Event(), []

    def answer_once_the_loop_has_run(_):
        loop.call_soon_threadsafe(loop_ran.set)
        answers.append(loop_ran.wait(10))

    dataflow.before("token", answer_once_the_loop_has_run)
    await watch(dataflow, add_jobs(dataflow, 1))

    assert answers == [True]


@in_one_loop
async def test_credentials_that_may_get_but_not_list_still_work(dataflow):
    dataflow.fail("list", 403, times=None)
    jobs = add_jobs(dataflow, 10)
    waits = await watch(dataflow, jobs)
    await until(lambda: min(gets(dataflow).values()) >= 3)

    await finish(jobs, waits)

    assert len(dataflow.calls("list")) == 1
    assert {len(wait.log) for wait in waits} == {2}


@in_one_loop
async def test_among_thousands_of_other_jobs_a_list_is_tried_once_and_cut_short(dataflow):
    older, *_ = add_jobs(dataflow, 2000, "PENDING")
    jobs = [older, *add_jobs(dataflow, 9)]
    # These are on the first page. They go first, as a list that is cut short for a few waits is tried again for more.
    await watch(dataflow, jobs[1:])
    await watch(dataflow, [older])
    before = gets(dataflow)

    await until(lambda: min(gets(dataflow)[job.id] - before[job.id] for job in jobs) >= 3)

    later_pages = [call for call in dataflow.calls("list") if "pageToken" in call.query]
    assert 1 <= len(later_pages) < len(jobs) // 2


@pytest.mark.parametrize("ending", ["verdict", "cancel"])
@in_one_loop
async def test_the_watcher_ends_with_its_last_wait(dataflow, ending):
    before = asyncio.all_tasks()
    jobs = add_jobs(dataflow, 10)
    waits = await watch(dataflow, jobs)

    if ending == "verdict":
        await finish(jobs, waits)
    else:
        arrived = threading.Event()
        dataflow.fail("list", hang=True, times=None)
        dataflow.before("list", lambda _: arrived.set())
        await until(arrived.is_set)
        for wait in waits:
            wait.task.cancel()
        await asyncio.wait([wait.task for wait in waits])

    # What was cancelled needs a few turns of the loop to unwind.
    await until(lambda: asyncio.all_tasks() == before)


def test_parsing_a_dag_imports_no_google_library():
    parse = """
import sys
from airflow.providers.common.compat.sdk import BaseNotifier, BaseOperator, BaseSensorOperator
by_airflow = set(sys.modules)

from dataflow_provider.notifications import DataflowFailureNotifier
from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator
from dataflow_provider.sensors import DataflowJobSensor

launch = DataflowLaunchFlexTemplateOperator(
    task_id="launch",
    job_name="sales",
    template_spec_path="gs://shop/sales.json",
    on_failure_callback=DataflowFailureNotifier(print),
)
DataflowJobSensor(task_id="wait", job_name="sales")
print([name for name in set(sys.modules) - by_airflow if name.startswith(("google", "grpc", "apache_beam"))])
"""
    printed = subprocess.run([sys.executable, "-c", parse], capture_output=True, text=True, check=True).stdout

    assert printed.splitlines()[-1] == "[]"
