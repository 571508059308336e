"""No setting is dropped: not those in `default_args`, and not those that the Google provider would have read."""

import json

import pytest
from airflow.providers.common.compat.sdk import DAG, TaskGroup

from dataflow_provider.emulator import Script
from dataflow_provider.operators import (
    DataflowLaunchFlexTemplateOperator,
    DataflowListJobsOperator,
    DataflowStopJobOperator,
)
from dataflow_provider.sensors import DataflowJobSensor
from tests.support.drive import drive

pytestmark = pytest.mark.airflow

TEMPLATE = "gs://shop/sales.json"
ACCOUNT = "etl@example-project.iam.gserviceaccount.com"
SAFE = {"ipConfiguration": "WORKER_IP_PRIVATE", "serviceAccountEmail": ACCOUNT, "maxWorkers": 5}


@pytest.fixture
def launch(dataflow):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING"))
    return lambda shared, **own: drive(
        DataflowLaunchFlexTemplateOperator, template_spec_path=TEMPLATE, default_args=shared, **own
    )


def environment_of(dataflow, result):
    sent = dataflow.job(result.value["jobId"]).environment
    return {name: value for name, value in sent.items() if name != "additionalUserLabels"}


@pytest.mark.parametrize(
    ("own", "changed"),
    [
        ({"environment": {"maxWorkers": 3}}, {"maxWorkers": 3}),
        ({"environment": '{"max_workers": 3}'}, {"maxWorkers": 3}),
        ({"max_workers": 9}, {"maxWorkers": 9}),
        ({"environment": {"ip_configuration": None}}, {"ipConfiguration": None}),
        ({"service_account_email": "", "machine_type": "", "subnetwork": " ", "max_workers": None}, {}),
        ({"environment": {"network": "", "kms_key_name": "", "serviceAccountEmail": ""}}, {}),
    ],
)
def test_a_tasks_settings_are_merged_over_the_shared_ones(dataflow, launch, own, changed):
    expected = {name: value for name, value in (SAFE | changed).items() if value is not None}

    assert environment_of(dataflow, launch({"environment": SAFE}, **own)) == expected


def test_a_tasks_environment_wins_over_a_shared_argument(dataflow, launch):
    result = launch({"max_workers": 5, "machine_type": "e2"}, environment={"maxWorkers": 3}, machine_type="")

    assert environment_of(dataflow, result) == {"maxWorkers": 3, "machineType": "e2"}


def test_labels_and_experiments_are_merged_by_name(dataflow, launch):
    shared = {"labels": {"team": "data", "tier": "1"}, "environment": {"additionalExperiments": ["a=1", "b"]}}

    job = dataflow.job(
        launch(shared, labels={"tier": "2"}, environment={"additionalExperiments": ["a=2"]}).value["jobId"]
    )

    assert (job.labels["team"], job.labels["tier"], job.environment["additionalExperiments"]) == (
        "data",
        "2",
        ["b", "a=2"],
    )


@pytest.mark.slow
def test_they_are_merged_when_templated_or_mapped_and_a_missing_xcom_is_still_refused(dataflow, launch, run_dag):
    shared = {"template_spec_path": TEMPLATE, "environment": SAFE | {"subnetwork": "regions/r/subnetworks/{{ ds }}"}}
    with DAG("shared", default_args=shared) as dag:
        DataflowLaunchFlexTemplateOperator(task_id="blank", subnetwork="{{ var.value.get('subnet', '') }}")
        DataflowLaunchFlexTemplateOperator(task_id="gone", subnetwork="{{ ti.xcom_pull('nobody') }}")
        DataflowLaunchFlexTemplateOperator.partial(task_id="mapped").expand(environment=[{"maxWorkers": 3}])

    run = run_dag(dag)

    blank = environment_of(dataflow, run["blank"])
    assert blank.pop("subnetwork").startswith("regions/r/subnetworks/20") and blank == SAFE
    assert environment_of(dataflow, run["mapped", 0]).items() >= (SAFE | {"maxWorkers": 3}).items()
    assert "subnetwork" in str(run["gone"].error) and len(dataflow.jobs) == 2


