"""A pipeline in Beam YAML is checked on the worker, and then launched through Google's template."""

import json

import pytest
import yaml
from airflow.providers.common.compat.sdk import DAG, task

from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.emulator import Script
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.operators import (
    DataflowDeployStreamingJobOperator,
    DataflowLaunchFlexTemplateOperator,
    DataflowLaunchPythonOperator,
    DataflowLaunchYamlOperator,
)
from tests.support.drive import Task, drive

TEMPLATE = "gs://dataflow-templates-us-central1/latest/flex/Yaml_Template"
TEXT = """\
  # Größe: {{ not rendered
pipeline:
  type: chain
  transforms:
    - type: ReadFromText
      config:
        path: {{ input }}
"""
VARIABLES = {"input": "gs://shop/in.csv"}


@pytest.fixture(autouse=True)
def template(dataflow):
    dataflow.add_template(TEMPLATE, Script(["DONE"]), kind="flex")


def yaml_task(variables, **arguments):
    """`Task` itself takes Airflow's Variables under that name."""
    (launch := Task(DataflowLaunchYamlOperator, **arguments)).arguments["variables"] = variables
    return launch


@pytest.fixture
def launch(tmp_path):
    def run(content, **arguments):
        (file := tmp_path / "sales.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return DataflowHook().launch_yaml(file, job_name="sales", **{"variables": VARIABLES} | arguments)

    return run


@pytest.mark.parametrize(
    "content",
    [TEXT.encode("utf-8-sig"), TEXT.replace("\n", "\r\n"), TEXT.rstrip(), f"---\n{TEXT.partition(chr(10))[2]}...\n"],
    ids=["BOM", "CRLF", "no last newline", "document marks"],
)
def test_a_file_as_editors_save_it_is_sent_as_its_text(dataflow, launch, content):
    launch(content)

    [job] = dataflow.jobs
    assert job.parameters["yaml_pipeline"] == (content if isinstance(content, str) else TEXT)
    assert (job.template, json.loads(job.parameters["jinja_variables"])) == (TEMPLATE, VARIABLES)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (TEXT.replace("input", "inptu"), "line 7: 'inptu' is undefined. Give it in variables"),
        (TEXT.replace("input }}", "input }"), "line 7: unexpected '}'"),
        (TEXT.replace("  type: chain", "\ttype: chain"), "line 3: this is not valid YAML.*not tabs"),
        (TEXT.replace("      config:", "     config:"), "line 6: this is not valid YAML"),
        (TEXT + "options:\n  streaming: true\n  job_name: mine\n", "line 10: options has job_name"),
        (TEXT + "options: {labels: [a=b]}\n", "line 8: options has labels"),
        (TEXT + "options:\n  dataflow_service_options: [create_or_update_job]\n", "line 9: .*replaces a job"),
        (TEXT + "options:\n  max_num_workers: 9\n", "line 9: .*the task has another value"),
        (TEXT + "{% include 'more.yaml' %}", "line 8: Dataflow cannot include the local file more.yaml"),
        (TEXT + "options:\n  experiments: [mine]\n", "line 9: .*the task has another value"),
        (TEXT + "providers: [{include: more.yaml}]", "Dataflow cannot include the local file more.yaml"),
        ("transforms: []", "no top-level key `pipeline`"),
        (TEXT.encode("utf-16"), "is not UTF-8, from line 1"),
        (TEXT.encode("cp1252"), "is not UTF-8, from line 1"),
        (TEXT + "#" * 1_000_000, "the limit is 1,000,000"),
    ],
    ids=lambda value: value[:30] if len(value) < 70 and isinstance(value, str) else "",
)
def test_a_mistake_is_refused_before_the_launch_with_its_line(dataflow, launch, content, said):
    with pytest.raises(InvalidInputError, match=said):
        launch(content, max_workers=3, environment={"additional_experiments": ["ours"]})
    assert not dataflow.requests


def test_airflow_renders_the_path_and_the_variables_but_never_the_text(dataflow, run_dag):
    text = TEXT.replace("input", "run_id")
    dataflow.path("gs://shop/sales.yaml").write_text(text)
    mapping = {
        "pipeline": {"transforms": [{"type": "ReadFromText", "config": {"path": "{{ run_id | default('x') }}"}}]}
    }
    with DAG("sales", default_args={"variables": {"run_id": "{{ 'gs://shop/' ~ 1 }}"}}) as dag:
        DataflowLaunchYamlOperator(task_id="file", yaml_file="gs://shop/{{ dag.dag_id }}.yaml")
        DataflowLaunchYamlOperator(task_id="text", yaml=text)
        DataflowLaunchYamlOperator(task_id="mapping", yaml=mapping)
        DataflowLaunchYamlOperator(task_id="result", yaml=task(lambda: text, task_id="make")())
        DataflowLaunchYamlOperator.partial(task_id="mapped").expand(yaml=[text])

    run = run_dag(dag)

    sent = {
        key: dataflow.job(run[key].value["jobId"]).parameters
        for key in ("file", "text", "mapping", "result", ("mapped", 0))
    }
    assert yaml.safe_load(sent["mapping"].pop("yaml_pipeline")) == mapping
    assert [each.pop("yaml_pipeline", text) for each in sent.values()] == [text] * 5
    assert list(sent.values()) == [{"jinja_variables": '{"run_id": "gs://shop/1"}'}] * 5


