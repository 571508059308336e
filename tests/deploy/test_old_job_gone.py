"""Once the drain has begun, the new job is the one that was validated, and a gap is never silent."""

import itertools
from contextlib import suppress

import pytest

from dataflow_provider.emulator import Stop
from tests.deploy.support import TEMPLATE, add_old, each_mode, fails, streams, summary
from tests.support.drive import Killer, Rendered, step_to
from tests.support.triggerer import FiredFirst

pytestmark = pytest.mark.slow

NOTHING_SERVES = "Nothing serves orders"


def once_draining(dataflow, before, after):
    return Rendered(lambda: after if dataflow.calls("stop") else before)


@pytest.mark.parametrize("is_retried", [False, True])
def test_path_and_environment_are_settled(dataflow, new_task, is_retried):
    old = add_old(dataflow)
    task = new_task(
        template_spec_path=once_draining(dataflow, TEMPLATE, "gs://shop/missing.json"),
        max_workers=once_draining(dataflow, 3, 9),
    )
    if is_retried:
        with Killer(dataflow, task).at("stop", carry_out=True):
            assert task.run().died

    result = task.run()

    new = dataflow.jobs[1]
    assert summary(result) == ("replaced", old.id, new.id) and result.lines("now renders differently")
    assert (new.template, new.environment["maxWorkers"]) == (TEMPLATE, 3)


def test_parameters_are_never_stored_and_the_log_says_that_they_differ(dataflow, new_task):
    add_old(dataflow)
    task = new_task(
        parameters=once_draining(dataflow, {"dsn": "first-secret"}, {"dsn": "second-secret"}),
        environment={"additionalPipelineOptions": ["key=third-secret"]},
    )

    result = task.run()

    new = dataflow.job(result.value["jobId"])
    assert (new.parameters, new.environment["additionalPipelineOptions"]) == (
        {"dsn": "second-secret"},
        ["key=third-secret"],
    )
    assert result.lines("parameters now render differently")
    assert "-secret" not in repr([result, task.store, task.variables])


def test_parameters_that_are_refused_after_the_drain_say_that_nothing_serves(dataflow, new_task):
    add_old(dataflow)

    result = new_task(streams(required=["table"]), parameters=once_draining(dataflow, {"table": "a"}, {})).run()

    assert "table" in str(result.error) and NOTHING_SERVES in str(result.error)
    assert NOTHING_SERVES in result.xcoms["dataflow_failure"]["aftermath"]


@each_mode
@pytest.mark.parametrize("end", ["timeout", "lossy drain", "bad job"])
def test_a_deploy_that_fails_with_nothing_serving_says_so(dataflow, new_task, clock, deferrable, end):
    drains = {"timeout": Stop.never(), "lossy drain": Stop(polls=1, ends="FAILED"), "bad job": Stop(polls=1)}
    add_old(dataflow, drain=drains[end], errors=["Disk full"])
    if end == "timeout":
        dataflow.after("stop", lambda _: clock.advance(3600))

    result = new_task(fails(), deferrable=deferrable, timeout=3600).run()

    assert NOTHING_SERVES in str(result.error) and NOTHING_SERVES in result.xcoms["dataflow_failure"]["aftermath"]


@pytest.mark.parametrize("strategy", ["update", "overlap"])
def test_a_deploy_that_fails_while_the_old_job_serves_does_not(dataflow, new_task, strategy):
    add_old(dataflow)

    result = new_task(fails(), strategy=strategy).run()

    assert result.error and NOTHING_SERVES not in repr([result.error, result.log, result.xcoms])


@each_mode
def test_a_healthy_release_never_says_so(dataflow, new_task, deferrable):
    add_old(dataflow)

    result = new_task(deferrable=deferrable).run()

    assert result.value and not result.lines(NOTHING_SERVES) and result.xcoms["dataflow_outage"] == ""


def test_the_trigger_says_so_when_it_is_ended_but_not_when_it_moves(dataflow, new_task):
    add_old(dataflow, drain=Stop.never())
    (task := new_task()).start()
    step_to(task, "drains")

    task.move_trigger()
    assert not task.this_try.lines(NOTHING_SERVES)

    task.kill_trigger("failed")
    assert task.this_try.lines(f"This wait was ended. {NOTHING_SERVES}")
    assert NOTHING_SERVES in task.this_try.xcoms["dataflow_outage"]


@pytest.mark.airflow
def test_a_trigger_that_fires_just_after_a_clear_says_so(dataflow, new_task):
    old = add_old(dataflow, drain=Stop.never())
    (task := new_task()).start()
    step_to(task, "drains")
    task.clear()
    task.mark(None)
    old.set_state("DRAINED")

    task.fire()

    assert task.this_try.lines(f"This wait was ended. {NOTHING_SERVES}")


@pytest.mark.airflow
def test_a_trigger_says_so_at_whichever_await_it_is_ended(dataflow, new_task):
    old = add_old(dataflow, drain=Stop.never())
    (task := new_task()).start()
    step_to(task, "drains")
    old.set_state("DRAINED")

    with suppress(FiredFirst):
        for awaits in itertools.count():
            task.kill_trigger("failed", after_awaits=awaits)
            assert len(task.this_try.lines(f"This wait was ended. {NOTHING_SERVES}")) == awaits + 1

    assert awaits > 3
