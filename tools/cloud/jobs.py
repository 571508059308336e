"""Run the two jobs through the hook, and observe what the guesses are about."""

import re
import time
from contextlib import contextmanager, suppress
from dataclasses import replace

from dataflow_provider.api import messages
from dataflow_provider.api.calls import Call, place_path
from dataflow_provider.api.client import run_blocking
from dataflow_provider.core import errors, importances, states
from dataflow_provider.core.job import Job
from dataflow_provider.core.labels import LAUNCH_LABEL
from dataflow_provider.core.times import now
from dataflow_provider.launch.request import LaunchRequest
from dataflow_provider.launch.sources import ClassicTemplate
from tools.cloud import guesses

PIPELINE = """\
pipeline:
  type: chain
  transforms:
    - {type: Create, config: {elements: [1, 2, 3]}}
    - {type: LogForTesting}
"""
LABELS = {"provider-check": "yes"}
LONGEST_JOB_SECONDS = 1800
LONGEST_STOP_SECONDS = 1200
_NO_JOB_WAS_MADE = (
    *(errors.RejectedError, errors.NotFoundError, errors.NameTakenError, errors.PermissionDeniedError),
    *(errors.QuotaError, errors.UnreachableError, errors.CredentialsError, errors.InvalidInputError),
)


class Trial:
    def __init__(self, hook, name, folder, poll):
        self.hook, self.name, self.folder, self.poll = hook, name, folder, poll
        self.place, self.client = hook.place, hook.client
        self.began = now()
        self.seen = {}
        self.failures = []
        # Every job that a launch has answered with, by id.
        self.jobs = {}
        # The names of the launches that may have made a job, though no answer said so.
        self.unanswered = []
        self.settings = {"tempLocation": f"{folder}/temp", "maxWorkers": 1}
        self.word_count = LaunchRequest(
            ClassicTemplate(f"gs://dataflow-templates-{self.place.region}/latest/Word_Count"),
            f"{name}-classic",
            {"inputFile": "gs://dataflow-samples/shakespeare/kinglear.txt", "output": f"{folder}/counts"},
            self.settings,
        )

    def rows(self):
        return guesses.rows(self.seen)

    def run(self):
        request = self.word_count
        missing = replace(
            request, source=ClassicTemplate(f"{self.folder}/no-such-template"), job_name=f"{self.name}-missing"
        )
        self.observe(
            "Validate-only launch", self.launch, request.named(f"{self.name}-validated", {}), validate_only=True
        )
        self.observe("Missing template", self.launch, missing)
        self.observe(
            "Update with no such job", self.launch, replace(request, job_name=f"{self.name}-update", update=True)
        )

        shared = {"environment": self.settings, "labels": LABELS, "poll_interval": self.poll}
        classic = self.start(
            self.hook.launch_classic_template,
            request.source.path,
            job_name=request.job_name,
            parameters=request.parameters,
            **shared,
        )
        self.observe("Launch under a held name", self.launch, request)
        self.observe("Validate-only under a held name", self.launch, request, validate_only=True)
        flex = self.start(self.hook.launch_yaml, yaml=PIPELINE, job_name=f"{self.name}-flex", **shared)
        self.observe("Queued job in lists", self.while_queued, flex, self.is_listed)
        self.observe("Drain while QUEUED", self.while_queued, flex, self.drain)
        self.observe("Dataflow's clock", self.clock)

        for kind, job in ("classic", classic), ("Flex", flex):
            try:
                self.hook.wait_for_job(job.id, poll_interval=self.poll, timeout=LONGEST_JOB_SECONDS)
                print(f"Job {job} is DONE.", flush=True)
            except errors.JobError as error:
                # A job that has failed still shows most of the rest.
                self.failures.append(str(error))
            self.observe(f"Labels, {kind}", self.labels, job)
        self.observe("Parameters in the DESCRIPTION view", self.description, classic)
        self.observe("A list's name filter", self.name_filter, classic)
        self.observe("A list's order, with no filter", self.order, classic, flex)
        self.observe("Empty pages in lists", self.empty_pages)
        self.observe("Messages with no minimum importance", self.default_importance, classic)
        self.observe("pageSize of messages", self.page_size, classic)
        self.observe("Start-up message", self.start_up_message, classic, flex)
        self.observe("Launcher's log lines", self.launcher_lines, flex)

    def start(self, launch, *arguments, job_name, **named):
        with self.sending(job_name):
            job_id = launch(*arguments, job_name=job_name, **named)["jobId"]
            job = self.jobs[job_id] = Job.at(self.place, job_id).model_copy(update={"name": job_name})
        print(f"Launched job {job}: {job.url}", flush=True)
        return job

    @contextmanager
    def sending(self, job_name):
        self.unanswered.append(job_name)
        try:
            yield
        except _NO_JOB_WAS_MADE:
            self.unanswered.remove(job_name)
            raise
        self.unanswered.remove(job_name)

    def observe(self, topic, look, *arguments, **named):
        try:
            self.seen[topic] = look(*arguments, **named)
        except errors.ApiError as error:
            print(f"{topic} could not be seen. {error}", flush=True)

    def stop_every_job(self):
        """Returns what is to be said about the jobs that may still run, or ""."""
        print(
            f"Cancelling any job named {self.name}-... that is still active. Ctrl-C does not stop this. "
            f"It can take {LONGEST_STOP_SECONDS // 60} minutes for each job, if Dataflow does not answer.",
            flush=True,
        )
        left = []
        try:
            # The job of a launch that got no answer may not be listed at once.
            for wait in (0, 6 * self.poll, 12 * self.poll) if self.unanswered else (0,):
                time.sleep(wait)
                listed = run_blocking(self.client.list_jobs(self.place, "ACTIVE"))
                self.jobs |= {job.id: job for job in listed if job.name.startswith(self.name)}
        except errors.DataflowError as error:
            left.append(f"Look in the console for jobs named {self.name}-..., as they could not be listed. {error}")
        for name in sorted({*self.unanswered} - {job.name for job in self.jobs.values()}):
            left.append(f"The launch of {name} got no answer, and no list shows its job. Look for it in the console.")
        for until_ended in False, True:
            for job in self.jobs.values():
                try:
                    limits = {"poll_interval": self.poll, "timeout": LONGEST_STOP_SECONDS if until_ended else 30}
                    self.hook.stop_job(job.id, requested_state=states.CANCELLED, wait=until_ended, **limits)
                except errors.DataflowError as error:
                    left += [f"Job {job} may still be running: {job.url} {error}"] * until_ended
        return "\n".join(left)

    # Each of these returns what it saw, in the words of the guess if it agrees, or None if there was nothing to see.

    def launch(self, request, *, validate_only=False):
        try:
            with self.sending(request.job_name):
                answer = self.send(request.call(self.place, validate_only=validate_only))
        except errors.ApiError as error:
            return _refusal(error)
        if not (job_id := answer.get("job", {}).get("id")):
            return "accepted, with no job"
        if job_id in self.jobs:
            return "answered with the job that holds it"
        self.jobs[job_id] = Job.from_api(answer["job"], self.place)
        with suppress(errors.ApiError):
            # It is asked again at the end, as a job that is starting can refuse.
            run_blocking(self.client.request_state(self.jobs[job_id], states.CANCELLED))
        return "made a job"

    def while_queued(self, job, look):
        def is_queued():
            return run_blocking(self.client.get_job(job)).current_state == states.QUEUED

        found = look(job) if is_queued() else None
        return found if is_queued() else None

    def is_listed(self, job):
        return (
            "listed"
            if job.id in [each.id for each in run_blocking(self.client.list_jobs(self.place, "ACTIVE"))]
            else "left out"
        )

    def drain(self, job):
        try:
            run_blocking(self.client.request_state(job, states.DRAINED))
        except errors.ApiError as error:
            return _refusal(error)
        return "accepted"

    def clock(self):
        ahead = (self.client.clock.now() - now()).total_seconds()
        return "within a minute of this machine's" if abs(ahead) < 60 else f"{ahead:+.0f} s from this machine's"

    def labels(self, job):
        shown = self.hook.get_job(job.id)["labels"]
        missing = sorted({LAUNCH_LABEL, *LABELS} - shown.keys())
        return f"lacks {', '.join(missing)}" if missing else "all come back"

    def description(self, job):
        options = run_blocking(self.client.describe_job(job)).options
        return "shown" if self.word_count.parameters.items() <= options.items() else "not shown"

    def name_filter(self, job):
        def finds(name):
            return job.id in self.listed_ids(name=name)

        return "finds nothing" if not finds(job.name) else "also a prefix" if finds(self.name) else "exact"

    def order(self, older, newer):
        ids = [job_id for job_id in self.listed_ids() if job_id in (older.id, newer.id)]
        return None if len(ids) < 2 else "newest first" if ids[0] == newer.id else "another order"

    def empty_pages(self):
        *others, _ = pages = self.pages("jobs", pageSize=1)
        return None if len(pages) < 2 else "none" if all(page.get("jobs") for page in others) else "some"

    def default_importance(self, job):
        default, debug = (self.messages(job, **query) for query in ({}, {"minimumImportance": importances.DEBUG}))
        if not any(each.get("messageImportance") == importances.DEBUG for each in debug):
            return None
        return (
            "all, from DEBUG up"
            if any(each.get("messageImportance") == importances.DEBUG for each in default)
            else "none of DEBUG"
        )

    def page_size(self, job):
        if len(self.messages(job)) <= 2:
            return None
        sizes = [len(page.get("jobMessages", [])) for page in self.pages(f"jobs/{job.id}/messages", pageSize=2)]
        return "honoured" if max(sizes) == 2 else f"{max(sizes)} for 2"

    def start_up_message(self, *jobs):
        texts = (
            each.get("messageText", "")
            for job in jobs
            for each in self.messages(job, minimumImportance=importances.DEBUG)
        )
        return "reported" if any(messages.WORKING in text for text in texts) else "not reported"

    def launcher_lines(self, job):
        token = ""
        for _ in range(10):
            page = run_blocking(
                self.client.log_page(job, errors_only=False, log="launcher", token=token, since=self.since)
            )
            if kinds := {key for entry in page.get("entries", []) for key in entry if key.endswith("Payload")}:
                return " and ".join(sorted(kinds))
            if not (token := page.get("nextPageToken", "")):
                break
        return None

    # Dataflow's own answers, which the client would tidy up.

    @property
    def since(self):
        return self.client.clock.from_ours(self.began).replace(second=0, microsecond=0)

    def listed_ids(self, **query):
        return [job["id"] for page in self.pages("jobs", pageSize=100, **query) for job in page.get("jobs", [])]

    def messages(self, job, **query):
        return [each for page in self.pages(f"jobs/{job.id}/messages", **query) for each in page.get("jobMessages", [])]

    def pages(self, path, **query):
        """The first few."""
        call = Call(f"read {path}", self.place, "dataflow.jobs.list", "GET", f"{place_path(self.place)}/{path}", query)
        pages = [self.send(call)]
        while len(pages) < 6 and (token := pages[-1].get("nextPageToken")):
            pages.append(self.send(call.with_page(token)))
        return pages

    def send(self, call):
        # A launch is never repeated.
        return run_blocking(self.client.transport.send(call, attempts=4 if call.method == "GET" else 1, timeout=None))


def _refusal(error):
    """An outage or a missing role says nothing about the guess."""
    status = re.search(r"(?<=the answer was )4\d\d", str(error))
    if isinstance(error, (errors.TransientError, errors.PermissionDeniedError)) or not status:
        raise error
    return f"refused with {status[0]}"
