"""The bytes that Go and Rust froze."""

import base64
import hashlib
import json
import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from samples import (
    FLEET,
    INSTANCE,
    LINES,
    NEW_YEAR,
    PLAN,
    READER,
    READER_2,
    SENDER,
    SOURCE,
    session_key,
    vector,
)

import tidelock
from tidelock import Column, Field, PrivateKey, PublicKey, _columns
from tidelock._assembler import Assembler, Part, _documents
from tidelock._bus import Access
from tidelock._frame import Hello, Progress, Session, encode_rows
from tidelock._grant import TryAgainError
from tidelock._keys import sign, verify
from tidelock._plan import Panes, open_certificate, open_plan
from tidelock._result import decode_rows
from tidelock._rows import to_cells
from tidelock._socket import Ack, Welcome, decode_control
from tidelock._wire import DAWN, DUSK, Kind

MINUTE, HOUR, START = 60 * 10**6, 3600 * 10**6, 1704067200 * 10**6
NOON = datetime(2024, 1, 1, 12, 0, 0, 500_000, UTC)
HELLO = Hello(
    "lab/gateway", SOURCE.schema, bytes(range(0xA0, 0xB0)), bytes(range(0xB0, 0xC0)), START - 1, START - HOUR
)
FRAMES = {
    "frame-narrow": (
        Progress(DAWN, START - 5 * MINUTE, START + 6 * MINUTE, 2, 2),
        [
            (2, True, 3, 10, 0.5, 20.5, "lab"),
            (1, False, -4, 2**53 + 1, 0.25, None, "lab"),
            (3, None, None, None, None, None, None),
            (4, True, 1, 1, 1.0, 1.0, "test rig"),
            (5, False, 7, -5, 1.5, -3.25, "großküche"),
        ],
    ),
    "frame-wide": (
        Progress(START - 5 * MINUTE, START + 101 * MINUTE, START + 112 * MINUTE, 0, 3),
        [
            (30, True, 4, 5, 2.0, 21.5, "lab"),
            (110, False, 2, 1, 0.25, 18.0, "lab"),
            (20, True, 9, 9, 9.0, 9.0, "lab"),
            (111, True, 2, 2, None, 1.0, ""),
        ],
    ),
    "frame-end": (Progress(START + 101 * MINUTE, START + 101 * MINUTE, START + 113 * MINUTE, 0, 3, True), []),
}


def at(minutes):
    return NEW_YEAR + timedelta(minutes=minutes)


@pytest.mark.parametrize("name", ["device", "fleet", "instance", "reader-1", "reader-2", "sender"])
def test_keys(name):
    public = PrivateKey(vector(f"{name}.seed")).public
    assert public._points == vector(f"{name}.points")
    assert (str(public), public.fingerprint) == (LINES[f"{name}.public"], LINES[f"{name}.fingerprint"])
    assert PrivateKey.parse(LINES[f"{name}.secret"]).public == PublicKey.parse(str(public)) == public


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_key_files(tmp_path, encoding):
    (tmp_path / "key").write_text(LINES["sender.secret"] + "\r\n", encoding)
    assert PrivateKey.load(tmp_path / "key").public == SENDER.public


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (PrivateKey.load, LINES["sender.secret"]),
        (PrivateKey.parse, LINES["sender.secret"][:-1]),
        (PrivateKey.parse, LINES["sender.public"]),
        (PublicKey.parse, LINES["sender.secret"]),
        (PublicKey.parse, "tl1:" + "A" * 88),
    ],
)
def test_a_wrong_key_is_refused_and_not_quoted(read, text):
    with pytest.raises(tidelock.FormatError) as error:
        read(text)
    assert text[-20:] not in str(error.value)


