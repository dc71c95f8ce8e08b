"""One connection to a broker. paho speaks MQTT on it, and is left to do no more.

Across connections, paho would drop messages of QoS 0, queue those of QoS 1 without limit, and
send an old connection's acknowledgement on a new one, where it stands for another message. It
also ignores the limits that a broker states. So each connection has a paho client of its own.
"""

import select
import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from .._errors import RefusedError, TidelockError, TrustError, UnreachableError
from ._broker import Broker, address, password, tls

# In seconds. A broker drops a client that says nothing for one and a half times the last.
PATIENCE, _PING_EVERY, _KEEP_ALIVE = 10, 10, 30
# How many messages may wait for their acknowledgements, in each direction.
_WINDOW = 1024
# Room for the largest delivery, with the longest topic and as much again for properties.
_MAX_PACKET_BYTES, _READ_BYTES = 256 << 10, 64 << 10
_UNSUPPORTED_VERSION = 0x84


@dataclass(frozen=True)
class Session:
    """What a client asks of the broker."""

    client_id: str
    subscriptions: Sequence[tuple[str, int]] = ()
    """Each is a filter and its QoS."""
    seconds: int = 0
    """How long to keep its messages while it is away. In MQTT 3.1.1, any is for ever."""


@dataclass(frozen=True)
class Packet:
    topic: str
    payload: bytes
    qos: int
    retained: bool = False
    id: int = 0
    connection: object = field(default=None, repr=False)
    """Only this one can acknowledge it."""


class _VersionError(UnreachableError):
    """The broker may speak another version of MQTT."""


class _Paho(paho.Client):
    """Mends how paho reads, for which it has no setting. tests/test_relay_mqtt.py holds each of these."""

    unread = memoryview(b"")
    heard = False
    failure: OSError | None = None
    may_read: Callable[[], bool]

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self.may_read():
            raise BlockingIOError
        # paho keeps all that a packet announces, up to 256 MiB. Cut, it counts as forged.
        if bufsize > _MAX_PACKET_BYTES:
            del self._in_packet["packet"][_MAX_PACKET_BYTES:]
        if not self.unread:  # paho asks for a header byte by byte
            try:
                self.unread, self.heard = memoryview(super()._sock_recv(_READ_BYTES)), True
            except ssl.SSLError as error:
                self.failure = error
                raise
        data, self.unread = self.unread[:bufsize], self.unread[bufsize:]
        return bytes(data)

    def _handle_publish(self) -> MQTTErrorCode:
        try:
            return super()._handle_publish()
        except Exception:  # noqa: BLE001 - its decoders raise many kinds
            # A publisher chooses the properties, and paho refuses some that brokers pass on. They must
            # cost only their message, or it would come again on each connection.
            packet, has_id = self._in_packet["packet"], bool(self._in_packet["command"] & 6)
            packet[2 + int.from_bytes(packet[:2]) + 2 * has_id :] = b"\x00?"
            return super()._handle_publish()

    def ping(self) -> None:
        """paho would hang up on a broker whose answer waits behind messages that there is no room for."""
        self._send_pingreq()


