"""Each make target that the suite does not run still starts."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.versions import AIRFLOW

ROOT = Path(__file__).parents[1]
# These run pytest on the suite, or only other people's programs.
RUN_BY_THE_SUITE = {"test", "test-all", "test-lowest", "test-quick", "lint", "constraints"}
TARGETS = sorted(set(re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.M)[1].split()) - RUN_BY_THE_SUITE)


@pytest.mark.slow
@pytest.mark.skipif(AIRFLOW < (3, 4), reason="They are run on the default version")
@pytest.mark.parametrize("target", TARGETS)
def test_the_targets_program_loads(target):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}
    command = ["make", "--dry-run", "--silent", target]
    printed = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True).stdout
    program, *arguments = shlex.split(printed.splitlines()[-1])
    only_load = "--collect-only" if program.endswith("pytest") else "--help"

    command = [Path(sys.executable).with_name(Path(program).name), *arguments, only_load]
    started = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert started.returncode == 0 and re.search(r"usage: |\d+ tests? collected", started.stdout), started
