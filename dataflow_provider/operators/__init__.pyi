# `make docs` writes this file.
from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta
from os import PathLike
from re import Pattern
from typing import Any

from typing_extensions import Unpack

from dataflow_provider._types import AirflowArguments, Templated
from dataflow_provider.checks.arguments import CostArguments, HealthCheckArguments, MetricCheckArguments
from dataflow_provider.deploy.arguments import DeployArguments
from dataflow_provider.jobs.arguments import (
    JobArguments,
    ListJobsArguments,
    MessagesArguments,
    MetricsArguments,
    ScaleArguments,
    StopArguments,
)
from dataflow_provider.launch.arguments import ClassicArguments, FlexArguments
from dataflow_provider.launch.pipeline_arguments import PythonArguments, YamlArguments
from dataflow_provider.operators.base import DataflowOperator
from dataflow_provider.runtime.task_run import TaskRun

__all__ = [
    "DataflowDeployStreamingJobOperator",
    "DataflowGetJobMetricsOperator",
    "DataflowGetJobOperator",
    "DataflowHealthCheckOperator",
    "DataflowJobCostOperator",
    "DataflowLaunchClassicTemplateOperator",
    "DataflowLaunchFlexTemplateOperator",
    "DataflowLaunchPythonOperator",
    "DataflowLaunchYamlOperator",
    "DataflowListJobMessagesOperator",
    "DataflowListJobsOperator",
    "DataflowMetricCheckOperator",
    "DataflowScaleJobOperator",
    "DataflowStopJobOperator",
]

