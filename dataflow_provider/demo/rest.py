"""As much of Airflow's REST API as the demo and the tests need."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import httpx

from dataflow_provider.demo import airflow2


class AirflowApi:
    def __init__(self, url: str) -> None:
        self._url = url
        api = airflow2.API if airflow2.IS_INSTALLED else "/api/v2"
        self._http = httpx.Client(base_url=url + api, timeout=60, trust_env=False)
        # On SQLite, two writes at once deadlock the API server.
        self._writing = threading.Lock()

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, path: str, body: object = None, **query: str | int) -> Any:
        with nullcontext() if method == "GET" else self._writing:
            response = self._http.request(method, path, json=body, params=query, headers={"Accept": "application/json"})
        if response.is_error:
            raise RuntimeError(f"Airflow answered {method} {path} with {response.status_code}: {response.text}")
        return response.json() if response.content else None

    def is_healthy(self) -> bool:
        try:
            health = self.call("GET", airflow2.HEALTH if airflow2.IS_INSTALLED else "/monitor/health")
        except httpx.TransportError:
            return False
        return all(health[part]["status"] == "healthy" for part in ("scheduler", "triggerer"))

    def log_in(self, username: str, password: str) -> None:
        if airflow2.IS_INSTALLED:
            airflow2.log_in(self._http, self._url, username, password)
            return
        answer = self.call("POST", f"{self._url}/auth/token", {"username": username, "password": password})
        self._http.headers["Authorization"] = f"Bearer {answer['access_token']}"

    def dag_ids(self, pattern: str = "") -> list[str]:
        return [dag["dag_id"] for dag in self.call("GET", "/dags", limit=100, dag_id_pattern=pattern)["dags"]]

    def import_errors(self) -> list[str]:
        return [error["stack_trace"] for error in self.call("GET", "/importErrors")["import_errors"]]

    def add_connection(self, conn_id: str, conn_type: str, extra: Mapping[str, object]) -> None:
        body = {"connection_id": conn_id, "conn_type": conn_type, "extra": json.dumps(extra)}
        self.call("POST", "/connections", body)

    def trigger(self, dag_id: str, conf: Mapping[str, object] | None = None, run_id: str | None = None) -> DagRun:
        body: dict[str, object] = {"dag_run_id": run_id, "logical_date": None, "conf": conf or {}}
        if airflow2.IS_INSTALLED:
            body = airflow2.without_nulls(body)
        run = self.call("POST", _path("dags", dag_id, "dagRuns"), body)
        return DagRun(self, dag_id, run["dag_run_id"])

    def set_paused(self, dag_id: str, is_paused: bool) -> None:
        self.call("PATCH", _path("dags", dag_id), {"is_paused": is_paused}, update_mask="is_paused")

    def delete_dag(self, dag_id: str) -> None:
        self.call("DELETE", _path("dags", dag_id))

    def clear(self, task: TaskInstance, *, upstream: bool, downstream: bool, **more: bool) -> None:
        if airflow2.IS_INSTALLED:
            with self._writing:
                airflow2.clear(self._http, self._url, task.details(), upstream=upstream, downstream=downstream)
            return
        name = [task.task_id, task.map_index] if task.map_index >= 0 else task.task_id
        which = {"task_instance_ids": [task.details()["id"]]} if task.iteration else {"task_ids": [name]}
        body = {"dag_run_id": task.run.run_id, "dry_run": False, "only_failed": False, **which, **more}
        relatives = {"include_upstream": upstream, "include_downstream": downstream}
        self.call("POST", _path("dags", task.run.dag_id, "clearTaskInstances"), body | relatives)


@dataclass(frozen=True)
class DagRun:
    api: AirflowApi
    dag_id: str
    run_id: str

    @property
    def path(self) -> str:
        return _path("dags", self.dag_id, "dagRuns", self.run_id)

    def state(self) -> str:
        return str(self.api.call("GET", self.path)["state"])

    def has_ended(self) -> bool:
        return self.state() in ("success", "failed")

    def task_states(self) -> dict[str, str | None]:
        tasks = self.api.call("GET", f"{self.path}/taskInstances")["task_instances"]
        return {task["task_id"]: task["state"] for task in tasks}

    def task(self, task_id: str, map_index: int = -1, *, iteration: int = 0) -> TaskInstance:
        return TaskInstance(self, task_id, map_index, iteration)

    def mark(self, state: str) -> None:
        self.api.call("PATCH", self.path, {"state": state})

    def delete(self) -> None:
        self.api.call("DELETE", self.path)

    def audit_log(self) -> list[str]:
        """What Airflow noted about the run, such as why the scheduler failed a task."""
        entries = self.api.call("GET", "/eventLogs", dag_id=self.dag_id, run_id=self.run_id, limit=100)["event_logs"]
        return [f"{entry['event']}: {entry['extra']}" for entry in entries]


@dataclass(frozen=True)
class TaskInstance:
    run: DagRun
    task_id: str
    map_index: int = -1
    # For a task in a loop, from 1.
    iteration: int = 0

    def details(self) -> Any:
        """Airflow's whole record, with ``state``, ``try_number`` and the worker's ``pid``."""
        if not self.iteration:
            return self.run.api.call("GET", self._path(*self._index))
        listed = self.run.api.call("GET", f"{self.run.path}/taskInstances", task_id=self.task_id)["task_instances"]
        own = (each for each in listed if each["loop_iteration"]["iteration"] == self.iteration)
        # An iteration does not exist until the one before it has ended.
        return next(own, {"state": None, "try_number": 0})

    def state(self) -> str | None:
        state: str | None = self.details()["state"]
        return state

    def log(self, try_number: int | None = None) -> list[str]:
        """The messages of one try, by default the latest, with those of its triggers."""
        attempt = str(try_number or self.details()["try_number"])
        content = self._get("logs", attempt)["content"]
        return airflow2.log_messages(content) if airflow2.IS_INSTALLED else [_message(line) for line in content]

    def xcom(self, key: str = "return_value") -> Any:
        return self._get("xcomEntries", key, stringify="false")["value"]

    def links(self) -> Any:
        """The URL behind each of the task's buttons in the web UI, by name."""
        links = self._get("links")
        return links if airflow2.IS_INSTALLED else links["extra_links"]

    def mark(self, state: str) -> None:
        body = {"new_state": state, **(airflow2.REALLY_MARK if airflow2.IS_INSTALLED else {})}
        self.run.api.call("PATCH", self._path(*self._index), body)

    def clear(self, *, upstream: bool = False, downstream: bool = False, **more: bool) -> None:
        self.run.api.clear(self, upstream=upstream, downstream=downstream, **more)

    @property
    def _index(self) -> list[str]:
        return [str(self.map_index)] if self.map_index >= 0 else []

    def _path(self, *below: str) -> str:
        return self.run.path + _path("taskInstances", self.task_id, *below)

    def _get(self, *below: str, **query: str) -> Any:
        region = {name: self.details()[name] for name in ("region_id", "region_index") if self.iteration}
        return self.run.api.call("GET", self._path(*below), map_index=self.map_index, **region, **query)


def _message(line: Mapping[str, Any]) -> str:
    errors = [f"{error['exc_type']}: {error['exc_value']}" for error in line.get("error_detail", ())]
    return "\n".join([line["event"], *errors])


def _path(*segments: str) -> str:
    return "".join(f"/{quote(segment, safe='')}" for segment in segments)