def test_a_file_that_includes_its_neighbour_is_launched_by_its_path(dataflow):
    dataflow.path("gs://shop/yaml/sales.yaml").write_text("{% include 'steps.yaml' %}")
    dataflow.path("gs://shop/yaml/steps.yaml").write_text(TEXT)

    DataflowHook().launch_yaml("gs://shop/yaml/sales.yaml", job_name="sales", variables=VARIABLES)

    assert dataflow.jobs[0].parameters["yaml_pipeline_file"] == "gs://shop/yaml/sales.yaml"


PROVIDERS = (
    "providers:\n  - include: shared/providers.yaml\n  - config: {packages: ['a @ https://example.com/a.whl']}\n"
)
FUNCTION = "    - type: Filter\n      config: {language: python, keep: {path: 'gs://shop/udf.py', name: keep}}\n"


@pytest.fixture
def stored(dataflow):
    """A pipeline's files in Cloud Storage. `stored(text)` writes its main file, and returns that path."""
    dataflow.path("gs://shop/yaml/shared/providers.yaml").write_text("- include: more.yaml\n")
    dataflow.path("gs://shop/yaml/shared/more.yaml").write_text("- {type: javaJar, config: {jar: ../steps.jar}}\n")
    dataflow.path("gs://shop/yaml/steps.jar").write_text("1")
    dataflow.path("gs://shop/udf.py").write_text("keep = bool\n")

    def write(text):
        dataflow.path(path := "gs://shop/yaml/sales.yaml").write_text(text)
        return path

    return write


@pytest.mark.parametrize(
    ("more", "parameter"),
    [
        (PROVIDERS, "yaml_pipeline_file"),
        ("#" * 140_000, "yaml_pipeline_file"),
        ('"": "' + "é" * 480_000 + '"', "yaml_pipeline_file"),
        (FUNCTION + "providers: [{include: 'gs://unread/providers.yaml'}]", "yaml_pipeline"),
        ("options: {project: example-project, region: us-central1, runner: DataflowRunner}", "yaml_pipeline"),
    ],
    ids=["providers beside it", "over one argument", "960 kB", "files elsewhere", "the task's own options"],
)
def test_a_stored_file_is_sent_by_its_path_where_its_text_would_not_do(dataflow, stored, more, parameter):
    DataflowHook().launch_yaml(stored(TEXT + more), job_name="sales", variables=VARIABLES)

    assert dataflow.jobs[0].parameters.keys() == {parameter, "jinja_variables"}


@pytest.mark.parametrize("more", ["{% include 'gone.yaml' %}", PROVIDERS.replace("providers.yaml", "gone.yaml")])
def test_an_include_that_is_not_there_fails_the_task_and_is_named(stored, clock, more):
    (task := yaml_task(VARIABLES, yaml_file=stored(TEXT + more))).start()
    for _ in range(12):
        task.this_try.is_over or task.step()

    assert "gone.yaml" in str(task.this_try.error)


@pytest.mark.parametrize("changed", ["yaml/shared/more.yaml", "yaml/steps.jar", "udf.py"])
def test_skip_if_unchanged_notices_a_change_to_a_provider_or_a_function(dataflow, stored, changed):
    dataflow.add_template(TEMPLATE, Script.streams(workers_after=0), kind="flex")
    arguments = {"variables": VARIABLES, "skip_if_unchanged": True, "stable_for": 0, "poll_interval": 0.01}

    def deploy():
        path = stored(TEXT + FUNCTION + PROVIDERS)
        return DataflowHook().deploy_streaming_job(job_name="sales", yaml_file=path, **arguments)["action"]

    assert [deploy(), deploy()] == ["launched", "unchanged"]
    with dataflow.path(f"gs://shop/{changed}").open("a") as file:
        file.write("# new\n")
    assert deploy() == "replaced"


def test_a_variable_is_hidden_in_the_jobs_errors(dataflow):
    dataflow.add_template(TEMPLATE, Script.fails("Error message from worker: ValueError: hunter2-secret is wrong"))

    result = yaml_task({"input": "hunter2-secret"}, yaml=TEXT, wait=True, poll_interval=0.01).run()

    assert "ValueError: <value of variables.input> is wrong" in str(result.error)
    assert "hunter2" not in str([result.error, result.log, result.triggers, result.xcoms])


def test_a_retry_that_finds_its_job_needs_no_file(dataflow, tmp_path):
    (file := tmp_path / "sales.yaml").write_text(TEXT)
    launch = yaml_task(VARIABLES, yaml_file=str(file), retries=1)
    first = launch.run().value
    file.unlink()

    assert launch.run().value["jobId"] == first["jobId"]


