//! Scans give the rows that they should in any memory, and give that memory back however they end.

use crate::documents::*;
use crate::engine::*;
use crate::lane::*;
use crate::plans::{CHECK, CONST, Plan, STRING, Stage, TEXT};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use tidelock_core::Refusal::{Full, NoSuchArray, OutOfOrder};
use tidelock_core::limits::LANE_BYTES;

const SMALLEST: usize = *LANE_BYTES.start();
/// A run's two sides have room for two sealed arrays each in this.
const SMALL: usize = SMALLEST + (128 << 10);
const FILTER: u8 = 5;
const MULTIPLY: u8 = 9;

/// Rows in no order. The keys share long beginnings and have many lengths, and some values are null or equal.
fn mixed(count: u64, keys: u64, key_bytes: usize) -> Vec<Row> {
    let row = |row: u64| {
        let random = row.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
        let key = format!("{:0>1$}", random % keys, key_bytes - (random % keys % 9) as usize).into();
        Row { time: 0, key, value: (!random.is_multiple_of(11)).then_some((random >> 20) as i64 % 500 - 250) }
    };
    (0..count).map(row).collect()
}

fn nulls_last(value: Option<i64>) -> (bool, Option<i64>) {
    (value.is_none(), value)
}

fn in_order(rows: &[Row]) -> Vec<Output> {
    let mut rows: Vec<_> = rows.iter().map(|row| (row.key.clone(), vec![row.value])).collect();
    rows.sort_by_key(|(key, values)| (key.clone(), nulls_last(values[0])));
    rows
}

fn groups(rows: &[Row]) -> Vec<Output> {
    let mut groups = BTreeMap::new();
    for row in rows {
        let (sum, count): &mut (Option<i64>, i64) = groups.entry(row.key.clone()).or_default();
        (*sum, *count) = (row.value.map(|value| value + sum.unwrap_or(0)).or(*sum), *count + 1);
    }
    groups.into_iter().map(|(key, (sum, count))| (key, vec![sum, Some(count)])).collect()
}

/// Each pair's key, left value, first number on the right, and rank.
fn pairs(left: &[Output], right: &[Output]) -> Vec<Output> {
    let mut pairs = Vec::new();
    for block in left.chunk_by(|a, b| a.0 == b.0) {
        for (key, theirs) in right.iter().filter(|row| row.0 == block[0].0) {
            pairs.extend((0..).zip(block).map(|(rank, ours)| (key.clone(), vec![ours.1[0], theirs[0], Some(rank)])));
        }
    }
    pairs.sort();
    pairs
}

/// Takes rows through a plan of `branches` in which each later stage reads one stage on each side.
fn compute(plan: &Plan, budget: usize, rows: &[Row]) -> (u16, Vec<Output>) {
    let mut lane = Lane::ready_in(plan, budget);
    let free_bytes = lane.free_bytes();
    let mut made = Vec::from(lane.pack_rows(rows));
    for (index, stage) in (0..).zip(&plan.stages).skip(made.len()) {
        let right = if stage.join == 0 { vec![] } else { made[stage.join.ilog2() as usize].clone() };
        let [left, right] = [made[usize::from(stage.from)].clone(), right].map(|side| lane.two_of(side));
        made.push(lane.run(index, [&left, &right]));
    }
    let result = lane.result(&made[made.len() - 1]);
    assert_eq!(lane.free_bytes(), free_bytes);
    result
}

#[track_caller]
fn assert_rows(got: (u16, Vec<Output>), want: &[Output]) {
    assert_eq!((got.0, got.1.len()), (0, want.len()));
    assert_eq!(got.1.iter().zip(want).find(|(got, want)| got != want), None);
}

fn sorted((failure, mut rows): (u16, Vec<Output>)) -> (u16, Vec<Output>) {
    rows.sort();
    (failure, rows)
}

fn join(left: u16, right: u16, columns: &[u16]) -> Stage {
    Stage { join: 1 << right, keys: 1, ..keep(TEXT, left, columns) }
}

