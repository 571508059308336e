"""SIGKILL for workers and triggerers. The seed fixes the dice; what they hit also depends on timing."""

import contextlib
import os
import random
import threading
import time
from collections import Counter

import psutil

from tests.chaos.record import day_launched

IN_FLIGHT = "Workers killed before their launch took effect"
UNANSWERED = "Workers killed between launch and answer"
ANSWERED = "Workers killed just after the answer"
ANY_TIME = "Workers killed at other moments"
TRIGGERER = "Triggerers killed"
AT_LAUNCH = (IN_FLIGHT, UNANSWERED, ANSWERED)

SHARE_OF_LAUNCHES = 0.4
SECONDS_BETWEEN_WORKERS = (4, 16)
SECONDS_BETWEEN_TRIGGERERS = (25, 65)


class Killer:
    def __init__(self, stack, dataflow, seed):
        #: One of the names above for each process that was killed.
        self.kills = []
        self._stack, self._seed = stack, seed
        self._launches = Counter()
        self._moments = {}
        self._worker_dice = random.Random(f"{seed} workers")
        self._triggerer_dice = random.Random(f"{seed} triggerer")
        self._next_worker = time.monotonic() + self._worker_dice.uniform(*SECONDS_BETWEEN_WORKERS)
        self._next_triggerer = time.monotonic() + self._triggerer_dice.uniform(*SECONDS_BETWEEN_TRIGGERERS) / 2
        dataflow.before("launch", self._before_launch, times=None)
        dataflow.after("launch", self._after_launch, times=None)

    def strike_if_due(self):
        now = time.monotonic()
        if now >= self._next_worker and (workers := self._workers()):
            self._kill(workers[self._worker_dice.choice(sorted(workers))], ANY_TIME)
            self._next_worker = now + self._worker_dice.uniform(*SECONDS_BETWEEN_WORKERS)
        if now >= self._next_triggerer:
            self._stack.kill(triggerer := self._triggerer_dice.choice(self._stack.triggerers))
            self.kills.append(TRIGGERER)
            self._stack.start(triggerer)
            self._next_triggerer = now + self._triggerer_dice.uniform(*SECONDS_BETWEEN_TRIGGERERS)

    def _dice(self, day, purpose):
        """Each launch of each day has its own, so the order in which days come does not matter."""
        return random.Random(f"{self._seed} {day} {self._launches[day]} {purpose}")

    def _before_launch(self, request):
        day = day_launched(request)
        self._launches[day] += 1
        dice = self._dice(day, "before")
        self._moments[day] = dice.choice(AT_LAUNCH) if dice.random() < SHARE_OF_LAUNCHES else None
        if self._moments[day] == IN_FLIGHT and (worker := self._workers().get(day)):
            self._kill(worker, IN_FLIGHT)
            time.sleep(dice.uniform(0, 2))  # The request outlives its sender, and races the retry.

    def _after_launch(self, request):
        day = day_launched(request)
        moment = self._moments[day]
        # Only a launch that made a job leaves anything to lose.
        if request.job_id and moment in (UNANSWERED, ANSWERED) and (worker := self._workers().get(day)):
            if moment == UNANSWERED:
                self._kill(worker, moment)
            else:
                threading.Timer(self._dice(day, "after").uniform(0.005, 0.1), self._kill, (worker, moment)).start()

    def _workers(self):
        """The process that is running each day's task."""
        sessions, workers = {self._stack.processes[name].pid for name in self._stack.workers}, {}
        for task in self._stack.tasks(state="running"):
            with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
                # Airflow's record can be stale, and the pid somebody else's by now.
                if task["pid"] and os.getsid(task["pid"]) in sessions:
                    workers[task["logical_date"][:10]] = psutil.Process(task["pid"])
        return workers

    def _kill(self, worker, moment):
        with contextlib.suppress(psutil.NoSuchProcess):
            if worker.status() != psutil.STATUS_ZOMBIE:
                worker.kill()
                self.kills.append(moment)
