"""Launch a template."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from airflow.providers.common.compat.sdk import AirflowTaskTimeout

from dataflow_provider import _compat
from dataflow_provider.core import arguments as rules
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import now
from dataflow_provider.links import DataflowJobLink
from dataflow_provider.operators.base import WaitingTask

if TYPE_CHECKING:
    from dataflow_provider.flows.session import Progress, Session


class TemplateTask(WaitingTask):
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
        snake_case.
    :param wait: Wait until a batch job is DONE or a streaming job is RUNNING. `timeout` counts from when
        Dataflow accepts the job.
    :param validate_only: Have Dataflow check the launch, and start nothing.
    """

    own_rules = rules.LAUNCH
    operator_extra_links = (DataflowJobLink(),)
    template_fields_renderers = {"parameters": "json", "environment": "json", "labels": "json"}  # noqa: RUF012
    _context: Any = None
    _has_given_up = False
    _has_timed_out = False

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
        self._take(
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

    def _announce(self, ti: Any, conn_id: str, job: Job) -> None:
        ti.xcom_push(key="jobId", value=job.id)
        super()._announce(ti, conn_id, job)

    def _perform(self, context: Any, progress: Progress, flow: Callable[..., Json]) -> Json:
        self._context = context
        try:
            return super()._perform(context, progress, flow)
        except AirflowTaskTimeout as timeout:
            self._has_timed_out = True
            # Airflow's own alarm, as opposed to a deadline that the flow has already acted on.
            self._has_given_up |= timeout.__cause__ is None
            raise
        finally:
            # Also for a job whose launch was still in flight when `on_kill` ran.
            if self._has_given_up:
                self._abandon()

    def on_kill(self) -> None:
        """Airflow gives no reason. The state tells a user's act from an eviction, which leaves the job alone."""
        if self._session is None or self._has_timed_out:
            return
        from dataflow_provider.operators.runtime import GIVEN_UP, AirflowHost

        state = _compat.task_state(self._context["ti"])
        # The task carries on until Airflow kills it, some seconds from now.
        self._session.may_launch = state == "running"
        if state == "restarting":
            AirflowHost(self._context).note_clear()
        if state in GIVEN_UP and self._session.cancels_on_kill and (job := self._session.progress.job):
            # Said first, as a job that is starting can refuse a cancel for longer than this worker lives.
            self.log.warning("Airflow is ending this worker. If no line below tells the job's fate, check %s", job.url)
        if state == "restarting" or state in GIVEN_UP:
            self._has_given_up = True
            self._abandon()
        else:
            self.log.info("This worker was told to stop while the task is %s, so it left the job alone.", state)

    def _abandon(self) -> None:
        if self._session:
            from dataflow_provider.operators.runtime import launching

            launching.abandon_now(self._session)


class LaunchTask(TemplateTask):
    flow = "launching.launch"

    def on_kill(self) -> None:
        if self._session is None and _compat.ENFORCES_TIMEOUT_WHILE_DEFERRED and self.execution_timeout:
            context = _compat.current_context()
            if context and now() >= context["ti"].start_date + self.execution_timeout:
                self._perform_without_progress(context, self._give_up)
                return
        super().on_kill()

    def _give_up(self, session: Session, **arguments: Any) -> Json:
        session.cancels_on_kill = arguments["wait"]
        self._abandon()
        return {}

    def _overrun(self, session: Session, **arguments: Any) -> NoReturn:
        self._give_up(session, **arguments)
        super()._overrun(session)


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
