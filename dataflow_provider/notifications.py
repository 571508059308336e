"""An alert that says why a job failed, sent through any Airflow notifier."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from airflow.providers.common.compat.sdk import BaseNotifier

from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.runtime import compat

if TYPE_CHECKING:
    from dataflow_provider.alerts.summary import Medium

__all__ = ["DataflowFailureNotifier"]


class DataflowFailureNotifier(BaseNotifier):
    """An `on_failure_callback` or `on_retry_callback`, for a task or a DAG, that adds `dataflow` to the context.

    `dataflow` has `summary` (ready to send), `cause` (one line), `hint`, `errors`, `job_id`, `job_name`, `state`,
    `job_url` and `logs_url`. Their text is escaped for Slack, as HTML in a mail's body, and plain elsewhere.
    The alert also goes out when the task had no job, or when the cause cannot be read.

    :param notifier: The Airflow notifier, or a function of the context, that sends the alert.
    """

    def __init__(self, notifier: BaseNotifier | Callable[[Any], object]) -> None:
        super().__init__()
        if isinstance(notifier, type) or not callable(notifier):
            raise InvalidInputError(
                "notifier must be a notifier, such as SlackWebhookNotifier(text=...), or a function of the context."
            )
        self.notifier = notifier

    def render_template_fields(self, context: Any, jinja_env: Any = None) -> None:
        """It has no templates of its own."""

    def notify(self, context: Any) -> None:
        # Only now, so that parsing a DAG does not pay for them.
        from dataflow_provider.alerts import summary
        from dataflow_provider.alerts.callback import investigate

        failure, task = investigate(context)

        def context_for(medium: Medium, given: Any) -> Any:
            given = copy.copy(given)
            given["dataflow"] = summary.alert_for(failure, task, medium)
            return given

        if not isinstance(self.notifier, BaseNotifier):
            self.notifier(context_for(summary.PLAIN, context))
            return
        is_slack = any("slack" in f"{kind.__module__}.{kind.__name__}".lower() for kind in type(self.notifier).__mro__)
        medium = summary.SLACK if is_slack else summary.PLAIN
        by_field = {"html_content": summary.HTML, "subject": summary.ONE_LINE, "custom_headers": summary.ONE_LINE}
        # A copy, as rendering overwrites a notifier's templates. Each field sees the alert escaped its own way.
        notifier = compat.copy_of_notifier(
            self.notifier,
            context.get("dag"),
            lambda given, field: context_for(by_field.get(field, medium), given),
            "dataflow",
        )
        notifier(context_for(medium, context))
