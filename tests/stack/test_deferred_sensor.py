from datetime import timedelta

import pendulum
import pytest

pytestmark = [pytest.mark.stack, pytest.mark.side_by_side]


def test_the_sensor_is_deferred_while_the_job_runs(stack, dataflow):
    job = dataflow.add_job("deferred-sensor", "PENDING")
    run = stack.trigger("wait_for_job", {"job_id": job.id})
    wait = run.task("wait")

    stack.wait_for(lambda: wait.state() == "deferred", "the sensor to defer")
    job.set_state("RUNNING")
    stack.wait_for(lambda: any("RUNNING" in line for line in wait.log()), "RUNNING in the task's log")
    links = stack.wait_for(lambda: [url for url in wait.links().values() if "google" in str(url)], "the console link")

    assert wait.state() == "deferred"
    assert links[0].startswith(f"https://console.cloud.google.com/dataflow/jobs/{dataflow.region}/{job.id}")

    job.set_state("DONE")
    stack.wait_for(run.has_ended, "the run to end")

    assert (wait.state(), wait.details()["try_number"]) == ("success", 1)
    assert wait.xcom()["currentState"] == "JOB_STATE_DONE"
    log = "\n".join(wait.log())
    assert log.index("PENDING") < log.index("RUNNING") < log.rindex("DONE")


def test_a_deferral_lasts_long_enough_for_the_scheduler_to_see_the_worker_exit(stack, dataflow):
    job = dataflow.add_job("brief", "RUNNING")
    dataflow.after("get", lambda _: job.set_state("DONE"), job=job)
    run = stack.trigger("wait_for_job", {"job_id": job.id})
    stack.wait_for(run.has_ended, "the run to end")

    details = run.task("wait").details()
    assert details["state"] == "success"
    workers_look = next(call for call in dataflow.calls("get") if call.job_id == job.id)
    assert pendulum.parse(details["end_date"]) - workers_look.time >= timedelta(seconds=5)
