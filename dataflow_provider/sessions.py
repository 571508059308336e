"""Open the session that a flow runs in, for a task or for the hook."""

from __future__ import annotations

import asyncio
from typing import Any

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.transport import Transport
from dataflow_provider.client.waiting import Log
from dataflow_provider.connections import load_settings
from dataflow_provider.core.connection import Settings
from dataflow_provider.core.errors import ConnectionSetupError
from dataflow_provider.core.jobs import JobChoice, Place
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

    def place(self, job: JobChoice | None = None) -> Place:
        """A result says where its job is, whatever the task or the connection say."""
        project_id = (job and job.project_id) or self._project_id
        if not project_id and self.settings.borrowed and not self.settings.needs_no_credentials:
            project_id = self._project_id = self.settings.borrowed.load()[1]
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

    def open_session(self, arguments: dict[str, Any], *, host: Host, log: Log, progress: Progress) -> Session:
        """Takes what is the session's out of `arguments`. The rest is the flow's."""
        return Session(
            client=self.client,
            place=self.place(arguments.get("job")),
            host=host,
            log=log,
            progress=progress,
            poll_interval=arguments.pop("poll_interval", None),
            timeout=arguments.pop("timeout", None),
            log_messages=arguments.pop("log_messages", None),
            timeout_from=progress.started,
        )
