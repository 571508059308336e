"""Copy a job's messages into a log, each once, with the job's parameters hidden."""

from typing import Any, Protocol

from dataflow_provider.api.client import DataflowClient
from dataflow_provider.core import importances
from dataflow_provider.core.errors import DataflowError
from dataflow_provider.core.job import Job
from dataflow_provider.core.masking import Mask, Spans
from dataflow_provider.core.text import as_log_text
from dataflow_provider.waiting.message_cursor import MessageCursor


class Log(Protocol):
    def info(self, message: str, /, *args: Any) -> object: ...
    def warning(self, message: str, /, *args: Any) -> object: ...


class MessageLog:
    """Copies the messages for one wait. `importance` and `secrets` are `Wait.log_messages` and `Wait.secrets`."""

    def __init__(
        self, client: DataflowClient, importance: str | None, log: Log, mask: Mask, secrets: Spans | None
    ) -> None:
        self._client, self._importance, self._log, self._mask, self._secrets = client, importance, log, mask, secrets
        # Whether the last copy logged nothing, because the values to hide are not known here.
        self.is_withholding = False
        self._described: tuple[str, str] | None = None
        self._known_keys: set[str] = set()
        self._has_warned = False

    def copies(self, importance: str) -> bool:
        return self._importance in importances.ALL[: importances.ALL.index(importance) + 1]

    async def mask_if_safe(self, client: DataflowClient, job: Job) -> Mask | None:
        """The mask, if it knows all that must be hidden in the job's text."""
        return self._mask if await self._can_mask(client, job) and self._mask.covers(job) else None

    async def copy(self, job: Job, cursor: MessageCursor | None, *, is_last: bool) -> MessageCursor:
        """Log what came after `cursor`, and return how far that is. A failed read is only logged."""
        # Only now, as most waits copy no messages.
        from dataflow_provider.diagnostics.report import shown_message

        cursor = cursor if cursor and cursor.job_id == job.id else MessageCursor(job_id=job.id)
        client = self._client.trying(3 if is_last else 1)
        try:
            self.is_withholding = True
            if not await self._can_mask(client, job):
                return cursor
            self.is_withholding = False
            async for page in client.message_pages(job, self._importance, cursor.since):
                lines, cursor = cursor.read(page)
                for line in lines:
                    text = shown_message(job, line.importance, line.text, self._mask)
                    self._log.info("Dataflow %s", line._replace(text=as_log_text(text)))
            return cursor.moved_on()
        except DataflowError as error:
            if not self._has_warned:
                self._log.warning("%s The wait goes on without the job's messages for now.", error)
            self._has_warned = True
            return cursor

    async def _can_mask(self, client: DataflowClient, job: Job) -> bool:
        # A job has its parameters in the DESCRIPTION view only once it has a graph.
        is_new = self._described != (job.id, job.current_state)
        if job.id not in self._mask.described and is_new:
            options = (await client.describe_job(job)).options
            self._described = (job.id, job.current_state)
            if options:
                self._mask.learn_description(job.id, options, self._secrets or {})
                self._known_keys = set(options)
        if self._mask.spans is not None:
            return True
        if self._secrets is None:
            return job.id in self._mask.described or not job.is_starting
        if can_mask := self._secrets.keys() <= self._known_keys:
            self._mask.known.add(job.id)
        if self._importance and not (can_mask or job.is_starting or self._has_warned):
            self._log.info("Dataflow does not show the parameters to hide, so the job's messages come after the wait.")
            self._has_warned = True
        return can_mask
