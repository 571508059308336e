"""Launch a template."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from airflow.providers.common.compat.sdk import AirflowTaskTimeout

from dataflow_provider import _compat
from dataflow_provider.core import arguments as rules
from dataflow_provider.core import launch_request, values
from dataflow_provider.core.environment import SHORTCUTS
from dataflow_provider.core.errors import DataflowError, InvalidInputError
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.names import OWN_NAMES
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import now
from dataflow_provider.links import DataflowJobLink
from dataflow_provider.operators.base import DataflowTask
from dataflow_provider.provider_info import DEFAULT_CONN_ID
from dataflow_provider.rendering import Renderer, is_same_in_every_instance

if TYPE_CHECKING:
    from dataflow_provider.core.progress import Progress
    from dataflow_provider.core.waits import Wait
    from dataflow_provider.flows.session import Session
    from dataflow_provider.host import AirflowHost
    from dataflow_provider.operators.killing import Kill
    from dataflow_provider.sessions import Access

# Jobs of one name can be active at once if any of these differs.
_ADDRESS = ("job_name", "region", "project_id", "dataflow_conn_id")


class TemplateTask(DataflowTask):
    """Launch arguments.

    :param job_name: Used as given, with no suffix. What a template or a mapping fills in is made to fit
        Dataflow's rule. Left out, it is derived from DAG, task, run and map index.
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
    :param wait: Wait until a batch job is DONE or a streaming job is RUNNING. `timeout` counts from when
        Dataflow accepts the job.
    :param validate_only: Have Dataflow check the launch, and start nothing.
    """

    own_rules: ClassVar[rules.Rules] = {**rules.LAUNCH, **rules.SHARED}
    launches_jobs = True
    operator_extra_links = (DataflowJobLink(),)
    template_fields_renderers = {"parameters": "json", "environment": "json", "labels": "json"}  # noqa: RUF012
    _kill: Kill | None = None
    _has_siblings_name = False

    def __init__(
        self,
        *,
        job_name: str | None = None,
        parameters: Mapping[str, Any] | str | None = None,
        machine_type: str | None = None,
        max_workers: int | str | None = None,
        num_workers: int | str | None = None,
        service_account_email: str | None = None,
        temp_location: str | None = None,
        subnetwork: str | None = None,
        labels: Mapping[str, str] | str | None = None,
        environment: Mapping[str, Any] | str | None = None,
        wait: bool | str = False,
        validate_only: bool | str = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        shared = kwargs.get("default_args") or {}
        self._has_googles_options = bool(shared.get("dataflow_default_options"))
        self._take(
            shared_settings={name: shared[name] for name in ("environment", *SHORTCUTS) if name in shared},
            job_name=job_name,
            parameters=parameters,
            machine_type=machine_type,
            max_workers=max_workers,
            num_workers=num_workers,
            service_account_email=service_account_email,
            temp_location=temp_location,
            subnetwork=subnetwork,
            labels=labels,
            environment=environment,
            wait=wait,
            validate_only=validate_only,
        )

    @property
    def _keeps_notes(self) -> bool:
        return True

    def on_kill(self) -> None:
        if self._kill:
            self._kill.on_signal()

    def _render_arguments(self, fields: list[str], renderer: Renderer) -> None:
        self._has_siblings_name = _compat.map_index_of(renderer.context["ti"]) >= 0 and self._is_address_shared()
        super()._render_arguments(fields, renderer)
        # For Rendered Templates, where Airflow masks only mappings.
        with suppress(InvalidInputError):
            for given in (vars(self)["environment"], vars(self)["shared_settings"].get("environment")):
                if options := launch_request.pipeline_options(values.mapping(given)):
                    _compat.mask_secret(dict(options))

    def _is_address_shared(self) -> bool:
        """Whether every instance of a mapped task is sure to launch under one name in one region."""
        mapped = _compat.mapped_arguments(self)
        is_params_mapped = mapped is None or "params" in mapped
        if mapped is None:
            # Whatever `.partial()` did not give, and is not at its default, may have come from XCom.
            given = _compat.partial_arguments(self)
            mapped = {
                name for name in _ADDRESS if name not in given and vars(self)[name] not in (None, DEFAULT_CONN_ID)
            }
        return (
            vars(self)["job_name"] is not None
            and not mapped.intersection(_ADDRESS)
            and all(
                is_same_in_every_instance(vars(self)[name], self.get_dag(), is_params_mapped=is_params_mapped)
                for name in _ADDRESS
            )
        )

    def _arguments(self, context: Any, progress: Progress) -> dict[str, Any]:
        from dataflow_provider.operators.runtime import AirflowHost

        has_begun = bool(progress.job or progress.intent or progress.handover)
        if not has_begun:
            # Nothing was sent, so old and new settings must not be mixed.
            progress.arguments = {}
        arguments = self._settled(progress, [name for name in self.rules if name not in rules.REQUEST])
        try:
            whole = arguments | self._read(name for name in self.rules if name in rules.REQUEST)
            self._check_request(whole)
            return rules.assemble(whole)
        except DataflowError as error:
            # The flow raises it if it comes to a launch. A task that has its job gets that job's verdict.
            if not (has_begun or AirflowHost(context).task.is_retry):
                raise
            return arguments | {"request": LaunchRequest.unavailable(error)}

    def _check_request(self, arguments: dict[str, Any]) -> None:
        rules.check_together(arguments)
        if self._has_siblings_name and not arguments["validate_only"]:
            raise InvalidInputError(f"job_name is {arguments['job_name']} for every map index. {OWN_NAMES}")
        if self._has_googles_options and vars(self)["environment"] is None:
            raise InvalidInputError(
                "default_args has dataflow_default_options, which this provider does not read. Give those settings "
                "as environment, to the task or in default_args. If none applies here, give environment={}."
            )

    def _goes_by_region(self, arguments: dict[str, Any]) -> bool:
        return True

    def _host(self, context: Any, access: Access, progress: Progress) -> AirflowHost:
        if self._is_nested(context):
            return access.host_for_launch(context, self.task_id)
        return super()._host(context, access, progress)

    def _open_session(self, context: Any, arguments: dict[str, Any], progress: Progress) -> Session:
        from dataflow_provider.operators.runtime import Kill

        session = super()._open_session(context, arguments, progress)
        self._kill = Kill(session, context["ti"])
        return session

    def _announce(self, ti: Any, job: Job) -> None:
        ti.xcom_push(key="jobId", value=job.id)
        super()._announce(ti, job)

    def _perform(self, context: Any, progress: Progress, flow: Callable[..., Json]) -> Json:
        try:
            return super()._perform(context, progress, flow)
        except AirflowTaskTimeout as timeout:
            # Airflow's own alarm, as opposed to a deadline that the flow has already acted on.
            if self._kill and timeout.__cause__ is None:
                self._kill.is_unwanted = True
            raise
        finally:
            kill, self._kill = self._kill, None
            if kill:
                kill.finish()

    def _suspend(self, context: Any, wait: Wait) -> NoReturn:
        # No trigger would run for a task that was ended since it began, and so none would cancel its job.
        assert self._session is not None and self._kill is not None
        progress = self._session.progress
        if self._session.cancels_on_kill and (progress.job or progress.intent):
            self._kill.check()
        super()._suspend(context, wait)


def cancel_job_of_failed_task(context: Any) -> None:
    """A failure callback of every waiting launch. It also runs, in the DAG processor, for a worker that died."""
    from dataflow_provider.operators.runtime import abandon_job

    abandon_job(context)


def _with_cancel(given: Mapping[str, Any]) -> dict[str, Any]:
    """The callbacks for a task with these arguments."""
    callbacks = _compat.callbacks_in(given.get("on_failure_callback"))
    if given.get("wait") is False or cancel_job_of_failed_task in callbacks:
        return {}
    return {"on_failure_callback": [cancel_job_of_failed_task, *callbacks]}


class LaunchTask(TemplateTask):
    flow = "launching.launch"

    def _take(self, **given: Any) -> None:
        super()._take(**given)
        if "wait" in given:
            vars(self).update(_with_cancel(vars(self)))

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        partial = super().partial(**kwargs)
        partial.kwargs.update(_with_cancel(partial.kwargs))
        return partial

    def on_kill(self) -> None:
        if self._session is None and _compat.ENFORCES_TIMEOUT_WHILE_DEFERRED and self.execution_timeout:
            context = _compat.current_context()
            if context and now() >= context["ti"].start_date + self.execution_timeout:
                self._perform_without_progress(context, self._time_is_up)
                return
        super().on_kill()

    def _time_is_up(self, session: Session, **arguments: Any) -> Json:
        self._give_up(session, **arguments)
        return {}

    def _give_up(self, session: Session, **arguments: Any) -> str:
        from dataflow_provider.operators.runtime import launching

        session.cancels_on_kill = arguments["wait"]
        return launching.abandon_now(session)


class DataflowLaunchFlexTemplateOperator(LaunchTask):
    """Launch a Flex template, as exactly one job however often the task is retried.

    Returns `jobId jobName jobType region projectId createTime jobUrl`, or with `wait=True` what
    `DataflowGetJobOperator` returns. The id is in XCom as `jobId` as soon as it is known.

    :param template_spec_path: The `gs://` path of the template's spec file.
    """

    own_rules = rules.FLEX

    def __init__(self, *, template_spec_path: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._take(template_spec_path=template_spec_path)


class DataflowLaunchClassicTemplateOperator(LaunchTask):
    """Launch a classic template, as exactly one job however often the task is retried.

    Returns what `DataflowLaunchFlexTemplateOperator` returns.

    :param template_path: The `gs://` path of the staged template.
    """

    own_rules = rules.CLASSIC

    def __init__(self, *, template_path: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._take(template_path=template_path)
