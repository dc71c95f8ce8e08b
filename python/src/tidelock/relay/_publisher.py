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
from ._failures import Failures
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
        self._failures = Failures()

        # This guards all that follows, and tells of each welcome and answer.
        self._news = threading.Condition()
        self._attested = Attested(self._topics, fleet, broker.url)
        self._to: Instance | None = None
        self._runs: dict[int, Run] = {}
        self._recent: deque[Run] = deque(maxlen=_RECENT_RUNS)  # refusals of these may still come
        # Of the messages sent, the settled ones have been covered by a flush, or given up.
        self._sent = self._settled = 0
        self._asks: dict[str, bool] = {}
        self._closing = self._closed = False

        session = Session(client_id or random_name(), [(self._topics.answers, 0), (self._topics.welcome, 0)])
        self._client = Client(broker, session, lambda why: self._failures.refuse(why, by_broker=True))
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
            return self._latest().certificate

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
            self._sent += 1
            run.send(to, topic, RETAIN if retain else 0, data)

    def flush(self, timeout: float | None = None) -> None:
        """Wait until the node says that it has dealt with all messages so far. Nothing proves that.

        Raises:
            RefusedError: The node or the broker has refused a message since the last flush.
            UnconfirmedError: The publisher has since left a node that had not confirmed every message.
            UnreachableError: The timeout, in seconds, passed first. The publisher goes on.
        """
        self._check_open()
        self._flush(deadline_in(timeout), marked=False)

    def close(self, timeout: float | None = None) -> None:
        """Tell subscribers that nothing more will come, flush, and leave the broker.

        It leaves after flush's errors too, and gives up what the broker has not taken.
        """
        with self._news:
            if self._closing:
                return
            self._closing = True
            self._news.notify_all()
        try:
            with self._news:
                if to := self._choose():
                    for run in self._runs.values():
                        run.end(to)
                marked, self._runs = bool(to and self._runs), {}
            self._flush(deadline_in(timeout), marked=marked)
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
        if self._closing:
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
        if self._to and self._sent > self._settled:
            self._failures.doubt(self._to.node, self._sent - self._settled)
            self._settled = self._sent
        fingerprint = self._key.public.fingerprint
        self._to = min(valid, key=lambda one: hashlib.sha256(f"{fingerprint}{one.node}".encode()).digest())
        self._runs = {}
        return self._to

    def _latest(self) -> Instance:
        """Return the chosen instance, or while none is valid the one that was."""
        to = self._choose() or self._to
        assert to
        return to

    def _run_for(self, to: Instance, topic: str, qos: int) -> Run:
        run = self._runs.get(qos)
        if run and (len(run.topics) < MAX_TOPICS or topic in run.topics):
            return run
        self._runs[qos] = following = Run(self._key, self._client, to, self._topics.into(to.node), qos)
        self._recent.append(following)
        if run:
            run.end(to)
        return following

    def _flush(self, deadline: float, *, marked: bool) -> None:
        """marked says that there are last marks to wait for, even if all messages are settled."""
        self._client.wait_until_taken(deadline)
        if self._failures.by_broker:  # it would refuse the question too
            self._failures.raise_any()
        with self._news:
            if marked or self._sent > self._settled:
                self._confirm(deadline)
        self._failures.raise_any()

    def _confirm(self, deadline: float) -> None:
        """Wait for the node's word on all that has been sent."""
        name, sent = os.urandom(16).hex(), self._sent
        asked, pause, ask_at = self._latest(), _ASK_AGAIN_AFTER, monotonic()
        self._asks[name] = False
        try:
            while not self._asks[name]:
                if self._closed or monotonic() >= deadline:
                    self._failures.raise_any()
                    raise UnreachableError(
                        f"node {asked.node} has not answered, and the broker keeps messages of QoS 1 for it"
                    )
                # The pauses grow, or questions would fill the queue of a node that is away. One that
                # comes back gives its welcome again.
                if (to := self._latest()) is not asked or monotonic() >= ask_at:
                    self._client.publish(self._topics.into(to.node), ask(name), 1)
                    asked, pause, ask_at = to, min(2 * pause, _LONGEST_PAUSE), monotonic() + pause
                self._news.wait(min(1, min(deadline, ask_at) - monotonic()))  # an expiry brings no news
        finally:
            del self._asks[name]
        self._settled = max(self._settled, sent)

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
                self._failures.refuse(self._refusal(answer.topic, answer.refused))

    def _refusal(self, topic: str, reason: str) -> str:
        why = _REASONS.get(reason, "it was altered on its way")
        return f"a message on {topic[:256]!r} was refused by relay {self._topics.relay}: {why}"
