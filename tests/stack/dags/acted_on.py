"""Builds the DAG of one case of the matrix. Each case writes a file of its own that calls this."""

import json
import urllib.request
from datetime import timedelta
from pathlib import Path

from airflow.providers.common.compat.sdk import DAG, task, task_group

from dataflow_provider.notifications import DataflowFailureNotifier
from dataflow_provider.operators import DataflowDeployStreamingJobOperator, DataflowLaunchFlexTemplateOperator
from dataflow_provider.runtime.compat import SHORTEST_ABSENCE
from tests.support.versions import EmptyOperator


def post(context):
    body = json.dumps(context["dataflow"].summary).encode()
    urllib.request.urlopen(context["dag_run"].conf["webhook"], body, timeout=10).close()


@task(retries=0)
def extract(dag_run=None):
    """The arguments of each piece of work. It fails once its file is gone."""
    return json.loads(Path(dag_run.conf["work"]).read_text())


def is_last(dag_run, loop):
    return loop.index == 2 or not Path(dag_run.conf["work"]).exists()


def fail_once(context, _result):
    if not context["task_reschedule_count"]:
        raise OSError("The result was not published.")


def rescheduling():
    from airflow.sdk import ExceptionRetryPolicy, RetryAction, RetryRule

    # With no delay, the scheduler can queue the task before it has seen its worker exit, and then fails the try.
    rule = RetryRule(exception=OSError, action=RetryAction.RESCHEDULE, max_reschedules=1, retry_delay=SHORTEST_ABSENCE)
    return {"retry_policy": ExceptionRetryPolicy(rules=[rule]), "post_execute": fail_once}


def build(dag_id, *, is_deploy, shape="alone", version=1, dagrun_timeout=None, is_rescheduled=False, **arguments):
    """`extract >> launch >> report`.

    `shape` is one of: alone, after_extract, mapped, removed, loop, and second_of_loop, whose first iteration only
    validates.
    """
    operator = DataflowDeployStreamingJobOperator if is_deploy else DataflowLaunchFlexTemplateOperator
    arguments |= {"stable_for": 0} if is_deploy else {"wait": True}
    arguments |= rescheduling() if is_rescheduled else {}
    arguments |= {
        "task_id": "launch",
        "dataflow_conn_id": dag_id,
        "template_spec_path": f"gs://shop/{version}.json",
        "retries": 3,
        "retry_delay": timedelta(),
    }
    limit = dagrun_timeout and timedelta(seconds=dagrun_timeout)
    with DAG(dag_id, schedule=None, dagrun_timeout=limit, on_failure_callback=DataflowFailureNotifier(post)) as dag:
        report = EmptyOperator(task_id="report")
        # With a new name each time, Dataflow itself would let two jobs of a launch run at once.
        name = "orders-a" if is_deploy else "sales-{{ macros.datetime.now().strftime('%H%M%S-%f') }}"
        if shape == "mapped":
            operator.partial(**arguments).expand_kwargs(extract()) >> report
        elif shape == "after_extract":
            item = "{{ ti.xcom_pull('extract')[0].parameters.item }}"
            extract() >> operator(job_name=name, parameters={"item": item}, **arguments) >> report
        elif shape == "alone":
            operator(job_name=name, parameters={"item": "a"}, **arguments) >> report
        elif shape in ("loop", "second_of_loop"):

            @task_group(prefix_group_id=False)
            def body():
                only_validates = "{{ loop.index == 1 }}" if shape == "second_of_loop" else False
                operator(job_name=name, parameters={"item": "a"}, validate_only=only_validates, **arguments)

            body.loop(max_iterations=2, until=is_last) >> report
    return dag
