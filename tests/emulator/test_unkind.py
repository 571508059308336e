"""The worse reading of what is unconfirmed about Dataflow."""

from datetime import datetime, timedelta, timezone
from email.utils import parsedate_to_datetime

import pytest

from dataflow_provider.emulator import Script
from tests.emulator.support import TEMPLATE

DESCRIPTION = {"view": "JOB_VIEW_DESCRIPTION"}


@pytest.fixture(params=[False, True], ids=["kind", "unkind"])
def is_unkind(request, dataflow):
    if request.param:
        dataflow.settings.be_unkind()
    return request.param


def test_labels_are_hidden(api, is_unkind):
    job = api.start(Script.holds("RUNNING"), environment={"additionalUserLabels": {"team": "shop"}})

    assert ("team" in api.read(job).get("labels", {})) != is_unkind


def test_a_queued_job_is_unlisted_behind_an_empty_page_and_takes_no_cancel(api, is_unkind):
    job = api.start(Script.holds("QUEUED"))

    assert [len(page.get("jobs", [])) for page in api.pages("jobs")] == ([0, 0] if is_unkind else [1])
    assert api.stop(job).is_success != is_unkind


def test_the_quota_fails_a_flex_job_that_was_accepted(api, dataflow, is_unkind):
    dataflow.settings.max_active_jobs = 0
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING"))

    assert (api.flex().status_code, api.classic("other").status_code) == ((200, 429) if is_unkind else (400, 400))
    assert [job.over_quota for job in dataflow.jobs] == [True] * is_unkind


def test_the_clock_is_behind_in_every_time_and_in_the_date_header(api, is_unkind):
    job = api.start(Script.holds("RUNNING"))
    date = parsedate_to_datetime(api.get(f"jobs/{job.id}").headers["date"])

    expected = datetime.now(timezone.utc) - timedelta(minutes=6 * is_unkind)
    assert all(abs(moment - expected) < timedelta(minutes=1) for moment in (date, job.created))


def test_a_job_that_failed_to_start_has_no_description(api, is_unkind):
    failed = api.start(Script.holds("QUEUED"), parameters={"day": "monday"})
    failed.fail("The launcher crashed")
    running = api.start(Script.holds("RUNNING"), parameters={"day": "monday"})

    assert api.get(f"jobs/{failed.id}", params=DESCRIPTION).is_success != is_unkind
    assert "monday" in str(api.read(running, **DESCRIPTION)) and "monday" not in str(api.read(running))
