"""A real Airflow on loopback, in a temporary home that goes away with all its processes."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import psutil

from dataflow_provider.demo import airflow2
from dataflow_provider.demo.rest import AirflowApi, DagRun, TaskInstance

T = TypeVar("T")

LOOPBACK = "127.0.0.1"
USER = "admin"
_SERVERS = {
    "api-server": "api-server --apps core",
    # Apart, because a REST call that writes blocks its server's event loop until it has SQLite's lock,
    # which a task's call on the same server could then never give up.
    "execution-api": "api-server --apps execution --port {port_for_tasks}",
    "dag-processor": "dag-processor",
}
# Log servers cannot be bound to loopback, and are not needed: all logs are in one folder.
COMPONENTS = {
    **(airflow2.SERVERS if airflow2.IS_INSTALLED else _SERVERS),
    "scheduler": "scheduler --skip-serve-logs",
    "triggerer": "triggerer --skip-serve-logs",
}


class StackError(RuntimeError):
    """Airflow did not do what was waited for."""


class AirflowStack:
    """Airflow's servers, scheduler and triggerer, each in its own session. Use it in ``with``.

    :param dags_folder: The DAGs to load.
    :param database_url: An empty database. By default, SQLite in the temporary home.
    :param env: More environment variables, such as connections. They override the stack's own.
    """

    # The `airflow` command of each, by name.
    components: Mapping[str, str] = COMPONENTS

    def __init__(
        self, dags_folder: Path, *, database_url: str | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        self.dags_folder = dags_folder
        self.password = secrets.token_urlsafe(12)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._started: list[subprocess.Popen[bytes]] = []
        self._overrides = {"AIRFLOW__CORE__DAGS_FOLDER": str(dags_folder), **(env or {})}
        if database_url:
            self._overrides["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = database_url

    def __enter__(self) -> AirflowStack:
        with contextlib.ExitStack() as cleanup:
            self.home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="airflow-")))
            cleanup.callback(lambda: self._kill_sessions(*self._started))
            # Airflow asks a log server about every unfinished task. This port is ours, and refuses.
            no_log_server = cleanup.enter_context(socket.socket())
            port_for_logs = _bind(no_log_server)
            with socket.socket() as probe, socket.socket() as second_probe:
                port, self._port_for_tasks = _bind(probe), _bind(second_probe)
            self.url = f"http://{LOOPBACK}:{port}"
            self._env = _inherited() | self._settings(port, port_for_logs) | self._overrides
            (self.home / "passwords.json").write_text(json.dumps({USER: self.password}))
            (self.home / "config").mkdir()
            shutil.copy(Path(__file__).with_name("airflow_local_settings.py"), self.home / "config")

            self.run("db", "migrate")
            if airflow2.IS_INSTALLED:
                self.run(*airflow2.create_user(USER), typed=f"{self.password}\n" * 2)
            for component in self.components:
                self.start(component)
            self.api = cleanup.enter_context(contextlib.closing(AirflowApi(self.url)))
            self.wait_for(self.api.is_healthy, "Airflow to start")
            if "execution-api" in self.components:
                self.wait_for(lambda: _is_listening(self._port_for_tasks), "Airflow's API for tasks to start")
            self.api.log_in(USER, self.password)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self, component: str, *, name: str | None = None) -> None:
        """Start one of ``components``. It is then in ``processes``, and must stay alive. A second needs a name."""
        name = name or component
        command = self.components[component].format(port_for_tasks=self._port_for_tasks)
        self.processes[name] = self._spawn(name, command.split())

    def environment_of(self, name: str) -> dict[str, str]:
        """The environment variables of a component or a command."""
        return self._env

    def kill(self, component: str) -> None:
        """End a component and its children at once, as a crash would."""
        self._kill_sessions(self.processes.pop(component))

    def send_signal(self, component: str, signal: int) -> None:
        """Signal a component and its children."""
        for member in _alive_in({self.processes[component].pid}):
            with contextlib.suppress(psutil.NoSuchProcess):
                member.send_signal(signal)

    def worker(self, task: TaskInstance) -> psutil.Process:
        """The process that runs a task now."""
        pid = task.details()["pid"]
        for member in _alive_in({self.processes["scheduler"].pid}):
            if member.pid == pid:
                return member
        raise StackError(f"No worker is running {task.task_id}")

    def run(self, *arguments: str, typed: str = "") -> None:
        """Run an ``airflow`` command to its end."""
        process = self._spawn(arguments[0], arguments, stdin=subprocess.PIPE)
        process.communicate(typed.encode())
        self._kill_sessions(process)
        if process.returncode:
            raise StackError(f"`airflow {' '.join(arguments)}` failed:\n{self._last_output(arguments[0])}")

    def trigger(self, dag_id: str, conf: Mapping[str, object] | None = None, run_id: str | None = None) -> DagRun:
        """Start a run with no logical date, once the DAG has been parsed."""

        def is_parsed() -> bool:
            if errors := self.api.import_errors():
                raise StackError("\n".join(errors))
            return dag_id in self.api.dag_ids(dag_id)

        self.wait_for(is_parsed, f"the DAG {dag_id} to be parsed", every=1)
        return self.api.trigger(dag_id, conf, run_id)

    def wait_for(self, condition: Callable[[], T | None], what: str, timeout: float = 180, every: float = 0.25) -> T:
        """Return the condition's first true value. Give up early if a component has died."""
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            self.check_alive()
            if time.monotonic() > deadline:
                raise StackError(f"Waited {timeout:g} s in vain for {what}")
            time.sleep(every)
        return value

    def check_alive(self) -> None:
        for component, process in list(self.processes.items()):
            if process.poll() is not None:
                raise StackError(f"Airflow's {component} has exited:\n{self._last_output(component)}")

    def _spawn(self, name: str, arguments: Sequence[str], stdin: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
        with (self.home / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "airflow", *arguments],
                env=self.environment_of(name),
                cwd=self.home,
                stdin=stdin,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            self._started.append(process)
        return process

    def _kill_sessions(self, *leaders: subprocess.Popen[bytes]) -> None:
        """Kill by session, not by group: each task makes a group of its own, and may outlive its parent."""
        while members := _alive_in({leader.pid for leader in leaders}):
            for member in members:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
            time.sleep(0.05)
        for leader in leaders:
            leader.wait()
            self._started.remove(leader)  # its pid may now go to a stranger

    def _last_output(self, command: str) -> str:
        return (self.home / f"{command}.log").read_text(errors="replace")[-4000:]

    def _settings(self, port: int, port_for_logs: int) -> dict[str, str]:
        sections: dict[str, dict[str, object]] = {
            "core": {
                "executor": "LocalExecutor",
                "parallelism": 4,
                "load_examples": False,
                "dags_are_paused_at_creation": False,
                "test_connection": "Enabled",
                "hostname_callable": f"{__name__}.{loopback.__name__}",
                "execution_api_server_url": f"http://{LOOPBACK}:{self._port_for_tasks}/execution/",
                "simple_auth_manager_users": f"{USER}:admin",
                "simple_auth_manager_passwords_file": self.home / "passwords.json",
            },
            # By default, a process that has waited 5 s for SQLite's lock crashes.
            "database": {"sql_alchemy_conn": f"sqlite:///{self.home}/airflow.db?timeout=60"},
            "api": {"host": LOOPBACK, "port": port, "base_url": self.url, "workers": 1},
            "api_auth": {"jwt_secret": secrets.token_hex(64)},
            "logging": {"worker_log_server_port": port_for_logs, "trigger_log_server_port": port_for_logs},
            "scheduler": {"scheduler_idle_sleep_time": 0.25, "trigger_timeout_check_interval": 1},
            # Parsing again would only take a core from the tasks.
            "dag_processor": {"parsing_processes": 1, "min_file_process_interval": 3600},
        }
        env = {"AIRFLOW_HOME": str(self.home)} | _as_variables(sections)
        if airflow2.IS_INSTALLED:
            env |= airflow2.variables(self.home) | _as_variables(airflow2.settings(LOOPBACK, port))
        return env


def loopback() -> str:
    """Airflow's name for this machine. Its default asks DNS."""
    return LOOPBACK


def _as_variables(sections: Mapping[str, Mapping[str, object]]) -> dict[str, str]:
    return {
        f"AIRFLOW__{section}__{key}".upper(): str(value)
        for section, values in sections.items()
        for key, value in values.items()
    }


def _inherited() -> dict[str, str]:
    """This process's environment, less the user's own Airflow and any proxy."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    return kept | {"NO_PROXY": "*", "no_proxy": "*"}


def _bind(sock: socket.socket) -> int:
    sock.bind((LOOPBACK, 0))
    return int(sock.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as sock:
        return sock.connect_ex((LOOPBACK, port)) == 0


def _alive_in(sessions: set[int]) -> list[psutil.Process]:
    members = []
    for process in psutil.process_iter():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getsid(process.pid) in sessions and process.status() != psutil.STATUS_ZOMBIE:
                members.append(process)
    return members
