"""Open the session that a flow runs in, for a task or for the hook."""

from __future__ import annotations

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.message_log import Log
from dataflow_provider.client.transport import Transport
from dataflow_provider.connections import load_settings
from dataflow_provider.core.connection import Settings
from dataflow_provider.core.errors import ConnectionSetupError, UnreachableError
from dataflow_provider.core.jobs import Job, JobChoice, Place
from dataflow_provider.core.progress import Progress
from dataflow_provider.core.record import Json
from dataflow_provider.flows.session import Host, Session
from dataflow_provider.host import AirflowHost
from dataflow_provider.links import JOB_KEY

# For each try in this process, by `TaskTry.launch`: how often it has launched under each name, and its jobs.
_launch_counts: defaultdict[tuple[str, str], Iterator[int]] = defaultdict(itertools.count)
_launched: defaultdict[str, list[Json]] = defaultdict(list)


class Access:
    """One connection, read once, with a task's overrides."""

    def __init__(
        self,
        dataflow_conn_id: str,
        project_id: str | None = None,
        region: str | None = None,
        request_timeout: float | None = None,
        impersonation_chain: tuple[str, ...] = (),
    ) -> None:
        self.conn_id, self.request_timeout = dataflow_conn_id, request_timeout
        self.impersonation_chain = impersonation_chain
        self.settings = load_settings(dataflow_conn_id, impersonation_chain)
        self._project_id = project_id or self.settings.project_id
        self._region = region or self.settings.region

        async def reload() -> Settings:
            return await asyncio.to_thread(load_settings, dataflow_conn_id, impersonation_chain)

        self.client = DataflowClient(Transport(reload, self.settings), request_timeout=request_timeout)

    @classmethod
    def from_xcom(cls, stored: Json) -> Access:
        """Takes what `announcement` made."""
        return cls(stored["connId"], impersonation_chain=tuple(stored.get("impersonationChain", ())))

    def announcement(self, job: Job) -> Json:
        """What a callback needs in order to reach the job."""
        return {"connId": self.conn_id, "impersonationChain": list(self.impersonation_chain), "job": job.to_json()}

    def place(self, job: JobChoice | None = None) -> Place:
        """Where calls go: for a task's result, where its job is. The project is empty if `find_project` must tell."""
        project_id, region = (job and job.project_id) or self._project_id, (job and job.region) or self._region
        if not project_id and (self.settings.needs_no_credentials or not self.settings.borrowed):
            raise self._missing("project_id")
        if not region:
            raise self._missing("region")
        return Place(project_id or "", region)

    async def find_project(self) -> str:
        """The project that a Google connection's credentials name. Making them can take a call to Google."""
        assert self.settings.borrowed is not None
        limit = self.request_timeout or self.settings.request_timeout
        try:
            _, self._project_id = await asyncio.wait_for(asyncio.to_thread(self.settings.borrowed.load), limit)
        except asyncio.TimeoutError:
            raise UnreachableError(f"no credentials came in {limit:g} s.") from None
        if not self._project_id:
            raise self._missing("project_id")
        return self._project_id

    def open_session(self, arguments: dict[str, Any], *, host: Host, log: Log, progress: Progress) -> Session:
        """Takes what is the session's out of `arguments`. The rest is the flow's."""
        return Session(
            client=self.client,
            place=self.place(arguments.get("job")),
            find_project=self.find_project,
            host=host,
            log=log,
            progress=progress,
            poll_interval=arguments.pop("poll_interval"),
            timeout=arguments.pop("timeout"),
            log_messages=arguments.pop("log_messages"),
            timeout_from=progress.started,
        )

    def host_for_launch(self, context: Any, name: str) -> AirflowHost:
        """For one of the launches that a task's own code makes. A retry counts the same way, and so finds its jobs."""
        this_try = AirflowHost(context).task.launch

        def announce(job: Job) -> None:
            if context is not None:
                context["ti"].xcom_push(
                    key=JOB_KEY, value=self.announcement(job) | {"earlierJobs": _launched[this_try]}
                )
                _launched[this_try] = [job.to_json(), *_launched[this_try]]

        host = AirflowHost(context, scope=f"{name} {next(_launch_counts[this_try, name])}", announce=announce)
        host.tidy_up_when_finished()
        return host

    def _missing(self, argument: str) -> ConnectionSetupError:
        field = "project" if self.settings.borrowed and argument == "project_id" else argument
        return ConnectionSetupError(
            f"No {argument} is given, and there is no default. Set {field} in the connection "
            f"{self.conn_id!r}, or {argument} on the task.",
            final=True,
        )
