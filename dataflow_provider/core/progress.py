"""How far one try has come."""

from __future__ import annotations

from datetime import datetime

from pydantic import ConfigDict, Field

from dataflow_provider.core.deployment import Handover
from dataflow_provider.core.jobs import Job
from dataflow_provider.core.ownership import Intent
from dataflow_provider.core.record import Json, Record
from dataflow_provider.core.tails import Tail
from dataflow_provider.core.waits import Outcome


class Progress(Record):
    """It travels through the trigger and its event, so it is a stored format, and holds no secret.

    Its times are on Airflow's clock, unless their names say otherwise.
    """

    model_config = ConfigDict(frozen=False)

    started: datetime
    # None if it was stored without one.
    try_number: int | None = None
    # The task's arguments as the try first read them, but for those that make the launch request.
    arguments: Json = Field(default_factory=dict)
    # The project that the credentials name, where nothing else gives one.
    project_id: str = ""
    # The task's own job.
    job: Job | None = None
    outcomes: dict[str, Outcome] = Field(default_factory=dict)
    # The key in `outcomes` of the wait that is deferred.
    pending: str = ""
    tails: dict[str, Tail] = Field(default_factory=dict)
    pauses: int = 0
    refusals: int = 0
    refused_since: datetime | None = None

    # A launch.
    run_started: datetime | None = None
    # One that may have made a job.
    intent: Intent | None = None
    has_searched: bool = False
    unanswered_launches: int = 0
    name_clashes: int = 0
    # See `Owner.launches`.
    launches: dict[str, str] = Field(default_factory=dict)
    # The ids of this try's jobs that failed because the project had no room for them.
    over_quota: frozenset[str] = frozenset()
    has_missed_labels: bool = False
    # When `job` was created; whether it is known to be batch; the digest of the base URL of its Airflow.
    accepted: datetime | None = None
    is_batch: bool = False
    base_url: str = ""

    # A streaming deploy.
    started_on_dataflows_clock: datetime | None = None
    is_validated: bool = False
    handover: Handover | None = None
    watched: dict[str, Outcome] = Field(default_factory=dict)
    # What to tell a person while no job serves, and none has been launched.
    outage: str = ""


class Poke(Record):
    """What a sensor in reschedule mode keeps from one run to the next."""

    # `TaskTry.launch`, which names the try.
    launch: str
    job: Job | None
    refused_since: datetime | None
