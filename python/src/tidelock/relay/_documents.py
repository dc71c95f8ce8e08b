"""What a relay's clients write and read. docs/formats.md gives the formats."""

import hashlib
import struct
from base64 import b64decode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .._errors import FormatError, TrustError
from .._frame import Hello, seal_hello
from .._keys import PrivateKey, PublicKey, unwrap, verify
from .._plan import Welcome
from .._wire import Kind, nonce
from ._topics import check_topic

MAX_PAYLOAD_BYTES = 120 << 10
# A message's flags. A mark says how many messages its topic has had, so that the loss of the last shows.
AT_LEAST_ONCE, RETAIN, MARK, CLOSES_TOPIC, ENDS_RUN = 1, 2, 4, 8, 16


@dataclass(frozen=True)
class Message:
    sequence: int
    """Counts all of the run's messages and marks."""
    revision: int
    flags: int
    index: int
    """How many messages the run has had on this topic before."""
    topic: str
    stamp: int
    payload: bytes


def publisher_hello(publisher: PublicKey, incarnation: bytes, started: int) -> Hello:
    """A publisher does not know its own name, and gives its key's fingerprint as the schema."""
    schema = bytes.fromhex(publisher.fingerprint.removeprefix("sha256:"))
    return Hello("", schema, incarnation, bytes(16), started, 0)


class Sealer:
    """Seals a run's messages under one new key. No two may have the same sequence."""

    def __init__(self, hello: Hello, publisher: PrivateKey, instance: PublicKey) -> None:
        self._hello, self._cipher = seal_hello(hello, publisher, instance)

    def seal(self, m: Message) -> bytes:
        """Return a packet. It has the hello too, so it needs none before it."""
        numbers = struct.pack("<QQBQ", m.sequence, m.revision, m.flags, m.index)
        clear = Kind.MESSAGE.value + numbers + _blob(m.topic.encode())
        sealed = self._cipher.encrypt(nonce(m.sequence, 0), struct.pack("<q", m.stamp) + m.payload, clear)
        return join_packet(self._hello, clear + sealed)


def _blob(data: bytes) -> bytes:
    return struct.pack("<I", len(data)) + data


def join_packet(key: bytes, sealed: bytes) -> bytes:
    return Kind.BUNDLE.value + _blob(key) + _blob(sealed)


def split_packet(packet: bytes) -> tuple[bytes, bytes]:
    """Return a letter and a delivery."""
    with Kind.BUNDLE.decoding(packet) as body:
        key, sealed = body.blob(), body.blob()
        if body.left:
            raise ValueError("bytes left over")
        return key, sealed


@dataclass(frozen=True)
class Relayed:
    """A message as the TA has sealed it for one subscriber."""

    plan_revision: int
    run: bytes
    started: int
    grant: bytes
    """The digest of what let the publisher publish under that revision."""
    publisher: str
    message: Message


class Letter:
    """Brings a subscriber the key of its deliveries. The instance signs it, so nobody can make one up."""

    def __init__(self, instance: PublicKey, subscriber: PrivateKey, document: bytes) -> None:
        try:
            with Kind.LETTER.decoding(verify(instance, Kind.LETTER, document)) as body:
                self._key = unwrap(subscriber, b"tidelock/1 letter" + body.take(16), body.take(body.left))
        except TrustError:
            raise TrustError("the relay's TA did not sign its letter") from None
        except InvalidTag:
            raise TrustError("its letter is for another subscriber") from None
        self._lane: tuple[bytes, AESGCM] | None = None

    def open(self, document: bytes) -> Relayed:
        with Kind.DELIVERY.decoding(document) as body:
            lane, number, sealed = body.take(16), body.unsigned(8), body.take(body.left)
        if not self._lane or self._lane[0] != lane:
            self._lane = (
                lane,
                AESGCM(HKDF(SHA256(), 16, None, b"tidelock/1 delivery" + lane).derive(self._key)),
            )
        try:
            plain = self._lane[1].decrypt(nonce(number, 0), sealed, document[: len(document) - len(sealed)])
        except InvalidTag:
            raise TrustError("the delivery does not open under its letter") from None
        with Kind.DELIVERY.decoding(document[:4] + plain) as body:
            revision, run, started = body.unsigned(8), body.take(16), body.signed()
            return Relayed(revision, run, started, body.take(32), body.name(), _message(body.take(body.left)))


def _message(document: bytes) -> Message:
    with Kind.MESSAGE.decoding(document) as body:
        sequence, revision, flags, index = struct.unpack("<QQBQ", body.take(25))
        check_topic(topic := body.name())
        return Message(sequence, revision, flags, index, topic, body.signed(), body.take(body.left))


def proof_root(leaf: bytes, proof: Iterable[bytes]) -> bytes:
    """Return the root that a proof leads to. A node is the hash of its two children, the lesser first."""
    for sibling in proof:
        leaf = hashlib.sha256(min(leaf, sibling) + max(leaf, sibling)).digest()
    return leaf


def ask(name: str, *, subscribe: Sequence[str] = (), grant: bytes = b"") -> bytes:
    """Return a question to a node, which answers it after all that the client sent before."""
    question = {"id": name, "subscribe": subscribe, "grant": grant.hex()}
    return Kind.CONTROL.encode({"ask": {field: value for field, value in question.items() if value}})


@dataclass(frozen=True)
class Answer:
    """Is to an ask, or with refused to a message. Only its welcome and its proof can be checked."""

    id: str
    ungranted: tuple[str, ...] = ()
    welcome: Welcome | None = None
    listed: bool = False
    proof: tuple[bytes, ...] = ()
    refused: str = ""
    topic: str = ""
    mark: bool = False


def decode_control(payload: bytes) -> Welcome | Answer | None:
    """Return None for all else, since anybody may write anything on their topics."""
    try:
        with Kind.CONTROL.decoding(payload) as body:
            match body.json():
                case {"welcome": dict(said)}:
                    return _welcome(said)
                case {"answer": {"id": str(name)} as said}:
                    return Answer(
                        id=name,
                        ungranted=tuple(map(str, said.get("ungranted", ()))),
                        welcome=_welcome(said["welcome"]) if "welcome" in said else None,
                        listed=said.get("listed") is True,
                        proof=tuple(map(_digest, said.get("proof", ()))),
                        refused=str(said.get("refused", "")),
                        topic=str(said.get("topic", "")),
                        mark=said.get("mark") is True,
                    )
    except FormatError:
        pass
    return None


def _welcome(said: Any) -> Welcome:
    return Welcome(b64decode(said["certificate"]), b64decode(said["plan"]))


def _digest(text: str) -> bytes:
    if len(digest := bytes.fromhex(text)) != 32:
        raise ValueError("a digest has 32 bytes")
    return digest
