"""What the operators that launch a job add: checks of the whole request, and handling of a kill."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from airflow.providers.common.compat.sdk import AirflowTaskTimeout

from dataflow_provider.core import values
from dataflow_provider.core.arguments import OnEmpty
from dataflow_provider.core.errors import DataflowError, InvalidInputError
from dataflow_provider.core.job import Job
from dataflow_provider.core.names import OWN_NAMES
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import now
from dataflow_provider.launch.arguments import LaunchArguments, TemplateArguments, numbers_as_text, strings_by_key
from dataflow_provider.launch.environment import SHORTCUTS
from dataflow_provider.launch.request import LaunchRequest, pipeline_options
from dataflow_provider.operators.base import JobOperator
from dataflow_provider.runtime import compat
from dataflow_provider.runtime.arguments import OperatorArguments
from dataflow_provider.runtime.rendering import Renderer, is_same_in_every_instance

if TYPE_CHECKING:
    from dataflow_provider.launch.kill_handler import KillHandler
    from dataflow_provider.runtime.stored import Progress
    from dataflow_provider.runtime.task_run import TaskRun
    from dataflow_provider.waiting.loop import Wait

T = TypeVar("T", bound=TemplateArguments)

# Two launches clash unless one of these differs.
_NAME_AND_PLACE = ("job_name", "region", "project_id", "dataflow_conn_id")


class TemplateOperator(JobOperator[T]):
    """The base of the launches and of the deploy."""

    template_fields_renderers = {"parameters": "json", "environment": "json", "labels": "json"}  # noqa: RUF012
    _launches = True
    _kill_handler: KillHandler | None = None
    _shares_name_with_siblings = False

    def __init__(self, **kwargs: Any) -> None:
        defaults = kwargs.get("default_args") or {}
        shared = {name: defaults[name] for name in ("environment", *SHORTCUTS) if name in defaults}
        super().__init__(shared_settings=shared, **kwargs)
        self._has_googles_options = bool(defaults.get("dataflow_default_options"))

    @classmethod
    def rendered_options(cls, task: Any, context: Any) -> Iterator[dict[str, str]]:
        """The parameters and pipeline options of another task, which may be mapped, so that they can be masked."""
        renderer = Renderer(task.get_dag(), context, set())
        for given in compat.argument_values(task, context, "parameters"):
            for part in [{key: value} for key, value in given.items()] if isinstance(given, Mapping) else [given]:
                # One that cannot be rendered here must not keep the others from being hidden.
                with suppress(Exception):
                    yield strings_by_key(numbers_as_text(renderer.render(part, OnEmpty.REFUSE_NONE)))
        for given in compat.argument_values(task, context, "environment"):
            with suppress(Exception):
                yield pipeline_options(values.mapping(renderer.render(given, OnEmpty.ASK_READER)))

    def render_own_fields(self, names: list[str], context: Any, resolved_ids: set[int]) -> None:
        self._shares_name_with_siblings = compat.map_index_of(context["ti"]) >= 0 and self._is_name_shared()
        super().render_own_fields(names, context, resolved_ids)
        # For Rendered Templates, where Airflow masks only mappings.
        with suppress(InvalidInputError):
            for given in (vars(self)["environment"], vars(self)["shared_settings"].get("environment")):
                if options := pipeline_options(values.mapping(given)):
                    compat.mask_secret(dict(options))

    def _is_name_shared(self) -> bool:
        """Whether every instance of a mapped task is sure to launch under one name in one region."""
        mapped, given = compat.mapped_arguments(self), vars(self)
        is_params_mapped = mapped is None or "params" in mapped
        if mapped is None:
            # Whatever `.partial()` did not give, and is not at its default, may have come from XCom.
            rest = set(_NAME_AND_PLACE).difference(compat.partial_arguments(self))
            mapped = {name for name in rest if given[name] != self.own_fields[name].default}
        return (
            given["job_name"] is not None
            and not mapped.intersection(_NAME_AND_PLACE)
            and all(
                is_same_in_every_instance(given[name], self.get_dag(), is_params_mapped=is_params_mapped)
                for name in _NAME_AND_PLACE
            )
        )

    def _settle_arguments(self, progress: Progress) -> dict[str, Any]:
        if not progress.has_sent:
            # The request will be read anew, so the other arguments are too.
            progress.arguments = {}
        return super()._settle_arguments(progress)

    def _all_arguments(self, settled: dict[str, Any], context: Any, progress: Progress) -> T:
        from dataflow_provider.runtime.task_try import TaskTry

        try:
            arguments = super()._all_arguments(settled, context, progress)
            self._check_request(arguments)
        except DataflowError as error:
            if not (progress.has_sent or TaskTry.of(context).is_retry):
                raise
            # The task may have its job already. The error is raised only if it turns out to need a launch.
            return self.arguments_class(**settled, request=LaunchRequest.unavailable(error))
        return arguments

    def _check_request(self, arguments: T) -> None:
        if self._shares_name_with_siblings and not arguments.validate_only:
            raise InvalidInputError(f"job_name is {arguments.job_name} for every map index. {OWN_NAMES}")
        if self._has_googles_options and vars(self)["environment"] is None:
            raise InvalidInputError(
                "default_args has dataflow_default_options, which this provider does not read. Give those settings "
                "as environment, to the task or in default_args. If none applies here, give environment={}."
            )
        arguments.request.check_size()

    def _push_job(self, task: TaskRun, job: Job) -> None:
        task.context["ti"].xcom_push(key="jobId", value=job.id)
        super()._push_job(task, job)

    # Being killed on the worker

    def on_kill(self) -> None:
        if self._kill_handler:
            self._kill_handler.on_signal()

    def _new_run(self, own: OperatorArguments, arguments: T, context: Any, progress: Progress) -> TaskRun:
        from dataflow_provider.launch.kill_handler import KillHandler

        task = super()._new_run(own, arguments, context, progress)
        self._kill_handler = KillHandler(task)
        return task

    def _execute(self, context: Any, progress: Progress, operation: Callable[[TaskRun, T], Json]) -> Json:
        has_timed_out = False
        try:
            return super()._execute(context, progress, operation)
        except AirflowTaskTimeout as timeout:
            # With no cause it is Airflow's own alarm, and not a deadline that the operation has acted on.
            has_timed_out = timeout.__cause__ is None
            raise
        finally:
            handler, self._kill_handler = self._kill_handler, None
            if handler:
                handler.before_leaving(has_timed_out=has_timed_out)

    def _suspend(self, task: TaskRun, wait: Wait) -> NoReturn:
        # No trigger would run for a task that was ended since it began, and so none would cancel its job.
        if self._kill_handler and task.arguments.cancel_on_kill and task.progress.has_sent:
            self._kill_handler.read_state()
        super()._suspend(task, wait)


class LaunchOperator(TemplateOperator[LaunchArguments]):
    """The base of the launches, which cancel a batch job that they have stopped waiting for."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        _add_cancel_callback(vars(self))

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        partial = super().partial(**kwargs)
        _add_cancel_callback(compat.kwargs_of(partial))
        return partial

    def run_operation(self, task: TaskRun, arguments: LaunchArguments) -> Json:
        from dataflow_provider.launch.run import launch

        return launch(task, arguments)

    def on_kill(self) -> None:
        super().on_kill()
        if self._task is None and compat.ENFORCES_TIMEOUT_WHILE_DEFERRED and self.execution_timeout:
            from dataflow_provider.runtime.task_state import progress_from_xcom

            def give_up(task: TaskRun, _: LaunchArguments) -> Json:
                self._give_up(task)
                return {}

            context = compat.current_context()
            if context and now() >= context["ti"].start_date + self.execution_timeout:
                self._execute(context, progress_from_xcom(context["ti"]), give_up)

    def _give_up(self, task: TaskRun) -> str:
        from dataflow_provider.launch.cancel_on_kill import cancel_from_worker

        return cancel_from_worker(task)


def cancel_job_of_failed_task(context: Any) -> None:
    """A failure callback of every waiting launch. It also runs, in the DAG processor, for a worker that died."""
    from dataflow_provider.hooks import DataflowHook
    from dataflow_provider.launch.cancel_on_kill import cancel_from_callback

    cancel_from_callback(context["ti"], lambda stored: DataflowHook.from_xcom(stored).client)


def _add_cancel_callback(arguments: dict[str, Any]) -> None:
    callbacks = compat.callbacks_in(arguments.get("on_failure_callback"))
    if arguments.get("wait") is not False and cancel_job_of_failed_task not in callbacks:
        arguments["on_failure_callback"] = [cancel_job_of_failed_task, *callbacks]
