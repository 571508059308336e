"""The test kit, from a user's own pytest project."""

import os
import re
import subprocess
import sys

import pytest

from dataflow_provider.testing import use_temporary_airflow
from tests.support.versions import AIRFLOW

OUT_OF_REACH = """
from dataflow_provider.hooks import DataflowHook

def test_the_users_own_connection_is_gone():
    assert "Airflow has no connection" in DataflowHook("production").test_connection()[1]
"""


@pytest.mark.slow
def test_the_documented_project_passes_and_leaves_the_users_airflow_alone(tmp_path, pytestconfig):
    project, own = tmp_path / "project", tmp_path / "own"
    (project / "dags").mkdir(parents=True)
    own.mkdir()
    page = (pytestconfig.rootpath / "docs/emulator.md").read_text()
    for name, code in re.findall(r"```python\n# ([\w/]+\.py)\n(.*?)```", page, re.DOTALL):
        (project / name).write_text(code if AIRFLOW >= (3, 0) else code.replace("logical_date", "execution_date"))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")} | {
        "AIRFLOW_HOME": str(own),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{own}/mine.db",
        "AIRFLOW__SECRETS__BACKEND": "the.users.own.Backend",
        "AIRFLOW_CONN_PRODUCTION": '{"conn_type": "dataflow"}',
    }
    (project / "test_reach.py").write_text(OUT_OF_REACH)

    result = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=project, env=environment, capture_output=True, text=True, timeout=300
    )

    assert result.returncode == 0, result.stdout + result.stderr
    assert "3 passed" in result.stdout
    assert "PytestAssertRewriteWarning" not in result.stdout
    assert list(own.iterdir()) == []


def test_it_is_too_late_once_airflow_has_chosen_its_database(tmp_path):
    with pytest.raises(pytest.UsageError, match="before any import of Airflow"):
        use_temporary_airflow(tmp_path)


def test_the_fixture_refuses_to_run_where_a_secrets_backend_would_outrank_it(request, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND", "the.users.own.Backend")

    with pytest.raises(pytest.fail.Exception, match="could reach the real Dataflow"):
        request.getfixturevalue("dataflow")