class DataflowLaunchFlexTemplateOperator(DataflowOperator):
    """Launch a Flex template, as exactly one job however often the task is retried.

    Returns `jobId jobName jobType region projectId createTime jobUrl`, or with `wait=True` what
    `DataflowGetJobOperator` returns. The id is in XCom as `jobId` as soon as it is known.

    :param template_spec_path: The `gs://` path of the template's spec file.
    :param job_name: Used as given, with no suffix. What a template or a mapping fills in is made to fit Dataflow's
        rule. Left out, it is derived from DAG, task, run and map index.
    :param parameters: The template's parameters, as a mapping or its JSON text. Values are strings.
    :param machine_type: The workers' machine type.
    :param max_workers: The most workers that autoscaling may use.
    :param num_workers: The number of workers to start with.
    :param service_account_email: The account that the workers run as.
    :param temp_location: A `gs://` folder for temporary files.
    :param subnetwork: The workers' subnetwork. A Shared VPC needs the full URL.
    :param labels: Labels for the job, beside those for DAG, task and run.
    :param environment: Any field of the API's runtime environment for this kind of template, in camelCase or
        snake_case. It is merged over the settings in `default_args`, and a field that is None removes one.
    :param wait: Wait until a batch job is DONE or a streaming job is RUNNING. `timeout` counts from when Dataflow
        accepts the job.
    :param validate_only: Have Dataflow check the launch, and start nothing.
    :param launch_options: Options for a Flex template's launcher, such as `{"ft_launch_timeout_secs": "1800"}`.
    :param fallbacks: A list of mappings of worker settings, as in `environment`. After each job that has failed for
        a stockout or a quota of workers, the task's retry launches with the next mapping over its own settings.
    :param max_cost: In USD. A batch job whose estimated cost passes it is cancelled, and the task fails with no
        retry.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    template_spec_path: Any
    job_name: Any
    parameters: Any
    machine_type: Any
    max_workers: Any
    num_workers: Any
    service_account_email: Any
    temp_location: Any
    subnetwork: Any
    labels: Any
    environment: Any
    wait: Any
    validate_only: Any
    launch_options: Any
    fallbacks: Any
    max_cost: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        template_spec_path: Templated = ...,
        job_name: Templated | None = None,
        parameters: Mapping[str, Any] | Templated | None = None,
        machine_type: Templated | None = None,
        max_workers: int | Templated | None = None,
        num_workers: int | Templated | None = None,
        service_account_email: Templated | None = None,
        temp_location: Templated | None = None,
        subnetwork: Templated | None = None,
        labels: Mapping[str, Any] | Templated | None = None,
        environment: Mapping[str, Any] | Templated | None = None,
        wait: bool | Templated = False,
        validate_only: bool | Templated = False,
        launch_options: Mapping[str, Any] | Templated | None = None,
        fallbacks: Sequence[Mapping[str, Any]] | Mapping[str, Any] | Templated | None = None,
        max_cost: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        template_spec_path: Templated = ...,
        job_name: Templated | None = None,
        parameters: Mapping[str, Any] | Templated | None = None,
        machine_type: Templated | None = None,
        max_workers: int | Templated | None = None,
        num_workers: int | Templated | None = None,
        service_account_email: Templated | None = None,
        temp_location: Templated | None = None,
        subnetwork: Templated | None = None,
        labels: Mapping[str, Any] | Templated | None = None,
        environment: Mapping[str, Any] | Templated | None = None,
        wait: bool | Templated = False,
        validate_only: bool | Templated = False,
        launch_options: Mapping[str, Any] | Templated | None = None,
        fallbacks: Sequence[Mapping[str, Any]] | Mapping[str, Any] | Templated | None = None,
        max_cost: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = FlexArguments

class DataflowLaunchClassicTemplateOperator(DataflowOperator):
    """Launch a classic template, as exactly one job however often the task is retried.

    Returns what `DataflowLaunchFlexTemplateOperator` returns.

    :param template_path: The `gs://` path of the staged template.
    :param job_name: Used as given, with no suffix. What a template or a mapping fills in is made to fit Dataflow's
        rule. Left out, it is derived from DAG, task, run and map index.
    :param parameters: The template's parameters, as a mapping or its JSON text. Values are strings.
    :param machine_type: The workers' machine type.
    :param max_workers: The most workers that autoscaling may use.
    :param num_workers: The number of workers to start with.
    :param service_account_email: The account that the workers run as.
    :param temp_location: A `gs://` folder for temporary files.
    :param subnetwork: The workers' subnetwork. A Shared VPC needs the full URL.
    :param labels: Labels for the job, beside those for DAG, task and run.
    :param environment: Any field of the API's runtime environment for this kind of template, in camelCase or
        snake_case. It is merged over the settings in `default_args`, and a field that is None removes one.
    :param wait: Wait until a batch job is DONE or a streaming job is RUNNING. `timeout` counts from when Dataflow
        accepts the job.
    :param validate_only: Have Dataflow check the launch, and start nothing.
    :param fallbacks: A list of mappings of worker settings, as in `environment`. After each job that has failed for
        a stockout or a quota of workers, the task's retry launches with the next mapping over its own settings.
    :param max_cost: In USD. A batch job whose estimated cost passes it is cancelled, and the task fails with no
        retry.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    template_path: Any
    job_name: Any
    parameters: Any
    machine_type: Any
    max_workers: Any
    num_workers: Any
    service_account_email: Any
    temp_location: Any
    subnetwork: Any
    labels: Any
    environment: Any
    wait: Any
    validate_only: Any
    fallbacks: Any
    max_cost: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        template_path: Templated = ...,
        job_name: Templated | None = None,
        parameters: Mapping[str, Any] | Templated | None = None,
        machine_type: Templated | None = None,
        max_workers: int | Templated | None = None,
        num_workers: int | Templated | None = None,
        service_account_email: Templated | None = None,
        temp_location: Templated | None = None,
        subnetwork: Templated | None = None,
        labels: Mapping[str, Any] | Templated | None = None,
        environment: Mapping[str, Any] | Templated | None = None,
        wait: bool | Templated = False,
        validate_only: bool | Templated = False,
        fallbacks: Sequence[Mapping[str, Any]] | Mapping[str, Any] | Templated | None = None,
        max_cost: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        template_path: Templated = ...,
        job_name: Templated | None = None,
        parameters: Mapping[str, Any] | Templated | None = None,
        machine_type: Templated | None = None,
        max_workers: int | Templated | None = None,
        num_workers: int | Templated | None = None,
        service_account_email: Templated | None = None,
        temp_location: Templated | None = None,
        subnetwork: Templated | None = None,
        labels: Mapping[str, Any] | Templated | None = None,
        environment: Mapping[str, Any] | Templated | None = None,
        wait: bool | Templated = False,
        validate_only: bool | Templated = False,
        fallbacks: Sequence[Mapping[str, Any]] | Mapping[str, Any] | Templated | None = None,
        max_cost: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = ClassicArguments

