//! What a host must not get past the TA. Each test also shows the nearest thing that is allowed.

use crate::documents::*;
use crate::lane::*;
use crate::plans::{CONST, COUNT, INTEGER, PANE, Plan, SCHEMA, STRING, load};
use tidelock_core::Refusal::{self, *};
use tidelock_core::limits::LANE_BYTES;

fn opening(plan: &[u8]) -> Option<Refusal> {
    Lane::open(plan, 1 << 20).err()
}

fn flipped(document: &[u8], bit: usize) -> Vec<u8> {
    let mut changed = document.to_vec();
    changed[bit / 8] ^= 1 << (bit % 8);
    changed
}

/// A lane, and an array in each of the panes 0, 1 and 2.
fn three_panes() -> (Lane, Vec<u64>) {
    let mut lane = Lane::ready(&Plan::default());
    let panes = lane.ingest(&frame(0, &[0, 1, 2].map(|pane| rows(pane * PANE as u32, 0..2)).concat()));
    (lane, panes)
}

/// An export of three chunks.
fn large_export(lane: &mut Lane) -> Vec<Vec<u8>> {
    let array = lane.ingest(&frame(0, &rows(0, 0..1500)))[0];
    let chunks = lane.transfer(Export(array));
    assert_eq!(chunks.len(), 3);
    chunks
}

#[test]
fn a_plan_that_the_fleet_key_did_not_sign() {
    let plan = Plan::default().signed();
    assert_eq!(opening(&plan), None);
    assert_eq!(opening(unsigned(&plan)), Some(Unauthentic));
    assert_eq!(opening(&bytes![unsigned(&plan), [0; 64]]), Some(Unauthentic));
    assert_eq!(opening(&STRANGER.sign(unsigned(&plan))), Some(Unauthentic));
    assert_eq!(opening(&[]), Some(Malformed));
    for bit in (0..8 * plan.len()).step_by(131) {
        assert_eq!(opening(&flipped(&plan, bit)), Some(Unauthentic), "bit {bit}");
    }
}

#[test]
fn a_signed_document_of_another_kind_or_version() {
    let plan = Plan::default().signed();
    for header in [b"TLC\x01", b"TLP\x00", b"TLP\x02", b"TLP\x03"] {
        assert_eq!(opening(&FLEET.sign(&bytes![header, unsigned(&plan)[4..]])), Some(Malformed));
    }
}

#[test]
fn a_signed_plan_that_breaks_a_rule() {
    type Change = fn(&mut Plan);
    let cases: [(&str, Change); 17] = [
        ("panes do not divide the window", |plan| plan.size += 1),
        ("a window has no panes", |plan| plan.every = 0),
        ("there are two stages and no window", |plan| (plan.size, plan.every) = (0, 0)),
        ("there is no stage", |plan| plan.stages.clear()),
        ("the last stage groups", |plan| plan.stages.truncate(1)),
        ("a stage reads itself", |plan| plan.stages[1].from = 1),
        ("an op loads a column that is not there", |plan| plan.stages[0].ops[0] = load(3)),
        ("an op reads its own register", |plan| plan.stages[1].ops[3].1[0] = 3),
        ("an op is unknown", |plan| plan.stages[1].ops[3].0 = 42),
        ("a sink stores a register that is not there", |plan| plan.stages[0].columns[0].0 = 2),
        ("a sink folds and does not group", |plan| plan.stages[1].folds.push((COUNT, (0, INTEGER)))),
        ("a sink has too many columns and folds", |plan| plan.stages[0].folds = vec![(COUNT, (0, INTEGER)); 128]),
        ("a row is too wide", |plan| plan.stages[1].columns[0].1 = (STRING, 32 << 10)),
        ("a stage has too many ops", |plan| plan.stages[0].ops.resize(1025, (CONST, [0; 3], 0))),
        ("the constants are too long", |plan| plan.text = vec![0; (16 << 10) + 1]),
        ("there are too many senders", |plan| plan.senders = 257),
        ("there are too many readers", |plan| plan.readers = 33),
    ];
    for (fault, change) in cases {
        let mut plan = Plan::default();
        change(&mut plan);
        assert_eq!(opening(&plan.signed()), Some(Malformed), "{fault}");
    }
}

