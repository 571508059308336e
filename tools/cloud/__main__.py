"""Say what will be launched, ask, run it, print the table, and leave no job running."""

import argparse
import json
import os
import signal
import sys
import tempfile
import uuid

EXAMPLE = "make test-cloud PROJECT=my-project REGION=us-central1 BUCKET=my-bucket"
PLAN = """\
This launches two batch jobs in project {project}, region {region}, with your Application Default Credentials:

  {name}-classic  Google's Word_Count, on one worker. It writes to {folder}/
  {name}-flex     Google's Yaml_Template, on one worker. It logs three numbers

It also sends launches that Dataflow should refuse or only validate. If one of those makes a job, that is cancelled.
Together they take about 15 minutes and cost roughly 0.10 USD. The files in the bucket are left for you to delete.
"""


def main():
    arguments = _parser().parse_args()
    if missing := [name.upper() for name in ("project", "region", "bucket") if not getattr(arguments, name).strip()]:
        return f"Give {' and '.join(missing)}, as in: {EXAMPLE}"
    with tempfile.TemporaryDirectory(prefix="airflow-") as home:
        _use_own_airflow(home, arguments)
        return _run(arguments)


def _parser():
    parser = argparse.ArgumentParser(prog="make test-cloud", description=__doc__)
    for name in ("project", "region", "bucket", "endpoint"):
        parser.add_argument(f"--{name}", default="")
    parser.add_argument("--poll", type=float, default=10, help="seconds between two polls")
    return parser


def _use_own_airflow(home, arguments):
    """So that no connection or secrets backend of the user's can lead to another project."""
    for name in [name for name in os.environ if name.startswith("AIRFLOW")]:
        del os.environ[name]
    extra = {"project_id": arguments.project, "region": arguments.region, "endpoint": arguments.endpoint or None}
    connection = json.dumps({"conn_type": "dataflow", "extra": extra})
    os.environ.update(
        AIRFLOW_HOME=home, AIRFLOW_CONN_DATAFLOW_DEFAULT=connection, AIRFLOW__LOGGING__LOGGING_LEVEL="ERROR"
    )


def _run(arguments):
    from rich.console import Console
    from rich.table import Table

    from dataflow_provider.core import values
    from dataflow_provider.core.errors import DataflowError
    from dataflow_provider.hooks import DataflowHook
    from tools.cloud.jobs import Trial

    name, hook = f"provider-check-{uuid.uuid4().hex[:8]}", DataflowHook()
    try:
        bucket = arguments.bucket.strip().removeprefix("gs://").rstrip("/")
        folder, place = values.read("BUCKET", values.storage_path, f"gs://{bucket}/{name}"), hook.place
    except DataflowError as error:
        return str(error)
    print(PLAN.format(project=place.project_id, region=place.region, name=name, folder=folder))
    print("Type yes to go on: ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        return "Nothing was launched."

    trial, problem = Trial(hook, name, folder, arguments.poll), None
    _on_stop_signals(lambda *_: sys.exit("It was interrupted."))
    try:
        trial.run()
    except (DataflowError, SystemExit) as error:
        problem = str(error)
    finally:
        # A second Ctrl-C must not leave a job running.
        _on_stop_signals(signal.SIG_IGN)
        left = trial.stop_every_job()
    table = Table("Topic", "The emulator's guess", "This project", "Verdict")
    for row in trial.rows():
        table.add_row(*row)
    Console(markup=False, highlight=False, width=160).print(table)
    print(left or "No job is left running.")
    return "\n".join(filter(None, [*trial.failures, problem])) or (1 if left else None)


def _on_stop_signals(handler):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handler)


if __name__ == "__main__":
    sys.exit(main())
