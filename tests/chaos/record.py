"""What the emulator's own record says."""

from itertools import combinations

DONE = "JOB_STATE_DONE"
FAILED = "JOB_STATE_FAILED"


def day_launched(request):
    return request.body["launchParameter"]["parameters"]["day"]


def day_of(job):
    return job.parameters["day"]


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
