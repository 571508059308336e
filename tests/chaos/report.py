"""The figures of a run, and the bounds that they must keep."""

from typing import NamedTuple

from tests.chaos import killer, record


class Figure(NamedTuple):
    name: str
    value: float
    must_be: str = ""
    holds: bool = True


def none_of(name, culprits):
    return Figure(name, len(culprits), f"0, not {' '.join(culprits)}" if culprits else "0", not culprits)


def some(name, count):
    return Figure(name, count, "above 0", count > 0)


def figures(days, dataflow, tasks, run_states, kills, work):
    """``tasks`` are Airflow's records, ``run_states`` has each day's DAG run, and ``work`` is by process."""
    jobs, launches = [job for job in dataflow.jobs if not job.over_quota], dataflow.calls("launch")
    refusals = sum(map(record.is_quota_refusal, launches)) + len(dataflow.jobs) - len(jobs)
    return [
        Figure("Days", len(days)),
        Figure("Jobs", len(jobs)),
        Figure("Jobs that succeeded", sum(job.state == record.DONE for job in jobs)),
        some("Jobs that failed, as scripted", sum(job.state == record.FAILED for job in jobs)),
        some("Jobs from the Python file", sum(job.kind == "classic" for job in jobs)),
        Figure("Start order against date order", round(record.order_of(jobs), 2)),
        Figure("Most jobs at once", record.most_at_once(jobs)),
        none_of("Days without exactly one successful job", record.days_without_one_success(days, jobs)),
        none_of("Days with two jobs at once", record.days_with_two_at_once(jobs)),
        none_of("Jobs left running", [job.name for job in jobs if job.active]),
        none_of("DAG runs that did not succeed", [day for day in days if run_states.get(day) != "success"]),
        Figure("Task tries", sum(task["try_number"] for task in tasks)),
        *(some(f"  Runs on {name}", count) for name, count in work.items()),
        Figure("API calls", len(dataflow.requests)),
        some("API calls that failed or lost their answer", sum(call.faulted for call in dataflow.requests)),
        Figure("Launch requests", len(launches)),
        some("Launches that made a job and lost the answer", sum(map(record.is_lost_answer, launches))),
        some("Launches refused for the quota", refusals),
        Figure("Launches refused for a taken name", sum(launch.status == 409 for launch in launches)),
        some("Workers killed around a launch", sum(kill in killer.AT_LAUNCH for kill in kills)),
        *(Figure(f"  {moment}", kills.count(moment)) for moment in killer.AT_LAUNCH),
        some(killer.ANY_TIME, kills.count(killer.ANY_TIME)),
        some(killer.TRIGGERER, kills.count(killer.TRIGGERER)),
    ]


def table(figures):
    rows = [("", "Count", "Must be", True), *figures]
    return "\n".join(
        f"{name:<50} {value:>6}  {must_be}{'' if holds else '  <- FAILED'}".rstrip()
        for name, value, must_be, holds in rows
    )
