"""What a relay's clients need of MQTT, and paho does not do by itself."""

import socket
import threading
from contextlib import closing

import pytest
from broker import delivery
from node import eventually
from samples import FLEET, SENDER

from tidelock import RefusedError, UnreachableError
from tidelock.relay import Broker, Publisher, _client, _connection
from tidelock.relay._client import Client, deadline_in
from tidelock.relay._connection import Session


@pytest.fixture
def client(broker):
    with closing(Client(Broker(broker.url), Session("test", [("welcome/answers", 0)]))) as connected:
        assert connected.read(deadline_in(60)).retained
        yield connected


def test_messages_of_both_qos_outlast_a_connection_in_order(broker):
    broker.connack, broker.puback = b"\x00\x03\x21\x00\x02", None  # it takes two at a time, and keeps them
    with broker.publisher() as publisher:
        for i, qos in enumerate([1, 1, 1, 0, 1]):
            publisher.publish("ward/a", str(i), qos=qos)
        first = broker.peer
        eventually(lambda: len(first.unanswered) >= 2)
        with pytest.raises(UnreachableError, match="has not taken every message"):
            publisher.flush(0.05)
        broker.puback = 0
        broker.reconnect()
    assert len(first.unanswered) == 2
    assert b"".join(m.payload for m in broker.messages()) == b"01234"


@pytest.mark.parametrize(("limit", "value"), [("OUTBOX_MESSAGES", 3), ("BOX_BYTES", 3000)])
def test_a_publisher_waits_while_its_outbox_is_full(broker, monkeypatch, limit, value):
    monkeypatch.setattr(_client, limit, value)
    broker.puback = None
    with broker.publisher() as publisher:
        for _ in range(3):
            publisher.publish("ward/a", bytes(800), timeout=0)
        with pytest.raises(UnreachableError, match="it is behind"):
            publisher.publish("ward/a", "no room", timeout=0.01)
        broker.puback = 0
        broker.reconnect()
        publisher.publish("ward/a", "room")
    assert [m.index for m in broker.messages()] == [0, 1, 2, 3, 4]


def test_a_message_that_is_too_large_for_the_broker_costs_only_itself(broker):
    broker.connack = b"\x00\x05\x27" + (1000).to_bytes(4)
    with broker.publisher() as publisher:
        publisher.publish("ward/a", bytes(1000))
        publisher.publish("ward/a", "next")
        with pytest.raises(RefusedError, match="no packet over 1000 bytes"):
            publisher.flush()
    assert broker.messages()[0].payload == b"next"


def test_an_acknowledgement_is_void_on_another_connection(broker, client):
    broker.peer.deliver(b"old", 7)
    old = client.read(deadline_in(60))
    broker.reconnect()
    broker.peer.deliver(b"new", 8)
    while not (new := client.read(deadline_in(60))).qos:
        pass
    client.acknowledge(old)
    client.acknowledge(new)
    eventually(lambda: broker.peer.acknowledged)
    assert broker.peer.acknowledged == [8]


def test_a_full_inbox_stops_reading_and_keeps_the_connection(broker, monkeypatch, request):
    monkeypatch.setattr(_client, "INBOX_MESSAGES", 4)
    monkeypatch.setattr(_connection, "_PING_EVERY", 0.01)
    client = request.getfixturevalue("client")
    for i in range(100):
        broker.peer.deliver(b"%d" % i)
    eventually(lambda: len(client._inbox) >= 4)
    pings = broker.peer.pings
    eventually(lambda: broker.peer.pings > pings + 3)
    assert len(client._inbox) == 4
    assert [int(client.read(deadline_in(60)).payload) for _ in range(100)] == list(range(100))
    assert len(broker.peers) == 1


def test_a_broker_that_falls_silent_is_left(broker, monkeypatch, request):
    monkeypatch.setattr(_connection, "_PING_EVERY", 0.01)
    request.getfixturevalue("client")
    first = broker.peer
    first.write = lambda *_: None
    monkeypatch.setattr(_connection, "PATIENCE", 0.1)
    eventually(lambda: broker.peer is not first)


def test_a_huge_packet_is_not_kept(broker, client):
    sender = threading.Thread(target=broker.peer.deliver, args=[bytes(16 << 20), 1])
    sender.start()
    packet = client.read(deadline_in(60))
    sender.join()
    assert packet.id == 1
    assert 0 < len(packet.payload) < 1 << 20


def test_properties_that_paho_refuses_cost_only_their_message(broker):
    troubles = []
    with broker.subscriber(on_trouble=troubles.append) as subscriber:
        first = broker.peer
        first.deliver(b"anything", 1, properties=b"\x03\x00\x03" + "\ufeff".encode())
        first.deliver(delivery(0), 2)
        assert subscriber.read(60).number == 0
    assert [trouble.kind for trouble in troubles] == ["Forged"]
    assert first.acknowledged == [1, 2]


def test_a_broker_that_knows_only_the_older_version_is_asked_in_that(broker):
    broker.connack = b"\x01"
    with pytest.raises(UnreachableError):
        broker.publisher()
    assert broker.versions[:2] == [5, 4]


def test_a_wrong_address_or_login_is_an_error_at_once(broker):
    broker.suback = 0x87
    with pytest.raises(RefusedError, match="refuses the subscription"):
        broker.publisher(timeout=None)
    broker.connack = b"\x86\x00"
    with pytest.raises(RefusedError, match="bad user name or password"):
        broker.subscriber(timeout=None)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"mqtt://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(UnreachableError, match="refused"):
            Publisher(url, "lab/ward", key=SENDER, fleet=FLEET.public, timeout=None)


@pytest.mark.parametrize(
    ("url", "options", "why"),
    [
        ("broker:1883", {}, "must be a URL"),
        ("mqtt://broker:port", {}, "must be a URL"),
        ("mqtt://broker/ward", {}, "names only the broker"),
        ("mqtt://me:secret@broker", {}, "holds a login"),
        ("mqtt://broker", {"password": "secret"}, "needs a username"),
        ("mqtt://broker", {"ca_file": "ca.crt"}, "mqtts://"),
        ("mqtts://broker", {"ca_file": __file__}, "as PEM"),
        ("mqtts://broker", {"cert_file": "tls.crt"}, "go together"),
        ("mqtt://broker", {"version": 5}, "version of MQTT"),
    ],
)
def test_a_broker_is_checked_before_it_is_dialled(url, options, why):
    with pytest.raises(ValueError, match=why) as caught:
        Broker(url, **options)
    assert "secret" not in str(caught.value)
