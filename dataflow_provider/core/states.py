"""The one table of job states."""

from enum import Enum, auto

PREFIX = "JOB_STATE_"

UNKNOWN = "JOB_STATE_UNKNOWN"
STOPPED = "JOB_STATE_STOPPED"
QUEUED = "JOB_STATE_QUEUED"
PENDING = "JOB_STATE_PENDING"
RUNNING = "JOB_STATE_RUNNING"
PAUSING = "JOB_STATE_PAUSING"
PAUSED = "JOB_STATE_PAUSED"
CLEANING_UP = "JOB_STATE_RESOURCE_CLEANING_UP"
CANCELLING = "JOB_STATE_CANCELLING"
DRAINING = "JOB_STATE_DRAINING"
DONE = "JOB_STATE_DONE"
FAILED = "JOB_STATE_FAILED"
CANCELLED = "JOB_STATE_CANCELLED"
DRAINED = "JOB_STATE_DRAINED"
UPDATED = "JOB_STATE_UPDATED"


class Phase(Enum):
    STARTING = auto()
    UNDER_WAY = auto()
    ENDED = auto()


PHASES = {
    UNKNOWN: Phase.STARTING,
    STOPPED: Phase.STARTING,  # Despite its name, it means "not started yet".
    QUEUED: Phase.STARTING,
    PENDING: Phase.STARTING,
    RUNNING: Phase.UNDER_WAY,
    PAUSING: Phase.UNDER_WAY,
    PAUSED: Phase.UNDER_WAY,
    CLEANING_UP: Phase.UNDER_WAY,
    CANCELLING: Phase.UNDER_WAY,
    DRAINING: Phase.UNDER_WAY,
    DONE: Phase.ENDED,
    FAILED: Phase.ENDED,
    CANCELLED: Phase.ENDED,
    DRAINED: Phase.ENDED,
    UPDATED: Phase.ENDED,
}

# After these, data that a streaming job had buffered may be lost.
LOSSY_ENDS = frozenset({CANCELLED, FAILED})

# A short job can pass these between two polls.
IMPLIED_BY_DONE = frozenset({QUEUED, PENDING, RUNNING})


def phase(state: str) -> Phase:
    """The state's phase. A state that Google adds later counts as under way, and never as an end."""
    return PHASES.get(state or UNKNOWN, Phase.UNDER_WAY)


def has_reached(state: str, wanted: str) -> bool:
    return state == wanted or (state == DONE and wanted in IMPLIED_BY_DONE)


def short(state: str) -> str:
    return (state or UNKNOWN).removeprefix(PREFIX)
