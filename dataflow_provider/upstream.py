"""What the tasks before this one in its DAG run have launched, and with which parameters."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from dataflow_provider import _compat
from dataflow_provider.core import launch_request, values
from dataflow_provider.core.arguments import Gaps
from dataflow_provider.core.jobs import Job
from dataflow_provider.links import JOB_KEY
from dataflow_provider.rendering import Renderer


def find_launch(context: Any, is_wanted: Callable[[Job], bool]) -> tuple[Any, Job] | None:
    """The nearest task that launched a wanted job, and that job. It may be this task, through the hook."""
    ti = context["ti"]
    for task in filter(_may_launch, nearest_first(ti.task)):
        for stored in _announced_by(ti, task):
            for job in map(Job.model_validate, [stored["job"], *stored.get("earlierJobs", [])]):
                if is_wanted(job):
                    return task, job
    return None


def nearest_first(task: Any) -> Iterator[Any]:
    """The task, and then all that is upstream of it."""
    queue, seen = deque([task]), {task.task_id}
    while queue:
        yield (task := queue.popleft())
        for task_id in sorted(task.upstream_task_ids - seen):
            seen.add(task_id)
            queue.append(task.dag.get_task(task_id))


def parameters_of(task: Any, context: Any) -> Iterator[dict[str, str]]:
    """A launch task's parameters, rendered here, which also tells Airflow about the secrets in them."""
    if not getattr(class_of(task), "launches_jobs", False):
        return
    renderer = Renderer(task.get_dag(), context, set())
    for given in _compat.argument_values(task, context, "parameters"):
        for part in [{key: value} for key, value in given.items()] if isinstance(given, Mapping) else [given]:
            # One that cannot be rendered here must not keep the others from being hidden.
            with suppress(Exception):
                rendered = launch_request.numbers_as_text(renderer.render(part, Gaps.REFUSE_NONE))
                yield launch_request.strings_by_key(rendered)
    for given in _compat.argument_values(task, context, "environment"):
        with suppress(Exception):
            yield launch_request.pipeline_options(values.mapping(renderer.render(given, Gaps.ASK_READER)))


def class_of(task: Any) -> Any:
    """The operator's class, also of a mapped task."""
    return getattr(task, "operator_class", None) if hasattr(task, "partial_kwargs") else type(task)


def _may_launch(task: Any) -> bool:
    kind = class_of(task)
    return getattr(kind, "launches_jobs", False) or any(base.__name__ == "PythonOperator" for base in kind.__mro__)


def _announced_by(ti: Any, task: Any) -> Iterator[Mapping[str, Any]]:
    def pull(**which: int) -> Iterator[Mapping[str, Any]]:
        pulled = ti.xcom_pull(task_ids=task.task_id, key=JOB_KEY, **which)
        yield from filter(None, [pulled] if pulled is None or isinstance(pulled, Mapping) else pulled)

    # A mapped task most often means its counterpart, which spares it reading a thousand others.
    if (index := _compat.map_index_of(ti)) >= 0:
        yield from pull(map_indexes=index)
    if index < 0 or task.task_id != ti.task_id:
        yield from pull()
