"""The one wait loop. Triggers and blocking tasks both run it, so both give the same verdict."""

from __future__ import annotations

import asyncio
from datetime import datetime, timedelta

from dataflow_provider.client.api import DataflowClient
from dataflow_provider.client.evidence import is_explained
from dataflow_provider.client.finding import find_named
from dataflow_provider.client.message_log import Log, MessageLog
from dataflow_provider.client.observing import Observer
from dataflow_provider.client.watcher import Glimpse, Watcher
from dataflow_provider.core import errors, states
from dataflow_provider.core.conditions import Appears, Ends, JobCondition, Pause, Reaches, Starts, Verdict
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.masking import Mask
from dataflow_provider.core.namesakes import JobName
from dataflow_provider.core.times import earliest, now
from dataflow_provider.core.waits import MISSING_AT_MOST, Outcome, Wait

# The error that explains a failure can come this long after the state FAILED.
_ERRORS_TRAIL_BY = timedelta(seconds=50)
_ERRORS_INTERVAL = timedelta(seconds=5)

# A 403 or 404 can be a passing one. It is believed when it comes this often in a row: within a minute.
_REFUSALS_BELIEVED = 10
_REFUSAL_INTERVALS = (timedelta(seconds=0.5), timedelta(seconds=6))


class Waiter:
    def __init__(self, client: DataflowClient, wait: Wait, log: Log, mask: Mask | None = None) -> None:
        self.wait = wait
        self._messages = (
            MessageLog(client, wait.log_messages, log, mask or Mask(), wait.secrets) if wait.log_messages else None
        )
        # The next poll is the retry.
        self._client = client.trying(1)
        self._observer = Observer(self._client)
        self._log = log
        self._watcher: Watcher | None = None
        # Whether the last look judged the job, and found only that the wait goes on.
        self._is_waiting = False
        self._is_requesting = False
        self._has_looked_up = wait.not_before is not None
        self._refusals = 0
        self._trouble = ""
        self._last_note = ""
        # A wait with `not_before` carries on from an earlier look, which has logged the job's state.
        self._logged = (wait.job.id, wait.job.current_state) if wait.job and wait.not_before else None
        self._unexplained: tuple[Outcome, datetime] | None = None

    async def run(self, watcher: Watcher | None = None) -> Outcome:
        """With a `watcher`, the job is polled in its rounds, together with the jobs of other waits."""
        self._watcher = watcher
        not_before = due = self.wait.not_before or now()
        while True:
            glimpse = await self._next_turn(due)
            began = now()
            if outcome := await self.look(glimpse):
                # A round can come early, and Airflow can mishandle a deferral that ends at once.
                await self._sleep_until(not_before)
                return outcome
            due = began + self.interval

    async def _next_turn(self, due: datetime) -> Glimpse:
        wait = self.wait
        if self._watcher is None or wait.job is None or self._refusals or self._unexplained:
            await self._sleep_until(due)
            return None
        needs_only_the_state = isinstance(wait.condition, (Reaches, Ends, Starts)) and not wait.log_messages
        return await self._watcher.next_round(
            wait.job,
            wait.poll_interval.total_seconds(),
            due_in=(due - now()).total_seconds(),
            only_changes=needs_only_the_state and self._is_waiting,
            at_most=(wait.deadline - now()).total_seconds() if wait.deadline else None,
        )

    async def look(self, glimpse: Glimpse = None) -> Outcome | None:
        """Poll once. None means that the wait goes on."""
        outcome = await self._decide(glimpse)
        # Afterwards, so that the last look has the job's last words.
        if self._messages and self.wait.job and not self._trouble:
            tail = await self._messages.copy(self.wait.job, self.wait.tail, is_last=outcome is not None)
            self.wait = self.wait.model_copy(update={"tail": tail})
        has_withheld = bool(self._messages and self._messages.is_withholding)
        return outcome and outcome.model_copy(update={"tail": self.wait.tail, "has_withheld_messages": has_withheld})

    async def _decide(self, glimpse: Glimpse) -> Outcome | None:
        is_last = self.wait.deadline is not None and now() >= self.wait.deadline
        outcome = None if self._unexplained else await self._poll_through_trouble(None if is_last else glimpse)
        if outcome and outcome.status == "failed" and outcome.job and outcome.job.current_state == states.FAILED:
            self._unexplained = (outcome, self._client.clock.to_ours(outcome.job.in_state_since) + _ERRORS_TRAIL_BY)
        if self._unexplained:
            outcome, give_up_at = self._unexplained
            return outcome if is_last or now() >= give_up_at or await self._is_explained(outcome) else None
        if outcome is None and is_last:
            return Outcome(status="timed_out", job=self.wait.job, reason=self._trouble or self._last_note)
        return outcome

    async def look_until_sure(self) -> Outcome | None:
        """For a caller that keeps nothing between looks: stay until a 403 or 404 has passed or is believed."""
        while (outcome := await self.look()) is None and self._refusals and not self._unexplained:
            await self._sleep_until(now() + self.interval)
        return outcome

    @property
    def interval(self) -> timedelta:
        if self._unexplained:
            return min(self.wait.poll_interval, _ERRORS_INTERVAL, self._unexplained[1] - now())
        if self._refusals:
            shortest, longest = _REFUSAL_INTERVALS
            return max(shortest, min(self.wait.poll_interval, longest))
        return self.wait.poll_interval

    async def _sleep_until(self, moment: datetime) -> None:
        wake = earliest(moment, self.wait.deadline) or moment
        await asyncio.sleep((wake - now()).total_seconds())

    async def _poll_through_trouble(self, glimpse: Glimpse) -> Outcome | None:
        self._is_waiting = self._is_requesting = False
        try:
            outcome = await self._poll(glimpse)
        except errors.DataflowError as error:
            if self._is_believed(error):
                return Outcome(status="error", job=self.wait.job, reason=str(error), error=type(error).__name__)
            if not self._trouble:
                self._log.warning("%s The wait goes on.", error)
            self._trouble = str(error)
            return None
        if self._trouble:
            self._log.info("Dataflow answers again.")
        if self.wait.refused_since:
            self.wait = self.wait.model_copy(update={"refused_since": None})
        self._refusals, self._trouble = 0, ""
        return outcome

    def _is_believed(self, error: errors.DataflowError) -> bool:
        """Count an error, and say whether it ends the wait."""
        job = self.wait.job
        # A stop that is denied also answers 404, but only after Get Job has found the job.
        if isinstance(error, errors.NotFoundError) and job and job.was_seen and not self._is_requesting:
            since = self.wait.refused_since or now()
            self.wait = self.wait.model_copy(update={"refused_since": since})
            return now() - since >= MISSING_AT_MOST
        self._refusals += not isinstance(error, errors.TransientError)
        return error.final or self._refusals >= _REFUSALS_BELIEVED

    async def _poll(self, glimpse: Glimpse) -> Outcome | None:
        condition = self.wait.condition
        if isinstance(condition, Pause):
            return Outcome(status="met")
        if isinstance(condition, Appears):
            return await self._find(condition)
        assert self.wait.job is not None
        if isinstance(glimpse, errors.DataflowError):
            # A copy, as many waits were handed this one.
            raise type(glimpse)(str(glimpse), final=glimpse.final)
        if glimpse:
            # A listed job is enough to go on waiting. Anything else is decided on a Get Job.
            verdict = condition.judge(await self._observer.sight(condition, glimpse))
            if verdict.status == "waiting":
                self._saw(glimpse)
                self._go_on(glimpse, verdict)
                return None
        return await self._judge(condition, self.wait.job)

    async def _find(self, wanted: Appears) -> Outcome | None:
        name = JobName(wanted.name, wanted.deployed_ids)
        found = await find_named(self._client, self.wait.place, name, is_repeat=self._has_looked_up)
        self._has_looked_up, ended_after = True, wanted.cut_off(self._client.clock)
        job = found.pick(ended_after)
        doubt = found.doubt(wanted.name, job)
        if job:
            return Outcome(status="failed", reason=doubt) if doubt else Outcome(status="met", job=job)
        self._note(
            doubt or found.passed_over(ended_after) or f"There is no job named {wanted.name} in {self.wait.place}."
        )
        return None

    async def _judge(self, condition: JobCondition, job: Job, *, may_request: bool = True) -> Outcome | None:
        job = await (self._watcher.get_job(self._client, job) if self._watcher else self._client.get_job(job))
        self._saw(job)
        verdict = condition.judge(await self._observer.sight(condition, job))
        if verdict.status == "met" or verdict.status == "failed":
            return Outcome(
                status=verdict.status, job=job, reason=verdict.detail, metric=verdict.metric and verdict.metric.result()
            )
        if verdict.status == "follow":
            self._log.info("Job %s was replaced by %s, so the wait follows that one.", job, verdict.detail)
            successor = Job.at(job.place, verdict.detail)
            self.wait = self.wait.model_copy(update={"job": successor})
            return await self._judge(condition, successor)
        if verdict.status == "waiting":
            self._go_on(job, verdict)
        elif may_request and await self._request(job, verdict.detail):
            return await self._judge(condition, job, may_request=False)
        return None

    def _go_on(self, job: Job, verdict: Verdict) -> None:
        self._is_waiting = True
        self._note(verdict.detail and f"Job {job}: {verdict.detail}")

    async def _request(self, job: Job, state: str) -> bool:
        self._is_requesting = True
        try:
            await self._client.request_state(job, state)
        except errors.JobStateError as refusal:
            # Either it is not ready yet or it has just ended. The next poll tells which.
            self._note(f"Job {job} does not take the request while it is {job.state_name}. It will be repeated.")
            return "has terminated" in str(refusal)
        self._is_requesting = False
        self._log.info("Asked Dataflow to %s job %s.", "drain" if state == states.DRAINED else "cancel", job)
        return True

    async def _is_explained(self, outcome: Outcome) -> bool:
        assert outcome.job is not None
        try:
            if await is_explained(self._client, outcome.job):
                return True
        except errors.DataflowError as error:
            return not isinstance(error, (errors.TransientError, errors.NotFoundError))
        self._note(f"Job {outcome.job} has not said why it failed. Its errors can take 50 s to come.")
        return False

    def _saw(self, job: Job) -> None:
        if job != self.wait.job:
            self.wait = self.wait.model_copy(update={"job": job})
        if self._logged == (job.id, job.current_state):
            return
        self._logged = (job.id, job.current_state)
        if job.current_state == states.PAUSED:
            self._log.warning("Job %s is PAUSED and needs a person to resume or cancel it: %s", job, job.url)
        elif job.current_state and job.current_state not in states.PHASES:
            self._log.warning("Job %s is %s, a state that this provider does not know.", job, job.state_name)
        else:
            self._log.info("Job %s is %s.", job, job.state_name)

    def _note(self, note: str) -> None:
        if note and note != self._last_note:
            self._log.info("%s", note)
        self._last_note = note
