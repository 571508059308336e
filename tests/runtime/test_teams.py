"""Airflow with teams, in which a task sees only its own team's Variables and a trigger sees no team's connection."""

import pytest

from dataflow_provider.emulator import Script
from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator
from tests.support.drive import Task

pytestmark = [pytest.mark.usefixtures("clock"), pytest.mark.airflow]

TEMPLATE = "gs://shop/sales.json"


@pytest.fixture
def launch(dataflow, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__MULTI_TEAM", "True")
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING"))
    return lambda **arguments: Task(DataflowLaunchFlexTemplateOperator, template_spec_path=TEMPLATE, **arguments)


def test_no_team_writes_the_variable_of_another(launch):
    written = []
    for team in ("red", "blue"):
        task = launch(task_id=team)
        task.team = team
        task.variables.clear()
        assert task.run().value
        written += task.variables

    assert written == ["dataflow_deployment_id_red", "dataflow_deployment_id_blue"]


def test_a_connection_that_the_triggerer_cannot_see_is_said_to_be_airflows_limit(launch, monkeypatch, airflow_database):
    task = launch(wait=True, poll_interval=0.01)
    task.start().triggers[-1]["conn_id"] = "of_a_team"

    assert "Airflow does not give a team's connections to triggers" in task.fire()["outcome"]["reason"]