#[test]
fn orders_and_groups_are_the_same_in_any_memory() {
    let rows = mixed(4000, 1500, 64);
    for budget in [SMALLEST, 4 << 20] {
        assert_rows(compute(&branches([keep(TEXT, ORDERED, &[0, 1])]), budget, &rows), &in_order(&rows));
        assert_rows(compute(&branches([keep(TEXT, GROUPED, &[0, 1, 2])]), budget, &rows), &groups(&rows));
    }
}

#[test]
fn a_limit_spans_all_that_a_run_has_spilled() {
    let rows = mixed(4000, 300, 64);
    let top = Stage { order: vec![true, true], limit: 3, per: 1, ..keep(TEXT, PLAIN, &[0, 1]) };
    let mut all = in_order(&rows);
    all.sort_by_key(|(key, values)| (Reverse(key.clone()), values[0].is_none(), Reverse(values[0])));
    let want: Vec<_> = all.chunk_by(|a, b| a.0 == b.0).flat_map(|key| key.iter().take(3)).cloned().collect();
    for budget in [SMALLEST, 4 << 20] {
        assert_rows(compute(&branches([top.clone(), keep(TEXT, 3, &[0, 1])]), budget, &rows), &want);
    }
}

#[test]
fn a_join_ranks_and_pairs_the_rows_of_each_key() {
    for budget in [SMALL, 4 << 20] {
        let rows = mixed(2500, 700, 64);
        let got = compute(&branches([join(ORDERED, ORDERED, &[0, 1, 3, 4])]), budget, &rows);
        assert_rows(sorted(got), &pairs(&in_order(&rows), &in_order(&rows)));
        // Each key has more rows than a join holds at once.
        let rows = mixed(2500, 2, 64);
        let got = compute(&branches([join(ORDERED, GROUPED, &[0, 1, 3, 5])]), budget, &rows);
        assert_rows(sorted(got), &pairs(&in_order(&rows), &groups(&rows)));
    }
}

#[test]
fn a_join_reads_the_right_rows_of_a_large_key_again() {
    let (key, rows) = ((STRING, 4000), mixed(40, 2, 4000));
    let stage = Stage { join: 1 << ORDERED, keys: 1, ..keep(key, ORDERED, &[0, 1, 3, 4]) };
    let mut lane = Lane::ready_in(&branches_with(key, [stage]), SMALL);
    let [ordered, ..] = lane.pack_rows(&rows);
    let ordered = lane.two_of(ordered);
    let run = Run { stage: 3, window: 0, from: 0 };
    let wanted = Scan::start(&mut lane, [&ordered, &ordered], run).finish(&mut lane).wanted;
    assert!((1..wanted.len()).any(|at| wanted[..at].contains(&wanted[at])), "no chunk was wanted twice");
    let output = lane.run(3, [&ordered, &ordered]);
    assert_rows(sorted(lane.result(&output)), &pairs(&in_order(&rows), &in_order(&rows)));
}

/// The overflow is in the last row, so only the last chunk of the plain stage's output can tell of it.
#[test]
fn a_failure_reaches_the_reader_from_any_chunk() {
    let mut rows = mixed(3000, 100, 64);
    rows[2999].value = Some(i64::MAX);
    let mut squares = keep(TEXT, PLAIN, &[0, 1]);
    squares.ops.extend([(MULTIPLY, [1, 1, 0], 0), (CHECK, [2, 0, 0], 6)]);
    let by_key = Stage { order: vec![false], ..keep(TEXT, 3, &[0, 1]) };
    // A join needs no row of one side if the other has none.
    let mut nothing = keep(TEXT, PLAIN, &[0, 1]);
    nothing.ops.extend([(CONST, [0; 3], 0), (FILTER, [2, 0, 0], 0)]);
    let paired = |left, right| vec![nothing.clone(), Stage { keys: 0, ..join(left, right, &[0, 1]) }];
    for later in
        [vec![], vec![keep(TEXT, 3, &[0, 1])], vec![by_key, keep(TEXT, 4, &[0, 1])], paired(3, 4), paired(4, 3)]
    {
        let plan = branches([squares.clone()].into_iter().chain(later));
        assert_eq!(compute(&plan, SMALL, &rows), (7, vec![]));
    }
}

