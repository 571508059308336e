"""Deploy a streaming job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from dataflow_provider.core import arguments as rules
from dataflow_provider.core.times import Duration
from dataflow_provider.operators.base import DataflowTask
from dataflow_provider.operators.launch import TemplateTask


class DataflowDeployStreamingJobOperator(TemplateTask):
    """Replace the streaming job of a name, or launch it if none runs, and wait until the new job is stable.

    `job_name` is required, and `timeout` bounds the whole deploy. Killing or clearing the task stops no job.

    Returns what `DataflowGetJobOperator` returns, with `action` (launched, replaced or unchanged), and the
    `previousJobId`, `previousState` and `previousCause` of the job before.

    :param template_spec_path: The `gs://` path of a Flex template's spec file. Give this or `template_path`.
    :param template_path: The `gs://` path of a classic template.
    :param strategy: `drain` the old job and then launch, `update` it in place, or `overlap` the two.
    :param replaces: The id or exact name of a job to replace that was not deployed as `job_name`. It is ignored once
        that job has ended. False says that jobs with similar names are unrelated.
    :param stable_for: How long the new job must work, and report no error.
    :param tolerate_errors: Regular expressions for error messages that do not count against the new job.
    :param cancel_after: Cancel a drain that has lasted this long.
    :param skip_if_unchanged: Launch nothing if the running job was deployed with the same settings. The task then
        fails if that job has no workers or has just reported an error.
    :param transform_name_mapping: For `update`: each renamed step's new name by its old one, or "" if it was removed.
    :param wait: Must be True.
    """

    own_rules = rules.DEPLOY
    is_deploy = True
    flow = "deploying.deploy"

    def __init__(
        self,
        *,
        template_spec_path: str | None = None,
        template_path: str | None = None,
        strategy: str = "drain",
        replaces: str | bool | None = None,
        stable_for: Duration = timedelta(minutes=5),
        tolerate_errors: str | Sequence[str] = (),
        cancel_after: Duration | None = None,
        skip_if_unchanged: bool | str = False,
        transform_name_mapping: Mapping[str, str] | str | None = None,
        wait: bool | str = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(wait=wait, **kwargs)
        self._take(
            template_spec_path=template_spec_path,
            template_path=template_path,
            strategy=strategy,
            replaces=replaces,
            stable_for=stable_for,
            tolerate_errors=tolerate_errors,
            cancel_after=cancel_after,
            skip_if_unchanged=skip_if_unchanged,
            transform_name_mapping=transform_name_mapping,
        )

    def on_kill(self) -> None:
        super().on_kill()
        DataflowTask.on_kill(self)
