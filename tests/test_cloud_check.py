"""`make test-cloud`, against the emulator."""

import os
import re
import signal
import subprocess
import sys
import time

import pytest

from dataflow_provider.api.messages import WORKING
from dataflow_provider.emulator import Message, Script, Step
from tools.cloud.guesses import GUESSES

pytestmark = pytest.mark.slow


@pytest.fixture
def start(dataflow, pytestconfig):
    def start(answer="yes", bucket="gs://shop/"):
        arguments = f"--project {dataflow.project_id} --region {dataflow.region} --endpoint {dataflow.url} --poll 0.05"
        process = subprocess.Popen(
            [sys.executable, "-m", "tools.cloud", *arguments.split(), "--bucket", bucket],
            cwd=pytestconfig.rootpath,
            env=os.environ | {"AIRFLOW_CONN_DATAFLOW_DEFAULT": "the-users-own://"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        process.stdin.write(f"{answer}\n")
        process.stdin.flush()
        return process

    return start


def verdicts(output):
    rows = (re.split(r" *│ *", line)[1:-1] for line in output.splitlines() if line.startswith("│"))
    return {topic: verdict for topic, _, _, verdict in rows}


@pytest.mark.parametrize("is_unkind", [False, True], ids=["kind", "unkind"])
def test_it_tells_the_emulators_two_readings_apart(dataflow, start, is_unkind):
    if is_unkind:
        dataflow.settings.be_unkind()
    steps = [Step("QUEUED", polls=8, flex_only=True), Step("RUNNING", polls=2), "DONE"]
    messages = [Message(f"All workers have {WORKING}.", "DEBUG"), "Executing.", "Finished."]
    dataflow.add_template("gs://dataflow-templates*", Script(steps, messages=messages, logs=["Launcher started."]))
    strangers = dataflow.add_job("provider-check-of-somebody-else")

    output, _ = (process := start()).communicate()

    differs = {
        *("Queued job in lists", "Validate-only under a held name", "Labels, classic", "Labels, Flex"),
        *("Empty pages in lists", "Dataflow's clock"),
    }
    assert process.returncode == 0, output
    assert verdicts(output) == {topic: "DIFFERS" if is_unkind and topic in differs else "agrees" for topic in GUESSES}
    assert [job.state for job in dataflow.jobs if job is not strangers] == ["JOB_STATE_DONE"] * 2 and strangers.active
    assert output.index("0.10 USD") < output.index("Launched job") and "No job is left running." in output


def test_it_launches_nothing_unless_it_is_told_yes(dataflow, start):
    output, _ = (process := start("no")).communicate()

    assert process.returncode == 1 and "Nothing was launched." in output and not dataflow.requests


def test_it_names_what_is_missing(start):
    assert "Give BUCKET" in start(bucket="").communicate()[0]


def test_ctrl_c_leaves_no_job_running(dataflow, start):
    dataflow.add_template("gs://dataflow-templates*", Script.holds("RUNNING"))
    process = start()
    dataflow.after("get", lambda _: process.send_signal(signal.SIGINT), skip=4)

    output, _ = process.communicate()

    assert process.returncode == 1 and "It was interrupted." in output
    assert [job.state for job in dataflow.jobs] == ["JOB_STATE_CANCELLED"] * 2


def test_it_says_so_if_it_cannot_find_the_job_of_a_launch_that_got_no_answer(dataflow, start):
    def interrupt(request):
        if "flex" in str(request.body):
            process.send_signal(signal.SIGINT)
            time.sleep(0.5)

    dataflow.settings.list_queued_jobs = False
    dataflow.add_template("gs://dataflow-templates*", Script.holds("QUEUED"))
    dataflow.after("launch", interrupt, times=None)
    process = start()

    output, _ = process.communicate()

    assert process.returncode == 1 and "-flex got no answer" in output and "No job is left" not in output
