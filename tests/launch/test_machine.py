"""Crashes, retries, clears and faults in any order, judged by the emulator's own record.

Jobs are told apart by a parameter that the test gives them, never by the provider's labels.
"""

import itertools
import os
import tempfile
from contextlib import ExitStack
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from dataflow_provider.core.errors import DataflowError
from dataflow_provider.emulator import Emulator, Script, Stop
from dataflow_provider.operators import DataflowLaunchFlexTemplateOperator
from tests.support import clock
from tests.support.drive import Killer, Rendered, Task

TEMPLATE = "gs://shop/sales.json"
NEXT_STATE = {"QUEUED": "PENDING", "PENDING": "RUNNING", "RUNNING": "DONE", "CANCELLING": "CANCELLED"}
FAULTS = [{"status": 429}, {"status": 503}, {"status": 503, "carry_out": True}, {"reset": True, "carry_out": True}]


class OneJob(RuleBasedStateMachine):
    """A rule that does not apply does nothing, so that what Hypothesis draws never depends on timing."""

    def __init__(self, unkind):
        super().__init__()
        self.resources, self.unkind = ExitStack(), unkind
        self.resources.enter_context(clock.movable())
        root = self.resources.enter_context(tempfile.TemporaryDirectory())
        self.dataflow = self.resources.enter_context(Emulator(root, unkind=unkind, launches_per_minute=None))
        connection = {"AIRFLOW_CONN_DATAFLOW_DEFAULT": self.dataflow.connection()}
        self.resources.enter_context(mock.patch.dict(os.environ, connection))
        # A series is the tries between two clears.
        self.series = 0
        self.current = None

    def teardown(self):
        self.resources.close()

    @initialize(
        name_changes=st.booleans(),
        hides_queued=st.booleans(),
        wait=st.booleans(),
        streaming=st.booleans(),
    )
    def begin(self, name_changes, hides_queued, wait, streaming):
        self.name_changes, self.streaming = name_changes, streaming
        self.dataflow.settings.list_queued_jobs = not (hides_queued or self.unkind)
        self.dataflow.add_template(TEMPLATE, Script.holds("QUEUED", streaming=streaming, cancel=Stop.never()))
        renderings = itertools.count()
        self.task = Task(
            DataflowLaunchFlexTemplateOperator,
            template_spec_path=TEMPLATE,
            job_name=Rendered(lambda: f"sales-{next(renderings)}" if name_changes else "sales"),
            parameters=Rendered(lambda: {"series": str(self.series)}),
            wait=wait,
            poll_interval=0.001,
            retries=3,
        )
        self.killer = Killer(self.dataflow, self.task)

    @property
    def jobs(self):
        return [job for job in self.dataflow.jobs if job.template and not job.over_quota]

    @property
    def has_active_job(self):
        return any(job.active for job in self.jobs)

    # Airflow

    @rule()
    def carry_on(self):
        """The try's next leg or, once it is over, a retry: even a success can fail to be recorded."""
        if self.current is None or self.current.is_over:
            self.current = self.task.start()
        else:
            clock.advance(10)
            enough = len(self.dataflow.requests) + 3
            self.task.step(stop_when=lambda: len(self.dataflow.requests) >= enough)

    @rule(call=st.sampled_from(["launch", "*"]), skip=st.integers(0, 4), carry_out=st.booleans())
    def die_at_a_request(self, call, skip, carry_out):
        with self.killer.at(call, skip=skip if call == "*" else 0, carry_out=carry_out):
            self.carry_on()
        if self.task.is_dead:
            self.current = None

    @rule(writes=st.integers(0, 4))
    def die_at_a_write(self, writes):
        self.task.writes_left = writes
        self.carry_on()
        self.task.writes_left = None

    @rule(call=st.sampled_from(["launch", "launch", "get", "list", "stop"]), fault=st.sampled_from(FAULTS))
    def meet_a_fault(self, call, fault):
        self.dataflow.fail(call, **fault)
        self.carry_on()
        self.dataflow.clear_faults()

    @rule()
    def meet_the_quota(self):
        self.dataflow.settings.max_active_jobs = 0
        self.carry_on()
        self.dataflow.settings.max_active_jobs = None

    @rule(whole_run=st.booleans(), at_once=st.booleans())
    def start_over(self, whole_run, at_once):
        # Where the guarantee ends: a run's first launch finds a deleted run's job only by its name and labels.
        if whole_run and not ((self.name_changes or self.unkind) and self.has_active_job):
            self.task.make_run_again()
        elif self.task.try_number:
            self.task.clear()
        self.series += 1
        self.current = None
        if at_once:
            self.carry_on()

    @rule()
    def lose_the_note(self):
        # Where the guarantee ends: nothing leads to a job with no labels, or in no list, whose name is not known.
        is_hidden = not self.dataflow.settings.list_queued_jobs and any(
            job.state == "JOB_STATE_QUEUED" for job in self.jobs
        )
        if not (self.name_changes and (is_hidden or self.unkind)):
            self.task.store.clear()

    # Dataflow

    @rule(steps=st.integers(1, 3), fails=st.sampled_from([False, False, True]))
    def move_jobs(self, steps, fails):
        for job in self.dataflow.jobs:
            for _ in range(steps):
                state = NEXT_STATE.get(job.state.removeprefix("JOB_STATE_"))
                if state and not (job.streaming and state == "DONE"):
                    job.set_state(state)
            if fails and job.active:
                job.fail("Out of memory")
        self.carry_on()

    @rule()
    def let_a_stranger_take_the_name(self):
        if not any(job.active and job.name == "sales" for job in self.dataflow.jobs):
            self.dataflow.add_job("sales", parameters={"series": "another's"})
            self.carry_on()

    # The rule

    @invariant()
    def jobs_never_overlap(self):
        for earlier, later in itertools.pairwise(self.jobs):
            assert not earlier.active and earlier.history[-1].time <= later.created

    @invariant()
    def no_job_follows_a_success_in_its_series(self):
        for earlier, later in itertools.combinations(self.jobs, 2):
            assert earlier.state != "JOB_STATE_DONE" or earlier.parameters != later.parameters

    @invariant()
    def a_success_reports_a_job_of_this_series(self):
        if self.current and self.current.result:
            job = self.dataflow.job(self.current.result["jobId"])
            if job.over_quota and not self.task.arguments["wait"]:
                return
            assert job.parameters == {"series": str(self.series)}
            assert job.state == "JOB_STATE_DONE" or self.streaming or not self.task.arguments["wait"]

    @invariant()
    def a_try_fails_only_for_a_reason_of_ours(self):
        if self.current and self.current.error and not self.current.died:
            assert isinstance(self.current.error, DataflowError) or self.current.is_final

    @invariant()
    def only_batch_jobs_from_before_a_clear_are_stopped(self):
        for request in self.dataflow.calls("stop"):
            job = self.dataflow.job(request.job_id)
            assert job in self.jobs and not job.streaming
            assert int(job.parameters["series"]) < self.series


@pytest.mark.slow
@pytest.mark.parametrize("unkind", [False, True], ids=["kind", "unkind"])
def test_one_job_whatever_happens(unkind):
    run_state_machine_as_test(
        lambda: OneJob(unkind),
        settings=settings(
            derandomize=True,
            max_examples=45,
            stateful_step_count=18,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
