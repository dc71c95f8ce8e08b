"""Hellos and frames: what a sender seals."""

import hashlib
import struct
from base64 import b64encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ._keys import PrivateKey, PublicKey, sign, wrap
from ._plan import Source
from ._wire import Kind, nonce

MAX_ROWS = (1 << 16) - 1
MAX_NARROW_SPAN = (1 << 32) - 1
# How struct and NumPy spell each type's cell. That of a string is the offset of its end.
CELLS = {"bool": "?", "int32": "i", "int64": "q", "float32": "f", "float64": "d", "string": "I"}

# A value that fits its field. A string is in UTF-8.
Cell = int | float | bytes | None


@dataclass(frozen=True)
class Hello:
    """Opens an incarnation: one unbroken run of frames, numbered from 0."""

    sender: str
    schema: bytes
    incarnation: bytes
    previous: bytes
    started: int
    horizon: int

    def encode(self) -> bytes:
        name = self.sender.encode()
        times = struct.pack("<qq", self.started, self.horizon)
        ids = self.schema + self.incarnation + self.previous
        return Kind.HELLO.value + struct.pack("<I", len(name)) + name + ids + times


def seal_hello(hello: Hello, sender: PrivateKey, instance: PublicKey) -> tuple[bytes, AESGCM]:
    """Draw a session key. Return the signed hello that takes it to the instance, and its cipher."""
    key, clear = AESGCM.generate_key(128), hello.encode()
    wrapped = wrap(instance, b"tidelock/1 session" + hashlib.sha256(clear).digest(), key)
    return sign(sender, clear + wrapped), AESGCM(key)


@dataclass(frozen=True)
class Progress:
    """What a frame says besides its rows."""

    watermark_before: int
    watermark_after: int
    stamp: int
    rejected: int
    revision: int
    end: bool = False


class Session:
    """Seals the frames that one run gives to an incarnation. Its key is new, and is never stored."""

    def __init__(self, hello: Hello, sender: PrivateKey, instance: PublicKey, first: int = 0) -> None:
        self.hello, self._cipher = seal_hello(hello, sender, instance)
        self._sender, self._incarnation, self._next = sender, hello.incarnation, first

    @property
    def next(self) -> int:
        """The sequence number of the frame that seal will make."""
        return self._next

    def join(self, uid: str, node: str, first: int) -> dict[str, str]:
        """Offer the frames to an instance, from first on."""
        offer = {"uid": uid, "node": node, "incarnation": self._incarnation.hex(), "first": first}
        signed = sign(self._sender, Kind.OFFER.encode(offer))
        return {
            "uid": uid,
            "hello": b64encode(self.hello).decode(),
            "offer": b64encode(signed).decode(),
        }

    def seal(self, p: Progress, rows: bytes) -> bytes:
        # The number is spent first, so that not even an interrupt can repeat a nonce.
        number, self._next = self._next, self._next + 1
        clear = Kind.FRAME.value + struct.pack("<16sQQ?", self._incarnation, number, p.revision, p.end)
        content = struct.pack("<qqqI", p.watermark_before, p.watermark_after, p.stamp, p.rejected)
        return clear + self._cipher.encrypt(nonce(number, 0), content + rows, clear)


def room(source: Source) -> tuple[int, int]:
    """Return the bytes that a frame has for rows, and the most that a row takes beside its text."""
    fields = source.fields
    headers_and_tag = 37 + 39 + 16
    cells = sum(struct.calcsize("<" + CELLS[field.type]) for field in fields)
    return (256 << 10) - headers_and_tag - 2 * len(fields), 8 + cells + (len(fields) + 7) // 8


def join_columns(
    rows: int, base: int, wide: bool, offsets: bytes, columns: Iterable[tuple[bytes, bytes]]
) -> bytes:
    """Lay out the rows of a frame. Each column is a bitmap of its nulls, and its cells."""
    pieces = [struct.pack("<Hq?", rows, base, wide), offsets]
    for nulls, cells in columns:
        pieces += [b"\x01" + nulls if any(nulls) else b"\x00", cells]
    return b"".join(pieces)


def encode_rows(source: Source, rows: Sequence[tuple[int, Sequence[Cell]]]) -> bytes:
    times = [time for time, _ in rows]
    base = min(times, default=0)
    wide = max(times, default=0) - base > MAX_NARROW_SPAN
    offsets = struct.pack(f"<{len(rows)}{'Q' if wide else 'I'}", *[time - base for time in times])
    columns = (_column(field.type, [cells[i] for _, cells in rows]) for i, field in enumerate(source.fields))
    return join_columns(len(rows), base, wide, offsets, columns)


def _column(kind: str, cells: list[Cell]) -> tuple[bytes, bytes]:
    nulls = bytearray((len(cells) + 7) // 8)
    for row, cell in enumerate(cells):
        if cell is None:
            nulls[row >> 3] |= 1 << (row & 7)
    layout = f"<{len(cells)}{CELLS[kind]}"
    if kind == "string":
        texts = [cell if isinstance(cell, bytes) else b"" for cell in cells]
        return bytes(nulls), struct.pack(layout, *accumulate(map(len, texts))) + b"".join(texts)
    return bytes(nulls), struct.pack(layout, *[0 if cell is None else cell for cell in cells])
