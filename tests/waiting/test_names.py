"""Sensors that wait for a job's name share their lists. Time is simulated."""

import asyncio
from datetime import timedelta

import pytest

from dataflow_provider.sensors import DataflowJobSensor
from tests.support.drive import Task
from tests.support.history import add_history
from tests.support.simulation import simulate

pytestmark = [pytest.mark.slow, pytest.mark.simulated]


def wait_for_names(count, meanwhile):
    """The try of each of `count` sensors. `meanwhile` runs once all of them are waiting."""

    async def scenario(airflow):
        sensors = [Task(DataflowJobSensor, job_name=f"load-{number}", timeout=600) for number in range(count)]
        running = asyncio.gather(*map(airflow.run, sensors))
        await asyncio.sleep(65)
        await meanwhile()
        return await running

    return simulate(scenario)


def test_50_sensors_take_two_requests_a_round_and_each_finds_its_job(dataflow):
    add_history(dataflow, 1000)
    jobs = []

    async def count_and_launch():
        dataflow.requests.clear()
        await asyncio.sleep(120)
        assert len(dataflow.requests) == 24
        # These start and end between two polls.
        jobs.extend(dataflow.add_job(f"load-{number}", "DONE") for number in range(25))
        jobs.extend(dataflow.add_job(f"load-{number}") for number in range(25, 50))
        await asyncio.sleep(60)
        for job in jobs[25:]:
            job.set_state("DONE")

    assert [sensor.value["jobId"] for sensor in wait_for_names(50, count_and_launch)] == [job.id for job in jobs]


@pytest.mark.parametrize(
    "trouble", ["an outage", "its own look-up fails", "its own look-up lags", "too many ends", "empty pages"]
)
def test_a_job_that_ends_unseen_is_not_missed(dataflow, trouble):
    async def end_unseen():
        if trouble == "an outage":
            dataflow.fail("list", 503, times=None)
        elif trouble == "its own look-up fails":
            dataflow.fail("list", 503, skip=2)
        elif trouble == "its own look-up lags":
            dataflow.fail("list", 200, body={}, skip=2, times=2)
        dataflow.settings.empty_pages = trouble == "empty pages"
        dataflow.add_job("load-0", "DONE", ended=dataflow.now - timedelta(seconds=1))
        for number in range(500 if trouble == "too many ends" else 0):
            dataflow.add_job(f"other-{number}", "DONE")
        await asyncio.sleep(300)
        dataflow.clear_faults()

    [sensor] = wait_for_names(1, end_unseen)

    assert sensor.value["jobId"] == dataflow.jobs[0].id
    assert dataflow.calls("get")[0].time - dataflow.jobs[0].created < timedelta(seconds=320)


def test_a_right_to_list_that_is_taken_away_fails_the_sensor_with_the_reason(dataflow):
    async def deny():
        dataflow.fail("list", 403, times=None)

    assert "needs dataflow.jobs.list" in str(wait_for_names(1, deny)[0].error)