class DataflowLaunchPythonOperator(DataflowOperator):
    """Launch a Beam pipeline from its Python file, as exactly one job however often the task is retried.

    The file runs in a subprocess, as it would by hand. If only waiting and logging follow its pipeline, it is stopped
    there, and the task can defer. Otherwise it runs to its end, and holds the worker meanwhile. Returns what
    `DataflowLaunchFlexTemplateOperator` returns, for the file's last job.

    :param job_name: Used as given, with no suffix. What a template or a mapping fills in is made to fit Dataflow's
        rule. Left out, it is derived from DAG, task, run and map index.
    :param parameters: The template's parameters, as a mapping or its JSON text. Values are strings.
    :param machine_type: The workers' machine type.
    :param max_workers: The most workers that autoscaling may use.
    :param num_workers: The number of workers to start with.
    :param service_account_email: The account that the workers run as.
    :param temp_location: A `gs://` folder for temporary files.
    :param subnetwork: The workers' subnetwork. A Shared VPC needs the full URL.
    :param labels: Labels for the job, beside those for DAG, task and run.
    :param environment: Any field of the API's runtime environment for this kind of template, in camelCase or
        snake_case. It is merged over the settings in `default_args`, and a field that is None removes one.
    :param wait: Wait until a batch job is DONE or a streaming job is RUNNING. `timeout` counts from when Dataflow
        accepts the job.
    :param validate_only: Have Dataflow check the launch, and start nothing.
    :param py_file: The pipeline's `gs://` path or local path. A relative one starts at the DAG's folder. A Python
        launch requires this or `py_module`.
    :param py_module: In place of `py_file`: a dotted name, run as `python -m` does. It is looked for in the DAG's
        folder, and then in the interpreter.
    :param pipeline_options: Beam's options, in snake_case or camelCase. True is a bare flag, and a list repeats the
        flag. `project`, `region`, `job_name`, `labels`, `temp_location` and `impersonate_service_account` stand for
        the task's own arguments.
    :param env: Environment variables for the program on the Airflow worker. Their values are hidden as parameters
        are.
    :param skip_code_after: Stop the program once its pipeline is staged, whatever follows.
    :param python: The interpreter that runs the file. It must have Beam. By default, the worker's own.
    :param requirements: Packages, Beam among them, from which to build an interpreter instead. A worker builds each
        set once. They serve only the program: give Dataflow's workers theirs with the option `requirements_file`.
    :param staging_timeout: How long the file may take to stage its first pipeline, and how long `requirements` may
        take to install.
    :param fallbacks: A list of mappings of worker settings, as in `environment`. After each job that has failed for
        a stockout or a quota of workers, the task's retry launches with the next mapping over its own settings.
    :param max_cost: In USD. A batch job whose estimated cost passes it is cancelled, and the task fails with no
        retry.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    job_name: Any
    parameters: Any
    machine_type: Any
    max_workers: Any
    num_workers: Any
    service_account_email: Any
    temp_location: Any
    subnetwork: Any
    labels: Any
    environment: Any
    wait: Any
    validate_only: Any
    py_file: Any
    py_module: Any
    pipeline_options: Any
    env: Any
    skip_code_after: Any
    python: Any
    requirements: Any
    staging_timeout: Any
    fallbacks: Any
    max_cost: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        job_name: Templated | None = None,
        parameters: Mapping[str, Any] | Templated | None = None,
        machine_type: Templated | None = None,
        max_workers: int | Templated | None = None,
        num_workers: int | Templated | None = None,
        service_account_email: Templated | None = None,
        temp_location: Templated | None = None,
        subnetwork: Templated | None = None,
        labels: Mapping[str, Any] | Templated | None = None,
        environment: Mapping[str, Any] | Templated | None = None,
        wait: bool | Templated = False,
        validate_only: bool | Templated = False,
        py_file: PathLike[str] | Templated | None = None,
        py_module: Templated | None = None,
        pipeline_options: Mapping[str, Any] | Templated | None = None,
        env: Mapping[str, Any] | Templated | None = None,
        skip_code_after: bool | Templated = False,
        python: PathLike[str] | Templated | None = None,
        requirements: Collection[str] | Templated | None = None,
        staging_timeout: float | timedelta | Templated = 900,
        fallbacks: Sequence[Mapping[str, Any]] | Mapping[str, Any] | Templated | None = None,
        max_cost: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        job_name: Templated | None = None,
        parameters: Mapping[str, Any] | Templated | None = None,
        machine_type: Templated | None = None,
        max_workers: int | Templated | None = None,
        num_workers: int | Templated | None = None,
        service_account_email: Templated | None = None,
        temp_location: Templated | None = None,
        subnetwork: Templated | None = None,
        labels: Mapping[str, Any] | Templated | None = None,
        environment: Mapping[str, Any] | Templated | None = None,
        wait: bool | Templated = False,
        validate_only: bool | Templated = False,
        py_file: PathLike[str] | Templated | None = None,
        py_module: Templated | None = None,
        pipeline_options: Mapping[str, Any] | Templated | None = None,
        env: Mapping[str, Any] | Templated | None = None,
        skip_code_after: bool | Templated = False,
        python: PathLike[str] | Templated | None = None,
        requirements: Collection[str] | Templated | None = None,
        staging_timeout: float | timedelta | Templated = 900,
        fallbacks: Sequence[Mapping[str, Any]] | Mapping[str, Any] | Templated | None = None,
        max_cost: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = PythonArguments

class DataflowLaunchYamlOperator(DataflowOperator):
    """Launch a pipeline in Beam YAML, as exactly one job however often the task is retried.

    Returns what `DataflowLaunchFlexTemplateOperator` returns.

    :param job_name: Used as given, with no suffix. What a template or a mapping fills in is made to fit Dataflow's
        rule. Left out, it is derived from DAG, task, run and map index.
    :param parameters: The template's parameters, as a mapping or its JSON text. Values are strings.
    :param machine_type: The workers' machine type.
    :param max_workers: The most workers that autoscaling may use.
    :param num_workers: The number of workers to start with.
    :param service_account_email: The account that the workers run as.
    :param temp_location: A `gs://` folder for temporary files.
    :param subnetwork: The workers' subnetwork. A Shared VPC needs the full URL.
    :param labels: Labels for the job, beside those for DAG, task and run.
    :param environment: Any field of the API's runtime environment for this kind of template, in camelCase or
        snake_case. It is merged over the settings in `default_args`, and a field that is None removes one.
    :param wait: Wait until a batch job is DONE or a streaming job is RUNNING. `timeout` counts from when Dataflow
        accepts the job.
    :param validate_only: Have Dataflow check the launch, and start nothing.
    :param launch_options: Options for a Flex template's launcher, such as `{"ft_launch_timeout_secs": "1800"}`.
    :param yaml_file: A `gs://` path, or a local one, which may be relative to the DAG's folder.
    :param yaml: The pipeline as text, or as a mapping. Airflow does not render it: its placeholders are Beam's.
    :param variables: The values of the pipeline's placeholders.
    :param template_spec_path: By default, the latest release of Google's `Yaml_Template` in the task's region.
    :param fallbacks: A list of mappings of worker settings, as in `environment`. After each job that has failed for
        a stockout or a quota of workers, the task's retry launches with the next mapping over its own settings.
    :param max_cost: In USD. A batch job whose estimated cost passes it is cancelled, and the task fails with no
        retry.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    job_name: Any
    parameters: Any
    machine_type: Any
    max_workers: Any
    num_workers: Any
    service_account_email: Any
    temp_location: Any
    subnetwork: Any
    labels: Any
    environment: Any
    wait: Any
    validate_only: Any
    launch_options: Any
    yaml_file: Any
    yaml: Any
    variables: Any
    template_spec_path: Any
    fallbacks: Any
    max_cost: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        job_name: Templated | None = None,
        parameters: Mapping[str, Any] | Templated | None = None,
        machine_type: Templated | None = None,
        max_workers: int | Templated | None = None,
        num_workers: int | Templated | None = None,
        service_account_email: Templated | None = None,
        temp_location: Templated | None = None,
        subnetwork: Templated | None = None,
        labels: Mapping[str, Any] | Templated | None = None,
        environment: Mapping[str, Any] | Templated | None = None,
        wait: bool | Templated = False,
        validate_only: bool | Templated = False,
        launch_options: Mapping[str, Any] | Templated | None = None,
        yaml_file: PathLike[str] | Templated | None = None,
        yaml: Mapping[str, Any] | Templated | None = None,
        variables: Mapping[str, Any] | Templated | None = None,
        template_spec_path: Templated | None = None,
        fallbacks: Sequence[Mapping[str, Any]] | Mapping[str, Any] | Templated | None = None,
        max_cost: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        job_name: Templated | None = None,
        parameters: Mapping[str, Any] | Templated | None = None,
        machine_type: Templated | None = None,
        max_workers: int | Templated | None = None,
        num_workers: int | Templated | None = None,
        service_account_email: Templated | None = None,
        temp_location: Templated | None = None,
        subnetwork: Templated | None = None,
        labels: Mapping[str, Any] | Templated | None = None,
        environment: Mapping[str, Any] | Templated | None = None,
        wait: bool | Templated = False,
        validate_only: bool | Templated = False,
        launch_options: Mapping[str, Any] | Templated | None = None,
        yaml_file: PathLike[str] | Templated | None = None,
        yaml: Mapping[str, Any] | Templated | None = None,
        variables: Mapping[str, Any] | Templated | None = None,
        template_spec_path: Templated | None = None,
        fallbacks: Sequence[Mapping[str, Any]] | Mapping[str, Any] | Templated | None = None,
        max_cost: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = YamlArguments

