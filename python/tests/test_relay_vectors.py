"""The bytes of a relay that Go and Rust froze, and the rules for its topics."""

import hashlib
import itertools
from datetime import timedelta

import pytest
from broker import GRANT, NODE
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from samples import FLEET, INSTANCE, NEW_YEAR, READER, READER_2, SENDER, vector

from tidelock import FormatError, TrustError
from tidelock._grant import Terms
from tidelock._keys import verify
from tidelock._plan import Relay, Welcome, open_welcome
from tidelock._wire import Kind
from tidelock.relay._documents import (
    Answer,
    Letter,
    Message,
    Relayed,
    Sealer,
    ask,
    decode_control,
    proof_root,
    publisher_hello,
)
from tidelock.relay._topics import Topics, check_filters, check_topic, covers, widest

START, ASK, INCARNATION = 1704067200 * 10**6, bytes(range(0x10, 0x20)).hex(), bytes(range(0xA0, 0xB0))
WELCOME = Welcome(vector("certificate-relay"), vector("plan-relay"))
MESSAGES = {
    "first": Message(0, 2, 1, 0, "ward/bed-7/ecg", START, b"-0.145,-0.120\x00\xff"),
    "retained": Message(1, 3, 3, 0, "ward/bed-7/größe", START + 1500, b'{"cm":181}'),
    "last": Message(2, 3, 29, 1, "ward/bed-7/ecg", START + 60 * 10**6, b""),
}


def test_a_welcome():
    assert decode_control(vector("control-welcome-relay")) == WELCOME
    certificate, plan = open_welcome(FLEET.public, WELCOME)
    assert (certificate.key, certificate.issued) == (INSTANCE.public, NEW_YEAR)
    assert (plan.pipeline, plan.node, plan.revision) == ("lab/relay/ward", NODE, 3)
    assert plan.relay == Relay(vector("access-root"), timedelta(minutes=10))


def test_a_sender_does_not_take_a_relay_for_the_pipeline_of_its_name():
    with pytest.raises(TrustError, match="answered for pipeline 'lab/relay/ward'"):
        Terms("lab/ward", None, None, FLEET.public, SENDER.public).check(WELCOME.certificate, WELCOME.plan)


@pytest.mark.parametrize("name", MESSAGES)
def test_a_publisher_seals_what_go_does(name):
    hello = publisher_hello(SENDER.public, INCARNATION, START - 1)
    sealer = Sealer(hello, SENDER, INSTANCE.public)
    clear = verify(SENDER.public, Kind.HELLO, sealer._hello)[:-97]
    assert clear == vector("hello-publisher")[: -64 - 97]
    assert hashlib.sha256(clear).digest()[:16] == vector("run-publisher")
    sealer._hello, sealer._cipher = vector("hello-publisher"), AESGCM(vector("key-publisher"))
    assert sealer.seal(MESSAGES[name]) == vector(f"packet-{name}")


def test_a_subscriber_opens_what_the_ta_delivered():
    letter = Letter(INSTANCE.public, READER, vector("letter"))
    for name, lane in itertools.product(MESSAGES, ("", "-restarted")):
        want = Relayed(3, vector("run-publisher"), START - 1, GRANT, "bed-7", MESSAGES[name])
        assert letter.open(vector(f"delivery-{name}{lane}")) == want


def test_a_letter_is_from_one_instance_to_one_subscriber():
    with pytest.raises(TrustError, match="did not sign"):
        Letter(SENDER.public, READER, vector("letter"))
    with pytest.raises(TrustError, match="another subscriber"):
        Letter(INSTANCE.public, READER_2, vector("letter"))


def damaged(document):
    for at in range(len(document)):
        yield document[:at]
        yield document[:at] + bytes([document[at] ^ 1]) + document[at + 1 :]


def test_each_changed_byte_of_a_letter_or_a_delivery_is_refused():
    letter = Letter(INSTANCE.public, READER, vector("letter"))
    for document in damaged(vector("delivery-first")):
        with pytest.raises((TrustError, FormatError)):
            letter.open(document)
    for document in damaged(vector("letter")):
        with pytest.raises(TrustError):
            Letter(INSTANCE.public, READER, document)


def test_asks_and_answers():
    assert ask(ASK) == vector("control-ask")
    assert ask(ASK, subscribe=["ward/#", "lab/+"]) == vector("control-ask-subscribe")
    assert ask(ASK, grant=GRANT) == vector("control-ask-grant")
    assert decode_control(vector("control-answer-ungranted")) == Answer(ASK, ungranted=("lab/+",))
    refusal = Answer(INCARNATION.hex(), refused="no_grant", topic="ward/bed-8/ecg")
    assert decode_control(vector("control-answer-refused")) == refusal
    listed = decode_control(vector("control-answer-listed"))
    assert (listed.listed, listed.welcome) == (True, WELCOME)
    assert proof_root(GRANT, listed.proof) == vector("access-root")


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        '{"welcome":{}}',
        '{"welcome":{"certificate":1,"plan":"é"}}',
        '{"answer":{"id":1}}',
        '{"answer":{"id":"","proof":["00"]}}',
        '{"answer":{"id":"","ungranted":1}}',
        '{"answer":{"id":"","welcome":[]}}',
    ],
    ids=lambda text: text[:40],
)
def test_a_malformed_control_message_is_skipped(text):
    assert decode_control(Kind.CONTROL.value + text.encode()) is None


def test_a_clients_topics():
    name = vector("id-publisher").hex()
    assert Topics("lab/ward", None, SENDER.public).into(NODE) == f"tidelock/lab/ward/{NODE}/in/{name}"
    for relay, node in ("ward", None), ("lab/+", None), ("lab/ward/x", None), ("lab/ward", "#"):
        with pytest.raises(ValueError, match=r"NAMESPACE/NAME|node's name"):
            Topics(relay, node, SENDER.public)


def test_what_a_topic_and_a_filter_may_be():
    for topic in "a", "/", "a b/ö\ufeff", "é" * 256, "/" * 63:
        check_topic(topic)
    for topic in "", "a/+", "#", "$SYS", "a\n", "\x85", "\ud800", "\U0001ffff", "\ufdd0", "é" * 257, "/" * 64:
        with pytest.raises(ValueError, match="the topic"):
            check_topic(topic)
    check_filters(["#", "+", "+/+/#", "a//+", "/#"])
    for filters in [], ["a"] * 65, ["a#"], ["#/a"], ["#/"], ["a/+b"], ["++"], ["a" * 257]:
        with pytest.raises(ValueError, match="filter"):
            check_filters(filters)


def test_the_widest_filters_match_what_all_do():
    assert [covers("a/+/#", topic) for topic in ("a", "a/", "a/b", "a/b/c", "b/b")] == [0, 1, 1, 1, 0]
    assert widest(["a/#", "a", "a/+/b", "+/b", "a/#"]) == ["+/b", "a/#"]
    topics = ["/".join(levels) for n in (1, 2, 3) for levels in itertools.product("ab", repeat=n)]
    for pair in itertools.permutations(["#", "+", "a", "+/#", "a/#", "a/+", "+/b", "+/+/#", "a/b"], 2):
        for topic in topics:
            assert any(covers(one, topic) for one in pair) == any(covers(one, topic) for one in widest(pair))
