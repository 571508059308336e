"""A wrong literal is refused when the DAG is parsed, naming the field and the fix."""

import re
from datetime import timedelta

import pytest
from airflow.providers.common.compat.sdk import DAG
from hypothesis import given, settings
from hypothesis import strategies as st

from dataflow_provider import operators
from dataflow_provider.core import names
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.hooks import DataflowHook

pytestmark = [pytest.mark.filterwarnings("ignore:Task 'culprit' was never mapped"), pytest.mark.airflow]

FLEX = operators.DataflowLaunchFlexTemplateOperator, {"template_spec_path": "gs://shop/t.json"}
CLASSIC = operators.DataflowLaunchClassicTemplateOperator, {"template_path": "gs://shop/t"}
GET = operators.DataflowGetJobOperator, {}
STOP = operators.DataflowStopJobOperator, {"requested_state": "drained"}
LIST = operators.DataflowListJobsOperator, {}
METRICS = operators.DataflowGetJobMetricsOperator, {"job_id": "1"}
MESSAGES = operators.DataflowListJobMessagesOperator, {"job_id": "1"}
RELEASE = operators.DataflowDeployStreamingJobOperator, {"job_name": "orders", "template_spec_path": "gs://shop/t.json"}
HEALTH = operators.DataflowHealthCheckOperator, {"job_id": "1"}
SCALE = operators.DataflowScaleJobOperator, {"job_id": "1"}
DEPLOY = "DataflowDeployStreamingJobOperator"
CONSOLE = "https://console.cloud.google.com"
NAME = re.compile(r"[a-z]([-a-z0-9]{0,1022}[a-z0-9])?")

