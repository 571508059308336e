"""Run one task as a worker and a triggerer would, in milliseconds, with no database.

Nothing is rendered, and no callback runs. For those, use the `run_dag` fixture.
"""

import asyncio
import json
import pkgutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timezone
from types import SimpleNamespace
from typing import Any
from unittest import mock

from airflow.providers.common.compat.sdk import (
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowTaskTimeout,
    TaskDeferred,
    Variable,
    XCom,
)

from tests.support import clock
from tests.support.versions import AIRFLOW, HAS_STATE_STORE, has_supervisor, set_current_context

# With no state store, these Variables take its place. `Task.store` holds them on every version.
_TASK_STATE = ("dataflow_launch_", "dataflow_handover_", "dataflow_messages_", "dataflow_poke_", "dataflow_stopping_")


def drive(operator_class, **arguments):
    """The first try of a new task."""
    return Task(operator_class, **arguments).run()


def step_to(task, kind):
    """Run a deferred try until it waits for this kind of condition."""
    while task.this_try.triggers[-1]["wait"]["condition"]["kind"] != kind:
        assert not task.step().is_over, task.this_try.error


def fire(classpath, kwargs):
    """The event of a stored trigger."""
    return _stored(asyncio.run(_first_event(pkgutil.resolve_name(classpath)(**kwargs), None)))


class WorkerDied(BaseException):
    """The error of a try that was killed."""


@dataclass
class Try:
    result: Any = None
    error: BaseException | None = None
    is_over: bool = False
    xcoms: dict[str, Any] = field(default_factory=dict)
    triggers: list[dict[str, Any]] = field(default_factory=list)  # the stored arguments of each deferral
    events: list[dict[str, Any]] = field(default_factory=list)
    log: list[str] = field(default_factory=list)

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

    @property
    def died(self):
        return isinstance(self.error, WorkerDied)

    def lines(self, text):
        return [line for line in self.log if text in line]


