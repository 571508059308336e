"""Every action of tests/stack/matrix.py, in every phase."""

import shutil
import traceback
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.report import Figure, none_of
from tests.chaos.servers import postgres
from tests.stack import matrix
from tests.stack.cases import PHASES
from tests.stack.quick_airflow import quick_airflow

AT_ONCE = 12


def run(logs, *, unkind):
    print("Starting PostgreSQL and Airflow", flush=True)
    with postgres() as database_url, quick_airflow(database_url=database_url) as stack:
        with ThreadPoolExecutor(AT_ONCE) as threads:
            cases = {
                "/".join(case): threads.submit(_passes, "/".join(case), matrix.play, stack, *case, unkind=unkind)
                for case in matrix.all_cases()
            }
        verdicts = {name: case.result() for name, case in cases.items()}
        name, deferred = "stall_the_triggerer", [phase for phase in PHASES if phase != "blocking"]
        verdicts[name] = _passes(name, matrix.stall_the_triggerer, stack, deferred, unkind=unkind)
        if logs:
            shutil.copytree(stack.home / "logs", logs, dirs_exist_ok=True, symlinks=True)
    failed = [name for name, has_passed in verdicts.items() if not has_passed]
    return [Figure("Cases", len(verdicts)), none_of("Cases that failed", failed)]


def _passes(name, play, *arguments, **options):
    try:
        play(*arguments, **options)
    except Exception:
        print(f"FAILED  {name}\n{traceback.format_exc()}", flush=True)
        return False
    print(f"ok      {name}", flush=True)
    return True
