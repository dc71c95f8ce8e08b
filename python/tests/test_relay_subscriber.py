"""A subscriber, before a stand-in for the broker and the node."""

import json
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from broker import NODE, delivery, welcome
from node import eventually
from samples import READER_2, SENDER, vector

from tidelock import StateError, _statefile
from tidelock.relay import _places, _receiver, _subscriber
from tidelock.relay._places import Place, Places

PROOF = json.loads(vector("control-answer-listed")[4:])["answer"]["proof"]
MARK, LAST = 5, 29
SECOND_NODE, THIRD_NODE = "edge-2.lab", "edge-3.lab"


@pytest.fixture
def troubles(monkeypatch):
    monkeypatch.setattr(_subscriber, "_CHORES_EVERY", 0.01)
    return []


@pytest.fixture
def subscriber(broker, troubles):
    with broker.subscriber(on_trouble=troubles.append) as subscribed:
        yield subscribed


class Clock:
    """The receiver's. It moves only when a test says so."""

    def __init__(self):
        self.now = time.monotonic()

    def __call__(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(_receiver, "monotonic", stopped := Clock())
    return stopped


def poll_until(subscriber, holds):
    """Poll with no time-out at all, which must still make progress. No message may come."""

    def polled():
        with pytest.raises(TimeoutError):
            subscriber.read(0)
        return holds()

    eventually(polled)


def inquiring(subscriber):
    """Return the inquiry's client, once it has connected."""
    poll_until(subscriber, lambda: subscriber._receiver._inquiry)
    client = subscriber._receiver._inquiry.client
    eventually(lambda: client.connected)
    return client


def until_end(broker, subscriber):
    """Return the numbers of all that has been sent so far."""
    broker.peer.deliver(delivery(0, revision=99, topic="ward/end"), topic="ward/end")
    numbers = []
    while (got := subscriber.read(60)).topic != "ward/end":
        numbers.append(got.number)
    return numbers


def reports(subscriber, troubles, kind):
    poll_until(subscriber, lambda: any(trouble.kind == kind for trouble in troubles))


@pytest.mark.parametrize(
    ("sent", "numbers", "want"),
    [
        ([{"index": 0}, {"index": 3}], [0, 3], ["Gap on 'ward/a' from bed-7: messages 1 to 2 are missing"]),
        ([{"index": 1}], [1], ["Gap on 'ward/a' from bed-7: message 0 is missing"]),
        ([{"index": 0}, {"index": 2, "flags": LAST}], [0], ["Gap on 'ward/a' from bed-7: message 1 is"]),
        ([{"index": 0}, {"index": 1, "flags": MARK}, {"index": 1, "sequence": 2}], [0, 1], []),
        ([{"index": 0}, {"index": 0}], [0], ["Repeated"]),
        ([{"index": 1}, {"index": 0}], [1], ["Gap", "Repeated"]),
        ([{"index": 7, "age": 30}], [7], []),
        ([{"index": 7, "age": 90}], [], ["Old"]),
        (
            [{"index": 0, "topic": "ward/b"}],
            [],
            ["Misrouted on 'ward/b' from bed-7: message 0 came on 'ward/a'"],
        ),
        ([{"index": 0, "topic": "ward/b", "flags": MARK}], [], []),
        ([{"index": 7, "age": -30, "began": 10}], [7], []),
        ([{"index": 0, "topic": "ward/\x1b"}], [], ["Forged"]),
        ([{"index": 0, "signer": SENDER}], [], ["Forged"]),
        ([{"index": 0, "to": READER_2}], [], ["Forged"]),
    ],
)
def test_what_is_given_and_what_is_reported(broker, subscriber, troubles, sent, numbers, want):
    for each in sent:
        broker.peer.deliver(delivery(**each))
    assert until_end(broker, subscriber) == numbers
    assert [str(trouble)[: len(start)] for trouble, start in zip(troubles, want, strict=True)] == want


def test_only_a_message_that_was_published_as_retained_may_be_old(broker, subscriber, troubles):
    for index, flags in (4, 1), (5, 3), (5, 3):
        broker.peer.deliver(delivery(index, flags=flags, age=90), retain=True)
    broker.peer.deliver(b"")
    broker.peer.deliver(delivery(9))
    assert subscriber.read(60).retained
    assert until_end(broker, subscriber) == [9]
    assert [(trouble.kind, trouble.first) for trouble in troubles] == [("Old", 4)]


@pytest.mark.parametrize(
    ("sent", "gaps"),
    [([(0, True), (5, False)], []), ([(0, True), (1, True), (3, True)], [2])],
)
def test_a_retained_message_from_the_future_makes_none_due(broker, subscriber, troubles, sent, gaps):
    for index, retain in sent:
        broker.peer.deliver(delivery(index, flags=3, age=-3600), retain=retain)
    assert until_end(broker, subscriber) == [index for index, _ in sent]
    assert [trouble.first for trouble in troubles] == gaps


def test_silence_is_reported_after_a_restart_and_only_once(broker, troubles, tmp_path):
    broker.announce(quietAfter=50_000_000)
    options = {"state_file": tmp_path / "state", "on_trouble": troubles.append}
    with broker.subscriber(**options) as subscriber:
        broker.peer.deliver(delivery(0))
        subscriber.read(60)
    with broker.subscriber(**options) as subscriber:
        reports(subscriber, troubles, "Quiet")
    with broker.subscriber(**options) as subscriber:
        poll_until(subscriber, lambda: subscriber._places.listened > 0.1)
    assert [(trouble.kind, trouble.first) for trouble in troubles] == [("Quiet", 1)]


@pytest.mark.parametrize(("forged", "seconds"), [(True, 0.05), (False, 0)])
def test_only_packets_with_no_message_count_as_listening(broker, monkeypatch, forged, seconds):
    clock = Clock()

    def take_long(_):
        clock.now += 100

    with broker.subscriber(on_trouble=take_long) as subscriber:
        for index in range(5):
            broker.peer.deliver(b"noise" if forged else delivery(index))
        broker.peer.deliver(delivery(5))
        eventually(lambda: len(subscriber._client._inbox) == 7)  # with the welcome
        monkeypatch.setattr(_subscriber, "monotonic", clock)
        while subscriber.read().number < 5:
            take_long(None)
        assert subscriber._places.listened == pytest.approx(seconds, abs=1e-6)


def test_reports_that_were_not_told_by_the_close_are_logged(broker, caplog, monkeypatch):
    monkeypatch.setattr(_subscriber, "_CHORES_EVERY", 0.01)

    def complain(trouble):
        raise LookupError(trouble)

    with broker.subscriber(on_trouble=complain) as subscriber:
        for topic in "ward/a", "ward/b":
            subscriber._places.settle((bytes(16), topic), Place("bed-7", True, patience=0.01), 0)
        with pytest.raises(LookupError, match="ward/a"):
            subscriber.read(60)
    assert "Quiet on 'ward/b'" in caplog.text


def test_silence_is_reported_unless_the_topic_was_closed(broker, subscriber, troubles):
    broker.announce(quietAfter=50_000_000)
    broker.peer.deliver(delivery(0, flags=LAST, topic="ward/b"), topic="ward/b")
    broker.peer.deliver(delivery(0))
    subscriber.read(60)
    reports(subscriber, troubles, "Quiet")
    assert [(trouble.topic, trouble.first) for trouble in troubles] == [("ward/a", 1)]


@pytest.mark.parametrize(
    ("answer", "numbers", "kinds"),
    [
        ({"listed": True, "proof": PROOF}, [0, 1], []),
        ({"listed": True, "proof": PROOF[:-1]}, [], ["Revoked"] * 2),
        ({}, [], ["Revoked"] * 2),
    ],
)
def test_an_older_revisions_grant_needs_a_proof(broker, subscriber, troubles, answer, numbers, kinds):
    broker.answer = lambda _: answer | {"welcome": broker.welcomes[NODE]}
    broker.peer.deliver(delivery(0, revision=2))
    broker.peer.deliver(delivery(1, revision=2))
    broker.peer.deliver(delivery(2, revision=2, flags=MARK))
    assert until_end(broker, subscriber) == numbers
    assert [trouble.kind for trouble in troubles] == kinds
    assert len({ask["id"] for ask in broker.asks if "grant" in ask}) == 1


def test_a_proof_under_the_older_revision_counts_for_nothing(broker, subscriber, troubles, monkeypatch):
    monkeypatch.setattr(_receiver, "_ASK_AGAIN_AFTER", 0.05)
    answers = iter([{"listed": True, "proof": PROOF, "welcome": welcome(revision=2)}])
    refusal = {"welcome": broker.welcomes[NODE]}
    broker.answer = lambda ask: next(answers, refusal) if "grant" in ask else {}
    broker.peer.deliver(delivery(0, revision=2))
    reports(subscriber, troubles, "Revoked")


def test_one_node_cannot_revoke_the_publisher_of_another(broker, subscriber, monkeypatch):
    monkeypatch.setattr(_receiver, "_ASK_AGAIN_AFTER", 60)

    def answer(ask):
        if "grant" in ask:
            broker.peers[-1].tell(id=ask["id"], welcome=welcome(node=SECOND_NODE))
        return {"listed": True, "proof": PROOF, "welcome": broker.welcomes[NODE]}

    broker.answer = answer
    broker.peer.deliver(delivery(0, revision=2))
    assert until_end(broker, subscriber) == [0]


def test_a_caller_that_is_away_does_not_use_up_a_nodes_time(broker, subscriber, clock):
    broker.answer = lambda _: None
    broker.peer.deliver(delivery(0, revision=2))
    client = inquiring(subscriber)
    eventually(lambda: any("grant" in ask for ask in broker.asks))
    name = next(ask["id"] for ask in broker.asks if "grant" in ask)
    broker.peers[-1].tell(id=name, welcome=welcome(node=SECOND_NODE))
    broker.peers[-1].tell(id=name, welcome=broker.welcomes[NODE], listed=True, proof=PROOF)
    eventually(lambda: len(client._inbox) == 2)
    clock.now += 60
    assert until_end(broker, subscriber) == [0]


def test_another_nodes_word_counts_in_time_and_not_for_its_own_messages(broker, subscriber, troubles, clock):
    broker.announce(SECOND_NODE)
    answer = {"welcome": broker.welcomes[SECOND_NODE]}
    broker.answer = lambda _: answer
    broker.peer.deliver(delivery(0, revision=2))
    inquiring(subscriber)
    clock.now += 2
    reports(subscriber, troubles, "Revoked")
    answer |= {"listed": True, "proof": PROOF}
    broker.peer.deliver(delivery(1, revision=2), node=SECOND_NODE)
    assert until_end(broker, subscriber) == [1]


def test_a_proof_that_does_not_come_is_reported_after_four_seconds(broker, subscriber, troubles, clock):
    broker.peer.deliver(delivery(0, revision=2))
    inquiring(subscriber)
    for kinds in [], ["Unattested"], ["Unattested"]:
        clock.now += 2
        poll_until(subscriber, lambda: True)
        assert [trouble.kind for trouble in troubles] == kinds


def test_a_copy_for_each_filter_is_no_replay(broker, troubles):
    with broker.subscriber(["ward/+", "+/a"], on_trouble=troubles.append) as subscriber:
        for index in 0, 0, 1, 1, 0:
            broker.peer.deliver(delivery(index))
        assert until_end(broker, subscriber) == [0, 1]
    assert [(trouble.kind, trouble.first) for trouble in troubles] == [("Repeated", 0)]


def test_messages_wait_for_a_certificate(broker, subscriber, troubles, monkeypatch):
    monkeypatch.setattr(_receiver, "_ASK_AGAIN_AFTER", 0.05)
    broker.announce(certificateLifetime=1)
    broker.peer.deliver(delivery(0))
    reports(subscriber, troubles, "Unattested")
    broker.announce()
    assert until_end(broker, subscriber) == [0]
    assert [trouble.detail.endswith("messages wait") for trouble in troubles] == [True]


def test_a_node_with_no_certificate_does_not_hold_up_another(broker, subscriber, troubles, monkeypatch):
    monkeypatch.setattr(_receiver, "_ASK_AGAIN_AFTER", 0.05)
    broker.peer.deliver(delivery(0), node="\x1b[2J")
    assert until_end(broker, subscriber) == []
    assert [str(trouble) for trouble in troubles] == [
        r"Unattested on 'ward/a': a message was dropped, as no node '\x1b[2J' has shown a certificate"
    ]


def test_a_certificate_that_is_found_does_not_put_off_the_next_look(broker, subscriber, troubles):
    for index, node in enumerate([SECOND_NODE, THIRD_NODE]):
        broker.welcomes[node] = welcome(node=node)  # only a new subscription brings it
        broker.peer.deliver(delivery(index), node=node)
        assert subscriber.read(60).node == node
    assert troubles == []


def test_a_vain_look_puts_off_the_next_for_ten_seconds(broker, subscriber, troubles, clock):
    broker.peer.deliver(delivery(0), node=SECOND_NODE)
    inquiring(subscriber)
    clock.now += 60
    poll_until(subscriber, lambda: True)
    assert len(troubles) == 1  # at once, or a caller that polls seldom would look for ever
    broker.welcomes[SECOND_NODE] = welcome(node=SECOND_NODE)
    clock.now += 9
    broker.peer.deliver(delivery(0), node=SECOND_NODE)
    poll_until(subscriber, lambda: len(troubles) == 2)
    clock.now += 2
    broker.peer.deliver(delivery(0), node=SECOND_NODE)
    assert subscriber.read(60).node == SECOND_NODE


def test_a_slow_login_does_not_use_up_a_look(broker, subscriber, troubles, clock):
    broker.welcomes[SECOND_NODE] = welcome(node=SECOND_NODE)
    broker.accepting.clear()
    broker.peer.deliver(delivery(0), node=SECOND_NODE)
    poll_until(subscriber, lambda: subscriber._receiver._inquiry)
    clock.now += 5
    poll_until(subscriber, lambda: True)
    broker.accepting.set()
    assert troubles == []
    assert subscriber.read(60).node == SECOND_NODE


def test_a_filter_with_no_grant_is_reported_once(broker, troubles):
    broker.answer = lambda _: {"ungranted": ["lab/+", "not asked"]}
    with broker.subscriber(["ward/#", "lab/+"], on_trouble=troubles.append) as subscriber:
        reports(subscriber, troubles, "NoGrant")
        broker.announce(revision=4)
        eventually(lambda: reports(subscriber, troubles, "NoGrant") or len(broker.asks) == 2)
        until_end(broker, subscriber)
    assert [trouble.topic for trouble in troubles] == ["lab/+"]


def test_a_callback_that_raises_loses_nothing(broker):
    def complain(trouble):
        raise LookupError(trouble)

    with broker.subscriber(on_trouble=complain) as subscriber:
        broker.peer.deliver(delivery(1))
        with pytest.raises(LookupError, match="Gap"):
            subscriber.read(60)
        assert subscriber.read(0).number == 1


def test_another_thread_ends_an_iteration(subscriber):
    closer = threading.Timer(0.05, subscriber.close)
    closer.start()
    assert list(subscriber) == []
    closer.join()


@pytest.mark.parametrize(("fails", "acknowledged", "again"), [(False, [1, 2], []), (True, [1], [1])])
def test_a_message_whose_handling_failed_comes_again(broker, tmp_path, fails, acknowledged, again):
    sent = [delivery(0), delivery(1)]
    with suppress(KeyError), broker.subscriber(state_file=tmp_path / "state") as subscriber:
        first = broker.peer
        first.deliver(sent[0], 1)
        first.deliver(sent[1], 2)
        assert [subscriber.read(60).number for _ in sent] == [0, 1]
        if fails:
            raise KeyError
    assert first.acknowledged == acknowledged
    with broker.subscriber(state_file=tmp_path / "state") as subscriber:
        broker.peer.deliver(sent[0])
        broker.peer.deliver(sent[1])
        assert until_end(broker, subscriber) == again


def test_version_1_of_the_state_file_opens(broker, troubles, tmp_path):
    (tmp_path / "state").write_bytes((Path(__file__).parent / "testdata" / "relay-subscriber-1").read_bytes())
    with broker.subscriber(state_file=tmp_path / "state", on_trouble=troubles.append) as subscriber:
        broker.peer.deliver(delivery(4))
        broker.peer.deliver(delivery(6, age=3600))
        assert subscriber.read(60).number == 6
        reports(subscriber, troubles, "Quiet")
    want = [("Repeated", "ward/a", 4), ("Gap", "ward/a", 5), ("Quiet", "ward/größe", 2)]
    assert [(trouble.kind, trouble.topic, trouble.first) for trouble in troubles] == want


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b"notes", "damaged"),
        (_statefile.join(b"tidelock relay-subscriber-python 1", b"{}")[:-1], "damaged"),
        (_statefile.join(b"tidelock relay-subscriber-python 2", b"{}"), "this release reads"),
        (_statefile.join(b"tidelock relay-subscriber 1", b""), "a Go subscriber"),
    ],
)
def test_another_file_is_left_alone(broker, tmp_path, content, why):
    (tmp_path / "state").write_bytes(content)
    for _ in range(2):  # the first must give the lock back
        with pytest.raises(StateError, match=why):
            broker.subscriber(state_file=tmp_path / "state")
    assert (tmp_path / "state").read_bytes() == content


def test_two_subscribers_cannot_share_a_state_file(broker, tmp_path):
    with broker.subscriber(state_file=tmp_path / "state"), pytest.raises(StateError, match="another"):
        broker.subscriber(state_file=tmp_path / "state")


def test_the_oldest_places_are_forgotten(monkeypatch):
    monkeypatch.setattr(_places, "MAX_PLACES", 8)
    places = Places(0)
    for i in range(9):
        given_up = places.settle((bytes(16), str(i)), Place("bed-7", True, stamp=10 * i, patience=1), 1000)
    assert [trouble.topic for trouble in given_up] == list("012")
    places.listened = 2
    places.expect_only(lambda topic: topic != "8")
    assert [trouble.topic for trouble in places.find_quiet()] == list("34567")
    assert json.loads(places.encode())["floor"] == 21
