"""Run a DAG through Airflow's own ``dag.test()``, and record what each task did."""

import contextlib
import logging
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import structlog
from airflow import settings
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.xcom import XComModel
from airflow.sdk.execution_time import supervisor
from airflow.sdk.execution_time.comms import DeferTask
from airflow.sdk.serde import deserialize
from airflow.utils.db import initdb
from airflow.utils.session import create_session
from sqlalchemy import delete, event, select

under_test = ContextVar("under_test")


@dataclass
class Deferral:
    classpath: str
    kwargs: dict[str, Any]
    event: Any = None  # the payload that the trigger yielded


@dataclass
class TaskRun:
    state: str | None = None
    try_number: int = 0
    xcoms: dict[str, Any] = field(default_factory=dict)
    errors: list[BaseException] = field(default_factory=list)  # one for each failed try
    deferrals: list[Deferral] = field(default_factory=list)
    log: str = ""  # of every try, with its triggers and callbacks

    @property
    def value(self):
        """What the task returned. If it did not succeed, this fails the test with the reason."""
        if self.state != "success":
            raise AssertionError(f"The task ended as {self.state}") from self.error
        return self.xcoms.get("return_value")

    @property
    def error(self):
        """The exception of the last failed try, if any."""
        return self.errors[-1] if self.errors else None


@dataclass
class Run:
    state: str = ""
    run_id: str = ""
    tasks: dict[tuple[str, int], TaskRun] = field(default_factory=dict)

    def __getitem__(self, key):
        """``run["task_id"]``, or ``run["task_id", map_index]`` for a mapped task."""
        return self.tasks[(key, -1) if isinstance(key, str) else key]

    def of(self, task_instance):
        return self.tasks.setdefault((task_instance.task_id, task_instance.map_index), TaskRun())


def create_database():
    # The file is thrown away, so there is no need to wait for the disk.
    event.listen(settings.engine, "connect", lambda db, _: db.execute("PRAGMA synchronous=OFF"))
    settings.engine.dispose()
    initdb()


def forget_runs():
    with create_session() as session:
        session.execute(delete(DagRun))
        session.execute(delete(DagModel))


def run_dag(dag, **dag_test_kwargs):
    run = Run()
    under_test.set(dag)
    with _watching_tasks(run), _watching_triggers(run):
        dag_run = dag.test(**dag_test_kwargs)

    run.state, run.run_id = str(dag_run.state), dag_run.run_id
    with create_session() as session:
        for task_instance in dag_run.get_task_instances(session=session):
            task = run.of(task_instance)
            task.state, task.try_number = task_instance.state, task_instance.try_number
        for xcom in session.scalars(select(XComModel).filter_by(dag_id=dag.dag_id, run_id=run.run_id)):
            run.of(xcom).xcoms[xcom.key] = deserialize(xcom.value)
    return run


def _watching_tasks(run):
    run_task = supervisor.run_task_in_process

    def watched(*, ti, task):
        record = run.of(ti)
        with _logging_to(record):
            result = run_task(ti=ti, task=task)
        if result.error:
            record.errors.append(result.error)
        if isinstance(result.msg, DeferTask):
            record.deferrals.append(Deferral(result.msg.classpath, deserialize(result.msg.trigger_kwargs)))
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
