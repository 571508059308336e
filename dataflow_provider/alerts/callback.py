"""Find out, inside a callback, which task failed and why.

A callback may run in the DAG processor, with no exception at hand. There, a call that Airflow does not
support hangs, so this reads only task states, XComs and connections, and gives Dataflow a few seconds.
"""

import logging
from contextlib import suppress
from typing import Any

from dataflow_provider.api.bridge import run_blocking
from dataflow_provider.core.errors import DataflowError
from dataflow_provider.core.failure import Failure
from dataflow_provider.core.job import Job
from dataflow_provider.core.masking import Mask
from dataflow_provider.diagnostics.collect import collect_failure
from dataflow_provider.diagnostics.report import Evidence, describe
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.runtime import compat, upstream
from dataflow_provider.runtime.compat import TaskKey
from dataflow_provider.runtime.xcoms import FAILURE_KEY, JOB_KEY, OUTAGE_KEY

log = logging.getLogger(__name__)

_DATAFLOW_SECONDS = 10
_MOST_TASKS_TRIED = 20
# A run that times out leaves its unfinished tasks skipped.
_CUT_SHORT = ("skipped", "deferred", "running")
_UNDER_WAY = ("scheduled", "queued", "running", "deferred", "up_for_retry")


def investigate(context: Any) -> tuple[Failure, str]:
    """The failure, and a line that names the task. It never raises: the alert must go out."""
    error = context.get("exception")
    is_dag_callback = error is None and "reason" in context
    mask = Mask(compat.redact)
    reason = mask(_reason_given(error, context["reason"] if is_dag_callback else None))
    where = ""
    try:
        if is_dag_callback:
            where = f"DAG: {context['dag'].dag_id}, run {context['run_id']}"
            failure, where = _failure_of_run(context, reason) or (describe(reason), where)
        else:
            key = compat.key_of(context["ti"])
            where = f"{_task_line(key)}, try {context['ti'].try_number}"
            failure = _failure_in(error) or _failure_of_task(context, key, reason) or describe(reason)
        return _with_outages(context, failure), where
    except Exception as trouble:
        log.warning("Could not look for the task's Dataflow job.", exc_info=True)
        return describe(reason, Evidence(unread=mask(f"Its Dataflow job could not be looked up: {trouble!r}"))), where


def _reason_given(error: object, run_reason: object) -> str:
    if isinstance(error, BaseException):
        return f"{type(error).__name__}: {error}"
    if run_reason:
        return "The DAG run timed out." if run_reason == "timed_out" else f"The DAG run failed ({run_reason})."
    return str(error or "Airflow ended the task and gave no error; its worker may have been lost.")


def _failure_in(error: object) -> Failure | None:
    while isinstance(error, BaseException):
        if isinstance(error, DataflowError) and error.failure:
            return error.failure.model_copy(update={"aftermath": error.aftermath})
        error = error.__cause__
    return None


def _failure_of_run(context: Any, reason: str) -> tuple[Failure, str] | None:
    """A DAG's callback is handed any one task, not the one that failed."""
    states = compat.task_states(context)
    failed = sorted(task for task, state in states.items() if state == "failed")
    cut_short = sorted(task for task, state in states.items() if state in _CUT_SHORT)
    candidates = failed + (cut_short if context["reason"] == "timed_out" or not failed else [])
    keys = [TaskKey(context["dag"].dag_id, task_id, context["run_id"], index) for task_id, index in candidates]
    others = f" ({len(failed)} tasks failed)" if len(failed) > 1 else ""
    for key in keys[:_MOST_TASKS_TRIED]:
        if failure := _failure_of_task(context, key, reason):
            return failure, _task_line(key) + others
    return (describe(reason), _task_line(keys[0]) + others) if failed else None


def _failure_of_task(context: Any, key: TaskKey, reason: str) -> Failure | None:
    if stored := compat.read_xcom(key, FAILURE_KEY):
        failure = Failure.model_validate(stored)
    elif stored := compat.read_xcom(key, JOB_KEY):
        failure = _read_failure(stored, reason, _mask_for(context, key, stored["job"]["id"]))
    else:
        failure = None
    if not (failure and failure.aftermath) and (outage := compat.read_xcom(key, OUTAGE_KEY)):
        return (failure or describe(reason)).model_copy(update={"aftermath": outage})
    return failure


def _with_outages(context: Any, failure: Failure) -> Failure:
    """Add what the run's stranded deploys have left, such as one that was cleared with the task that then failed."""
    with suppress(Exception):
        dag = context["dag"]
        deploys = {task.task_id for task in dag.tasks if getattr(compat.class_of(task), "is_deploy", False)}
        states = compat.task_states(context) if deploys else {}
        stranded = [task for task, state in states.items() if task[0] in deploys and state not in _UNDER_WAY]
        for task_id, index in stranded[:_MOST_TASKS_TRIED]:
            outage = compat.read_xcom(TaskKey(dag.dag_id, task_id, context["run_id"], index), OUTAGE_KEY)
            if outage and outage not in failure.aftermath:
                failure = failure.model_copy(update={"aftermath": f"{failure.aftermath} {outage}".strip()})
    return failure


def _mask_for(context: Any, key: TaskKey, job_id: str) -> Mask:
    """A mask that knows the parameters of the task and of the launches before it."""
    mask = Mask(compat.redact)
    # Under `dag.test()`, a DAG's callback has a serialized DAG. The job's own description is then all there is.
    with suppress(Exception):
        for task in upstream.nearest_first(context["dag"].get_task(key.task_id)):
            if upstream.learn_parameters_of_task(task, context, mask) and task.task_id == key.task_id:
                mask.known.add(job_id)
    return mask


def _read_failure(stored: Any, reason: str, mask: Mask) -> Failure:
    job = Job.model_validate(stored["job"])
    try:
        client = DataflowHook.from_xcom(stored).client
    except DataflowError as error:
        return describe(reason, Evidence(job, unread=f"The job's errors could not be read. {error}"))
    try:
        return run_blocking(collect_failure(client, job, reason, mask=mask, seconds=_DATAFLOW_SECONDS, refresh=True))
    finally:
        run_blocking(client.transport.aclose())


def _task_line(key: TaskKey) -> str:
    index = f"[{key.map_index}]" if key.map_index >= 0 else ""
    return f"Task: {key.dag_id}.{key.task_id}{index}, run {key.run_id}"
