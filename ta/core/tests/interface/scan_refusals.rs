//! What a host must not get past the TA with a program of version 2, or with a scan.

use crate::documents::*;
use crate::engine::*;
use crate::lane::*;
use crate::plans::{FIRST, INTEGER, PANE, Plan, Stage, TEXT, load};
use tidelock_core::Refusal::{self, *};

// The later stages of `graph`.
const TWIN: u16 = 3;
const JOIN: u16 = 4;
const STATE: u16 = 5;
const OUTPUT: u16 = 6;

fn graph() -> Plan {
    branches([
        Stage { order: vec![false, false], ..keep(TEXT, PLAIN, &[0, 1]) },
        Stage { also: 1 << TWIN, join: 1 << GROUPED, keys: 1, ..keep(TEXT, ORDERED, &[0, 5]) },
        Stage { previous: true, ..keep(TEXT, OUTPUT, &[0, 1]) },
        Stage { also: 1 << STATE, ..keep(TEXT, JOIN, &[0, 1]) },
    ])
}

fn run(stage: u16, window: i64) -> Command<'static> {
    Run { stage, window, from: 0 }
}

/// A lane of `graph`, and the arrays of its first three stages in each of the panes 0, 1 and 2.
fn three_panes() -> (Lane, [[u64; 3]; 3]) {
    let mut lane = Lane::ready(&graph());
    let frame = frame(0, &[0, 1, 2].map(|pane| rows(pane * PANE as u32, 0..500)).concat());
    let mut arrays = [[0; 3]; 3];
    for made in lane.done(Ingest { sender: 0, frame: &frame }).ingested(2) {
        arrays[usize::from(made.stage)][(made.pane / PANE) as usize] = made.array;
    }
    (lane, arrays)
}

impl Lane {
    #[track_caller]
    fn refuses_scan(&mut self, sides: [&[Array]; 2], command: Command, refusal: Refusal) {
        let free_bytes = self.free_bytes();
        let reply = Scan::start(self, sides, command).reply;
        assert_eq!((reply.status, reply.answer.len()), (refusal as u8, 0), "want {refusal:?}, and no answer");
        assert_eq!(self.free_bytes(), free_bytes);
    }

    #[track_caller]
    fn made(&mut self, left: &[Array], command: Command) -> u64 {
        Scan::start(self, [left, &[]], command).finish(self).reply.reference()
    }
}

#[test]
fn a_signed_program_of_version_2_that_breaks_a_rule() {
    type Change = fn(&mut Plan);
    let cases: &[(&str, Change)] = &[
        ("the version is unknown", |plan| plan.version = 3),
        ("there are too many shifts", |plan| plan.shifts = vec![[0, 0]; 1025]),
        ("a shift is by more than two days", |plan| plan.shifts = vec![[0, 0], [1, -2 * 86_400_000_000 - 1]]),
        ("there are too many stages", |plan| plan.stages.resize(65, plan.stages[2].clone())),
        ("a stage reads a source that is not there", |plan| plan.stages[2].from = 1),
        ("a stage reads a source and a stage", |plan| plan.stages[2].also = 1),
        ("a source is joined", |plan| plan.stages[2].join = 1),
        ("a source is read from the window before", |plan| plan.stages[2].previous = true),
        ("a sender's source feeds no stage", |plan| {
            plan.sources.push(vec![]);
            (plan.senders, plan.fed_sources) = (2, 2);
        }),
        ("a stage reads one past the last that there can be", |plan| plan.stages[3].from = 64),
        ("a union has the stage itself", |plan| plan.stages[6].also |= 1 << 6),
        ("a union has a stage that is not there", |plan| plan.stages[6].also |= 1 << 63),
        ("a union's columns differ in type", |plan| plan.stages[5].columns[1].1.0 = 5),
        ("a union's strings differ in their bounds", |plan| plan.stages[5].columns[0].1.1 = 65),
        ("a union's columns differ in number", |plan| plan.stages[5].columns.push((1, INTEGER))),
        ("a union's orders differ", |plan| plan.stages[3].order[1] = true),
        ("a union's limits differ", |plan| plan.stages[3].limit = 1),
        ("a union's folds differ", |plan| {
            plan.stages[3] = plan.stages[1].clone();
            plan.stages[3].folds[0].0 = FIRST;
            plan.stages[4].from = GROUPED;
        }),
        ("the right of a join has two layouts", |plan| plan.stages[4].join |= 1 << ORDERED),
        ("the right of a join is a later stage", |plan| plan.stages[4].join = 1 << OUTPUT),
        ("there are keys and no join", |plan| plan.stages[6].keys = 1),
        ("a join has more keys than columns", |plan| (plan.stages[4].join, plan.stages[4].keys) = (1, 3)),
        ("a join's keys differ in type", |plan| plan.stages[1].columns[0].1 = INTEGER),
        ("the left of a join has no order", |plan| (plan.stages[4].from, plan.stages[4].also) = (PLAIN, 0)),
        ("the left of a join descends", |plan| (plan.stages[0].order[0], plan.stages[4].also) = (true, 0)),
        ("the right of a join has no order", |plan| {
            (plan.stages[4].join, plan.stages[4].ops[1]) = (1 << PLAIN, load(1));
        }),
        ("the right of a join has a limit", |plan| {
            (plan.stages[3].limit, plan.stages[4].also) = (1, 0);
            (plan.stages[4].join, plan.stages[4].ops[1]) = (1 << TWIN, load(1));
        }),
        ("the right of a join groups by more than its keys", |plan| plan.stages[1].columns.push((1, INTEGER))),
        ("an op loads a column past a pair's rank", |plan| plan.stages[4].ops[1] = load(6)),
        ("state is ordered", |plan| plan.stages[5].from = TWIN),
        ("state is of a stage that is not there", |plan| plan.stages[5].from = 7),
        ("state is a union", |plan| plan.stages[5].also = 1 << JOIN),
        ("state is joined", |plan| plan.stages[5].join = 1 << JOIN),
        ("an op loads a column that state lacks", |plan| plan.stages[5].ops[1] = load(2)),
        ("a sink orders more columns than it has", |plan| plan.stages[2].order = vec![false; 3]),
        ("a sink groups and orders", |plan| plan.stages[1].order = vec![false]),
        ("a sink has a limit and no order", |plan| plan.stages[2].limit = 1),
        ("a limit goes by more columns than the order", |plan| {
            (plan.stages[2].order, plan.stages[2].per) = (vec![false], 2)
        }),
        ("the output is ordered", |plan| (plan.stages[6].order, plan.stages[5].from) = (vec![false], JOIN)),
        ("a fold is unknown", |plan| plan.stages[1].folds[0].0 = 9),
        ("a fold goes by a register that is not there", |plan| {
            (plan.stages[1].folds[0].0, plan.stages[1].by) = (FIRST, 2)
        }),
        ("outputs without a window differ", |plan| {
            (plan.size, plan.every) = (0, 0);
            plan.stages.truncate(3);
        }),
    ];
    let opening = |plan: Plan| Lane::open(&plan.signed(), 1 << 20).err();
    assert_eq!(opening(Plan { shifts: vec![[0, -2 * 86_400_000_000]; 1024], ..graph() }), None);
    for (fault, change) in cases {
        let mut plan = graph();
        change(&mut plan);
        assert_eq!(opening(plan), Some(Malformed), "{fault}");
    }
}

