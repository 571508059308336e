"""What all Dataflow tasks share: run a flow, defer its waits, and turn its errors into Airflow's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from airflow.providers.common.compat.sdk import AirflowFailException, AirflowTaskTimeout

from dataflow_provider import _compat
from dataflow_provider.core import arguments as rules
from dataflow_provider.core import places, values
from dataflow_provider.core.errors import DataflowError, InvalidInputError, TryTimeoutError
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import Duration, Moment, now
from dataflow_provider.links import FAILURE_KEY, JOB_KEY, DataflowJobLink
from dataflow_provider.operators.arguments import CheckedOperator
from dataflow_provider.provider_info import DEFAULT_CONN_ID
from dataflow_provider.rendering import Renderer

if TYPE_CHECKING:
    from dataflow_provider.core.progress import Progress
    from dataflow_provider.core.waits import Wait
    from dataflow_provider.flows.session import Mode, Session
    from dataflow_provider.host import AirflowHost
    from dataflow_provider.sessions import Access


# The trigger keeps its own deadline. Airflow's comes this much later, for when no triggerer runs it.
_DEFERRAL_GRACE = timedelta(minutes=2)
_ALARM_GRACE = timedelta(seconds=2)


class DataflowTask(CheckedOperator):
    """Arguments of every task. A task that only reads waits too, when Dataflow's API is down.

    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call, 1 to 3600 seconds.
    :param impersonation_chain: Overrides the connection's service account to act as, or chain of accounts.
    :param deferrable: Wait in the triggerer. With False, the task holds its worker.
    :param poll_interval: Time between two looks at the job.
    :param timeout: How long to wait. A task that runs out of it is not retried.
    :param log_messages: While waiting for a job, copy its messages of this importance and above, and changes in its
        number of workers, into the task's log: DEBUG, DETAILED, BASIC, WARNING or ERROR.
    """

    own_rules: ClassVar[rules.Rules] = {**rules.CONNECTION, **rules.WAITING, "deferrable": rules.Rule(values.flag)}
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
        impersonation_chain: str | Sequence[str] | None = None,
        deferrable: bool = True,
        poll_interval: Duration = 10,
        timeout: Duration | None = None,
        log_messages: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._shared_location = (kwargs.get("default_args") or {}).get("location")
        self._take(
            dataflow_conn_id=dataflow_conn_id,
            project_id=project_id,
            region=region,
            request_timeout=request_timeout,
            impersonation_chain=impersonation_chain,
            deferrable=deferrable,
            poll_interval=poll_interval,
            timeout=timeout,
            log_messages=log_messages,
        )

    def execute(self, context: Any) -> Json:
        from dataflow_provider.operators.runtime import Progress

        return self._perform(context, Progress(started=now()), self._flow())

    def resume(self, context: Any, event: Json) -> Json:
        """Where a deferred task carries on. The name is stored with the task."""
        from dataflow_provider.operators.runtime import Outcome, Progress

        progress = Progress.model_validate(event["progress"])
        if progress.try_number not in (None, context["ti"].try_number):
            # A stalled triggerer can fire late, and SQLite gives a deleted trigger's id to the next trigger.
            self.log.warning("This event is from try %s, so the task looks for its job anew.", progress.try_number)
            return self.execute(context)
        if progress.pending:
            progress.outcomes[progress.pending] = Outcome.model_validate(event["outcome"])
        return self._perform(context, progress, self._flow())

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        if next_method == _compat.TRIGGER_FAILED and "timeout" in str((next_kwargs or {}).get("error")).lower():
            return self._perform_without_progress(context, self._overrun)
        # Past the sensor's own, under which `soft_fail` would skip a task whose job failed.
        return CheckedOperator.resume_execution(self, next_method, next_kwargs, context)

    def on_kill(self) -> None:
        if self._session:
            from dataflow_provider.operators.runtime import runs_on

            progress = self._session.progress
            if left := progress.outage or runs_on(progress.job):
                self.log.warning("Airflow is ending this task. %s", left)

    def _flow(self) -> Callable[..., Json]:
        from dataflow_provider.operators import runtime

        flow: Callable[..., Json] = attrgetter(self.flow)(runtime)
        return flow

    def _perform(self, context: Any, progress: Progress, flow: Callable[..., Json]) -> Json:
        from dataflow_provider.operators.runtime import Suspended, describe, new_mask

        ti = context["ti"]
        progress.try_number = ti.try_number
        try:
            arguments = self._arguments(context, progress)
            self._session = self._open_session(context, arguments, progress)
            result = self._session.run(flow, arguments)
        except Suspended as suspended:
            self._suspend(context, suspended.wait)
        except DataflowError as error:
            error.aftermath = error.aftermath or progress.outage
            failure = error.failure or describe(new_mask()(error.args[0])).model_copy(update={"job": progress.job})
            error.failure = failure.model_copy(update={"aftermath": error.aftermath})
            ti.xcom_push(key=FAILURE_KEY, value=error.failure.to_json())
            self._raise_for_airflow(error)
        # So that `task.output["key"]` works. With `multiple_outputs`, Airflow does this.
        if self.do_xcom_push and not self.multiple_outputs and not self._is_nested(context):
            for key, value in result.items():
                ti.xcom_push(key=key, value=value)
        return result

    def _perform_without_progress(self, context: Any, flow: Callable[..., Json]) -> Json:
        """The trigger never reported, and the progress went with it. XCom still has the job."""
        from dataflow_provider.operators.runtime import progress_from_xcom

        return self._perform(context, progress_from_xcom(context["ti"]), flow)

    def _overrun(self, session: Session, **arguments: Any) -> NoReturn:
        from dataflow_provider.operators.runtime import Outcome

        reason = "No triggerer finished the wait in time; check that one is running."
        session.time_out(
            Outcome(status="timed_out", job=session.progress.job, reason=reason), self._give_up(session, **arguments)
        )

    def _give_up(self, session: Session, **arguments: Any) -> str:
        """Deal with the job of a task that goes no further, and say what became of it."""
        from dataflow_provider.operators.runtime import runs_on

        return runs_on(session.progress.job)

    def _arguments(self, context: Any, progress: Progress) -> dict[str, Any]:
        arguments = self._settled(progress, list(self.rules))
        rules.check_together(arguments)
        return rules.assemble(arguments)

    def _settled(self, progress: Progress, fields: list[str]) -> dict[str, Any]:
        """These arguments as the try first read them. Airflow renders them again each time that the task resumes."""
        kept = {name: progress.arguments[name] for name in fields if name in progress.arguments}
        arguments = self._read(name for name in fields if name not in kept) | rules.read_each(self.rules, kept)
        progress.arguments = rules.to_store(arguments)
        return arguments

    def _open_session(self, context: Any, arguments: dict[str, Any], progress: Progress) -> Session:
        from dataflow_provider.operators.runtime import Access, Mode

        has_region = arguments["region"] is not None
        self._access = Access(**{name: arguments.pop(name) for name in rules.CONNECTION})
        mode = self._mode(arguments.pop("deferrable") and not self._is_nested(context))
        host = self._host(context, self._access, progress)
        session = self._access.open_session(arguments, host=host, log=self.log, progress=progress)
        if not has_region and progress.job is None and self._goes_by_region(arguments):
            self._refuse_other_location(context, session.place.region)
        session.mode = mode
        if self.execution_timeout:
            # Airflow enforces it only on a worker, with a signal whose exception a finalizer can swallow.
            after_airflows = _ALARM_GRACE if mode is Mode.BLOCK else timedelta()
            session.execution_deadline = progress.started + self.execution_timeout + after_airflows
        return session

    def _is_nested(self, context: Any) -> bool:
        """Whether another task's code has called `execute`. Airflow would resume that task, so this cannot defer."""
        return context["ti"].task is not self

    def _host(self, context: Any, access: Access, progress: Progress) -> AirflowHost:
        from dataflow_provider.operators.runtime import AirflowHost

        if self._is_nested(context):
            return AirflowHost(context)
        host = AirflowHost(context, announce=lambda job: self._announce(context["ti"], job))
        if self._keeps_notes:
            host.tidy_up_when_finished()
        return host

    @property
    def _keeps_notes(self) -> bool:
        return False

    def _goes_by_region(self, arguments: dict[str, Any]) -> bool:
        """Whether the task could pass in the wrong region."""
        return False

    def _refuse_other_location(self, context: Any, region: str) -> None:
        location = self._shared_location
        # It may be meant for another provider's tasks, so one that cannot be rendered here is no fault.
        with suppress(Exception):
            location = Renderer(self.get_dag(), context, set()).render(location, rules.Gaps.ASK_READER)
        if places.is_region(location) and str(location).strip().lower() != region:
            raise InvalidInputError(
                f"default_args has location={location!r}, which this provider does not read, and the connection's "
                f"region is {region}. Say which is meant: give region to the task, or in default_args."
            )

    def _announce(self, ti: Any, job: Job) -> None:
        assert self._session is not None
        progress = self._session.progress
        facts = {
            "cancelOnKill": self._session.cancels_on_kill,
            "isBatch": progress.is_batch,
            "baseUrl": progress.base_url,
        }
        ti.xcom_push(key=JOB_KEY, value=self._access.announcement(job) | facts | {"tryNumber": ti.try_number})
        _compat.show_link(ti, DataflowJobLink(), job.url)

    def _mode(self, deferrable: bool) -> Mode:
        from dataflow_provider.operators.runtime import Mode

        return Mode.DEFER if deferrable else Mode.BLOCK

    def _suspend(self, context: Any, wait: Wait) -> NoReturn:
        from dataflow_provider.operators.runtime import STARTUP_LIMIT, DataflowTrigger

        assert self._session is not None
        trigger = DataflowTrigger(
            conn_id=self._access.conn_id,
            request_timeout=self._access.request_timeout,
            impersonation_chain=self._access.impersonation_chain,
            wait=wait.to_json(),
            progress=self._session.progress.to_json(),
            cancel_on_kill=self._session.cancels_on_kill,
        )
        # Past its deadline, a launch's trigger stays with a job that does not take a cancel yet.
        grace = _DEFERRAL_GRACE + (STARTUP_LIMIT if trigger.cancel_on_kill else timedelta())
        timeout = max(wait.deadline - now(), timedelta()) + grace if wait.deadline else None
        self.defer(trigger=trigger, method_name="resume", timeout=timeout)

    def _raise_for_airflow(self, error: DataflowError) -> NoReturn:
        if isinstance(error, TryTimeoutError):
            raise AirflowTaskTimeout(str(error)) from error
        if error.final:
            raise AirflowFailException(str(error)) from error
        raise error


class JobTask(DataflowTask):
    """Arguments of a task that works on one existing job. Give `job_id` or `job_name`.

    :param job_id: The job's id, or a whole result such as `launch.output`, which brings its project and region.
    :param job_name: The name that the job was launched or deployed under. It means the job of an upstream task,
        else the active job, else the last that ended after `ended_after`.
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
