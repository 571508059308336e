"""Every operation, for `@task` code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow.providers.common.compat.sdk import BaseHook

from dataflow_provider import _compat
from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.bridge import run_blocking
from dataflow_provider.client.transport import retrying
from dataflow_provider.core import arguments as rules
from dataflow_provider.core import values
from dataflow_provider.core.arguments import Rules
from dataflow_provider.core.environment import SHORTCUTS
from dataflow_provider.core.errors import DataflowError, InvalidInputError, with_fix
from dataflow_provider.core.jobs import Place
from dataflow_provider.core.progress import Progress
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import Duration, Moment, now
from dataflow_provider.flows import checking, deploying, launching, reading, stopping
from dataflow_provider.host import AirflowHost
from dataflow_provider.provider_info import CONN_TYPE, DEFAULT_CONN_ID, FORM_FIELDS, HIDDEN_FIELDS
from dataflow_provider.sessions import Access

JobId = str | Mapping[str, Any]

# Someone is waiting for the answer, and can ask again.
_ATTEMPTS_FOR_A_PERSON = 2

_JOB_DEFAULTS = dict.fromkeys(rules.JOB)
_WAIT_DEFAULTS = {"poll_interval": 10, "timeout": None, "log_messages": None}
_LAUNCH_DEFAULTS = dict.fromkeys(["parameters", "environment", *SHORTCUTS]) | {
    "wait": False,
    "validate_only": False,
}
_DEPLOY_DEFAULTS = dict.fromkeys(rules.DEPLOY) | {"wait": True, "skip_if_unchanged": False}


class DataflowHook(BaseHook):
    """Dataflow's operations, with the arguments, checks and results of the operators of the same names.

    Calls block, waits included, and raise subclasses of `DataflowError`. Methods that take a job also take
    `job_name` and `ended_after`. All take `poll_interval`, `timeout` and `log_messages`: a read waits out
    an outage until its `timeout`.

    :param dataflow_conn_id: The connection to use.
    :param project_id: Overrides the connection's project.
    :param region: Overrides the connection's region.
    :param request_timeout: Overrides the connection's limit on one API call.
    :param impersonation_chain: Overrides the connection's account to act as, or chain of accounts.
    """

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
        **kwargs: Any,
    ) -> None:
        _refuse_unknown(kwargs, rules.CONNECTION)
        super().__init__()
        self.dataflow_conn_id = dataflow_conn_id
        self.project_id = project_id
        self.region = region
        self.request_timeout = request_timeout
        self.impersonation_chain = impersonation_chain

    @classmethod
    def get_connection_form_widgets(cls) -> dict[str, Any]:
        return _compat.form_widgets(FORM_FIELDS)

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return {"hidden_fields": HIDDEN_FIELDS, "relabeling": {}}

    @property
    def place(self) -> Place:
        """The project and region that calls go to."""
        place = self._access.place()
        if place.project_id:
            return place
        return place._replace(project_id=run_blocking(retrying(_ATTEMPTS_FOR_A_PERSON, 60)(self._access.find_project)))

    def test_connection(self) -> tuple[bool, str]:
        """Check the connection's fields and list one job."""

        async def list_one(client: DataflowClient, place: Place) -> None:
            try:
                await anext(client.trying(_ATTEMPTS_FOR_A_PERSON).job_pages(place, page_size=1))
            finally:
                await client.transport.aclose()

        try:
            run_blocking(list_one(self._access.client, self.place))
        except DataflowError as error:
            return False, with_fix(error)
        return True, f"Jobs can be listed in {self.place}."

    def launch_flex_template(self, template_spec_path: str, *, job_name: str, **launch_arguments: Any) -> Json:
        """Launch a Flex template. A retry of the calling task finds the job again by `job_name`."""
        given = {"template_spec_path": template_spec_path, **launch_arguments}
        return self._launch(launching.launch, rules.FLEX, job_name, given)

    def launch_classic_template(self, template_path: str, *, job_name: str, **launch_arguments: Any) -> Json:
        """Launch a classic template. A retry of the calling task finds the job again by `job_name`."""
        return self._launch(
            launching.launch, rules.CLASSIC, job_name, {"template_path": template_path, **launch_arguments}
        )

    def deploy_streaming_job(
        self,
        *,
        job_name: str,
        template_spec_path: str | None = None,
        template_path: str | None = None,
        strategy: str = "drain",
        stable_for: Duration = timedelta(minutes=5),
        **more: Any,
    ) -> Json:
        """Replace or launch a streaming job, and wait until it is stable."""
        paths = {"template_spec_path": template_spec_path, "template_path": template_path}
        given = _DEPLOY_DEFAULTS | paths | {"strategy": strategy, "stable_for": stable_for} | more
        return self._launch(deploying.deploy, rules.DEPLOY, job_name, given)

    def get_job(self, job_id: JobId | None = None, **job: Any) -> Json:
        """Read one job."""
        return self._on_job(reading.get_job, {}, job_id=job_id, **job)

    def wait_for_job(
        self, job_id: JobId | None = None, *, until: str | Sequence[str] | None = None, **more: Any
    ) -> Json:
        """Wait as `DataflowJobSensor` does, holding the worker."""
        return self._on_job(reading.wait_for_job, rules.STATE, job_id=job_id, until=until, **more)

    def list_jobs(
        self,
        *,
        filter: str = "ALL",
        name_filter: str | None = None,
        job_type: str | None = None,
        older_than: Duration | None = None,
        max_items: int = 100,
        **more: Any,
    ) -> Json:
        """List the region's jobs."""
        given = {"filter": filter, "name_filter": name_filter, "job_type": job_type, "older_than": older_than}
        return self._perform(reading.list_jobs, rules.LIST_JOBS, given | {"max_items": max_items} | more)

    def stop_job(
        self,
        job_id: JobId | None = None,
        *,
        requested_state: str,
        wait: bool = False,
        missing_ok: bool = False,
        cancel_after: Duration | None = None,
        **more: Any,
    ) -> Json:
        """Cancel or drain one job."""
        return self._on_job(
            stopping.stop_job,
            rules.STOP,
            job_id=job_id,
            requested_state=requested_state,
            wait=wait,
            missing_ok=missing_ok,
            cancel_after=cancel_after,
            **more,
        )

    def get_job_metrics(
        self, job_id: JobId | None = None, *, since: Moment | None = None, max_items: int = 500, **job: Any
    ) -> Json:
        """Read one job's metrics."""
        return self._on_job(
            reading.get_job_metrics, rules.METRICS, job_id=job_id, since=since, max_items=max_items, **job
        )

    def list_job_messages(
        self,
        job_id: JobId | None = None,
        *,
        minimum_importance: str = "BASIC",
        since: Moment | None = None,
        until: Moment | None = None,
        max_items: int = 100,
        **job: Any,
    ) -> Json:
        """Read one job's messages, oldest first."""
        return self._on_job(
            reading.list_job_messages,
            rules.MESSAGES,
            job_id=job_id,
            minimum_importance=minimum_importance,
            since=since,
            until=until,
            max_items=max_items,
            **job,
        )

    def check_metric(self, job_id: JobId | None = None, *, metric: str, **more: Any) -> Json:
        """Check a metric against `equals`, `at_least` or `at_most`, and return it."""
        given = dict.fromkeys(rules.METRIC_CHECK) | {"metric": metric} | more
        return self._on_job(checking.check_metric, rules.METRIC_CHECK, job_id=job_id, **given)

    def wait_for_metric(self, job_id: JobId | None = None, *, metric: str, **more: Any) -> Json:
        """Wait as `DataflowMetricSensor` does, holding the worker."""
        given = dict.fromkeys(rules.METRIC_CHECK) | {"metric": metric} | more
        return self._on_job(checking.wait_for_metric, rules.METRIC_CHECK, job_id=job_id, **given)

    def job_cost(self, job_id: JobId | None = None, *, prices: Mapping[str, float] | None = None, **job: Any) -> Json:
        """Estimate what one job has cost so far."""
        return self._on_job(checking.job_cost, rules.COST, job_id=job_id, prices=prices, **job)

    @functools.cached_property
    def _access(self) -> Access:
        return Access(**rules.read_each(rules.CONNECTION, {name: getattr(self, name) for name in rules.CONNECTION}))

    def _on_job(self, flow: Callable[..., Json], own_rules: Rules, **given: Any) -> Json:
        return self._perform(flow, {**rules.JOB, **own_rules}, _JOB_DEFAULTS | given)

    def _launch(self, flow: Callable[..., Json], own_rules: Rules, job_name: str, given: Json) -> Json:
        values.read("job_name", values.text, job_name)
        return self._perform(flow, {**rules.LAUNCH, **own_rules}, _LAUNCH_DEFAULTS | given | {"job_name": job_name})

    def _perform(self, flow: Callable[..., Json], own_rules: Rules, given: Json) -> Json:
        own_rules, context = {**rules.WAITING, **own_rules}, _compat.current_context()
        _refuse_unknown(given.keys() - own_rules.keys(), own_rules)
        arguments = rules.read_each(own_rules, _WAIT_DEFAULTS | given)
        rules.check_together(arguments)
        arguments = rules.assemble(arguments)
        request = arguments.get("request")
        host = self._access.host_for_launch(context, request.job_name) if request else AirflowHost(context)
        session = self._access.open_session(arguments, host=host, log=self.log, progress=Progress(started=now()))
        return session.run(flow, arguments)


def _refuse_unknown(unknown: Collection[str], known: Rules) -> None:
    rules.refuse_googles_names(unknown, known)
    if unknown:
        raise InvalidInputError(f"There is no argument {min(unknown)!r}.{values.suggestion(min(unknown), known)}")
