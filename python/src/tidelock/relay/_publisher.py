"""The publisher: messages in, sealed packets out."""

import hashlib
import os
import threading
from collections import deque
from time import monotonic
from typing import Self

from .._errors import RefusedError, TidelockError, UnreachableError
from .._keys import PrivateKey, PublicKey
from .._plan import Certificate, Welcome
from ._attested import Attested, Instance
from ._broker import Broker
from ._client import Client, deadline_in, random_name
from ._connection import Packet, Session
from ._documents import MAX_PAYLOAD_BYTES, RETAIN, Answer, ask, decode_control
from ._run import MAX_TOPICS, Run
from ._topics import Topics, check_qos, check_topic, split

# These cover more messages than an outbox holds.
_RECENT_RUNS = 32
# In seconds: the first and the longest wait for an answer; and the most for a close after an exception.
_ASK_AGAIN_AFTER, _LONGEST_PAUSE, _GRACE = 2, 600, 5
_REASONS = {
    "no_grant": "no StreamClient with this key may publish there",
    "outdated": "the node has gone back to an older revision",
}


class Publisher:
    """Seals messages to a relay's TA. Threads may share it.

    Leaving a `with` block calls close. If an exception ends the block, that waits for five seconds at most.
    """

    def __init__(
        self,
        broker: str | Broker,
        relay: str,
        *,
        key: PrivateKey,
        fleet: PublicKey,
        node: str | None = None,
        client_id: str | None = None,
        timeout: float | None = 60,
    ) -> None:
        """Wait until the broker shows a valid certificate of the relay. From then on, outlast any outage.

        Args:
            broker: A URL such as mqtts://broker, or a Broker with a login.
            relay: NAMESPACE/NAME.
            key: That of a StreamClient which may publish.
            fleet: The fleet's public key.
            node: If given, the only one of the relay's nodes to use.
            client_id: Names the connection at the broker.
            timeout: The seconds to wait here, or None for ever.
        """
        broker, deadline = Broker(broker) if isinstance(broker, str) else broker, deadline_in(timeout)
        self._key, self._topics = key, Topics(relay, node, key.public)
        self._refusals = _Refusals()

        # This guards all that follows, and tells of each welcome and answer.
        self._news = threading.Condition()
        self._attested = Attested(self._topics, fleet, broker.url)
        self._to: Instance | None = None
        self._runs: dict[int, Run] = {}
        self._recent: deque[Run] = deque(maxlen=_RECENT_RUNS)  # refusals of these may still come
        # Messages are counted, to know which of them each node has confirmed.
        self._count = 0
        self._unconfirmed: dict[str, int] = {}
        self._asks: dict[str, bool] = {}
        self._ending = self._closed = False

        session = Session(client_id or random_name(), [(self._topics.answers, 0), (self._topics.welcome, 0)])
        self._client = Client(broker, session, self._refusals.add)
        self._thread = threading.Thread(target=self._listen, name="tidelock-publisher", daemon=True)
        self._thread.start()
        try:
            self._client.begin(deadline)
            with self._news:
                self._wait_for_instance(deadline)
        except BaseException:
            self._leave()
            raise

    @property
    def certificate(self) -> Certificate:
        """That of the instance which messages are sealed to. It says what the TEE is worth."""
        with self._news:
            to = self._choose() or self._to
        assert to
        return to.certificate

    def publish(
        self,
        topic: str,
        payload: bytes | bytearray | memoryview | str,
        *,
        qos: int = 1,
        retain: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Seal a message, and return once it is on its way. flush tells what became of it.

        This blocks while the broker is 8 MiB behind, or no node has a valid certificate. Text is
        sent in UTF-8. After any of these errors, the message was not sent and the publisher goes on.

        Raises:
            ValueError: A relay cannot carry the topic, the QoS, or so many bytes.
            RefusedError: The node has refused this topic, and has had no new revision since.
            UnreachableError: The broker was still behind after the timeout, in seconds.
            TrustError: No certificate was valid by then.
        """
        check_topic(topic)
        check_qos(qos)
        data = payload.encode() if isinstance(payload, str) else bytes(memoryview(payload))
        if len(data) > MAX_PAYLOAD_BYTES:
            raise ValueError(f"the message has {len(data)} bytes, and a relay's limit is {MAX_PAYLOAD_BYTES}")
        deadline = deadline_in(timeout)
        self._check_open()
        self._client.wait_for_room(deadline)
        with self._news:
            to = self._wait_for_instance(deadline)
            run = self._run_for(to, topic, qos)
            if topic in run.topics and run.topics[topic].refused_under == to.plan.revision:
                raise RefusedError(self._refusal(topic, "no_grant"))
            self._unconfirmed[to.node] = self._count = self._count + 1
            run.send(to, topic, RETAIN if retain else 0, data)

    def flush(self, timeout: float | None = None) -> None:
        """Wait until the node says that it has dealt with all messages so far. Nothing proves that.

        Raises:
            RefusedError: The node or the broker has refused a message since the last flush.
            UnreachableError: The timeout, in seconds, passed first. The publisher goes on.
        """
        self._check_open()
        self._flush(deadline_in(timeout))

    def close(self, timeout: float | None = None) -> None:
        """Tell subscribers that nothing more will come, flush, and leave the broker.

        It leaves after flush's errors too, and gives up what the broker has not taken.
        """
        with self._news:
            if self._ending:
                return
            self._ending = True
            self._news.notify_all()
        try:
            with self._news:
                if to := self._choose():
                    for run in self._runs.values():
                        run.end(to)
                        self._unconfirmed[to.node] = self._count = self._count + 1
                self._runs = {}
            self._flush(deadline_in(timeout))
        finally:
            self._leave()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            self.close(None if error is None else _GRACE)
        except TidelockError as failure:
            if error is None:
                raise
            error.add_note(f"closing the publisher: {failure}")

    def _check_open(self) -> None:
        if self._ending:
            raise TidelockError("the publisher is closed")

    def _leave(self) -> None:
        with self._news:
            self._closed = True
            self._news.notify_all()
        self._client.close()
        self._thread.join()

    def _wait_for_instance(self, deadline: float) -> Instance:
        while True:
            self._check_open()
            if to := self._choose():
                return to
            if monotonic() >= deadline:
                raise self._attested.why_none()
            self._news.wait(min(1, deadline - monotonic()))  # a clock that is set brings no news

    def _choose(self) -> Instance | None:
        """Keep to one node while it can be. Among several, publishers spread by their keys."""
        if self._to:
            newest = self._attested.nodes[self._to.node]
            if newest.certificate.key == self._to.certificate.key and not newest.lapse():
                self._to = newest
                return newest
        if not (valid := self._attested.valid()):
            return None
        fingerprint = self._key.public.fingerprint
        self._to = min(valid, key=lambda one: hashlib.sha256(f"{fingerprint}{one.node}".encode()).digest())
        self._runs = {}
        return self._to

    def _run_for(self, to: Instance, topic: str, qos: int) -> Run:
        run = self._runs.get(qos)
        if run and (len(run.topics) < MAX_TOPICS or topic in run.topics):
            return run
        self._runs[qos] = following = Run(self._key, self._client, to, self._topics.into(to.node), qos)
        self._recent.append(following)
        if run:
            run.end(to)
        return following

    def _flush(self, deadline: float) -> None:
        with self._news:
            due = dict(self._unconfirmed)
        self._client.wait_until_taken(deadline)
        self._refusals.take()  # a broker that refuses messages would refuse the question too
        with self._news:
            for node, count in due.items():
                self._confirm(node, count, deadline)
        self._refusals.take()

    def _confirm(self, node: str, count: int, deadline: float) -> None:
        """Wait for a node's word on the messages up to this count."""
        name, pause, ask_at = os.urandom(16).hex(), _ASK_AGAIN_AFTER, monotonic()
        self._asks[name] = left = False
        asked: Instance | None = None
        try:
            while not self._asks[name] and not self._closed and monotonic() < deadline:
                # The pauses grow, or questions would fill the queue of a node that is away. One that
                # comes back gives its welcome again.
                if monotonic() >= ask_at or self._attested.nodes[node] is not asked:
                    to = self._choose()
                    if left := bool(asked and to and to.node != node):
                        break  # a node that the publisher has left is asked only once
                    self._client.publish(self._topics.into(node), ask(name), 1)
                    asked, ask_at = self._attested.nodes[node], monotonic() + pause
                    pause = min(2 * pause, _LONGEST_PAUSE)
                self._news.wait(min(deadline, ask_at) - monotonic())
        finally:
            answered = self._asks.pop(name)
        if (answered or left) and self._unconfirmed.get(node) == count:
            del self._unconfirmed[node]
        if not answered:
            self._refusals.take()
            what = "lost its certificate before it confirmed every message" if left else "has not answered"
            raise UnreachableError(f"node {node} {what}, and the broker keeps those of QoS 1 for it")

    def _listen(self) -> None:
        """Take what the nodes say, and send marks."""
        mark_at = monotonic()
        while not self._closed:
            packet = self._client.read(mark_at)
            with self._news:
                if packet:
                    self._hear(packet)
                    self._news.notify_all()
                if monotonic() >= mark_at:
                    to = self._choose() if self._to else None
                    if to and self._client.connected and not self._client.full:
                        for run in self._runs.values():
                            run.mark(to)
                    mark_at = monotonic() + (min(1, to.heartbeat / 2) if to else 0.1)

    def _hear(self, packet: Packet) -> None:
        node, kind, _ = split(packet.topic)
        if kind == "welcome" and not packet.payload and node in self._attested.nodes:
            self._attested.nodes[node].withdrawn = True
        match decode_control(packet.payload):
            case Welcome() as welcome:
                self._attested.learn(welcome)
            case Answer() as answer if answer.refused:
                self._refused(answer)
            case Answer() as answer if answer.id in self._asks:
                self._asks[answer.id] = True

    def _refused(self, answer: Answer) -> None:
        """Take only the refusals of this publisher's runs, since others may have the same key."""
        if run := next((run for run in self._recent if run.id == answer.id), None):
            if answer.refused == "no_grant" and answer.topic in run.topics:
                run.topics[answer.topic].refused_under = self._attested.nodes[run.node].plan.revision
            if not answer.mark:
                self._refusals.add(self._refusal(answer.topic, answer.refused))

    def _refusal(self, topic: str, reason: str) -> str:
        why = _REASONS.get(reason, "it was altered on its way")
        return f"a message on {topic[:256]!r} was refused by relay {self._topics.relay}: {why}"


class _Refusals:
    """Those since the last flush. They have a lock of their own, as the broker's come on another thread."""

    def __init__(self) -> None:
        self._lock, self._first, self._count = threading.Lock(), "", 0

    def add(self, refusal: str) -> None:
        with self._lock:
            self._first, self._count = self._first or refusal, self._count + 1

    def take(self) -> None:
        with self._lock:
            first, count, self._first, self._count = self._first, self._count, "", 0
        if count:
            raise RefusedError(f"{first}; and so were {count - 1} more" if count > 1 else first)
