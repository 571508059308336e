"""What all Dataflow tasks share: run a flow, defer its waits, and turn its errors into Airflow's."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import timedelta
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from airflow.providers.common.compat.sdk import AirflowFailException, AirflowTaskTimeout, XCom

from dataflow_provider import _compat
from dataflow_provider.core import arguments as rules
from dataflow_provider.core import values
from dataflow_provider.core.errors import DataflowError, TryTimeoutError
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import Duration, Moment, now
from dataflow_provider.links import FAILURE_KEY, JOB_KEY, DataflowJobLink
from dataflow_provider.operators.arguments import CheckedOperator
from dataflow_provider.provider_info import DEFAULT_CONN_ID

if TYPE_CHECKING:
    from dataflow_provider.core.waits import Wait
    from dataflow_provider.flows.session import Mode, Progress, Session


# The trigger keeps its own deadline. Airflow's comes this much later, for when no triggerer runs it.
_DEFERRAL_GRACE = timedelta(minutes=2)
_ALARM_GRACE = timedelta(seconds=2)


class DataflowTask(CheckedOperator):
    """Arguments of every task.

    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    """

    own_rules = rules.CONNECTION
    # A function in `flows`, by name: it is imported when the task runs.
    flow: ClassVar[str]
    ui_color = "#d2e3fc"
    _session: Session | None = None

    def __init__(
        self,
        *,
        dataflow_conn_id: str = DEFAULT_CONN_ID,
        project_id: str | None = None,
        region: str | None = None,
        request_timeout: Duration | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._take(
            dataflow_conn_id=dataflow_conn_id,
            project_id=project_id,
            region=region,
            request_timeout=request_timeout,
        )

    def execute(self, context: Any) -> Json:
        from dataflow_provider.operators.runtime import Progress

        return self._perform(context, Progress(started=now()), self._flow())

    def _perform(self, context: Any, progress: Progress, flow: Callable[..., Json]) -> Json:
        from dataflow_provider.operators.runtime import describe, mask

        try:
            arguments = self._arguments()
            self._session = self._open_session(context, arguments, progress)
            return self._session.run(flow, arguments)
        except DataflowError as error:
            error.failure = error.failure or describe(mask(str(error))).model_copy(update={"job": progress.job})
            context["ti"].xcom_push(key=FAILURE_KEY, value=error.failure.to_json())
            self._raise_for_airflow(error)

    def _flow(self) -> Callable[..., Json]:
        from dataflow_provider.operators import runtime

        flow: Callable[..., Json] = attrgetter(self.flow)(runtime)
        return flow

    def _open_session(self, context: Any, arguments: dict[str, Any], progress: Progress) -> Session:
        from dataflow_provider.operators.runtime import Access, AirflowHost

        access = Access(**{name: arguments.pop(name) for name in rules.CONNECTION})
        host = AirflowHost(context, announce=lambda job: self._announce(context["ti"], access.conn_id, job))
        if self._keeps_notes:
            host.tidy_up_when_finished()
        return access.open_session(arguments, host=host, log=self.log, progress=progress)

    @property
    def _keeps_notes(self) -> bool:
        return False

    def _announce(self, ti: Any, conn_id: str, job: Job) -> None:
        ti.xcom_push(key=JOB_KEY, value={"connId": conn_id, "job": job.to_json()})
        _compat.show_link(ti, DataflowJobLink(), job.url)

    def _raise_for_airflow(self, error: DataflowError) -> NoReturn:
        if isinstance(error, TryTimeoutError):
            raise AirflowTaskTimeout(str(error)) from error
        if error.final:
            raise AirflowFailException(str(error)) from error
        raise error


class JobTask(DataflowTask):
    """Arguments of a task that works on one existing job. Give `job_id` or `job_name`.

    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The job's exact name. It means the active job, else the newest that ended after `ended_after`.
    :param ended_after: With `job_name`: jobs that ended earlier do not count. By default, the start of this DAG run.
    """

    own_rules = rules.JOB
    operator_extra_links = (DataflowJobLink(),)

    def __init__(
        self,
        *,
        job_id: str | Mapping[str, Any] | Any = None,
        job_name: str | None = None,
        ended_after: Moment | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._take(job_id=job_id, job_name=job_name, ended_after=ended_after)


class WaitingTask(DataflowTask):
    """Arguments of a task that can wait.

    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two looks at the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: Copy the job's messages of this importance and above, and changes in its number of workers,
        into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    """

    own_rules: ClassVar[rules.Rules] = {**rules.WAITING, "deferrable": rules.Rule(values.flag)}

    def __init__(
        self,
        *,
        deferrable: bool = True,
        poll_interval: Duration = 10,
        timeout: Duration | None = None,
        log_messages: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._take(deferrable=deferrable, poll_interval=poll_interval, timeout=timeout, log_messages=log_messages)

    def resume(self, context: Any, event: Json) -> Json:
        """Where a deferred task carries on. The name is stored with the task."""
        from dataflow_provider.operators.runtime import Outcome, Progress

        progress = Progress.model_validate(event["progress"])
        if progress.pending:
            progress.outcomes[progress.pending] = Outcome.model_validate(event["outcome"])
        return self._perform(context, progress, self._flow())

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        if next_method == _compat.TRIGGER_FAILED and "timeout" in str((next_kwargs or {}).get("error")).lower():
            return self._perform_without_progress(context, self._overrun)
        # Past the sensor's own, under which `soft_fail` would skip a task whose job failed.
        return CheckedOperator.resume_execution(self, next_method, next_kwargs, context)

    def _perform_without_progress(self, context: Any, flow: Callable[..., Json]) -> Json:
        """The trigger never reported, and the progress went with it. XCom still has the job."""
        from dataflow_provider.operators.runtime import Progress

        ti = context["ti"]
        stored = XCom.get_value(key=JOB_KEY, ti_key=_compat.key_of(ti))
        return self._perform(context, Progress(started=ti.start_date or now(), job=stored and stored["job"]), flow)

    def _overrun(self, session: Session, **arguments: Any) -> NoReturn:
        from dataflow_provider.operators.runtime import Outcome

        reason = "No triggerer finished the wait in time; check that one is running."
        session.time_out(Outcome(status="timed_out", job=session.progress.job, reason=reason))

    def _perform(self, context: Any, progress: Progress, flow: Callable[..., Json]) -> Json:
        from dataflow_provider.operators.runtime import Suspended

        try:
            return super()._perform(context, progress, flow)
        except Suspended as suspended:
            self._suspend(suspended.wait)

    def _open_session(self, context: Any, arguments: dict[str, Any], progress: Progress) -> Session:
        from dataflow_provider.operators.runtime import Mode

        mode = self._mode(arguments.pop("deferrable"))
        session = super()._open_session(context, arguments, progress)
        session.mode = mode
        if self.execution_timeout:
            # Airflow enforces it only on a worker, with a signal whose exception a finalizer can swallow.
            after_airflows = _ALARM_GRACE if mode is Mode.BLOCK else timedelta()
            session.execution_deadline = progress.started + self.execution_timeout + after_airflows
        return session

    def _mode(self, deferrable: bool) -> Mode:
        from dataflow_provider.operators.runtime import Mode

        return Mode.DEFER if deferrable else Mode.BLOCK

    def _suspend(self, wait: Wait) -> NoReturn:
        from dataflow_provider.operators.runtime import DataflowTrigger

        assert self._session is not None
        connection = rules.read_each(rules.CONNECTION, {name: getattr(self, name) for name in rules.CONNECTION})
        trigger = DataflowTrigger(
            conn_id=connection["dataflow_conn_id"],
            request_timeout=connection["request_timeout"],
            wait=wait.to_json(),
            progress=self._session.progress.to_json(),
            cancel_on_kill=self._session.cancels_on_kill,
        )
        timeout = max(wait.deadline - now(), timedelta()) + _DEFERRAL_GRACE if wait.deadline else None
        self.defer(trigger=trigger, method_name="resume", timeout=timeout)
