"""Airflow finds the provider, draws its form, and can parse and store DAGs that use it."""

import importlib
import json
import subprocess
import sys
from datetime import timedelta

import pytest
from airflow.providers.common.compat.sdk import DAG
from airflow.providers_manager import ProvidersManager

from dataflow_provider import operators
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.provider_info import get_provider_info
from dataflow_provider.sensors import DataflowJobSensor
from tests.support.versions import AIRFLOW, HAS_DECLARED_FORMS, DagSerialization

pytestmark = pytest.mark.airflow

FIELDS = {"project_id", "region", "keyfile_dict", "impersonation_chain", "endpoint", "request_timeout"}


def dag_with_every_task():
    with DAG("everything") as dag:
        launch = operators.DataflowLaunchFlexTemplateOperator(
            task_id="flex",
            template_spec_path="gs://shop/sales.json",
            job_name="sales-{{ ds }}",
            parameters={"day": "{{ ds }}"},
            timeout=timedelta(hours=1),
        )
        operators.DataflowLaunchClassicTemplateOperator.partial(task_id="classic", template_path="gs://shop/t").expand(
            parameters=[{"city": "Pune"}, {"city": "Delhi"}]
        )
        DataflowJobSensor(task_id="wait", job_id=launch.output)
        operators.DataflowGetJobOperator.partial(task_id="get").expand(job_name=["a", "b"])
        operators.DataflowListJobsOperator(task_id="list", older_than=timedelta(days=1))
        operators.DataflowGetJobMetricsOperator(task_id="metrics", job_id=launch.output["jobId"])
        operators.DataflowListJobMessagesOperator(task_id="messages", job_id=launch.output)
        operators.DataflowStopJobOperator(task_id="stop", job_id=launch.output, requested_state="cancelled")
    return dag


@pytest.mark.filterwarnings("ignore:ProvidersManager.hooks is deprecated")
def test_airflow_finds_the_connection_type_and_the_link():
    manager = ProvidersManager()

    assert "airflow-provider-dataflow" in manager.providers
    assert manager.hooks["dataflow"].hook_class_name == "dataflow_provider.hooks.DataflowHook"
    assert manager.hooks["dataflow"].connection_testable
    assert "dataflow_provider.links.DataflowJobLink" in manager.extra_links_class_names


@pytest.mark.skipif(AIRFLOW != (3, 1), reason="Only Airflow 3.1 reads the form through stand-ins for WTForms")
def test_the_api_server_has_each_field_and_hides_the_key():
    # In a process of its own, as the stand-ins stay.
    script = """
from airflow.api_fastapi.core_api.services.ui.connections import HookMetaService
print(next(hook for hook in HookMetaService.hook_meta_data() if hook.connection_type == "dataflow").model_dump_json())
"""
    form = json.loads(subprocess.check_output([sys.executable, "-c", script]).splitlines()[-1])

    fields = form["extra_fields"]
    assert fields.keys() == FIELDS
    assert [name for name in fields if fields[name]["schema"].get("format") == "password"] == ["keyfile_dict"]
    hidden = {name for name, field in form["standard_fields"].items() if field and field["hidden"]}
    assert hidden == {"host", "url_schema", "login", "password", "port"}


@pytest.mark.skipif(AIRFLOW == (3, 1), reason="Airflow 3.1 has the form only in its API server")
def test_the_form_has_each_field_and_hides_the_key():
    manager = ProvidersManager()
    form = {w.field_name: w for name, w in manager.connection_form_widgets.items() if "__dataflow__" in name}

    assert form.keys() == FIELDS
    assert [name for name, widget in form.items() if widget.is_sensitive] == ["keyfile_dict"]
    hidden = {"host", "schema", "login", "password"} | (set() if HAS_DECLARED_FORMS else {"port"})
    assert set(manager.field_behaviours["dataflow"]["hidden_fields"]) == hidden


@pytest.mark.skipif(AIRFLOW >= (3, 0), reason="Airflow 3 draws no form with WTForms")
def test_wtforms_draws_each_field_and_never_shows_the_key():
    from wtforms import Form

    form = type("ConnectionForm", (Form,), DataflowHook.get_connection_form_widgets())(
        data={name: f"my-{name}" for name in FIELDS}
    )

    assert {field.name for field in form if field.label.text and field.description} == FIELDS
    assert {field.name for field in form if f'value="my-{field.name}"' in field()} == FIELDS - {"keyfile_dict"}
    assert 'type="password"' in form.keyfile_dict()


def test_all_that_the_provider_declares_can_be_imported():
    info = get_provider_info()
    for kind in ("hooks", "operators", "sensors", "triggers"):
        [module] = info[kind][0]["python-modules"]
        assert any(name.startswith("Dataflow") for name in dir(importlib.import_module(module)))
    for path in info["extra-links"] + info["notifications"]:
        module, _, name = path.rpartition(".")
        assert isinstance(getattr(importlib.import_module(module), name), type)


def test_a_dag_is_stored_with_its_dependencies_and_links():
    stored = DagSerialization.from_dict(DagSerialization.to_dict(dag_with_every_task()))

    assert stored.get_task("flex").downstream_task_ids == {"wait", "metrics", "messages", "stop"}
    assert {task.task_id for task in stored.tasks if "Dataflow job" not in task.extra_links} == {"list"}


def test_parsing_twice_gives_the_same_dag_version():
    assert DagSerialization.to_dict(dag_with_every_task()) == DagSerialization.to_dict(dag_with_every_task())


@pytest.mark.parametrize("is_broken", [False, True])
def test_parsing_needs_no_connection_and_makes_no_call(dataflow, monkeypatch, is_broken):
    if is_broken:
        monkeypatch.setenv("AIRFLOW_CONN_DATAFLOW_DEFAULT", dataflow.connection(region="not a region"))

    assert len(dag_with_every_task().tasks) == 8
    assert dataflow.requests == []