WRONG = [
    (CLASSIC, {"template_path": "pipelines/main.py"}, "--template_location"),
    (FLEX, {"parameters": {"{{ ds }}": "a"}}, "only values are rendered"),
    (FLEX, {"region": "eu-north1"}, "europe-north1"),
    (FLEX, {"region": "us-east11"}, "us-east1"),
    (STOP, {"job_id": "orders", "missing_ok": True}, "job_name"),
    (
        FLEX,
        {"template_spec_path": f"{CONSOLE}/storage/browser/_details/shop/t.json;tab=x"},
        "gs://shop/t.json",
    ),
    (FLEX, {"template_spec_path": "https://storage.googleapis.com/shop/t.json"}, "gs://shop/t.json"),
    (FLEX, {"template_spec_path": "/shop/t.json"}, "gs://"),
    (FLEX, {"template_spec_path": "gs://shop/"}, "folder"),
    (CLASSIC, {"template_path": "gs://shop/main.py"}, "--template_location"),
    (FLEX, {"job_name": "Nightly_Sales"}, "nightly-sales"),
    (FLEX, {"job_name": "Sales_{{ ds }}"}, "lower-case"),
    (FLEX, {"job_name": "a" * 1025}, "1024"),
    (FLEX, {"job_name": ""}, "Give it a value"),
    (FLEX, {"parameters": {"limit": 5}}, """['limit'] must be a string, not int. Write "5"."""),
    (FLEX, {"parameters": '{"dry": true}'}, 'Write "true"'),
    (FLEX, {"parameters": {"cities": ["a", "b"]}}, '"a,b"'),
    (FLEX, {"parameters": {"day": None}}, "['day']"),
    (FLEX, {"parameters": "{'a': 'b'}"}, "double quotes"),
    (FLEX, {"parameters": '{"a": "1", "a": "2"}'}, "twice"),
    (FLEX, {"parameters": ["a"]}, "mapping"),
    (FLEX, {"parameters": {"max_workers": "2"}, "max_workers": 3}, "twice"),
    (FLEX, {"max_workers": 0}, "from 1"),
    (FLEX, {"max_workers": 2.5}, "whole number"),
    (FLEX, {"max_workers": True}, "number"),
    (FLEX, {"num_workers": 5, "max_workers": 4}, "cannot exceed"),
    (FLEX, {"num_workers": 5, "environment": {"max_workers": "4"}}, "cannot exceed"),
    (FLEX, {"max_workers": 4, "environment": {"maxWorkers": 4}}, "twice"),
    (FLEX, {"temp_location": "/tmp"}, "gs://"),
    (FLEX, {"labels": {"team": "Data Eng"}}, "data-eng"),
    (FLEX, {"labels": {"1st": "a"}}, "starts with a letter"),
    (FLEX, {"labels": {"airflow-dag-id": "a"}}, "sets itself"),
    (FLEX, {"environment": {"maxWorker": 4}}, "maxWorkers"),
    (FLEX, {"environment": {"diskSizeGb": 30, "disk_size_gb": 30}}, "twice"),
    (FLEX, {"environment": {"ip_configuration": "internal"}}, "PRIVATE"),
    (FLEX, {"environment": {"workerRegion": "us-east1", "workerZone": "us-east1-b"}}, "Keep one"),
    (FLEX, {"environment": {"bypassTempDirValidation": True}}, "only classic"),
    (CLASSIC, {"environment": {"sdk_container_image": "image"}}, "only Flex"),
    (FLEX, {"environment": {"additionalExperiments": ["create_or_update_job"]}}, DEPLOY),
    (FLEX, {"environment": {"additionalExperiments": ["a", "update_strategy_parallel_job_update"]}}, DEPLOY),
    (FLEX, {"environment": {"additionalExperiments": ["parallel_replace_job_max_stop_duration=1m"]}}, DEPLOY),
    (FLEX, {"parameters": {"dataflow_service_options": "a,parallel_replace_job_name=b"}}, DEPLOY),
    (FLEX, {"environment": {"additionalPipelineOptions": ["--update"]}}, DEPLOY),
    (CLASSIC, {"parameters": {"update": "true"}}, DEPLOY),
    (FLEX, {"parameters": {"labels": "{}"}}, "labels="),
    (FLEX, {"environment": {"additionalPipelineOptions": ["labels=a=b"]}}, "labels="),
    (FLEX, {"environment": {"region": "us-east1"}}, "region= to the task"),
    (FLEX, {"subnetwork": "subnetwork=regions/r/subnetworks/s"}, "only its value"),
    (FLEX, {"gcp_conn_id": "google"}, "dataflow_conn_id"),
    (GET, {"location": "us-east1", "job_id": "1"}, "region"),
    (FLEX, {"impersonation_chain": "deployer"}, "e-mail"),
    (FLEX, {"wait": "maybe"}, "True or False"),
    (FLEX, {"poll_interval": 0}, "more than 0"),
    (FLEX, {"timeout": timedelta(seconds=-1)}, "seconds or a timedelta"),
    (LIST, {"region": "us-east1-b"}, "its region, us-east1"),
    (LIST, {"request_timeout": 4000}, "1 to 3600"),
    (LIST, {"filter": "running"}, "ALL, ACTIVE, TERMINATED"),
    (LIST, {"job_type": "stream"}, "BATCH, STREAMING"),
    (LIST, {"max_items": 1001}, "1 to 1000"),
    (GET, {"job_id": "1", "job_name": "sales"}, "not both"),
    (
        GET,
        {"job_id": f"{CONSOLE}/dataflow/jobs/us-east1/2026-01-01_0-1?project=p"},
        "only the id, 2026-01-01_0-1",
    ),
    (GET, {"job_id": "../other"}, "Give an id"),
    (GET, {"job_id": {"jobs": []}}, "no jobId"),
    (STOP, {"force_after": 30, "job_id": "1"}, "1800 seconds"),
    (STOP, {"force_after": 1800, "job_id": "1", "cancel_after": None}, "add cancel_after"),
    (SCALE, {"utilization_hint": 70}, "0.7 for 70%"),
    (SCALE, {"min_workers": 5, "max_workers": 4}, "cannot exceed"),
    (SCALE, {"min_workers": None, "max_workers": "", "utilization_hint": None}, "nothing to change"),
    (HEALTH, {"max_system_lag": "5 min"}, "seconds or a timedelta"),
    (HEALTH, {"max_backlog_bytes": -1}, "whole number"),
    (RELEASE, {"max_watermark_age": 600, "timeout": None}, "timeout is required"),
    (RELEASE, {"rollback_to": "orders-2.3.json"}, "gs://"),
    (RELEASE, {"rollback_to": {}}, "same release again"),
    (RELEASE, {"rollback_to": {"job_name": "other"}}, "Its keys are"),
    (RELEASE, {"rollback_to": {"parameters": {"limit": 5}}}, 'Write "5"'),
    (RELEASE, {"rollback_to": {"template_path": "gs://shop/t", "template_spec_path": "gs://shop/t"}}, "not both"),
    (METRICS, {"max_items": 5001}, "1 to 5000"),
    (METRICS, {"since": "yesterday"}, "RFC 3339"),
    (MESSAGES, {"minimum_importance": "info"}, "BASIC"),
    (MESSAGES, {"since": "2026-02-01T00:00:00Z", "until": "2026-01-01T00:00:00Z"}, "earlier"),
]


