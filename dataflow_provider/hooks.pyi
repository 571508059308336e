# `make docs` writes this file.
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import cached_property
from os import PathLike
from re import Pattern
from typing import Any

from airflow.providers.common.compat.sdk import BaseHook

from dataflow_provider.api.client import DataflowClient
from dataflow_provider.api.settings import Settings
from dataflow_provider.core.job import Job, Place
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import Duration
from dataflow_provider.provider_info import CONN_TYPE, DEFAULT_CONN_ID
from dataflow_provider.runtime.arguments import ConnectionArguments, Mode, TaskArguments
from dataflow_provider.runtime.stored import Progress
from dataflow_provider.runtime.task_run import TaskRun
from dataflow_provider.waiting.message_log import Log

JobId = str | Mapping[str, Any]

class DataflowHook(BaseHook):
    """Dataflow's operations, with the arguments, checks and results of the operators of the same names.

    Calls block, waits included, and raise subclasses of `DataflowError`. A method takes its operator's arguments by
    keyword, except the five below, which the hook takes itself. It has no `deferrable`, and none of Airflow's arguments
    for sensors, so give `poll_interval` in place of `poke_interval`. A read waits out an outage of Dataflow's API until
    its `timeout`. Outside a task, the time of the call stands for the start of the DAG run, and only the hook
    itself remembers what it has deployed.

    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call.
    :param impersonation_chain: Overrides the connection's account to act as, or chain of accounts.
    """

    dataflow_conn_id: str
    project_id: str | None
    region: str | None
    request_timeout: Duration | None
    impersonation_chain: str | Sequence[str] | None
    conn_name_attr = "dataflow_conn_id"
    default_conn_name = DEFAULT_CONN_ID
    conn_type = CONN_TYPE
    hook_name = "Google Cloud Dataflow"
    def __init__(
        self,
        dataflow_conn_id: str = DEFAULT_CONN_ID,
        *,
        project_id: str | None = None,
        region: str | None = None,
        request_timeout: Duration | None = None,
        impersonation_chain: str | Sequence[str] | None = None,
    ) -> None: ...
    @classmethod
    def get_connection_form_widgets(cls) -> dict[str, Any]: ...
    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]: ...
    def test_connection(self) -> tuple[bool, str]:
        """Check the connection's fields and list one job."""
    def launch_flex_template(
        self,
        template_spec_path: str,
        *,
        job_name: str,
        parameters: Mapping[str, Any] | str | None = None,
        machine_type: str | None = None,
        max_workers: int | str | None = None,
        num_workers: int | str | None = None,
        service_account_email: str | None = None,
        temp_location: str | None = None,
        subnetwork: str | None = None,
        labels: Mapping[str, Any] | str | None = None,
        environment: Mapping[str, Any] | str | None = None,
        wait: bool | str = False,
        validate_only: bool | str = False,
        launch_options: Mapping[str, Any] | str | None = None,
        fallbacks: Sequence[Mapping[str, Any]] | Mapping[str, Any] | str | None = None,
        max_cost: float | str | None = None,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Launch a Flex template. A retry of the calling task finds the job again by `job_name`.

        :param template_spec_path: The `gs://` path of the template's spec file.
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
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def launch_classic_template(
        self,
        template_path: str,
        *,
        job_name: str,
        parameters: Mapping[str, Any] | str | None = None,
        machine_type: str | None = None,
        max_workers: int | str | None = None,
        num_workers: int | str | None = None,
        service_account_email: str | None = None,
        temp_location: str | None = None,
        subnetwork: str | None = None,
        labels: Mapping[str, Any] | str | None = None,
        environment: Mapping[str, Any] | str | None = None,
        wait: bool | str = False,
        validate_only: bool | str = False,
        fallbacks: Sequence[Mapping[str, Any]] | Mapping[str, Any] | str | None = None,
        max_cost: float | str | None = None,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Launch a classic template. A retry of the calling task finds the job again by `job_name`.

        :param template_path: The `gs://` path of the staged template.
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
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def launch_python(
        self,
        py_file: str | PathLike[str] | None = None,
        *,
        job_name: str,
        parameters: Mapping[str, Any] | str | None = None,
        machine_type: str | None = None,
        max_workers: int | str | None = None,
        num_workers: int | str | None = None,
        service_account_email: str | None = None,
        temp_location: str | None = None,
        subnetwork: str | None = None,
        labels: Mapping[str, Any] | str | None = None,
        environment: Mapping[str, Any] | str | None = None,
        wait: bool | str = False,
        validate_only: bool | str = False,
        py_module: str | None = None,
        pipeline_options: Mapping[str, Any] | str | None = None,
        env: Mapping[str, Any] | str | None = None,
        skip_code_after: bool | str = False,
        python: PathLike[str] | str | None = None,
        requirements: Collection[str] | str | None = None,
        staging_timeout: float | timedelta | str = 900,
        fallbacks: Sequence[Mapping[str, Any]] | Mapping[str, Any] | str | None = None,
        max_cost: float | str | None = None,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Launch a Beam pipeline from its Python file or module. A retry finds the job again by `job_name`.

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
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def launch_yaml(
        self,
        yaml_file: str | PathLike[str] | None = None,
        *,
        job_name: str,
        parameters: Mapping[str, Any] | str | None = None,
        machine_type: str | None = None,
        max_workers: int | str | None = None,
        num_workers: int | str | None = None,
        service_account_email: str | None = None,
        temp_location: str | None = None,
        subnetwork: str | None = None,
        labels: Mapping[str, Any] | str | None = None,
        environment: Mapping[str, Any] | str | None = None,
        wait: bool | str = False,
        validate_only: bool | str = False,
        launch_options: Mapping[str, Any] | str | None = None,
        yaml: Mapping[str, Any] | str | None = None,
        variables: Mapping[str, Any] | str | None = None,
        template_spec_path: str | None = None,
        fallbacks: Sequence[Mapping[str, Any]] | Mapping[str, Any] | str | None = None,
        max_cost: float | str | None = None,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Launch a pipeline in Beam YAML. A retry finds the job again by `job_name`.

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
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def deploy_streaming_job(
        self,
        *,
        job_name: str,
        tolerate_errors: Pattern[str] | Collection[str | Pattern[str]] | str = (),
        max_system_lag: float | timedelta | str | None = None,
        max_watermark_age: float | timedelta | str | None = None,
        max_backlog_bytes: int | str | None = None,
        parameters: Mapping[str, Any] | str | None = None,
        machine_type: str | None = None,
        max_workers: int | str | None = None,
        num_workers: int | str | None = None,
        service_account_email: str | None = None,
        temp_location: str | None = None,
        subnetwork: str | None = None,
        labels: Mapping[str, Any] | str | None = None,
        environment: Mapping[str, Any] | str | None = None,
        wait: bool | str = True,
        validate_only: bool | str = False,
        launch_options: Mapping[str, Any] | str | None = None,
        yaml_file: PathLike[str] | str | None = None,
        yaml: Mapping[str, Any] | str | None = None,
        variables: Mapping[str, Any] | str | None = None,
        template_spec_path: str | None = None,
        py_file: PathLike[str] | str | None = None,
        py_module: str | None = None,
        pipeline_options: Mapping[str, Any] | str | None = None,
        env: Mapping[str, Any] | str | None = None,
        skip_code_after: bool | str = False,
        python: PathLike[str] | str | None = None,
        requirements: Collection[str] | str | None = None,
        staging_timeout: float | timedelta | str = 900,
        template_path: str | None = None,
        strategy: str = "drain",
        replaces: bool | Mapping[str, Any] | str | None = None,
        stable_for: float | timedelta | str = 300,
        rollback_to: PathLike[str] | Mapping[str, Any] | str | None = None,
        cancel_after: float | timedelta | str | None = None,
        skip_if_unchanged: bool | str = False,
        transform_name_mapping: Mapping[str, Any] | str | None = None,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Replace or launch a streaming job, and wait until it is stable.

        :param tolerate_errors: Regular expressions for error messages that do not count against the job.
        :param max_system_lag: The longest that an element may have been waiting or in work, as seconds or a timedelta.
        :param max_watermark_age: How far the job's watermark may trail the clock, as seconds or a timedelta.
        :param max_backlog_bytes: The most input that may be waiting, summed over the job's stages.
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
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def check_health(
        self,
        job_id: JobId | None = None,
        *,
        tolerate_errors: Pattern[str] | Collection[str | Pattern[str]] | str = (),
        max_system_lag: float | timedelta | str | None = None,
        max_watermark_age: float | timedelta | str | None = None,
        max_backlog_bytes: int | str | None = None,
        job_name: str | None = None,
        ended_after: date | str | None = None,
        errors_within: float | timedelta | str = 600,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Check a streaming job's health. Where the operator skips, this raises `JobNotReadyError`.

        :param tolerate_errors: Regular expressions for error messages that do not count against the job.
        :param max_system_lag: The longest that an element may have been waiting or in work, as seconds or a timedelta.
        :param max_watermark_age: How far the job's watermark may trail the clock, as seconds or a timedelta.
        :param max_backlog_bytes: The most input that may be waiting, summed over the job's stages.
        :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
        :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
            else the active job, else the last that ended after `ended_after`.
        :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, every job does.
        :param errors_within: How far back an error message counts.
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def scale_job(
        self,
        job_id: JobId | None = None,
        *,
        job_name: str | None = None,
        ended_after: date | str | None = None,
        min_workers: int | str | None = None,
        max_workers: int | str | None = None,
        utilization_hint: float | str | None = None,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Change a running job's worker range or utilisation hint.

        :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
        :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
            else the active job, else the last that ended after `ended_after`.
        :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
            run.
        :param min_workers: The fewest workers that autoscaling may use.
        :param max_workers: The most workers that autoscaling may use. It is not taken from `default_args`.
        :param utilization_hint: The CPU utilisation to aim for, 0.1 to 0.9. A lower one gives more workers.
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def get_job(
        self,
        job_id: JobId | None = None,
        *,
        job_name: str | None = None,
        ended_after: date | str | None = None,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Read one job.

        :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
        :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
            else the active job, else the last that ended after `ended_after`.
        :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
            run.
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def wait_for_job(
        self,
        job_id: JobId | None = None,
        *,
        job_name: str | None = None,
        ended_after: date | str | None = None,
        until: Collection[str] | str | None = None,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Wait as `DataflowJobSensor` does, holding the worker.

        :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
        :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
            else the active job, else the last that ended after `ended_after`.
        :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
            run.
        :param until: A state or several. By default DONE for a batch job and RUNNING for a streaming one.
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def list_jobs(
        self,
        *,
        filter: str = "ALL",
        name_filter: str | None = None,
        job_type: str | None = None,
        older_than: float | timedelta | str | None = None,
        max_items: int | str = 100,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """List the region's jobs.

        :param filter: ALL, ACTIVE or TERMINATED.
        :param name_filter: Text that the name must contain. Case matters.
        :param job_type: BATCH or STREAMING. A Flex job has no type while it is queued.
        :param older_than: Only jobs that were created longer ago than this.
        :param max_items: The most jobs to return, 1 to 1000.
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def stop_job(
        self,
        job_id: JobId | None = None,
        *,
        requested_state: str,
        job_name: str | None = None,
        ended_after: date | str | None = None,
        wait: bool | str = False,
        missing_ok: bool | str = False,
        cancel_after: float | timedelta | str | None = None,
        force_after: float | timedelta | str | None = None,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Cancel or drain one job.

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
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def get_job_metrics(
        self,
        job_id: JobId | None = None,
        *,
        job_name: str | None = None,
        ended_after: date | str | None = None,
        since: date | str | None = None,
        max_items: int | str = 500,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Read one job's metrics.

        :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
        :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
            else the active job, else the last that ended after `ended_after`.
        :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
            run.
        :param since: Only metrics that have changed since this time.
        :param max_items: The most metrics to return, 1 to 5000.
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def list_job_messages(
        self,
        job_id: JobId | None = None,
        *,
        job_name: str | None = None,
        ended_after: date | str | None = None,
        minimum_importance: str = "BASIC",
        since: date | str | None = None,
        until: date | str | None = None,
        max_items: int | str = 100,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Read one job's messages, oldest first.

        :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
        :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
            else the active job, else the last that ended after `ended_after`.
        :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
            run.
        :param minimum_importance: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        :param since: Only messages from this time on.
        :param until: Only messages before this time.
        :param max_items: The most messages to return, 1 to 1000.
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def check_metric(
        self,
        job_id: JobId | None = None,
        *,
        metric: str,
        job_name: str | None = None,
        ended_after: date | str | None = None,
        step: str | None = None,
        namespace: str | None = None,
        equals: float | str | None = None,
        at_least: float | str | None = None,
        at_most: float | str | None = None,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Check a metric against `equals`, `at_least` or `at_most`, and return it.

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
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def wait_for_metric(
        self,
        job_id: JobId | None = None,
        *,
        metric: str,
        job_name: str | None = None,
        ended_after: date | str | None = None,
        step: str | None = None,
        namespace: str | None = None,
        equals: float | str | None = None,
        at_least: float | str | None = None,
        at_most: float | str | None = None,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Wait as `DataflowMetricSensor` does, holding the worker.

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
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    def job_cost(
        self,
        job_id: JobId | None = None,
        *,
        job_name: str | None = None,
        ended_after: date | str | None = None,
        prices: Mapping[str, Any] | str | None = None,
        poll_interval: float | timedelta | str = 10,
        timeout: float | timedelta | str | None = None,
        log_messages: str | None = None,
    ) -> Json:
        """Estimate what one job has cost so far.

        :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
        :param job_name: The name that the job was launched or deployed under. It means the job that this run launched,
            else the active job, else the last that ended after `ended_after`.
        :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG
            run.
        :param prices: Prices in USD that override Google's list prices for Iowa. The keys are those of `usage`, such as
            `vcpuHours`.
        :param poll_interval: Time between two polls of the job.
        :param timeout: How long to wait. A task that runs out of it is not retried.
        :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
            number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
        """
    @cached_property
    def overrides(self) -> ConnectionArguments:
        """The hook's own arguments, read and checked."""
    @cached_property
    def settings(self) -> Settings:
        """The connection's fields."""
    @cached_property
    def client(self) -> DataflowClient: ...
    @property
    def place(self) -> Place:
        """The project and region that calls go to."""
    def new_run(
        self,
        arguments: TaskArguments,
        context: Any,
        progress: Progress,
        log: Log,
        *,
        mode: Mode = Mode.BLOCK,
        execution_deadline: datetime | None = None,
        push_job: Callable[[TaskRun, Job], None] | None = None,
        scope: str = "",
    ) -> TaskRun:
        """Build what an operation runs in. A task's own code can run several, and `scope` keeps their state apart."""
    @classmethod
    def from_xcom(cls, stored: Json) -> DataflowHook:
        """The hook that reaches the job in a task's JOB_KEY XCom."""
