"""One run of a task on a worker: what an operation uses to call Dataflow, to wait and to fail.

An operation is a plain blocking function. When it has to wait and the task may defer, `Suspended` unwinds it. The task
that resumes runs the function again from its top, and each finished wait then returns its stored outcome at once. So
whatever an operation does before a wait must be safe to do again.
"""

from __future__ import annotations

import copy
import functools
import itertools
import random
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NoReturn, TypeVar

from dataflow_provider.api.client import DataflowClient, run_blocking
from dataflow_provider.api.transport import Refusals, backoff
from dataflow_provider.core import errors
from dataflow_provider.core.failure import Failure
from dataflow_provider.core.job import STARTUP_LIMIT, Job, Place
from dataflow_provider.core.masking import Mask
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import earliest, now
from dataflow_provider.runtime import compat, upstream
from dataflow_provider.runtime.arguments import ConnectionArguments, Mode, OnKill, TaskArguments
from dataflow_provider.runtime.recorder import Recorder
from dataflow_provider.runtime.stored import Poke, Progress, wait_key
from dataflow_provider.runtime.task_state import TaskState
from dataflow_provider.runtime.task_try import TaskTry
from dataflow_provider.waiting.conditions import Condition, HasRoom, JobCondition, Pause, Search
from dataflow_provider.waiting.loop import Wait, WaitLoop
from dataflow_provider.waiting.message_cursor import MessageCursor
from dataflow_provider.waiting.message_log import Log, MessageLog
from dataflow_provider.waiting.outcome import Outcome
from dataflow_provider.waiting.search import search

T = TypeVar("T")


