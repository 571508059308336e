"""What each answer of Dataflow becomes, and which calls are sent again."""

import pytest

from dataflow_provider.core import errors
from dataflow_provider.emulator import Script
from dataflow_provider.hooks import DataflowHook

pytestmark = pytest.mark.usefixtures("clock")

TEMPLATE = "gs://shop/sales.json"
PLACE = "project example-project, region us-central1"


def launch(**arguments):
    return DataflowHook().launch_flex_template(TEMPLATE, job_name="sales", poll_interval=0.01, **arguments)


@pytest.mark.parametrize(
    ("status", "said", "kind", "advice"),
    [
        (400, "Found unexpected parameters: ['x'", errors.RejectedError, "Correct"),
        (400, f"Invalid template file {TEMPLATE}", errors.RejectedError, "Correct"),
        (401, "Request is missing required authentication credential.", errors.CredentialsError, "key"),
        (
            403,
            "Could not create workflow",
            errors.PermissionDeniedError,
            "jobs.create, which roles/dataflow.developer",
        ),
        (
            403,
            "Current user cannot act as service account X",
            errors.PermissionDeniedError,
            "serviceAccountUser",
        ),
        (
            403,
            "API has not been used in project 1 before or it is disabled.",
            errors.PermissionDeniedError,
            "Enable",
        ),
        (
            403,
            "Template file failed to load: Permissions denied.",
            errors.PermissionDeniedError,
            "storage.objects.get",
        ),
        (404, "Unable to open template file", errors.NotFoundError, "template's path"),
    ],
)
def test_a_refused_launch_says_what_was_asked_answered_and_what_to_do(dataflow, status, said, kind, advice):
    dataflow.fail("launch", status, message=said, times=None)

    with pytest.raises(kind) as raised:
        launch()

    for part in (f"launch {TEMPLATE}", PLACE, str(status), said, advice):
        assert part in str(raised.value)
    assert len(dataflow.calls("launch")) == (2 if status == 401 else 1)


@pytest.mark.parametrize(
    "detail",
    [
        {"parameterViolations": [{"parameter": "dsn", "description": "Bad value 'hunter22'"}]},
        {"fieldViolations": [{"field": "dsn", "description": "Bad value 'hunter22'"}]},
    ],
)
def test_violations_are_shown_without_the_parameters_value(dataflow, detail):
    error = {"code": 400, "status": "INVALID_ARGUMENT", "message": "Invalid.", "details": [detail]}
    dataflow.fail("launch", 400, body={"error": error})

    with pytest.raises(errors.RejectedError, match="dsn: Bad value") as raised:
        launch(parameters={"dsn": "hunter22"})
    assert "hunter22" not in str(raised.value)


def test_a_name_that_another_job_holds_is_left_alone(dataflow):
    dataflow.add_template(TEMPLATE, Script.succeeds())
    holder = dataflow.add_job("sales")

    with pytest.raises(errors.NameTakenError, match=holder.id):
        launch()
    assert [job.state for job in dataflow.jobs] == ["JOB_STATE_RUNNING"]


@pytest.mark.parametrize(
    ("call", "method", "permission"),
    [
        ("get", "get_job", "dataflow.jobs.get"),
        ("metrics", "get_job_metrics", "dataflow.metrics.get"),
        ("messages", "list_job_messages", "dataflow.messages.list"),
    ],
)
def test_a_denied_read_names_the_permission_and_is_not_repeated(dataflow, call, method, permission):
    job = dataflow.add_job("sales")
    dataflow.fail(call, 403, message="Denied.")

    with pytest.raises(errors.PermissionDeniedError, match=f"{job.id} in {PLACE}.*{permission}.*dataflow.developer"):
        getattr(DataflowHook(), method)(job.id)
    assert len(dataflow.calls(call)) == 1


def test_an_unknown_job_says_what_to_check(dataflow):
    with pytest.raises(errors.NotFoundError, match=f"nothing in {PLACE}.*Check the project, the region and the job id"):
        DataflowHook().get_job("nothing")


@pytest.mark.parametrize(
    "fault",
    [
        *({"status": status} for status in (404, 408, 429, 499, 500, 503, 504)),
        {"status": 502, "html": True},
        {"status": 200, "html": True},
        {"reset": True},
        {"hang": True},
    ],
    ids=str,
)
def test_a_read_outlasts_a_hiccup(dataflow, fault):
    job = dataflow.add_job("sales")
    dataflow.fail("get", **fault)

    assert DataflowHook(request_timeout=1).get_job(job.id, poll_interval=0.01)["jobName"] == "sales"
    assert len(dataflow.calls("get")) == 2


def test_a_list_that_lacks_the_region_is_asked_for_again(dataflow):
    dataflow.add_job("sales")
    dataflow.fail("list", 200, body={"failedLocation": [{"name": "us-central1"}]})

    assert DataflowHook().list_jobs()["jobCount"] == 1


def test_a_page_that_fails_is_repeated_alone(dataflow):
    dataflow.settings.page_size = 1
    for name in "abc":
        dataflow.add_job(name)
    dataflow.fail("list", 503, skip=1)

    assert sorted(job["jobName"] for job in DataflowHook().list_jobs()["jobs"]) == ["a", "b", "c"]
    assert len(dataflow.calls("list")) == 4


def test_the_connection_test_gives_up_soon_and_shows_no_error_page(dataflow):
    dataflow.fail("list", 502, html=True, times=None)

    passed, message = DataflowHook().test_connection()

    assert not passed
    assert f"list jobs in {PLACE}: the answer was 502" in message
    assert "<html" not in message
    assert len(dataflow.requests) == 2


@pytest.mark.parametrize("fault", [{"status": 499}, {"status": 503}, {"reset": True}], ids=str)
def test_an_unanswered_launch_is_sent_again_only_after_a_look(dataflow, fault):
    dataflow.add_template(TEMPLATE, Script.succeeds())
    dataflow.fail("launch", **fault)

    result = launch()

    calls = [request.call for request in dataflow.requests]
    assert (calls[0], set(calls[1:-1]), calls[-1]) == ("launch", {"list"}, "launch")
    assert [job.id for job in dataflow.jobs] == [result["jobId"]]
