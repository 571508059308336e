"""One launch, shaped by the run's conf. What no template can set has a DAG of its own."""

from datetime import timedelta

from airflow.providers.common.compat.sdk import DAG

from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator


def launch_dag(dag_id, dagrun_timeout=None, retries=3, **task):
    with DAG(dag_id, schedule=None, max_active_runs=64, max_active_tasks=64, dagrun_timeout=dagrun_timeout) as dag:
        DataflowLaunchFlexTemplateOperator(
            task_id="launch",
            dataflow_conn_id="{{ run_id }}",
            template_spec_path="gs://shop/sales.json",
            job_name="sales-{{ macros.datetime.now().strftime('%H%M%S-%f') if dag_run.conf.clock_name else 'daily' }}",
            wait="{{ dag_run.conf.wait }}",
            deferrable="{{ dag_run.conf.deferrable }}",
            timeout="{{ dag_run.conf.timeout }}",
            poll_interval=1,
            retries=retries,
            retry_delay=timedelta(),
            **task,
        )
    return dag


launch = launch_dag("launch")
no_retries = launch_dag("no_retries", retries=0)
execution_timeout = launch_dag("execution_timeout", retries=0, execution_timeout=timedelta(seconds=15))
# Its clock runs while the task waits for a worker, so the task goes first.
dagrun_timeout = launch_dag("dagrun_timeout", dagrun_timeout=timedelta(seconds=45), priority_weight=100)
