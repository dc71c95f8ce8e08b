"""A publisher, before a stand-in for the broker and the node."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from broker import NODE, welcome
from node import eventually
from samples import READER

from tidelock import RefusedError, TidelockError, TrustError, UnconfirmedError, UnreachableError
from tidelock.relay import _publisher
from tidelock.relay._documents import split_packet

OTHER = "edge-2.lab"


def issued(**ago):
    return (datetime.now(UTC) - timedelta(**ago)).isoformat()


def test_each_qos_has_a_run_that_ends_with_a_mark_on_each_topic(broker):
    with broker.publisher() as publisher:
        publisher.publish("ward/b", "é")
        publisher.publish("ward/a", bytearray(b"1"), retain=True)
        publisher.publish("ward/a", b"", qos=0)
        publisher.publish("ward/a", b"2")
    assert [(m.sequence, m.flags, m.index, m.topic, m.payload) for m in broker.messages()] == [
        (0, 1, 0, "ward/b", "é".encode()),
        (1, 3, 0, "ward/a", b"1"),
        (0, 0, 0, "ward/a", b""),
        (2, 1, 1, "ward/a", b"2"),
        (3, 29, 2, "ward/a", b""),
        (4, 29, 1, "ward/b", b""),
        (1, 28, 1, "ward/a", b""),
    ]
    with pytest.raises(TidelockError, match="closed"):
        publisher.publish("ward/a", "late")


def test_bad_input_costs_no_number(broker):
    with broker.publisher() as publisher:
        for topic, payload, qos in (
            ("ward/+", "", 1),
            ("ward/a", bytes(120 << 10) + b"x", 1),
            ("ward/a", "", 2),
        ):
            with pytest.raises(ValueError, match=r"cannot hold|limit is 122880|not 2"):
                publisher.publish(topic, payload, qos=qos)
        with pytest.raises(TypeError):
            publisher.publish("ward/a", 21)
        publisher.publish("ward/a", "")
    assert [m.sequence for m in broker.messages()] == [0, 1]


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"fleet": READER}, "bad signature"),
        ({"revoked": True}, "does not cover"),
        ({"plan": "00" * 32}, "does not cover"),
        ({"edit": (b'"ward"', b'"wars"')}, "certificate of lab/relay/wars"),
        ({"node": OTHER}, f"certificate of node {OTHER}"),
        ({"issued": issued(hours=2)}, "expired"),
        ({"issued": issued(hours=-2)}, "clock is wrong"),
    ],
)
@pytest.mark.parametrize("client", ["publisher", "subscriber"])
def test_a_client_needs_a_valid_certificate_of_its_relay(broker, client, changes, why):
    broker.welcomes = {NODE: welcome(**changes)}
    errors = []

    def refused():  # until a busy machine has had the welcome in time
        with pytest.raises((TrustError, UnreachableError)) as caught:
            getattr(broker, client)(node=NODE, timeout=0.05 * 2 ** len(errors))
        errors.append(caught)
        return caught.type is TrustError

    eventually(refused)
    errors[-1].match(why)


def test_it_states_the_newest_revision_and_never_an_older(broker):
    with broker.publisher() as publisher:
        for revision in 5, 4:
            broker.announce(revision=revision)
            publisher.publish("ward/a", "")
            publisher.flush()
        publisher.publish("ward/a", "")
        assert publisher.certificate.revision == 5
    assert {m.revision for m in broker.messages()[1:]} == {5}


def test_it_seals_nothing_under_an_expired_certificate(broker):
    with broker.publisher() as publisher:
        publisher.publish("ward/a", "before")
        broker.announce(certificateLifetime=1)
        publisher.flush()
        with pytest.raises(TrustError, match="expired"):
            publisher.publish("ward/a", "meanwhile", timeout=0)
        broker.announce()
        publisher.publish("ward/a", "after")
    assert [(m.sequence, m.payload) for m in broker.messages()] == [(0, b"before"), (1, b"after"), (2, b"")]


def leave_for_another_node(broker):
    broker.announce(OTHER)
    broker.peer.send("welcome", b"")


def test_it_moves_to_another_node_and_says_what_the_first_left_unconfirmed(broker):
    with broker.publisher() as publisher:
        publisher.publish("ward/a", "flushed")
        publisher.flush()
        publisher.publish("ward/a", "1")
        publisher.publish("ward/a", "2")
        leave_for_another_node(broker)
        eventually(lambda: publisher.certificate.node == OTHER)
        publisher.publish("ward/a", "0")
        with pytest.raises(UnconfirmedError, match=f"node {NODE} .* the last 2 messages"):
            publisher.flush()
    assert [topic.split("/")[3] for topic in broker.topics] == [NODE] * 3 + [OTHER] * 2


def test_a_move_after_a_flush_leaves_nothing_in_doubt(broker):
    with broker.publisher() as publisher:
        publisher.publish("ward/a", "")
        publisher.flush()
        leave_for_another_node(broker)
        eventually(lambda: publisher.certificate.node == OTHER)
        publisher.flush(0)


def test_a_flush_that_waits_notices_a_move(broker, monkeypatch):
    monkeypatch.setattr(_publisher, "_ASK_AGAIN_AFTER", 600)
    broker.answer = lambda _: leave_for_another_node(broker) if len(broker.asks) == 1 else {}
    with broker.publisher() as publisher:
        publisher.publish("ward/a", "")
        with pytest.raises(UnconfirmedError):
            publisher.flush(60)
        assert len(broker.asks) == 2


def test_a_node_with_a_new_key_cannot_confirm_what_was_sealed_to_its_old_one(broker):
    publisher = broker.publisher()
    publisher.publish("ward/a", "")
    broker.announce(key=str(READER.public))
    eventually(lambda: publisher.certificate.key == READER.public)
    with pytest.raises(UnconfirmedError):
        publisher.close()


def test_a_doubt_does_not_hide_a_refusal(broker):
    broker.puback = 0x87
    with broker.publisher() as publisher:
        publisher.publish("ward/a", "")
        leave_for_another_node(broker)
        eventually(lambda: publisher.certificate.node == OTHER)
        with pytest.raises(UnconfirmedError, match=r"may be missing; also, .* not authorized"):
            publisher.flush()


def test_nothing_is_published_once_closing_has_begun(broker):
    broker.answer = lambda _: None
    publisher = broker.publisher()
    publisher.publish("ward/a", "")
    with ThreadPoolExecutor() as pool:
        closing = pool.submit(publisher.close, 60)
        eventually(lambda: broker.asks)
        with pytest.raises(TidelockError, match="closed"):
            publisher.publish("ward/a", "late")
        broker.peer.tell(id=broker.asks[0]["id"])
        closing.result()
    assert [m.flags for m in broker.messages()] == [1, 29]


def test_a_new_key_keeps_the_run(broker):
    broker.welcomes = {NODE: welcome(edit=(b":600000000000", b":           1"))}
    with broker.publisher() as publisher:
        publisher.publish("ward/a", "")
    first, second = (split_packet(packet)[0] for packet in broker.packets)
    assert first[: -64 - 97] == second[: -64 - 97]
    assert first[-64 - 97 : -64] != second[-64 - 97 : -64]
    assert [m.sequence for m in broker.messages()] == [0, 1]


def test_an_idle_topic_gets_marks(broker):
    broker.welcomes = {NODE: welcome(quietAfter=30_000_000)}
    with broker.publisher() as publisher:
        publisher.publish("ward/a", "")
        eventually(lambda: len(broker.packets) >= 3)
    _, first, second, *_ = broker.messages()
    assert (first.flags, first.index, second.flags, second.index) == (5, 1, 5, 1)
    assert second.stamp - first.stamp >= 290_000


def test_one_topic_too_many_begins_another_run(broker, monkeypatch):
    monkeypatch.setattr(_publisher, "MAX_TOPICS", 2)
    with broker.publisher() as publisher:
        for topic in "abac":
            publisher.publish(topic, "")
    want = [("a", 0, 1), ("b", 1, 1), ("a", 2, 1), ("a", 3, 29), ("b", 4, 29), ("c", 0, 1), ("c", 1, 29)]
    assert [(m.topic, m.sequence, m.flags) for m in broker.messages()] == want


def test_a_refused_topic_is_an_error_until_the_next_revision(broker):
    with broker.publisher() as publisher:
        publisher.publish("ward/a", "")
        eventually(lambda: broker.packets)
        for run in "00" * 16, split_packet(broker.packets[0])[0][40:56].hex():
            broker.peer.tell(id=run, refused="no_grant", topic="ward/a")
        for call in publisher.flush, lambda: publisher.publish("ward/a", ""):
            with pytest.raises(RefusedError, match=r"may publish there$"):
                call()
        broker.announce(revision=4)
        eventually(lambda: publisher.certificate.revision == 4)
        publisher.publish("ward/a", "")


def test_a_flush_waits_for_the_node_though_a_refusal_has_come(broker):
    with broker.publisher() as publisher:
        publisher.publish("ward/a", "")
        eventually(lambda: broker.packets)
        run = split_packet(broker.packets[0])[0][40:56].hex()
        broker.peer.tell(id=run, refused="no_grant", topic="ward/a")
        broker.announce(revision=4)
        eventually(lambda: publisher.certificate.revision == 4)
        broker.answer = lambda _: broker.peer.tell(id=run, refused="no_grant", topic="ward/a") or {}
        with pytest.raises(RefusedError, match="and so were 1 more"):
            publisher.flush()
        broker.answer = lambda _: {}


def test_a_flush_that_times_out_can_be_tried_again(broker):
    broker.answer = lambda _: None
    with broker.publisher() as publisher:
        publisher.publish("ward/a", "", qos=0)
        eventually(lambda: broker.packets)
        with pytest.raises(UnreachableError, match="has not answered"):
            publisher.flush(0.1)
        broker.answer = lambda _: {}


def test_a_node_that_comes_back_is_asked_again_at_once(broker, monkeypatch):
    monkeypatch.setattr(_publisher, "_ASK_AGAIN_AFTER", 600)
    broker.answer = lambda _: broker.announce() if len(broker.asks) == 1 else {}
    with broker.publisher() as publisher:
        publisher.publish("ward/a", "")
        publisher.flush(60)
        assert len(broker.asks) == 2


def test_an_exception_in_the_block_is_not_hidden_by_a_failure_to_close(broker):
    def fail():
        with broker.publisher() as publisher:
            publisher.publish("ward/a", "")
            raise KeyError

    broker.puback = 0x87
    with pytest.raises(KeyError) as caught:
        fail()
    assert "not authorized" in caught.value.__notes__[0]