#[test]
fn entries_out_of_order_and_budgets_out_of_range() {
    let (plan, mut lane) = (Plan::default().signed(), Lane::unopened());
    assert_eq!(lane.enter(CALL, &Flush.encode()), Err(OutOfOrder));
    assert_eq!(lane.enter(3, &[]), Err(Malformed));
    assert_eq!(lane.enter(OPEN, &open_request(LANE_BYTES.start() - 1, &plan)), Err(Full));
    assert_eq!(lane.enter(OPEN, &open_request(LANE_BYTES.end() + 1, &plan)), Err(Full));
    assert!(lane.enter(OPEN, &open_request(*LANE_BYTES.start(), &plan)).is_ok());
    assert_eq!(lane.enter(OPEN, &open_request(*LANE_BYTES.start(), &plan)), Err(OutOfOrder));
}

#[test]
fn a_hello_that_is_not_this_senders_for_this_instance() {
    let mut lane = Lane::open(&Plan::default().signed(), 1 << 20).unwrap();
    for (hello, refusal) in [
        (STRANGER.sign(unsigned(&HELLO)), Unauthentic),
        (SENDER.sign(&hello("gateway", &SCHEMA, &STRANGER)), Unauthentic),
        // The wrapped key is bound to the incarnation, here changed.
        (SENDER.sign(&flipped(unsigned(&HELLO), 8 * 50)), Unauthentic),
        (SENDER.sign(&hello("another", &SCHEMA, &INSTANCE)), NotInPlan),
        (SENDER.sign(&hello("gateway", &[6; 32], &INSTANCE)), NotInPlan),
    ] {
        lane.refuses(Session { sender: 0, floor: DAWN, hello: &hello }, refusal);
    }
    lane.refuses(Session { sender: 1, floor: DAWN, hello: &HELLO }, NotInPlan);

    let frame = frame(0, &rows(0, 0..1));
    lane.refuses(Ingest { sender: 0, frame: &frame }, OutOfOrder);
    lane.done(Session { sender: 0, floor: DAWN, hello: &HELLO });
    assert_eq!(lane.ingest(&frame).len(), 1);
}

#[test]
fn a_frame_with_any_bit_flipped() {
    let (mut lane, frame) = (Lane::ready(&Plan::default()), frame(0, &rows(0, 0..1)));
    for bit in 0..8 * frame.len() {
        let refusal = match (bit / 8, bit % 8) {
            (0..4, _) | (36, 1..) => Malformed, // the header, and the end flag
            (4..20, _) => OutOfOrder,           // the incarnation
            _ => Unauthentic,
        };
        lane.refuses(Ingest { sender: 0, frame: &flipped(&frame, bit) }, refusal);
    }
    assert_eq!(lane.ingest(&frame).len(), 1);
}

#[test]
fn a_frame_of_a_newer_revision() {
    let mut lane = Lane::ready(&Plan { revision: 5, ..Plan::default() });
    let frame = |revision| seal_frame(revision, revision, columns(&rows(0, 0..1)));
    lane.refuses(Ingest { sender: 0, frame: &frame(6) }, Outdated);
    lane.ingest(&frame(5));
    lane.ingest(&frame(4));
}

#[test]
fn a_frame_that_does_not_match_its_source() {
    let mut lane = Lane::ready(&Plan::default());
    let plain = |key_bytes| columns(&[Row { time: 0, key: vec![b'k'; key_bytes], value: None }]);
    let cuts = (0..plain(64).len()).map(|size| plain(64)[..size].to_vec());
    for plain in cuts.chain([plain(65), bytes![plain(64), [0]]]) {
        lane.refuses(Ingest { sender: 0, frame: &seal_frame(0, 1, plain) }, Malformed);
    }
    lane.ingest(&seal_frame(0, 1, plain(64)));
}

#[test]
fn a_reference_of_another_lane_or_a_released_array() {
    let ((mut lane, ours), (_, theirs)) = (three_panes(), three_panes());
    lane.done(Release(ours[0]));
    // This takes the released array's slot.
    let live = lane.done(Merge { into: 0, from: ours[1] }).reference();
    for array in [theirs[1], ours[0], live ^ 1 << 40, u64::MAX] {
        for command in [
            Merge { into: live, from: array },
            Merge { into: array, from: live },
            Run { stage: 1, window: 0, from: array },
            Export(array),
            Emit { window: 0, array, last: true },
            Release(array),
        ] {
            lane.refuses(command, NoSuchArray);
        }
    }
    lane.refuses(Release(0), NoSuchArray);
    lane.done(Release(live));
}

