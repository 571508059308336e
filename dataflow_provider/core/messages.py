"""A job's messages."""

from __future__ import annotations

from typing import NamedTuple

from dataflow_provider.core.record import Json

PREFIX = "JOB_MESSAGE_"
IMPORTANCES = tuple(PREFIX + name for name in ("DEBUG", "DETAILED", "BASIC", "WARNING", "ERROR"))
ERROR = IMPORTANCES[-1]


class Message(NamedTuple):
    id: str
    importance: str
    text: str
    time: str

    @classmethod
    def from_api(cls, body: Json) -> Message:
        return cls(*(body.get(key, "") for key in ("id", "messageImportance", "messageText", "time")))

    def result(self) -> Json:
        return self._asdict()