class DataflowDeployStreamingJobOperator(DataflowOperator):
    """Replace the streaming job of a name, or launch it if none runs, and wait until the new job is stable.

    `job_name` is required, and `timeout` bounds the whole deploy, apart from a rollback. Killing or clearing the
    task stops no job.

    Returns what `DataflowGetJobOperator` returns, with `action` (launched, replaced or unchanged), the
    `template` or file that the job was deployed from, and the `previousJobId`, `previousState` and `previousCause` of
    the job before.

    :param tolerate_errors: Regular expressions for error messages that do not count against the job.
    :param max_system_lag: The longest that an element may have been waiting or in work, as seconds or a timedelta.
    :param max_watermark_age: How far the job's watermark may trail the clock, as seconds or a timedelta.
    :param max_backlog_bytes: The most input that may be waiting, summed over the job's stages.
    :param job_name: The name of the job to replace, and of the new one. You must give it.
    :param parameters: The template's parameters, as a mapping or its JSON text. Values are strings.
    :param machine_type: The workers' machine type.
    :param max_workers: The most workers that autoscaling may use.
    :param num_workers: The number of workers to start with.
    :param service_account_email: The account that the workers run as.
    :param temp_location: A `gs://` folder for temporary files.
    :param subnetwork: The workers' subnetwork. A Shared VPC needs the full URL.
    :param labels: Labels for the job, beside those for DAG, task and run.
    :param environment: Any field of the API's runtime environment for this kind of template, in camelCase or
        snake_case. It is merged over the settings in `default_args`, and a field that is None removes one.
    :param wait: A deploy always waits, so it refuses False.
    :param validate_only: Have Dataflow check the launch, and start nothing.
    :param launch_options: Options for a Flex template's launcher, such as `{"ft_launch_timeout_secs": "1800"}`.
    :param yaml_file: A `gs://` path, or a local one, which may be relative to the DAG's folder.
    :param yaml: The pipeline as text, or as a mapping. Airflow does not render it: its placeholders are Beam's.
    :param variables: The values of the pipeline's placeholders.
    :param template_spec_path: The `gs://` path of a Flex template's spec file. Give this, `template_path`,
        `py_file`, `py_module`, `yaml_file` or `yaml`. With YAML, you can also give this, to run your own template
        in place of Google's `Yaml_Template`.
    :param py_file: The pipeline's `gs://` path or local path. A relative one starts at the DAG's folder. A Python
        launch requires this or `py_module`.
    :param py_module: In place of `py_file`: a dotted name, run as `python -m` does. It is looked for in the DAG's
        folder, and then in the interpreter.
    :param pipeline_options: Beam's options, in snake_case or camelCase. True is a bare flag, and a list repeats the
        flag. `project`, `region`, `job_name`, `labels`, `temp_location` and `impersonate_service_account` stand for
        the task's own arguments.
    :param env: Environment variables for the program on the Airflow worker. Their values are hidden as parameters
        are.
    :param skip_code_after: Stop the program once its pipeline is staged, whatever follows.
    :param python: The interpreter that runs the file. It must have Beam. By default, the worker's own.
    :param requirements: Packages, Beam among them, from which to build an interpreter instead. A worker builds each
        set once. They serve only the program: give Dataflow's workers theirs with the option `requirements_file`.
    :param staging_timeout: How long the file may take to stage its first pipeline, and how long `requirements` may
        take to install.
    :param template_path: The `gs://` path of a classic template.
    :param strategy: `drain` the old job and then launch, `update` it in place, or `overlap` the two.
    :param replaces: The id or exact name of a job to replace that was not deployed as `job_name`. It is ignored
        once that job has ended. False says that jobs with similar names are unrelated.
    :param stable_for: How long the new job must work, and report no error.
    :param rollback_to: What to launch if the release is bad and the old job is gone: `"previous"` for the template
        or file of the last release that became stable, a path in place of the task's, or a mapping of launch
        arguments in place of the task's. The task still fails.
    :param cancel_after: Cancel a drain that has lasted this long.
    :param skip_if_unchanged: Launch nothing if the running job was deployed with the same settings. The task then
        fails if that job is not healthy, or if these settings were rolled back.
    :param transform_name_mapping: For `update`: each renamed step's new name by its old one, or "" if it was
        removed.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    tolerate_errors: Any
    max_system_lag: Any
    max_watermark_age: Any
    max_backlog_bytes: Any
    job_name: Any
    parameters: Any
    machine_type: Any
    max_workers: Any
    num_workers: Any
    service_account_email: Any
    temp_location: Any
    subnetwork: Any
    labels: Any
    environment: Any
    wait: Any
    validate_only: Any
    launch_options: Any
    yaml_file: Any
    yaml: Any
    variables: Any
    template_spec_path: Any
    py_file: Any
    py_module: Any
    pipeline_options: Any
    env: Any
    skip_code_after: Any
    python: Any
    requirements: Any
    staging_timeout: Any
    template_path: Any
    strategy: Any
    replaces: Any
    stable_for: Any
    rollback_to: Any
    cancel_after: Any
    skip_if_unchanged: Any
    transform_name_mapping: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        tolerate_errors: Pattern[str] | Collection[str | Pattern[str]] | Templated = (),
        max_system_lag: float | timedelta | Templated | None = None,
        max_watermark_age: float | timedelta | Templated | None = None,
        max_backlog_bytes: int | Templated | None = None,
        job_name: Templated | None = None,
        parameters: Mapping[str, Any] | Templated | None = None,
        machine_type: Templated | None = None,
        max_workers: int | Templated | None = None,
        num_workers: int | Templated | None = None,
        service_account_email: Templated | None = None,
        temp_location: Templated | None = None,
        subnetwork: Templated | None = None,
        labels: Mapping[str, Any] | Templated | None = None,
        environment: Mapping[str, Any] | Templated | None = None,
        wait: bool | Templated = True,
        validate_only: bool | Templated = False,
        launch_options: Mapping[str, Any] | Templated | None = None,
        yaml_file: PathLike[str] | Templated | None = None,
        yaml: Mapping[str, Any] | Templated | None = None,
        variables: Mapping[str, Any] | Templated | None = None,
        template_spec_path: Templated | None = None,
        py_file: PathLike[str] | Templated | None = None,
        py_module: Templated | None = None,
        pipeline_options: Mapping[str, Any] | Templated | None = None,
        env: Mapping[str, Any] | Templated | None = None,
        skip_code_after: bool | Templated = False,
        python: PathLike[str] | Templated | None = None,
        requirements: Collection[str] | Templated | None = None,
        staging_timeout: float | timedelta | Templated = 900,
        template_path: Templated | None = None,
        strategy: Templated = "drain",
        replaces: bool | Mapping[str, Any] | Templated | None = None,
        stable_for: float | timedelta | Templated = 300,
        rollback_to: PathLike[str] | Mapping[str, Any] | Templated | None = None,
        cancel_after: float | timedelta | Templated | None = None,
        skip_if_unchanged: bool | Templated = False,
        transform_name_mapping: Mapping[str, Any] | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        tolerate_errors: Pattern[str] | Collection[str | Pattern[str]] | Templated = (),
        max_system_lag: float | timedelta | Templated | None = None,
        max_watermark_age: float | timedelta | Templated | None = None,
        max_backlog_bytes: int | Templated | None = None,
        job_name: Templated | None = None,
        parameters: Mapping[str, Any] | Templated | None = None,
        machine_type: Templated | None = None,
        max_workers: int | Templated | None = None,
        num_workers: int | Templated | None = None,
        service_account_email: Templated | None = None,
        temp_location: Templated | None = None,
        subnetwork: Templated | None = None,
        labels: Mapping[str, Any] | Templated | None = None,
        environment: Mapping[str, Any] | Templated | None = None,
        wait: bool | Templated = True,
        validate_only: bool | Templated = False,
        launch_options: Mapping[str, Any] | Templated | None = None,
        yaml_file: PathLike[str] | Templated | None = None,
        yaml: Mapping[str, Any] | Templated | None = None,
        variables: Mapping[str, Any] | Templated | None = None,
        template_spec_path: Templated | None = None,
        py_file: PathLike[str] | Templated | None = None,
        py_module: Templated | None = None,
        pipeline_options: Mapping[str, Any] | Templated | None = None,
        env: Mapping[str, Any] | Templated | None = None,
        skip_code_after: bool | Templated = False,
        python: PathLike[str] | Templated | None = None,
        requirements: Collection[str] | Templated | None = None,
        staging_timeout: float | timedelta | Templated = 900,
        template_path: Templated | None = None,
        strategy: Templated = "drain",
        replaces: bool | Mapping[str, Any] | Templated | None = None,
        stable_for: float | timedelta | Templated = 300,
        rollback_to: PathLike[str] | Mapping[str, Any] | Templated | None = None,
        cancel_after: float | timedelta | Templated | None = None,
        skip_if_unchanged: bool | Templated = False,
        transform_name_mapping: Mapping[str, Any] | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = DeployArguments

class DataflowHealthCheckOperator(DataflowOperator):
    """Fail at once, with no retry, unless a streaming job is RUNNING, has workers and no errors, and keeps up.

    While the job is starting or being replaced, the task is skipped. After 30 minutes of that, it fails.

    Returns what `DataflowGetJobOperator` returns, with `workers`, `systemLag` and `watermarkAge` in seconds,
    `backlogBytes`, and the `template` or file that the job was deployed from. A figure that has no limit is not read,
    and is None.

    :param tolerate_errors: Regular expressions for error messages that do not count against the job.
    :param max_system_lag: The longest that an element may have been waiting or in work, as seconds or a timedelta.
    :param max_watermark_age: How far the job's watermark may trail the clock, as seconds or a timedelta.
    :param max_backlog_bytes: The most input that may be waiting, summed over the job's stages.
    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
        else the active job, else the last that ended after `ended_after`.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, every job does.
    :param errors_within: How far back an error message counts.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    tolerate_errors: Any
    max_system_lag: Any
    max_watermark_age: Any
    max_backlog_bytes: Any
    job_id: Any
    job_name: Any
    ended_after: Any
    errors_within: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        tolerate_errors: Pattern[str] | Collection[str | Pattern[str]] | Templated = (),
        max_system_lag: float | timedelta | Templated | None = None,
        max_watermark_age: float | timedelta | Templated | None = None,
        max_backlog_bytes: int | Templated | None = None,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        errors_within: float | timedelta | Templated = 600,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        tolerate_errors: Pattern[str] | Collection[str | Pattern[str]] | Templated = (),
        max_system_lag: float | timedelta | Templated | None = None,
        max_watermark_age: float | timedelta | Templated | None = None,
        max_backlog_bytes: int | Templated | None = None,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        errors_within: float | timedelta | Templated = 600,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = HealthCheckArguments
    def run_operation(self, run: TaskRun, arguments: HealthCheckArguments) -> Any: ...

