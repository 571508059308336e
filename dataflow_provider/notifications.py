"""An alert that says why a job failed, sent through any Airflow notifier."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from airflow.providers.common.compat.sdk import BaseNotifier

from dataflow_provider import _compat
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.rendering import text_environment

if TYPE_CHECKING:
    from dataflow_provider.core.alerts import Alert, Medium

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
        from dataflow_provider.core import alerts
        from dataflow_provider.postmortem import investigate

        failure, task = investigate(context)

        def alert(medium: Medium) -> Alert:
            return alerts.alert_for(failure, task, medium)

        if isinstance(self.notifier, BaseNotifier):
            is_slack = any(
                "slack" in f"{kind.__module__}.{kind.__name__}".lower() for kind in type(self.notifier).__mro__
            )
            medium = alerts.SLACK if is_slack else alerts.PLAIN
            field_media = {"html_content": alerts.HTML, "subject": alerts.ONE_LINE, "custom_headers": alerts.ONE_LINE}
            notifier = _escaping_copy(
                self.notifier, context.get("dag"), lambda field: alert(field_media.get(field, medium))
            )
            notifier(_with_alert(context, alert(medium)))
        else:
            self.notifier(_with_alert(context, alert(alerts.PLAIN)))


def _with_alert(context: Any, alert: Alert) -> Any:
    context = copy.copy(context)
    context["dataflow"] = alert
    return context


def _escaping_copy(notifier: BaseNotifier, dag: Any, alert_for_field: Callable[[str], Alert]) -> Any:
    """A copy, as rendering overwrites a notifier's templates. Each field sees the alert escaped its own way."""
    clone: Any = copy.copy(notifier)
    render_fields, render = clone._do_render_template_fields, clone._render

    def render_each(parent: Any, fields: Iterable[str], context: Any, environment: Any, seen: set[int]) -> None:
        for field in fields:
            # Always as text, or native rendering would turn a cause like "404" into a number.
            shows_alert = "dataflow" in str(getattr(parent, field))
            clone._render = (
                (lambda template, values, *_: _compat.render_text(template, values)) if shows_alert else render
            )
            used = text_environment(dag) if shows_alert else environment
            render_fields(parent, [field], _with_alert(context, alert_for_field(field)), used, seen)

    clone._do_render_template_fields = render_each
    if not _compat.can_render(dag):
        clone.get_template_env = text_environment
    return clone
