"""What a sender remembers between runs, so that each hello can name the incarnation before it.

The file and its lock are those of the Go sender, so either can follow the other. Where a run
paused is in a file that only Python reads, and holds only while the history names that incarnation.
"""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import monotonic

from . import _statefile
from ._errors import StateError
from ._frame import Hello
from ._grant import Grant
from ._plan import Plan
from ._wire import DAWN, Cursor

_TITLE, _PAUSE_TITLE = b"tidelock sender 1", b"tidelock pause 1"
# So many writes in a second cover only their own pane.
_EXACT_WRITES = 8
# The value is in Go's gob. These two messages describe its type, and the third holds it.
_GOB_TYPES = (
    b"\xff\x81\x03\x01\x02\xff\x82\x00\x01\x04\x01\x05Epoch\x01\x06\x00"
    b"\x01\x0bIncarnation\x01\xff\x84\x00\x01\x07Started\x01\x04\x00\x01\x07Horizon\x01\x04\x00\x00\x00",
    b"\xff\x83\x01\x01\x01\x02ID\x01\xff\x84\x00\x01\x06\x01\x20\x00\x00",
)


@dataclass(frozen=True)
class Saved:
    epoch: int = 0
    incarnation: bytes = bytes(16)
    started: int = 0
    horizon: int = 0
    """Later than every row that was ever taken in this epoch."""


@dataclass(frozen=True)
class Pause:
    """Where a run stopped, with all its frames in the node's checkpoint."""

    hello: Hello
    key: str
    """The instance's."""
    revision: int
    next: int
    watermark: int


class History:
    def __init__(self, folder: str | os.PathLike[str] | None, grant: Grant) -> None:
        plan = grant.plan
        name = hashlib.sha256(f'"{plan.uid}" "{plan.node}" "{grant.sender.name}"'.encode())
        self._path = None if folder is None else Path(folder).absolute() / name.hexdigest()[:32]
        self._lock: int | None = None
        self.pause: Pause | None = None
        """Where to go on, if anywhere."""
        try:
            self.saved = self._load(self._path) if self._path else Saved()
            if self.pause and self.pause.revision > plan.revision:
                raise StateError(
                    f"the node shows revision {plan.revision}, "
                    f"and this sender has seen it run revision {self.pause.revision}"
                )
            if self.saved.epoch > plan.epoch:
                # Going along with it would erase what the current computation knows this sender by.
                raise StateError(
                    f"the node shows revision {plan.revision}, "
                    f"and this sender has seen it run revision {self.saved.epoch}"
                )
        except BaseException:
            self.close()
            raise
        same = self.saved.incarnation, grant.sender.source.schema, str(grant.certificate.key)
        if self.pause and (self.pause.hello.incarnation, self.pause.hello.schema, self.pause.key) != same:
            self.pause = None
        if self.saved.epoch < plan.epoch and not self.pause:
            self.saved = Saved(epoch=plan.epoch, started=self.saved.started, horizon=DAWN)
        self.exact = self.saved.horizon
        """The horizon that the rows need. The saved one may be ahead of it."""
        self._burst_began, self._burst_from, self._burst_writes = 0.0, 0, 0

    def _load(self, path: Path) -> Saved:
        try:
            self._lock = _statefile.lock(path)
            if any(path.with_suffix(".spool").glob("*.frames")):
                raise StateError(
                    f"{path}.spool holds frames of a Go sender or of tidelock send, which this SDK cannot "
                    "deliver; run that sender again first, or remove the folder to give them up"
                )
            if (paused := path.with_suffix(".pause")).exists():
                self.pause = decode_pause(paused.read_bytes())
            return decode(path.read_bytes()) if path.exists() else Saved()
        except BlockingIOError:
            raise StateError(
                "another sender is running with this key; give each its own StreamClient"
            ) from None
        except (OSError, ValueError) as error:
            raise StateError(f"opening the sender's state in {path}: {error}") from error

    def cover(self, plan: Plan, latest: int) -> None:
        """Must succeed before a row of this time is taken. It writes at most once for a pane."""
        if latest >= self.saved.horizon or plan.epoch != self.saved.epoch:
            horizon = max(self.saved.horizon, plan.panes.end(latest + self._lead(latest)))
            self.save(replace(self.saved, epoch=plan.epoch, horizon=horizon))
        self.exact = max(self.exact, plan.panes.end(latest))

    def _lead(self, latest: int) -> int:
        """Say how far to cover ahead. A replay cannot wait for the disk at each of its panes."""
        if monotonic() - self._burst_began > 1:
            self._burst_began, self._burst_writes = monotonic(), 0
        self._burst_writes += 1
        if self._burst_writes <= _EXACT_WRITES:
            self._burst_from = latest
        return max(0, latest - self._burst_from)

    def set_pause(self, pause: Pause | None) -> None:
        """Record a pause. A run that goes on from one must first take it back."""
        if self._path:
            try:
                _statefile.write(self._path.with_suffix(".pause"), encode_pause(pause) if pause else b"")
            except OSError as error:
                raise StateError(f"saving the sender's state: {error}") from error
        self.pause = pause

    def save(self, saved: Saved) -> None:
        if self._path:
            try:
                _statefile.write(self._path, encode(saved))
            except OSError as error:
                raise StateError(f"saving the sender's state: {error}") from error
        self.saved = saved

    def settle(self, *, overtaken: bool) -> None:
        """Take back what was covered ahead, once no more rows can come."""
        settled = replace(self.saved, horizon=min(self.saved.horizon, self.exact))
        if overtaken:  # the horizon is too early, and naming no predecessor has the verifier assume the worst
            settled = replace(settled, incarnation=bytes(16))
        if self._lock is not None and settled != self.saved:
            self.save(settled)

    def close(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)


