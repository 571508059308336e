"""Find out, inside a callback, which task failed and why.

A callback may run in the DAG processor, with no exception at hand. There, a call that Airflow does not
support hangs, so this reads only task states, XComs and connections, and gives Dataflow a few seconds.
"""

from __future__ import annotations

import logging
from typing import Any

from dataflow_provider import _compat
from dataflow_provider._compat import TaskKey
from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.bridge import run_blocking
from dataflow_provider.client.evidence import examine
from dataflow_provider.core.errors import DataflowError
from dataflow_provider.core.failures import Evidence, Failure, describe
from dataflow_provider.core.jobs import Job
from dataflow_provider.host import mask
from dataflow_provider.links import FAILURE_KEY, JOB_KEY
from dataflow_provider.sessions import Access

log = logging.getLogger(__name__)

_DATAFLOW_SECONDS = 10
_MOST_TASKS_TRIED = 20
# A run that times out leaves its unfinished tasks skipped.
_CUT_SHORT = ("skipped", "deferred", "running")


def investigate(context: Any) -> tuple[Failure, str]:
    """The failure, and a line that names the task. It never raises: the alert must go out."""
    error = context.get("exception")
    is_dag_callback = error is None and "reason" in context
    reason = mask(_own_words(error, context["reason"] if is_dag_callback else None))
    where = ""
    try:
        if is_dag_callback:
            where = f"DAG: {context['dag'].dag_id}, run {context['run_id']}"
            return _failure_of_run(context, reason) or (describe(reason), where)
        ti = context["ti"]
        where = f"{_task_line(_compat.key_of(ti))}, try {ti.try_number}"
        return _carried_by(error) or _failure_of_task(_compat.key_of(ti), reason) or describe(reason), where
    except Exception as trouble:
        log.warning("Could not look for the task's Dataflow job.", exc_info=True)
        return describe(reason, Evidence(unread=mask(f"Its Dataflow job could not be looked up: {trouble!r}"))), where


def _own_words(error: object, run_reason: object) -> str:
    if isinstance(error, BaseException):
        return f"{type(error).__name__}: {error}"
    if run_reason:
        return "The DAG run timed out." if run_reason == "timed_out" else f"The DAG run failed ({run_reason})."
    return str(error or "Airflow ended the task and gave no error; its worker may have been lost.")


def _carried_by(error: object) -> Failure | None:
    while isinstance(error, BaseException):
        if isinstance(error, DataflowError) and error.failure:
            return error.failure
        error = error.__cause__
    return None


def _failure_of_run(context: Any, reason: str) -> tuple[Failure, str] | None:
    """A DAG's callback is handed any one task, not the one that failed."""
    states = _compat.task_states(context)
    failed = sorted(task for task, state in states.items() if state == "failed")
    cut_short = sorted(task for task, state in states.items() if state in _CUT_SHORT)
    suspects = failed + (cut_short if context["reason"] == "timed_out" or not failed else [])
    keys = [TaskKey(context["dag"].dag_id, task_id, context["run_id"], index) for task_id, index in suspects]
    others = f" ({len(failed)} tasks failed)" if len(failed) > 1 else ""
    for key in keys[:_MOST_TASKS_TRIED]:
        if failure := _failure_of_task(key, reason):
            return failure, _task_line(key) + others
    return (describe(reason), _task_line(keys[0]) + others) if failed else None


def _failure_of_task(key: TaskKey, reason: str) -> Failure | None:
    if stored := _compat.read_xcom(key, FAILURE_KEY):
        return Failure.model_validate(stored)
    if not (stored := _compat.read_xcom(key, JOB_KEY)):
        return None
    job = Job.model_validate(stored["job"])
    try:
        client = Access(stored["connId"], None, None, None).client
    except DataflowError as error:
        return describe(reason, Evidence(job, unread=f"The job's errors could not be read. {error}"))
    return run_blocking(_examine(client, job, reason))


async def _examine(client: DataflowClient, job: Job, reason: str) -> Failure:
    try:
        return await examine(client.trying(3), job, reason, mask=mask, seconds=_DATAFLOW_SECONDS, refresh=True)
    finally:
        await client.transport.aclose()


def _task_line(key: TaskKey) -> str:
    index = f"[{key.map_index}]" if key.map_index >= 0 else ""
    return f"Task: {key.dag_id}.{key.task_id}{index}, run {key.run_id}"
