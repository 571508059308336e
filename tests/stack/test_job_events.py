"""The example job_events.py on a real Airflow. It shares the kill of test_triggerer_faults.py."""

import time

import pytest

from dataflow_provider.demo import examples
from dataflow_provider.demo.rest import DagRun
from dataflow_provider.emulator import Script
from tests.support.versions import AIRFLOW, needs_watchers

pytestmark = [pytest.mark.stack, pytest.mark.side_by_side("kill"), needs_watchers]


def runs_of(stack, dag_id):
    listed = stack.api.call("GET", f"/dags/{dag_id}/dagRuns")["dag_runs"]
    return [DagRun(stack.api, dag_id, run["dag_run_id"]) for run in listed if run["state"] in ("success", "failed")]


def test_no_job_is_missed_in_a_burst_or_while_the_triggerer_is_dead(stack, dataflow, together):
    def cursors():
        return [each for each in stack.api.call("GET", "/variables")["variables"] if "dataflow_events_" in each["key"]]

    def reported():
        return sorted(job["jobId"] for run in runs_of(stack, "job_events") for job in run.task("find_loads").xcom())

    dataflow.add_job("partner-load", "DONE", ended="2026-01-01T00:00:00Z")
    example = (examples.DAGS_FOLDER / "job_events.py").read_text()
    (stack.dags_folder / "job_events.py").write_text(example.replace("Trigger(", "Trigger(poll_interval=0.3, "))
    stack.wait_for(lambda: len(cursors()) == 2, "both watchers to start", every=1)
    try:
        together()
        loads = []
        for at_once in 1, 1, 2:
            loads += [dataflow.add_job("partner-load", "DONE").id for _ in range(at_once)]
            time.sleep(0.5)
        together(lambda: stack.kill("triggerer"))
        loads.append(dataflow.add_job("partner-load", "DONE").id)
        dataflow.add_job("orders-eu", script=Script.holds("FAILED", errors=["KeyError: 'city'"]))
        together(lambda: stack.start("triggerer"))

        stack.wait_for(lambda: set(reported()) == set(loads), "every load's report", every=1)
        [page] = stack.wait_for(lambda: runs_of(stack, "job_events_page"), "the page", every=1)
        stack.wait_for(lambda: "Alert: KeyError: 'city'" in "".join(page.task("page", 0).log()), "the alert", every=1)

        assert reported() == sorted(loads)
        if AIRFLOW >= (3, 4):
            # Any other run is that of an event which the kill made the watcher repeat, and has nothing to do.
            jobs_by_run = [len(run.task("find_loads").xcom()) for run in runs_of(stack, "job_events")]
            assert [count for count in jobs_by_run if count] == [1] * len(loads)
        assert {run.state() for run in runs_of(stack, "job_events")} == {"success"}
    finally:
        for dag_id in "job_events", "job_events_page":
            stack.api.set_paused(dag_id, True)
