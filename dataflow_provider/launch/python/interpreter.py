"""Find the interpreter that runs a program, or build it from `requirements`."""

import fcntl
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO

from dataflow_provider.core.errors import InterpreterError
from dataflow_provider.core.names import digest
from dataflow_provider.launch.files import local_files
from dataflow_provider.launch.python.failures import Explainer
from dataflow_provider.launch.python.process import run_process
from dataflow_provider.launch.sources import PythonCommand, PythonFile
from dataflow_provider.runtime.task_run import TaskRun

# Longer than a month, so that a monthly DAG keeps its environment.
_KEPT_UNUSED = timedelta(days=35)


@contextmanager
def interpreter_for(run: TaskRun, source: PythonFile, explainer: Explainer) -> Iterator[str]:
    """The interpreter's path. An environment that was built for it is not deleted during this block."""
    if not (found := shutil.which(Path(source.python or sys.executable).expanduser())):
        raise InterpreterError(
            f"python is {source.python}, and this worker has no such program. Give the path of an interpreter, such "
            "as /opt/beam/bin/python."
        )
    # Not resolved: a virtual environment's interpreter is a link.
    python = str(Path(found).absolute())
    if (recipe := _recipe_of(source)) is None:
        yield python
        return

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airflow-provider-dataflow")
    folder = cache / digest(str(Path(python).resolve()), recipe)
    with ExitStack() as in_use:
        try:
            cache.mkdir(parents=True, exist_ok=True)
            _lock(run, in_use.enter_context(folder.with_suffix(".used").open("a+")), fcntl.LOCK_SH, source.time_limit)
            with folder.with_suffix(".lock").open("w") as building:
                _lock(run, building, fcntl.LOCK_EX, source.time_limit)
                if not (folder / "complete").exists():
                    _build(run, python, source, folder, explainer)
            os.utime(folder)
        except OSError as error:
            raise InterpreterError(
                f"Could not build an environment in {cache}: {error.strerror}. On workers, set XDG_CACHE_HOME to a "
                "folder that can be written."
            ) from None
        _delete_unused(run, cache)
        yield str(folder / "bin" / "python")


def _recipe_of(source: PythonFile) -> object:
    """What tells one environment from another. None if the interpreter is to be used as it is."""
    if not isinstance(source, PythonCommand):
        return source.requirements or None
    if source.pip_arguments is None:
        return None
    # A wheel, a folder or a list of requirements can change under the same path.
    files = _named_files(" ".join(source.pip_arguments))
    files += [each for file in files if file.match("*req*.txt") for each in _named_files(file.read_text())]
    return source.pip_arguments, source.has_system_packages, [(str(each), each.stat().st_mtime) for each in files]


def _named_files(requirements: str) -> list[Path]:
    """The local files that pip's arguments or lines name, by themselves or by their folder."""
    words = (word.removeprefix("file://") for word in re.split(r"[\s=@\[]+", requirements))
    paths = (word for word in words if re.search(r"\w/|/\w|^\.$|\.(txt|whl|gz|zip)$", word))
    return [Path(file) for path in paths for file in sorted(local_files(Path(path)))]


def _lock(run: TaskRun, file: IO[str], kind: int, limit: timedelta) -> None:
    """Wait while another task builds or deletes the same environment. The system frees the lock of one that dies."""
    give_up_at = time.monotonic() + limit.total_seconds()
    while time.monotonic() < give_up_at:
        try:
            return fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if run.killed.wait(0.2):
                break
    raise InterpreterError("Another task was still installing the same requirements. Raise staging_timeout, or retry.")


def _build(run: TaskRun, python: str, source: PythonFile, folder: Path, explainer: Explainer) -> None:
    """Build in place, as an environment cannot be moved. One that was left half built is made anew."""
    run.log.info("Installing the requirements into %s. Later tasks on this worker use it as it is.", folder)
    pip = [str(folder / "bin" / "python"), "-m", "pip", "install", "--no-input", "--quiet"]
    make = [python, "-m", "venv", "--clear", str(folder)]
    # On standard input, as an index's address can hold a password.
    commands = [make, [*pip, "-r", "/dev/stdin"]]
    if isinstance(source, PythonCommand):
        make += ["--system-site-packages"] * source.has_system_packages
        commands = [make, [*pip, *source.pip_arguments]] if source.pip_arguments else [make]
    for command in commands:
        # Or pip would take Airflow's packages for installed.
        variables = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_USER": "0", "PYTHONPATH": ""}
        given = "\n".join(source.requirements).encode()
        if (ended := run_process(run, command, source.time_limit, variables, given=given)).status != 0:
            raise explainer.error(InterpreterError, "The requirements could not be installed.", ended)
    (folder / "complete").touch()


def _delete_unused(run: TaskRun, cache: Path) -> None:
    def is_unused(folder: Path) -> bool:
        return folder.is_dir() and time.time() - folder.stat().st_mtime > _KEPT_UNUSED.total_seconds()

    for folder in cache.glob("[0-9a-f]" * len(digest())):
        # The lock is refused while a program runs there.
        with suppress(OSError), folder.with_suffix(".used").open("a+") as used:
            if is_unused(folder):
                fcntl.flock(used, fcntl.LOCK_EX | fcntl.LOCK_NB)
                (folder / "complete").unlink(missing_ok=True)
                shutil.rmtree(folder)
                run.log.info("Deleted %s, which no task has used for %s days.", folder, _KEPT_UNUSED.days)
