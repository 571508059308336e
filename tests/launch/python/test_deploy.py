"""A streaming deploy of a Python file."""

from pathlib import Path

import pytest

from dataflow_provider.emulator import Script
from dataflow_provider.operators import DataflowDeployStreamingJobOperator
from tests.launch.python.support import PIPELINE, STREAMS, TEMP, templates
from tests.support.drive import Killer

pytestmark = [pytest.mark.slow]

UNFIT = {
    "an exception": ("1 / 0", "ZeroDivisionError"),
    "a syntax error": ("def (", "SyntaxError"),
    "batch": (PIPELINE, "is a batch pipeline"),
    "work follows": (STREAMS + "open('archived', 'w')", "give skip_code_after=True"),
}


@pytest.fixture
def deploy(dataflow, python_task):
    dataflow.add_template(f"{TEMP}/*", Script.streams())

    def make(code=STREAMS, **arguments):
        return python_task(code, None, kind=DataflowDeployStreamingJobOperator, stable_for=0, **arguments)

    return make


@pytest.fixture
def old(dataflow):
    return dataflow.add_job("sales", script=Script.streams(workers_after=0), state="RUNNING")


@pytest.mark.parametrize(("strategy", "end"), [("update", "UPDATED"), ("overlap", "DRAINED")])
def test_a_file_replaces_the_running_job(dataflow, deploy, old, strategy, end):
    result = deploy(strategy=strategy).run().value

    assert (result["action"], result["previousState"]) == ("replaced", f"JOB_STATE_{end}")
    assert len(templates(dataflow)) == 1


def test_once_the_drain_has_begun_a_retry_launches_what_was_validated(dataflow, deploy, old):
    task = deploy(retries=1)
    with Killer(dataflow, task).at("stop", carry_out=True):
        assert task.run().died
    Path(task.arguments["py_file"]).unlink()

    assert task.run().value["previousState"] == "JOB_STATE_DRAINED"
    assert [call.query["validateOnly"] for call in dataflow.calls("launch")][-1] == "false"
    assert len(templates(dataflow)) == 1


@pytest.mark.parametrize(("code", "said"), UNFIT.values(), ids=UNFIT)
@pytest.mark.parametrize("is_rollback", [False, True], ids=["release", "rollback"])
def test_a_file_that_cannot_serve_drains_nothing(dataflow, deploy, old, tmp_path, code, said, is_rollback):
    (before := tmp_path / "before.py").write_text(code)

    error = (deploy(rollback_to=before) if is_rollback else deploy(code)).run().error

    assert said in str(error) and ("rollback_to cannot be launched" in str(error)) == is_rollback
    assert dataflow.jobs == [old] and not dataflow.calls("stop")


def test_skip_code_after_deploys_a_file_in_which_work_follows(deploy, tmp_path):
    assert deploy(UNFIT["work follows"][0], skip_code_after=True).run().value["action"] == "launched"
    assert not (tmp_path / "archived").exists()


def test_skip_if_unchanged_goes_by_a_modules_whole_package_and_by_env(deploy, tmp_path, monkeypatch):
    variables = {}

    def action(run_id, **arguments):
        given = {"py_file": None, "py_module": "clicks.main", "skip_if_unchanged": True} | arguments
        return deploy(run_id=run_id, variables=variables, **given).run().value["action"]

    monkeypatch.chdir(tmp_path)
    (tmp_path / "clicks").mkdir()
    (tmp_path / "clicks" / "main.py").write_text(STREAMS)
    assert (action("first"), action("same")) == ("launched", "unchanged")
    (tmp_path / "clicks" / "rules.csv").write_text("1")
    assert (action("data"), action("env", env={"LEVEL": 2})) == ("replaced", "replaced")


def test_skip_if_unchanged_goes_by_the_content_of_the_file_and_its_modules(dataflow, deploy, tmp_path):
    variables = {}

    def action(run_id, **arguments):
        task = deploy(
            "import rules\n" + STREAMS, skip_if_unchanged=True, run_id=run_id, variables=variables, **arguments
        )
        return task.run().value["action"]

    (tmp_path / "rules.py").write_text("RULES = f'{__file__[:-9]}/rules.csv'")
    (tmp_path / "rules.csv").write_text("1")
    assert action("first") == "launched"
    (tmp_path / "another_dag.py").write_text("")
    assert action("same") == "unchanged" and len(templates(dataflow)) == 1
    (tmp_path / "rules.csv").write_text("2")
    assert action("data") == "replaced"
    assert action("option", pipeline_options={"experiments": "one"}) == "replaced"


