"""What all documents share. docs/formats.md gives the formats."""

import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from enum import Enum
from time import time_ns
from typing import Any

from ._errors import FormatError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
# Times are microseconds since EPOCH. Dawn is before any row, and dusk after the end.
DAWN, DUSK = -(1 << 62), 1 << 62
MIN_TIME, MAX_TIME = -62135596800_000000, 253402300799_999999


class Kind(Enum):
    """The header of each document that a client meets: TL, its kind and its version."""

    BUNDLE = b"TLB\x01"
    CERTIFICATE = b"TLC\x01"
    CONTROL = b"TLc\x01"
    DELIVERY = b"TLD\x01"
    FRAME = b"TLF\x01"
    HELLO = b"TLH\x01"
    LETTER = b"TLK\x01"
    LOGIN = b"TLl\x01"
    MESSAGE = b"TLM\x01"
    OFFER = b"TLO\x01"
    PART = b"TLR\x01"
    PLAN = b"TLP\x01"
    VERDICT = b"TLV\x01"

    def __str__(self) -> str:
        return self.name.lower()

    def encode(self, value: object) -> bytes:
        return self.value + json.dumps(value, separators=(",", ":")).encode()

    @contextmanager
    def decoding(self, document: bytes, newest: int = 1) -> Iterator["Cursor"]:
        """Give what follows the header. Whatever is wrong with that becomes a FormatError."""
        if document[:3] != self.value[:3] or len(document) < 4:
            raise FormatError(f"malformed {self}: it is something else")
        if not self.value[3] <= document[3] <= newest:
            raise FormatError(f"the {self} has format version {document[3]}; upgrade tidelock")
        try:
            yield Cursor(document[4:])
        except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
            raise FormatError(f"malformed {self}: {error!r:.200}") from error


class Cursor:
    """Reads little-endian values, and never past the end."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    @property
    def left(self) -> int:
        return len(self._data) - self._at

    def take(self, size: int) -> bytes:
        if size > self.left:
            raise FormatError("cut short")
        self._at += size
        return self._data[self._at - size : self._at]

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def signed(self) -> int:
        return int.from_bytes(self.take(8), "little", signed=True)

    def blob(self) -> bytes:
        return self.take(self.unsigned(4))

    def name(self) -> str:
        return self.blob().decode()

    def each(self) -> range:
        return range(self.unsigned(2))

    def json(self) -> Any:
        return json.loads(self.take(self.left))


def nonce(number: int, index: int) -> bytes:
    return struct.pack("<QI", number, index)


def now() -> int:
    return time_ns() // 1000


def instant(text: str) -> datetime:
    # The window of a row from the year 1 can start before it, which datetime cannot hold.
    if text.startswith("0000"):
        return datetime.min.replace(tzinfo=UTC)
    return datetime.fromisoformat(text)


def duration(nanoseconds: int) -> timedelta:
    return nanoseconds // 1000 * MICROSECOND


def check_pipeline(pipeline: str) -> None:
    if pipeline.count("/") != 1:
        raise ValueError(f"the pipeline {pipeline!r} must be given as NAMESPACE/NAME")
