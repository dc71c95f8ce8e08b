//! Results from TA to TA. Each refusal stands beside the nearest thing that is allowed.

use crate::documents::*;
use crate::lane::*;
use crate::plans::{Field, INTEGER, Outlet, Plan, SCHEMA, STRING, Stage, TEXT, load};
use std::collections::BTreeSet;
use tidelock_core::Refusal::{self, *};

const NODE: Field = (STRING, 8);
const UPSTREAM_FAILED: u16 = u16::MAX;

/// Gives the keys and their sums to this instance.
fn outlet(partition: u16, partitions: u16) -> Outlet {
    Outlet { to: INSTANCE.points.clone(), partition, partitions, by: vec![0], columns: vec![0, 1] }
}

fn upstream(outlets: &[Outlet]) -> Plan {
    Plan { outlets: outlets.into(), ..Plan::default() }
}

/// The parcels and parts of a window with these rows.
fn sealed(outlets: &[Outlet], rows: &[Row]) -> Vec<Vec<u8>> {
    let mut lane = Lane::ready(&upstream(outlets));
    let from = lane.ingest(&frame(0, rows))[0];
    let array = lane.done(Run { stage: 1, window: 0, from }).reference();
    lane.transfer(Emit { window: 0, array, last: true })
}

/// A lane with no window, whose results have the second field of each row.
fn downstream(fields: &[Field], from_centre: bool) -> Lane {
    let stages = vec![Stage { from_source: true, ops: vec![load(2)], columns: vec![(0, INTEGER)], ..Stage::default() }];
    let plan = Plan { size: 0, every: 0, sources: vec![fields.into()], stages, from_centre, ..Plan::default() };
    let hello = if from_centre { &FLEET } else { &SENDER }.sign(&hello("gateway", &SCHEMA, &INSTANCE));
    let mut lane = Lane::open(&plan.signed(), 2 << 20).unwrap();
    lane.done(Session { sender: 0, floor: DAWN, hello: &hello });
    lane
}

fn worker() -> Lane {
    downstream(&[TEXT, INTEGER, NODE], true)
}

fn content(parcel: &[u8]) -> Vec<u8> {
    cargo([DAWN, DAWN, 0, 0], &[0; 48], "east", parcel)
}

fn framed(content: Vec<u8>) -> Vec<u8> {
    seal_frame_of_version(2, 0, 1, false, content)
}

/// Returns the failure and the values that a parcel gives.
fn take(lane: &mut Lane, parcel: &[u8]) -> (u16, Vec<u64>) {
    let Some(&array) = lane.ingest(&framed(content(parcel))).first() else { return (0, vec![]) };
    let (failure, words) = SENDER.read(&lane.transfer(Emit { window: 0, array, last: true }));
    (failure, words.chunks(2).map(|row| row[1]).collect())
}

#[track_caller]
fn refuses(lane: &mut Lane, content: Vec<u8>, refusal: Refusal) {
    lane.refuses(Ingest { sender: 0, frame: &framed(content) }, refusal);
}

fn one_parcel() -> Vec<u8> {
    sealed(&[outlet(0, 1)], &rows(0, 5..7)).remove(0)
}