#[test]
fn a_run_of_inputs_of_the_wrong_stage_side_or_window() {
    let (mut lane, arrays) = three_panes();
    let [ordered, grouped, plain] = arrays.map(|panes| panes.map(Spent));
    for (left, right, command) in [
        (&plain[..1], &[][..], run(JOIN, 0)),
        (&grouped[..1], &ordered[..1], run(JOIN, 0)),
        (&ordered[..1], &plain[..1], run(JOIN, 0)),
        (&ordered[..], &grouped[..1], run(JOIN, 0)),
        (&ordered[..1], &grouped[2..], run(JOIN, 0)),
        (&plain[..1], &plain[1..2], run(TWIN, 0)),
        (&[], &[], run(TWIN, 1)),
        (&[], &[], run(PLAIN, 0)),
        (&[], &[], run(OUTPUT + 1, 0)),
    ] {
        lane.refuses_scan([left, right], command, NotInPlan);
    }
    // No refusal has spent an array.
    Scan::start(&mut lane, [&ordered[..2], &grouped[..2]], run(JOIN, 0)).finish(&mut lane);
    lane.refuses(Release(arrays[0][0]), NoSuchArray);
}

#[test]
fn state_of_the_same_window_or_a_later_one() {
    let mut lane = Lane::ready(&graph());
    let state = [Kept(lane.made(&[], run(OUTPUT, PANE)))];
    for window in [0, PANE, 2 * PANE + 1] {
        lane.refuses_scan([&state, &[]], run(STATE, window), NotInPlan);
    }
    lane.made(&state, run(STATE, 2 * PANE));
}

#[test]
fn an_export_or_emit_of_inputs_that_do_not_belong_together() {
    let (mut lane, arrays) = three_panes();
    let [ordered, _, plain] = arrays.map(|panes| panes.map(Kept));
    lane.refuses_scan([&[], &[]], Export(0), NoSuchArray);
    lane.refuses_scan([&[ordered[0].clone(), plain[0].clone()], &[]], Export(0), NotInPlan);
    lane.refuses_scan([&plain[..1], &plain[1..2]], Export(0), NotInPlan);
    lane.refuses_scan([&plain, &[]], Export(0), NotInPlan);
    lane.pack(&plain[..2]);

    let emit = |window| Emit { window, array: 0, last: true };
    let outputs = [0, PANE, DAWN, -DAWN].map(|window| Kept(lane.made(&[], run(OUTPUT, window))));
    lane.refuses_scan([&plain[..1], &[]], emit(0), NotInPlan);
    lane.refuses_scan([&outputs[..2], &[]], emit(0), NotInPlan);
    lane.refuses_scan([&outputs[..1], &[]], emit(PANE), NotInPlan);
    // From dawn to dusk is too far to subtract.
    lane.refuses_scan([&outputs[2..], &[]], Export(0), NotInPlan);
    lane.result(&outputs[..1]);
}

