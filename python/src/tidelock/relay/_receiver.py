"""Decides what becomes of each packet that a subscriber is sent."""

import math
import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from time import monotonic

from .._errors import FormatError, TrustError
from .._keys import PrivateKey, PublicKey
from .._plan import Welcome
from ._attested import Attested, Instance
from ._broker import Broker
from ._client import INBOX_MESSAGES, Client, random_name
from ._connection import PATIENCE, Packet, Session
from ._documents import MARK, Answer, Letter, Relayed, ask, decode_control, proof_root, split_packet
from ._reports import Trouble, TroubleKind
from ._topics import Topics, split

# The keys that are kept open. A subscriber has one at a time for each of its grants and nodes.
_MAX_LETTERS = 1024
# In seconds: how long a question waits for its answer, and how long after a vain look for a
# certificate no other is looked for.
_ASK_AGAIN_AFTER, _LOOK_AGAIN_AFTER = 2, 10


class WaitError(Exception):
    """More must be known before this packet can be taken. Call again with it."""


@dataclass
class _Inquiry:
    """Finds out what must be known first. It has its own connection, as a broker sends only so far ahead."""

    client: Client
    about: tuple[str, bytes]
    """A node, and a grant that may be gone; or with none, the node lacks a certificate."""
    began: float
    name: str = field(default_factory=lambda: os.urandom(16).hex())
    due: float = 0
    pauses: int = -1
    """How many have passed, or -1 before the first has begun."""

    def packets(self, deadline: float) -> Iterator[Packet]:
        """Give all that came while the caller was away. Call it before pause_ends, as those came in time."""
        for taken in range(INBOX_MESSAGES):
            if not (packet := self.client.read(0 if taken or self.pauses < 0 else deadline)):
                return
            yield packet

    def pause_ends(self) -> bool:
        """Say whether it has just begun, or another pause has passed."""
        now = monotonic()
        if self.pauses == 0 and not self.client.connected and now - self.began < PATIENCE:
            self.due = now + _ASK_AGAIN_AFTER  # a slow login must not use up a node's time
        if now < self.due:
            return False
        self.due, self.pauses = now + _ASK_AGAIN_AFTER, self.pauses + 1
        return True


