"""Whether to list the active jobs or to get each: whichever takes fewer requests."""

import math
from dataclasses import dataclass, field

from dataflow_provider.core import errors
from dataflow_provider.core.job import Job

# A list must save more than this, as a job that has changed can cost a Get Job on top.
_LEAST_SAVING = 2
# A project's jobs and the caller's rights change, so what a list taught is forgotten after this.
_MEMORY_SECONDS = 600


@dataclass
class ListingCosts:
    """What earlier lists have shown. The number of pages depends on everyone's jobs, so it has to be learnt."""

    pages: float = 1
    learnt_at: float = -math.inf
    # The state of each job that the last list left out. It would be left out again until that changes.
    unlisted: dict[str, str] = field(default_factory=dict)
    has_just_failed: bool = False

    def page_budget(self, jobs: list[Job], now: float) -> int:
        """The most pages that are worth reading to see these jobs. Zero means: get each."""
        listable = sum(self.unlisted.get(job.id) != job.current_state for job in jobs)
        pages = self.pages if now - self.learnt_at < _MEMORY_SECONDS else 1
        return max(listable // 2, int(pages) + 1) if listable > pages + _LEAST_SAVING else 0

    def learn(self, pages: int, missing: list[Job], now: float, *, is_whole: bool) -> None:
        # A list that was cut short is longer than it is worth, by an unknown amount.
        self.pages = pages if is_whole else 2 * pages + len(missing)
        self.unlisted = {job.id: job.current_state for job in missing} if is_whole else {}
        self.learnt_at, self.has_just_failed = now, False

    def should_get_after(self, error: errors.DataflowError, now: float) -> bool:
        """Whether to get each job after the list failed. In an outage, that would only multiply the failed calls."""
        if isinstance(error, errors.QuotaError) or not isinstance(error, (errors.ApiError, errors.WrongRegionError)):
            return False
        if isinstance(error, errors.TransientError):
            is_lasting, self.has_just_failed = self.has_just_failed, True
            return is_lasting
        # These credentials may get but not list.
        self.pages, self.learnt_at = math.inf, now
        return True
