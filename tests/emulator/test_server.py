"""The emulator as a whole: its fixture, its folder, its control routes, and running on its own."""

import json
import os
import re
import signal
import subprocess
import sys

import httpx
import pytest

from dataflow_provider.emulator import Emulator
from tests.emulator.support import Api, refusal


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_the_fixture_sets_the_default_connection(dataflow):
    extra = {"project_id": "example-project", "region": "us-central1", "endpoint": dataflow.url}
    assert json.loads(os.environ["AIRFLOW_CONN_DATAFLOW_DEFAULT"]) == {
        "conn_type": "dataflow",
        "extra": extra,
    }
    assert "region" not in json.loads(dataflow.connection(region=None))["extra"]


@pytest.mark.parametrize("uri", ["gs://../x", "gs://b/../../x", "gs:///x", "gs://", "/b/x"])
def test_no_path_leaves_the_folder(dataflow, uri):
    assert dataflow.path("gs://b/x") == dataflow.root / "b" / "x"
    with pytest.raises(ValueError, match="gs://BUCKET/NAME"):
        dataflow.path(uri)


def test_connections_are_kept_alive(dataflow, api):
    for path in "jobs", "jobs/none", "jobs":
        api.get(path)
    assert len({request.port for request in dataflow.requests}) == 1


def test_emulators_share_nothing_and_give_back_their_port(dataflow, tmp_path):
    dataflow.add_job("sales")
    with Emulator(tmp_path) as first, Api(first) as api:
        assert api.names() == []
    with Emulator(tmp_path, httpx.URL(first.url).port) as second, Api(second) as api:
        assert second.url == first.url and api.names() == []


def test_an_unknown_route_is_loud_and_an_encoded_slash_is_not_one(dataflow, api, caplog):
    assert "501 UNIMPLEMENTED" in refusal(api.get("snapshots"))
    assert "does not serve GET" in caplog.text
    assert api.get("jobs/a%2Fmetrics").status_code == 404
    assert [(r.call, r.job_id) for r in dataflow.requests] == [("unknown", None), ("get", "a/metrics")]


def test_control_routes(dataflow, api):
    control = f"{dataflow.url}/emulator"
    job = dataflow.job(api.post(f"{control}/jobs", json={"name": "sales"}).json()["id"])
    api.post(f"{control}/jobs/{job.id}/state", json={"state": "DONE"})
    api.post(f"{control}/jobs/{job.id}/messages", json={"text": "Hello"})
    api.post(f"{control}/jobs/{job.id}/metrics", json={"metric": "rows", "value": 3})
    assert api.get(f"{control}/jobs").json()["jobs"][0]["state"] == "JOB_STATE_DONE"
    assert (api.texts(job), api.committed(job)) == (["Hello"], {"rows": 3})

    api.post(f"{control}/faults", json={"call": "list", "status": 429, "times": None})
    api.get("jobs")
    api.delete(f"{control}/faults")
    api.get("jobs")
    assert [one["status"] for one in api.get(f"{control}/requests").json()["requests"][-2:]] == [429, 200]
    assert api.post(f"{control}/settings", json={"page_size": 5}).json()["page_size"] == 5
    assert "no setting 'pages'" in refusal(api.post(f"{control}/settings", json={"pages": 5}))
    assert "no job with the id" in refusal(api.post(f"{control}/jobs/none/state", json={"state": "DONE"}))


def test_serve_prints_a_connection_and_stops_on_ctrl_c(tmp_path):
    code = (
        "import signal, sys, pathlib, dataflow_provider.emulator as emulator;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"  # A background shell ignores it.
        "emulator.serve(pathlib.Path(sys.argv[1]), 0)"
    )
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], stdout=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stdout if line.startswith("export "))
            url = json.loads(re.search("'(.*)'", line)[1])["extra"]["endpoint"]
            assert httpx.get(f"{url}/emulator/jobs", trust_env=False).json() == {"jobs": []}
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def test_it_imports_neither_airflow_nor_the_provider():
    loaded = python("import sys, dataflow_provider.emulator; print(*sys.modules)").stdout.split()
    assert {name.split(".")[1] for name in loaded if name.startswith("dataflow_provider.")} == {"emulator"}
    assert not {"airflow", "apache_beam"} & set(loaded)


def test_without_its_extra_it_names_the_extra():
    result = python("import sys; sys.modules['uvicorn'] = None; import dataflow_provider.emulator")
    assert "ImportError: The Dataflow emulator needs the extra `emulator`" in result.stderr
