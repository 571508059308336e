"""A backfill under faults and kills."""

import random
import shutil
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from dataflow_provider.demo import examples
from dataflow_provider.emulator import Emulator, Script, Step
from tests.chaos import record, report
from tests.chaos.celery_stack import celery_stack
from tests.chaos.killer import Killer

DAGS = Path(__file__).with_name("dags")
DAG_IDS = ("weekdays", "weekends")
FIRST_DAY = date(2024, 1, 1)
FEWEST_DAYS = 7  # for both DAGs to have a run
MOST_DAYS = 100  # one page of Airflow's API
QUOTA = 5
RUNS_AT_ONCE = (7, 2)
SHARE_OF_CALLS = 0.1
SECONDS_WITHOUT_PROGRESS = 180
SETTINGS = {
    # A dead triggerer's waits move to the other one after 10 s, not 30.
    "AIRFLOW__TRIGGERER__JOB_HEARTBEAT_SEC": "1",
    "AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "10",
}


def run(count, seed, logs, *, unkind):
    days = [str(FIRST_DAY + timedelta(days=number)) for number in range(count)]
    print("Starting PostgreSQL, Redis, the emulator and Airflow", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="dataflow-chaos-") as storage,
        Emulator(storage, unkind=unkind, max_active_jobs=QUOTA, list_queued_jobs=False) as dataflow,
        celery_stack(DAGS, {"AIRFLOW_CONN_DATAFLOW_DEFAULT": dataflow.connection(), **SETTINGS}) as stack,
    ):
        examples.stage(dataflow.root)
        dataflow.add_template("gs://shop/templates/report.json", *scripts(count * 5 // 7, seed))
        dataflow.add_template("gs://shop/temp/*", *scripts(count * 2 // 7, seed))
        lose_launch_answers(dataflow, count, seed)
        dataflow.fail_randomly(SHARE_OF_CALLS, seed=seed)
        stack.wait_for(lambda: set(DAG_IDS) <= set(stack.api.dag_ids()), "the DAGs to be parsed")
        killer = Killer(stack, dataflow, seed)
        for dag_id, at_once in zip(DAG_IDS, RUNS_AT_ONCE, strict=True):
            stack.backfill(dag_id, days[0], days[-1], at_once)

        run_states = see_through(stack, dataflow, killer, days)
        if logs:
            shutil.copytree(stack.home, logs, dirs_exist_ok=True, symlinks=True)
        return report.figures(days, dataflow, stack.tasks(), run_states, killer.kills, stack.work_done())


def scripts(count, seed):
    """One for each job in turn. One in twelve fails, and the last, which repeats, succeeds."""
    dice = random.Random(f"{seed} jobs")
    failing = dice.sample(range(count), 1 + count // 12)
    for number in range(count + 1):
        # The retry of a killed worker often comes while its job is still queued, and so missing from lists.
        start = [Step("QUEUED", seconds=dice.uniform(1, 8)), Step("PENDING", seconds=1)]
        end = record.FAILED if number in failing else record.DONE
        yield Script([*start, Step("RUNNING", seconds=dice.uniform(2, 8)), end], errors=["Out of memory"])


def lose_launch_answers(dataflow, count, seed):
    """Random faults alone would hit this, the worst case, about twice in 60 days. The first always makes a job."""
    for skip in [0, *random.Random(f"{seed} answers").sample(range(1, 2 * count), count // 6)]:
        dataflow.fail("launch", reset=True, carry_out=True, skip=skip)


def see_through(stack, dataflow, killer, days):
    """Kill until every run has ended, or none has for too long. Returns the state of each day's run."""
    ended, last_progress = 0, time.monotonic()
    while True:
        stack.check_alive()
        runs = stack.api.call("GET", "/dags/~/dagRuns", limit=MOST_DAYS)["dag_runs"]
        states = {run["logical_date"][:10]: run["state"] for run in runs}
        if (count := sum(state in ("success", "failed") for state in states.values())) > ended:
            ended, last_progress = count, time.monotonic()
            print(
                f"{ended} of {len(days)} runs ended, {len(dataflow.jobs)} jobs, {len(killer.kills)} kills", flush=True
            )
        if ended >= len(days):
            return states
        if time.monotonic() - last_progress > SECONDS_WITHOUT_PROGRESS:
            print(f"Giving up: no run has ended for {SECONDS_WITHOUT_PROGRESS} s.")
            return states
        killer.strike_if_due()
        time.sleep(1)
