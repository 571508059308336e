"""When to try a call again."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import NamedTuple

import tenacity

from dataflow_provider.core.errors import DataflowError, NotFoundError, TransientError
from dataflow_provider.core.times import now

_MOST_REFUSALS = 10
_REFUSAL_INTERVALS = (timedelta(seconds=0.5), timedelta(seconds=6))
_LONGEST_MISSING = timedelta(minutes=10)
_LONGEST_BACKOFF = timedelta(minutes=5)


def retrying(attempts: int, seconds: float) -> tenacity.AsyncRetrying:
    """Repeat a call at once, within a limit on attempts and on time."""
    return tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type((TransientError, NotFoundError)),
        stop=tenacity.stop_after_attempt(attempts) | tenacity.stop_before_delay(seconds),
        wait=tenacity.wait_exponential(0.125, max=15) + tenacity.wait_random_exponential(0.125, max=15),
        reraise=True,
    )


def backoff(poll_interval: timedelta, pauses_so_far: int, jitter: float) -> timedelta:
    """How long a task pauses. It doubles each time, and `jitter`, from 0 to 1, spreads out a backfill's tasks."""
    seconds = poll_interval.total_seconds() * 2 ** min(pauses_so_far, 5)
    longest = max(_LONGEST_BACKOFF, poll_interval).total_seconds()
    return timedelta(seconds=min(seconds, longest) * (1 + jitter / 4))


class Refusals(NamedTuple):
    """The 403s and 404s since the last call that worked.

    Dataflow now and then gives either for a call that is fine. So a task fails only on the tenth in a row, or, for a
    job that it has seen, once the 404 has lasted ten minutes.
    """

    in_a_row: int = 0
    missing_since: datetime | None = None

    def after(self, error: DataflowError, *, job_was_seen: bool) -> Refusals:
        if job_was_seen and isinstance(error, NotFoundError):
            return self._replace(missing_since=self.missing_since or now())
        return self._replace(in_a_row=self.in_a_row + 1)

    @property
    def is_lasting(self) -> bool:
        is_gone = self.missing_since is not None and now() - self.missing_since >= _LONGEST_MISSING
        return is_gone or self.in_a_row >= _MOST_REFUSALS

    def interval(self, poll_interval: timedelta) -> timedelta | None:
        """The time until the next call, so that ten take under a minute. None if there is no count to finish."""
        shortest, longest = _REFUSAL_INTERVALS
        return max(shortest, min(poll_interval, longest)) if self.in_a_row else None
