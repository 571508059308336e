"""Run a report when a partner's load is DONE, and page when any `orders-` job FAILS. It needs Airflow 3.1 or later."""

from airflow.providers.common.compat.sdk import DAG, Asset, task
from airflow.sdk import AssetWatcher

from dataflow_provider.events import DataflowJobEventTrigger, jobs_for_this_run
from dataflow_provider.notifications import DataflowFailureNotifier
from dataflow_provider.operators import DataflowGetJobMetricsOperator
from dataflow_provider.sensors import DataflowJobSensor

done = DataflowJobEventTrigger(job_name="partner-load", states="DONE")
partner_load = Asset("partner_load", watchers=[AssetWatcher(name="partner_load_is_done", trigger=done)])

failed = DataflowJobEventTrigger(name_prefix="orders-", states="FAILED")
failed_orders = Asset("failed_orders", watchers=[AssetWatcher(name="orders_job_has_failed", trigger=failed)])

with DAG("job_events", schedule=[partner_load], max_active_runs=1) as dag:

    @task(inlets=[partner_load])
    def find_loads():
        return jobs_for_this_run(partner_load)

    DataflowGetJobMetricsOperator.partial(task_id="report").expand(job_id=find_loads())

with DAG("job_events_page", schedule=[failed_orders], max_active_runs=1) as page_dag:

    @task(inlets=[failed_orders])
    def find_failures():
        return jobs_for_this_run(failed_orders)

    # The sensor fails at once with the job's cause. Give the notifier one for Slack or mail in place of `print`.
    alert = DataflowFailureNotifier(lambda context: print(f"Alert: {context['dataflow'].summary}"))
    DataflowJobSensor.partial(task_id="page", on_failure_callback=alert).expand(job_id=find_failures())
