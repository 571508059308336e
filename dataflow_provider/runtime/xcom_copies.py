"""Give callbacks the XComs of a task in a loop, through a copy in a Variable. See docs/stored-formats.md.

Airflow gives such an XCom only to a task. But a DAG's callback runs in the DAG processor, and so does the callback of a
task whose worker has died.
"""

import json
import logging
from contextlib import suppress
from typing import Any

from airflow.providers.common.compat.sdk import Variable

from dataflow_provider.core.names import digest
from dataflow_provider.core.record import Json
from dataflow_provider.runtime import compat
from dataflow_provider.runtime.compat_loops import HAS_LOOPS, Iteration, is_refusal_outside_the_loop, iteration_of
from dataflow_provider.runtime.xcoms import FAILURE_KEY

log = logging.getLogger(__name__)


def push_with_copy(ti: Any, key: str, value: Any) -> None:
    """Push an XCom that a callback may need."""
    ti.xcom_push(key=key, value=value)
    if not (iteration := iteration_of(ti)).number:
        return
    delete_copy_on_success(ti)
    task = compat.key_of(ti)
    try:
        # Each try has its own id. A failure is the last thing pushed, unless a retry policy has rescheduled the try.
        xcoms = before["xcoms"] if (before := _copy_of(task)).get("id") == str(ti.id) else {}
        xcoms.pop(FAILURE_KEY, None)
        copy = {"id": str(ti.id), "iteration": iteration, "xcoms": xcoms | {key: value}}
        description = f"For alerts about {task.dag_id}.{task.task_id}, run {task.run_id}. It goes when that succeeds."
        Variable.set(_variable(task), json.dumps(copy), description=description)
    except Exception as error:
        log.warning("Could not save the task's job for its callbacks: %s", error)


def read_or_copy(task: compat.TaskKey, key: str, *, is_on_worker: bool = False) -> Any:
    """As `compat.read_xcom`. Where Airflow refuses that, the XCom of the iteration that pushed last."""
    try:
        return compat.read_xcom(task, key, is_on_worker=is_on_worker)
    except Exception as error:
        if not is_refusal_outside_the_loop(error):
            raise
    return _copy_of(task).get("xcoms", {}).get(key)


def copied_iteration(task: compat.TaskKey) -> Iteration:
    """The iteration that `read_or_copy` tells of."""
    with suppress(Exception):
        return Iteration(*_copy_of(task)["iteration"]) if HAS_LOOPS else Iteration()
    return Iteration()


def delete_copy_on_success(ti: Any) -> None:
    """After a failure the copy has to stay, as nothing tells when the DAG's callback has run."""
    if iteration_of(ti).number and _delete_copy not in (callbacks := compat.callbacks_in(ti.task.on_success_callback)):
        ti.task.on_success_callback = [*callbacks, _delete_copy]


def _delete_copy(context: Any) -> None:
    if _copy_of(task := compat.key_of(context["ti"])):
        Variable.delete(_variable(task))


def _copy_of(task: compat.TaskKey) -> Json:
    return dict(json.loads(Variable.get(_variable(task), None) or "{}"))


def _variable(task: compat.TaskKey) -> str:
    return f"dataflow_xcoms_{digest(*task)}"