def test_plans():
    assert (PLAN.node, PLAN.pipeline, PLAN.revision, PLAN.epoch) == ("edge-1.lab", "lab/rooms", 3, 2)
    assert [(s.name, s.key) for s in PLAN.senders] == [
        ("lab/spare", READER_2.public),
        ("lab/gateway", SENDER.public),
    ]
    assert (SOURCE.max_delay, SOURCE.max_ahead) == (timedelta(minutes=10), timedelta(minutes=1))
    assert SOURCE.fields[-1] == Field("room", "string", 16)
    assert PLAN.panes.end(START + 1) == START + HOUR
    assert open_plan(FLEET.public, vector("plan-ops")).panes.end(START) == DUSK
    graph = open_plan(FLEET.public, vector("plan-graph"))
    assert (graph.panes, graph.sources) == (Panes(HOUR, ((0, 0), (START + HOUR, HOUR))), (SOURCE,))
    assert [graph.panes.floor(START + HOUR + i) for i in (-1, 0)] == [START, START + 2 * HOUR]
    assert [graph.panes.end(START + HOUR + i) for i in (-1, 0)] == [START + HOUR, START + 2 * HOUR]


def test_certificate():
    assert open_certificate(FLEET.public, vector("certificate")) == tidelock.Certificate(
        "edge-1.lab",
        3,
        "development",
        INSTANCE.public,
        bytes(range(2, 34)),
        NOON + timedelta(days=1),
        timedelta(seconds=30),
        revoked=True,
    )
    with pytest.raises(tidelock.FormatError, match="something else"):
        open_certificate(FLEET.public, vector("verdict"))


def test_hello_offer_and_login():
    session = Session(HELLO, SENDER, INSTANCE.public)
    assert verify(SENDER.public, Kind.HELLO, session.hello)[:-97] == vector("hello")[: -64 - 97]
    offer = base64.b64decode(session.join(PLAN.uid, PLAN.node, 2**53 + 1)["offer"])
    assert verify(SENDER.public, Kind.OFFER, offer) == vector("offer")[:-64]

    name, proof = Access("", SENDER, FLEET.public).login_token().split(".")
    login = verify(PublicKey.parse(name), Kind.LOGIN, base64.urlsafe_b64decode(proof + "=="))
    assert login.partition(b'"at"')[0] == vector("login").partition(b'"at"')[0]


def as_rows(rows):
    return encode_rows(SOURCE, [(START + row[0] * MINUTE, to_cells(SOURCE, row[1:])) for row in rows])


def as_lists(rows):
    return {"t": [at(row[0]) for row in rows]} | {
        f.name: [row[i] for row in rows] for i, f in enumerate(SOURCE.fields, 1)
    }


def as_masked_arrays(rows):
    batch = {"t": np.array([START + row[0] * MINUTE for row in rows], "datetime64[us]")}
    for name, values in list(as_lists(rows).items())[1:]:  # what is under a mask must not be sent
        batch[name] = np.ma.array(
            [values[0] if v is None else v for v in values], mask=[v is None for v in values]
        )
    return batch


@pytest.mark.parametrize("form", [as_rows, as_lists, as_masked_arrays, lambda rows: pa.table(as_lists(rows))])
def test_frames(form):
    session = Session(HELLO, SENDER, INSTANCE.public)
    session._cipher = session_key(vector("hello"))
    for name, (progress, rows) in FRAMES.items():
        encoded = form(rows) if rows else as_rows(rows)
        if not isinstance(encoded, bytes):
            [piece] = _columns.pieces(SOURCE, encoded, "t", utc=True)
            [(encoded, _)] = _columns.check(SOURCE, piece, "t", progress.stamp).frames()
        assert session.seal(progress, encoded) == vector(name)


def test_control_messages():
    assert Kind.CONTROL.encode({"knock": {"pipeline": "lab/rooms"}}) == vector("control-knock")
    assert Kind.CONTROL.encode({"sync": True}) == vector("control-sync")
    assert decode_control(vector("control-welcome")) == Welcome(b"TLC\x01", b"TLP\x01\xfb\xff")
    assert decode_control(vector("control-ack")) == Ack(9, 4)
    with pytest.raises(tidelock.RefusedError, match="a later run has taken over"):
        decode_control(vector("control-refusal"))
    for broken in (b"", b"TLc\x02{}", b"TLc\x01{", b"TLc\x01" + b"[" * 100_000):
        with pytest.raises(TryAgainError):
            decode_control(broken)


