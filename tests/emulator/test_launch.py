import json

import pytest

from dataflow_provider.emulator import Script
from tests.emulator.support import TEMPLATE, Api, ended, refusal, states, wait_until


@pytest.fixture(autouse=True)
def template(dataflow):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING"))


def test_a_launch_answer_has_no_state_and_only_classic_has_a_type(api):
    flex, classic = api.flex("a").json()["job"], api.classic("b").json()["job"]
    assert set(flex) == {"id", "projectId", "name", "location", "createTime", "startTime", "currentStateTime"}
    assert set(classic) == {*flex, "type"}
    assert flex["currentStateTime"] == "1970-01-01T00:00:00Z"


def test_the_job_records_what_was_launched(dataflow, api):
    environment = {"maxWorkers": 4, "additionalUserLabels": {"team": "shop"}}
    api.flex(parameters={"day": "monday"}, environment=environment)
    [job], [request] = dataflow.jobs, dataflow.calls("launch")
    assert (job.name, job.template, job.parameters) == ("sales", TEMPLATE, {"day": "monday"})
    assert (job.environment, job.labels) == (environment, {"team": "shop"})
    assert (request.job_id, request.status) == (job.id, 200)


def test_launches_take_successive_scripts_and_validation_takes_none(dataflow, api):
    dataflow.add_template(TEMPLATE, Script.holds("FAILED"), Script.holds("DONE"))
    assert api.flex(validate=True).json() == {}
    for _ in range(3):
        api.flex()
    assert [states(job) for job in dataflow.jobs] == [["FAILED"], ["DONE"], ["DONE"]]


def test_a_name_is_taken_only_while_active_and_only_in_its_region(dataflow, api):
    holder = dataflow.add_job("sales")
    assert "409 ALREADY_EXISTS" in refusal(api.flex())
    assert "could not be created. Causes: " in refusal(api.classic())
    assert api.flex(validate=True).status_code == 200
    dataflow.settings.validation_conflicts = True
    assert api.flex(validate=True).status_code == 409
    with Api(dataflow, "europe-west1") as europe:
        assert europe.flex().status_code == 200
    holder.set_state("DONE")
    assert api.flex().status_code == 200


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"name": "Sales_1"}, "JobName invalid"),
        ({"name": "sales\n"}, "JobName invalid"),
        ({"transformNameMapping": {}}, 'Unknown name "transformNameMapping"'),
        ({"parameters": {"rows": 5}}, "TYPE_STRING"),
        ({"parameters": {"rows": None}}, "TYPE_STRING"),
        ({"parameters": []}, "launch_parameter.parameters"),
        ({"environment": {"bypassTempDirValidation": True}}, "Unknown name"),
        ({"environment": {"maxWorkers": True}}, "TYPE_INT32"),
        ({"environment": {"ipConfiguration": "PRIVATE"}}, "TYPE_ENUM"),
        ({"environment": {"additionalExperiments": "one"}}, "additional_experiments"),
        ({"environment": {"additionalUserLabels": {"Team": "a"}}}, "Invalid label"),
        ({"environment": {"additionalUserLabels": {"1st": "a"}}}, "Invalid label"),
        ({"environment": {"additionalUserLabels": {"run": "a" * 64}}}, "Invalid label"),
        ({"environment": {"additionalUserLabels": {f"k{n}": "" for n in range(65)}}}, "at most 64"),
        ({"environment": {"workerRegion": "a", "workerZone": "b"}}, "mutually exclusive"),
        ({"environment": {"maxWorkers": 1}, "parameters": {"maxWorkers": "1"}}, "parameters are invalid"),
        ({"parameters": {"big": "x" * 2**20}}, "payload size"),
        ({"containerSpecGcsPath": "gs://../outside.json"}, "Invalid template file"),
    ],
)
def test_a_bad_launch_is_a_400_and_makes_no_job(dataflow, api, fields, why):
    answer = refusal(api.flex(**fields))
    assert answer.startswith("400 INVALID_ARGUMENT") and why in answer
    assert dataflow.jobs == []


