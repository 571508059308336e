"""Show in a waiting task's log that its job is alive: its new errors, and now and then how far it has come.

The waits of a poller take turns at this, and each request is preceded by a pause. So together they keep to a budget,
and with many waits the lines come less often.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import count

from dataflow_provider.api import cost
from dataflow_provider.api.client import DataflowClient
from dataflow_provider.api.metrics import Metric, service_total
from dataflow_provider.core import importances
from dataflow_provider.core.job import Job
from dataflow_provider.core.text import as_log_text
from dataflow_provider.core.times import in_words
from dataflow_provider.waiting.job_cost import CostReader
from dataflow_provider.waiting.message_cursor import Line, MessageCursor
from dataflow_provider.waiting.message_log import Log, MessageLog

REQUESTS_A_MINUTE = 40
_SECONDS_BETWEEN_TURNS = 60
_SECONDS_BETWEEN_LINES = 180
# In one turn. Of a flood of messages, the rest is passed over.
_MOST_PAGES = 3
_MOST_KINDS = 20
_WARNINGS = {
    "hot key": re.compile(r"hot key", re.IGNORECASE),
    "stuck step": re.compile(r"Processing stuck|Operation ongoing|processing lull|appears to be stuck", re.IGNORECASE),
}
_VCPUS = "CurrentVcpuCount"


class SignsOfLife:
    """Logs them for one wait. It has no say in the wait's outcome."""

    def __init__(self, client: DataflowClient, job: Callable[[], Job], log: Log, message_log: MessageLog) -> None:
        self._client = replace(client, attempts=1, pause=60 / REQUESTS_A_MINUTE)
        self._job, self._log, self._message_log = job, log, message_log
        self._began = client.clock.now()
        self._cursor: MessageCursor | None = None
        # By `_kind_of`.
        self._counts: dict[str, int] = {}
        self._cost = CostReader()

    async def run(self, turns: asyncio.Lock) -> None:
        """Go on until cancelled."""
        clock, has_warned = asyncio.get_running_loop().time, False
        line_at = clock() + _SECONDS_BETWEEN_LINES
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_TURNS)
            async with turns:
                is_due = clock() >= line_at
                line_at = clock() + _SECONDS_BETWEEN_LINES if is_due else line_at
                for read in (self._log_new_messages, self._log_progress) if is_due else (self._log_new_messages,):
                    try:
                        await read(self._job())
                    except Exception as error:
                        if not has_warned:
                            self._log.info("The log may lack the job's errors or progress for now. %s", error)
                        has_warned = True

    async def _log_new_messages(self, job: Job) -> None:
        new: dict[str, list[Line]] = {}
        for line in await self._read_messages(job):
            if kind := _kind_of(line):
                new.setdefault(kind, []).append(line)
            # A triggerer's other waits run in between.
            await asyncio.sleep(0)
        for kind, lines in new.items():
            if kind in self._counts or len(self._counts) < _MOST_KINDS:
                is_first = kind not in self._counts
                if is_first and not self._message_log.copies(lines[0].importance):
                    await self._log_first(job, kind, lines)
                self._counts[kind] = self._counts.get(kind, 0) + len(lines)

    async def _read_messages(self, job: Job) -> list[Line]:
        if self._cursor is None or self._cursor.job_id != job.id:
            # A streaming job can have outlived months of errors.
            self._cursor = MessageCursor(job_id=job.id, since=self._began if job.is_streaming else None)
        cursor, found, number = self._cursor, [], count(1)
        async for page in self._client.message_pages(job, importances.WARNING, cursor.since):
            lines, cursor = cursor.read(page)
            found += lines
            if next(number) == _MOST_PAGES and page.get("nextPageToken"):
                cursor = cursor.model_copy(update={"since": self._client.clock.now()})
                break
        self._cursor = cursor.moved_on()
        return found

    async def _log_first(self, job: Job, kind: str, lines: list[Line]) -> None:
        from dataflow_provider.diagnostics.report import in_brief

        mask = await self._message_log.mask_if_safe(self._client, job)
        what = "an error" if kind not in _WARNINGS else f"a {kind}"
        times = "once" if len(lines) == 1 else f"{len(lines):,} times"
        self._log.warning("Job %s has reported %s %s: %s", job, what, times, as_log_text(in_brief(lines[0].text, mask)))

    async def _log_progress(self, job: Job) -> None:
        # Only Get Job shows the stage.
        job = await self._client.get_job(job)
        length = self._client.clock.now() - job.in_state_since
        parts = [job.stage]
        try:
            if job.type and not job.is_starting:
                metrics, _ = await self._client.get_metrics(job, keep=_is_for_progress)
                parts.append(self._workers(metrics))
                found = await self._cost.read(self._client, job, metrics)
                parts.append(f"{found} so far" if found else "")
        finally:
            since = f" for {in_words(length)}" if job.in_state_since >= job.created and job.create_time else ""
            details = ", ".join(filter(None, parts))
            totals = Counter[str]()
            for kind, times in self._counts.items():
                totals[kind if kind in _WARNINGS else "error"] += times
            reported = ", ".join(f"{times:,} {word}{'s' * (times > 1)}" for word, times in totals.items())
            self._log.info(
                "Job %s has been %s%s%s.%s",
                *(job, job.state_name, since, details and f": {details}"),
                reported and f" It has reported {reported}.",
            )

    def _workers(self, metrics: list[Metric]) -> str:
        if self._cursor and self._cursor.pools:
            return f"{self._cursor.workers} worker{'s' * (self._cursor.workers != 1)}"
        # Their number comes only with its changes.
        return f"workers with {vcpus:g} vCPUs" if (vcpus := service_total(metrics, _VCPUS)) else "no workers"


def _is_for_progress(metric: Metric) -> bool:
    return cost.is_usage(metric) or metric.name == _VCPUS


def _kind_of(line: Line) -> str:
    """What tells the message from those that are worth a line of their own. Empty if it is worth none."""
    if line.importance not in (importances.WARNING, importances.ERROR):
        return ""
    warning = next((kind for kind, words in _WARNINGS.items() if words.search(line.text, 0, 300)), "")
    if warning or line.importance != importances.ERROR:
        return warning
    # Only now, as most jobs have no errors.
    from dataflow_provider.diagnostics.classify import diagnose

    found = diagnose(line.text)
    is_known = found.exception or found.kind.name != "unknown"
    return f"{found.kind.name} {found.exception[:80]}" if is_known else re.sub(r"\S*\d\S*", "", found.line)[:40] + "."
