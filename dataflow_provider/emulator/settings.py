"""The limits and optional habits of one emulator."""

from dataclasses import dataclass


@dataclass(slots=True)
class Settings:
    """Give these to ``Emulator(...)``, or change them on ``dataflow.settings`` at any time."""

    #: The concurrent-jobs quota of each project. None turns it off.
    max_active_jobs: int | None = 25
    #: The HTTP status of a refusal for that quota: 400 or 429.
    quota_status: int = 400
    #: The launch rate limit. None turns it off.
    launches_per_minute: int | None = 60
    #: The most jobs on a page.
    page_size: int = 100
    #: The most messages or log lines on a page.
    message_page_size: int = 1000
    #: Put an empty page, with a token, before every page of jobs, messages and log lines.
    empty_pages: bool = False
    #: False leaves queued jobs out of lists.
    list_queued_jobs: bool = True
    #: False refuses to cancel a queued job, as for a pending one.
    cancel_queued_jobs: bool = True
    #: Answer 409 to a validate-only launch while an active job holds the name.
    validation_conflicts: bool = False
    #: Demand a token that this emulator issued, for a key that it made.
    require_token: bool = False
    #: Seconds for which a token is good.
    token_lifetime: int = 3600
    #: False keeps answers out of ``dataflow.requests``, to save memory in long runs.
    record_answers: bool = True