class Task:
    """One task instance. `run()` is its next try; `start()` and `step()` take a try one leg at a time.

    An argument given as `Rendered(function)` is made anew for each leg, as a template is.
    """

    def __init__(
        self, operator_class, *, task_id="task", run_id="run", map_index=-1, retries=0, variables=None, **arguments
    ):
        self.arguments = arguments
        # Give two tasks the same dict to have them in one Airflow.
        self.variables = {} if variables is None else variables
        self.variables.setdefault("dataflow_deployment_id", "this-airflow")
        self.team = self.logical_date = None
        self._class, self._retries = operator_class, retries
        self._identity = {"dag_id": "dag", "task_id": task_id, "run_id": run_id, "map_index": map_index}
        self._state, self._later_states = "running", []
        # Called before each XCom is pushed, with its key, and before each question about the task's state.
        self.before_push = self.before_state = lambda *_: None
        # How many more writes to XCom or the state store the worker lives to make. None is no limit.
        self.writes_left = None
        self.store = StateStore(self._before_write)
        self.make_run_again()

    def make_run_again(self):
        """The run is deleted, and started again under the same id."""
        self.try_number, self.max_tries = 0, self._retries
        self.run_started = datetime.now(timezone.utc)
        if HAS_STATE_STORE:  # Variables outlive a run.
            self.store = StateStore(self._before_write)

    def clear(self):
        """Airflow's Clear, of a task that is finished or deferred."""
        self.max_tries = self.try_number + self._retries

    def run(self):
        self.start()
        return self.finish()

    def run_without_pauses(self):
        """For a try whose only waits are pauses."""
        this_try = self.start()
        while not this_try.is_over:
            self.resume({"outcome": {"status": "met"}, "progress": this_try.triggers[-1]["progress"]})
        return this_try

    def start(self, method="execute", **arguments):
        """The first leg of the next try. A try that was under way is dropped."""
        clock.advance_if_movable(60)
        self.try_number += 1
        self.this_try, self.is_dead, self._state = Try(), False, "running"
        return self.work(method, **arguments)

    def load(self, classpath, trigger, xcoms):
        """Be deferred, as another release left the task."""
        self.this_try, self.is_dead, self._state = Try(xcoms=xcoms, triggers=[trigger]), False, "deferred"
        self._classpath, self._method = classpath, "resume"

    def finish(self):
        while not self.this_try.is_over:
            self.step()
        return self.this_try

    def step(self, stop_when=None):
        """Run the trigger, then the next leg. The triggerer is shut down once `stop_when()` holds."""
        with self._airflow():
            event = asyncio.run(_first_event(self.trigger(), stop_when))
        return self.this_try if event is None else self.resume(event)

    def resume(self, event):
        self.this_try.events.append(_stored(event))
        return self.work(self._method, event=_stored(event))

    def work(self, method, **arguments):
        """One leg. Each may run on another worker, so only what is stored carries over."""
        this_try = self.this_try
        self._state = "running" if self._state == "deferred" else self._state
        given = {name: value.make() if isinstance(value, Rendered) else value for name, value in self.arguments.items()}
        try:
            self._operator = self._logging(
                self._class(task_id=self._identity["task_id"], retries=self._retries, **given)
            )
            with self._airflow(), set_current_context(context := self._context()):
                this_try.result = _stored(getattr(self._operator, method)(context=context, **arguments))
        except TaskDeferred as deferral:
            self._state = "deferred" if self._state == "running" else self._state
            self._classpath, kwargs = _stored(deferral.trigger.serialize())
            self._method = deferral.method_name
            this_try.triggers.append(kwargs)
            if not self.is_dead:
                return this_try
        except (Exception, AirflowTaskTimeout, WorkerDied) as error:
            this_try.error = error
        if self.is_dead:
            this_try.result, this_try.error = None, WorkerDied()
        this_try.is_over = True
        return this_try

    def fire(self):
        """The trigger's event, with no worker to take it."""
        with self._airflow():
            return _stored(asyncio.run(_first_event(self.trigger(), None)))

    def kill_trigger(self, state, *later):
        """Airflow takes the trigger away, and the task is in `state` by then. An exception is no answer."""
        self._state, self._later_states = state, list(later)
        with self._airflow():
            asyncio.run(self.trigger().on_kill())

    def call_failure_callbacks(self):
        """As the DAG processor does for a task whose worker is gone."""
        callbacks = self._operator.on_failure_callback or []
        with self._airflow():
            for callback in callbacks if isinstance(callbacks, list) else [callbacks]:
                callback(self._context())

    def mark(self, state):
        """The task's state changes in Airflow's database, and neither worker nor triggerer has heard yet."""
        self._state = state

    def signal_worker(self, state):
        """From an emulator hook: the worker gets SIGTERM, and the task is in `state` by then."""
        self._state = state
        self._operator.on_kill()

    def trigger(self):
        """The deferred try's trigger, as a triggerer builds it."""
        trigger = pkgutil.resolve_name(self._classpath)(**self.this_try.triggers[-1])
        ti = SimpleNamespace(**self._identity, try_number=self.try_number)
        setattr(trigger, "_task_instance" if AIRFLOW >= (3, 3) else "task_instance", ti)
        return self._logging(trigger)

    def _logging(self, owner):
        def record(message, *args, **_):
            lines.append(message % args if args else message)

        lines = self.this_try.log
        # Where Airflow's triggers and operators keep their loggers.
        owner._log = owner._cached_logger = SimpleNamespace(
            **dict.fromkeys(["debug", "info", "warning", "error", "exception"], record)
        )
        return owner

    def _before_write(self):
        if self.writes_left == 0:
            self.is_dead, self.writes_left = True, None
        elif self.writes_left:
            self.writes_left -= 1
        if self.is_dead:
            raise WorkerDied

    def _context(self):
        def xcom_push(key, value):
            self.before_push(key)
            self._before_write()
            self.this_try.xcoms[key] = _stored(value)

        ti = SimpleNamespace(
            **self._identity,
            task=self._operator,
            try_number=self.try_number,
            max_tries=self.max_tries,
            start_date=datetime.now(timezone.utc),
            job_id=1,
            get_first_reschedule_date=lambda _: None,
            xcom_push=xcom_push,
            xcom_pull=lambda key, **_: self.this_try.xcoms.get(key),
        )
        dag_run = SimpleNamespace(start_date=self.run_started, team_name=self.team, logical_date=self.logical_date)
        context = {"ti": ti, "dag_run": dag_run}
        return context | {"task_state_store": self.store} if HAS_STATE_STORE else context

    @contextmanager
    def _airflow(self):
        """Stands in for what Airflow would ask its API server or its database."""
        variables = {"get": self._get_variable, "set": self._set_variable, "delete": self._delete_variable}
        xcoms = mock.patch.object(XCom, "get_value", lambda key, ti_key: self.this_try.xcoms.get(key))
        with mock.patch.multiple(Variable, **variables), self._telling_the_state(), xcoms, has_supervisor():
            yield

    def _telling_the_state(self):
        def state():
            self.before_state()
            if isinstance(told := self._state, Exception):
                raise told
            if self._later_states:
                self._state = self._later_states.pop(0)
            return told

        def rows(**_):
            return [SimpleNamespace(state=state(), start_date=None)]

        def task_states(**_):
            task_id, index = self._identity["task_id"], self._identity["map_index"]
            return {self._identity["run_id"]: {task_id if index < 0 else f"{task_id}_{index}": state()}}

        if AIRFLOW < (3, 0):
            return mock.patch("sqlalchemy.orm.Session.query", return_value=SimpleNamespace(filter_by=rows))
        return mock.patch("airflow.sdk.execution_time.task_runner.RuntimeTaskInstance.get_task_states", task_states)

    def _get_variable(self, key, default=None, **_):
        if not key.startswith(_TASK_STATE):
            return self.variables.get(key, default)
        return json.dumps(stored) if (stored := self.store.get(key)) else default

    def _set_variable(self, key, value, **_):
        if key.startswith(_TASK_STATE):
            self.store.set(key, json.loads(value))
        else:
            self.variables[key] = value

    def _delete_variable(self, key):
        if key.startswith(_TASK_STATE):
            self.store.delete(key)
        else:
            self.variables.pop(key, None)


