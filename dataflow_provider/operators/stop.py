"""Stop a job."""

from __future__ import annotations

from typing import Any

from dataflow_provider.core import arguments as rules
from dataflow_provider.core.times import Duration
from dataflow_provider.operators.base import JobTask


class DataflowStopJobOperator(JobTask):
    """Cancel or drain one job. The request is repeated until a starting job accepts it.

    A job that has already ended passes, except that a drain fails on CANCELLED or FAILED, as buffered data may
    be lost. A job that was UPDATED fails the task, which names the successor and does not stop it.

    Returns `jobId jobType requestedState currentState`, read from the job.

    :param requested_state: CANCELLED or DRAINED. Only a streaming job can be drained.
    :param wait: Wait until the job has ended.
    :param missing_ok: Pass, with an empty result, when there is no such job.
    :param cancel_after: Cancel a drain that has lasted this long. It implies `wait`.
    """

    own_rules = rules.STOP
    flow = "stopping.stop_job"

    def __init__(
        self,
        *,
        requested_state: str,
        wait: bool | str = False,
        missing_ok: bool | str = False,
        cancel_after: Duration | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._take(requested_state=requested_state, wait=wait, missing_ok=missing_ok, cancel_after=cancel_after)

    def _goes_by_region(self, arguments: dict[str, Any]) -> bool:
        return not arguments["job"].id
