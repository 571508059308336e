"""Send an alert that says why a job failed. This job does fail: one order has a bad amount.

`DataflowFailureNotifier` wraps a plain callback, as here, or any Airflow notifier:

    DataflowFailureNotifier(SlackWebhookNotifier(text="{{ dataflow.summary }}"))
"""

import logging

from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.notifications import DataflowFailureNotifier
from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator


def log_alert(context):
    logging.getLogger(__name__).error("Alert: %s", context["dataflow"].summary)


with DAG(
    "failure_alert",
    schedule=None,
    default_args={"on_failure_callback": DataflowFailureNotifier(log_alert)},
    doc_md=__doc__,
) as dag:
    DataflowLaunchFlexTemplateOperator(
        task_id="audit",
        job_name="sales-audit",
        template_spec_path="gs://shop/templates/sales.json",
        parameters={
            "input": "gs://shop/orders/orders.csv",
            "output": "gs://shop/reports/audit.csv",
            "on_bad_amount": "fail",
        },
        wait=True,
        poll_interval=2,
    )
