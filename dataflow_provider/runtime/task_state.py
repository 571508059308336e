"""What a task keeps in Airflow from one try to the next: in the task state store, or in Variables."""

import json
import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from dataflow_provider.core.errors import DataflowError
from dataflow_provider.core.job import Place
from dataflow_provider.core.names import digest
from dataflow_provider.core.record import Json, Record
from dataflow_provider.core.times import now
from dataflow_provider.runtime import compat
from dataflow_provider.runtime.job_record import TaskJobs
from dataflow_provider.runtime.stored import (
    Clear,
    Deployed,
    Handover,
    LaunchProgress,
    PendingLaunch,
    Pipeline,
    Poke,
    Progress,
    Stopping,
)
from dataflow_provider.runtime.task_try import TaskTry
from dataflow_provider.runtime.variables import AIRFLOW_ID_VARIABLE, delete_variable, read_variable, write_variable
from dataflow_provider.runtime.xcoms import JOB_KEY, OUTAGE_KEY, push_with_copy, read_or_copy
from dataflow_provider.waiting.message_cursor import MessageCursor

log = logging.getLogger(__name__)

R = TypeVar("R", bound=Record)

# Part of each record's stored key.
_TOPICS: dict[type[Record], str] = {
    PendingLaunch: "launch",
    Handover: "handover",
    MessageCursor: "messages",
    Poke: "poke",
    Stopping: "stopping",
    Clear: "cleared",
    TaskJobs: "jobs",
}
# A job could be launched twice, or the wrong one stopped, without these,
# so the task fails if Airflow does not give or take one.
_ESSENTIAL = (PendingLaunch, Handover, Clear, Stopping)
_MOST_LEFT_RUNNING = 50
DEPLOYED_PREFIX = "dataflow_deployed_"


@contextmanager
def _asking_airflow(to: str, *, or_fail: bool = False, so: str = "nothing was sent") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if or_fail:
            # A refusal is also how Airflow answers a try that it has given up on, whose retry may be launching.
            raise DataflowError(f"Could not {to}, so {so}: {error}") from error
        log.warning("Could not %s: %s", to, error)


class _VariableStore:
    """Task state in Variables, which Airflow never deletes by itself."""

    def __init__(self, this_try: TaskTry) -> None:
        self._description = (
            f"State of task {this_try.task_id} of DAG {this_try.dag_id}, run {this_try.run_id}, for its retries. "
            "The Dataflow provider removes it when the task finishes."
        )

    def get(self, key: str) -> Any:
        stored = read_variable(key)
        return stored and json.loads(stored)

    def set(self, key: str, value: Any) -> None:
        write_variable(key, json.dumps(value), self._description)


class _JobsLeftRunning:
    """The last launches of the task's finished runs whose jobs may be active, so that a clear still finds them.

    They share one Variable, so that the Variables do not grow in number with the runs.
    """

    def __init__(self, this_try: TaskTry) -> None:
        self._variable = f"dataflow_running_{digest(this_try.dag_id, this_try.task_id, this_try.map_index)}"
        self._description = f"The last Dataflow jobs that {this_try.dag_id}.{this_try.task_id} did not see end."

    def get(self, key: str) -> Any:
        return self._read().get(key)

    def set(self, key: str, value: Any) -> None:
        others = [(other, launch) for other, launch in self._read().items() if other != key]
        latest = dict([*others, (key, value)][-_MOST_LEFT_RUNNING:])
        write_variable(self._variable, json.dumps(latest), self._description)

    def _read(self) -> Json:
        return dict(json.loads(read_variable(self._variable) or "{}"))


