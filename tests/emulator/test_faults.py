import contextlib

import httpx
import pytest

from dataflow_provider.emulator import Emulator, Script
from tests.emulator.support import TEMPLATE, Api, refusal


@pytest.fixture
def job(dataflow):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING"))
    return dataflow.add_job("old")


@pytest.mark.parametrize(
    ("status", "name", "text"),
    [
        (401, "UNAUTHENTICATED", "invalid authentication credentials"),
        (403, "PERMISSION_DENIED", "Permission 'dataflow.jobs.get' denied on project: 'example-project'"),
        (404, "NOT_FOUND", "could not be found in our system"),
        (429, "RESOURCE_EXHAUSTED", "Quota exceeded for quota metric"),
        (499, "CANCELLED", "The operation was cancelled."),
        (503, "UNAVAILABLE", "currently unavailable"),
    ],
)
def test_a_fault_has_a_realistic_body_and_passes(dataflow, api, job, status, name, text):
    dataflow.fail("get", status)
    answer = refusal(api.get(f"jobs/{job.id}"))
    assert answer.startswith(f"{status} {name}") and text in answer
    assert api.read(job)["id"] == job.id


def test_a_fault_catches_only_its_job_and_its_turns(dataflow, api, job):
    other = dataflow.add_job("other")
    dataflow.fail("get", job=job, skip=1, times=2)
    for one in job, other, job, job, job:
        api.get(f"jobs/{one.id}")
    assert [request.status for request in dataflow.requests] == [200, 200, 503, 503, 200]


def test_a_lasting_error_page_until_cleared(dataflow, api):
    dataflow.fail("*", 502, times=None, html=True)
    assert all(api.get("jobs").text.startswith("<!DOCTYPE html>") for _ in range(3))
    dataflow.clear_faults()
    assert api.names() == []


@pytest.mark.parametrize("carry_out", [False, True])
def test_a_reset_with_or_without_effect(dataflow, api, job, carry_out):
    dataflow.fail("launch", reset=True, carry_out=carry_out)
    with pytest.raises(httpx.ReadError, match="reset"):
        api.flex()
    assert len(dataflow.jobs) == 1 + carry_out
    assert dataflow.requests[0].status is None


@pytest.mark.parametrize("stall", [lambda d: d.fail("list", hang=True), lambda d: d.delay("list", 3600)])
def test_a_stalled_call_holds_up_no_other(dataflow, api, stall):
    stall(dataflow)
    with pytest.raises(httpx.ReadTimeout):
        api.get("jobs", timeout=httpx.Timeout(5, read=0.2))
    dataflow.clear_faults()
    assert api.names() == []


def test_a_delayed_call_is_answered(dataflow, api, job):
    dataflow.delay("list", 0.01)
    assert api.names() == ["old"]


def test_random_faults_repeat_with_their_seed(tmp_path):
    def outcomes(seed):
        with Emulator(tmp_path) as dataflow, Api(dataflow) as api:
            dataflow.fail_randomly(0.5, seed=seed)
            for _ in range(40):
                with contextlib.suppress(httpx.ReadError):
                    api.get("jobs")
        return [request.status for request in dataflow.requests]

    assert outcomes(1) == outcomes(1) != outcomes(2)
    assert {200, 503, None} <= set(outcomes(1))


def test_hooks_run_on_either_side_of_the_effect(dataflow, api, job):
    seen = []
    dataflow.before("launch", lambda request: seen.append((len(dataflow.jobs), request.job_id)))
    dataflow.after("launch", lambda request: seen.append((len(dataflow.jobs), request.job_id)))
    job_id = api.flex().json()["job"]["id"]
    assert seen == [(1, None), (2, job_id)]


def test_a_hook_can_race_the_request_over_http(dataflow, api, job):
    with Api(dataflow) as rival:
        dataflow.before("launch", lambda request: rival.flex())
        assert api.flex().status_code == 409


def test_what_a_hook_raises_is_not_lost(tmp_path):
    with pytest.raises(ZeroDivisionError), Emulator(tmp_path) as dataflow, Api(dataflow) as api:  # noqa: PT012
        dataflow.before("list", lambda request: 1 / 0)
        api.get("jobs")


def test_a_misspelt_call_is_refused(dataflow):
    with pytest.raises(ValueError, match="no call 'gets'"):
        dataflow.fail("gets")
