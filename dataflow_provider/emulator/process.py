"""The subprocess that runs a ``Pipeline``, and the job that follows it."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from dataflow_provider.emulator.errors import Json
from dataflow_provider.emulator.job import CANCELLING, DONE, DRAINING, ENDED, PENDING, QUEUED, RUNNING, Job
from dataflow_provider.emulator.script import LAUNCHER_FAILED, Metric, Pipeline

#: Starts a line of the process's output that is an event, not something that the pipeline printed.
EVENT_MARK = "\x1edataflow:"
# The interpreter may have nothing but Beam. So this package is imported from its folder, without its `__init__`.
_START = """
import sys, types
for name in "dataflow_provider", "dataflow_provider.emulator":
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [sys.argv[1]]
sys.exit(__import__("dataflow_provider.emulator.beam_main", fromlist=["main"]).main(*sys.argv[2:]))
"""


class PipelineProcess:
    def __init__(self, job: Job, pipeline: Pipeline, root: Path) -> None:
        self._job = job
        self._traceback = ""
        self._stopped = False
        arguments = [f"--{name}={value}" for name, value in job.parameters.items()]
        here, kind = str(Path(__file__).parent), "staged" if pipeline.is_staged else "code"
        self._process = subprocess.Popen(
            [pipeline.python or sys.executable, "-uc", _START, here, str(root), kind, str(pipeline.file), *arguments],
            stdin=subprocess.PIPE,  # The process ends when this closes, so it cannot outlive us.
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            # Google's libraries then find no credentials, and do not ask a metadata server for any.
            env=os.environ | {"GOOGLE_APPLICATION_CREDENTIALS": os.devnull},
            start_new_session=True,
        )
        job.pid = self._process.pid
        job.listeners.append(self._on_change)
        self._reader = threading.Thread(target=self._follow, name=f"dataflow-job-{job.id}", daemon=True)
        self._reader.start()

    def close(self) -> None:
        self._kill()
        self._reader.join()

    def _on_change(self, job: Job) -> None:
        if job.state in (CANCELLING, DRAINING) or job.state in ENDED:
            self._kill()

    def _kill(self) -> None:
        self._stopped = True
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):  # It has just ended.
                os.killpg(self._process.pid, signal.SIGKILL)

    def _follow(self) -> None:
        with self._process as process:
            for line in process.stdout or ():
                printed, _, event = line.rstrip("\n").partition(EVENT_MARK)
                with self._job.clock.current():
                    if printed:
                        self._log(printed, "INFO")
                    if event and not self._stopped:
                        self._on_event(json.loads(event))
            code = process.wait()
        with self._job.clock.current():
            if not self._stopped:
                self._conclude(code)

    def _log(self, text: str, severity: str) -> None:
        self._job.add_log(text, severity, "worker" if self._job.has_run else "launcher")

    def _on_event(self, event: Json) -> None:
        if "running" in event:
            if self._job.state == QUEUED:
                self._job.set_state(PENDING)
            self._job.set_state(RUNNING)
        elif "log" in event:
            self._log(event["log"], event["severity"])
        elif "metric" in event:
            self._job.set_metric(Metric(**event["metric"]))
        else:
            self._traceback = event["traceback"]
            self._log(self._traceback, "ERROR")

    def _conclude(self, code: int) -> None:
        job = self._job
        if code == 0 and job.has_run:
            job.set_state(DONE)
            return
        ending = f"The pipeline's process exited with status {code}" if code else "The file ran no pipeline"
        if not self._traceback:
            self._log(f"{ending}.", "ERROR")
        if job.kind == "flex" and not job.has_run:
            job.fail(LAUNCHER_FAILED)
        else:
            job.fail(f"Error message from worker: {self._traceback or ending}", "Workflow failed.")
