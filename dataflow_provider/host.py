"""What a flow needs from Airflow: which try this is, what earlier tries left behind, and secret masking."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from airflow.providers.common.compat.sdk import Variable, redact

from dataflow_provider import _compat
from dataflow_provider.core.deployment import Handover
from dataflow_provider.core.errors import DataflowError
from dataflow_provider.core.failures import without_url_passwords
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.ownership import Clear, Intent, Owner, TaskTry
from dataflow_provider.core.record import Record
from dataflow_provider.core.tails import Tail
from dataflow_provider.core.times import in_utc, now

log = logging.getLogger(__name__)

Note = TypeVar("Note", bound=Record)

DEPLOYMENT_VARIABLE = "dataflow_deployment_id"
# The topics of a task's notes. They are part of the stored keys.
_LAUNCH, _HANDOVER, _MESSAGES, _CLEARED = "launch", "handover", "messages", "cleared"


def mask(text: str) -> str:
    """Hide what Airflow hides in logs, and the password of any URL: a sensor does not know the job's parameters."""
    return without_url_passwords(str(redact(text)))


@contextmanager
def _best_effort(doing: str, *, or_fail: bool = False) -> Iterator[None]:
    """The job's labels are what counts. Notes narrow the search, so losing one need not fail the task."""
    try:
        yield
    except Exception as error:
        if or_fail and isinstance(error, _compat.AirflowRefusal):
            # That is how it answers a try that it has given up on, whose retry may already be launching.
            raise DataflowError(f"Airflow refused to {doing}, so nothing was sent: {error}") from error
        log.warning("Could not %s: %s", doing, error)


class AirflowHost:
    """`context` is None for a hook that is used outside any task. Nothing is then kept."""

    def __init__(self, context: Any, *, scope: str = "", announce: Callable[[Job], None] | None = None) -> None:
        self._context = context
        self._announce = announce
        self._request: LaunchRequest | None = None
        if context is None:
            self.task = TaskTry("", "", uuid.uuid4().hex, -1, now(), 1, 0)
            return
        ti = context["ti"]
        self.task = TaskTry(
            dag_id=ti.dag_id,
            task_id=ti.task_id,
            run_id=ti.run_id,
            map_index=_compat.map_index_of(ti),
            run_started=in_utc(context["dag_run"].start_date or ti.start_date),
            try_number=ti.try_number,
            max_tries=ti.max_tries,
            scope=scope,
        )

    def owner(self) -> Owner:
        note, clear = self.recall(), self._read_on_retry(_CLEARED, Clear)
        cleared_try = clear.try_number if clear and clear.series == self.task.series else 0
        return Owner(self.task, self._deployment_id(), cleared_try, note.job_id if note else "")

    def recall(self) -> Intent | None:
        return self._read_on_retry(_LAUNCH, Intent)

    def remember(self, intent: Intent | None, *, or_fail: bool = False) -> None:
        self._write(_LAUNCH, intent, or_fail=or_fail)

    def recall_handover(self) -> Handover | None:
        handover = self._read_on_retry(_HANDOVER, Handover)
        return handover if handover and handover.series == self.task.series else None

    def remember_handover(self, handover: Handover) -> None:
        self._write(_HANDOVER, handover, or_fail=True)

    def recall_tail(self) -> Tail | None:
        return self._read(_MESSAGES, Tail)

    def remember_tail(self, tail: Tail) -> None:
        self._write(_MESSAGES, tail)

    def note_clear(self) -> None:
        self._write(_CLEARED, Clear(series=self.task.series, try_number=self.task.try_number))

    def tidy_up_when_finished(self) -> None:
        """Remove the task's Variables. In a callback, as until Airflow has recorded the end a retry may need them."""
        if self._context is None:
            return
        topics = [_CLEARED] if self.task.try_number > 1 else []
        if isinstance(_compat.note_store(self._context), _compat.VariableNotes):
            topics += [_LAUNCH, _HANDOVER, _MESSAGES]

        def tidy_up() -> None:
            with _best_effort("remove the task's notes"):
                for topic in topics:
                    self._store(topic).delete(self._key(topic))

        if topics:
            _compat.when_finished(self._context["ti"].task, tidy_up)

    def announce(self, job: Job) -> None:
        if self._announce:
            self._announce(job)

    def mask(self, text: str) -> str:
        return mask(self._request.without_secrets(text) if self._request else text)

    def keep_secret(self, request: LaunchRequest) -> None:
        self._request = request
        # Airflow goes by the key's name, such as `password`.
        _compat.mask_secret(dict(request.parameters))

    def _read_on_retry(self, topic: str, kind: type[Note]) -> Note | None:
        return self._read(topic, kind) if self.task.try_number > 1 else None

    def _read(self, topic: str, kind: type[Note]) -> Note | None:
        if self._context is not None:
            with _best_effort(f"read the task's {topic!r} note"):
                stored = self._store(topic).get(self._key(topic))
                return kind.model_validate(stored) if stored else None
        return None

    def _write(self, topic: str, note: Record | None, *, or_fail: bool = False) -> None:
        if self._context is None:
            return
        with _best_effort(f"save the task's {topic!r} note", or_fail=or_fail):
            if note:
                self._store(topic).set(self._key(topic), note.to_json())
            else:
                self._store(topic).delete(self._key(topic))

    def _store(self, topic: str) -> _compat.NoteStore:
        # A clear has already given the task a new id, so its own store is out of reach.
        return _compat.VariableNotes(self._context["ti"]) if topic == _CLEARED else _compat.note_store(self._context)

    def _key(self, topic: str) -> str:
        return f"dataflow_{topic}_{self.task.instance}"

    def _deployment_id(self) -> str:
        """Where it is lost, an earlier job counts as another's and is left alone, which is the safe side."""
        fresh = uuid.uuid4().hex
        if self._context is not None:
            with _best_effort(f"read or set the Variable {DEPLOYMENT_VARIABLE}"):
                if not (found := Variable.get(DEPLOYMENT_VARIABLE, None)):
                    description = "Tells this Airflow's Dataflow jobs from another's. Do not copy it to another."
                    Variable.set(DEPLOYMENT_VARIABLE, fresh, description=description)
                    # Read again, in case a task beside this one set it too.
                    found = Variable.get(DEPLOYMENT_VARIABLE, fresh)
                return str(found)
        return fresh
