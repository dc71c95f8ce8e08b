"""What the fleet key tells a client: the instance's certificate, and its plan."""

import hashlib
import json
from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from ._errors import TrustError
from ._keys import PublicKey, verify
from ._wire import DAWN, DUSK, EPOCH, Cursor, Kind, duration, instant


@dataclass(frozen=True)
class Field:
    """One typed value of a source's rows."""

    name: str
    type: str
    """bool, int32, int64, float32, float64 or string."""
    max_bytes: int
    """The most that a string takes in UTF-8."""


@dataclass(frozen=True)
class Source:
    """The rows that a sender sends."""

    name: str
    fields: tuple[Field, ...]
    timed: bool
    """Whether rows bring their time. Otherwise it is the sender's clock."""
    max_delay: timedelta
    max_ahead: timedelta
    schema: bytes
    """A digest that changes whenever the source does."""


@dataclass(frozen=True)
class Certificate:
    """The fleet's word that a key lives in an attested TA, and which plan that runs."""

    node: str
    revision: int
    trust: str
    """hardware, development or simulated. Only hardware protects anything."""
    key: PublicKey
    plan: bytes
    expires: datetime
    quiet_after: timedelta
    revoked: bool
    issued: datetime = field(default=EPOCH, compare=False)


@dataclass(frozen=True)
class Panes:
    """How a plan cuts time. With local days, its panes are even on a grid of local time."""

    every: int
    """A pane's length, or 0 without a window."""
    shifts: tuple[tuple[int, int], ...]
    """From each instant on, how far the grid is ahead of UTC."""

    def floor(self, time: int) -> int:
        """Return where on the grid the pane of an instant starts."""
        if not DAWN < time < DUSK:
            return time
        if self.shifts:
            after = bisect_right(self.shifts, time, key=lambda shift: shift[0])
            time += self.shifts[max(0, after - 1)][1]
        return time - time % self.every

    def end(self, time: int) -> int:
        """Return the instant at which the pane of an instant ends."""
        if not self.every:
            return DUSK
        pane = self.floor(time) + self.every
        for i, (start, offset) in enumerate(self.shifts):
            reached = max(pane - offset, start) if i else pane - offset
            if i + 1 == len(self.shifts) or reached < self.shifts[i + 1][0]:
                return reached
        return pane


@dataclass(frozen=True)
class ListedSender:
    name: str
    source: Source
    key: PublicKey


@dataclass(frozen=True)
class Relay:
    """What only a relay's plan has."""

    access: bytes
    """The root of the access list's hash tree."""
    rotate_keys_every: timedelta


@dataclass(frozen=True)
class Plan:
    digest: bytes
    uid: str
    node: str
    revision: int
    epoch: int
    pipeline: str
    panes: Panes
    sources: tuple[Source, ...]
    senders: tuple[ListedSender, ...]
    relay: Relay | None = None


@dataclass(frozen=True)
class Welcome:
    certificate: bytes
    plan: bytes


def open_certificate(fleet: PublicKey, document: bytes) -> Certificate:
    with Kind.CERTIFICATE.decoding(verify(fleet, Kind.CERTIFICATE, document)) as body:
        said = body.json()
        return Certificate(
            node=said["node"],
            revision=said["revision"],
            trust=said["trust"],
            key=PublicKey.parse(said["key"]),
            plan=bytes.fromhex(said["plan"]),
            expires=instant(said["issued"]) + duration(said["certificateLifetime"]),
            quiet_after=duration(said["quietAfter"]),
            revoked=said.get("revoked", False),
            issued=instant(said["issued"]),
        )


def open_plan(fleet: PublicKey, document: bytes) -> Plan:
    signed = verify(fleet, Kind.PLAN, document)
    with Kind.PLAN.decoding(signed, newest=3) as body:
        uid, node, revision, epoch = body.name(), body.name(), body.unsigned(8), body.unsigned(8)
        panes, schemas = _program(Cursor(body.blob()))
        senders = [(body.name(), body.unsigned(2), PublicKey(body.take(130))) for _ in body.each()]
        for _ in body.each():  # the readers
            body.name(), body.take(130)
        manifest = json.loads(body.blob())
        name, relay = manifest["name"], None
        if signed[3] == 3:  # a relay may have the name of a pipeline
            name, relay = (
                f"relay/{name}",
                Relay(body.take(32), duration(manifest["relay"]["rotateKeysEvery"])),
            )
        if body.left and signed[3] != 2:  # version 2 goes on with outlets, which are for the TA
            raise ValueError("bytes left over")
        sources = tuple(_source(*pair) for pair in zip(manifest["sources"], schemas, strict=True))
        return Plan(
            digest=hashlib.sha256(signed).digest(),
            uid=uid,
            node=node,
            revision=revision,
            epoch=epoch,
            pipeline=f"{manifest['namespace']}/{name}",
            panes=panes,
            sources=sources,
            senders=tuple(ListedSender(name, sources[i], key) for name, i, key in senders),
            relay=relay,
        )


def open_welcome(fleet: PublicKey, welcome: Welcome) -> tuple[Certificate, Plan]:
    certificate, plan = open_certificate(fleet, welcome.certificate), open_plan(fleet, welcome.plan)
    if certificate.revoked or certificate.plan != plan.digest:
        raise TrustError("the node showed a certificate that does not cover its plan")
    return certificate, plan


def _program(body: Cursor) -> tuple[Panes, list[bytes]]:
    """Read a program as far as its sources' schemas. The stages that follow are the TA's."""
    size = body.signed()
    if version_2 := size in (-2, -3):  # version 3 adds only scripts, at the end
        size = body.signed()
    if size < 0:
        raise ValueError("the program is of a later version; upgrade tidelock")
    every = body.signed()
    shifts = tuple((body.signed(), body.signed()) for _ in body.each()) if version_2 else ()
    schemas = []
    for _ in body.each():
        schemas.append(body.take(32))
        body.signed()
        body.take(3 * body.unsigned(2))
    return Panes(every, shifts), schemas


def _source(said: Any, schema: bytes) -> Source:
    fields = said["fields"] or ()
    return Source(
        name=said["name"],
        fields=tuple(Field(f["name"], f["type"], f.get("maxBytes", 0)) for f in fields),
        timed=bool(said["time"].get("from")),
        max_delay=duration(said["time"]["maxDelay"]),
        max_ahead=duration(said["time"]["maxAhead"]),
        schema=schema,
    )
