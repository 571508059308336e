"""The processes that are measured. Each is started anew, and reports on its last line."""

import asyncio
import gc
import os
import sys


async def start(module, *arguments, **environment):
    command = [sys.executable, "-m", f"benchmarks.measured.{module}", *map(str, arguments)]
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    return await asyncio.create_subprocess_exec(*command, **pipes, env=os.environ | environment, limit=1 << 24)


def collect_as_airflow_does():
    """Restore Python's own threshold, which the suite raises, and freeze what is loaded, as Airflow does to fork."""
    gc.set_threshold(700)
    gc.freeze()
