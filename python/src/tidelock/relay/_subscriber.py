"""The subscriber: sealed packets in, messages out, each once and in order."""

import hashlib
import math
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from time import monotonic
from typing import Self

from .._errors import ClosedError, TidelockError
from .._keys import PrivateKey, PublicKey
from .._wire import now
from ._broker import Broker
from ._client import Client, deadline_in, log, random_name
from ._connection import Packet, Session
from ._documents import MARK, RETAIN, Relayed
from ._places import Place, Places, Stream, clock
from ._receiver import Receiver, WaitError
from ._reports import Delivery, Trouble
from ._state import State
from ._topics import Topics, check_filters, check_qos, covers, widest

# In seconds. The broker keeps the session of a subscriber with a state file for the first. Any
# other's only outlasts a broken connection.
_KEPT_SESSION, _PASSING_SESSION = 7 * 24 * 3600, 3600
# How often the state file is written and silence looked for, and the longest wait before a close is noticed.
_CHORES_EVERY, _SLICE = 1, 0.1
# A packet that takes longer has waited for a certificate or a proof, with the broker not listened to.
_LONGEST_PACKET = 0.01


@dataclass
class _Taken:
    """A new message, and all that changes once the caller is done with it."""

    delivery: Delivery
    packet: Packet
    stream: Stream
    place: Place
    given: bool = False


