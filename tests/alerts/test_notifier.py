"""The alert, as a callback, a Slack webhook and a mail server receive it."""

import email
import email.policy
import json
import os
import re
import socket
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from airflow.providers.common.compat.sdk import DAG, task
from airflow.providers.slack.notifications.slack_webhook import SlackWebhookNotifier
from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from hypothesis import given, settings
from hypothesis import strategies as st

from dataflow_provider.alerts.summary import HTML, ONE_LINE, PLAIN, SLACK, Where, alert_for
from dataflow_provider.core.job import Job, Place
from dataflow_provider.diagnostics.report import Evidence, describe
from dataflow_provider.emulator import Script
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.notifications import DataflowFailureNotifier
from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator
from dataflow_provider.sensors import DataflowJobSensor
from tests.support.versions import mask_secret
from tests.support.webhook import webhook

pytestmark = [pytest.mark.slow, pytest.mark.airflow]

CAUSE = "ValueError: <!channel> a & <b>b</b> {{ 7 * 7 }}"
TRACEBACK = f'Traceback (most recent call last):\n  File "sales.py", line 3, in <module>\n{CAUSE}'


@pytest.fixture
def alerts():
    return []


@pytest.fixture
def collect(alerts):
    return DataflowFailureNotifier(lambda context: alerts.append(context["dataflow"]))


@pytest.fixture
def slack(monkeypatch):
    """The bodies that a webhook received."""
    with webhook() as (url, posts):
        monkeypatch.setenv("AIRFLOW_CONN_SLACK_DEFAULT", json.dumps({"conn_type": "slackwebhook", "password": url}))
        yield posts


