"""Everything that differs between Airflow versions, or that Airflow offers no public way to do."""

from __future__ import annotations

import functools
import importlib
import json
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import jinja2
from airflow import __version__ as airflow_version
from airflow.providers.common.compat.sdk import AirflowException, Variable, XCom, conf, get_current_context

AIRFLOW = tuple(int(part) for part in airflow_version.split(".")[:2])

if TYPE_CHECKING or AIRFLOW >= (3, 2):
    from airflow.sdk.exceptions import AirflowRescheduleException, XComNotFound
else:
    from airflow.exceptions import AirflowRescheduleException, XComNotFound

if TYPE_CHECKING or AIRFLOW >= (3, 0):
    from airflow.sdk.definitions.context import render_template_to_string
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.log import mask_secret
else:
    from airflow.utils.helpers import render_template_to_string
    from airflow.utils.log.secrets_masker import mask_secret

    task_runner = None
    # Or every poll adds a line to the task's log.
    logging.getLogger("httpx").setLevel(logging.WARNING)

__all__ = ["AirflowRescheduleException", "XComNotFound", "mask_secret"]

# Before, a trigger is only cancelled, with no word of why.
CALLS_TRIGGER_ON_KILL = AIRFLOW >= (3, 3)
# Airflow 2 then calls `on_kill` on a new operator, and never resumes it.
ENFORCES_TIMEOUT_WHILE_DEFERRED = AIRFLOW < (3, 0)

# The method that Airflow resumes with when a trigger crashed or its deferral timed out.
TRIGGER_FAILED = "__fail__"


def render_text(template: jinja2.Template, context: Any) -> str:
    return render_template_to_string(template, context)


def can_render(dag: object) -> bool:
    """Under `dag.test()`, a DAG's own callback is handed a serialized DAG, which cannot."""
    return hasattr(dag, "get_template_env")


def is_mapped_instance(task: object) -> bool:
    """Whether Airflow built this operator at run time, from `.partial().expand()`."""
    return bool(getattr(task, "_BaseOperator__from_mapped", False))


def mapped_arguments(task: Any) -> set[str] | None:
    """The names of the arguments that differ between the instances of a running task. None if only XCom knows."""
    declared = task.dag.task_dict.get(task.task_id) if task.has_dag() else None
    if not hasattr(declared, "partial_kwargs"):
        return set()
    given = declared.expand_input.value  # type: ignore[union-attr]
    if isinstance(given, Mapping):
        return set(given)
    is_literal = isinstance(given, list) and all(isinstance(item, Mapping) for item in given)
    return {name for item in given for name in item} if is_literal else None


def partial_arguments(task: Any) -> Mapping[str, Any]:
    """What `.partial()` gave all the instances of a running, mapped task."""
    return dict(task.dag.get_task(task.task_id).partial_kwargs)


def argument_values(task: Any, context: Any, name: str) -> list[Any]:
    """Every value that an instance of `task`, which may be mapped, has for an argument."""

    def resolved(value: Any) -> Any:
        return value.resolve(context) if hasattr(value, "resolve") else value

    if not hasattr(task, "partial_kwargs"):
        return [getattr(task, name, None)]
    found, given = [task.partial_kwargs.get(name)], task.expand_input.value
    with suppress(Exception):
        if isinstance(given, Mapping):
            found += resolved(given.get(name, []))
        else:
            found += [resolved(item).get(name) for item in resolved(given)]
    return found


def base_url() -> str:
    """This Airflow's own address, or "" if it has only the default."""
    url = conf.get("api" if AIRFLOW >= (3, 0) else "webserver", "base_url", fallback="") or ""
    return "" if url.strip("/ ") in ("", "http://localhost:8080") else url.strip("/ ").lower()


def team_of(context: Any) -> str:
    """Empty unless Airflow has teams. A task sees no other team's Variables, but its writes would replace them."""
    if not conf.getboolean("core", "multi_team", fallback=False):
        return ""
    return getattr(context["dag_run"], "team_name", None) or "no_team"


def map_index_of(ti: Any) -> int:
    return -1 if ti.map_index is None else int(ti.map_index)


def current_context() -> Any:
    """None outside a task."""
    try:
        return get_current_context()
    except (RuntimeError, AirflowException):
        return None


def first_poke(context: Any) -> datetime | None:
    """When a sensor in reschedule mode first ran, unless this is that run."""
    ti = context["ti"]
    if AIRFLOW < (3, 0):
        from airflow.models.taskreschedule import TaskReschedule

        pokes = _rows(TaskReschedule, try_number=ti.try_number, **key_of(ti)._asdict())
        return min((poke.start_date for poke in pokes), default=None)
    started: datetime | None = ti.get_first_reschedule_date(context)
    return started


def task_state(ti: Any) -> str | None:
    """The state that Airflow's database has now for this task instance. None if it was cleared or deleted."""
    if AIRFLOW < (3, 0):
        from airflow.models.taskinstance import TaskInstance

        return next((row.state for row in _rows(TaskInstance, **key_of(ti)._asdict())), None)
    index = map_index_of(ti)
    states = task_runner.RuntimeTaskInstance.get_task_states(
        dag_id=ti.dag_id, task_ids=[ti.task_id], run_ids=[ti.run_id], map_index=index
    )
    state: str | None = states.get(ti.run_id, {}).get(ti.task_id if index < 0 else f"{ti.task_id}_{index}")
    return state


