"""Run a subprocess that ends with its time limit, or with the task."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from dataflow_provider.core.errors import JobError
from dataflow_provider.runtime.task_run import TaskRun

_LONGEST_OUTPUT = 64_000
_CHECK_SECONDS = 0.1
# Becomes the command, and leaves a child that kills their whole process group once a pipe closes. That happens when
# the task's process is gone, even by SIGKILL.
_GUARD = """
import os, sys
if not os.fork():
    os.read(int(sys.argv[1]), 1)
    os.killpg(0, 9)
os.execv(sys.argv[2], sys.argv[2:])
"""


class Ended(NamedTuple):
    # None if it ran out of time.
    status: int | None
    # The end of what it wrote, not yet masked.
    output: str


def run_process(
    run: TaskRun,
    command: Sequence[str],
    limit: timedelta,
    *,
    given: bytes = b"",
    folder: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> Ended:
    """`given` is its standard input. Airflow's own environment variables, which hold secrets, are kept from it."""
    inherited = {name: value for name, value in os.environ.items() if not name.lstrip("_").startswith("AIRFLOW")}
    give_up_at = time.monotonic() + limit.total_seconds()
    watched, held = os.pipe()
    with tempfile.TemporaryFile() as output, os.fdopen(watched), os.fdopen(held, "w"):
        process = subprocess.Popen(
            [sys.executable, "-IS", "-c", _GUARD, str(watched), *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=folder,
            env=inherited | dict(variables or {}),
            pass_fds=[watched],
            start_new_session=True,
        )
        with process:
            try:
                status = _wait(run, process, given, give_up_at)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
        start = output.seek(max(output.seek(0, os.SEEK_END) - _LONGEST_OUTPUT, 0))
        text = output.read().decode(errors="replace")
    # Half a secret is not recognised, so a line that was cut is dropped.
    return Ended(status, text.partition("\n")[2] if start else text)


def _wait(run: TaskRun, process: "subprocess.Popen[bytes]", given: bytes | None, give_up_at: float) -> int | None:
    while time.monotonic() < give_up_at:
        if run.killed.is_set():
            raise JobError("The task was ended from outside, so its staging was stopped and nothing was launched.")
        with suppress(subprocess.TimeoutExpired):
            process.communicate(given, timeout=_CHECK_SECONDS)
            return process.returncode
        given = None
    return None
