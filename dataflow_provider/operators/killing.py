"""What a launch or a deploy does when Airflow ends it on its worker."""

from __future__ import annotations

import threading
from typing import Any

from dataflow_provider import _compat
from dataflow_provider.client.abandoning import WANTS_ITS_JOB
from dataflow_provider.flows.launching import abandon_now
from dataflow_provider.flows.session import Session
from dataflow_provider.host import AirflowHost

# Airflow kills the worker about five seconds after its signal.
_HANDLER_SECONDS = 3


class Kill:
    """Airflow gives no reason. The task's state tells a user's act from an eviction, which leaves the job alone."""

    def __init__(self, session: Session, ti: Any) -> None:
        self.is_unwanted = False
        self._session, self._ti = session, ti
        self._thread: threading.Thread | None = None

    def on_signal(self) -> None:
        """The signal may have interrupted a call to Airflow, whose lock a call from its handler would wait for."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._after_signal, name="dataflow-kill", daemon=True)
            self._thread.start()
            self._thread.join(_HANDLER_SECONDS)

    def finish(self) -> None:
        """Before the task leaves its worker. It also covers a launch that was in flight when the signal came."""
        if self._thread:
            self._thread.join()
        if self.is_unwanted:
            abandon_now(self._session)

    def check(self) -> str | None:
        """Ask Airflow for the task's state, and act on it. A worker is told of a change only at its next heartbeat."""
        session = self._session
        try:
            state = _compat.task_state(self._ti)
        except Exception as error:
            session.log.warning("The task's state could not be read (%r), so its job was left alone.", error)
            return "running"
        # The task carries on until Airflow kills it, some seconds from now.
        session.may_launch = state == "running"
        self.is_unwanted = state not in WANTS_ITS_JOB
        if state == "restarting" and isinstance(session.host, AirflowHost):
            session.host.note_clear()
        if self.is_unwanted and session.cancels_on_kill and (job := session.progress.job):
            # Said first, as a job that is starting can refuse a cancel for longer than this worker lives.
            session.log.warning(
                "Airflow is ending this worker. If no line below tells the job's fate, check %s", job.url
            )
        return state

    def _after_signal(self) -> None:
        state = self.check()
        if self.is_unwanted:
            abandon_now(self._session)
        else:
            self._session.log.info(
                "This worker was told to stop while the task is %s, so it left the job alone.", state
            )