@dataclass
class Rendered:
    make: Any


class StateStore(dict):
    is_down = False

    def __init__(self, before_write):
        self._before_write = before_write

    def get(self, key, default=None):
        self._reach()
        return super().get(key, default)

    def set(self, key, value):
        self._before_write()
        self._reach()
        self[key] = _stored(value)

    def delete(self, key):
        self._before_write()
        self._reach()
        self.pop(key, None)

    def _reach(self):
        if self.is_down:
            raise ConnectionError("The state store is down.")


class Killer:
    """Ends a try at a chosen request.

    From then on nothing that the try does takes effect: its writes raise, and Dataflow refuses its calls
    in a way that ends any wait. To everyone else, that is a dead worker.
    """

    def __init__(self, dataflow, task):
        self._dataflow, self._task = dataflow, task
        self._calls, self._left = "*", None
        dataflow.before("*", self._count, times=None)

    @contextmanager
    def at(self, calls="*", *, skip=0, carry_out):
        """With `carry_out`, the last request takes effect, and only its answer is lost."""
        self._calls, self._left, self._carry_out = calls, skip, carry_out
        try:
            yield
        finally:
            self._left = None
            if self._task.is_dead:
                self._dataflow.clear_faults()

    def _count(self, request):
        left = self._left
        if left is None or self._calls not in ("*", request.call):
            return
        self._left = left - 1 if left else None
        if left == 0:
            self._task.is_dead = True
            self._dataflow.clear_faults()
            self._dataflow.fail(request.call, 400, carry_out=self._carry_out)
            self._dataflow.fail("*", 400, times=None)


async def _first_event(trigger, stop_when):
    async def run():
        return [event async for event in trigger.run()]

    running = asyncio.create_task(run())
    while stop_when and not (await asyncio.wait([running], timeout=0.002))[0]:
        if stop_when():
            return None  # `asyncio.run` cancels it, as a triggerer's shutdown does.
    return (await running)[0].payload


def _stored(value):
    return json.loads(json.dumps(value))