class TaskState:
    """Holds one record of each kind. With no `context`, as for a hook outside any task, it keeps them in memory."""

    def __init__(self, context: Any, this_try: TaskTry, deployed: dict[tuple[Place, str], Deployed]) -> None:
        """`deployed` stands in for the deploys' Variables outside a task."""
        self._context, self._try = context, this_try
        self._records: dict[type[Record], Any] = {}
        self._deployed = deployed

    def load(self, kind: type[R]) -> R | None:
        """The last record of this kind. On the first try, the `_ESSENTIAL` kinds are None without asking Airflow."""
        if kind in _ESSENTIAL and self._try.is_first:
            return None
        if self._context is not None and kind not in self._records:
            with _asking_airflow(f"read the task state {_TOPICS[kind]!r}", or_fail=kind in _ESSENTIAL):
                stored = self._read(kind)
                self._records[kind] = kind.model_validate(stored) if stored else None
        return self._records.get(kind)

    def save(self, record: Record, *, or_fail: bool = False) -> None:
        """Replace the record of this kind. Unless `or_fail` is set, a failure is only logged."""
        kind = type(record)
        self._records[kind] = record
        if self._context is not None:
            with _asking_airflow(f"save the task state {_TOPICS[kind]!r}", or_fail=or_fail):
                # First the store, as only that refuses a try that Airflow has given up on.
                if (store := self._store(kind)) is not None:
                    store.set(self._key(kind), record.to_json())
                if self._is_in_variable(kind):
                    _VariableStore(self._try).set(self._key(kind), record.to_json())

    def delete_when_finished(self, progress: Progress) -> None:
        """Delete the task's Variables once Airflow has recorded its end. Until then, a retry may need them."""
        if self._context is None:
            return
        variables = _VariableStore(self._try)
        kinds = [kind for kind in _TOPICS if self._is_in_variable(kind) and not (kind is Clear and self._try.is_first)]

        def delete() -> None:
            # A deploy's job is in `Deployed`.
            may_be_running = not (
                progress.deploy.handover or (progress.job and all(job.has_ended for job in progress.jobs))
            )
            with _asking_airflow("delete the task state"):
                for kind in kinds:
                    if stored := variables.get(key := self._key(kind)):
                        if kind is PendingLaunch and may_be_running and not stored.get("isRefused"):
                            _JobsLeftRunning(self._try).set(key, stored)
                        delete_variable(key)

        if kinds:
            compat.when_finished(self._context["ti"].task, delete)

    def load_deployed(self, place: Place, name: str) -> Deployed:
        """The jobs that were deployed under this name, by any task."""
        if self._context is not None:
            with _asking_airflow(f"read which job was deployed as {name}", or_fail=True, so="the task went no further"):
                return read_deployed(place, name, compat.team_of(self._context))
        return self._deployed.get((place, name), Deployed())

    def save_deployed(self, place: Place, name: str, deployed: Deployed) -> None:
        self._deployed[place, name] = deployed
        if self._context is not None:
            with _asking_airflow(f"save which job was deployed as {name}", or_fail=True, so="the task went no further"):
                description = f"The Dataflow job that was deployed as {name} in {place}."
                key = _deployed_key(place, name, compat.team_of(self._context))
                write_variable(key, json.dumps(deployed.to_json()), description)

    def save_outage(self, outage: str) -> None:
        """Keep for the alert what a deploy has left, or "". It must outlive a clear after which no try runs."""
        if self._context is None:
            return
        push_with_copy(ti := self._context["ti"], OUTAGE_KEY, outage)
        if compat.CLEAR_HIDES_XCOMS:
            with _asking_airflow("save that the stream is down"):
                if outage:
                    stored = json.dumps({"runId": ti.run_id, "outage": outage})
                    write_variable(_outage_variable(compat.key_of(ti)), stored, outage)
                else:
                    delete_variable(_outage_variable(compat.key_of(ti)))

    def airflow_id(self) -> str:
        """The random id of this Airflow. If it is lost, earlier jobs count as another Airflow's, and are left alone."""
        if self._context is None:
            return uuid.uuid4().hex
        team = compat.team_of(self._context)
        key = f"{AIRFLOW_ID_VARIABLE}_{team}" if team else AIRFLOW_ID_VARIABLE
        with _asking_airflow(f"read or set the Variable {key}", or_fail=True):
            if not (found := read_variable(key)):
                # A team that can see the id without a team's name has labelled its jobs with that.
                found = (team and read_variable(AIRFLOW_ID_VARIABLE)) or uuid.uuid4().hex
                description = "Tells this Airflow's Dataflow jobs from another's. Do not copy it to another."
                found = write_variable(key, found, description, yields=True)
        return found

    def _store(self, kind: type[Record]) -> Any:
        """Airflow's task state store, which it has since 3.3, or None."""
        # A clear has already given the task a new id, so its own store is out of reach.
        return None if kind is Clear else self._context.get("task_state_store")

    def _is_in_variable(self, kind: type[Record]) -> bool:
        """The try after a clear needs the last launch, in order to end its job."""
        return self._store(kind) is None or (kind is PendingLaunch and compat.CLEAR_DELETES_TASK_STATE)

    def _read(self, kind: type[Record]) -> Any:
        key, store = self._key(kind), self._store(kind)
        if (stored := None if store is None else store.get(key)) or not self._is_in_variable(kind):
            return stored
        stored = _VariableStore(self._try).get(key)
        if kind is PendingLaunch and (stored := stored or _JobsLeftRunning(self._try).get(key)):
            # A Variable outlives a run that is deleted, so it cannot show that this is still the same run.
            return stored | {"runStarted": None}
        return stored

    def _key(self, kind: type[Record]) -> str:
        # The launches of a task's own code share one record of their jobs.
        owner = self._try._replace(scope="") if kind is TaskJobs else self._try
        return f"dataflow_{_TOPICS[kind]}_{owner.instance}"


def read_deployed(place: Place, name: str, team: str = "") -> Deployed:
    stored = read_variable(_deployed_key(place, name, team))
    # Every launch asks, and most names were never deployed. Those are spared building the schema.
    return Deployed.model_validate_json(stored) if stored else Deployed.model_construct()


def _deployed_key(place: Place, name: str, team: str) -> str:
    return f"{DEPLOYED_PREFIX}{digest(*place, name, team)}"


def outage_before_clear(task: compat.TaskKey) -> str:
    """What `TaskState.save_outage` last saved in this run, where Airflow hides the XComs of a cleared task."""
    stored = json.loads(read_variable(_outage_variable(task)) or "{}") if compat.CLEAR_HIDES_XCOMS else {}
    return str(stored["outage"]) if stored.get("runId") == task.run_id else ""


def _outage_variable(task: compat.TaskKey) -> str:
    """One for all the task's runs, as a stream that stays down fails a run every few minutes."""
    return f"dataflow_outage_{digest(task.dag_id, task.task_id, task.map_index)}"


def progress_from_xcom(ti: Any) -> Progress:
    """As much of a try's progress as it has put in XCom. For a callback, or a task whose trigger never fired."""
    key = compat.key_of(ti)
    stored = read_or_copy(key, JOB_KEY, ti) or {}
    launch = LaunchProgress(is_batch=stored.get("isBatch", False), base_url=stored.get("baseUrl", ""))
    # In the DAG processor of Airflow 3, a task instance lacks the attribute.
    progress = Progress(started=getattr(ti, "start_date", None) or now(), job=stored.get("job"), launch=launch)
    progress.deploy.outage = read_or_copy(key, OUTAGE_KEY, ti) or ""
    for job in (*others, stored["job"]) if (others := stored.get("earlierJobs")) else ():
        own = Progress(started=progress.started, job=job, launch=LaunchProgress(base_url=launch.base_url))
        progress.pipelines.append(Pipeline(job_name="", is_streaming=False, progress=own))
    return progress
