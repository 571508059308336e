"""Record what ``dag.test()`` does on Airflow 3."""

import contextlib
import logging
from unittest import mock

import structlog
from airflow.models.xcom import XComModel
from airflow.sdk.execution_time import supervisor, task_runner
from airflow.sdk.execution_time.comms import DeferTask

from dataflow_provider.runtime.compat_dag_test import mend_dag_test
from tests.support.versions import AIRFLOW

if AIRFLOW >= (3, 2):
    from airflow.sdk.serde import deserialize
else:
    from airflow.serialization.serde import deserialize

__all__ = ["XComModel", "run_test", "xcom_value"]

mend_dag_test()


def xcom_value(row):
    return deserialize(row.value)


def run_test(dag, run, **dag_test_kwargs):
    with _watching_tasks(run), _watching_triggers(run), _giving_callbacks_the_error():
        return dag.test(**dag_test_kwargs)


def _giving_callbacks_the_error():
    """A worker does so on every version, and ``dag.test()`` since 3.3."""
    finalize = task_runner.finalize

    def as_a_worker(ti, state, context, log, error):
        context["exception"] = error
        finalize(ti, state, context, log, error)

    return contextlib.nullcontext() if AIRFLOW >= (3, 3) else mock.patch.object(task_runner, "finalize", as_a_worker)


def _watching_tasks(run):
    run_task = supervisor.run_task_in_process

    def watched(*, ti, task):
        record = run.of(ti)
        with _logging_to(record):
            result = run_task(ti=ti, task=task)
        if result.error:
            record.errors.append(result.error)
        if isinstance(result.msg, DeferTask):
            record.deferred(result.msg.classpath, deserialize(result.msg.trigger_kwargs))
        return result

    return mock.patch.object(supervisor, "run_task_in_process", watched)


def _watching_triggers(run):
    run_trigger = supervisor.InProcessTestSupervisor.run_trigger_in_process

    def watched(*, trigger, ti):
        record = run.of(ti)
        try:
            with _logging_to(record):
                fired = run_trigger(trigger=trigger, ti=ti)
        except Exception as error:
            record.errors.append(error)
            raise
        record.deferrals[-1].event = fired.payload if fired else None
        return fired

    return mock.patch.object(supervisor.InProcessTestSupervisor, "run_trigger_in_process", watched)


@contextlib.contextmanager
def _logging_to(record):
    """Copy each line as Airflow renders it, whether it came through structlog or ``logging``."""
    processors = structlog.get_config()["processors"]
    handler = logging.Handler()
    handler.setFormatter(next(each.formatter for each in logging.root.handlers if each.name == "default"))

    def keep(line):
        record.log += f"{line}\n"
        return line

    def keep_rendered(_logger, _level, line):
        return keep(line)

    handler.emit = lambda entry: keep(handler.format(entry))
    processors.append(keep_rendered)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        processors.remove(keep_rendered)
