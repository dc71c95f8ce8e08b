"""Stands in for a broker of MQTT 5, and for the relay lab/ward behind it. A test says what they send."""

import hashlib
import json
import os
import socket
import struct
import threading
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from node import eventually
from samples import FLEET, INSTANCE, READER, SENDER, session_key, vector

from tidelock import relay
from tidelock._keys import sign, wrap
from tidelock._wire import Kind, nonce, now
from tidelock.relay._documents import Message, _message, join_packet, split_packet

NODE, SECOND = "edge-1.lab", 10**6
GRANT = hashlib.sha256(vector("grant-publisher")).digest()


def welcome(revision=3, node=NODE, edit=(b"", b""), fleet=FLEET, **certified):
    """Sign the frozen plan anew, with some of its bytes replaced. A node's name must keep its length."""
    plan = vector("plan-relay")[:-64].replace(struct.pack("<QQ", 3, 1), struct.pack("<QQ", revision, 1), 1)
    plan = plan.replace(NODE.encode(), node.encode()).replace(*edit)
    certificate = json.loads(vector("certificate-relay")[4:-64]) | {
        "node": node,
        "revision": revision,
        "plan": hashlib.sha256(plan).hexdigest(),
        "issued": datetime.now(UTC).isoformat(),
    }
    return {
        "certificate": b64encode(sign(fleet, Kind.CERTIFICATE.encode(certificate | certified))).decode(),
        "plan": b64encode(sign(fleet, plan)).decode(),
    }


def delivery(
    index, *, sequence=None, flags=1, revision=3, age=0, began=0, topic="ward/a", signer=INSTANCE, to=READER
):
    """Do the TA's part. The payload is the index, and the run began so many seconds before it."""
    key, name, lane, stamp = os.urandom(16), os.urandom(16), os.urandom(16), now() - age * SECOND
    letter = sign(signer, Kind.LETTER.value + name + wrap(to.public, b"tidelock/1 letter" + name, key))
    sequence = index if sequence is None else sequence
    plain = (
        struct.pack("<Q16sq32sI5s", revision, bytes(16), stamp - began * SECOND, GRANT, 5, b"bed-7")
        + Kind.MESSAGE.value
        + struct.pack("<QQBQI", sequence, revision, flags, index, len(topic))
        + topic.encode()
        + struct.pack("<q", stamp)
        + b"%d" % index
    )
    clear = Kind.DELIVERY.value + lane + bytes(8)
    cipher = AESGCM(HKDF(SHA256(), 16, None, b"tidelock/1 delivery" + lane).derive(key))
    return join_packet(letter, clear + cipher.encrypt(nonce(0, 0), plain, clear))


def opened(packet) -> Message:
    hello, sealed = split_packet(packet)
    end = 33 + int.from_bytes(sealed[29:33], "little")
    number = nonce(int.from_bytes(sealed[4:12], "little"), 0)
    return _message(sealed[:end] + session_key(hello).decrypt(number, sealed[end:], sealed[:end]))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


class Peer:
    """One connection."""

    def __init__(self, opened_socket):
        self.socket, self.lock = opened_socket, threading.Lock()
        self.filters, self.acknowledged, self.unanswered, self.pings = "", [], [], 0

    def write(self, first, body):
        with self.lock, suppress(OSError):
            self.socket.sendall(bytes([first]) + varint(len(body)) + body)

    def send(self, topic, payload, id=0, retain=False, properties=b"", node=NODE):
        topic = f"tidelock/lab/ward/{node}/{topic}".encode()
        head = len(topic).to_bytes(2) + topic + (id.to_bytes(2) if id else b"") + varint(len(properties))
        self.write(0x30 | 2 * bool(id) | retain, head + properties + payload)

    def deliver(self, payload, id=0, topic="ward/a", **options):
        self.send(f"out/id/{topic}", payload, id, **options)

    def tell(self, **answer):
        self.send("answers/id", Kind.CONTROL.encode({"answer": answer}))

    def hang_up(self):
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


