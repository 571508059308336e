"""Run one task as a worker and a triggerer would, in milliseconds, with no database.

It does what the installed version of Airflow does. Nothing is rendered, and callbacks run only before a clear. For
those, use the `run_dag` fixture.
"""

import json
import pkgutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timezone
from types import SimpleNamespace
from typing import Any
from unittest import mock
from weakref import WeakKeyDictionary

from airflow.providers.common.compat.sdk import (
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowTaskTimeout,
    TaskDeferred,
    XCom,
)

from dataflow_provider.runtime.compat import current_context
from tests.support import clock, triggerer
from tests.support.stores import StateStore, variables_in
from tests.support.versions import AIRFLOW, HAS_LOOPS, HAS_STATE_STORE, has_supervisor, refusal, set_current_context

_ENDED = ("success", "failed", "skipped", "upstream_failed", "removed")


def drive(operator_class, **arguments):
    """The first try of a new task."""
    return Task(operator_class, **arguments).run()


def step_to(task, kind):
    """Run a deferred try until it waits for this kind of condition."""
    while task.this_try.triggers[-1]["wait"]["condition"]["kind"] != kind:
        assert not task.step().is_over, task.this_try.error


def fire(classpath, kwargs):
    """The event of a stored trigger."""
    return _stored(clock.run(triggerer.first_event(pkgutil.resolve_name(classpath)(**kwargs), None)))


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
        self.run_type = "scheduled"
        # In a loop: the task's iteration, from 1, and the state of a later one if there is one.
        self.iteration, self.later_iteration = 0, None
        self._class, self._retries = operator_class, retries
        self._identity = {"dag_id": "dag", "task_id": task_id, "run_id": run_id, "map_index": map_index}
        self._state, self._later_states = "running", []
        # Called before each XCom is pushed, with its key, and before each question about the task's state.
        self.before_push = self.before_state = lambda *_: None
        # How many more writes to XCom or the state store the worker lives to make. None is no limit.
        self.writes_left = None
        self.store, self.this_try = StateStore(self._before_write), Try()
        self.make_run_again()

    def move_to_dag(self, dag_id):
        self._identity["dag_id"] = dag_id

    def make_run_again(self):
        """The run is deleted, and started again under the same id."""
        self._begin_again()
        self.run_started, self._trajectory = datetime.now(timezone.utc), 1

    def discard_iteration(self):
        """An earlier iteration of the loop is cleared with what is downstream, so this one will begin again."""
        self._begin_again()
        self._trajectory += 1

    def _begin_again(self):
        self._call_back_if_finished()
        self.try_number, self.max_tries, self._reschedules = 0, self._retries, 0
        self._is_rescheduled, self._is_archived = False, AIRFLOW >= (3, 4)
        self.store.delete_airflows_own()

    def clear(self, *, keep_task_state=False):
        """Airflow's Clear, of a task that is finished or deferred."""
        self._call_back_if_finished()
        self.max_tries, self._is_archived = self.try_number + self._retries, AIRFLOW >= (3, 4)
        if AIRFLOW >= (3, 4) and not keep_task_state:
            self.store.delete_airflows_own()

    def reschedule(self):
        """A retry policy has the try that failed run again, under the same number."""
        self._is_rescheduled = True

    def _call_back_if_finished(self):
        """Not as soon as a try is over, as a test may retry it: even a success can fail to be recorded."""
        last = self.this_try
        if last.is_over and not last.died and (not last.error or last.is_final or self.try_number > self.max_tries):
            self._call_back("on_failure_callback" if last.error else "on_success_callback", self._context())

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
        clock.pass_between_tries()
        if self._state == "restarting" and AIRFLOW >= (3, 4):
            self.max_tries = self.try_number + self._retries
        self.try_number += not self._is_rescheduled
        self._reschedules = self._reschedules + 1 if self._is_rescheduled else 0
        self._is_rescheduled = self._is_archived = False
        self.this_try, self.is_dead, self._state = Try(), False, "running"
        return self.work(method, **arguments)

    def load(self, classpath, trigger, xcoms):
        """Be deferred, as another release left the task."""
        self.this_try, self.is_dead, self._state = Try(xcoms=xcoms, triggers=[trigger]), False, "deferred"
        self._classpath, self._method, self._is_archived = classpath, "resume", False
        self._id_of_deferred_try = self._try_id

    def finish(self):
        while not self.this_try.is_over:
            self.step()
        return self.this_try

    def step(self, stop_when=None):
        """Run the trigger, then the next leg. The triggerer is shut down once `stop_when()` holds."""
        with self._airflow():
            event = clock.run(triggerer.first_event(self.trigger(), stop_when))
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
            self._method, self._id_of_deferred_try = deferral.method_name, self._try_id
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
            return _stored(clock.run(triggerer.first_event(self.trigger(), None)))

    def kill_trigger(self, state, *later, **when):
        """Airflow takes the trigger away, and the task is in `state` by then. An exception is no answer."""
        self._state, self._later_states = state, list(later)
        self._is_archived |= state is None and AIRFLOW >= (3, 4) and not self.iteration
        with self._airflow():
            clock.run(triggerer.stop(self.trigger(), is_moved=False, **when))

    def wake_stalled_trigger(self, old_trigger, state):
        """A triggerer that stalled during an earlier try hears that this trigger of that try is gone."""
        self._state, self._is_archived = state, AIRFLOW >= (3, 4)
        with self._airflow():
            clock.run(triggerer.stop(old_trigger, is_moved=False))

    def move_trigger(self):
        """Another triggerer has taken the trigger over, and the first now hears of it."""
        with self._airflow():
            clock.run(triggerer.stop(self.trigger(), is_moved=True))

    def call_failure_callbacks(self):
        """As the DAG processor does for a task whose worker is gone."""
        context = self._context()
        if AIRFLOW >= (3, 0):
            del context["ti"].start_date
        self._call_back("on_failure_callback", context)

    def _call_back(self, name, context):
        callbacks = getattr(self._operator, name) or []
        with self._airflow():
            for callback in callbacks if isinstance(callbacks, list) else [callbacks]:
                callback(context)

    def mark(self, state):
        """The task's state changes in Airflow's database, and neither worker nor triggerer has heard yet."""
        self._state = state
        if state == "restarting" and AIRFLOW >= (3, 4):
            self.store.delete_airflows_own()

    def signal_worker(self, state):
        """From an emulator hook: the worker gets SIGTERM, and the task is in `state` by then."""
        self.mark(state)
        self._operator.on_kill()

    def trigger(self):
        """The deferred try's trigger, as a triggerer builds it."""
        trigger = pkgutil.resolve_name(self._classpath)(**self.this_try.triggers[-1])
        ti = SimpleNamespace(**self._identity, try_number=self.try_number, id=self._id_of_deferred_try)
        setattr(trigger, "_task_instance" if AIRFLOW >= (3, 3) else "task_instance", ti)
        return self._logging(trigger)

    @property
    def _try_id(self):
        return f"{self.iteration}-{self._trajectory}-{self.try_number}"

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
            if self.store.fails(key):
                raise ConnectionError("Airflow did not take the XCom.")
            # No try reads those for the pages, so a death there is as one at the next write.
            if self.is_dead or key not in ("dataflow_jobs", "dataflow_report"):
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
        dag_run = SimpleNamespace(
            start_date=self.run_started, team_name=self.team, logical_date=self.logical_date, run_type=self.run_type
        )
        if self.iteration:
            assert HAS_LOOPS
            place = {"region_id": f"region-{self._trajectory}", "region_index": self.iteration}
            crumb = {"task_id": ti.task_id, **place}
            vars(ti).update(
                place,
                id=self._try_id,
                loop=SimpleNamespace(index=self.iteration, trajectory=self._trajectory),
                get_task_breadcrumbs=lambda *_: [crumb | {"state": self._state}] * (self._state in _ENDED),
            )
        context = {"ti": ti, "dag_run": dag_run}
        context |= {"task_reschedule_count": self._reschedules} if AIRFLOW >= (3, 0) else {}
        return context | {"task_state_store": self.store} if HAS_STATE_STORE else context

    @contextmanager
    def _airflow(self):
        """Stands in for what Airflow would ask its API server or its database."""

        def get_xcom(key, ti_key):
            if self._is_archived and current_context() is None:
                raise refusal(403)
            return self.this_try.xcoms.get(key)

        xcoms = mock.patch.object(XCom, "get_value", get_xcom)
        with variables_in(self.variables, self.store), self._telling_the_state(), xcoms, has_supervisor():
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
            told = self.later_iteration or state()
            return {self._identity["run_id"]: {task_id if index < 0 else f"{task_id}_{index}": told}}

        if AIRFLOW < (3, 0):
            return mock.patch("sqlalchemy.orm.Session.query", return_value=SimpleNamespace(filter_by=rows))
        return mock.patch("airflow.sdk.execution_time.task_runner.RuntimeTaskInstance.get_task_states", task_states)


@dataclass
class Rendered:
    make: Any


_armed = WeakKeyDictionary()


class Killer:
    """Ends a try at a chosen request.

    From then on nothing that the try does takes effect: its writes raise, and Dataflow refuses its calls
    in a way that ends any wait. To everyone else, that is a dead worker.
    """

    def __init__(self, dataflow, task):
        self._dataflow, self._task = dataflow, task
        self._calls, self._left = "*", None
        # One hook for all the killers of a test, as each hook costs every request a thread.
        if dataflow not in _armed:
            armed = _armed[dataflow] = []
            dataflow.before("*", lambda request: [killer._count(request) for killer in armed.copy()], times=None)

    @contextmanager
    def at(self, calls="*", *, skip=0, carry_out):
        """With `carry_out`, the last request takes effect, and only its answer is lost."""
        self._calls, self._left, self._carry_out = calls, skip, carry_out
        _armed[self._dataflow].append(self)
        try:
            yield
        finally:
            _armed[self._dataflow].remove(self)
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


def _stored(value):
    return json.loads(json.dumps(value))