#[test]
fn a_run_of_the_wrong_stage_or_window() {
    let (mut lane, panes) = three_panes();
    for (stage, window) in [(0, 0), (2, 0), (1, -PANE), (1, 2 * PANE), (1, 1), (1, DAWN)] {
        lane.refuses(Run { stage, window, from: panes[1] }, NotInPlan);
    }
    lane.done(Run { stage: 1, window: 0, from: panes[1] });
    let output = lane.done(Run { stage: 1, window: PANE, from: panes[1] }).reference();
    lane.refuses(Run { stage: 1, window: PANE, from: output }, NotInPlan);
}

#[test]
fn an_emit_of_the_wrong_stage_or_window() {
    let (mut lane, panes) = three_panes();
    lane.refuses(Emit { window: 0, array: panes[1], last: true }, NotInPlan);
    let array = lane.done(Run { stage: 1, window: 0, from: panes[1] }).reference();
    for window in [-PANE, 1, PANE] {
        lane.refuses(Emit { window, array, last: true }, NotInPlan);
    }
    lane.done(Emit { window: 0, array, last: true });
}

#[test]
fn a_merge_across_stages_or_windows() {
    let (mut lane, panes) = three_panes();
    let [output, other] = [0, 1].map(|pane| lane.done(Run { stage: 1, window: 0, from: panes[pane] }).reference());
    for (into, from) in
        [(panes[0], panes[2]), (panes[0], panes[0]), (panes[0], output), (output, panes[0]), (output, other)]
    {
        lane.refuses(Merge { into, from }, NotInPlan);
    }
    lane.done(Merge { into: panes[1], from: panes[0] });
    // It now covers a whole window, so it belongs to no other.
    lane.refuses(Merge { into: panes[1], from: panes[2] }, NotInPlan);
    lane.refuses(Run { stage: 1, window: PANE, from: panes[1] }, NotInPlan);
}

#[test]
fn chunks_out_of_order() {
    let mut lane = Lane::ready(&Plan::default());
    let (chunks, others) = (large_export(&mut lane), large_export(&mut lane));
    lane.refuses(Import(&chunks[1]), OutOfOrder);
    for second in [&chunks[2], &others[1]] {
        assert_eq!(lane.call(Import(&chunks[0])).status, MORE);
        lane.refuses(Import(second), OutOfOrder);
        lane.refuses(Import(&chunks[1]), OutOfOrder); // the refusal ended the import
    }
    assert_eq!(lane.call(Import(&chunks[0])).status, MORE);
    lane.done(Flush);
    lane.refuses(Import(&chunks[1]), OutOfOrder);
    lane.refuses(Next, OutOfOrder);
    lane.import(&chunks);
}

#[test]
fn a_chunk_with_any_byte_changed() {
    let (mut lane, panes) = three_panes();
    let chunk = lane.done(Export(panes[0])).answer;
    for byte in 0..chunk.len() {
        lane.refuses(Import(&flipped(&chunk, 8 * byte)), if byte < 4 { Malformed } else { Unauthentic });
    }
    lane.done(Import(&chunk));
}

#[test]
fn a_chunk_of_another_computation_or_a_newer_revision() {
    let plan = || Plan { revision: 5, ..Plan::default() };
    let chunks = large_export(&mut Lane::ready(&plan()));
    for (other, refusal) in [
        (Plan { epoch: 5, ..plan() }, Unauthentic),
        (Plan { size: 3 * PANE, ..plan() }, Unauthentic),
        (Plan { uid: "another", ..plan() }, Unauthentic),
        (Plan { revision: 4, ..plan() }, Outdated),
    ] {
        Lane::open(&other.signed(), 4 << 20).unwrap().refuses(Import(&chunks[0]), refusal);
    }
    Lane::ready(&Plan { revision: 6, readers: 2, ..plan() }).import(&chunks);
}

#[test]
fn a_full_lane_goes_on_once_it_has_room() {
    let mut lane = Lane::open(&Plan::default().signed(), *LANE_BYTES.start()).unwrap();
    lane.done(Session { sender: 0, floor: DAWN, hello: &HELLO });
    let frame = frame(0, &rows(0, 0..1500));
    let mut sealed = Vec::new();
    loop {
        let reply = lane.call(Ingest { sender: 0, frame: &frame });
        let array = reply.arrays()[0];
        if reply.status == MORE {
            lane.refuses(Merge { into: 0, from: array }, Full);
        }
        sealed.extend(lane.transfer(Export(array)));
        lane.done(Release(array));
        if reply.status == DONE {
            break;
        }
    }
    // A chunk has 88 bytes besides its rows, and a row here is 23 words.
    assert!(sealed.len() > 2);
    assert_eq!(sealed.iter().map(|chunk| chunk.len() - 88).sum::<usize>(), 1500 * 23 * 8);
}
