"""The sender, against a node that a test controls. e2e/python has it against the real one."""

import math
import shutil
import struct
import threading
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest
from node import Node, eventually, welcome
from samples import FLEET, NEW_YEAR, READER, SENDER, SOURCE

import tidelock
from tidelock import _cadence, _frame, _history, _link
from tidelock._wire import DAWN, now

ROW = (True, 1, 2, 3.0, 4.0, "lab")
START, MINUTE = 1704067200 * 10**6, 60 * 10**6


@pytest.fixture
def node():
    node = Node()
    yield node
    node.stop()


def rows(node):
    return sum(frame.rows for frame in node.frames)


@pytest.mark.parametrize(
    ("shown", "options", "error", "why"),
    [
        ({"certifier": READER}, {}, tidelock.TrustError, "bad signature on a certificate"),
        ({"planner": READER}, {}, tidelock.TrustError, "bad signature on a plan"),
        ({"plan": "00" * 32}, {}, tidelock.TrustError, "does not cover"),
        ({"revoked": True}, {}, tidelock.TrustError, "does not cover"),
        ({}, {"pipeline": "lab/other"}, tidelock.TrustError, "answered for pipeline 'lab/rooms'"),
        ({}, {"node": "edge-2"}, tidelock.TrustError, "not 'edge-2'"),
        ({"certificateLifetime": 1}, {"timeout": 1}, tidelock.UnreachableError, "expired"),
        ({}, {"key": FLEET, "timeout": 1}, tidelock.UnreachableError, "no StreamClient with this key"),
        ({}, {"source": "other", "timeout": 1}, tidelock.UnreachableError, "it has readings"),
    ],
)
def test_only_the_fleets_word_admits_a_node(node, shown, options, error, why):
    node.welcome = welcome(**shown)
    with pytest.raises(error, match=why):
        node.dial(**options)


def test_frames_carry_watermarks_rejections_and_the_end(node):
    with node.dial() as sender:
        sender.send(ROW, time=NEW_YEAR + timedelta(minutes=30))
        sender.send(ROW, time=NEW_YEAR)
        with pytest.raises(tidelock.RowError):
            sender.send(ROW, time=NEW_YEAR.replace(year=9000))
        sender.reject()
        eventually(lambda: rows(node) == 2 and node.frames[-1].rows == 0)  # a sign of life
    frames = node.frames
    assert [f.before for f in frames] == [DAWN] + [f.after for f in frames[:-1]]
    assert frames[-1].after == START + 20 * MINUTE
    assert [f.end for f in frames] == [False] * (len(frames) - 1) + [True]
    assert sum(f.rejected for f in frames) == sum(sender.rejected.values()) == len(sender.rejected) == 2
    assert node.durable == len(frames)
    sender.close()
    with pytest.raises(tidelock.TidelockError, match="closed"):
        sender.send(ROW, time=NEW_YEAR)


def test_a_row_leaves_alone_until_the_saved_frames_are_spent_and_then_with_a_closing_one(node):
    node.welcome = welcome(quietAfter=3600 * 10**9)
    with node.dial() as sender:
        sender.send(ROW, time=NEW_YEAR)
        eventually(lambda: rows(node) == 1)
        with sender._lock:
            sender._cadence = _cadence.Cadence(interval=3600, earned=-math.inf)
        for sent in range(2, 2 + _cadence.SAVED_FRAMES):
            sender.send(ROW, time=NEW_YEAR)
            eventually(lambda sent=sent: rows(node) == sent)
        sender.send(ROW, time=NEW_YEAR)
        assert sender._due == sender._cadence.earned
        sender.send(ROW, time=NEW_YEAR + timedelta(days=2))
        eventually(lambda: rows(node) == 7)
        assert [frame.rows for frame in node.frames] == [1, 1, 1, 1, 1, 2]
        sender.send(ROW, time=NEW_YEAR + timedelta(days=4))
        assert sender._due == sender._cadence.earned - 3600


def test_an_exception_does_not_end_the_input(node):
    with suppress(KeyError), node.dial() as sender:
        sender.send(ROW, time=NEW_YEAR)
        eventually(lambda: rows(node))
        raise KeyError
    assert not any(frame.end for frame in node.frames)


def test_a_live_watermark_follows_the_clock(node):
    began = now()
    with node.dial(live=True):
        eventually(lambda: node.frames)
    assert began <= node.frames[0].after + 10 * MINUTE <= now()


@pytest.mark.parametrize(
    "trouble", [{"refusal": {"message": "restarting"}}, {"ack": {"next": 10**6, "durable": 10**6}}]
)
def test_what_is_not_durable_is_sent_again(node, trouble):
    with node.dial() as sender:
        sender.send(ROW, time=NEW_YEAR)
        eventually(lambda: rows(node))
        node.interjections.append(trouble)
        eventually(lambda: rows(node) == 2)
    first, again = (frame for frame in node.frames if frame.rows)
    assert (first, len(node.hellos)) == (again, 1)


def test_a_revision_is_followed_and_never_undone(node, caplog):
    with node.dial() as sender:
        node.welcome = welcome(revision=4)
        eventually(lambda: node.frames and node.frames[-1].revision == 4)
        node.welcome = welcome(revision=3)
        eventually(lambda: "went back from revision 4 to 3" in caplog.text)
        assert sender.certificate.revision == 4
        node.welcome = welcome(revision=5)


