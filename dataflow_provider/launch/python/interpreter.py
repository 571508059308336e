"""Find the interpreter that stages a file, or build it from `requirements`."""

import fcntl
import os
import shutil
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import IO

from dataflow_provider.core.errors import StagingError
from dataflow_provider.core.names import digest
from dataflow_provider.launch.python.process import Ended, run_process
from dataflow_provider.launch.sources import PythonFile
from dataflow_provider.runtime.task_run import TaskRun


class BuildFailed(Exception):
    def __init__(self, ended: Ended) -> None:
        self.ended = ended


def interpreter_for(run: TaskRun, source: PythonFile) -> str:
    if not (found := shutil.which(Path(source.python or sys.executable).expanduser())):
        raise StagingError(
            f"python is {source.python}, and this worker has no such program. Give the path of an interpreter, such "
            "as /opt/beam/bin/python."
        )
    # Not resolved: a virtual environment's interpreter is a link.
    python = str(Path(found).absolute())
    if not source.requirements:
        return python

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airflow-provider-dataflow")
    folder = cache / digest(str(Path(python).resolve()), source.requirements)
    if not (folder / "complete").exists():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with folder.with_suffix(".lock").open("w") as lock:
                _take(run, lock, source.time_limit)
                if not (folder / "complete").exists():
                    _build(run, python, source, folder)
        except OSError as error:
            raise StagingError(
                f"Could not build an environment in {cache}: {error.strerror}. On workers, set XDG_CACHE_HOME to a "
                "folder that can be written."
            ) from None
    return str(folder / "bin" / "python")


def _take(run: TaskRun, lock: IO[str], limit: timedelta) -> None:
    """Wait while another task builds the same environment. The system frees the lock of one that dies."""
    give_up_at = time.monotonic() + limit.total_seconds()
    while time.monotonic() < give_up_at:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if run.killed.wait(0.2):
                break
    raise StagingError("Another task was still installing the same requirements. Raise staging_timeout, or retry.")


def _build(run: TaskRun, python: str, source: PythonFile, folder: Path) -> None:
    """Build in place, as an environment cannot be moved. One that was left half built is made anew."""
    run.log.info("Installing the requirements into %s. Later tasks on this worker use it as it is.", folder)
    # On standard input, as an index's address can hold a password.
    install = [str(folder / "bin" / "python"), "-m", "pip", "install", "--no-input", "--quiet", "-r", "/dev/stdin"]
    for command in [python, "-m", "venv", "--clear", str(folder)], install:
        # Or pip would take Airflow's packages for installed.
        variables = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_USER": "0", "PYTHONPATH": ""}
        given = "\n".join(source.requirements).encode()
        if (ended := run_process(run, command, source.time_limit, given=given, variables=variables)).status != 0:
            raise BuildFailed(ended)
    (folder / "complete").touch()
