//! Whatever the host gives, the TA answers or refuses. A panic fails these tests, and in a debug build so does an overflow.

use crate::documents::*;
use crate::lane::*;
use crate::plans::{CHECK, COLUMN, Cell, Op, PANE, Plan, Stage};
use crate::platform::Fixed;
use crate::vectors::frozen;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::cell::RefCell;
use std::collections::BTreeSet;
use tidelock_core::limits::LANE_BYTES;

/// Runs the cases, and returns all that they noted, so that a test can tell that they got somewhere.
fn explore<S: Strategy, Note: Ord>(cases: u32, inputs: S, case: impl Fn(S::Value) -> Vec<Note>) -> BTreeSet<Note> {
    // PROPTEST_CASES asks for a longer run.
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    };
    let notes = RefCell::new(BTreeSet::new());
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        Fixed::restart(0);
        let noted = case(input);
        notes.borrow_mut().extend(noted);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    notes.take()
}

type Damage = Vec<(Index, u8)>;

fn damage(bytes: std::ops::Range<usize>) -> impl Strategy<Value = Damage> {
    vec((any::<Index>(), prop_oneof![0..8_u8, Just(0x7f), Just(0x80), Just(0xff), any::<u8>()]), bytes)
}

fn damaged(document: &[u8], damage: &Damage) -> Vec<u8> {
    let mut document = document.to_vec();
    for (at, byte) in damage {
        *at.get_mut(&mut document) = *byte;
    }
    document
}

fn extreme() -> impl Strategy<Value = i64> {
    let floats = [f64::MAX, -0.0, f64::NAN].map(|float| float.to_bits() as i64);
    prop_oneof![-2..3_i64, select(vec![i64::MIN, i64::MAX, DAWN, DAWN + 1, -DAWN - 1, -DAWN]), select(floats.to_vec())]
}

fn some_rows() -> impl Strategy<Value = Vec<Row>> {
    let row = (0..4 * PANE as u32, vec(0..3_u8, 0..10), proptest::option::of(extreme()));
    prop_oneof![
        4 => vec(row.prop_map(|(time, key, value)| Row { time, key, value }), 0..20),
        1 => (0..4 * PANE as u32, 0..900_u32).prop_map(|(time, count)| rows(time, 0..count)),
    ]
}

/// One command. Its arguments come from what the lane has answered so far, so most of them get past the first check.
#[derive(Clone, Debug)]
struct Move {
    kind: u8,
    picks: [Index; 2],
    window: i64,
    rows: Vec<Row>,
    damage: Damage,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let window = prop_oneof![9 => (-1..4_i64).prop_map(|pane| pane * PANE), 1 => extreme()];
    let damage = prop_oneof![7 => damage(0..1), 1 => damage(1..3)];
    let one = (0..20_u8, any::<[Index; 2]>(), window, some_rows(), damage);
    vec(one.prop_map(|(kind, picks, window, rows, damage)| Move { kind, picks, window, rows, damage }), 60)
}

/// Returns the kind of each command with its status.
fn play(moves: Vec<Move>) -> Vec<(u8, u8)> {
    let mut lane = Lane::open(&Plan::default().signed(), LANE_BYTES.start() + (128 << 10)).unwrap();
    lane.done(Session { sender: 0, floor: DAWN, hello: &HELLO });
    let (mut arrays, mut chunks, mut frame) = (vec![0], vec![vec![]], frame(0, &[]));
    let mut notes = Vec::new();
    for (sequence, Move { kind, picks: [a, b], window, rows, damage }) in (1..).zip(moves) {
        let (array, newest) = (*a.get(&arrays), arrays[arrays.len() - 1]);
        if kind < 3 {
            // A host with its own fleet key is also a sender, so it can seal any plaintext.
            frame = seal_frame(sequence, 1, damaged(&columns(&rows), &damage));
        }
        let mut input = match kind {
            0..4 => Ingest { sender: 0, frame: &frame },
            4..7 => Merge { into: *b.get(&arrays), from: array },
            7..10 => Run { stage: 1, window, from: array },
            10..12 => Export(array),
            12..14 => Import(a.get::<Vec<u8>>(&chunks)),
            14..16 => Emit { window, array: newest, last: b.index(2) == 0 },
            16 => Release(array),
            17 => Next,
            18 => Gap(0, [1; 16], window as u64),
            _ => *b.get(&[Flush, Session { sender: 0, floor: window, hello: &HELLO }, Cite([1; 16], u64::MAX)]),
        }
        .encode();
        if kind >= 3 {
            input.splice(..32, damaged(&input[..32], &damage));
        }
        for reply in Reply::all(&lane.enter(CALL, &input).unwrap()) {
            notes.push((input[0], reply.status));
            match (input[0], reply.status) {
                (2, DONE | MORE) => arrays.extend(reply.arrays()),
                (3 | 4 | 6, DONE) => arrays.push(reply.reference()),
                _ if reply.answer.starts_with(b"TLA") => chunks.push(reply.answer),
                _ => {}
            }
        }
    }
    notes
}