def test_a_deploy_skips_the_same_text_and_checks_a_new_one_before_it_drains(dataflow):
    dataflow.add_template(TEMPLATE, Script.streams())
    hook = DataflowHook()

    def deploy(text):
        dataflow.path("gs://shop/sales.yaml").write_text(text)
        arguments = {"variables": VARIABLES, "skip_if_unchanged": True, "stable_for": 0, "poll_interval": 0.01}
        return hook.deploy_streaming_job(job_name="sales", yaml_file="gs://shop/sales.yaml", **arguments)["action"]

    assert [deploy(TEXT), deploy(TEXT), deploy(TEXT + "# new")] == ["launched", "unchanged", "replaced"]
    with pytest.raises(InvalidInputError, match="line 8"):
        deploy(TEXT + "{{ missing }}")
    with pytest.raises(InvalidInputError, match="over 128 KiB"):
        hook.deploy_streaming_job(job_name="sales", yaml=TEXT + "#" * 140_000, variables=VARIABLES)
    assert dataflow.jobs[-1].state == "JOB_STATE_RUNNING"


@pytest.mark.slow
def test_the_emulator_runs_the_pipeline_and_a_wrong_step_fails_with_its_cause(dataflow):
    other = TEMPLATE.replace("latest", "2026-08-18-00_RC00")
    # Without the comment, which Beam 2.70 would render.
    text = TEXT.partition("\n")[2].replace("ReadFromText", "ReadFromTxet")

    result = yaml_task(VARIABLES, yaml=text, template_spec_path=other, wait=True, poll_interval=0.2).run()

    assert "ReadFromTxet" in result.error.failure.cause


def test_launch_options_go_to_the_launcher(dataflow):
    drive(
        DataflowLaunchFlexTemplateOperator, template_spec_path=TEMPLATE, launch_options={"ft_launch_timeout_secs": 1800}
    )

    assert dataflow.calls("launch")[0].body["launchParameter"]["launchOptions"] == {"ft_launch_timeout_secs": "1800"}


PYTHON = {"py_file": "sales.py", "temp_location": "gs://shop/temp"}


@pytest.mark.parametrize(
    ("kind", "arguments", "said"),
    [
        (DataflowLaunchYamlOperator, {}, "Give yaml_file or yaml"),
        (DataflowLaunchYamlOperator, {"yaml": "sales.yaml"}, "A path goes in yaml_file"),
        (DataflowLaunchYamlOperator, {"yaml_file": TEXT.replace("{{", "")}, "must be a file's path"),
        (DataflowLaunchYamlOperator, {"yaml": TEXT, "parameters": {"jinja_variables": "{}"}}, "Give that as variables"),
        (DataflowLaunchPythonOperator, {"py_file": "sales.py"}, "temp_location is required"),
        (DataflowLaunchPythonOperator, PYTHON | {"py_file": "sales.jar"}, "needs a template"),
        (DataflowLaunchPythonOperator, PYTHON | {"pipeline_options": {"--runner": "x"}}, "always runs on Dataflow"),
        (DataflowLaunchPythonOperator, PYTHON | {"pipeline_options": {"dry_run": True}}, "give validate_only"),
        (DataflowLaunchPythonOperator, PYTHON | {"py_module": "sales.main"}, "either py_file or py_module"),
        (DataflowLaunchPythonOperator, {"py_module": "sales/main.py"}, "A path goes in py_file"),
        (DataflowLaunchPythonOperator, {"temp_location": "gs://shop/temp"}, "Give py_file or py_module"),
        (DataflowLaunchPythonOperator, PYTHON | {"requirements": "requirements.txt"}, "List the packages"),
        (DataflowDeployStreamingJobOperator, PYTHON | {"yaml": TEXT}, "only one of"),
        (DataflowDeployStreamingJobOperator, PYTHON | {"variables": VARIABLES}, "only for yaml_file or yaml"),
    ],
)
def test_a_wrong_argument_is_refused_when_the_dag_is_parsed(kind, arguments, said):
    with pytest.raises(InvalidInputError, match=said):
        kind(task_id="launch", job_name="sales", **arguments)


def test_a_deploy_of_a_template_leaves_a_pipelines_default_args_to_other_tasks(dataflow, run_dag):
    dataflow.add_template(TEMPLATE, Script.streams())
    shared = {
        "py_file": "other.py",
        "pipeline_options": {"runner": "x"},
        "requirements": "a.txt",
        "variables": {"a": 1},
    }
    arguments = {"template_spec_path": TEMPLATE, "stable_for": 0, "poll_interval": 0.01}
    with DAG("sales", default_args=shared) as dag:
        DataflowDeployStreamingJobOperator(task_id="plain", job_name="plain", **arguments)
        DataflowDeployStreamingJobOperator.partial(task_id="mapped", **arguments).expand(job_name=["mapped"])

    assert run_dag(dag).state == "success"
    assert [job.parameters for job in dataflow.jobs] == [{}, {}]
