"""Lists, messages, metrics and logs."""

import pytest

from dataflow_provider.emulator import LogLine, Message, Metric, Script
from tests.emulator.support import refusal


def day(number):
    return f"2026-01-{number:02}T00:00:00Z"


@pytest.fixture
def four_jobs(dataflow):
    dataflow.add_job("sales", created=day(2), labels={"team": "shop"})
    dataflow.add_job("slow", created=day(1), ended=day(9))
    dataflow.add_job("sales-eu", "QUEUED", created=day(4))
    dataflow.add_job("quick", "FAILED", created=day(3), ended=day(5))


@pytest.mark.usefixtures("four_jobs")
@pytest.mark.parametrize("empty_pages", [False, True])
@pytest.mark.parametrize(
    ("query", "names"),
    [
        ({}, ["sales-eu", "quick", "sales", "slow"]),
        ({"filter": "ALL"}, ["sales-eu", "sales", "slow", "quick"]),
        ({"filter": "ACTIVE"}, ["sales-eu", "sales"]),
        ({"filter": "TERMINATED"}, ["slow", "quick"]),
        ({"name": "sales"}, ["sales"]),
        ({"createTimeRange.startTime": day(2), "createTimeRange.endTime": day(4)}, ["quick", "sales"]),
        ({"terminationTimeRange.startTime": day(6)}, ["slow"]),
    ],
)
def test_lists_across_pages(dataflow, api, query, names, empty_pages):
    dataflow.settings.page_size, dataflow.settings.empty_pages = 1, empty_pages
    assert api.names(**query) == names
    assert ("jobs" not in dataflow.requests[0].answer) == empty_pages


@pytest.mark.usefixtures("four_jobs")
def test_what_lists_leave_out(dataflow, api):
    assert [job.name for job in dataflow.jobs] == ["slow", "sales", "quick", "sales-eu"]
    assert "labels" not in api.get("jobs").text
    assert api.read(dataflow.jobs[1])["labels"] == {"team": "shop"}
    assert api.get("jobs?name=none").json() == {}
    dataflow.settings.list_queued_jobs = False
    assert api.names(filter="ACTIVE") == ["sales"]


def test_the_aggregated_list_spans_regions_and_ignores_the_name(dataflow, api):
    dataflow.add_job("us")
    dataflow.add_job("eu", region="europe-west1")
    dataflow.add_job("theirs", project="other")
    assert api.names(f"{dataflow.url}/v1b3/projects/example-project/jobs:aggregated", name="us") == [
        "eu",
        "us",
    ]


def test_a_job_that_ends_between_pages_hides_no_other(dataflow, api):
    jobs = [dataflow.add_job(f"job-{n}") for n in range(250)]
    dataflow.after("list", lambda request: jobs[-1].set_state("DONE"))
    assert api.names(filter="ACTIVE", pageSize=1000) == [job.name for job in reversed(jobs)]
    assert [len(request.answer["jobs"]) for request in dataflow.requests] == [100, 100, 50]


@pytest.mark.parametrize(
    "query",
    ["filter=NONSENSE", "pageToken=junk", "pageSize=-1", "createTimeRange.startTime=today", "colour=red"],
)
def test_a_bad_query_is_a_400(api, query):
    assert refusal(api.get(f"jobs?{query}")).startswith("400 INVALID_ARGUMENT")


@pytest.mark.parametrize("fraction", ["", ".120", ".120300"])
def test_times_have_as_few_digits_as_hold_them(dataflow, api, fraction):
    job = dataflow.add_job("sales", created=f"2026-01-01T05:30:00{fraction}+05:30")
    assert api.read(job)["createTime"] == f"2026-01-01T00:00:00{fraction}Z"


def test_messages_by_level_and_time(dataflow, api):
    job = dataflow.add_job("sales", created=day(1), script=Script.holds("RUNNING", messages=[Message("a", "debug")]))
    job.add_message("c", "ERROR", day(3))
    job.add_message("b", "WARNING", day(2))
    assert api.texts(job, pageSize=1) == ["a", "b", "c"]
    assert api.texts(job, "WARNING") == ["b", "c"]
    assert api.texts(job, startTime=day(2), endTime=day(3)) == ["b"]


def test_autoscaling_events_come_whatever_the_level(dataflow, api):
    answer = api.read(dataflow.add_job("sales"), "/messages", minimumImportance="JOB_MESSAGE_ERROR")
    assert list(answer) == ["autoscalingEvents"]
    assert answer["autoscalingEvents"][0]["targetNumWorkers"] == "1"


def test_metrics_come_twice_unless_only_tentative(api):
    raw = {"name": {"name": "seen", "origin": "user"}, "set": ["a"]}
    metrics = [Metric("rows", 0, tentative=2), Metric("late", tentative=1), Metric("TotalVcpuTime", 9), raw]
    job = api.start(Script.holds("PENDING", metrics=metrics, element_counts={"Read": 7}))
    assert list(api.read(job, "/metrics")) == ["metricTime"]
    job.set_state("DONE")

    entries = api.read(job, "/metrics")["metrics"]
    entries.remove(raw)
    assert [(e["name"]["name"], e["name"]["context"].get("tentative"), e["scalar"]) for e in entries] == [
        ("rows", "true", 2),
        ("rows", None, 0),
        ("late", "true", 1),
        ("TotalVcpuTime", "true", 9),
        ("TotalVcpuTime", None, 9),
        ("ElementCount", "true", 7),
        ("ElementCount", None, 7),
    ]
    assert entries[4]["name"]["context"] == {"original_name": "Service-cpu_num_seconds"}
    assert entries[6]["name"]["context"]["output_user_name"] == "Read-out0"
    future = "2999-01-01T00:00:00Z"
    assert api.read(job, "/metrics", startTime=future) == {"metricTime": future}


def test_a_metric_keeps_only_its_latest_value(dataflow, api):
    job = dataflow.add_job("sales")
    job.set_metric("rows", 1)
    job.set_metric("rows", 2)
    assert [entry["scalar"] for entry in api.read(job, "/metrics")["metrics"]] == [2, 2]


def test_log_lines_by_severity_order_and_page(api):
    job = api.start(Script.holds("FAILED", logs=["a", LogLine("b", "ERROR"), LogLine("c", "WARNING", "worker")]))
    assert [entry.get("textPayload") for entry in api.logs(job).json()["entries"]] == ["a", "b", None]

    query = {"also": "severity>=WARNING", "orderBy": "timestamp desc", "pageSize": 1}
    first = api.logs(job, **query).json()
    second = api.logs(job, **query, pageToken=first["nextPageToken"]).json()
    assert first["entries"][0]["jsonPayload"] == {"message": "c"}
    assert second["entries"][0]["textPayload"] == "b" and "nextPageToken" not in second
    assert api.logs(job, 'timestamp>="2999-01-01T00:00:00Z"').json() == {}
    assert api.logs(job, resourceNames=["projects/other"]).json() == {}


@pytest.mark.parametrize("also", ["OR severity=ERROR", "colour=red", "severity>=LOUD", '"free text"'])
def test_a_log_filter_that_is_not_understood_is_refused(dataflow, api, also):
    assert "Unparseable filter" in refusal(api.logs(dataflow.add_job("sales"), also))