class Suspended(BaseException):
    """The operation has to wait, and must not hold its worker meanwhile. `key` is the wait's `wait_key`, if any."""

    def __init__(self, wait: Wait, key: str = "") -> None:
        self.wait, self.key = wait, key


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TaskRun:
    """`DataflowHook.new_run` builds it. What changes during the run is in `progress`."""

    client: DataflowClient
    connection: ConnectionArguments
    endpoint: str | None
    # Its project is empty if only the credentials name one, which `find_project` then reads.
    given_place: Place
    find_project: Callable[[], Awaitable[str]]
    arguments: TaskArguments
    # Airflow's context, or None for a hook that is used outside any task.
    context: Any
    given_try: TaskTry
    state: TaskState
    progress: Progress
    log: Log
    mode: Mode
    execution_deadline: datetime | None
    # Called when the task has a new job, to put that in XCom.
    push_job: Callable[[TaskRun, Job], None] | None
    mask: Mask = field(default_factory=lambda: Mask(compat.redact))
    # Set once Airflow has ended the task. Its worker can live on for some seconds.
    killed: threading.Event = field(default_factory=threading.Event)
    # Counts the operation's uses of `call`, from its top.
    calls_made: Iterator[int] = field(default_factory=itertools.count)

    @property
    def place(self) -> Place:
        return self.given_place._replace(project_id=self.given_place.project_id or self.progress.project_id)

    @property
    def this_try(self) -> TaskTry:
        """The try, with the DAG run's start as the launch first saw it. Queueing the run again resets that."""
        return self.given_try._replace(run_started=self.progress.launch.run_started or self.given_try.run_started)

    @property
    def on_kill(self) -> OnKill:
        """What a kill does now. A Python program that still runs loses its job, even if its task does not wait."""
        on_kill, program = self.arguments.on_kill, self.progress.launch.program
        return on_kill._replace(stops_job=True) if program and not program.has_finished else on_kill

    @property
    def recorder(self) -> Recorder:
        return Recorder(
            self.context, self.this_try, self.connection, self.state, self.progress, self.client.clock, self.log
        )

    def without_timeout(self) -> TaskRun:
        (arguments := copy.copy(self.arguments)).timeout = None
        return replace(self, arguments=arguments)

    def on_worker(self) -> TaskRun:
        """This run, for a step that cannot be suspended, and that `timeout` is not about."""
        return replace(self.without_timeout(), mode=Mode.BLOCK)

    @contextmanager
    def running(self) -> Iterator[None]:
        """The block in which the operation runs."""
        progress, waits, poke = self.progress, self.progress.waits, self._last_poke()
        for secrets in self.arguments.secrets:
            self.mask.learn_launch(secrets)
            # Airflow goes by the key's name, such as `password`.
            compat.mask_secret(dict(secrets))
        if poke:
            progress.job = poke.job
            waits.missing_since, waits.calls_before_refusal = poke.missing_since, poke.calls_before_refusal
        try:
            # Now, because a deploy that resumes may not come back to the wait that has ended.
            self.finish_logging()
            if not self.place.project_id:
                progress.project_id = self.call(lambda _: self.find_project())
            yield
            if self.this_try.scope:
                # The task's own code goes on, and may yet fail.
                self.recorder.save_for_retry()
        except Suspended as suspended:
            waits.deferred_key = suspended.key
            if self.mode is Mode.RESCHEDULE:
                self._save_poke(suspended.wait)
            raise
        except errors.DataflowError as error:
            for line in error.failure.log_group() if error.failure else ():
                self.log.info("%s", line)
            if not self.killed.is_set():
                error.failure = error.failure and self.recorder.note_failure(error.failure, self.mask)
                self.recorder.save_for_retry()
            raise
        finally:
            run_blocking(self.client.transport.aclose())

    def _last_poke(self) -> Poke | None:
        """What this try saved when it was last rescheduled. A sensor in that mode keeps no `Progress`."""
        poke = self.state.load(Poke) if self.mode is Mode.RESCHEDULE else None
        return poke if poke and poke.try_label == self.given_try._replace(reschedules=0).label else None

    def _save_poke(self, wait: Wait) -> None:
        poke = Poke(
            try_label=self.given_try._replace(reschedules=0).label,
            job=wait.job or self.progress.job,
            missing_since=wait.missing_since,
            state_times=wait.state_times or (),
            calls_before_refusal=self.progress.waits.calls_before_refusal,
        )
        if (poke.job or poke.missing_since) and poke != self._last_poke():
            self.state.save(poke)

    def set_job(self, job: Job) -> None:
        """Make this the task's job, which its link opens and its alert names."""
        before, self.progress.job = self.progress.job, job
        if self.push_job and (before is None or before.id != job.id):
            self.push_job(self, job)

    def forget_job(self) -> None:
        """Leave the task without a job, so that it can get another. The waits for that job are forgotten too."""
        job, self.progress.job, waits = self.progress.job, None, self.progress.waits
        if job:
            waits.outcomes = {key: outcome for key, outcome in waits.outcomes.items() if not key.startswith(job.id)}

    def job_xcom(self, job: Job) -> Json:
        """What the JOB_KEY XCom always has: the job, and what `DataflowHook.from_xcom` needs in order to reach it."""
        chain = list(self.connection.impersonation_chain)
        reach = {"connId": self.connection.dataflow_conn_id, "impersonationChain": chain}
        return reach | {"job": job.to_json(), "hasRecord": True, "mapName": compat.map_name(self.context)}

    def mask_for(self, job: Job) -> Mask:
        """A mask that has learnt the job's parameters, if this task or another of its DAG run launched it."""
        progress, mask = self.progress, upstream.masks_of_nested_launches.get(job.id, self.mask)
        is_launched_here = progress.job and job.id == progress.job.id and job.id not in mask.traced
        if mask is not self.mask or (is_launched_here and mask.spans is not None):
            mask.known.add(job.id)
        else:
            upstream.learn_parameters_of(job, self.context, mask)
        return mask

    def warn_that_nothing_is_copied(self) -> None:
        """Say that `log_messages` has no effect. It is not refused, as `default_args` may give it to every task."""
        if self.arguments.log_messages:
            self.log.warning("log_messages copies nothing here, as this task does not wait for a job.")

    # Calling

    def call(
        self, calls: Callable[[DataflowClient], Awaitable[T]], *, retry_refusals: bool = True, was_seen: bool = False
    ) -> T:
        """Make calls that are safe to repeat. During an outage, pause and try again.

        A 403 or 404 that lasts ends the task. A task that resumes makes its earlier calls again, so only a call that
        gets as far as the refused one ends the count, and that mark never moves back.

        :param retry_refusals: Also try again after a 403 or 404, as far as `Refusals` allows.
        :param was_seen: The calls are about a job that is known to exist, so a 404 is always tried again.
        """
        waits, calls_before = self.progress.waits, next(self.calls_made)

        async def calling() -> T:
            return await calls(self.client)

        while True:
            try:
                answer = run_blocking(calling())
            except errors.TransientError as error:
                self.pause(str(error))
            except (errors.PermissionDeniedError, errors.NotFoundError) as error:
                refusals = Refusals(waits.refusals, waits.missing_since).after(error, job_was_seen=was_seen)
                if error.final or refusals.is_lasting or (refusals.in_a_row and not retry_refusals):
                    raise
                waits.refusals, waits.missing_since = refusals
                waits.calls_before_refusal = max(waits.calls_before_refusal, calls_before)
                # A sensor that is rescheduled keeps no count, and ten refusals take under a minute.
                stays = self.mode is Mode.RESCHEDULE and refusals.in_a_row
                run = replace(self, mode=Mode.BLOCK) if stays else self
                run.pause(str(error), refusals.interval(self.arguments.poll_interval))
            else:
                if calls_before >= waits.calls_before_refusal:
                    waits.refusals, waits.missing_since = Refusals()
                return answer

    def search(self, wanted: Search, *, retry_refusals: bool = True) -> tuple[Job, ...]:
        """Read through the project's jobs, once in a try. A long search is deferred."""
        outcomes, key = self.progress.waits.outcomes, wait_key("", dict(wanted))
        if key not in outcomes:
            searching = functools.partial(search, place=self.place, wanted=wanted, if_quick=self.mode is Mode.DEFER)
            if (found := self.call(searching, retry_refusals=retry_refusals, was_seen=retry_refusals)) is None:
                self.log.info("There are many jobs to read, so the triggerer reads them.")
                raise Suspended(self._new_wait(wanted, None), key)
            outcomes[key] = Outcome(status="met", jobs=tuple(found))
        if outcomes[key].status != "met":
            self.raise_unless_met(outcomes[key])
        return outcomes[key].jobs

    # Waiting

    def pause(self, why: str, length: timedelta | None = None) -> None:
        """Wait before trying something again. By default, each pause is longer than the last."""
        wait = self._wait_to_try_again(Pause(), why)
        length = length or backoff(wait.poll_interval, self.progress.waits.pauses, random.random())
        self.progress.waits.pauses += 1
        self.log.warning("%s Trying again in %.0f s.", why, length.total_seconds())
        self._sleep_through(wait.model_copy(update={"not_before": now() + length}))

    def wait_for_next_poll(self, why: str) -> None:
        """For an operation that polls by itself, as only a worker can judge what it reads."""
        wait = self._wait_to_try_again(Pause(), why)
        self.log.info("%s", why)
        self._sleep_through(wait.model_copy(update={"not_before": now() + wait.poll_interval}))

    def wait_for_room(self, condition: HasRoom, why: str) -> None:
        """Wait in the project's queue until it is worth sending a refused launch again."""
        wait = self._wait_to_try_again(condition, why)
        self.log.warning("%s The launch waits for room.", why)
        self._sleep_through(wait)

    def _wait_to_try_again(self, condition: Pause | HasRoom, why: str) -> Wait:
        wait = self._new_wait(condition, None)
        if wait.deadline and now() >= wait.deadline:
            self.time_out(Outcome(status="timed_out", job=self.progress.job, reason=why))
        return wait

    def _sleep_through(self, wait: Wait) -> None:
        if self.mode is not Mode.BLOCK:
            raise Suspended(wait)
        run_blocking(WaitLoop(self.client, wait, self.log).run())

    def wait(self, condition: Condition, job: Job | None = None, **overrides: object) -> Outcome:
        """Wait for a condition, and return the outcome. `overrides` replace fields of the `Wait`."""
        progress, key = self.progress, wait_key(job.id if job else "", dict(condition))
        is_own_job = bool(job and progress.job and job.id == progress.job.id)
        if key not in progress.waits.outcomes:
            wait = self._new_wait(condition, job).model_copy(update=overrides)
            progress.waits.outcomes[key] = self._run_wait(wait, key, is_own_job=is_own_job)
            self.finish_logging()
        outcome = progress.waits.outcomes[key]
        if outcome.job:
            self.recorder.note_end(outcome.job, self.mask)
        if is_own_job and outcome.job:
            # After an update, this is the successor, which the link then opens.
            self.set_job(outcome.job)
        return outcome

    def wait_until(self, condition: Condition, job: Job | None = None) -> Job:
        """Wait, and return the job that met the condition. Any other outcome fails the task."""
        return self.raise_unless_met(self.wait(condition, job))

    def _new_wait(self, condition: Condition, job: Job | None) -> Wait:
        place, deadline = job.place if job else self.place, self.deadline
        if deadline and self.on_kill.stops_job and self.progress.launch.pending_launch:
            # A job that this task would have to cancel may be about to show up.
            deadline += STARTUP_LIMIT
        return Wait(
            condition=condition,
            project_id=place.project_id,
            region=place.region,
            job=job,
            poll_interval=self.arguments.poll_interval,
            deadline=deadline,
            missing_since=self.progress.waits.missing_since,
        )

    def _run_wait(self, wait: Wait, key: str, *, is_own_job: bool) -> Outcome:
        is_rescheduled, importance = self.mode is Mode.RESCHEDULE, self.arguments.log_messages
        mask = self.mask
        if wait.job and (importance or not is_rescheduled):
            mask = self.mask_for(wait.job)
            wait = wait.model_copy(update={"logs_signs_of_life": not is_rescheduled, "secrets": mask.spans})
        if importance and wait.job:
            # A sensor that is rescheduled keeps no progress, so its cursor is in the task state.
            cursor = self.state.load(MessageCursor) if is_rescheduled else self.progress.waits.cursors.get(wait.job.id)
            wait = wait.model_copy(update={"log_messages": importance, "cursor": cursor})
        if is_own_job and isinstance(wait.condition, JobCondition) and wait.condition.is_reported:
            wait = wait.model_copy(update={"state_times": poke.state_times if (poke := self._last_poke()) else ()})
        loop = WaitLoop(self.client, wait, self.log, mask)
        # Poll once here, as a deferral that ends at once costs more than a call.
        if outcome := run_blocking(loop.poll_past_refusals() if is_rescheduled else loop.poll()):
            return outcome
        self.log.info("Waiting %s.", loop.wait)
        if is_own_job and (job := loop.wait.job) and job.was_seen and job.id not in self.progress.waits.records:
            self.recorder.note(job, mask)
        loop.wait = loop.wait.model_copy(update={"not_before": now() + loop.interval})
        if self.mode is Mode.BLOCK:
            if is_own_job and loop.wait.job:
                # So that `on_kill` can say what it leaves running.
                self.set_job(loop.wait.job)
            return run_blocking(loop.run())
        if is_rescheduled and loop.wait.cursor and loop.wait.cursor != wait.cursor:
            self.state.save(loop.wait.cursor)
        raise Suspended(loop.wait, key)

    def finish_logging(self) -> None:
        """Log, once, what finished waits have left for the worker: withheld messages, and the report on their job."""
        importance = self.arguments.log_messages
        for key, outcome in self.progress.waits.outcomes.items():
            cursor, job = outcome.cursor, outcome.job
            if outcome.has_withheld_messages and job and importance:
                message_log = MessageLog(self.client, importance, self.log, self.mask_for(job), None)
                cursor = run_blocking(message_log.copy(job, cursor, is_last=True))
            if cursor:
                # So that the job's next wait logs on from there.
                self.progress.waits.cursors[cursor.job_id] = cursor
            if outcome.state_times and job and outcome.status != "error" and not self.killed.is_set():
                # Only now, as a worker that defers has nothing to report.
                from dataflow_provider.waiting.job_report import log_report

                mask, launched = self.mask_for(job), self.recorder.launched
                is_launched = any(each.id == job.id for each in launched)
                earlier = [each.cost for each in launched if is_launched and each.id != job.id]
                report = run_blocking(log_report(self.client, job, outcome.state_times, self.log, mask, earlier))
                self.recorder.note_report(job, mask, report)
            cleared = {"cursor": None, "has_withheld_messages": False, "state_times": ()}
            self.progress.waits.outcomes[key] = outcome.model_copy(update=cleared)

    @property
    def is_timeout_first(self) -> bool:
        """Whether a wait's deadline is that of `timeout`, as opposed to `execution_timeout`."""
        return self._timeout_at is not None and self._timeout_at == self.deadline

    @property
    def deadline(self) -> datetime | None:
        """When `timeout` or `execution_timeout` runs out."""
        return earliest(self._timeout_at, self.execution_deadline)

    @property
    def _timeout_at(self) -> datetime | None:
        progress, timeout = self.progress, self.arguments.timeout
        if timeout is None:
            return None
        if self.arguments.timeout_starts_with_job:
            return (progress.launch.accepted or progress.started) + timeout if progress.job else None
        return (progress.deploy.timeout_restarted or progress.started) + timeout

    # Failing

    def raise_unless_met(self, outcome: Outcome, *, final: bool = True) -> Job:
        """The job of a wait that was met. `final` says that a job which ended badly is not worth a retry."""
        if outcome.status == "timed_out":
            self.time_out(outcome)
        if outcome.status == "error":
            raise getattr(errors, outcome.error, errors.ApiError)(outcome.reason)
        if outcome.status == "failed":
            self.fail(errors.JobError, outcome.reason, outcome.job, final=final)
        assert outcome.job is not None
        return outcome.job

    def time_out(self, outcome: Outcome, aftermath: str = "", blame: Callable[[str], bool] | None = None) -> NoReturn:
        is_own = self.is_timeout_first
        limit = f"timeout ({self.arguments.timeout})" if is_own else "execution_timeout"
        job = outcome.job
        state = f" while job {job} was {job.state_name}" if job else ""
        reason = " ".join(filter(None, [f"The task ran out of its {limit}{state}.", outcome.reason, aftermath]))
        self.fail(errors.WaitTimeoutError if is_own else errors.TryTimeoutError, reason, job, blame=blame)

    def fail(
        self,
        kind: type[errors.DataflowError],
        reason: str,
        job: Job | None,
        *,
        final: bool | None = None,
        blame: Callable[[str], bool] | None = None,
        since: datetime | None = None,
    ) -> NoReturn:
        """Raise `kind`, with the job's errors since then. Unless it has FAILED, `blame` picks the cause."""
        if job is None:
            raise kind(reason, final=final)
        failure = self.collect_failure(job, reason, blame, since)
        raise kind(str(failure), final=final, failure=failure)

    def collect_failure(
        self, job: Job, reason: str, blame: Callable[[str], bool] | None = None, since: datetime | None = None
    ) -> Failure:
        # Only now, as most jobs do not fail.
        from dataflow_provider.diagnostics.collect import collect_failure

        return run_blocking(
            collect_failure(self.client, job, reason, mask=self.mask_for(job), blame=blame, since=since)
        )
