"""One case of the matrix: a task in one phase, with a DAG and an emulator to itself, and the checks of the record."""

import json
import time
from contextlib import contextmanager
from itertools import combinations

from dataflow_provider.demo import airflow2
from dataflow_provider.demo.rest import DagRun
from dataflow_provider.emulator import Script, Stop
from tests.stack.launches import Launch, open_launch
from tests.support.webhook import webhook

# `blocking` is a running job whose task holds its worker. `draining` is a deploy, and the others are waiting launches.
PHASES = ("waiting_for_room", "queued", "running", "blocking", "draining")
# Long enough for a task or a trigger that Airflow has ended to do something that it should not.
LINGER_SECONDS = 4


@contextmanager
def open_case(stack, phase, *, unkind):
    with open_launch(stack, Case, unkind=unkind) as case, webhook() as (url, alerts):
        case.phase, case.alerts, case.work_file = phase, alerts, case.dataflow.root / "work.json"
        case.conf = {"webhook": url, "work": str(case.work_file)}
        yield case


class Case(Launch):
    @property
    def is_deploy(self):
        return self.phase == "draining"

    # Getting there

    def begin(self, items="a", **options):
        """Start the run, and return once the task of each piece of work is in the case's phase."""
        dataflow = self.dataflow
        self.stranger = dataflow.add_job("sales-of-another-team")
        self.old_jobs = [
            dataflow.add_job(f"orders-{item}", script=Script.holds("RUNNING", streaming=True, drain=Stop.never()))
            for item in (items if self.is_deploy else "")
        ]
        self._in_the_way = [dataflow.add_job("in-the-way")] if self.phase == "waiting_for_room" else []
        dataflow.settings.max_active_jobs = 2 if self._in_the_way else None
        self._set_script(Script.holds("QUEUED" if self.phase == "queued" else "RUNNING", streaming=self.is_deploy))
        self.set_work(items)
        self._options = {"is_deploy": self.is_deploy, "deferrable": self.phase != "blocking"}
        # The action is to find a launch that waits for room in its pause, and not on a worker.
        self._options["poll_interval"] = 10 if self.phase == "waiting_for_room" else 1
        self.write_dag(**options)
        self.run = DagRun(self.stack.api, self.id, self.id)
        indexes = range(len(items)) if options.get("shape") == "mapped" else [-1]
        iteration = {"loop": 1, "second_of_loop": 2}.get(options.get("shape"), 0)
        self.task = self.run.task("launch", indexes[0], iteration=iteration)
        self.stack.trigger(self.id, self.conf, self.id)

        self.until(lambda: self._count_in_phase() >= len(items), f"the phase {self.phase}")
        wanted = "running" if self.phase == "blocking" else "deferred"
        for index in indexes:
            task = self.run.task("launch", index, iteration=iteration)
            self.until(lambda task=task: task.state() == wanted, f"the task to be {wanted}")
        self.first_jobs = self.jobs()
        for job in self.first_jobs + self.old_jobs:
            self.until_polled(job, times=3)

    def _count_in_phase(self):
        if self.phase == "waiting_for_room":
            sent = [call.body for call in self.dataflow.calls("launch") if not call.body.get("validateOnly")]
            return len({body["launchParameter"]["parameters"]["item"] for body in sent})
        return sum(job.state == "JOB_STATE_DRAINING" for job in self.old_jobs) + len(self.jobs())

    def _set_script(self, script):
        for version in (1, 2):
            self.dataflow.add_template(f"gs://shop/{version}.json", script)

    def set_work(self, items):
        stem = "orders" if self.is_deploy else "sales"
        work = [{"job_name": f"{stem}-{item}", "parameters": {"item": item}} for item in items]
        self.work_file.write_text(json.dumps(work))

    def write_dag(self, **changes):
        self._options |= changes
        draft = self.stack.dags_folder / f"{self.id}.draft"
        draft.write_text(f"# An Airflow DAG\nfrom acted_on import build\ndag = build({self.id!r}, **{self._options})\n")
        draft.replace(draft.with_suffix(".py"))

    def change_dag(self, **changes):
        """Change the DAG's file, and return once Airflow has read it."""

        def parsed_at():
            return self.stack.api.call("GET", f"/dags/{self.id}")["last_parsed_time"]

        before = parsed_at()
        self.write_dag(**changes)
        self.until(lambda: parsed_at() != before, "the changed file to be parsed")

    def hide_from_the_scheduler(self):
        """Pause the DAG, and let the scheduler finish its loop. On SQLite, it crashes if a run goes in mid-loop."""

        def heartbeat():
            path = airflow2.HEALTH if airflow2.IS_INSTALLED else "/monitor/health"
            return self.stack.api.call("GET", path)["scheduler"]["latest_scheduler_heartbeat"]

        self.stack.api.set_paused(self.id, True)
        before = heartbeat()
        self.until(lambda: heartbeat() != before, "the scheduler's next loop")

    def release(self):
        """End the phase: there is room, a queued job runs, and a drain finishes."""
        self._set_script(Script.holds("RUNNING", streaming=self.is_deploy))
        self.dataflow.settings.max_active_jobs = None
        # The queue would take five minutes to notice that the quota alone has been raised.
        for job in (job for job in self._in_the_way if job.active):
            job.set_state("DONE")
        for job in self.dataflow.jobs:
            if state := {"JOB_STATE_QUEUED": "RUNNING", "JOB_STATE_DRAINING": "DRAINED"}.get(job.state):
                job.set_state(state)

    # What must follow

    def assert_carries_on(self):
        """The task finishes with the job that it had."""
        self.release()
        self._assert_succeeds("a", spared=[])
        assert not self.first_jobs or self.jobs() == self.first_jobs

    def assert_starts_again(self, item="a"):
        """The jobs from before are cancelled, and the work is done once."""
        self.release()
        self._assert_succeeds(item, spared=self.first_jobs)

    def assert_goes_round_twice(self):
        """Each iteration succeeds with a job of its own, though the second's first job fails."""

        def has_ended():
            for number, job in enumerate(self.jobs()):
                if job.state == "JOB_STATE_RUNNING" and not self.is_deploy:
                    job.fail("Out of memory") if number == 1 else job.set_state("DONE")
            return self.run.has_ended()

        self.release()
        self.until(has_ended, "the run to end")
        jobs, results = self.jobs(), [self.run.task("launch", iteration=each).xcom()["jobId"] for each in (1, 2)]
        expected = ["DRAINED", "RUNNING"] if self.is_deploy else ["DONE", "FAILED", "DONE"]
        assert [job.state.removeprefix("JOB_STATE_") for job in jobs] == expected
        assert (self.run.state(), results) == ("success", [jobs[0].id, jobs[-1].id])

    def assert_ends(self, *, is_alerted=False, deploy_says="Nothing serves orders-a"):
        """No job is left, and none is launched. A deploy says that nothing serves."""
        self.release()
        time.sleep(LINGER_SECONDS)
        self.until(lambda: not any(job.active for job in self.jobs()), "the job to be cancelled")
        # A worker that has not heard of the end yet can still launch, and must then cancel.
        assert self.phase == "waiting_for_room" or self.jobs() == self.first_jobs
        self._assert_record(cancelled=self.jobs())
        if self.is_deploy:
            self.until_logged(deploy_says)
        if self.is_deploy and is_alerted:
            assert "Nothing serves orders-a" in self.until(lambda: self.alerts, "the alert")[0]

    def assert_is_left(self):
        """The job runs on, and no other is launched."""
        self.release()
        time.sleep(LINGER_SECONDS)
        assert self.jobs() == self.first_jobs
        self._assert_record(cancelled=[])
        if self.first_jobs or self.is_deploy:
            self.until_logged("Nothing serves orders-a" if self.is_deploy else "left the job alone")

    def _assert_succeeds(self, item, *, spared):
        """`spared` are jobs that are not let to finish, as nothing wants them."""

        def has_ended():
            for job in self.jobs():
                if job.state == "JOB_STATE_RUNNING" and job not in spared and not self.is_deploy:
                    job.set_state("DONE")
            return self.run.has_ended()

        self.until(has_ended, "the run to end")
        self.until(lambda: not any(job.active for job in spared), "the jobs from before to be cancelled")
        [job] = [job for job in self.jobs() if job not in spared]
        outcome = (self.task.state(), self.task.xcom()["jobId"], job.parameters["item"])
        assert outcome == ("success", job.id, item), outcome
        self._assert_record(cancelled=spared)

    def _assert_record(self, *, cancelled):
        assert [job for job in self.jobs() if job.state == "JOB_STATE_CANCELLED"] == cancelled
        assert self.stops() <= {job.id for job in cancelled + self.old_jobs}
        assert all(job.state == "JOB_STATE_DRAINED" for job in self.old_jobs)
        assert self.stranger.state == "JOB_STATE_RUNNING"
        for old, new in combinations(self.jobs(), 2):
            if old.parameters == new.parameters:
                assert not old.active and old.history[-1].time <= new.created, "two jobs at once"

    def jobs(self):
        """Those that the task launched, less any that only stood for a refusal."""
        return [job for job in self.dataflow.jobs if job.kind and not job.over_quota]

    def describe(self):
        jobs = [(job.name, job.state) for job in self.dataflow.jobs]
        noted = self.run.audit_log() if hasattr(self, "run") else []
        return "\n".join([f"Jobs: {jobs}", *noted, self.log()[-12_000:]])