/// These rows are 32 KiB as groups, which is the limit.
#[test]
fn the_widest_rows_go_through_a_small_lane() {
    let key = (STRING, (32 << 10) - 6 * 8);
    let (plan, rows) = (branches_with(key, [keep(key, GROUPED, &[0, 1, 2])]), mixed(7, 4, key.1.into()));
    assert_rows(compute(&plan, 1 << 20, &rows), &groups(&rows));

    // The smallest lane takes them in and seals them, but refuses to merge them.
    let mut lane = Lane::ready_in(&plan, SMALLEST);
    let free_bytes = lane.free_bytes();
    let [_, grouped, _] = lane.pack_rows(&rows);
    let run = Run { stage: 3, window: 0, from: 0 };
    assert_eq!(Scan::start(&mut lane, [&grouped[..2], &[]], run).reply.status, Full as u8);
    assert_eq!(lane.free_bytes(), free_bytes);
}

#[test]
fn a_scan_that_is_abandoned_at_any_point_gives_its_memory_back() {
    let by_value = Stage { order: vec![true, true], ..join(ORDERED, GROUPED, &[0, 1]) };
    let mut lane = Lane::ready_in(&branches([by_value, keep(TEXT, PLAIN, &[0, 1])]), SMALL);
    let free_bytes = lane.free_bytes();
    let [ordered, grouped, plain] = lane.pack_rows(&mixed(2000, 500, 64)).map(|arrays| lane.two_of(arrays));
    let output = lane.run(4, [&plain, &[]]);
    let none = vec![];
    for (left, right, command) in [
        (&ordered, &grouped, Run { stage: 3, window: 0, from: 0 }),
        (&plain, &none, Run { stage: 4, window: 0, from: 0 }),
        (&grouped, &none, Export(0)),
        (&output, &none, Emit { window: 0, array: 0, last: true }),
    ] {
        let mut met = BTreeMap::new();
        for steps in 0.. {
            let mut scan = Scan::start(&mut lane, [left, right], command);
            (0..steps).for_each(|_| _ = scan.step(&mut lane));
            if !matches!(scan.reply.status, MORE | WANTS) {
                assert_eq!(scan.reply.status, DONE);
                if scan.reply.answer.len() == 8 {
                    lane.call(Release(scan.reply.reference()));
                }
                break;
            }
            *met.entry(scan.reply.status).or_insert(0) += 1;
            // Another command, a refusal, and the start of another scan each end it.
            lane.call([Settle(0), Supply(&[]), Export(0)][steps % 3]);
            lane.refuses(Next, OutOfOrder);
            assert_eq!(lane.free_bytes(), free_bytes, "after {steps} steps");
        }
        assert_eq!(met.len(), 2, "the scan must both give and want: {met:?}");
    }
}

#[test]
fn a_spent_array_makes_room_for_the_output_and_is_gone() {
    let plan = branches([keep(TEXT, PLAIN, &[0, 1])]);
    let spills = [Kept, Spent].map(|input| {
        let mut lane = Lane::ready_in(&plan, SMALL);
        let free_bytes = lane.free_bytes();
        let [.., plain] = lane.pack_rows(&mixed(1400, 500, 64));
        let Packed(chunks) = lane.pack(&plain) else { unreachable!() };
        let array = lane.import(&chunks);
        let inputs = [input(array)];
        let scan = Scan::start(&mut lane, [&inputs, &[]], Run { stage: 3, window: 0, from: 0 }).finish(&mut lane);
        let released = [array, scan.reply.reference()].map(|array| lane.call(Release(array)).status);
        assert_eq!(lane.free_bytes(), free_bytes);
        (!scan.documents.is_empty(), released)
    });
    assert_eq!(spills, [(true, [DONE, NoSuchArray as u8]), (false, [NoSuchArray as u8, DONE])]);
}
