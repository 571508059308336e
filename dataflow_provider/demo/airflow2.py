"""How Airflow 2 differs, for the stack and its REST client: one webserver, with version 1 of the API."""

from __future__ import annotations

import ast
import re
import secrets
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import httpx

IS_INSTALLED = version("apache-airflow").startswith("2.")

# The scheduler parses the DAGs, and tasks use the database directly.
SERVERS = {"webserver": "webserver"}

API = "/api/v1"
HEALTH = "/health"
REALLY_MARK = {"dry_run": False}

_LOG_PREFIX = re.compile(r"^\[[^]\n]+\] \{[^}\n]+\} [A-Z]+ - ", re.MULTILINE)


def variables(home: Path) -> dict[str, str]:
    return {
        # SQLite serves a few tasks at once, as it does for Airflow 3, but Airflow 2 has to be told so.
        "_AIRFLOW__SKIP_DATABASE_EXECUTOR_COMPATIBILITY_CHECK": "1",
        # Its processes would leave sockets and files in these folders. A socket's path must be short.
        "TMPDIR": str(home),
        "XDG_RUNTIME_DIR": str(home),
    }


def settings(host: str, port: int) -> dict[str, dict[str, object]]:
    return {
        "webserver": {
            "web_server_host": host,
            "web_server_port": port,
            "base_url": f"http://{host}:{port}",
            "workers": 1,
            "secret_key": secrets.token_hex(32),
            "session_backend": "securecookie",
        },
        # Basic authentication would hash the password, and write to the database, on every request.
        "api": {"auth_backends": "airflow.api.auth.backend.session"},
        "scheduler": {"parsing_processes": 1, "min_file_process_interval": 3600, "zombie_detection_interval": 2},
    }


def create_user(username: str) -> list[str]:
    """The ``airflow`` command, which asks for the password twice."""
    return f"users create -r Admin -u {username} -f {username} -l {username} -e {username}@localhost".split()


def log_in(http: httpx.Client, url: str, username: str, password: str) -> None:
    """Fill in the form, which leaves a cookie in the client."""
    [token] = re.findall(r'name="csrf_token"[^>]* value="([^"]+)"', http.get(f"{url}/login/").text)
    http.headers["X-CSRFToken"] = token
    http.post(f"{url}/login/", data={"csrf_token": token, "username": username, "password": password})


def clear(http: httpx.Client, url: str, task: Mapping[str, Any], **relatives: bool) -> None:
    """As the web UI does. The API forgets to save a running task's new state, so its worker is never told."""
    form = {name: task[name] for name in ("dag_id", "task_id", "execution_date", "map_index")}
    form |= {name: "true" for name, is_included in relatives.items() if is_included}
    if task["map_index"] < 0:
        del form["map_index"]  # With one, only the instances of that index are cleared downstream.
    answer = http.post(f"{url}/clear", data={**form, "confirmed": "true"}, headers={"Accept": "application/json"})
    answer.raise_for_status()


def without_nulls(body: dict[str, object]) -> dict[str, object]:
    """Every run has a logical date. Left out, it is the present moment."""
    return {name: value for name, value in body.items() if value is not None}


def log_messages(content: str) -> list[str]:
    """The API gives a log as the ``repr`` of a list of hosts and texts."""
    return [message.rstrip("\n") for _, text in ast.literal_eval(content) for message in _LOG_PREFIX.split(text)]