@pytest.mark.parametrize("is_partial", [False, True], ids=["plain", "partial"])
@pytest.mark.parametrize(("task", "wrong", "fix"), WRONG, ids=[str(wrong)[:50] for _, wrong, _ in WRONG])
def test_a_wrong_literal_is_refused_when_the_dag_is_parsed(task, wrong, fix, is_partial):
    operator, required = task
    with DAG("inputs"), pytest.raises(InvalidInputError) as raised:
        (operator.partial if is_partial else operator)(task_id="culprit", **required | wrong)

    for part in ("culprit", next(iter(wrong)), fix):
        assert part in str(raised.value)


def test_a_partial_may_leave_the_job_and_the_template_to_expand():
    with DAG("inputs") as dag:
        operators.DataflowGetJobOperator.partial(task_id="get", job_id=None).expand(job_name=["sales"])
        flex = operators.DataflowLaunchFlexTemplateOperator.partial(task_id="launch", num_workers=2)
        flex.expand(template_spec_path=["gs://shop/t.json"], max_workers=[2, 4])

    assert dag.task_ids == ["get", "launch"]


def test_a_job_must_be_named():
    with pytest.raises(InvalidInputError, match="job_id or job_name"):
        operators.DataflowGetJobOperator(task_id="get")


@pytest.mark.parametrize(
    ("wrong", "fix"),
    [
        ({"max_worker": 4}, "Did you mean max_workers"),
        ({"parameters": {"limit": 5}}, 'Write "5"'),
        ({"parameters": {"blob": "x" * 1_000_001}}, "1 MB"),
        ({"job_name": "Sales"}, "Try 'sales'"),
    ],
)
def test_the_hook_applies_the_same_rules_before_any_call(dataflow, wrong, fix):
    with pytest.raises(InvalidInputError, match=fix):
        DataflowHook().launch_flex_template("gs://shop/t.json", **{"job_name": "sales"} | wrong)
    assert dataflow.requests == []


seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


@pytest.mark.slow
@seeded
@given(st.text(), st.characters(categories=["L", "Nd"]), st.sampled_from([1, 1100]))
def test_any_filled_in_name_is_made_to_fit_and_then_stays(text, letter, repeats):
    fitted = names.fitted_job_name(text + letter * repeats)

    assert NAME.fullmatch(fitted)
    assert names.fitted_job_name(fitted) == fitted


@seeded
@given(st.text(min_size=1), st.text(min_size=1), st.text(), st.integers(-1, 100_000))
def test_a_derived_name_fits_and_is_the_task_instances_own(dag_id, task_id, run_id, index):
    name = names.derived_job_name(dag_id * 9, task_id, run_id, index)

    assert NAME.fullmatch(name)
    assert len(name) <= 63
    assert name != names.derived_job_name(dag_id * 9, task_id, run_id, index + 1)
    assert name != names.derived_job_name(dag_id * 9, task_id, run_id + "_", index)


def test_names_that_differ_only_in_another_script_stay_apart():
    assert len({names.fitted_job_name(name) for name in ("orders", "orders-東京", "orders-大阪")}) == 3
