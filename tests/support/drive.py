"""Run one task as a worker and a triggerer would, in milliseconds, with no database.

Nothing is rendered, and no callback runs. For those, and for the log, use the `run_dag` fixture.
"""

import asyncio
import json
import os
import pkgutil
from dataclasses import dataclass, field
from datetime import datetime, timezone
from types import SimpleNamespace
from typing import Any
from unittest import mock

from airflow.sdk.exceptions import (
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowTaskTimeout,
    TaskDeferred,
)


def drive(operator_class, **arguments):
    """The first try of a new task."""
    return Task(operator_class, **arguments).run()


@dataclass
class Try:
    result: Any = None
    error: BaseException | None = None
    xcoms: dict[str, Any] = field(default_factory=dict)
    triggers: list[dict[str, Any]] = field(default_factory=list)  # the stored arguments of each deferral

    @property
    def value(self):
        """What the task returned. If it failed, this fails the test with the reason."""
        if self.error:
            raise AssertionError("The task failed") from self.error
        return self.result

    @property
    def is_final(self):
        """Whether it failed in a way that Airflow does not retry."""
        return isinstance(self.error, (AirflowFailException, AirflowSensorTimeout))


class Task:
    """One task instance. Each `run()` is its next try, and `clear()` is Airflow's Clear."""

    def __init__(self, operator_class, *, task_id="task", run_id="run", map_index=-1, retries=0, **arguments):
        self._build = lambda: operator_class(task_id=task_id, retries=retries, **arguments)
        self._identity = {"dag_id": "dag", "task_id": task_id, "run_id": run_id, "map_index": map_index}
        self._retries = retries
        self.try_number, self.max_tries = 0, retries
        self.run_started = datetime.now(timezone.utc)
        self.store = StateStore()
        self.variables = {"dataflow_deployment_id": "this-airflow"}

    def clear(self):
        self.max_tries = self.try_number + self._retries

    def run(self):
        self.try_number += 1
        this_try = Try()
        variables = {f"AIRFLOW_VAR_{key.upper()}": value for key, value in self.variables.items()}
        with mock.patch.dict(os.environ, variables):
            try:
                this_try.result = _stored(self._see_through(this_try))
            except (Exception, AirflowTaskTimeout) as error:
                this_try.error = error
        return this_try

    def _see_through(self, this_try):
        method, arguments = "execute", {}
        while True:
            # Each leg may run on another worker, so only what is stored carries over.
            operator = self._build()
            try:
                return getattr(operator, method)(self._context(operator, this_try), **arguments)
            except TaskDeferred as deferral:
                classpath, kwargs = _stored(deferral.trigger.serialize())
                method = deferral.method_name
            this_try.triggers.append(kwargs)
            arguments = {"event": _stored(asyncio.run(_first_event(pkgutil.resolve_name(classpath)(**kwargs))))}

    def _context(self, operator, this_try):
        ti = SimpleNamespace(
            **self._identity,
            task=operator,
            try_number=self.try_number,
            max_tries=self.max_tries,
            start_date=datetime.now(timezone.utc),
            xcom_push=lambda key, value: this_try.xcoms.update({key: _stored(value)}),
        )
        return {
            "ti": ti,
            "dag_run": SimpleNamespace(start_date=self.run_started),
            "task_state_store": self.store,
        }


class StateStore(dict):
    def set(self, key, value):
        self[key] = _stored(value)

    def delete(self, key):
        self.pop(key, None)


async def _first_event(trigger):
    events = [event async for event in trigger.run()]
    return events[0].payload


def _stored(value):
    return json.loads(json.dumps(value))
