"""What a task keeps in Airflow from one try to the next: in the task state store, or in Variables."""

import json
import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from airflow.providers.common.compat.sdk import Variable

from dataflow_provider.core.errors import DataflowError
from dataflow_provider.core.job import Place
from dataflow_provider.core.names import digest
from dataflow_provider.core.record import Record
from dataflow_provider.core.times import now
from dataflow_provider.runtime import compat
from dataflow_provider.runtime.stored import Clear, Deployed, Handover, PendingLaunch, Poke, Progress, Stopping
from dataflow_provider.runtime.task_try import TaskTry
from dataflow_provider.runtime.xcoms import JOB_KEY, OUTAGE_KEY
from dataflow_provider.waiting.message_cursor import MessageCursor

log = logging.getLogger(__name__)

R = TypeVar("R", bound=Record)

AIRFLOW_ID_VARIABLE = "dataflow_deployment_id"
# Part of each record's stored key.
_TOPICS: dict[type[Record], str] = {
    PendingLaunch: "launch",
    Handover: "handover",
    MessageCursor: "messages",
    Poke: "poke",
    Stopping: "stopping",
    Clear: "cleared",
}
# A job could be launched twice, or the wrong one stopped, without these,
# so the task fails if Airflow does not give or take one.
_ESSENTIAL = (PendingLaunch, Handover, Clear, Stopping)


@contextmanager
def _asking_airflow(to: str, *, or_fail: bool = False) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if or_fail:
            # A refusal is also how Airflow answers a try that it has given up on, whose retry may be launching.
            raise DataflowError(f"Could not {to}, so nothing was sent: {error}") from error
        log.warning("Could not %s: %s", to, error)


class _Store(Protocol):
    def get(self, key: str, /) -> Any: ...
    def set(self, key: str, value: Any, /) -> None: ...
    def delete(self, key: str, /) -> None: ...


class _VariableStore:
    """Task state in Variables, which Airflow never deletes by itself."""

    def __init__(self, ti: Any) -> None:
        self._description = (
            f"State of task {ti.task_id} of DAG {ti.dag_id}, run {ti.run_id}, for its retries. "
            "The Dataflow provider removes it when the task finishes."
        )

    def get(self, key: str) -> Any:
        stored = Variable.get(key, None)
        return stored and json.loads(stored)

    def set(self, key: str, value: Any) -> None:
        Variable.set(key, json.dumps(value), description=self._description)

    def delete(self, key: str) -> None:
        if Variable.get(key, None):
            Variable.delete(key)


def _store_of(context: Any) -> _Store:
    """Where a task keeps what must outlive a try. Airflow has a store for that since 3.3."""
    store: _Store | None = context.get("task_state_store")
    return _VariableStore(context["ti"]) if store is None else store


class TaskState:
    """Holds one record of each kind. With no `context`, as for a hook outside any task, it keeps them in memory."""

    def __init__(self, context: Any, this_try: TaskTry) -> None:
        self._context, self._try = context, this_try
        self._records: dict[type[Record], Any] = {}
        self._deployed: dict[str, Deployed] = {}

    @property
    def is_in_variables(self) -> bool:
        return self._context is not None and isinstance(_store_of(self._context), _VariableStore)

    def load(self, kind: type[R]) -> R | None:
        """The last record of this kind. On try 1, the `_ESSENTIAL` kinds are None without asking Airflow."""
        if kind in _ESSENTIAL and self._try.try_number <= 1:
            return None
        if self._context is not None and kind not in self._records:
            with _asking_airflow(f"read the task state {_TOPICS[kind]!r}", or_fail=kind in _ESSENTIAL):
                stored = self._store(kind).get(self._key(kind))
                self._records[kind] = kind.model_validate(stored) if stored else None
        return self._records.get(kind)

    def save(self, record: Record, *, or_fail: bool = False) -> None:
        """Replace the record of this kind. Unless `or_fail` is set, a failure is only logged."""
        kind = type(record)
        self._records[kind] = record
        if self._context is not None:
            with _asking_airflow(f"save the task state {_TOPICS[kind]!r}", or_fail=or_fail):
                self._store(kind).set(self._key(kind), record.to_json())

    def delete_when_finished(self) -> None:
        """Delete the task's Variables once Airflow has recorded its end. Until then, a retry may need them."""
        if self._context is None:
            return
        kinds: list[type[Record]] = [Clear] if self._try.try_number > 1 else []
        if self.is_in_variables:
            kinds += [kind for kind in _TOPICS if kind is not Clear]

        def delete() -> None:
            with _asking_airflow("delete the task state"):
                for kind in kinds:
                    self._store(kind).delete(self._key(kind))

        if kinds:
            compat.when_finished(self._context["ti"].task, delete)

    def load_deployed(self, place: Place, name: str) -> Deployed:
        """The jobs that were deployed under this name, by any task."""
        if self._context is not None:
            with _asking_airflow(f"read which job was deployed as {name}"):
                return Deployed.model_validate_json(Variable.get(self._deployed_key(place, name), None) or "{}")
        return self._deployed.get(name, Deployed())

    def save_deployed(self, place: Place, name: str, deployed: Deployed) -> None:
        self._deployed[name] = deployed
        if self._context is not None:
            with _asking_airflow(f"save which job was deployed as {name}"):
                description = f"The Dataflow job that was deployed as {name} in {place}."
                Variable.set(self._deployed_key(place, name), json.dumps(deployed.to_json()), description=description)

    def airflow_id(self) -> str:
        """The random id of this Airflow. If it is lost, earlier jobs count as another Airflow's, and are left alone."""
        fresh = uuid.uuid4().hex
        if self._context is not None:
            team = compat.team_of(self._context)
            key = f"{AIRFLOW_ID_VARIABLE}_{team}" if team else AIRFLOW_ID_VARIABLE
            with _asking_airflow(f"read or set the Variable {key}"):
                if not (found := Variable.get(key, None)):
                    description = "Tells this Airflow's Dataflow jobs from another's. Do not copy it to another."
                    # A team that can see the id without a team's name has labelled its jobs with that.
                    Variable.set(key, Variable.get(AIRFLOW_ID_VARIABLE, fresh), description=description)
                    # Read again, in case a task beside this one set it too.
                    found = Variable.get(key, fresh)
                return str(found)
        return fresh

    def _store(self, kind: type[Record]) -> _Store:
        # A clear has already given the task a new id, so its own store is out of reach.
        return _VariableStore(self._context["ti"]) if kind is Clear else _store_of(self._context)

    def _key(self, kind: type[Record]) -> str:
        return f"dataflow_{_TOPICS[kind]}_{self._try.instance}"

    def _deployed_key(self, place: Place, name: str) -> str:
        return f"dataflow_deployed_{digest(*place, name, compat.team_of(self._context))}"


def progress_from_xcom(ti: Any) -> Progress:
    """As much of a try's progress as it has put in XCom. For a callback, or a task whose trigger never fired."""
    key = compat.key_of(ti)
    stored = compat.read_xcom(key, JOB_KEY) or {}
    known = {"job": stored.get("job"), "is_batch": stored.get("isBatch", False), "base_url": stored.get("baseUrl", "")}
    return Progress(started=ti.start_date or now(), outage=compat.read_xcom(key, OUTAGE_KEY) or "", **known)
