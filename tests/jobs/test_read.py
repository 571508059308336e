"""What get, list, metrics and messages return."""

from datetime import datetime, timedelta, timezone

import pytest
from airflow.providers.common.compat.sdk import DAG

from dataflow_provider import operators
from dataflow_provider.core import errors
from dataflow_provider.emulator import Metric, Script
from dataflow_provider.hooks import DataflowHook
from tests.emulator.discovery import problems
from tests.support.versions import shown_link

pytestmark = pytest.mark.usefixtures("clock")

JOB_KEYS = {
    *("jobId", "jobName", "jobType", "region", "projectId", "createTime", "jobUrl"),
    *("currentState", "currentStateTime", "requestedState", "startTime", "sdkVersion", "labels"),
}


@pytest.fixture
def hook(dataflow):
    yield DataflowHook()
    assert problems(dataflow.requests) == []


def ago(**length):
    return datetime.now(timezone.utc) - timedelta(**length)


def job_names(result):
    return sorted(job["jobName"] for job in result["jobs"])


def texts(result):
    return [message["text"] for message in result["messages"]]


def test_get_reports_a_job_in_any_state(dataflow, hook):
    result = hook.get_job(dataflow.add_job("sales", "FAILED", labels={"team": "data"}).id)

    assert result.keys() == JOB_KEYS
    assert (result["currentState"], result["labels"]) == ("JOB_STATE_FAILED", {"team": "data"})
    assert result["sdkVersion"][0].isdigit()


def test_what_dataflow_leaves_out_is_empty(dataflow, hook):
    dataflow.fail("get", 200, body={"id": "1"})

    result = hook.get_job("1")

    assert result.keys() == JOB_KEYS
    assert {key for key, value in result.items() if value not in ("", {})} == {
        "jobId",
        "region",
        "projectId",
        "jobUrl",
    }


def test_a_name_is_exact_and_means_the_active_job_else_the_newest_that_ended_since(dataflow, hook):
    dataflow.add_job("sales-eu")
    dataflow.add_job("sales", ended=ago(days=2))
    newest = dataflow.add_job("sales", ended=ago(days=1))

    with pytest.raises(errors.NotFoundError, match=newest.id):
        hook.get_job(job_name="sales")
    assert hook.get_job(job_name="sales", ended_after=ago(days=3))["jobId"] == newest.id
    active = dataflow.add_job("sales", created=ago(hours=1))
    assert hook.get_job(job_name="sales", ended_after=ago(days=3))["jobId"] == active.id


@pytest.mark.parametrize(
    ("arguments", "expected", "truncated"),
    [
        ({}, ["clicks", "old-sales", "sales"], False),
        ({"filter": "active"}, ["clicks", "sales"], False),
        ({"filter": "Terminated"}, ["old-sales"], False),
        ({"name_filter": "sales"}, ["old-sales", "sales"], False),
        ({"name_filter": "Sales"}, [], False),
        ({"job_type": "job_type_streaming"}, ["clicks"], False),
        ({"older_than": timedelta(days=1)}, ["old-sales"], False),
        ({"older_than": 60}, ["old-sales", "sales"], False),
        ({"max_items": 3}, ["clicks", "old-sales", "sales"], False),
        ({"max_items": 2}, ["clicks", "sales"], True),
        ({"max_items": 1, "job_type": "streaming"}, ["clicks"], False),
    ],
)
def test_list_filters_across_all_pages_even_empty_ones(dataflow, hook, arguments, expected, truncated):
    dataflow.settings.page_size, dataflow.settings.empty_pages = 1, True
    dataflow.add_job("old-sales", ended=ago(days=2))
    dataflow.add_job("sales", created=ago(hours=1))
    dataflow.add_job("clicks", streaming=True)

    result = hook.list_jobs(**arguments)

    assert (job_names(result), result["jobCount"], result["truncated"]) == (
        expected,
        len(expected),
        truncated,
    )
    assert all(job.keys() == JOB_KEYS for job in result["jobs"])