/// As `docs/formats.md` has it, for the key of the row with this value.
fn partition(value: u64, partitions: u64) -> u64 {
    let cell = bytes![le!(60 => u64), format!("{value:0>60}"), [0; 4], le!(0 => u64)];
    let mix = |hash: u64, at| (hash.rotate_left(32) ^ word(&cell, at)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (((0..cell.len()).step_by(8).fold(0, mix) >> 32) * partitions) >> 32
}

#[test]
fn each_row_of_a_large_result_is_in_the_parcel_of_its_key_and_no_nonce_repeats() {
    let documents = sealed(&[0, 1, 2].map(|partition| outlet(partition, 3)), &rows(0, 0..2000));
    let kinds: Vec<u8> = documents.iter().map(|document| document[2]).collect();
    assert_eq!(kinds, b"TTTRTTTRTTTR");
    let parcels = || documents.iter().filter(|document| document[2] == b'T');
    assert_eq!(parcels().map(|parcel| &parcel[20..32]).collect::<BTreeSet<_>>().len(), 9);

    let (mut workers, mut values) = ([(); 3].map(|()| worker()), Vec::new());
    for parcel in parcels() {
        let (failure, share) = take(&mut workers[usize::from(parcel[32])], parcel);
        assert!(failure == 0 && share.len() > 50, "a parcel has {} rows", share.len());
        assert!(share.iter().all(|&value| partition(value, 3) == parcel[32].into()));
        values.extend(share);
    }
    values.sort_unstable();
    assert_eq!(values, (0..2000).collect::<Vec<_>>());
}

#[test]
fn a_window_that_failed_keeps_its_size_and_gives_no_rows() {
    let with = |value| {
        let twice = Row { value: Some(value), ..rows(0, 9..10).remove(0) };
        sealed(&[outlet(0, 1)], &[rows(0, 5..7), vec![twice; 2]].concat()).remove(0)
    };
    assert_eq!(take(&mut worker(), &with(1)), (0, vec![5, 6, 2]));
    assert_eq!(take(&mut worker(), &with(i64::MAX)), (UPSTREAM_FAILED, vec![]));
    assert_eq!(with(i64::MAX).len(), with(1).len());
}

#[test]
fn a_result_with_no_window_keeps_the_rows_that_did_not_fail() {
    let header = parcel_header(1, &INSTANCE.points);
    let with = |failure: u8| parcel(&header, bytes![[failure], le!(1 => u16), [0], [0; 4], [0], le!(7 => u64)]);
    assert_eq!(take(&mut worker(), &with(1)), (UPSTREAM_FAILED, vec![7]));
    refuses(&mut worker(), content(&with(3)), Malformed);
}

#[test]
fn a_parcel_from_a_sender_that_is_not_the_centre() {
    let parcel = one_parcel();
    assert_eq!(take(&mut worker(), &parcel), (0, vec![5, 6]));
    refuses(&mut downstream(&[TEXT, INTEGER, NODE], false), content(&parcel), NotInPlan);
    refuses(&mut downstream(&[TEXT, INTEGER, NODE], false), content(&[]), NotInPlan);
}

#[test]
fn a_parcel_for_another_key() {
    let documents = sealed(&[outlet(0, 1), Outlet { to: STRANGER.points.clone(), ..outlet(0, 1) }], &rows(0, 5..7));
    let mut lane = worker();
    refuses(&mut lane, content(&documents[1]), Unauthentic);
    assert_eq!(take(&mut lane, &documents[0]), (0, vec![5, 6]));
    // The lane now has a key of that upstream lane's.
    refuses(&mut lane, content(&documents[1]), Unauthentic);
    refuses(&mut lane, content(&documents[2]), Malformed);
}

#[test]
fn a_parcel_that_is_changed_or_cut_short() {
    let (mut lane, parcel) = (worker(), one_parcel());
    for at in (4..parcel.len()).step_by(7) {
        let mut changed = parcel.clone();
        changed[at] ^= 1;
        for damaged in [&changed[..], &parcel[..at]] {
            let status = lane.call(Ingest { sender: 0, frame: &framed(content(damaged)) }).status;
            assert!(status == Unauthentic as u8 || status == Malformed as u8, "byte {at} gave status {status}");
        }
        assert_eq!(take(&mut lane, &parcel), (0, vec![5, 6]));
    }
    let empty = content(&[]);
    assert_eq!(take(&mut lane, &[]), (0, vec![]));
    (0..empty.len()).step_by(5).for_each(|size| refuses(&mut lane, empty[..size].into(), Malformed));
}

#[test]
fn a_parcel_whose_columns_are_not_the_sources() {
    let parcel = one_parcel();
    let wrong: [&[Field]; 6] = [
        &[TEXT, NODE],
        &[TEXT, INTEGER, INTEGER, NODE],
        &[INTEGER, TEXT, NODE],
        &[(STRING, 59), INTEGER, NODE],
        &[TEXT, INTEGER, (STRING, 3)],
        &[TEXT, INTEGER, INTEGER],
    ];
    wrong.into_iter().for_each(|fields| refuses(&mut downstream(fields, true), content(&parcel), Malformed));
    assert_eq!(take(&mut downstream(&[(STRING, 60), INTEGER, (STRING, 4)], true), &parcel), (0, vec![5, 6]));
    refuses(&mut worker(), cargo([DAWN, DAWN, 0, (1 << 59) + 1], &[0; 48], "east", &parcel), Malformed);
}

#[test]
fn outlets_that_are_out_of_range() {
    let opening = |outlets: &[Outlet]| Lane::open(&upstream(outlets).signed(), 1 << 20).err();
    assert_eq!(opening(&[Outlet { by: vec![2; 128], columns: vec![2; 128], ..outlet(0, 1) }]), None);
    for wrong in [vec![3], vec![256], vec![0; 129]] {
        assert_eq!(opening(&[Outlet { by: wrong.clone(), ..outlet(0, 1) }]), Some(Malformed));
        assert_eq!(opening(&[Outlet { columns: wrong, ..outlet(0, 1) }]), Some(Malformed));
    }
    assert_eq!(opening(&[Outlet { to: vec![4; 130], ..outlet(0, 1) }]), Some(Malformed));
    assert_eq!(opening(&vec![outlet(0, 1); 33]), Some(Malformed));
}

#[test]
fn a_parcel_that_outgrows_its_buffer_is_refused_and_its_number_is_not_used_again() {
    let mut lane = Lane::ready(&upstream(&[outlet(0, 1), Outlet { columns: vec![0; 128], ..outlet(0, 1) }]));
    let from = lane.ingest(&frame(0, &rows(0, 0..100)))[0];
    let array = lane.done(Run { stage: 1, window: 0, from }).reference();
    for number in 0..2 {
        assert_eq!(word(&lane.call(Emit { window: 0, array, last: true }).answer, 20), number);
        assert!(!matches!(lane.call(Next).status, DONE | MORE));
        lane.refuses(Next, OutOfOrder);
    }
}