class Connection:
    """Belongs to one thread. After an error it is of no more use."""

    def __init__(
        self,
        session: Session,
        *,
        has_room: Callable[[], bool],
        received: Callable[[Packet], None],
        taken: Callable[[int, str | None], None],
    ) -> None:
        """taken is told of a message that is written, at QoS 0, or else acknowledged; and of any refusal."""
        self.subscribed = not session.subscriptions
        self.quota, self.max_packet_bytes = _WINDOW, 1 << 28
        self._session, self._has_room, self._received, self._taken = session, has_room, received, taken
        self._paho: _Paho
        self._logged_in = self._leaving = False
        self._error: TidelockError | None = None
        self._ping_every: float = _PING_EVERY
        self._pinged = self._drained = monotonic()
        self._unheard = 0.0

    def open(self, broker: Broker) -> None:
        try:
            self._log_in(broker, v5=broker.version != "3.1.1")
        except _VersionError:
            if broker.version:
                raise
            self._log_in(broker, v5=False)
        if self._session.subscriptions:
            self._paho.subscribe(list(self._session.subscriptions))

    def _log_in(self, broker: Broker, *, v5: bool) -> None:
        session, (host, port, secure) = self._session, address(broker)
        self._error = None
        self._paho = client = _Paho(
            CallbackAPIVersion.VERSION2,
            session.client_id,
            clean_session=None if v5 else not session.seconds,
            protocol=paho.MQTTv5 if v5 else paho.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.may_read, client.connect_timeout, client.max_inflight_messages = self._may_read, PATIENCE, 0
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_publish = self._on_message, self._on_publish
        client.on_disconnect, client.on_socket_close = self._on_disconnect, self._on_socket_close
        client.on_socket_register_write = lambda *_: None  # with this, paho writes only in loop_write
        options: dict[str, Any] = {}
        if v5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval, properties.ReceiveMaximum = session.seconds, _WINDOW
            options = {"clean_start": not session.seconds, "properties": properties}
        try:
            if broker.username:
                client.username_pw_set(broker.username, password(broker))
            if context := tls(broker):
                client.tls_set_context(context)
            client.connect(host, port, _KEEP_ALIVE, **options)
            self._socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            deadline = monotonic() + PATIENCE
            while not self._logged_in and monotonic() < deadline:
                self.turn(1)
        except ssl.SSLCertVerificationError as error:
            raise TrustError(f"the broker's certificate is not trusted: {error.verify_message}") from error
        except (OSError, ValueError) as error:
            raise UnreachableError(str(error)) from error
        except UnreachableError as error:
            self.close()
            if self._error:
                raise
            # Some brokers hang up on a version that they do not know.
            hint = "" if secure else "; check the port, and whether it needs mqtts://"
            raise _VersionError(f"{error} at the login{hint}") from error
        if not self._logged_in:
            raise UnreachableError(f"the broker did not answer the login in {PATIENCE} s")

    @property
    def writing(self) -> bool:
        """Whether some of what it was given has yet to be written."""
        return self._paho.want_write()

    def publish(self, packet: Packet) -> int:
        return self._paho.publish(packet.topic, packet.payload, packet.qos).mid

    def acknowledge(self, packet: Packet) -> None:
        if packet.connection is self:
            self._paho.ack(packet.id, packet.qos)

    def turn(self, seconds: float, alarm: socket.socket | None = None) -> None:
        """Wait until there is something to write or to read, or the alarm has, and do that."""
        client, began, reading = self._paho, monotonic(), self._may_read()
        if self._logged_in and began - self._pinged >= self._ping_every:
            self._pinged = began
            client.ping()
        poll = select.poll()
        poll.register(self._socket(), select.POLLIN * reading | select.POLLOUT * self.writing)
        if alarm:
            poll.register(alarm, select.POLLIN)
        events = dict(poll.poll(0 if reading and client.unread else 1000 * min(seconds, self._ping_every)))
        if not reading and events.get(self._socket().fileno(), 0) & (select.POLLHUP | select.POLLERR):
            raise UnreachableError("the broker hung up")
        client.heard = False
        self._exchange()
        self._unheard = 0 if client.heard else self._unheard + reading * (monotonic() - began)
        if self._unheard > self._ping_every + PATIENCE:
            raise UnreachableError(f"the broker has not answered a ping in {PATIENCE} s")
        if not self.writing:
            self._drained = monotonic()
        elif monotonic() - self._drained > 3 * PATIENCE:
            raise UnreachableError("the broker does not read what it is sent")

    def _exchange(self) -> None:
        client = self._paho
        try:
            code = client.loop_write() or client.loop_read()
            # What follows the login is left for a later turn, as it may be a hang-up.
            while not code and self.subscribed and client.unread and self._may_read():
                code = client.loop_read()
        except Exception as error:
            raise UnreachableError(f"the broker sent a malformed packet: {error!r:.200}") from error
        if self._error:
            raise self._error
        if code == MQTTErrorCode.MQTT_ERR_PROTOCOL:
            raise UnreachableError("what answered does not follow MQTT")
        if code or not client.socket():
            raise UnreachableError(
                f"TLS failed: {client.failure}" if client.failure else "the broker hung up"
            )

    def leave(self) -> None:
        """Write what is left, and say goodbye. The session stays."""
        self._leaving, deadline = True, monotonic() + 1
        self._paho.disconnect()
        with suppress(TidelockError):
            while monotonic() < deadline:
                self.turn(0.1)

    def close(self) -> None:
        self._leaving = False
        if hasattr(self, "_paho") and self._paho.socket():
            self._socket().close()

    def _socket(self) -> socket.socket:
        opened = self._paho.socket()
        assert isinstance(opened, socket.socket)
        return opened

    def _may_read(self) -> bool:
        return not self._logged_in or self._has_room()

    def _on_connect(self, _: object, __: object, ___: object, reason: ReasonCode, said: object) -> None:
        if reason.value == _UNSUPPORTED_VERSION:
            self._error = _VersionError("the broker does not speak this version of MQTT")
        elif reason.is_failure:
            self._error = RefusedError(f"the broker refuses the login: {str(reason).lower()}")
        else:
            self._logged_in = True
            self.quota = min(self.quota, getattr(said, "ReceiveMaximum", self.quota))
            self.max_packet_bytes = getattr(said, "MaximumPacketSize", self.max_packet_bytes)
            self._ping_every = min(_PING_EVERY, (getattr(said, "ServerKeepAlive", 0) or _KEEP_ALIVE) / 3)

    def _on_subscribe(
        self, _: object, __: object, ___: int, reasons: list[ReasonCode], *____: object
    ) -> None:
        if any(reason.is_failure for reason in reasons):
            self._error = RefusedError("the broker refuses the subscription; check its access list")
        else:
            self.subscribed = True

    def _on_message(self, _: object, __: object, m: paho.MQTTMessage) -> None:
        if m.qos > 1:
            raise ValueError("its QoS is over 1")
        # A session that the broker has kept may bring messages first.
        self.subscribed = True
        self._received(Packet(m.topic, bytes(m.payload), m.qos, m.retain, m.mid, self))

    def _on_publish(self, _: object, __: object, mid: int, reason: ReasonCode, ___: object) -> None:
        self._taken(mid, str(reason).lower() if reason.is_failure else None)

    def _on_disconnect(
        self, _: object, __: object, flags: paho.DisconnectFlags, reason: ReasonCode, ___: object
    ) -> None:
        if flags.is_disconnect_packet_from_server:
            self._error = UnreachableError(f"the broker hung up: {str(reason).lower()}")

    def _on_socket_close(self, _: object, __: object, closing: Any) -> None:
        # To close a socket with bytes unread would reset it, and could lose the last that were written.
        deadline = monotonic() + 1
        with suppress(OSError):
            while self._leaving and (left := deadline - monotonic()) > 0:
                closing.settimeout(left)
                self._leaving = bool(closing.recv(_READ_BYTES))