class DataflowScaleJobOperator(DataflowOperator):
    """Change the worker range or the utilisation hint of a job on Streaming Engine, without a restart.

    Give at least one of the three values. The task passes once Get Job shows them, and is safe to repeat. A redeploy
    resets them.

    Returns what `DataflowGetJobOperator` returns, with `minWorkers maxWorkers utilizationHint`.

    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
        else the active job, else the last that ended after `ended_after`.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
        run.
    :param min_workers: The fewest workers that autoscaling may use.
    :param max_workers: The most workers that autoscaling may use. It is not taken from `default_args`.
    :param utilization_hint: The CPU utilisation to aim for, 0.1 to 0.9. A lower one gives more workers.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    job_id: Any
    job_name: Any
    ended_after: Any
    min_workers: Any
    max_workers: Any
    utilization_hint: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        min_workers: int | Templated | None = None,
        max_workers: int | Templated | None = None,
        utilization_hint: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        min_workers: int | Templated | None = None,
        max_workers: int | Templated | None = None,
        utilization_hint: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = ScaleArguments

class DataflowStopJobOperator(DataflowOperator):
    """Cancel or drain one job. The request is repeated until a starting job accepts it.

    A job that has already ended passes, except that a drain fails on CANCELLED or FAILED, as buffered data may
    be lost. A job that was UPDATED fails the task, which names the successor and does not stop it.

    Returns `jobId jobType requestedState currentState`, read from the job.

    :param requested_state: CANCELLED or DRAINED. Only a streaming job can be drained.
    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
        else the active job, else the last that ended after `ended_after`.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
        run.
    :param wait: Wait until the job has ended.
    :param missing_ok: Pass, with an empty result, when there is no such job.
    :param cancel_after: Cancel a drain that has lasted this long. It implies `wait`.
    :param force_after: Force-cancel a job that has been CANCELLING this long, 30 minutes at least. That can leave
        VMs behind. It implies `wait`.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    requested_state: Any
    job_id: Any
    job_name: Any
    ended_after: Any
    wait: Any
    missing_ok: Any
    cancel_after: Any
    force_after: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        requested_state: Templated = ...,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        wait: bool | Templated = False,
        missing_ok: bool | Templated = False,
        cancel_after: float | timedelta | Templated | None = None,
        force_after: float | timedelta | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        requested_state: Templated = ...,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        wait: bool | Templated = False,
        missing_ok: bool | Templated = False,
        cancel_after: float | timedelta | Templated | None = None,
        force_after: float | timedelta | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = StopArguments

