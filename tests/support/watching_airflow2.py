"""Record what ``dag.test()`` does on Airflow 2."""

import contextlib
import json
import logging
import signal
from unittest import mock

from airflow.exceptions import AirflowTaskTimeout, TaskDeferred
from airflow.models import dag as dag_module
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XCom as XComModel
from airflow.utils.log.secrets_masker import _secrets_masker

__all__ = ["XComModel", "run_test", "xcom_value"]


def xcom_value(row):
    return row.value


def run_test(dag, run, *, logical_date=None, **dag_test_kwargs):
    run_leg, run_trigger, run_task = TaskInstance._run_raw_task, dag_module._run_inline_trigger, dag_module._run_task
    record = None

    def watched_task(*, ti, **options):
        nonlocal record
        record = run.of(ti)
        # A timeout, which Airflow has recorded by then, would end the whole of `dag.test()`.
        with _logging_to(record), contextlib.suppress(AirflowTaskTimeout):
            run_task(ti=ti, **options)

    def watched_leg(ti, **options):
        try:
            return run_leg(ti, **options)
        except TaskDeferred as deferral:
            record.deferred(*json.loads(json.dumps(deferral.trigger.serialize())))
            raise
        except BaseException as error:
            record.errors.append(error)
            raise

    def watched_trigger(trigger):
        fired = run_trigger(trigger)
        record.deferrals[-1].event = fired.payload if fired else None
        return fired

    with (
        # Each task would take over SIGTERM for good, and the suite could not be stopped.
        mock.patch.object(signal, "signal", _except_sigterm),
        mock.patch.multiple(dag_module, _run_task=watched_task, _run_inline_trigger=watched_trigger),
        mock.patch.object(TaskInstance, "_run_raw_task", watched_leg),
    ):
        return dag.test(execution_date=logical_date, **dag_test_kwargs)


def _except_sigterm(number, handler, install=signal.signal):
    return None if number == signal.SIGTERM else install(number, handler)


@contextlib.contextmanager
def _logging_to(record):
    """Copy each line, masked as in a task's log."""

    def keep(entry):
        record.log += f"{handler.format(entry)}\n"

    handler = logging.Handler()
    handler.emit = keep
    handler.addFilter(_secrets_masker())
    logging.root.setLevel(logging.INFO)  # Making the database raised it.
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