class Subscriber:
    """Iterates over the messages that a relay's TA has sealed for it. One thread may read, and any may close.

    A message counts as handled once the next is asked for, or the subscriber is closed. If an
    exception ends a `with` block, the last one does not: with a state file and QoS 1, it comes again.
    """

    def __init__(
        self,
        broker: str | Broker,
        relay: str,
        filters: str | Iterable[str],
        *,
        key: PrivateKey,
        fleet: PublicKey,
        qos: int = 1,
        state_file: str | os.PathLike[str] | None = None,
        on_trouble: Callable[[Trouble], object] | None = None,
        node: str | None = None,
        client_id: str | None = None,
        timeout: float | None = 60,
    ) -> None:
        """Check the relay's certificate, and subscribe. From then on, outlast any outage.

        Args:
            broker: A URL such as mqtts://broker, or a Broker with a login.
            relay: NAMESPACE/NAME.
            filters: One or more, with MQTT's + and #.
            key: That of a StreamClient which may subscribe.
            fleet: The fleet's public key.
            qos: The most that messages come with, 0 or 1.
            state_file: Keeps the subscriber's place, and has the broker keep its messages while it is away.
            on_trouble: Is told, from within read, of all that is missing or was not taken. It may
                raise, which loses nothing. Without it, those are warnings of the logger tidelock, as
                are any that it has yet to be told when the subscriber closes.
            node: If given, the only one of the relay's nodes to hear.
            client_id: Names the session at the broker.
            timeout: The seconds to wait here, or None for ever.
        """
        broker, deadline = Broker(broker) if isinstance(broker, str) else broker, deadline_in(timeout)
        self._filters = [filters] if isinstance(filters, str) else list(filters)
        check_filters(self._filters)
        check_qos(qos)
        topics = Topics(relay, node, key.public)
        self._broker, self._on_trouble = broker, on_trouble or (lambda trouble: log.warning("%s", trouble))
        self._session = _session(topics, self._filters, qos, client_id, kept=state_file is not None)
        self._lock, self._closed, self._left = threading.RLock(), False, False
        self._held: Packet | None = None
        self._taken: _Taken | None = None
        # When the broker was last listened to, and how much of the time since may count as listening.
        self._listened_at, self._credit = 0.0, 0.0
        self._chores_at, self._dirty = 0.0, True

        with ExitStack() as opened:
            self._state = None if state_file is None else opened.enter_context(closing(State(state_file)))
            saved = self._state.load() if self._state else None
            self._receiver = opened.enter_context(
                closing(Receiver(broker, topics, self._filters, key, fleet))
            )
            self._receiver.begin(deadline)
            self._client = opened.enter_context(closing(Client(broker, self._session)))
            self._client.begin(deadline)
            self._places = saved or Places(now())
            self._places.expect_only(self._filters_for)
            self._save()
            self._opened = opened.pop_all()

    def read(self, timeout: float | None = None) -> Delivery:
        """Wait for the next message, and let the broker forget the one before.

        It loses nothing by either error, and can be called again.

        Raises:
            TimeoutError: None came within the timeout, in seconds.
            StateError: The state file cannot be written.
        """
        deadline, overdue = deadline_in(timeout), False
        with self._lock:
            if not self._closed:
                self._finish()
            while not self._closed:
                if self._receiver.troubles:
                    self._on_trouble(self._receiver.troubles.popleft())
                elif self._taken:
                    self._taken.given = True
                    return self._taken.delivery
                elif overdue:
                    raise TimeoutError(f"no message came within {timeout} s")
                else:
                    self._step(min(deadline, monotonic() + _SLICE))
                    overdue = monotonic() >= deadline
        raise ClosedError("the subscriber is closed")

    def close(self) -> None:
        """Leave the broker, which ends an iteration. Without a state file, this ends the session there."""
        self._leave(handled=True)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Delivery:
        try:
            return self.read()
        except ClosedError:
            raise StopIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._leave(handled=error is None)

    def _step(self, deadline: float) -> None:
        """Deal with one packet, if that can be done by the deadline."""
        if monotonic() >= self._chores_at:
            self._chores_at = monotonic() + _CHORES_EVERY
            if quiet := self._places.find_quiet():
                self._receiver.troubles += quiet
                self._dirty = True
            self._save()
        while self._receiver.asks:
            self._client.publish(*self._receiver.asks.popleft(), 0)
        self._held = self._held or self._listen(deadline)
        if self._held:
            with suppress(WaitError):
                self._take(self._held, deadline)
                self._held = None

    def _listen(self, deadline: float) -> Packet | None:
        """Wait for a packet, and count that time towards Quiet.

        Silence between two calls counts too, or a caller that polls would never be told of any. So does
        the time on a packet that gave no message, or a flood of those would put it off.
        """
        began = monotonic()
        packet = self._client.read(deadline)
        credit = _LONGEST_PACKET if packet else math.inf
        between = min(began - self._listened_at, self._credit, credit)
        self._listened_at, self._credit = monotonic(), credit
        self._places.listened += between + self._listened_at - began
        return packet

    def _take(self, packet: Packet, deadline: float) -> None:
        passed = self._receiver.receive(packet, deadline)
        if passed and self._wants(passed[1]):
            instance, relayed = passed
            m, stream = relayed.message, (relayed.run, relayed.message.topic)
            retained = packet.retained and bool(m.flags & RETAIN)
            place, trouble = self._places.judge(relayed, instance, now(), retained=retained)
            if trouble:
                self._receiver.troubles.append(trouble)
            if place and not m.flags & MARK:
                delivery = Delivery(
                    topic=m.topic,
                    payload=m.payload,
                    publisher=relayed.publisher,
                    run=relayed.run.hex(),
                    number=m.index,
                    time=clock(m.stamp),
                    qos=packet.qos,
                    retained=retained,
                    node=instance.node,
                    trust=instance.certificate.trust,
                )
                self._taken, self._credit = _Taken(delivery, packet, stream, place), 0
                return
            if place:
                self._settle(stream, place)
        self._client.acknowledge(packet)

    def _wants(self, relayed: Relayed) -> bool:
        """The session may have had other filters, and a broker may send a copy for each that matches."""
        filters = self._filters_for(relayed.message.topic)
        return filters == 1 or (filters > 1 and not self._places.took_last(relayed))

    def _filters_for(self, topic: str) -> int:
        return sum(covers(one, topic) for one in self._filters)

    def _finish(self) -> None:
        """Be done with the message that read last returned."""
        if (taken := self._taken) and taken.given:
            self._settle(taken.stream, taken.place)
            self._taken = None
            self._client.acknowledge(taken.packet)

    def _settle(self, stream: Stream, place: Place) -> None:
        self._dirty = True
        self._receiver.troubles += self._places.settle(stream, place, now())

    def _save(self) -> None:
        if self._state and self._dirty:
            self._state.save(self._places)
            self._dirty = False

    def _leave(self, *, handled: bool) -> None:
        self._closed = True
        with self._lock:
            if self._left:
                return
            self._left, connected = True, self._client.connected
            with self._opened:
                if handled:
                    self._finish()
                for trouble in self._receiver.troubles:  # the state file will count them as told
                    log.warning("%s", trouble)
                self._save()
            if connected and self._session.seconds == _PASSING_SESSION:
                # The session otherwise expires, if the broker speaks MQTT 5.
                with (
                    closing(Client(self._broker, Session(self._session.client_id))) as clean,
                    suppress(TidelockError),
                ):
                    clean.begin(deadline_in(2))


def _session(topics: Topics, filters: list[str], qos: int, client_id: str | None, *, kept: bool) -> Session:
    wanted = [
        (topics.answers, 0),
        (topics.welcome, 0),
        *[(topics.out(one), int(qos)) for one in widest(filters)],
    ]
    if not kept:
        return Session(client_id or random_name(), wanted, _PASSING_SESSION if qos else 0)
    # Not the name that Go derives: a subscriber with another file would take this one's messages.
    name = hashlib.sha256(
        "\0".join(["python", str(topics.key), topics.relay, topics.node or "", *sorted(filters)]).encode()
    )
    return Session(client_id or f"tidelock{name.hexdigest()}"[:23], wanted, _KEPT_SESSION)