@pytest.fixture
def mailbox(monkeypatch):
    mails = []
    # smtplib looks up this machine's name for its greeting, and tests may look up only loopback.
    monkeypatch.setattr(socket, "gethostname", lambda: "localhost")

    async def receive(_server, _session, envelope):
        mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = Controller(SimpleNamespace(handle_DATA=receive), "127.0.0.1", port, server_hostname="localhost")
    server.start()
    extra = {"disable_ssl": True, "disable_tls": True, "from_email": "airflow@example.com"}
    connection = {"conn_type": "smtp", "host": "127.0.0.1", "port": port, "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(connection))
    yield mails
    server.stop()


def failing_dag(dataflow, callback, *errors, **dag_arguments):
    """A sensor for each error, on a job that fails with it."""
    with DAG("sales", default_args={"on_failure_callback": callback}, **dag_arguments) as dag:
        for number, error in enumerate(errors):
            job = dataflow.add_job(f"sales-{number}", script=Script(["RUNNING", "FAILED"], errors=[error]))
            DataflowJobSensor(task_id=f"wait_{number}", job_id=job.id, poll_interval=0.01)
    return dag


def test_a_callback_gets_every_attribute_as_plain_text(dataflow, run_dag, collect, alerts):
    run_dag(failing_dag(dataflow, collect, TRACEBACK))

    [alert], [job] = alerts, dataflow.jobs
    assert (alert.cause, alert.errors) == (CAUSE, [TRACEBACK])
    assert alert.summary.startswith(f"{CAUSE}\nHint: The pipeline's code raised this")
    assert (alert.job_id, alert.job_name, alert.state) == (job.id, "sales-0", "JOB_STATE_FAILED")
    assert f"/dataflow/jobs/us-central1/{job.id}?project=example-project" in alert.job_url
    assert job.id in alert.logs_url
    for part in (CAUSE, "sales.wait_0", alert.job_url, alert.logs_url, f"Task in Airflow: {alert.task_url}"):
        assert part in alert.summary
    assert alert.task_url.startswith("http://localhost:8080/dags/sales/") and "wait_0" in alert.task_url


def test_each_try_of_a_launch_alerts_with_its_own_job(dataflow, run_dag, collect, alerts):
    dataflow.add_template("gs://shop/sales.json", Script.fails("First"), Script.fails("Second", error_delay=0.1))
    with DAG("sales", default_args={"on_retry_callback": collect, "on_failure_callback": collect}) as dag:
        DataflowLaunchFlexTemplateOperator(
            task_id="launch",
            template_spec_path="gs://shop/sales.json",
            wait=True,
            poll_interval=0.02,
            retries=1,
        )

    run_dag(dag)

    assert [alert.cause for alert in alerts] == ["First", "Second"]
    assert [alert.job_id for alert in alerts] == [job.id for job in dataflow.jobs]


def test_each_mapped_task_and_the_dag_alert_with_the_right_job(dataflow, run_dag, collect, alerts):
    good = dataflow.add_job("good", "DONE")
    bad = [dataflow.add_job(name, script=Script(["RUNNING", "FAILED"], errors=[name])) for name in ("one", "two")]
    with DAG("sales", on_failure_callback=collect) as dag:
        DataflowJobSensor.partial(
            task_id="wait", poll_interval=0.01, on_failure_callback=collect, map_index_template="{{ task.job_name }}"
        ).expand(job_name=[job.name for job in (good, *bad)], ended_after=["2020-01-01"])

    run_dag(dag)

    *of_tasks, of_dag = alerts
    assert {(alert.cause, alert.job_id) for alert in of_tasks} == {(job.name, job.id) for job in bad}
    assert (of_dag.cause, of_dag.job_id) == ("one", bad[0].id)
    assert all(f"sales.wait[{alert.job_name}]" in alert.summary for alert in alerts)
    assert re.search(r"(mapped/|map_index=)1\b", of_dag.task_url) and "2 tasks failed" in of_dag.summary


@pytest.mark.parametrize(("error", "words"), [("Trigger timeout", "No triggerer"), ("Trigger failure", "failure")])
def test_a_deferral_that_airflow_ends_alerts_with_its_job(dataflow, run_dag, collect, alerts, error, words):
    class Abandoned(DataflowJobSensor):
        """`dag.test()` has no scheduler, so this resumes the way that one would."""

        def resume_execution(self, next_method, next_kwargs, context):
            return super().resume_execution("__fail__", {"error": error}, context)

    job = dataflow.add_job("sales", script=Script(["RUNNING"] * 4 + ["DONE"]))
    with DAG("sales") as dag:
        Abandoned(task_id="wait", job_id=job.id, poll_interval=0.01, deferrable=True, on_failure_callback=collect)

    run_dag(dag)

    [alert] = alerts
    assert alert.job_id == job.id and words in alert.summary


@pytest.mark.parametrize("wait", [True, False], ids=["the hook raises", "the task's own code raises"])
def test_it_knows_the_job_that_a_task_launched_through_the_hook(dataflow, run_dag, collect, alerts, wait):
    dataflow.add_template("gs://shop/sales.json", Script(["FAILED"], errors=["KeyError: 'city'"]))
    with DAG("sales", default_args={"on_failure_callback": collect}, on_failure_callback=collect) as dag:

        @task
        def load():
            DataflowHook().launch_flex_template("gs://shop/sales.json", job_name="sales", wait=wait)
            raise RuntimeError("No output.")

        load()

    run_dag(dag)

    assert [alert.job_id for alert in alerts] == [dataflow.jobs[0].id] * 2
    assert all(alert.cause.startswith("KeyError") for alert in alerts)


def test_secrets_are_masked_in_every_attribute(dataflow, run_dag, collect, alerts):
    mask_secret("correct-horse-battery")

    run_dag(failing_dag(dataflow, collect, "OSError: correct-horse-battery at postgres://app:staple@db/shop"))

    [alert] = alerts
    assert alert.cause == "OSError: *** at postgres://app:***@db/shop"
    assert "horse" not in repr(alert) and "staple" not in repr(alert)


texts = st.builds(
    lambda text, times: text * times, st.text("a<&'@ \n\u00e9", max_size=6), st.sampled_from([1, 60, 2000])
)


@pytest.mark.parametrize("medium", [PLAIN, ONE_LINE, SLACK, HTML], ids=["plain", "subject", "slack", "html"])
@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(reason=texts, error=texts, unread=texts, name=texts, where=texts)
def test_a_summary_fits_whatever_the_job_printed(medium, reason, error, unread, name, where):
    job = Job.at(Place("example-project", "us-central1"), f"id{name}").model_copy(update={"name": name})
    failure = describe(reason, Evidence(job, {error: 1}, unread=unread, blames_errors=True))

    alert = alert_for(failure, Where(where, f"http://localhost/{name}"), medium)

    assert len(alert.summary) <= 3000
    assert "\n" not in alert.cause


def test_a_task_with_no_job_alerts_with_its_own_error(dataflow, run_dag, collect, alerts):
    with DAG("sales", default_args={"on_failure_callback": collect}) as dag:
        DataflowLaunchFlexTemplateOperator(task_id="launch", template_spec_path="gs://shop/missing.json")

        @task
        def report():
            raise KeyError("city")

        report()

    run_dag(dag)

    launch, other = sorted(alerts, key=lambda alert: "sales.report" in alert.summary)
    assert "Unable to open template file" in launch.summary
    assert "KeyError: 'city'" in other.summary
    for alert in alerts:
        assert "no Dataflow job" in alert.summary
        assert (alert.job_id, alert.job_url, alert.logs_url, alert.state, alert.errors) == (
            "",
            "",
            "",
            "",
            [],
        )


def test_an_unreadable_cause_is_said_beside_the_tasks_own_error(dataflow, run_dag, collect, alerts):
    dataflow.fail("messages", 403, times=None)

    run_dag(failing_dag(dataflow, collect, "Out of memory"))

    [alert] = alerts
    assert "could not be read" in alert.summary and "ended FAILED" in alert.summary
    assert (alert.job_id, alert.errors) == (dataflow.jobs[0].id, [])


def test_slack_text_and_blocks_are_escaped_and_the_notifier_is_reusable(dataflow, run_dag, slack):
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": "*Why:* {{ dataflow.cause }}"}}]
    notifier = DataflowFailureNotifier(SlackWebhookNotifier(text="{{ dataflow.summary }}", blocks=blocks))

    run_dag(failing_dag(dataflow, notifier, TRACEBACK, "Tell @here"))

    first, second = sorted(slack, key=lambda post: "wait_1" in post["text"])
    escaped = "ValueError: &lt;!channel&gt; a &amp; &lt;b&gt;b&lt;/b&gt; {{ 7 * 7 }}"
    assert escaped in first["text"] and "<https://console.cloud.google.com/dataflow/" in first["text"]
    assert first["blocks"][0]["text"]["text"] == f"*Why:* {escaped}"
    assert second["blocks"][0]["text"]["text"] == "*Why:* Tell @\u200bhere"


def test_native_rendering_leaves_a_cause_as_text(dataflow, run_dag, slack):
    notifier = DataflowFailureNotifier(SlackWebhookNotifier(text="{{ dataflow.cause }}"))

    run_dag(failing_dag(dataflow, notifier, "404", render_template_as_native_obj=True))

    assert [post["text"] for post in slack] == ["404"]


@pytest.mark.parametrize("native", [False, True], ids=["text", "native"])
def test_a_mail_has_a_plain_subject_and_an_html_body(dataflow, run_dag, mailbox, native):
    mail = SmtpNotifier(
        to="ops@example.com",
        subject="{{ dataflow.summary }}",
        html_content="<p>{{ dataflow.summary }}</p><p>{{ dataflow.errors[0] | e }}</p>{{ dataflow.errors | join }}",
    )

    run_dag(failing_dag(dataflow, DataflowFailureNotifier(mail), TRACEBACK, render_template_as_native_obj=native))

    [sent] = mailbox
    body = sent.get_body().get_content()
    assert CAUSE in sent["subject"] and "sales.wait_0" in sent["subject"]
    assert body.count("ValueError: &lt;!channel&gt; a &amp; &lt;b&gt;b&lt;/b&gt; {{ 7 * 7 }}") == 3
    assert body.count("(most recent call last):<br>") == 2
    assert '<a href="https://console.cloud.google.com/dataflow/' in body


def test_a_mail_template_of_the_connection_is_escaped_too(dataflow, run_dag, mailbox, monkeypatch, tmp_path):
    template = tmp_path / "mail.html"
    template.write_text("<p>{{ dataflow.cause }}</p>")
    connection = json.loads(os.environ["AIRFLOW_CONN_SMTP_DEFAULT"])
    connection["extra"]["html_content_template"] = str(template)
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(connection))

    run_dag(failing_dag(dataflow, DataflowFailureNotifier(SmtpNotifier(to="ops@example.com")), "a < b"))

    assert [sent.get_body().get_content() for sent in mailbox] == ["<p>a &lt; b</p>"]


@pytest.mark.parametrize("wrong", [SlackWebhookNotifier, "#alerts", None])
def test_only_a_notifier_or_a_function_can_be_wrapped(wrong):
    with pytest.raises(ValueError, match="notifier must be"):
        DataflowFailureNotifier(wrong)