@pytest.mark.parametrize(
    ("shared", "ours"),
    [({"location": "europe-west1"}, "region"), ({"dataflow_default_options": {"network": "n"}}, "environment")],
)
def test_the_google_providers_shared_arguments_stop_a_launch_that_would_ignore_them(dataflow, launch, shared, ours):
    result = launch(shared)

    assert result.is_final and ours in str(result.error) and not dataflow.jobs


@pytest.mark.parametrize(
    ("shared", "own"),
    [
        ({"location": "US"}, {}),
        ({"location": "us-central1"}, {}),
        ({"location": "europe-west1"}, {"region": "us-central1"}),
        ({"location": "europe-west1", "region": "us-central1"}, {}),
        ({"dataflow_default_options": {"network": "n"}}, {"environment": {}}),
    ],
)
def test_they_do_no_harm_once_ours_are_given_or_if_they_mean_something_else(launch, shared, own):
    assert launch(shared, **own).value["region"] == "us-central1"


@pytest.mark.parametrize(
    ("operator", "arguments"),
    [
        (DataflowStopJobOperator, {"job_name": "orders", "requested_state": "drained", "missing_ok": True}),
        (
            DataflowStopJobOperator,
            {"job_id": "2026-01-31_00_00_00-1", "requested_state": "drained", "missing_ok": True},
        ),
        (DataflowJobSensor, {"job_name": "orders"}),
        (DataflowListJobsOperator, {}),
    ],
)
def test_no_task_passes_in_the_wrong_region(dataflow, operator, arguments):
    dataflow.add_job("orders", streaming=True)

    assert "location" in str(drive(operator, default_args={"location": "europe-west1"}, **arguments).error)


@pytest.mark.parametrize(
    ("project", "own", "is_refused"),
    [
        ("other-project", {}, True),
        ("example-project", {}, False),
        ("other-project", {"project_id": "example-project"}, False),
    ],
)
def test_a_shared_gcp_conn_id_of_another_project_stops_a_launch(
    dataflow, launch, monkeypatch, project, own, is_refused
):
    connection = {"conn_type": "google_cloud_platform", "extra": {"project": project}}
    monkeypatch.setenv("AIRFLOW_CONN_PROD", json.dumps(connection))

    result = launch({"gcp_conn_id": "prod"}, **own)

    assert ("dataflow_conn_id" in str(result.error), len(dataflow.jobs)) == (is_refused, int(not is_refused))


@pytest.mark.slow
def test_the_settings_of_the_dag_and_of_each_task_group_are_merged(dataflow, launch, run_dag):
    with (
        DAG("groups", default_args={"template_spec_path": TEMPLATE, "environment": SAFE, "num_workers": 1}) as dag,
        TaskGroup("outer", default_args={"environment": {"network": "outer", "numWorkers": 2}}),
        TaskGroup("inner", default_args={"environment": {"maxWorkers": 3}}),
    ):
        DataflowLaunchFlexTemplateOperator(task_id="plain", machine_type="e2")
        DataflowLaunchFlexTemplateOperator.partial(task_id="mapped").expand(machine_type=["e2"])

    run = run_dag(dag)

    expected = SAFE | {"network": "outer", "numWorkers": 2, "maxWorkers": 3, "machineType": "e2"}
    assert environment_of(dataflow, run["outer.inner.plain"]) == expected
    assert environment_of(dataflow, run["outer.inner.mapped", 0]) == expected


@pytest.mark.slow
def test_an_impersonation_chain_that_renders_empty_leaves_the_shared_one(dataflow, launch, run_dag, monkeypatch):
    monkeypatch.setenv(
        "AIRFLOW_CONN_DATAFLOW_DEFAULT", dataflow.connection(keyfile_dict=dataflow.service_account_key())
    )
    with DAG("chain", default_args={"impersonation_chain": ACCOUNT}) as dag:
        DataflowLaunchFlexTemplateOperator(
            task_id="launch", template_spec_path=TEMPLATE, impersonation_chain="{{ var.value.get('account', '') }}"
        )

    assert run_dag(dag)["launch"].value and dataflow.calls("launch")[0].identity == ACCOUNT
