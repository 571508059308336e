"""Run ``dataflow-provider`` as a user does, from a terminal."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("dataflow-provider"))


@contextlib.contextmanager
def started(*arguments, env=None):
    with subprocess.Popen(
        [COMMAND, *arguments],
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_until(process, text):
    output = ""
    for line in process.stdout:
        output += line
        if text in line:
            return output
    raise AssertionError(f"The command ended without printing {text!r}:\n{output}")


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)