class DataflowGetJobOperator(DataflowOperator):
    """Read one job, in whatever state it is.

    Returns `jobId jobName jobType region projectId createTime jobUrl currentState currentStateTime
    requestedState startTime sdkVersion labels`.

    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
        else the active job, else the last that ended after `ended_after`.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
        run.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    job_id: Any
    job_name: Any
    ended_after: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = JobArguments

class DataflowListJobsOperator(DataflowOperator):
    """List the jobs of one project and region.

    Returns `jobs jobCount truncated`. Each job is as `DataflowGetJobOperator` returns it, but Dataflow lists
    no labels.

    :param filter: ALL, ACTIVE or TERMINATED.
    :param name_filter: Text that the name must contain. Case matters.
    :param job_type: BATCH or STREAMING. A Flex job has no type while it is queued.
    :param older_than: Only jobs that were created longer ago than this.
    :param max_items: The most jobs to return, 1 to 1000.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    filter: Any
    name_filter: Any
    job_type: Any
    older_than: Any
    max_items: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        filter: Templated = "ALL",
        name_filter: Templated | None = None,
        job_type: Templated | None = None,
        older_than: float | timedelta | Templated | None = None,
        max_items: int | Templated = 100,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        filter: Templated = "ALL",
        name_filter: Templated | None = None,
        job_type: Templated | None = None,
        older_than: float | timedelta | Templated | None = None,
        max_items: int | Templated = 100,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = ListJobsArguments
    operator_extra_links = ()

