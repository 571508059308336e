"""Which jobs each run gets, when Airflow hands the runs their events as it does in a burst."""

import json
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace

import pytest
from airflow.providers.common.compat.sdk import Asset

from dataflow_provider.core.errors import InvalidInputError
from tests.support.versions import AIRFLOW, needs_watchers, set_current_context

pytestmark = [needs_watchers, pytest.mark.airflow]

ASSET = Asset("loads")


class Events(list):
    def after(self, moment):
        return [event for event in self if event.timestamp >= datetime.fromisoformat(moment)]

    def add(self, *keys, extra=None):
        time = datetime(2026, 1, 1, tzinfo=timezone.utc) + timedelta(seconds=len(self))
        self.append(
            SimpleNamespace(timestamp=time, extra=extra or {"payload": {"jobs": [{"key": key} for key in keys]}})
        )
        return self[-1]


class OneAsset:
    """Not a dict, as an asset of Airflow 3.1 has no hash."""

    def __init__(self, events):
        self.events = events

    def __getitem__(self, asset):
        assert asset is ASSET
        return self.events


@pytest.fixture
def airflow(variables):
    events = Events()

    def jobs_of(run_id, *triggering, inlets=(ASSET,)):
        from dataflow_provider.events import jobs_for_this_run

        ti = SimpleNamespace(dag_id="dag", task_id="find", run_id=run_id, task=SimpleNamespace(inlets=inlets))
        context = {"ti": ti, "triggering_asset_events": OneAsset(triggering), "inlet_events": OneAsset(events)}
        with set_current_context(context):
            return "".join(job["key"] for job in jobs_for_this_run(ASSET))

    return SimpleNamespace(event=events.add, jobs_of=jobs_of, variables=variables)


@pytest.mark.skipif(AIRFLOW >= (3, 4), reason="Airflow 3.4 holds no event back")
def test_stranded_events_go_to_the_run_before_them_and_no_job_goes_to_two_runs(airflow):
    first, *stranded = airflow.event("a"), airflow.event("b", "c"), airflow.event(extra={"by": "hand"})
    assert airflow.jobs_of("one", first) == "abc"

    # The watcher repeats "c" after a restart.
    later = airflow.event("c", "d")
    assert airflow.jobs_of("two", later, *stranded) == "d"

    # A clear, and a run that was triggered by hand.
    assert (airflow.jobs_of("one", first), airflow.jobs_of("manual")) == ("abc", "")


@pytest.mark.skipif(AIRFLOW < (3, 4), reason="Earlier versions hold events back")
def test_each_run_gets_the_job_of_its_own_event_and_a_repeat_gets_none(airflow):
    first, second, repeat = airflow.event("a"), airflow.event("b"), airflow.event("b")

    jobs = [airflow.jobs_of("one", first), airflow.jobs_of("two", second), airflow.jobs_of("three", repeat)]

    assert jobs == ["a", "b", ""]
    # A clear, and a DAG that has Airflow batch its events.
    assert (airflow.jobs_of("two", second), airflow.jobs_of("four", airflow.event("c"), airflow.event("d"))) == (
        "b",
        "cd",
    )


def test_a_run_that_is_too_old_to_be_remembered_gets_only_its_own_jobs_again(airflow):
    first = airflow.event("a")
    for number in range(150):
        assert airflow.jobs_of(f"run {number}", airflow.event(str(number)) if number else first)

    assert airflow.jobs_of("run 0", first) == "a"
    assert len(json.loads(*airflow.variables.values())) == 100


def test_a_read_that_fails_does_not_give_a_job_to_a_second_run(airflow):
    assert airflow.jobs_of("one", airflow.event("a", "b")) == "ab"
    airflow.variables.failing_reads = 1

    assert airflow.jobs_of("two", airflow.event("b"), airflow.event("c")) == "c"


def test_the_stored_format(airflow):
    airflow.variables["dataflow_taken_21f6c1a99504cd00e083"] = (
        '[{"runId": "one", "began": "2026-01-01T00:00:00Z", "keys": ["0eb5b8d6f81b"]}]'
    )

    assert airflow.jobs_of("two", airflow.event("a", "b")) == "b"


def test_a_task_without_the_inlet_is_told_so(airflow):
    with pytest.raises(InvalidInputError, match=r"inlets=\[asset\]"):
        airflow.jobs_of("one", inlets=())