def test_a_retry_records_the_parameters_that_were_staged_and_not_todays(dataflow, deploy, old):
    variables = {}
    task = deploy(retries=1, parameters={"table": "old"}, variables=variables)
    with Killer(dataflow, task).at("launch", skip=1, carry_out=False):
        assert task.run().died
    task.arguments["parameters"] = {"table": "new"}

    assert task.run().lines("goes on with the staged ones") and len(templates(dataflow)) == 1
    again = deploy(run_id="next", parameters={"table": "new"}, skip_if_unchanged=True, variables=variables)
    assert again.run().value["action"] == "replaced"


def test_a_retry_after_a_failed_job_stages_anew(dataflow, deploy, old):
    dataflow.add_template(f"{TEMP}/*", Script.fails("Out of memory", streaming=True, works=False), Script.streams())
    task = deploy(retries=1)

    assert "Out of memory" in str(task.run().error)
    assert task.run().value and len({job.template for job in dataflow.jobs[1:]}) == 2


def test_a_rollback_stages_the_earlier_file_only_when_it_is_needed(dataflow, deploy, tmp_path):
    dataflow.add_template(f"{TEMP}/*", Script.fails("Out of memory", streaming=True, works=False), Script.streams())
    (before := tmp_path / "before.py").write_text(STREAMS)

    result = deploy(rollback_to=before).run()

    assert "Out of memory" in str(result.error) and f"serves now, from {before}" in str(result.error)
    assert [job.active for job in dataflow.jobs] == [False, True] and len(templates(dataflow)) == 2


def test_a_template_replaces_a_file_that_its_arguments_could_not_stage(dataflow, deploy):
    dataflow.add_template("gs://shop/sales.json", Script.streams())
    (first := deploy()).run()
    template = {"py_file": None, "python": None, "temp_location": None, "template_spec_path": "gs://shop/sales.json"}

    result = deploy(rollback_to="previous", run_id="later", variables=first.variables, **template).run()

    assert result.value["action"] == "replaced" and result.lines("cannot be launched: temp_location is required")


@pytest.mark.parametrize("trouble", [{"python": "/no/such/python"}, {"staging_timeout": 0.001}], ids=["python", "slow"])
def test_a_workers_passing_trouble_does_not_cost_the_way_back(dataflow, deploy, tmp_path, trouble):
    scripts = Script.streams(), Script.fails("Boom", streaming=True, works=False), Script.streams()
    dataflow.add_template(f"{TEMP}/*", *scripts)
    (before := tmp_path / "before.py").write_text(STREAMS)
    (first := deploy(py_file=str(before))).run()
    task = deploy(rollback_to="previous", run_id="later", variables=first.variables, retries=1)
    usual, task.arguments = task.arguments, task.arguments | trouble

    assert not task.run().is_final and not dataflow.calls("stop")

    task.arguments = usual
    assert f"serves now, from {before}" in str(task.run().error)


@pytest.mark.parametrize("rules", ["MOST = 1", "MOST = 2"], ids=["same", "changed"])
def test_the_previous_file_is_launched_again_unless_one_of_its_modules_has_changed(dataflow, deploy, tmp_path, rules):
    dataflow.add_template(
        f"{TEMP}/*", Script.streams(), Script.fails("Boom", streaming=True, works=False), Script.streams()
    )
    (before := tmp_path / "before.py").write_text(f"import rules\n{STREAMS}")
    (tmp_path / "rules.py").write_text("MOST = 1")
    first = deploy(py_file=str(before))
    assert first.run().value["template"] == str(before)
    (tmp_path / "rules.py").write_text(rules)

    more = {"pipeline_options": {"number_of_worker_harness_threads": 4}, "variables": first.variables}
    error = str(deploy(rollback_to="previous", run_id="later", **more).run().error)

    assert "Boom" in error and (f"serves now, from {before}" in error) == (rules == "MOST = 1")
