"""Every job state against every wait, deferred and not. The tables are written by hand, not derived."""

import re

import pytest

from dataflow_provider.emulator import Script, Step, Stop
from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator, DataflowStopJobOperator
from dataflow_provider.sensors import DataflowJobSensor, DataflowMetricSensor
from tests.support.drive import drive

pytestmark = [
    pytest.mark.slow,
    pytest.mark.parametrize("deferrable", [True, False], ids=["deferred", "blocking"]),
    pytest.mark.usefixtures("clock"),
]

# NEW is a state that Google adds later, and ABSENT is an answer with no state.
# "fails" is final, and "retries" spends a retry. An UPDATED job has no successor here.
WAITS = """
state                 sensor-batch  sensor-streaming  launch-batch  launch-streaming
ABSENT                waits         waits             waits         waits
NEW                   waits         waits             waits         waits
UNKNOWN               waits         waits             waits         waits
STOPPED               waits         waits             waits         waits
QUEUED                waits         waits             waits         waits
PENDING               waits         waits             waits         waits
RUNNING               waits         passes            waits         passes
PAUSING               waits         waits             waits         waits
PAUSED                waits         waits             waits         waits
RESOURCE_CLEANING_UP  waits         waits             waits         waits
CANCELLING            waits         waits             waits         waits
DRAINING              waits         waits             waits         waits
DONE                  passes        passes            passes        passes
FAILED                fails         fails             retries       retries
CANCELLED             fails         fails             fails         fails
DRAINED               fails         fails             fails         fails
UPDATED               fails         fails             fails         fails
"""

# The job's metric meets its bound throughout.
METRICS = """
state                 batch   streaming
ABSENT                waits   waits
NEW                   waits   waits
UNKNOWN               waits   waits
STOPPED               waits   waits
QUEUED                waits   waits
PENDING               waits   waits
RUNNING               waits   passes
PAUSING               waits   waits
PAUSED                waits   waits
RESOURCE_CLEANING_UP  waits   waits
CANCELLING            waits   waits
DRAINING              waits   passes
DONE                  passes  passes
FAILED                fails   fails
CANCELLED             fails   fails
DRAINED               fails   passes
UPDATED               fails   fails
"""

# The state that the task reports, with a + if Dataflow accepted one request from it. The job is a streaming one.
STOPS = """
state                 cancel       cancel-wait  drain      drain-wait
ABSENT                +CANCELLING  +CANCELLED   +DRAINING  +DRAINED
NEW                   +CANCELLING  +CANCELLED   +DRAINING  +DRAINED
UNKNOWN               +CANCELLING  +CANCELLED   +DRAINING  +DRAINED
STOPPED               +CANCELLING  +CANCELLED   +DRAINING  +DRAINED
QUEUED                +CANCELLING  +CANCELLED   +DRAINING  +DRAINED
PENDING               +CANCELLING  +CANCELLED   +DRAINING  +DRAINED
RUNNING               +CANCELLING  +CANCELLED   +DRAINING  +DRAINED
PAUSING               +CANCELLING  +CANCELLED   +DRAINING  +DRAINED
PAUSED                +CANCELLING  +CANCELLED   +DRAINING  +DRAINED
RESOURCE_CLEANING_UP  +CANCELLING  +CANCELLED   +DRAINING  +DRAINED
CANCELLING            CANCELLING   CANCELLED    fails      fails
DRAINING              +CANCELLING  +CANCELLED   DRAINING   DRAINED
DONE                  DONE         DONE         DONE       DONE
FAILED                FAILED       FAILED       fails      fails
CANCELLED             CANCELLED    CANCELLED    fails      fails
DRAINED               DRAINED      DRAINED      DRAINED    DRAINED
UPDATED               fails        fails        fails      fails
"""


def column(table, name):
    header, *rows = (line.split() for line in table.strip().splitlines())
    return {row[0]: row[header.index(name)] for row in rows}


STATES = list(column(WAITS, "state"))
NAMEABLE = [state for state in STATES if state not in ("ABSENT", "NEW")]
ENDS = ["DONE", "FAILED", "CANCELLED", "DRAINED", "UPDATED"]


def steps(state, then, polls=1):
    """An end lasts. Any other state gives way to `then`."""
    return [state] if state in ENDS else [Step(None if state == "ABSENT" else state, polls=polls), then]


def passing_through(state, *, streaming=False, then="CANCELLED"):
    """The worker's own look sees EARLIER, so that it is the trigger, if there is one, that meets `state`."""
    return Script(["EARLIER", *steps(state, then)], streaming=streaming, errors=["Out of memory"])


