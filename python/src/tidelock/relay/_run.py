"""A run numbers a publisher's messages of one QoS to one instance."""

import os
from dataclasses import dataclass
from time import monotonic

from .._keys import PrivateKey
from .._wire import now
from ._attested import Instance
from ._client import Client
from ._documents import CLOSES_TOPIC, ENDS_RUN, MARK, Message, Sealer, publisher_hello

# The topics that a run sends marks on. One more ends it, and begins another.
MAX_TOPICS = 1024


@dataclass
class Topic:
    messages: int = 0
    mark_at: float = 0
    refused_under: int = 0
    """The revision under which the node found no grant for it, or 0."""


class Run:
    def __init__(self, key: PrivateKey, client: Client, to: Instance, into: str, qos: int) -> None:
        """into is the topic that takes its messages to the node."""
        self.topics: dict[str, Topic] = {}
        self.node, self.id = to.node, os.urandom(16).hex()
        self._key, self._client, self._into, self._qos = key, client, into, qos
        self._hello = publisher_hello(key.public, bytes.fromhex(self.id), now())
        self._next = 0
        self._draw_key(to)

    def _draw_key(self, to: Instance) -> None:
        self._sealer, self._keyed = Sealer(self._hello, self._key, to.certificate.key), monotonic()

    def send(self, to: Instance, name: str, flags: int, payload: bytes = b"") -> None:
        if monotonic() - self._keyed >= to.relay.rotate_keys_every.total_seconds():
            self._draw_key(to)
        topic = self.topics.setdefault(name, Topic())
        # The numbers are spent first, so that an interrupt can leave a gap but never repeat a nonce.
        message = Message(
            self._next, to.plan.revision, flags | self._qos, topic.messages, name, now(), payload
        )
        self._next += 1
        if flags & MARK:
            topic.mark_at = monotonic() + to.rest
        else:
            topic.messages += 1
            topic.mark_at, topic.refused_under = monotonic() + to.heartbeat, 0
        self._client.publish(self._into, self._sealer.seal(message), self._qos)

    def mark(self, to: Instance) -> None:
        """Send the marks that are due."""
        for name, topic in self.topics.items():
            if not topic.refused_under and monotonic() > topic.mark_at:
                self.send(to, name, MARK)

    def end(self, to: Instance) -> None:
        """Tell the subscribers of each topic, and the verifier, that nothing more will come."""
        for name in sorted(name for name, topic in self.topics.items() if not topic.refused_under):
            # Every mark ends the run, as the node may refuse any of them.
            self.send(to, name, MARK | CLOSES_TOPIC | ENDS_RUN)
