"""Times as Dataflow writes them."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone

import pendulum

# As a DAG's author may give them.
Duration = float | str | timedelta
Moment = str | datetime

EPOCH = datetime.fromtimestamp(0, timezone.utc)

# How far Dataflow's clock may be from ours when a time is used to narrow a search.
CLOCK_SKEW = timedelta(minutes=5)


def now() -> datetime:
    return datetime.now(timezone.utc)


def in_utc(moment: datetime) -> datetime:
    """A plain datetime in UTC. As in Airflow, one without a zone is taken to be UTC."""
    return datetime.fromtimestamp(pendulum.instance(moment).timestamp(), timezone.utc)


def parse_time(text: str) -> datetime:
    """Dataflow sends 0 to 9 fraction digits, so its times do not sort as text. No time sorts first."""
    if not text:
        return EPOCH
    parsed = pendulum.parse(text)
    if not isinstance(parsed, datetime):
        raise ValueError(f"not a point in time: {text}")
    return in_utc(parsed)


def format_time(moment: datetime) -> str:
    return in_utc(moment).isoformat().replace("+00:00", "Z")


def earliest(*moments: datetime | None) -> datetime | None:
    return min((moment for moment in moments if moment), default=None)
