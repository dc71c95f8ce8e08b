"""A client that stays connected and subscribed, and publishes in order across its connections."""

import logging
import math
import os
import socket
import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from .._errors import TidelockError, UnreachableError
from ._broker import Broker
from ._connection import PATIENCE, Connection, Packet, Session

# Each box is full with this many messages, or bytes of them.
OUTBOX_MESSAGES, INBOX_MESSAGES, BOX_BYTES = 8192, 1024, 8 << 20
# paho is given this much to write at a time.
_BATCH_BYTES = 64 << 10
# The pause before a client dials again doubles between these seconds.
_MIN_PAUSE, _MAX_PAUSE = 0.02, 2

log = logging.getLogger("tidelock")


def deadline_in(timeout: float | None) -> float:
    return math.inf if timeout is None else monotonic() + timeout


def wait_until(changed: threading.Condition, holds: Callable[[], object], deadline: float) -> bool:
    return bool(changed.wait_for(holds, None if deadline == math.inf else deadline - monotonic()))


def random_name() -> str:
    """Return the 23 bytes that every broker takes."""
    return f"tidelock{os.urandom(8).hex()}"[:23]


def _size(packet: Packet) -> int:
    return len(packet.topic) + len(packet.payload)


class Client:
    """Its own thread alone touches the connection. Any may call the rest."""

    def __init__(
        self, broker: Broker, session: Session, refused: Callable[[str], None] = log.warning
    ) -> None:
        """refused is told of a message that the broker will not take. It must not call the client."""
        self.connected = False
        self._broker, self._session, self._refused = broker, session, refused
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._begun = False
        self._error: TidelockError | None = None

        # The outbox keeps messages by their numbers until the broker has them. This connection has
        # been given those before sent, and flying has the number for each of its identifiers.
        self._outbox: OrderedDict[int, Packet] = OrderedDict()
        self._published = self._sent = self._outbox_bytes = 0
        self._flying: dict[int, int] = {}
        self._inbox: deque[Packet] = deque()
        self._inbox_bytes = 0
        self._receipts: list[Packet] = []

        self._alarm, self._bell = socket.socketpair()
        self._rung = False
        self._thread = threading.Thread(target=self._run, name="tidelock-mqtt", daemon=True)
        self._thread.start()

    def begin(self, deadline: float) -> None:
        """Wait for the subscription. A wrong address or login is an error at once."""
        with self._changed:
            wait_until(self._changed, lambda: self._begun or self._error, deadline)
            if not self._begun:
                error = self._error or UnreachableError("it has not answered")
                kind = UnreachableError if isinstance(error, UnreachableError) else type(error)
                raise kind(f"{self._broker.url}: {error}")

    def publish(self, topic: str, payload: bytes, qos: int) -> None:
        """Queue a message, however many there are. wait_for_room is what bounds them."""
        with self._changed:
            self._outbox[self._published] = packet = Packet(topic, payload, qos)
            self._published += 1
            self._outbox_bytes += _size(packet)
            self._ring()

    @property
    def full(self) -> bool:
        with self._changed:
            return self._published - self._first() >= OUTBOX_MESSAGES or self._outbox_bytes >= BOX_BYTES

    def wait_for_room(self, deadline: float) -> None:
        self._wait(lambda: not self.full, deadline)

    def wait_until_taken(self, deadline: float) -> None:
        """Wait until the broker has taken, or refused, all messages so far."""
        count = self._published
        self._wait(lambda: self._first() >= count, deadline)

    def read(self, deadline: float) -> Packet | None:
        with self._changed:
            wait_until(self._changed, lambda: self._inbox or self._closed.is_set(), deadline)
            if not self._inbox:
                return None
            if not self._has_room():
                self._ring()
            self._inbox_bytes -= _size(self._inbox[0])
            return self._inbox.popleft()

    def acknowledge(self, packet: Packet) -> None:
        """Let the broker forget a message. If its connection has ended, the broker sends it again."""
        if packet.qos:
            with self._changed:
                self._receipts.append(packet)
                self._ring()

    def stop(self) -> None:
        """Begin to leave the broker, and give up what it has not taken."""
        with self._changed:
            self._ring()
            self._closed.set()
            self._changed.notify_all()

    def close(self) -> None:
        self.stop()
        self._thread.join(3 if self.connected else 0.1)  # one that is dialling ends by itself

    def _first(self) -> int:
        return next(iter(self._outbox), self._published)

    def _has_room(self) -> bool:
        return len(self._inbox) + len(self._receipts) < INBOX_MESSAGES and self._inbox_bytes < BOX_BYTES

    def _wait(self, holds: Callable[[], bool], deadline: float) -> None:
        with self._changed:
            wait_until(self._changed, lambda: holds() or self._closed.is_set(), deadline)
            if not holds():
                why = "the client was closed" if self._closed.is_set() else self._error or "it is behind"
                raise UnreachableError(f"{self._broker.url} has not taken every message: {why}")

    def _ring(self) -> None:
        if not self._rung and not self._closed.is_set():
            self._bell.send(b"\x00")
            self._rung = True

    def _run(self) -> None:
        pause = 0.0
        with self._alarm, self._bell:
            while not self._closed.wait(pause):
                began = monotonic()
                connection = Connection(
                    self._session, has_room=self._has_room, received=self._receive, taken=self._take
                )
                try:
                    connection.open(self._broker)
                    self._serve(connection)
                except TidelockError as error:
                    self._lose(error)
                except Exception as error:  # noqa: BLE001 - callers would wait for ever on a dead thread
                    self._lose(UnreachableError(repr(error)))
                finally:
                    connection.close()
                # No sooner, or two clients of one name would take turns as fast as they can.
                pause = (
                    _MIN_PAUSE if monotonic() - began > PATIENCE else min(2 * pause + _MIN_PAUSE, _MAX_PAUSE)
                )

    def _lose(self, error: TidelockError) -> None:
        with self._changed:
            news = self._begun and str(error) != str(self._error)
            self.connected, self._error = False, error
            self._changed.notify_all()
        if news and not self._closed.is_set():
            log.warning("%s: %s; trying again", self._broker.url, error)

    def _serve(self, connection: Connection) -> None:
        with self._changed:
            self._sent, self._flying = self._first(), {}
        while True:
            with self._changed:
                if self._rung:
                    with suppress(BlockingIOError):
                        self._alarm.recv(16, socket.MSG_DONTWAIT)
                    self._rung = False
                if connection.subscribed and not self.connected:
                    self.connected, self._begun, self._error = True, True, None
                    self._changed.notify_all()
                leaving = self._closed.is_set()
                if leaving or not connection.writing:
                    self._give(connection)
            if leaving:
                connection.leave()
                return
            connection.turn(1, self._alarm)

    def _give(self, connection: Connection) -> None:
        for packet in self._receipts:
            connection.acknowledge(packet)
        self._receipts.clear()
        given = 0
        while self._sent < self._published and given < _BATCH_BYTES and len(self._flying) < connection.quota:
            number, self._sent = self._sent, self._sent + 1
            if not (outgoing := self._outbox.get(number)):
                continue
            size, most = _size(outgoing), connection.max_packet_bytes
            if size + 10 > most:  # the broker would hang up, now and each time that it was sent again
                self._settle(number, f"it takes no packet over {most} bytes, and one has more than {size}")
            else:
                self._flying[connection.publish(outgoing)] = number
                given += size

    def _receive(self, packet: Packet) -> None:
        with self._changed:
            self._inbox.append(packet)
            self._inbox_bytes += _size(packet)
            self._changed.notify_all()

    def _take(self, identifier: int, refusal: str | None) -> None:
        with self._changed:
            if identifier in self._flying:
                self._settle(self._flying.pop(identifier), refusal)

    def _settle(self, number: int, refusal: str | None) -> None:
        if refusal:
            self._refused(f"the broker refused a message: {refusal}")
        self._outbox_bytes -= _size(self._outbox.pop(number))
        self._changed.notify_all()
