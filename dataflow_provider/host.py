"""What a flow needs from Airflow: which try this is, what earlier tries left behind, and secret masking."""

from __future__ import annotations

import json
import logging
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from airflow.providers.common.compat.sdk import Variable, redact

from dataflow_provider import _compat, upstream
from dataflow_provider.core.deployment import Deployed, Handover
from dataflow_provider.core.errors import DataflowError
from dataflow_provider.core.jobs import Job, Place
from dataflow_provider.core.launch_request import LaunchRequest
from dataflow_provider.core.masking import Mask
from dataflow_provider.core.names import digest
from dataflow_provider.core.ownership import Clear, Intent, Owner, TaskTry
from dataflow_provider.core.progress import Poke, Progress
from dataflow_provider.core.record import Record
from dataflow_provider.core.tails import Tail
from dataflow_provider.core.times import in_utc, now
from dataflow_provider.links import OUTAGE_KEY

log = logging.getLogger(__name__)

Note = TypeVar("Note", bound=Record)

DEPLOYMENT_VARIABLE = "dataflow_deployment_id"
# The topics of a task's notes. They are part of the stored keys.
_LAUNCH, _HANDOVER, _MESSAGES, _POKE, _CLEARED = "launch", "handover", "messages", "poke", "cleared"


def new_mask() -> Mask:
    """A mask that knows what Airflow hides in this process, and no parameter yet."""
    return Mask(lambda text, key: str(redact(text, key)))


def base_url_digest() -> str:
    return digest(url, length=12) if (url := _compat.base_url()) else ""


@contextmanager
def _asking_airflow(to: str, *, or_fail: bool = False) -> Iterator[None]:
    """`or_fail` is for a note without which a job could be launched twice."""
    try:
        yield
    except Exception as error:
        if or_fail:
            # A refusal is also how Airflow answers a try that it has given up on, whose retry may be launching.
            raise DataflowError(f"Could not {to}, so nothing was sent: {error}") from error
        log.warning("Could not %s: %s", to, error)