class DataflowGetJobMetricsOperator(DataflowOperator):
    """Read one job's metrics. Each appears once, with its committed value where it has one.

    A streaming job's metrics count attempts: work that is retried is counted again.

    Returns `metrics metricCount metricTime truncated`. Each metric has `name origin step namespace kind value
    cumulative updateTime`.

    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
        else the active job, else the last that ended after `ended_after`.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
        run.
    :param since: Only metrics that have changed since this time.
    :param max_items: The most metrics to return, 1 to 5000.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    job_id: Any
    job_name: Any
    ended_after: Any
    since: Any
    max_items: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        since: date | Templated | None = None,
        max_items: int | Templated = 500,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        since: date | Templated | None = None,
        max_items: int | Templated = 500,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = MetricsArguments

class DataflowListJobMessagesOperator(DataflowOperator):
    """Read one job's messages, oldest first.

    Returns `messages messageCount truncated`. Each message has `id importance text time`.

    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
        else the active job, else the last that ended after `ended_after`.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
        run.
    :param minimum_importance: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param since: Only messages from this time on.
    :param until: Only messages before this time.
    :param max_items: The most messages to return, 1 to 1000.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    job_id: Any
    job_name: Any
    ended_after: Any
    minimum_importance: Any
    since: Any
    until: Any
    max_items: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        minimum_importance: Templated = "BASIC",
        since: date | Templated | None = None,
        until: date | Templated | None = None,
        max_items: int | Templated = 100,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        minimum_importance: Templated = "BASIC",
        since: date | Templated | None = None,
        until: date | Templated | None = None,
        max_items: int | Templated = 100,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = MessagesArguments

