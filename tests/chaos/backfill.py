"""A backfill under faults and kills."""

import random
import shutil
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

from dataflow_provider.demo.stack import AirflowStack
from dataflow_provider.emulator import Emulator, Script, Step
from tests.chaos import record, report
from tests.chaos.killer import Killer
from tests.chaos.postgres import postgres

DAG_ID = "chaos_backfill"
FIRST_DAY = date(2024, 1, 1)
MOST_DAYS = 100  # one page of Airflow's API
QUOTA = 5
RUNS_AT_ONCE = 9
SHARE_OF_CALLS = 0.1
SECONDS_WITHOUT_PROGRESS = 180
SETTINGS = {
    # A dead triggerer's waits move to the next one after 5 s, not 30.
    "AIRFLOW__TRIGGERER__JOB_HEARTBEAT_SEC": "1",
    "AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "5",
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "1",
}


def run(count, seed, logs, *, unkind):
    days = [str(FIRST_DAY + timedelta(days=number)) for number in range(count)]
    print("Starting PostgreSQL, the emulator and Airflow", flush=True)
    with (
        postgres() as database_url,
        tempfile.TemporaryDirectory(prefix="dataflow-chaos-") as storage,
        Emulator(storage, unkind=unkind, max_active_jobs=QUOTA, list_queued_jobs=False) as dataflow,
        AirflowStack(
            Path(__file__).with_name("dags"),
            database_url=database_url,
            env={"AIRFLOW_CONN_DATAFLOW_DEFAULT": dataflow.connection(), **SETTINGS},
        ) as stack,
    ):
        dataflow.add_template("gs://shop/templates/report.json", *scripts(len(days), seed))
        lose_launch_answers(dataflow, len(days), seed)
        dataflow.fail_randomly(SHARE_OF_CALLS, seed=seed)
        stack.wait_for(lambda: DAG_ID in stack.api.dag_ids(), "the DAG to be parsed")
        killer = Killer(stack, dataflow, DAG_ID, seed)
        dates = f"--from-date={days[0]}", f"--to-date={days[-1]}"
        stack.run("backfill", "create", f"--dag-id={DAG_ID}", *dates, f"--max-active-runs={RUNS_AT_ONCE}")

        run_states = see_through(stack, dataflow, killer, days)
        tasks = stack.api.call("GET", f"/dags/{DAG_ID}/dagRuns/~/taskInstances", limit=MOST_DAYS)["task_instances"]
        if logs:
            shutil.copytree(stack.home / "logs", logs, dirs_exist_ok=True, symlinks=True)
        return report.figures(days, dataflow, tasks, run_states, killer.kills)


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
        runs = stack.api.call("GET", f"/dags/{DAG_ID}/dagRuns", limit=MOST_DAYS)["dag_runs"]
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
