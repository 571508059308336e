"""What the emulator's own record says."""

import statistics
from itertools import combinations

DONE = "JOB_STATE_DONE"
FAILED = "JOB_STATE_FAILED"


def day_launched(request):
    return _day_in(request.body.get("launchParameter", request.body)["jobName"])


def day_of(job):
    return _day_in(job.name)


def _day_in(job_name):
    return job_name.removeprefix("report-").partition("-at-")[0]


def order_of(jobs):
    """Spearman's correlation of the order in which the days got their first jobs with that of their dates."""
    days = list(dict.fromkeys(map(day_of, jobs)))
    return statistics.correlation([sorted(days).index(day) for day in days], range(len(days))) if days[1:] else 1


def days_without_one_success(days, jobs):
    successes = [day_of(job) for job in jobs if job.state == DONE]
    return [day for day in sorted({*days, *successes}) if successes.count(day) != days.count(day)]


def days_with_two_at_once(jobs):
    """``jobs`` are oldest first."""
    pairs = combinations(jobs, 2)
    return sorted({day_of(new) for old, new in pairs if day_of(old) == day_of(new) and _is_active(old, new.created)})


def most_at_once(jobs):
    return max((sum(_is_active(other, job.created) for other in jobs) for job in jobs), default=0)


def _is_active(job, moment):
    return job.created <= moment and (job.active or moment < job.history[-1].time)


def is_quota_refusal(launch):
    return b"jobs-per-project quota" in launch.content or b"Dataflow quota error" in launch.content


def is_lost_answer(launch):
    """It made a job, and a fault took the place of the answer."""
    return launch.faulted and launch.job_id is not None