def encode_pause(pause: Pause) -> bytes:
    value = json.dumps(asdict(pause), default=bytes.hex).encode()
    return _statefile.join(_PAUSE_TITLE, value)


def decode_pause(content: bytes) -> Pause | None:
    title, text = _statefile.split(content)
    if title != _PAUSE_TITLE:
        return None  # the next hello then reports a restart
    value = json.loads(text)
    ids = {name: bytes.fromhex(value["hello"][name]) for name in ("schema", "incarnation", "previous")}
    return Pause(**value | {"hello": Hello(**value["hello"] | ids)})


def encode(saved: Saved) -> bytes:
    def unsigned(number: int) -> bytes:
        digits = number.to_bytes((number.bit_length() + 7) // 8)
        return bytes([number]) if number < 128 else bytes([256 - len(digits)]) + digits

    def signed(number: int) -> bytes:
        return unsigned(~number << 1 | 1 if number < 0 else number << 1)

    incarnation = b"".join(map(unsigned, (16, *saved.incarnation)))
    fields = unsigned(saved.epoch), incarnation, signed(saved.started), signed(saved.horizon)
    value = b"\xff\x82" + b"".join(b"\x01" + field for field in fields) + b"\x00"
    gob = b"".join(unsigned(len(message)) + message for message in (*_GOB_TYPES, value))
    return _statefile.join(_TITLE, gob)


def decode(content: bytes) -> Saved:
    title, value = _statefile.split(content)
    if title is None:
        return Saved()  # the hello then names no predecessor, and the verifier assumes the worst
    if title != _TITLE:
        raise ValueError(f"it holds {title!r}, and this release reads {_TITLE!r}")
    gob = Cursor(value)

    def unsigned() -> int:
        first = gob.unsigned(1)
        return first if first < 128 else int.from_bytes(gob.take(256 - first))

    def signed() -> int:
        number = unsigned()
        return ~(number >> 1) if number & 1 else number >> 1

    while (size := unsigned()) < gob.left:  # all messages but the last describe types
        gob.take(size)
    saved, field, _ = Saved(), 0, signed()
    while step := unsigned():
        match field := field + step:
            case 1:
                saved = replace(saved, epoch=unsigned())
            case 2:
                saved = replace(saved, incarnation=bytes(unsigned() for _ in range(unsigned())))
            case 3:
                saved = replace(saved, started=signed())
            case 4:
                saved = replace(saved, horizon=signed())
            case _:
                raise ValueError("a later release has added to it; upgrade tidelock")
    return saved