def test_verdict():
    result = Assembler(FLEET.public, READER).open(vector("verdict"))
    window = tidelock.Window(NOON - timedelta(hours=1), NOON)
    finding = tidelock.Finding(
        "FrameMissing", '"lab/gateway" <lost> frames', NOON, window, "steps[1]", "lab/gateway", "3, 7-9"
    )
    assert replace(result, error=None) == tidelock.Result(
        pipeline="lab/rooms",
        uid=PLAN.uid,
        node="edge-1.lab",
        revision=3,
        number=17,
        state=tidelock.State.PARTIAL,
        trust="hardware",
        window=window,
        findings=(finding,),
        drained=True,
        frontier=NOON,
        delay=timedelta(seconds=1.5),
        expected=("lab/gateway", "lab/spare"),
        present=("lab/gateway",),
        counts=tidelock.RowCounts(2**53 + 1, 2, 1),
        columns=tuple(map(Column, "abcde", ["bool", "int64", "float64", "string", "time"])),
        ordered=False,
    )


def test_a_plan_with_outlets_reads_as_the_one_without():
    plan = open_plan(FLEET.public, vector("plan-outlets"))
    assert plan.digest == hashlib.sha256(vector("plan-outlets")[:-64]).digest()
    assert replace(plan, digest=PLAN.digest) == PLAN


def test_a_plan_that_reads_a_pipeline():
    [sender] = open_plan(FLEET.public, vector("plan-linked")).senders
    assert (sender.name, sender.key, sender.source.schema) == (
        "pipeline:rooms:edge-1.lab",
        FLEET.public,
        vector("schema"),
    )


def test_a_passed_verdict_is_counted_and_is_no_result():
    assembler = Assembler(FLEET.public, READER)
    assert assembler.open(vector("verdict")).number == 17
    assert assembler.open(vector("verdict-passed")) is None
    following = json.loads(vector("verdict")[4:-64]) | {"number": 19}
    assert assembler.open(sign(FLEET, Kind.VERDICT.encode(following))).number == 19


def test_bundle():
    assert vector("plan-folds") in _documents(vector("bundle"))
    assert _documents(vector("bundle")[:-1]) == []


def open_part(name, plan, reader=READER):
    document = vector(plan)
    manifest = json.loads(document[document.index(b'{"namespace"') : -64])
    part = Part.decode(vector(name))
    rows, failed = part.open(part.result_key(reader))
    columns = tuple(Column(**column) for column in manifest["columns"])
    return [tuple(row.values()) for row in decode_rows(rows, columns)], failed


@pytest.mark.parametrize("reader", [READER, READER_2])
def test_the_part_with_every_fold(reader):
    assert open_part("part-folds", "plan-folds", reader) == (
        [
            ("lab", 4, 3, 2**53 + 17, 3.0, 1.25, 20.0, 18.0, "lab", at(110), True),
            (None, 1, 0, None, None, None, None, None, None, at(3), None),
            ("großküche", 1, 1, -5, 1.5, 7.0, -3.25, -3.25, "großküche", at(5), False),
            ("", 1, 1, 2, None, 2.0, 1.0, 1.0, "", at(111), True),
        ],
        None,
    )


def test_the_other_parts():
    assert open_part("part-failed", "plan-folds") == ([], (1, b""))
    [row], failed = open_part("part-ops", "plan-ops")  # whose header has two words
    assert (row[:8], row[-5:], failed) == (
        (-4, -10, -21, -2, -1, 7, None, -5.5),
        (True, None, True, "a", "b"),
        (1, b""),
    )
    assert open_part("part-graph", "plan-graph")[0][2] == ("lab", 21.5, 20.5, 18.0, math.sqrt(3.25), 0, True)
