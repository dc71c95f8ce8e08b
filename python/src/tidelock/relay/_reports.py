"""What a subscriber gives: messages, and word of those that it did not get or did not take."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum


@dataclass(frozen=True)
class Delivery:
    """A message that the relay's TA has sealed for this subscriber."""

    topic: str
    payload: bytes
    publisher: str
    """The name of its StreamClient."""
    run: str
    number: int
    """Counts the run's messages on this topic, from 0."""
    time: datetime
    """The publisher's clock."""
    qos: int
    retained: bool
    """Whether the broker had it from before the subscription."""
    node: str
    trust: str
    """hardware, development or simulated. Only hardware protects anything."""


class TroubleKind(StrEnum):
    """The reports of docs/relay.md."""

    GAP = "Gap"
    QUIET = "Quiet"
    FORGED = "Forged"
    MISROUTED = "Misrouted"
    REPEATED = "Repeated"
    OLD = "Old"
    REVOKED = "Revoked"
    UNATTESTED = "Unattested"
    NO_GRANT = "NoGrant"


@dataclass(frozen=True)
class Trouble:
    """Something that a subscriber did not get, or did not take.

    Its node, topic and publisher are set as far as they are known. Of one that is forged or
    unattested, they are only what the broker says. str() is fit for a terminal all the same.
    """

    kind: TroubleKind
    detail: str
    node: str = ""
    topic: str = ""
    publisher: str = ""
    first: int = 0
    """The number of a gap's first message, or of the one that was not taken."""
    count: int = 0
    """How many messages a gap has."""

    def __str__(self) -> str:
        topic = f" on {self.topic[:512]!r}" if self.topic else ""
        publisher = f" from {self.publisher}" if self.publisher else ""
        return f"{self.kind}{topic}{publisher}: {self.detail}"
