"""One launch task on the shared Airflow, with an emulator to itself, so that many can run at once."""

import json
import tempfile
import uuid
from contextlib import contextmanager

from dataflow_provider.demo.rest import DagRun
from dataflow_provider.emulator import Emulator


@contextmanager
def open_launch(stack, kind=None, **settings):
    with tempfile.TemporaryDirectory() as folder, Emulator(folder, **settings) as dataflow:
        launch = (kind or Launch)(stack, dataflow)
        try:
            yield launch
        except (AssertionError, RuntimeError, ValueError) as error:
            raise AssertionError(f"{error}\n\n{launch.describe()}") from error


class Launch:
    def __init__(self, stack, dataflow):
        self.stack = stack
        self.dataflow = dataflow
        # The DAG takes the run's id as its connection's.
        self.id = uuid.uuid4().hex
        stack.api.add_connection(self.id, **json.loads(dataflow.connection()))

    def start(self, *scripts, dag_id="launch", iteration=0, **conf):
        if scripts:
            self.dataflow.add_template("gs://shop/sales.json", *scripts)
        self.run = DagRun(self.stack.api, dag_id, self.id)
        self.task = self.run.task("launch", iteration=iteration)
        conf = {"wait": True, "deferrable": True, "timeout": 3600, "clock_name": False, **conf}
        self.stack.trigger(dag_id, conf, self.id)

    def until(self, condition, what):
        return self.stack.wait_for(condition, what, timeout=90, every=1)

    def job(self, index=0):
        self.until(lambda: len(self.dataflow.jobs) > index, f"job number {index + 1}")
        return self.dataflow.jobs[index]

    def watched_job(self, index=0, *, deferrable=True):
        """The job, once the task's trigger or worker is polling it."""
        job = self.job(index)
        self.until_state("deferred" if deferrable else "running")
        self.until_polled(job)
        return job

    def polls(self, job):
        return len(self.dataflow.calls("get", job))

    def until_polled(self, job, times=2):
        wanted = self.polls(job) + times
        self.until(lambda: self.polls(job) >= wanted, f"{times} more polls")

    def until_state(self, state):
        self.until(lambda: self.task.state() == state, f"the task to be {state}")

    def until_logged(self, text):
        self.until(lambda: text in self.log(), f"{text!r} in the task's log")

    def end_state(self):
        self.until(self.run.has_ended, "the run to end")
        return self.task.state()

    def log(self):
        """From the files, which outlive a deleted run, and cost the API server nothing."""
        files = sorted(self.stack.home.glob(f"logs/*/run_id={self.id}/task_id=launch/**/*.log"))
        return "\n".join(file.read_text() for file in files)

    def retries_spent(self):
        """Less those that Airflow takes by mistake, when a deferral ends before its worker has reported."""
        mistakes = [entry for entry in self.run.audit_log() if "finished with state success" in entry]
        return self.task.details()["try_number"] - 1 - len(mistakes)

    def states(self):
        return [job.state.removeprefix("JOB_STATE_") for job in self.dataflow.jobs]

    def stops(self):
        """The id of every job that Dataflow was asked to stop."""
        return {request.job_id for request in self.dataflow.calls("stop")}

    def describe(self):
        if not hasattr(self, "task"):
            return "No run was started."
        return "\n".join([f"Task: {self.task.state()}. Jobs: {self.states()}", *self.run.audit_log(), self.log()])
