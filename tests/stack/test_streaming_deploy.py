"""This shares the kill of test_triggerer_faults.py."""

import pytest

from dataflow_provider.emulator import Script, Stop

pytestmark = [pytest.mark.stack, pytest.mark.side_by_side("kill")]


def test_a_deploy_carries_on_after_the_triggerer_is_killed_mid_drain(stack, dataflow, together):
    dataflow.add_template("gs://shop/orders.json", Script.streams())
    old = dataflow.add_job("released-orders", streaming=True, script=Script.streams(drain=Stop.never()))
    run = stack.trigger("deploy", {"job_name": old.name})
    deploy = run.task("deploy")

    def calls(kind):
        return [call for call in dataflow.calls(kind) if call.job_id == old.id]

    def until_the_triggerer_polls():
        stack.wait_for(lambda: deploy.state() == "deferred", "the task to defer")
        before = len(calls("get"))
        stack.wait_for(lambda: len(calls("get")) > before + 1, "the triggerer to poll the old job")

    def jobs():
        return [job for job in dataflow.jobs if job.name == old.name]

    stack.wait_for(lambda: old.state == "JOB_STATE_DRAINING", "the drain to begin")
    until_the_triggerer_polls()
    together()
    together(lambda: stack.kill("triggerer"))
    together(lambda: stack.start("triggerer"))
    until_the_triggerer_polls()
    assert [job.state for job in jobs()] == ["JOB_STATE_DRAINING"]

    old.set_state("DRAINED")
    stack.wait_for(run.has_ended, "the deploy to end")

    assert (deploy.state(), deploy.details()["try_number"]) == ("success", 1), deploy.log()
    assert [job.state for job in jobs()] == ["JOB_STATE_DRAINED", "JOB_STATE_RUNNING"]
    result = deploy.xcom()
    assert (result["action"], result["previousJobId"], result["jobId"]) == ("replaced", old.id, jobs()[1].id)
    assert [call.body["requestedState"] for call in calls("stop")] == ["JOB_STATE_DRAINED"]
