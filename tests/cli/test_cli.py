import json
import re
import socket
import subprocess
import sys

import httpx
import pytest

from tests.support.commands import COMMAND, press_ctrl_c, read_until, started


def run(*command, cwd=None):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=cwd)


def test_the_emulator_serves_its_folder_until_ctrl_c(tmp_path):
    (tmp_path / "bucket").mkdir()
    (tmp_path / "bucket" / "template").write_text('{"emulator": {"succeeds": {}}}')

    with started("emulator", "--root", str(tmp_path), "--port", "0") as emulator:
        printed = read_until(emulator, "AIRFLOW_CONN_DATAFLOW_DEFAULT")
        extra = json.loads(re.search(r"DATAFLOW_DEFAULT='(.*)'", printed)[1])["extra"]
        answer = httpx.post(
            "{endpoint}/v1b3/projects/{project_id}/locations/{region}/templates:launch".format(**extra),
            params={"gcsPath": "gs://bucket/template"},
            json={"jobName": "hello"},
        )
        press_ctrl_c(emulator)
        last_words, _ = emulator.communicate()

    assert answer.json()["job"]["name"] == "hello"
    assert (emulator.returncode, last_words) == (130, "")


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run(COMMAND, "emulator", "--port", str(port))

    assert result.returncode == 1
    assert result.stderr.startswith(f"The emulator cannot listen on port {port}. Give another --port.")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "required: command"),
        (["emulator", "--port", "65536"], "--port: 65536 is not a port"),
        (["emulator", "--port", "http"], "--port: http is not a port"),
        (["emulator", "--root", "no-such-folder"], "--root: no-such-folder is not a folder"),
        (["check"], "required: CONN_ID"),
        (["check", "id", "--param", "hunter2"], "--param: write it as KEY=VALUE"),
        (["check", "id", "--param", "a=b", "password=hunter2"], "unrecognized argument: password"),
    ],
)
def test_bad_arguments_are_named(arguments, complaint):
    result = run(COMMAND, *arguments)

    assert result.returncode == 2
    assert complaint in result.stderr
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize("command", ["emulator", "demo"])
def test_a_missing_extra_is_named(command, pytestconfig):
    # -S hides every installed package, so this also shows that the command starts with none of them.
    code = "from dataflow_provider.cli import main; main()"

    result = run(sys.executable, "-S", "-c", code, command, cwd=pytestconfig.rootpath)

    assert result.returncode == 1
    assert f'pip install "airflow-provider-dataflow[{command}]"' in result.stderr