@pytest.mark.parametrize(
    ("shown", "why"),
    [
        ({"edit": (SOURCE.schema, bytes(32))}, "changed the source"),
        ({"edit": (b"edge-1", b"edge-2")}, "another node answered"),
        ({"key": str(SENDER.public)}, "new device key"),
    ],
)
def test_some_changes_stop_a_sender(node, shown, why):
    sender = node.dial()
    node.welcome = welcome(revision=4, **shown)
    eventually(lambda: sender._link.error)
    with pytest.raises(tidelock.RefusedError, match=why):
        sender.close()


def test_nothing_is_sealed_under_an_expired_certificate(node):
    node.welcome = welcome(certificateLifetime=2 * 10**9)
    with node.dial() as sender:
        eventually(lambda: not sender._link.grant.valid)
        sending = threading.Thread(target=sender.send, args=[ROW], kwargs={"time": NEW_YEAR})
        sending.start()
        knocks = node.knocks
        eventually(lambda: node.knocks > knocks + 4)
        node.welcome = welcome(revision=4)
        sending.join()
    assert {frame.revision for frame in node.frames if frame.rows} == {4}


def test_a_node_without_checkpoints_holds_the_sender_back(node, monkeypatch):
    monkeypatch.setattr(_link, "BUFFER_BYTES", 8 << 10)
    node.checkpoints, sent = False, []
    sender = node.dial()
    batch = {"t": [NEW_YEAR]} | {field.name: [value] for field, value in zip(SOURCE.fields, ROW, strict=True)}

    def flood():
        with suppress(tidelock.TidelockError):
            while len(sent) < 100:
                sent.append(sender.send_batch(batch, time="t"))

    flooding = threading.Thread(target=flood)
    flooding.start()
    eventually(lambda: node.syncs)
    knocks = node.knocks
    eventually(lambda: node.knocks > knocks + 3)
    assert len(sent) <= 8 + 4
    with pytest.raises(tidelock.TidelockError):
        sender.close(timeout=0.1)
    flooding.join()


def test_each_hello_names_the_run_before(node, tmp_path):
    for _ in range(2):
        with node.dial(state_dir=tmp_path) as sender:
            with pytest.raises(tidelock.StateError, match="another sender is running"):
                node.dial(state_dir=tmp_path)
            sender.send(ROW, time=NEW_YEAR)
    node.welcome = welcome(revision=4, epoch=4)
    node.dial(state_dir=tmp_path).close()
    first, second, third = (struct.unpack_from("<16s16s8xq", hello, 51) for hello in node.hellos)
    assert (first[1:], second[1:], third[1:]) == (
        (bytes(16), DAWN),
        (first[0], START + 60 * MINUTE),
        (bytes(16), DAWN),
    )

    node.welcome = welcome()
    with pytest.raises(tidelock.StateError, match="has seen it run revision 4"):
        node.dial(state_dir=tmp_path)


def test_flush_waits_for_a_checkpoint(node):
    with node.dial() as sender:
        node.checkpoints = False
        sender.send(ROW, time=NEW_YEAR)
        with pytest.raises(tidelock.UnreachableError):
            sender.flush(timeout=0.3)
        node.checkpoints = True
        node.interjections.append({"refusal": {"message": "restarting"}})
        sender.flush()
        assert node.durable > 0


def paused_run(node, folder):
    with node.dial(state_dir=folder) as sender:
        sender.send(ROW, time=NEW_YEAR)
        sender.pause()


def test_a_pause_is_gone_on_from_once(node, tmp_path):
    paused_run(node, tmp_path)
    sender = node.dial(state_dir=tmp_path)
    sender.send(ROW, time=NEW_YEAR)
    sender.flush()
    sender.abort()
    frames = list(node.frames)
    assert [f.sequence for f in frames] == list(range(len(frames)))
    assert [f.before for f in frames[1:]] == [f.after for f in frames[:-1]]
    node.dial(state_dir=tmp_path).close()
    first, second, third = (struct.unpack_from("<16s16s", hello, 51) for hello in node.hellos)
    assert (second, third[1]) == (first, first[0])


def test_a_pause_from_a_backup_is_found_out(node, tmp_path):
    paused_run(node, tmp_path / "state")
    shutil.copytree(tmp_path / "state", tmp_path / "backup")
    paused_run(node, tmp_path / "state")
    with pytest.raises(tidelock.StateError, match="restored from a backup"):
        paused_run(node, tmp_path / "backup")
    assert rows(node) == 2
    node.dial(state_dir=tmp_path / "backup").close()
    assert node.hellos[-1][67:83] == bytes(16)


def test_a_row_is_covered_before_it_is_taken(node, tmp_path):
    with node.dial(state_dir=tmp_path) as sender, sender._lock:
        sender.send(ROW, time=NEW_YEAR)
        (lock,) = tmp_path.glob("*.lock")
        assert _history.decode(lock.with_suffix("").read_bytes()).horizon == START + 60 * MINUTE


def test_the_pause_file_of_version_1():
    hello = _frame.Hello("meter", bytes(range(32)), bytes(range(16)), bytes(16), START, DAWN)
    frozen = (Path(__file__).parent / "testdata" / "pause-1").read_bytes()
    assert _history.decode_pause(frozen) == _history.Pause(hello, "tl1:key", 3, 7, START)
    assert _history.decode_pause(frozen[:-1]) is None


def test_the_state_file_of_version_1():
    saved = _history.Saved(2**53 + 1, bytes(range(0x78, 0x88)), START, DAWN)
    for writer in ("go", "python"):
        frozen = (Path(__file__).parent / "testdata" / f"sender-1-{writer}").read_bytes()
        assert _history.decode(frozen) == saved
        assert _history.decode(frozen[:-1]) == _history.Saved()
    assert _history.encode(saved) == frozen
