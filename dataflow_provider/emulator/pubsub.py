"""Pub/Sub's topics and subscriptions. Callers hold the clock's lock."""

import itertools
import logging
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

log = logging.getLogger(__name__)

_MOST_IN_A_PULL = 100
_REDELIVERY_SECONDS = 1


@dataclass(kw_only=True)
class Delivery:
    """A message in one subscription."""

    id: int
    data: bytes
    attributes: Mapping[str, str]
    #: On this machine's clock, which is the one that the pipeline's code reads.
    published: float
    #: The job that has pulled it, and has not given it back.
    job_id: str = ""
    has_failed: bool = False
    not_before: float = 0
    #: The tables and topics to which a job has written it already, before that job ended with it still in a window.
    written_to: frozenset[str] = frozenset()


@dataclass(eq=False)
class Subscription:
    topic: str = ""
    #: By id, the messages that no job has processed.
    backlog: dict[int, Delivery] = field(default_factory=dict)
    #: Those that are processed but not acknowledged, as a window or a timer still holds them.
    held: dict[int, Delivery] = field(default_factory=dict)

    def pull(self, job_id: str, *, only_failed: bool) -> list[Delivery]:
        """New messages go first, so that those which always fail keep none waiting."""
        now = time.time()
        due = (each for each in self.backlog.values() if not each.job_id and each.not_before <= now)
        due = (each for each in due if each.has_failed or not only_failed)
        ordered = sorted(due, key=lambda each: (each.not_before, each.id))[:_MOST_IN_A_PULL]
        pulled = [each for each in ordered if each.written_to == ordered[0].written_to]
        for each in pulled:
            each.job_id = job_id
        return pulled

    def hold(self, message_id: int, written_to: frozenset[str]) -> None:
        self.held[message_id] = self.backlog.pop(message_id)
        self.held[message_id].written_to |= written_to

    def give_back(self, message_id: int) -> None:
        each = self.backlog[message_id]
        each.job_id, each.has_failed, each.not_before = "", True, time.time() + _REDELIVERY_SECONDS

    def release(self, job_id: str) -> None:
        """Give the next job all that this one has not acknowledged."""
        self.backlog |= {key: self.held.pop(key) for key, each in list(self.held.items()) if each.job_id == job_id}
        for each in self.backlog.values():
            if each.job_id in (job_id, ""):
                each.job_id, each.has_failed, each.not_before = "", False, 0


class PubSub:
    """Every topic and subscription exists."""

    def __init__(self) -> None:
        self.subscriptions: defaultdict[str, Subscription] = defaultdict(Subscription)
        self._ids = itertools.count(1)

    def subscription(self, name: str) -> Subscription:
        return self.subscriptions[_checked(name, "subscriptions")]

    def subscribe(self, name: str, topic: str) -> None:
        self.subscription(name).topic = _checked(topic, "topics")

    def publish(self, name: str, data: bytes, attributes: Mapping[str, str]) -> None:
        if "/subscriptions/" in _checked(name, "topics|subscriptions"):
            subscriptions = [self.subscription(name)]
        elif not (subscriptions := [each for each in self.subscriptions.values() if each.topic == name]):
            log.warning("%s has no subscription, so Pub/Sub drops the message. Call add_subscription first.", name)
        message_id, now = next(self._ids), time.time()
        for each in subscriptions:
            each.backlog[message_id] = Delivery(id=message_id, data=data, attributes=attributes, published=now)


def _checked(name: str, kinds: str) -> str:
    if not re.fullmatch(f"projects/[^/]+/({kinds})/[^/]+", name):
        forms = " or ".join(f"projects/PROJECT/{kind}/NAME" for kind in kinds.split("|"))
        raise ValueError(f"{name!r} is not a full name in Pub/Sub. Write {forms}.")
    return name
