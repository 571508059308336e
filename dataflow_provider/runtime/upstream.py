"""What the tasks before this one in its DAG run have launched, and with which parameters."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from dataflow_provider.core.job import Job
from dataflow_provider.core.masking import Mask
from dataflow_provider.runtime import compat
from dataflow_provider.runtime.xcoms import JOB_KEY


def find_launch(context: Any, is_wanted: Callable[[Job], bool]) -> tuple[Any, Job] | None:
    """The nearest task that launched a wanted job, and that job. It may be this task, through the hook."""
    if context is None:
        return None
    ti = context["ti"]
    for task in filter(_may_launch, nearest_first(ti.task)):
        for stored in _jobs_pushed_by(ti, task):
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


def learn_parameters_of(job: Job, context: Any, mask: Mask) -> None:
    """Teach `mask` the parameters of the upstream task that launched the job, unless it knows a launch's already."""
    if mask.spans is None and job.id not in mask.traced:
        mask.traced.add(job.id)
        if found := find_launch(context, lambda other: other.id == job.id):
            learn_parameters_of_task(found[0], context, mask)


def learn_parameters_of_task(task: Any, context: Any, mask: Mask) -> None:
    if _is_launch(task):
        for parameters in compat.class_of(task).rendered_options(task, context):
            mask.learn_launch(parameters)


def _is_launch(task: Any) -> bool:
    return hasattr(compat.class_of(task), "rendered_options")


def _may_launch(task: Any) -> bool:
    """A Python task can launch through the hook."""
    return _is_launch(task) or any(base.__name__ == "PythonOperator" for base in compat.class_of(task).__mro__)


def _jobs_pushed_by(ti: Any, task: Any) -> Iterator[Mapping[str, Any]]:
    def pull(**which: int) -> Iterator[Mapping[str, Any]]:
        pulled = ti.xcom_pull(task_ids=task.task_id, key=JOB_KEY, **which)
        yield from filter(None, [pulled] if pulled is None or isinstance(pulled, Mapping) else pulled)

    # A mapped task most often wants the job of the same map index, so that is read before all the others.
    if (index := compat.map_index_of(ti)) >= 0:
        yield from pull(map_indexes=index)
    if index < 0 or task.task_id != ti.task_id:
        yield from pull()