#[test]
fn commands_in_any_order() {
    let seen = explore(32, moves(), play);
    for kind in [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12] {
        assert!(seen.contains(&(kind, DONE)), "no command {kind} was ever done: {seen:?}");
    }
    let statuses: BTreeSet<u8> = seen.iter().map(|(_, status)| *status).collect();
    assert!(statuses.is_superset(&[MORE, 2, 3, 4, 5, 8, SEGMENT].into()), "{statuses:?}");
}

/// Takes frames through every stage of a plan that may make no sense. Returns whether a result came out.
fn drive(plan: &[u8], sender: u16, hello: &[u8], frames: &[&[u8]]) -> bool {
    let Ok(mut lane) = Lane::open(plan, 2 << 20) else { return false };
    lane.call(Session { sender, floor: DAWN, hello });
    let mut emitted = false;
    for frame in frames {
        let ingested = lane.call(Ingest { sender, frame });
        let Some(pane) = ingested.answer.get(8..16) else { continue };
        let (window, mut array) = (i64::from_le_bytes(pane.try_into().unwrap()), word(&ingested.answer, 16));
        let chunks = lane.transfer(Export(array));
        let copy = lane.import(&chunks);
        lane.call(Merge { into: array, from: copy });
        for stage in 1..5 {
            let reply = lane.call(Run { stage, window, from: array });
            array = if reply.status == DONE { reply.reference() } else { array };
        }
        emitted |= lane.call(Emit { window, array, last: true }).status <= MORE;
    }
    emitted
}

#[test]
fn frozen_plans_with_bytes_changed_and_signed_again() {
    let mut inputs = frozen("inputs.txt");
    inputs.extend(frozen("../v2/inputs.txt"));
    let frames = ["frame-narrow", "frame-wide", "frame-end"].map(|name| &inputs[name][..]);
    let seen = explore(144, (select(vec!["plan-folds", "plan-ops", "plan-graph"]), damage(1..4)), |(name, damage)| {
        // The damage stops short of the manifest, which the TA skips.
        let plan = unsigned(&inputs[name]);
        let (read, manifest) = plan.split_at(plan.windows(12).position(|text| text == b"{\"namespace\"").unwrap());
        vec![drive(&FLEET.sign(&bytes![damaged(read, &damage), manifest]), 1, &inputs["hello"], &frames)]
    });
    assert_eq!(seen, [false, true].into());
}

/// A stage whose indexes are in range, and whose types are anything at all.
fn untyped_stage() -> impl Strategy<Value = Stage> {
    let op = (1..=40_u8, any::<[u16; 3]>(), prop_oneof![extreme().prop_map(|bits| bits as u64), 0..70_u64]);
    let cell = || (any::<u16>(), (1..=7_u8, select(vec![0, 1, 8, 9, 64, 3000])));
    (vec(op, 0..24), any::<bool>(), vec(cell(), 3..6), vec((1..=5_u8, cell()), 0..5), 0..4_usize).prop_map(
        |(ops, grouped, mut columns, folds, keys)| {
            let loads = (0..3).map(|column| (COLUMN, [column, 0, 0], 0));
            let wire = |(register, (code, operands, value)): (u16, Op)| match code {
                COLUMN => (code, [operands[0] % 3, 0, 0], 0),
                CHECK => (code, operands.map(|operand| operand % register), value % 100),
                _ => (code, operands.map(|operand| operand % register), value),
            };
            let ops: Vec<Op> = loads.chain((3..).zip(ops).map(wire)).collect();
            let store = |(register, field): Cell| (register % ops.len() as u16, field);
            let folds: Vec<_> = folds.into_iter().filter(|_| grouped).map(|(fold, cell)| (fold, store(cell))).collect();
            // The next stage loads three columns.
            columns.truncate(keys.max(3_usize.saturating_sub(folds.len())));
            Stage { columns: columns.into_iter().map(store).collect(), folds, ops, grouped, ..Stage::default() }
        },
    )
}

#[test]
fn plans_that_confuse_every_type() {
    let seen = explore(64, (vec(untyped_stage(), 1..4), some_rows()), |(mut stages, mut rows)| {
        stages[0].from_source = true;
        (0..).zip(&mut stages[1..]).for_each(|(earlier, stage)| stage.from = earlier);
        stages.push(Stage { from: stages.len() as u16 - 1, ..Plan::default().stages.remove(1) });
        rows.truncate(40);
        vec![drive(&Plan { stages, ..Plan::default() }.signed(), 0, &HELLO, &[&frame(0, &rows), &frame(1, &rows)])]
    });
    assert!(seen.contains(&true));
}

#[test]
fn attest_requests_cut_or_changed() {
    let request = &frozen("inputs.txt")["request-attest"];
    let seen = explore(32, (damage(1..3), 0..2 * request.len()), |(damage, size)| {
        vec![Lane::unopened().enter(ATTEST, &damaged(request, &damage)[..size.min(request.len())]).is_ok()]
    });
    assert_eq!(seen, [false, true].into());
}
