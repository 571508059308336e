"""Pick from a job's errors the one that explains it."""

from __future__ import annotations

import re
from collections.abc import Iterable

_SAYS_NOTHING = re.compile(r"Workflow failed\.?$|.*a work item has failed \d+ times", re.DOTALL)


def explains(error: str) -> bool:
    return not _SAYS_NOTHING.match(error.strip())


def ranked(errors: Iterable[str]) -> list[str]:
    """Each error once, the most telling first."""
    distinct = dict.fromkeys(error.strip() for error in errors if error.strip())
    return sorted(distinct, key=lambda error: (not explains(error), "Traceback" not in error))


def cause_line(error: str) -> str:
    lines = error.strip().splitlines()
    return lines[-1] if "Traceback" in error else lines[0]