class DataflowMetricCheckOperator(DataflowOperator):
    """Fail unless a committed metric meets its bounds. A batch job must be DONE.

    A metric that is missing, or that matches several, never passes. Returns the metric.

    :param metric: The metric's exact name, such as `ElementCount` or that of a counter in the pipeline.
    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
        else the active job, else the last that ended after `ended_after`.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
        run.
    :param step: The exact name of its step, or the full name of the step's output, such as `Split-out1`.
    :param namespace: The exact namespace of a counter.
    :param equals: The value that it must have.
    :param at_least: The least that it may be.
    :param at_most: The most that it may be.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    metric: Any
    job_id: Any
    job_name: Any
    ended_after: Any
    step: Any
    namespace: Any
    equals: Any
    at_least: Any
    at_most: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        metric: Templated = ...,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        step: Templated | None = None,
        namespace: Templated | None = None,
        equals: float | Templated | None = None,
        at_least: float | Templated | None = None,
        at_most: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        metric: Templated = ...,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        step: Templated | None = None,
        namespace: Templated | None = None,
        equals: float | Templated | None = None,
        at_least: float | Templated | None = None,
        at_most: float | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = MetricCheckArguments

class DataflowJobCostOperator(DataflowOperator):
    """Estimate what a job has cost so far, from its usage and the way that it is billed.

    Returns `usage estimatedCost currency`; `unpriced`, the keys of `usage` that the estimate leaves out; and
    `basis`, which says what is covered, whose prices were used, and whether the usage may be incomplete.

    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
        else the active job, else the last that ended after `ended_after`.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
        run.
    :param prices: Prices in USD that override Google's list prices for Iowa. The keys are those of `usage`, such as
        `vcpuHours`.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two polls of the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    """

    job_id: Any
    job_name: Any
    ended_after: Any
    prices: Any
    deferrable: Any
    poll_interval: Any
    timeout: Any
    log_messages: Any
    dataflow_conn_id: Any
    project_id: Any
    region: Any
    request_timeout: Any
    impersonation_chain: Any
    def __init__(
        self,
        *,
        task_id: str,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        prices: Mapping[str, Any] | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> None: ...
    @classmethod
    def partial(
        cls,
        *,
        task_id: str,
        job_id: Mapping[str, Any] | Templated | None = None,
        job_name: Templated | None = None,
        ended_after: date | Templated | None = None,
        prices: Mapping[str, Any] | Templated | None = None,
        deferrable: bool | Templated = True,
        poll_interval: float | timedelta | Templated = 10,
        timeout: float | timedelta | Templated | None = None,
        log_messages: Templated | None = None,
        dataflow_conn_id: Templated = "dataflow_default",
        project_id: Templated | None = None,
        region: Templated | None = None,
        request_timeout: float | timedelta | Templated | None = None,
        impersonation_chain: Collection[str] | Templated | None = None,
        **kwargs: Unpack[AirflowArguments],
    ) -> Any: ...  # type: ignore[override]
    @property
    def output(self) -> Any: ...
    arguments_class = CostArguments
