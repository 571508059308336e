"""The checks of `make chaos` notice what they are there for. These tests need no Airflow."""

from tests.chaos import record


def add_job(dataflow, day, created, ended=None, state=None):
    times = {"created": f"2026-01-01T{created}:00Z", "ended": ended and f"2026-01-01T{ended}:00Z"}
    dataflow.add_job(f"report-{day}-at-{created}", state, **times)


def test_a_day_needs_exactly_one_success(dataflow):
    add_job(dataflow, "once", "01:00", "02:00", "FAILED")
    add_job(dataflow, "once", "03:00", "04:00")
    add_job(dataflow, "twice", "01:00", "02:00")
    add_job(dataflow, "twice", "03:00", "04:00")
    add_job(dataflow, "unasked", "01:00", "02:00")

    days = record.days_without_one_success(["never", "once", "twice"], dataflow.jobs)

    assert days == ["never", "twice", "unasked"]


def test_jobs_of_one_day_may_follow_each_other_but_not_overlap(dataflow):
    add_job(dataflow, "in turn", "01:00", "02:00", "FAILED")
    add_job(dataflow, "in turn", "03:00", "04:00")
    add_job(dataflow, "overlap", "01:00", "03:00", "FAILED")
    add_job(dataflow, "overlap", "02:00", "04:00")
    add_job(dataflow, "still running", "01:00")
    add_job(dataflow, "still running", "05:00", "06:00")

    assert record.days_with_two_at_once(dataflow.jobs) == ["overlap", "still running"]