def task_states(context: Any) -> dict[tuple[str, int], str | None]:
    """For a DAG's callback: the state of each task of the run, by task id and map index."""
    dag, run_id = context["dag"], context["run_id"]
    if not _has_supervisor():
        from airflow.models.taskinstance import TaskInstance

        rows = _rows(TaskInstance, dag_id=dag.dag_id, run_id=run_id)
        return {(row.task_id, row.map_index): row.state for row in rows}
    if airflow_version.partition("+")[0] == "3.1.0":
        # Its DAG processor would never answer, and the alert would be lost.
        raise AirflowException("Airflow 3.1.0 does not tell a DAG's callback which task failed. Use a task's callback.")
    states = task_runner.RuntimeTaskInstance.get_task_states(dag_id=dag.dag_id, run_ids=[run_id]).get(run_id, {})
    found = {}
    for key, state in states.items():
        task_id, _, index = key.rpartition("_")
        is_mapped = key not in dag.task_dict and index.isdecimal()
        found[(task_id, int(index)) if is_mapped else (key, -1)] = state
    return found


class TaskKey(NamedTuple):
    """What `XCom.get_value` needs of a task instance."""

    dag_id: str
    task_id: str
    run_id: str
    map_index: int


def key_of(ti: Any) -> Any:
    return TaskKey(ti.dag_id, ti.task_id, ti.run_id, map_index_of(ti))


def read_xcom(task: Any, key: str) -> Any:
    """For a callback or a trigger. `task` is a TaskKey."""
    if _has_supervisor() or AIRFLOW < (3, 0):
        return XCom.get_value(key=key, ti_key=task)
    from airflow.models.xcom import XComModel

    return next(map(XCom.deserialize_value, _rows(XComModel, key=key, **task._asdict())), None)


def _has_supervisor() -> bool:
    """Airflow 2 has none, nor has a DAG's own callback under `dag.test()`. Both may read the database instead."""
    return getattr(task_runner, "SUPERVISOR_COMMS", None) is not None


def _rows(model: Any, **columns: object) -> list[Any]:
    from airflow import settings
    from sqlalchemy.orm import Session

    # A session of its own: closing the thread's shared one would end the caller's transaction.
    with Session(settings.engine) as session:
        return list(session.query(model).filter_by(**columns))


def show_link(ti: Any, link: Any, url: str) -> None:
    """Airflow 3 stores links only when a task leaves its worker. Airflow 2 asks for them when it draws the page."""
    if AIRFLOW >= (3, 0):
        ti.xcom_push(key=link.xcom_key, value=url)


def when_finished(task: Any, callback: Callable[[], object]) -> None:
    """Call back once Airflow has recorded that the task succeeded, or failed for good."""
    for name in ("on_success_callback", "on_failure_callback", "on_skipped_callback"):
        setattr(task, name, [*callbacks_in(getattr(task, name)), lambda _: callback()])


def callbacks_in(given: Any) -> list[Any]:
    """Airflow takes none, one or several."""
    return [given] if callable(given) else list(given or [])


class NoteStore(Protocol):
    def get(self, key: str, /) -> Any: ...
    def set(self, key: str, value: Any, /) -> None: ...
    def delete(self, key: str, /) -> None: ...


class VariableNotes:
    """Notes as Variables, which nothing removes unless asked."""

    def __init__(self, ti: Any) -> None:
        self._description = (
            f"A note of task {ti.task_id} of DAG {ti.dag_id}, run {ti.run_id}, for its retries. "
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


def note_store(context: Any) -> NoteStore:
    """What outlives a try. Airflow has a store for that since 3.3."""
    store: NoteStore | None = context.get("task_state_store")
    return VariableNotes(context["ti"]) if store is None else store


def use_database_for_connections() -> None:
    """For a command line. Outside its servers, Airflow 3 would look only in the environment and secrets backends."""
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")


@functools.cache
def mend_dag_test() -> None:
    """Work around what makes `dag.test()` fail inside Airflow."""
    if AIRFLOW < (3, 0):
        # It deletes an earlier run of the same date, which refers to the table of users.
        importlib.import_module("airflow.providers.fab.auth_manager.models")
    elif AIRFLOW < (3, 3):
        from airflow.sdk.execution_time import supervisor

        # As 3.3 does. Or the API that a task talks to can be garbage collected under it.
        supervisor.in_process_api_server = functools.cache(supervisor.in_process_api_server)


def form_widgets(fields: dict[str, Any]) -> dict[str, Any]:
    """The connection form, for Airflow 2.11 and 3.1, which do not read `conn-fields`."""
    from flask_appbuilder.fieldwidgets import BS3PasswordFieldWidget, BS3TextFieldWidget
    from wtforms import PasswordField, StringField

    return {
        name: (PasswordField if field.is_secret else StringField)(
            field.label,
            description=field.description,
            widget=BS3PasswordFieldWidget() if field.is_secret else BS3TextFieldWidget(),
        )
        for name, field in fields.items()
    }