class Receiver:
    """Passes only what an attested TA has sealed for this subscriber, under a grant that still stands."""

    def __init__(
        self, broker: Broker, topics: Topics, filters: Sequence[str], key: PrivateKey, fleet: PublicKey
    ) -> None:
        self.troubles: deque[Trouble] = deque()
        self.asks: deque[tuple[str, bytes]] = deque()
        """Topics and questions, for the subscriber's own connection."""
        self._broker, self._topics, self._filters, self._key = broker, topics, filters, key
        self._attested = Attested(topics, fleet, broker.url)
        self._inquiry: _Inquiry | None = None
        self._looked_in_vain = -math.inf
        self._letters: dict[tuple[PublicKey, bytes], Letter] = {}
        # Whether a grant is listed, until the certificate that shows it expires. Nothing proves that
        # one is gone, so each counts only for one node's messages.
        self._standings: dict[tuple[str, bytes], tuple[bool, datetime]] = {}
        # For each node: the plan under which it was asked about the filters. Then the last answer.
        self._asked: dict[str, bytes] = {}
        self._name = os.urandom(16).hex()
        self._ungranted: tuple[str, ...] = ()

    def begin(self, deadline: float) -> None:
        """Wait until a node has a valid certificate."""
        client = self._inquire(("", b""), self._topics.welcome).client
        client.begin(deadline)
        while not self._attested.valid():
            if monotonic() >= deadline:
                raise self._attested.why_none()
            if packet := client.read(min(deadline, monotonic() + 1)):
                self._hear(packet)
        self.close()

    def close(self) -> None:
        """End any inquiry."""
        inquiry, self._inquiry = self._inquiry, None
        if inquiry:
            inquiry.client.close()

    def receive(self, packet: Packet, deadline: float) -> tuple[Instance, Relayed] | None:
        """Return what a packet holds, if it passes. Before WaitError, it waits until the deadline at most."""
        passed = self._receive(packet, deadline)
        self.close()
        return passed

    def _receive(self, packet: Packet, deadline: float) -> tuple[Instance, Relayed] | None:
        node, kind, topic = split(packet.topic)
        if kind != "out":
            self._hear(packet)
            return None
        if not packet.payload:  # it clears a retained one
            return None
        if lapse := self._attested.lapse_of(node):
            if self._worth_looking() and self._look_for(node, deadline):
                raise WaitError
            self._report(TroubleKind.UNATTESTED, f"a message was dropped, as {lapse}", node, topic)
            return None
        instance = self._attested.nodes[node]
        try:
            relayed = self._open(instance, packet.payload)
        except (FormatError, TrustError) as error:
            self._report(TroubleKind.FORGED, str(error), node, topic)
            return None
        m, listed = relayed.message, self._still_listed(instance, relayed, deadline)
        if topic == m.topic and listed:
            return instance, relayed
        if m.flags & MARK:  # it is no message, and Quiet will tell that it has not come
            return None
        if topic != m.topic:
            fault, detail = TroubleKind.MISROUTED, f"came on {topic[:512]!r}"
        else:
            fault = TroubleKind.REVOKED
            detail = f"was relayed under revision {relayed.plan_revision}, and its grant is gone"
        self.troubles.append(
            Trouble(fault, f"message {m.index} {detail}", node, m.topic, relayed.publisher, m.index)
        )
        return None

    def _worth_looking(self) -> bool:
        """A node that has no certificate must not hold up the messages of the others."""
        if self._inquiry or not self._attested.valid():
            return True
        return monotonic() - self._looked_in_vain > _LOOK_AGAIN_AFTER

    def _still_listed(self, instance: Instance, relayed: Relayed, deadline: float) -> bool:
        """A publisher may have been removed, and the node may have kept an older plan for that."""
        if relayed.plan_revision >= instance.plan.revision:
            return True
        listed, until = self._standings.get((instance.node, relayed.grant), (False, None))
        if until and datetime.now(UTC) < until:
            return listed
        self._confirm(instance.node, relayed.grant, deadline)
        raise WaitError

    def _report(self, kind: TroubleKind, detail: str, node: str, topic: str = "") -> None:
        self.troubles.append(Trouble(kind, detail, node, topic))

    def _open(self, instance: Instance, packet: bytes) -> Relayed:
        document, sealed = split_packet(packet)
        signer = instance.certificate.key
        if not (letter := self._letters.get((signer, document))):
            if len(self._letters) == _MAX_LETTERS:
                self._letters.clear()
            self._letters[signer, document] = letter = Letter(signer, self._key, document)
        return letter.open(sealed)

    def _hear(self, packet: Packet) -> None:
        match decode_control(packet.payload):
            case Welcome() as welcome:
                self._learn(welcome)
            case Answer() as answer if answer.id == self._name:
                detail = "the node says that no StreamClient with this key may subscribe to any of it"
                for one in self._filters:
                    if one in answer.ungranted and one not in self._ungranted:
                        self._report(TroubleKind.NO_GRANT, detail, "", one)
                self._ungranted = answer.ungranted

    def _learn(self, welcome: Welcome) -> Instance | None:
        instance = self._attested.learn(welcome)
        if instance and self._asked.get(instance.node) != instance.plan.digest:
            self._standings.clear()
            # A subscriber with no grant would otherwise just hear nothing.
            self.asks.append((self._topics.into(instance.node), ask(self._name, subscribe=self._filters)))
            self._asked[instance.node] = instance.plan.digest
        return instance

    def _inquire(self, about: tuple[str, bytes], topic: str) -> _Inquiry:
        """Begin an inquiry, or go on with the one that an earlier call began."""
        if not self._inquiry or self._inquiry.about != about:
            self.close()
            client = Client(self._broker, Session(random_name(), [(topic, 0)]))
            self._inquiry = _Inquiry(client, about, monotonic())
        return self._inquiry

    def _look_for(self, node: str, deadline: float) -> bool:
        """Wait for a node's certificate. Return False to give up, which is soon while another has one."""
        inquiry = self._inquire((node, b""), self._topics.welcome)
        for packet in inquiry.packets(deadline):
            self._hear(packet)
        if inquiry.pause_ends() and inquiry.pauses and self._attested.lapse_of(node):
            if self._attested.valid():
                self._looked_in_vain = monotonic()
                return False
            if inquiry.pauses == 1:
                self._report(TroubleKind.UNATTESTED, f"{self._attested.why_none()}; messages wait", node)
        return True

    def _confirm(self, node: str, grant: bytes, deadline: float) -> None:
        """Ask the nodes whether a publisher's grant is still listed.

        Any may prove that it is. That it is not, another can say only once this node has had its time.
        """
        inquiry = self._inquire((node, grant), self._topics.answers)
        for packet in inquiry.packets(deadline):
            answer = decode_control(packet.payload)
            if not isinstance(answer, Answer) or answer.id != inquiry.name or not answer.welcome:
                continue
            if (instance := self._learn(answer.welcome)) and not instance.lapse():
                listed = answer.listed and proof_root(grant, answer.proof) == instance.relay.access
                if listed or instance.node == node or inquiry.pauses > 0:
                    self._standings[node, grant] = listed, instance.certificate.expires
                    return
        if inquiry.pause_ends():
            if inquiry.pauses == 2:
                detail = "no node has said whether a grant of an older revision is still listed"
                self._report(TroubleKind.UNATTESTED, f"{detail}; messages wait", node)
            # The broker takes the subscription before the question, but may lose the answer if it restarts.
            if inquiry.client.connected or not inquiry.pauses:
                for one in self._attested.valid():
                    inquiry.client.publish(self._topics.into(one.node), ask(inquiry.name, grant=grant), 0)