#[test]
fn two_frames_as_one_without_a_window() {
    let stages = vec![branches([]).stages.remove(PLAIN.into()); 2];
    let mut lane = Lane::ready(&Plan { size: 0, every: 0, stages, ..branches([]) });
    let [first, second] = [0, 1].map(|sequence| {
        Kept(lane.done(Ingest { sender: 0, frame: &frame(sequence, &rows(0, 0..1)) }).ingested(2)[0].array)
    });
    for command in [Export(0), Emit { window: 0, array: 0, last: true }] {
        lane.refuses_scan([&[first.clone(), second.clone()], &[]], command, NotInPlan);
    }
    assert_eq!(lane.result(&[first]).1.len(), 1);
}

#[test]
fn inputs_that_no_scan_can_take() {
    let (mut lane, [[array, ..], ..]) = three_panes();
    let Packed(packed) = lane.pack(&[Kept(array)]) else { unreachable!() };
    let unpacked = lane.transfer(Export(array));
    for (inputs, refusal) in [
        (vec![Kept(array ^ 1 << 40)], NoSuchArray),
        (vec![Kept(array), Spent(array)], NoSuchArray),
        (vec![Spent(array), Kept(array)], NoSuchArray),
        (vec![Packed(unpacked)], Malformed),
        (vec![Packed(packed[1..].into())], OutOfOrder),
        (vec![Kept(array); 257], Full),
    ] {
        lane.refuses_scan([&inputs, &[]], Export(0), refusal);
    }
    lane.done(Resident { array, right: true, spent: false });
    lane.refuses(Resident { array, right: false, spent: false }, OutOfOrder);
    // Any other command makes the lane forget its inputs.
    lane.done(Sealed { chunk: &packed[0], right: false });
    lane.done(Flush);
    lane.refuses(Export(0), NoSuchArray);
    lane.done(Release(array));
}

#[test]
fn a_chunk_that_is_not_the_one_wanted() {
    let (mut lane, [[array, ..], ..]) = three_panes();
    let [Packed(ours), Packed(theirs)] = [(); 2].map(|()| lane.pack(&[Kept(array)])) else { unreachable!() };
    let (inputs, free_bytes) = ([Packed(ours.clone())], lane.free_bytes());
    let mut changed = ours[1].clone();
    changed[100] ^= 1;
    let padded = |size: usize| bytes![ours[1], vec![0; size - ours[1].len()]];
    lane.refuses(Supply(&ours[1]), OutOfOrder);
    for (chunk, refusal) in [
        (&ours[0], OutOfOrder),
        (&ours[2], OutOfOrder),
        (&theirs[1], OutOfOrder),
        (&changed, Unauthentic),
        (&ours[1][..60].into(), Malformed),
        (&padded(128 << 10), Unauthentic),
        // This one has overwritten rows of the scan, and the next fits no buffer.
        (&padded((128 << 10) + 1), OutOfOrder),
        (&padded((256 << 10) + 1), Malformed),
    ] {
        assert_eq!(Scan::start(&mut lane, [&inputs, &[]], Export(0)).reply.wanted(), (0, 1));
        assert_eq!(lane.call(Next).wanted(), (0, 1));
        lane.refuses(Supply(chunk), refusal);
        lane.refuses(Supply(&ours[1]), OutOfOrder); // the refusal ended the scan
        assert_eq!(lane.free_bytes(), free_bytes);
    }
    Scan::start(&mut lane, [&inputs, &[]], Export(0));
    assert_eq!(lane.call(Supply(&ours[1])).status, MORE);
    lane.refuses(Supply(&ours[1]), OutOfOrder);
}

#[test]
fn an_array_with_tallies_is_read_only_by_one_tape_of_a_scan() {
    let mut plan = branches([keep(TEXT, ORDERED, &[0, 1])]);
    (plan.stages[0].limit, plan.stages[0].per) = (2, 1);
    let mut lane = Lane::ready(&plan);
    let array = lane.done(Ingest { sender: 0, frame: &frame(0, &rows(0, 0..100)) }).ingested(2)[0].array;
    lane.refuses(Merge { into: 0, from: array }, NotInPlan);
    lane.refuses_scan([&[Kept(array), Kept(array)], &[]], Export(0), NoSuchArray);

    // A plain copy has the rows that the tallies stand for.
    let chunks = lane.transfer(Export(array));
    let [theirs, ours] = [lane.import(&chunks), array].map(|array| {
        let output = lane.run(3, [&[Kept(array)], &[]]);
        lane.result(&output)
    });
    assert!(ours.1.len() == 100 && theirs == ours, "{theirs:?} and {ours:?}");
}
