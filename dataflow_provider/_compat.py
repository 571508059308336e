"""Everything that differs between Airflow versions, or that Airflow offers no public way to do."""

from __future__ import annotations

from datetime import datetime
from typing import Any, NamedTuple

import jinja2
from airflow.providers.common.compat.sdk import XCom
from airflow.sdk.definitions.context import render_template_to_string
from airflow.sdk.exceptions import AirflowRescheduleException, AirflowRuntimeError, XComNotFound
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
from airflow.sdk.log import mask_secret
from asgiref.sync import sync_to_async

__all__ = ["AirflowRescheduleException", "AirflowRuntimeError", "XComNotFound", "mask_secret"]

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


def map_index_of(ti: Any) -> int:
    return -1 if ti.map_index is None else int(ti.map_index)


def first_poke(context: Any) -> datetime | None:
    """When a sensor in reschedule mode first ran, unless this is that run."""
    started: datetime | None = context["ti"].get_first_reschedule_date(context)
    return started


def task_state(ti: Any) -> str | None:
    """The state that Airflow's database has now for this task instance."""
    index = map_index_of(ti)
    states = RuntimeTaskInstance.get_task_states(
        dag_id=ti.dag_id, task_ids=[ti.task_id], run_ids=[ti.run_id], map_index=index
    )
    state: str | None = states.get(ti.run_id, {}).get(ti.task_id if index < 0 else f"{ti.task_id}_{index}")
    return state


async def task_state_in_triggerer(ti: Any) -> str | None:
    return await sync_to_async(task_state)(ti)


def task_states(context: Any) -> dict[tuple[str, int], str | None]:
    """For a DAG's callback: the state of each task of the run, by task id and map index."""
    dag, run_id = context["dag"], context["run_id"]
    if not _has_supervisor():
        from airflow.models.taskinstance import TaskInstance

        rows = _rows(TaskInstance, dag_id=dag.dag_id, run_id=run_id)
        return {(row.task_id, row.map_index): row.state for row in rows}
    states = RuntimeTaskInstance.get_task_states(dag_id=dag.dag_id, run_ids=[run_id]).get(run_id, {})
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
    """For a callback. `task` is a TaskKey."""
    if _has_supervisor():
        return XCom.get_value(key=key, ti_key=task)
    from airflow.models.xcom import XComModel

    return next(map(XCom.deserialize_value, _rows(XComModel, key=key, **task._asdict())), None)


def _has_supervisor() -> bool:
    """Under `dag.test()`, a DAG's own callback has none to ask, and may read the database instead."""
    return getattr(task_runner, "SUPERVISOR_COMMS", None) is not None


def _rows(model: Any, **columns: object) -> list[Any]:
    from airflow.utils.session import create_session

    # A session of its own: closing the thread's shared one would end the caller's transaction.
    with create_session(scoped=False) as session:
        return list(session.query(model).filter_by(**columns))


def link_key(link: Any) -> str:
    return str(link.xcom_key)