def verdict(task, state, deferrable):
    """A task that was ended by the next state has waited through this one."""
    assert len(task.triggers) == deferrable, task.error
    if task.error is None:
        assert task.value["currentState"] == f"JOB_STATE_{state}"
        return "passes"
    ended = re.search(r"ended (\w+) instead of", str(task.error))
    assert ended, task.error
    if ended[1] != state:
        return "waits"
    return "fails" if task.is_final else "retries"


def sense(dataflow, state, script, deferrable, **arguments):
    job = dataflow.add_job(state.lower().replace("_", "-"), script=script)
    task = drive(DataflowJobSensor, job_id=job.id, deferrable=deferrable, poll_interval=0.001, **arguments)
    return verdict(task, state, deferrable)


@pytest.mark.parametrize("kind", ["batch", "streaming"])
def test_sensor_by_default(dataflow, kind, deferrable):
    found = {
        state: sense(dataflow, state, passing_through(state, streaming=kind == "streaming"), deferrable)
        for state in STATES
    }

    assert found == column(WAITS, f"sensor-{kind}")
    assert not dataflow.calls("stop")


@pytest.mark.parametrize("kind", ["batch", "streaming"])
def test_metric_sensor(dataflow, kind, deferrable):
    def sense_metric(state):
        script = passing_through(state, streaming=kind == "streaming")
        job = dataflow.add_job(state.lower().replace("_", "-"), script=script)
        job.set_metric("rows", 5)
        task = drive(
            DataflowMetricSensor, job_id=job.id, metric="rows", equals=5, deferrable=deferrable, poll_interval=0.001
        )
        assert len(task.triggers) == deferrable, task.error
        if task.error is None:
            return "passes"
        assert task.is_final, task.error
        return "fails" if re.search(r"ended (\w+), so", str(task.error))[1] == state else "waits"

    assert {state: sense_metric(state) for state in STATES} == column(METRICS, kind)
    assert not dataflow.calls("stop")


@pytest.mark.parametrize("until", NAMEABLE)
def test_sensor_until(dataflow, until, deferrable):
    expected = dict.fromkeys(STATES, "waits") | dict.fromkeys(ENDS, "fails") | {until: "passes"}
    if until in ("QUEUED", "PENDING", "RUNNING"):
        expected["DONE"] = "passes"
    then = "DRAINED" if until == "CANCELLED" else "CANCELLED"

    found = {
        state: sense(dataflow, state, passing_through(state, then=then), deferrable, until=until) for state in STATES
    }

    assert found == expected
    assert not dataflow.calls("stop")


@pytest.mark.parametrize("kind", ["batch", "streaming"])
def test_launch_that_waits(dataflow, kind, deferrable):
    def launch(state):
        path = f"gs://shop/{state}.json"
        dataflow.add_template(path, passing_through(state, streaming=kind == "streaming"))
        task = drive(
            DataflowLaunchFlexTemplateOperator,
            task_id=state,
            template_spec_path=path,
            wait=True,
            deferrable=deferrable,
            poll_interval=0.001,
        )
        return verdict(task, state, deferrable)

    assert {state: launch(state) for state in STATES} == column(WAITS, f"launch-{kind}")
    assert len(dataflow.jobs) == len(STATES)
    assert not dataflow.calls("stop")


@pytest.mark.parametrize("how", ["cancel", "cancel-wait", "drain", "drain-wait"])
def test_stop(dataflow, how, deferrable):
    requested = "CANCELLED" if how.startswith("cancel") else "DRAINED"

    def stop(state):
        then = {"CANCELLING": "CANCELLED", "DRAINING": "DRAINED"}.get(state, "RUNNING")
        # Two polls, so that the request, which follows the first, still finds the job in this state.
        script = Script(
            steps(state, then, polls=2),
            streaming=True,
            errors=["Out of memory"],
            cancel=Stop(polls=2),
            drain=Stop(polls=2),
        )
        job = dataflow.add_job(state.lower().replace("_", "-"), script=script)
        task = drive(
            DataflowStopJobOperator,
            job_id=job.id,
            requested_state=requested,
            wait=how.endswith("wait"),
            deferrable=deferrable,
            poll_interval=0.001,
        )
        requests = [call for call in dataflow.calls("stop") if call.job_id == job.id]
        assert all(call.body["requestedState"] == f"JOB_STATE_{requested}" for call in requests)
        accepted = "+" * sum(call.status == 200 for call in requests)
        return accepted + ("fails" if task.is_final else task.value["currentState"].removeprefix("JOB_STATE_"))

    assert {state: stop(state) for state in STATES} == column(STOPS, how)
