"""Templated and mapped values, through real DAG runs."""

from datetime import datetime, timezone

import pytest
from airflow.providers.common.compat.sdk import DAG, task

from dataflow_provider.emulator import Script
from dataflow_provider.operators import DataflowGetJobOperator, DataflowLaunchFlexTemplateOperator

pytestmark = pytest.mark.slow

TEMPLATE = "gs://shop/sales.json"
DAY = datetime(2026, 1, 31, tzinfo=timezone.utc)
MISSING = "{{ ti.xcom_pull(task_ids='nobody') }}"


def launch(task_id, **arguments):
    return DataflowLaunchFlexTemplateOperator(task_id=task_id, **{"template_spec_path": TEMPLATE} | arguments)


def mapped(task_id, **arguments):
    partial = DataflowLaunchFlexTemplateOperator.partial(task_id=task_id, template_spec_path=TEMPLATE)
    return partial.expand(**arguments)


@pytest.mark.parametrize("is_native", [False, True], ids=["text", "native"])
def test_values_are_rendered_and_strings_stay_the_same_strings(dataflow, run_dag, is_native):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING"))
    params = {
        "version": "1.10",
        "workers": 4,
        "blank": "",
        "quote": 'a "b"',
        "all": {"zip": "007"},
        "unset": None,
    }
    with DAG("render", params=params, render_template_as_native_obj=is_native) as dag:
        launch(
            "fields",
            job_name="sales-{{ ts }}",
            parameters={
                "v": "{{ params.version }}",
                "typed": "[1, 2]",
                "blank": "{{ params.blank }}",
                "d": "{{ ds }}",
            },
            max_workers="{{ params.workers }}",
            num_workers="{{ params.unset }}",
            environment={"additional_experiments": ["v{{ params.version }}"]},
        ) >> DataflowGetJobOperator(task_id="get", job_name="sales-{{ ts }}")
        launch("text", parameters='{"quote": "{{ params.quote }}"}')
        launch("whole", parameters="{{ params.all }}")

    run = run_dag(dag, logical_date=DAY)

    fields, text, whole = (dataflow.job(run[name].value["jobId"]) for name in ("fields", "text", "whole"))
    assert fields.name == "sales-2026-01-31t00-00-00-00-00"
    assert run["get"].value["jobId"] == fields.id
    assert fields.parameters == {"v": "1.10", "typed": "[1, 2]", "blank": "", "d": "2026-01-31"}
    assert (fields.environment["maxWorkers"], fields.environment["additionalExperiments"]) == (4, ["v1.10"])
    assert "numWorkers" not in fields.environment
    assert (text.parameters, whole.parameters) == ({"quote": 'a "b"'}, {"zip": "007"})


def test_a_wrong_rendered_or_mapped_value_makes_no_call_and_spends_no_retry(dataflow, run_dag):
    with DAG("wrong", params={"blank": ""}, default_args={"retries": 2}) as dag:
        nothing = task(lambda: None, task_id="nothing")()
        launch("job_name", job_name=f"sales-{MISSING}")
        launch("template_spec_path", template_spec_path="gs://shop/{{ params.blank }}/t.json")
        launch("parameters", parameters={"input": f"gs://shop/{MISSING}"})
        launch("num_workers", num_workers="{{ 2 + 3 }}", max_workers=4)
        launch("temp_location", temp_location="gs://{{ no_such_name }}")
        DataflowGetJobOperator(task_id="job_id", job_id=nothing)
        mapped("max_workers", max_workers=[0])

    run = run_dag(dag, logical_date=DAY)

    refused = {name: result for (name, _), result in run.tasks.items() if name != "nothing"}
    assert len(refused) == 7
    for field, result in refused.items():
        assert (field, result.state, result.try_number) == (field, "failed", 1)
        assert field in str(result.error)
    assert dataflow.requests == []


def test_mapped_names_are_made_to_fit_and_mapped_data_is_not_a_template(dataflow, run_dag):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING"))
    with DAG("mapped") as dag:
        launches = mapped("named", job_name=["São Paulo", "New_Delhi"])
        DataflowGetJobOperator.partial(task_id="get").expand(job_id=launches.output)
        mapped("data", parameters=task(lambda: [{"greeting": "Hi {{ name }}"}], task_id="source")())

    run = run_dag(dag)

    assert [run["get", index].value["jobName"] for index in (0, 1)] == ["sao-paulo", "new-delhi"]
    assert dataflow.job(run["data", 0].value["jobId"]).parameters == {"greeting": "Hi {{ name }}"}


def test_a_missing_xcom_is_noticed_behind_a_filter_but_a_fallback_is_used(dataflow, run_dag):
    dataflow.add_template(TEMPLATE, Script.holds("RUNNING"))
    pull = "ti.xcom_pull(task_ids='nobody')"
    with DAG("disguised", params={"cities": ["a"]}) as dag:
        launch("trimmed", parameters={"a": f"{{{{ {pull} | trim }}}}"})
        launch("joined", parameters={"a": f"{{{{ 'gs://b/' ~ {pull} }}}}"})
        launch("lowered", job_name=f"s-{{{{ {pull} | lower }}}}")
        launch("list", parameters={"a": "{{ params.cities }}"})
        launch("fallback", parameters={"compression": f"{{{{ {pull} or 'NONE' }}}}"})

    run = run_dag(dag)

    assert all("rendered as None" in str(run[name].error) for name in ("trimmed", "joined", "lowered"))
    assert "tojson" in str(run["list"].error)
    assert [job.parameters for job in dataflow.jobs] == [{"compression": "NONE"}]
