"""Finds replays, gaps and silence. It has no clock, and does no I/O."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from .._wire import EPOCH, MAX_TIME, MICROSECOND, MIN_TIME
from ._attested import Instance
from ._documents import CLOSES_TOPIC, MARK, Relayed
from ._reports import Trouble, TroubleKind

# Past this many the oldest quarter is forgotten, and messages from before those count as old.
MAX_PLACES = 1 << 16
# How many microseconds a publisher's clock may be behind a subscriber's.
_CLOCK_SLACK = 60_000_000

# The messages of one run on one topic. Each of its subscribers is due them all.
Stream = tuple[bytes, str]


def clock(stamp: int) -> datetime:
    return EPOCH + max(MIN_TIME, min(stamp, MAX_TIME)) * MICROSECOND


@dataclass(frozen=True, slots=True)
class Place:
    """How far a stream has come."""

    publisher: str
    following: bool
    """Whether all later messages are due. After a retained one from before the subscription, they are not."""
    sequence: int = 0
    """The least that a message or a mark can have and be new."""
    index: int = 0
    """That of the next message."""
    stamp: int = 0
    patience: float = 0
    """The seconds of listening within which more must come, or 0 if nothing is expected."""


class Places:
    def __init__(self, now: int) -> None:
        # Runs that began after since are due whole. A message from before floor is refused, unless
        # its stream is followed.
        self._since, self._floor = now, now - _CLOCK_SLACK
        self._places: dict[Stream, Place] = {}
        self._quiet_at: dict[Stream, float] = {}
        self.listened = 0.0
        """How long the subscriber has waited for the broker. Silence counts only then."""

    def took_last(self, relayed: Relayed) -> bool:
        """Say whether a delivery is the one that its stream has come to."""
        at = self._places.get((relayed.run, relayed.message.topic))
        return bool(at and at.sequence == relayed.message.sequence + 1)

    def judge(
        self, relayed: Relayed, by: Instance, now: int, *, retained: bool
    ) -> tuple[Place | None, Trouble | None]:
        """Return where an authentic delivery takes its stream, if it is new. Only settle changes anything."""
        m, publisher = relayed.message, relayed.publisher
        is_mark = bool(m.flags & MARK)
        known = self._places.get((relayed.run, m.topic))
        # A stamp in the future shows that the publisher's clock is ahead by at least so much.
        # Of a retained message, it may be by any more.
        ahead = max(0, m.stamp - now)
        dated = not ahead or not retained or known is not None
        at = known or Place(publisher, dated and relayed.started > self._since + ahead)

        def refuse(kind: TroubleKind, detail: str) -> tuple[None, Trouble | None]:
            trouble = Trouble(kind, f"message {m.index} {detail}", by.node, m.topic, publisher, m.index)
            return None, None if is_mark or retained else trouble  # retained ones come at each connection

        if m.sequence < at.sequence:
            return refuse(TroubleKind.REPEATED, "has come before, or after a later one")
        if m.stamp < self._floor and not retained and not at.following:
            return refuse(TroubleKind.OLD, f"is from {clock(m.stamp):%FT%T%z}")

        gap = None
        if at.following and (count := m.index - at.index) > 0:
            which = f"message {at.index} is" if count == 1 else f"messages {at.index} to {m.index - 1} are"
            gap = Trouble(TroubleKind.GAP, f"{which} missing", by.node, m.topic, publisher, at.index, count)
        following = at.following or not retained or (dated and m.stamp > self._since)
        patience = by.quiet_after + by.rest * is_mark if following and not m.flags & CLOSES_TOPIC else 0
        return Place(publisher, following, m.sequence + 1, m.index + (not is_mark), m.stamp, patience), gap

    def settle(self, stream: Stream, place: Place, now: int) -> list[Trouble]:
        """Move a stream on. Report those that are given up to make room, while more of them was due."""
        self._keep(stream, place)
        return self._forget(now) if len(self._places) > MAX_PLACES else []

    def _keep(self, stream: Stream, place: Place) -> None:
        self._places[stream] = place
        if place.patience:
            self._quiet_at[stream] = self.listened + place.patience
        else:
            self._quiet_at.pop(stream, None)

    def _forget(self, now: int) -> list[Trouble]:
        last = sorted(place.stamp for place in self._places.values())[len(self._places) // 4]
        due = [stream for stream in self._quiet_at if self._places[stream].stamp <= last]
        found = [self._give_up(stream, "the subscriber follows too many runs and topics") for stream in due]
        self._places = {stream: place for stream, place in self._places.items() if place.stamp > last}
        # A publisher whose clock is ahead must not make the others' messages old.
        self._floor = max(self._floor, min(last + 1, now))
        self._since = max(self._since, self._floor)
        return found

    def find_quiet(self) -> list[Trouble]:
        """Report each stream once that should have been heard by now."""
        overdue = [
            (stream, self._places[stream].stamp)
            for stream, at in self._quiet_at.items()
            if self.listened > at
        ]
        return [
            self._give_up(stream, f"nothing has come since {clock(at):%FT%T%z}") for stream, at in overdue
        ]

    def expect_only(self, subscribed: Callable[[str], object]) -> None:
        """A state file may be from a subscription with other filters."""
        for stream in [stream for stream in self._quiet_at if not subscribed(stream[1])]:
            self._keep(stream, replace(self._places[stream], patience=0))

    def _give_up(self, stream: Stream, why: str) -> Trouble:
        at = self._places[stream]
        self._keep(stream, replace(at, patience=0))
        detail = f"{why}, so messages from {at.index} on may be missing"
        return Trouble(TroubleKind.QUIET, detail, "", stream[1], at.publisher, at.index)

    def encode(self) -> bytes:
        places = [
            [run.hex(), topic, at.publisher, at.following, at.sequence, at.index, at.stamp, at.patience]
            for (run, topic), at in self._places.items()
        ]
        return json.dumps({"since": self._since, "floor": self._floor, "places": places}).encode()

    @classmethod
    def decode(cls, value: bytes) -> Self:
        said = json.loads(value)
        places = cls(said["since"])
        places._floor = said["floor"]
        for run, topic, *fields in said["places"]:
            places._keep((bytes.fromhex(run), topic), Place(*fields[:6]))
        return places
