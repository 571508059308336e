"""A DAG's own callback runs in the DAG processor, with no exception and any one of its tasks."""

import json

import pytest

from dataflow_provider.demo.rest import DagRun
from dataflow_provider.emulator import Script, Step
from tests.support.webhook import webhook

pytestmark = pytest.mark.stack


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


def test_a_run_that_timed_out_alerts_with_the_job_it_waited_for(stack, dataflow):
    # In the database, so that the callback has to ask Airflow for it.
    stack.api.add_connection("stored", **json.loads(dataflow.connection(keyfile_dict=dataflow.service_account_key())))
    job = dataflow.add_job("alert-slow")
    job.add_message("ValueError: retried away", "ERROR")

    alert = alert_of(stack, "alert_for_run_timeout", job_id=job.id)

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
