"""Open the session that a flow runs in, for a task or for the hook."""

from __future__ import annotations

import asyncio
from typing import Any

from dataflow_provider.client.api import ATTEMPTS, DataflowClient
from dataflow_provider.client.bridge import run_blocking
from dataflow_provider.client.transport import Transport, retrying
from dataflow_provider.client.waiting import Log
from dataflow_provider.connections import load_settings
from dataflow_provider.core.connection import Borrowed, Settings
from dataflow_provider.core.errors import ConnectionSetupError
from dataflow_provider.core.jobs import Job, JobChoice, Place
from dataflow_provider.core.ownership import Intent
from dataflow_provider.flows.session import Host, Progress, Session


class Access:
    """One connection, read once, with a task's overrides."""

    def __init__(
        self, dataflow_conn_id: str, project_id: str | None, region: str | None, request_timeout: float | None
    ) -> None:
        self.conn_id = dataflow_conn_id
        self.settings = load_settings(dataflow_conn_id)
        self._project_id = project_id or self.settings.project_id
        self._region = region or self.settings.region

        async def reload() -> Settings:
            return await asyncio.to_thread(load_settings, dataflow_conn_id)

        self.client = DataflowClient(Transport(reload, self.settings), request_timeout=request_timeout)

    def place(
        self, job: JobChoice | None = None, *, attempts: int = ATTEMPTS, last_seen: Job | Intent | None = None
    ) -> Place:
        """A result says where its job is, whatever the task or the connection say."""
        project_id = (job and job.project_id) or self._project_id
        if not project_id and self.settings.borrowed and not self.settings.needs_no_credentials:
            # A task that resumes knows the credentials' project already, so an outage cannot keep it from its verdict.
            project_id = last_seen.project_id if last_seen else self._project_of(self.settings.borrowed, attempts)
        region = (job and job.region) or self._region
        if not project_id or not region:
            missing = "region" if project_id else "project_id"
            field = "project" if self.settings.borrowed and not project_id else missing
            raise ConnectionSetupError(
                f"No {missing} is given, and there is no default. Set {field} in the connection "
                f"{self.conn_id!r}, or {missing} on the task.",
                final=True,
            )
        return Place(project_id, region)

    def _project_of(self, borrowed: Borrowed, attempts: int) -> str | None:
        _, self._project_id = run_blocking(retrying(attempts)(asyncio.to_thread, borrowed.load))
        return self._project_id

    def open_session(self, arguments: dict[str, Any], *, host: Host, log: Log, progress: Progress) -> Session:
        """Takes what is the session's out of `arguments`. The rest is the flow's."""
        return Session(
            client=self.client,
            place=self.place(arguments.get("job"), last_seen=progress.job or progress.intent),
            host=host,
            log=log,
            progress=progress,
            poll_interval=arguments.pop("poll_interval", None),
            timeout=arguments.pop("timeout", None),
            log_messages=arguments.pop("log_messages", None),
            timeout_from=progress.started,
        )