def test_each_metric_appears_once_with_its_committed_value(dataflow, hook):
    spread = {"count": 2, "sum": 3, "min": 1, "max": 2}
    metrics = [
        Metric("orders", 5, tentative=9, step="Parse", namespace="shop"),
        Metric("orders", 0, tentative=1, step="Write"),
        Metric("attempted", None, tentative=3, step="Parse"),
        Metric("amounts", spread, step="Parse"),
    ]
    job = dataflow.add_job("sales", "DONE", script=Script.succeeds(metrics=metrics, element_counts={"Read/Split": 7}))

    result = hook.get_job_metrics(job.id)

    found = {(metric["name"], metric["step"]): metric for metric in result["metrics"]}
    assert {key: metric["value"] for key, metric in found.items()} == {
        ("orders", "Parse"): 5,
        ("orders", "Write"): 0,
        ("attempted", "Parse"): 3,
        ("amounts", "Parse"): spread,
        ("ElementCount", "Read/Split"): 7,
    }
    assert found["orders", "Parse"] | {"updateTime": "?"} == {
        "name": "orders",
        "origin": "user",
        "step": "Parse",
        "namespace": "shop",
        "kind": "",
        "value": 5,
        "cumulative": False,
        "updateTime": "?",
    }
    assert result.keys() == {"metrics", "metricCount", "metricTime", "truncated"}
    limited = [hook.get_job_metrics(job.id, max_items=limit) for limit in (4, 5)]
    assert [(each["metricCount"], each["truncated"]) for each in limited] == [(4, True), (5, False)]
    assert hook.get_job_metrics(job.id, since=ago(hours=-1))["metrics"] == []


def test_messages_come_oldest_first_from_all_pages(dataflow, hook):
    dataflow.settings.message_page_size, dataflow.settings.empty_pages = 1, True
    job = dataflow.add_job("sales")
    for importance in ("DEBUG", "BASIC", "WARNING", "ERROR"):
        job.add_message(importance.lower(), importance)

    result = hook.list_job_messages(job.id, max_items=3)

    assert (texts(result), result["messageCount"], result["truncated"]) == (
        ["basic", "warning", "error"],
        3,
        False,
    )
    assert result["messages"][0].keys() == {"id", "importance", "text", "time"}
    assert hook.list_job_messages(job.id, max_items=2)["truncated"]
    assert texts(hook.list_job_messages(job.id, minimum_importance="error")) == ["error"]


def test_times_are_sent_in_utc(dataflow, hook):
    job = dataflow.add_job("sales")

    result = hook.list_job_messages(
        job.id, since="2026-01-31T05:30:00+05:30", until=datetime.fromisoformat("2026-02-01")
    )

    query = dataflow.calls("messages")[0].query
    assert (query["startTime"], query["endTime"]) == ("2026-01-31T00:00:00Z", "2026-02-01T00:00:00Z")
    assert result == {"messages": [], "messageCount": 0, "truncated": False}


@pytest.mark.slow
def test_operators_return_what_the_hook_does_and_link_to_their_job_even_on_failure(dataflow, hook, run_dag):
    job = dataflow.add_job("sales", "DONE", script=Script.succeeds(metrics={"orders": 5}))
    job.add_message("Careful", "WARNING")
    denied = dataflow.add_job("private")
    dataflow.fail("metrics", 403, job=denied)
    with DAG("reading") as dag:
        operators.DataflowListJobsOperator(task_id="list", filter="terminated")
        operators.DataflowGetJobMetricsOperator(task_id="metrics", job_id=job.id)
        operators.DataflowListJobMessagesOperator(task_id="messages", job_id=job.id, minimum_importance="warning")
        operators.DataflowGetJobMetricsOperator(task_id="denied", job_name="private")

    run = run_dag(dag)

    assert job_names(run["list"].value) == ["sales"]
    assert run["metrics"].value["metrics"] == hook.get_job_metrics(job.id)["metrics"] != []
    assert texts(run["messages"].value) == ["Careful"]
    assert isinstance(run["denied"].error, errors.PermissionDeniedError)
    for name, linked in ("metrics", job), ("messages", job), ("denied", denied):
        assert shown_link(run[name].xcoms) == hook.get_job(linked.id)["jobUrl"]