def test_parameter_violations(dataflow, api):
    dataflow.add_template(TEMPLATE, Script.succeeds(required=["input"], allowed=["limit"]))
    [detail] = api.flex(parameters={"inptu": "x"}).json()["error"]["details"]
    assert detail["parameterViolations"] == [
        {"parameter": "input", "description": "Missing required parameter"},
        {"parameter": "inptu", "description": "Unrecognized parameter"},
    ]
    assert "Found unexpected parameters: ['inptu']" in refusal(api.classic(parameters={"inptu": "x"}))
    assert api.flex(parameters={"input": "x", "limit": "1"}).status_code == 200


def test_a_missing_template_and_one_of_the_wrong_kind(dataflow, api):
    assert "Unable to open template file" in refusal(api.flex(containerSpecGcsPath="gs://shop/none"))
    dataflow.add_template(TEMPLATE, Script.succeeds(), kind="flex")
    assert f"Invalid template file {TEMPLATE}" in refusal(api.classic())


def test_templates_as_files(dataflow, api):
    scripts = [
        {"fails": {"errors": "Boom"}},
        {"script": {"steps": [{"state": "RUNNING", "metrics": {"rows": 3}}], "cancel": "never"}},
    ]
    dataflow.path("gs://shop/spec.json").write_text(json.dumps({"image": "sales", "emulator": scripts}))
    dataflow.path("gs://shop/main.py").write_text("import apache_beam")
    for name in "ab":
        api.flex(name, containerSpecGcsPath="gs://shop/spec.json")
    first, second = dataflow.jobs
    assert api.texts(ended(first), "ERROR") == ["Boom"]
    assert api.committed(second) == {"rows": 3}
    for path in "gs://shop/spec.json", "gs://shop/main.py":
        answer = api.post("/templates:launch", params={"gcsPath": path}, json={"jobName": "c"})
        assert "Invalid template file" in refusal(answer)


@pytest.mark.parametrize("status", [400, 429])
def test_the_concurrent_jobs_quota(dataflow, api, status):
    dataflow.settings.quota_status = status
    jobs = [dataflow.add_job(f"job-{n}") for n in range(25)]
    answer = refusal(api.flex())
    assert answer.startswith(str(status)) and "jobs-per-project quota" in answer
    jobs[0].set_state("DONE")
    assert api.flex().status_code == 200


def test_the_rate_limit(dataflow, api):
    dataflow.settings.launches_per_minute = 2
    assert [api.flex(name).status_code for name in "abc"] == [200, 200, 429]
    dataflow.settings.launches_per_minute = None
    assert api.flex("c").status_code == 200


def test_an_update_replaces_the_old_job_once_the_new_one_runs(dataflow, api):
    old = dataflow.add_job("sales", streaming=True)
    new = api.start(Script.holds("PENDING", streaming=True), update=True)
    assert old.state == "JOB_STATE_RUNNING" and "replacedByJobId" not in api.read(old)
    new.set_state("RUNNING")
    assert old.state == "JOB_STATE_UPDATED"
    assert (api.read(old)["replacedByJobId"], api.read(new)["replaceJobId"]) == (new.id, old.id)


def test_an_incompatible_update_fails_and_leaves_the_old_job(dataflow, api):
    old = dataflow.add_job("sales", streaming=True)
    new = api.start(Script.streams(compatible=False), update=True)
    wait_until(lambda: new.state == "JOB_STATE_FAILED")
    assert f"not compatible with {old.id}" in api.texts(new, "ERROR")[0]
    assert states(old) == ["RUNNING"]


def test_an_update_needs_a_running_streaming_job(dataflow, api):
    assert "Could not find an active job" in refusal(api.flex(update=True))
    dataflow.add_job("sales")
    assert "not a running streaming job" in refusal(api.flex(update=True))