class Broker:
    def __init__(self):
        self.welcomes = {NODE: welcome()}
        # A test may change the end of a CONNACK, the codes of a SUBACK and a PUBACK, and an ask's answer.
        self.connack, self.suback, self.puback, self.answer = b"\x00\x00", 0, 0, lambda ask: {}
        self.peers, self.packets, self.topics, self.asks, self.versions = [], [], [], [], []
        self.accepting = threading.Event()  # while it is clear, logins wait
        self.accepting.set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        self._threads = [threading.Thread(target=self._accept)]
        self._threads[0].start()

    def stop(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._threads[0].join()
        self._listener.close()
        for peer in self.peers:
            peer.hang_up()
        for thread in self._threads:
            thread.join()

    def publisher(self, **options):
        return relay.Publisher(self.url, "lab/ward", **{"key": SENDER, "fleet": FLEET.public} | options)

    def subscriber(self, filters="ward/#", **options):
        defaults = {"key": READER, "fleet": FLEET.public}
        return relay.Subscriber(self.url, "lab/ward", filters, **defaults | options)

    @property
    def peer(self):
        """The newest connection of a publisher or a subscriber, leaving out inquiries."""
        return [peer for peer in self.peers if "welcome" in peer.filters and "answers" in peer.filters][-1]

    def announce(self, node=NODE, **changes):
        self.welcomes[node] = welcome(node=node, **changes)
        for peer in self.peers:
            if "welcome" in peer.filters:
                peer.send("welcome", Kind.CONTROL.encode({"welcome": self.welcomes[node]}), node=node)

    def reconnect(self):
        old = self.peer
        old.hang_up()
        eventually(lambda: self.peer is not old)

    def messages(self):
        return [opened(packet) for packet in self.packets]

    def _accept(self):
        with suppress(OSError):
            while True:
                self.peers.append(Peer(self._listener.accept()[0]))
                self._threads.append(threading.Thread(target=self._serve, args=[self.peers[-1]]))
                self._threads[-1].start()

    def _serve(self, peer):
        with suppress(OSError, IndexError), peer.socket, peer.socket.makefile("rb") as stream:
            while (first := stream.read(1)[0]) != 0xE0:
                size = shift = 0
                while (byte := stream.read(1)[0]) & 128:
                    size, shift = size | (byte & 127) << shift, shift + 7
                self._take(peer, first, stream.read(size | byte << shift))

    def _take(self, peer, first, body):
        match first >> 4:
            case 1:
                self.versions.append(body[6])
                self.accepting.wait(60)
                peer.write(0x20, b"\x00" + self.connack)
            case 3:
                self._published(peer, first, body)
            case 4:
                peer.acknowledged.append(int.from_bytes(body[:2]))
            case 8:
                peer.filters = body.decode("latin-1")
                peer.write(0x90, body[:2] + bytes([0, self.suback]))
                for node, said in list(self.welcomes.items()) * (b"welcome" in body):
                    peer.send("welcome", Kind.CONTROL.encode({"welcome": said}), retain=True, node=node)
            case 12:
                peer.pings += 1
                peer.write(0xD0, b"")

    def _published(self, peer, first, body):
        end = 2 + int.from_bytes(body[:2])
        name = body[end : end + (first & 2)]
        payload = body[end + len(name) + 1 :]
        if name and self.puback is None:
            peer.unanswered.append(payload)
            return
        if name:
            peer.write(0x40, name + bytes([self.puback]))
        if payload.startswith(Kind.CONTROL.value):
            self.asks.append(ask := json.loads(payload[4:])["ask"])
            if (answer := self.answer(ask)) is not None:
                peer.tell(id=ask["id"], **answer)
        else:
            self.topics.append(body[2:end].decode())
            self.packets.append(payload)
