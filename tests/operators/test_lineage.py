"""What assets and OpenLineage are told."""

import json
import os
import subprocess
import sys
from importlib.metadata import version

import pytest
from airflow.providers.common.compat.sdk import DAG, Asset
from airflow.utils.session import create_session
from packaging.version import Version
from sqlalchemy import text

from dataflow_provider import drop_in
from dataflow_provider.emulator import Script
from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator, DataflowListJobsOperator
from dataflow_provider.sensors import DataflowJobSensor
from tests.support.versions import AIRFLOW

pytestmark = [pytest.mark.slow, pytest.mark.quick, pytest.mark.airflow]


def test_an_outlets_event_has_the_job(dataflow, run_dag):
    def add_own(context, *_):
        context["outlet_events"][sales].extra = {"rows": 5}

    dataflow.add_template("gs://shop/t", Script(["RUNNING", "RUNNING", "DONE"]))
    sales = Asset("sales")
    with DAG("outlets", schedule=None) as dag:
        launch = DataflowLaunchFlexTemplateOperator(
            task_id="launch",
            job_name="sales",
            template_spec_path="gs://shop/t",
            wait=True,
            outlets=[sales],
            pre_execute=add_own,
        )
        DataflowJobSensor(task_id="sensor", job_id=launch.output, outlets=[Asset("seen")])
        drop_in.DataflowJobStatusSensor(
            task_id="drop_in", job_id=launch.output["jobId"], expected_statuses="JOB_STATE_DONE", outlets=[Asset("too")]
        )
        DataflowListJobsOperator(task_id="list", outlets=[Asset("listed")])
    if AIRFLOW < (3, 0):
        # Its `dag.test()` does not register a DAG's datasets.
        dag.sync_to_db()

    run = run_dag(dag)

    with create_session() as session:
        table = "asset_event" if AIRFLOW >= (3, 0) else "dataset_event"
        rows = session.execute(text(f"SELECT source_task_id, extra FROM {table} WHERE source_dag_id = 'outlets'"))
        extras = {task_id: json.loads(extra) for task_id, extra in rows}
    job = {key: run["launch"].value[key] for key in ("jobId", "jobName", "currentState", "jobUrl")}
    assert job["currentState"] == "JOB_STATE_DONE"
    assert extras == {"launch": job | {"rows": 5}, "sensor": job, "drop_in": job, "list": {}}


DAG_FILE = """
from airflow.providers.common.compat.sdk import DAG, Asset
from dataflow_provider import drop_in
from dataflow_provider.operators import DataflowDeployStreamingJobOperator, DataflowLaunchFlexTemplateOperator
from dataflow_provider.sensors import DataflowJobSensor

secret = {"url": "jdbc-" + "with-a-secret"}
with DAG("lineage", default_args={"poll_interval": 0.05, "poll_sleep": 0.05}) as dag:
    data = {"inlets": [Asset("gs://shop/orders")], "outlets": [Asset("gs://shop/reports")]}
    launch = DataflowLaunchFlexTemplateOperator(
        task_id="launch", job_name="launch", template_spec_path="gs://shop/ok", parameters=secret, wait=True, **data
    )
    DataflowJobSensor(task_id="sensor", job_id=launch.output)
    DataflowDeployStreamingJobOperator(
        task_id="deploy", job_name="deploy", template_path="gs://shop/stream", parameters=secret, stable_for=0
    )
    DataflowDeployStreamingJobOperator(
        task_id="release", job_name="release", template_path="gs://shop/worse", rollback_to="gs://shop/stream",
        stable_for=0,
    )
    drop_in.DataflowTemplatedJobStartOperator.partial(
        task_id="fails", template="gs://shop/bad", append_job_name=False, deferrable=True, **data
    ).expand(parameters=[secret])
    others = list(dag.roots)
    DataflowLaunchFlexTemplateOperator(
        task_id="unasked", template_spec_path="gs://shop/ok", parameters=secret, validate_only=True
    ) >> others
"""
RUN_IT = """
import sys
from dataflow_provider.testing import use_temporary_airflow
use_temporary_airflow(".")
import os
os.environ["AIRFLOW_CONN_DATAFLOW_DEFAULT"], os.environ["AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT"] = sys.argv[1:]
from dataflow_provider.runtime.compat_dag_test import mend_dag_test
mend_dag_test()
from lineage import dag
dag.test()
"""


def test_the_openlineage_events_of_a_real_run(dataflow, tmp_path):
    (tmp_path / "lineage.py").write_text(DAG_FILE)
    dataflow.add_template("gs://shop/ok", Script(["RUNNING", "RUNNING", "DONE"]))
    dataflow.add_template("gs://shop/stream", Script.streams())
    dataflow.add_template("gs://shop/bad", Script(["RUNNING", "FAILED"], errors=["ValueError: jdbc-with-a-secret"]))
    dataflow.add_template("gs://shop/worse", Script(["PENDING", "FAILED"], errors=["KeyError: 1"], streaming=True))
    transport = {"type": "file", "log_file_path": str(file := tmp_path / "events.jsonl"), "append": True}
    command = [sys.executable, "-c", RUN_IT, dataflow.connection(), dataflow.google_connection()]
    # The first task is one that OpenLineage asks nothing.
    policy = [{"scope": {"dag_id": "lineage", "task_id": "unasked"}, "controls": {"extract_operator_metadata": False}}]
    settings = {"TRANSPORT": transport, "EMISSION_POLICY": policy}
    environment = os.environ | {f"AIRFLOW__OPENLINEAGE__{name}": json.dumps(value) for name, value in settings.items()}

    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)

    assert file.exists(), ran.stdout + ran.stderr
    events = [json.loads(line) for line in file.read_text().splitlines()]
    ends = {event["job"]["name"].removeprefix("lineage."): event for event in events if event["eventType"] != "START"}
    # The release's own job, and not the one that it was rolled back to.
    ids = {job.name: job.id for job in reversed(dataflow.jobs)}
    ids["sensor"] = ids["launch"]
    for task_id, job_id in ids.items():
        assert ends[task_id]["eventType"] == ("FAIL" if task_id in ("fails", "release") else "COMPLETE")
        assert ends[task_id]["run"]["facets"]["externalQuery"]["externalQueryId"] == job_id
    reads_assets = Version(version("apache-airflow-providers-openlineage")) >= Version("2.16")
    for task_id in "launch", "fails":
        datasets = [(each["namespace"], each["name"]) for side in ("inputs", "outputs") for each in ends[task_id][side]]
        assert datasets == ([("gs://shop", "orders"), ("gs://shop", "reports")] if reads_assets else [])
    assert "unasked" in ends and len(ids) == len(dataflow.jobs) == 5 and "with-a-secret" not in file.read_text()


def test_without_openlineage_nothing_of_it_is_loaded(dataflow, run_dag):
    with DAG("plain") as dag:
        DataflowJobSensor(task_id="sensor", job_id=dataflow.add_job("sales", "DONE").id, outlets=[Asset("sales")])

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "airflow.providers.openlineage.extractors", None)
        assert run_dag(dag).state == "success"
