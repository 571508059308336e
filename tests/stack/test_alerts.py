"""A DAG's own callback runs in the DAG processor, with no exception and any one of its tasks."""

import json
import re

import pytest

from dataflow_provider.demo.rest import DagRun
from dataflow_provider.emulator import Script, Step
from tests.support.versions import AIRFLOW
from tests.support.webhook import webhook

pytestmark = [pytest.mark.stack, pytest.mark.side_by_side]


def alert_of(stack, dag_id, run_id=None, **conf):
    with webhook() as (url, posts):
        stack.trigger(dag_id, {"webhook": url, **conf}, run_id)
        [alert] = stack.wait_for(lambda: posts, "the alert", timeout=90)
    return alert


def test_a_failed_mapped_task_alerts_with_its_job(stack, dataflow):
    good = dataflow.add_job("alert-good", "DONE")
    bad = dataflow.add_job("alert-bad", script=Script(["RUNNING", "FAILED"], errors=["KeyError: 'city'"]))

    alert = alert_of(stack, "alert_for_mapped_task", job_ids=[good.id, bad.id])

    assert (alert["cause"], alert["job_id"]) == ("KeyError: 'city'", bad.id)
    assert "alert_for_mapped_task.wait[1]" in alert["summary"]


def test_a_run_that_timed_out_or_is_late_alerts_with_the_job_it_waited_for(stack, dataflow):
    """Both in one test, as each takes 20 seconds."""
    # In the database, so that the callback has to ask Airflow for it.
    stack.api.add_connection("stored", **json.loads(dataflow.connection(keyfile_dict=dataflow.service_account_key())))
    job = dataflow.add_job("alert-slow")
    job.add_message("ValueError: retried away", "ERROR")

    job.set_stages(2, 7)

    with webhook() as (url, posts):
        if AIRFLOW >= (3, 1):
            stack.api.call(
                "POST", "/connections", {"connection_id": "slack_default", "conn_type": "slackwebhook", "password": url}
            )
            stack.trigger("alert_for_deadline", {"job_id": job.id})
        alert = alert_of(stack, "alert_for_run_timeout", job_id=job.id)
        if AIRFLOW >= (3, 1):
            [late] = stack.wait_for(lambda: posts, "the deadline's alert", timeout=90)
            lead = (
                r"The DAG run has missed its deadline. Job alert-slow has been RUNNING for .*, and is at stage 3 of 7"
            )
            assert re.match(lead, late["text"]) and "/tasks/wait_2|Task in Airflow>" in late["text"]
    job.set_state("DONE")

    assert (alert["cause"], alert["job_id"]) == ("The DAG run timed out.", job.id)
    assert (alert["state"], alert["errors"]) == ("JOB_STATE_RUNNING", ["ValueError: retried away"])


def test_a_launchs_password_reaches_no_alert_log_or_xcom_of_its_sensor(stack, dataflow):
    password = "tr0ub4dor-and-3"
    stack.api.call("POST", "/variables", {"key": "db_password", "value": password})
    steps = [Step("RUNNING", polls=3), Step("RUNNING", polls=3, messages=[f"Connecting with {password}"]), "FAILED"]
    dataflow.add_template("gs://shop/secret.json", Script(steps, errors=[f"OSError: {password} was denied"]))

    alert = alert_of(stack, "alert_with_a_secret", run_id="secret")

    failure = DagRun(stack.api, "alert_with_a_secret", "secret").task("wait").xcom("dataflow_failure")
    logs = "".join(file.read_text() for file in stack.home.rglob("*.log") if file.is_file())
    assert alert["cause"] == failure["cause"] == "OSError: <value of password> was denied"
    assert "Connecting with <value of password>" in logs and password not in f"{alert} {failure} {logs}"


def test_a_task_that_never_had_a_job_logs_no_missing_xcom(stack):
    with webhook() as (url, posts):
        stack.trigger("alert_with_no_job", {"webhook": url})
        stack.wait_for(lambda: len(posts) == 2, "both alerts", timeout=90)

    lines = (line for file in stack.home.rglob("*.log") if file.is_file() for line in file.read_text().splitlines())
    assert [line for line in lines if "XCom not found" in line and "alert_with_no_job" in line] == []