class AirflowHost:
    """`context` is None for a hook that is used outside any task. Nothing is then kept."""

    def __init__(self, context: Any, *, scope: str = "", announce: Callable[[Job], None] | None = None) -> None:
        self.mask = new_mask()
        self._context = context
        self._announce = announce
        self._notes: dict[str, Any] = {}
        self._masked_jobs: set[str] = set()
        self._deployed: dict[str, Deployed] = {}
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
            retries=ti.task.retries or 0,
            base_url=base_url_digest(),
        )

    def begin_launch(self, request: LaunchRequest, progress: Progress) -> None:
        """Hide the request's secrets, and keep the run's start, which changes if the run is queued again."""
        if not request.error:
            self.mask.learn_launch(request.options)
            # Airflow goes by the key's name, such as `password`.
            _compat.mask_secret(dict(request.options))
        # A Variable outlives a run that is deleted, so it cannot vouch that this is the same one.
        if progress.run_started is None and not self._has_variables_for_notes and (note := self.recall()):
            is_same_series = note.series.endswith(f"-{self.task.max_tries}")
            progress.run_started = note.run_started if is_same_series else None
        progress.run_started = progress.run_started or self.task.run_started
        self.task = replace(self.task, run_started=progress.run_started)

    def owner(self, progress: Progress) -> Owner:
        """The owner shares `progress.launches`, and so knows each job that is added there."""
        clear = self._read_on_retry(_CLEARED, Clear)
        cleared_try = clear.try_number if clear and clear.series == self.task.series else 0
        return Owner(self.task, self._deployment_id(), cleared_try, progress.launches)

    def recall(self) -> Intent | None:
        return self._read_on_retry(_LAUNCH, Intent)

    def remember(self, intent: Intent, *, or_fail: bool = False) -> None:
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

    def recall_poke(self) -> Poke | None:
        poke = self._read(_POKE, Poke)
        return poke if poke and poke.launch == self.task.launch else None

    def remember_poke(self, poke: Poke) -> None:
        self._write(_POKE, poke)

    def note_clear(self) -> None:
        self._write(_CLEARED, Clear(series=self.task.series, try_number=self.task.try_number))

    def recall_deployed(self, place: Place, name: str) -> Deployed:
        if self._context is not None:
            with _asking_airflow(f"read which job was deployed as {name}"):
                return Deployed.model_validate_json(Variable.get(self._deployed_key(place, name), None) or "{}")
        return self._deployed.get(name, Deployed())

    def remember_deployed(self, place: Place, name: str, deployed: Deployed) -> None:
        self._deployed[name] = deployed
        if self._context is not None:
            with _asking_airflow(f"save which job was deployed as {name}"):
                description = f"The Dataflow job that was deployed as {name} in {place}."
                Variable.set(self._deployed_key(place, name), json.dumps(deployed.to_json()), description=description)

    def tidy_up_when_finished(self) -> None:
        """Remove the task's Variables. In a callback, as until Airflow has recorded the end a retry may need them."""
        if self._context is None:
            return
        topics = [_CLEARED] if self.task.try_number > 1 else []
        if self._has_variables_for_notes:
            topics += [_LAUNCH, _HANDOVER, _MESSAGES, _POKE]

        def tidy_up() -> None:
            with _asking_airflow("remove the task's notes"):
                for topic in topics:
                    self._store(topic).delete(self._key(topic))

        if topics:
            _compat.when_finished(self._context["ti"].task, tidy_up)

    def announce(self, job: Job) -> None:
        if self._announce:
            self._announce(job)

    def announce_outage(self, outage: str) -> None:
        if self._context is not None:
            self._context["ti"].xcom_push(key=OUTAGE_KEY, value=outage)

    def launched_upstream(self, is_wanted: Callable[[Job], bool]) -> tuple[str, Job] | None:
        """A wanted job that this run has launched, and the id of the task that did."""
        found = self._find_launch(is_wanted)
        return found and (found[0].task_id, found[1])

    def mask_for(self, job: Job) -> Mask:
        """`mask`, once it has learnt the parameters of the task before this one that launched the job."""
        if self.mask.spans is None and job.id not in self._masked_jobs:
            self._masked_jobs.add(job.id)
            if found := self._find_launch(lambda other: other.id == job.id):
                for parameters in upstream.parameters_of(found[0], self._context):
                    self.mask.learn_launch(parameters)
        return self.mask

    def _find_launch(self, is_wanted: Callable[[Job], bool]) -> tuple[Any, Job] | None:
        if self._context is None:
            return None
        return upstream.find_launch(self._context, is_wanted)

    @property
    def _has_variables_for_notes(self) -> bool:
        return self._context is not None and isinstance(_compat.note_store(self._context), _compat.VariableNotes)

    def _read_on_retry(self, topic: str, kind: type[Note]) -> Note | None:
        return self._read(topic, kind, or_fail=True) if self.task.try_number > 1 else None

    def _read(self, topic: str, kind: type[Note], *, or_fail: bool = False) -> Note | None:
        if self._context is not None and topic not in self._notes:
            with _asking_airflow(f"read the task's {topic!r} note", or_fail=or_fail):
                stored = self._store(topic).get(self._key(topic))
                self._notes[topic] = kind.model_validate(stored) if stored else None
        return self._notes.get(topic)

    def _write(self, topic: str, note: Record, *, or_fail: bool = False) -> None:
        self._notes[topic] = note
        if self._context is not None:
            with _asking_airflow(f"save the task's {topic!r} note", or_fail=or_fail):
                self._store(topic).set(self._key(topic), note.to_json())

    def _store(self, topic: str) -> _compat.NoteStore:
        # A clear has already given the task a new id, so its own store is out of reach.
        return _compat.VariableNotes(self._context["ti"]) if topic == _CLEARED else _compat.note_store(self._context)

    def _key(self, topic: str) -> str:
        return f"dataflow_{topic}_{self.task.instance}"

    def _deployed_key(self, place: Place, name: str) -> str:
        return f"dataflow_deployed_{digest(*place, name, _compat.team_of(self._context))}"

    def _deployment_id(self) -> str:
        """Where it is lost, an earlier job counts as another's and is left alone, which is the safe side."""
        fresh = uuid.uuid4().hex
        if self._context is not None:
            team = _compat.team_of(self._context)
            key = f"{DEPLOYMENT_VARIABLE}_{team}" if team else DEPLOYMENT_VARIABLE
            with _asking_airflow(f"read or set the Variable {key}"):
                if not (found := Variable.get(key, None)):
                    description = "Tells this Airflow's Dataflow jobs from another's. Do not copy it to another."
                    # A team that can see the id without a team's name has labelled its jobs with that.
                    Variable.set(key, Variable.get(DEPLOYMENT_VARIABLE, fresh), description=description)
                    # Read again, in case a task beside this one set it too.
                    found = Variable.get(key, fresh)
                return str(found)
        return fresh
