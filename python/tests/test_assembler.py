"""Rows come only as a verdict binds them."""

import hashlib
import json
import struct

import pytest
from samples import FLEET, PLAN, READER, SENDER, vector

import tidelock
from tidelock import _assembler
from tidelock._keys import sign
from tidelock._names import log_subject, token
from tidelock._plan import open_plan
from tidelock._wire import Kind

LOG = log_subject(PLAN.uid, PLAN.node)
PART = vector("part-folds")
TYPES = ["string", *["int64"] * 3, *["float64"] * 4, "string", "time", "bool"]


def bundle(*documents):
    return Kind.BUNDLE.value + b"".join(struct.pack("<I", len(d)) + d for d in documents)


def verdict(number=1, part=PART, signer=FLEET, **more):
    said = json.loads(vector("verdict")[4:-64]) | more
    said["number"] = number
    said["result"] = {
        "lane": part[4:20].hex(),
        "number": int.from_bytes(part[20:28], "little"),
        "parts": 1,
        "digest": hashlib.sha256(hashlib.sha256(part).digest()).hexdigest(),
        "columns": [{"name": f"c{i}", "type": kind} for i, kind in enumerate(TYPES)],
        "steps": ["first", "second"],
    }
    return sign(signer, Kind.VERDICT.encode(said))


def holding(*parts, subject=LOG, key=READER):
    assembler = _assembler.Assembler(FLEET.public, key)
    assembler.hold(subject, bundle(*parts))
    return assembler


def test_a_verdict_gives_its_rows_once():
    assembler = holding(PART[:30], PART)
    assert [row["c0"] for row in assembler.open(verdict()).rows()] == ["lab", None, "großküche", ""]
    assert assembler.open(verdict()) is None
    assert assembler._held_bytes == 0


@pytest.mark.parametrize(
    ("assembler", "why"),
    [
        (holding(PART[:-1] + b"?", PART), "not the ones that the TA made"),
        (holding(PART, subject=log_subject(PLAN.uid, "other")), "came before this reader started"),
        (holding(PART, key=SENDER), "the plan did not list it"),
    ],
)
def test_no_rows_but_the_bound_ones(assembler, why):
    with pytest.raises(tidelock.ResultError, match=why):
        next(assembler.open(verdict()).rows())


def test_a_script_that_failed_names_its_step_its_line_and_its_cause():
    fleet, reader = (tidelock.PrivateKey(bytes([first]) + bytes(31)) for first in (1, 3))
    assert open_plan(fleet.public, vector("plan-script")).sources[0].name == "rooms"
    failed = vector("part-script")
    with pytest.raises(tidelock.ScriptError) as raised:
        next(holding(failed, key=reader).open(verdict(part=failed)).rows())
    assert str(raised.value) == "Lua error in second, line 2: Kühlraum is cold"
    assert (raised.value.kind, raised.value.line) == ("error", 2)


def test_an_overflow_names_its_step():
    failed = vector("part-failed")
    assembler = holding(PART, failed)
    with pytest.raises(tidelock.ResultOverflowError, match="in second"):
        next(assembler.open(verdict(part=failed)).rows())
    assert assembler._held_bytes == 0  # the earlier result will never be judged


def test_only_the_fleet_signs_verdicts():
    with pytest.raises(tidelock.TrustError):
        holding(PART).open(verdict(signer=SENDER))


def test_missed_verdicts_are_noticed():
    assembler = holding(PART)
    assembler.open(verdict(5))
    with pytest.raises(tidelock.MissedVerdictsError, match="verdicts 6 to 7 of node edge-1"):
        assembler.open(verdict(8))


def test_numbers_that_start_again_further_on_in_the_log_are_no_repeats():
    assembler = holding()
    steps = [(7, 70, True), (7, 70, False), (1, 10, False), (1, 900, True), (2, 910, True), (1, 900, False)]
    for number, cause, opens in steps:
        assert (assembler.open(verdict(number, cause={"sequence": cause, "index": 0})) is not None) == opens


def test_the_node_that_holds_most_gives_way(monkeypatch):
    monkeypatch.setattr(_assembler, "MAX_HELD_BYTES", 10 * len(PART))
    assembler = holding(PART)
    assembler.hold(log_subject(PLAN.uid, "other"), bundle(*[PART] * 100))
    assert assembler._held_bytes <= 10 * len(PART)
    assert assembler.open(verdict()).error is None


def test_a_name_is_one_token():
    assert token("edge-1.lab_*> é") == "edge-1_lab=5f=2a=3e=20=c3=a9"
