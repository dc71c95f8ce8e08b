//! Holds the TA to the heap that its shells provide. `Lane::enter` runs every entry of every test under this limit.

use crate::documents::{DAWN, FLEET, HELLO, SENDER, blob, bytes, frame, list, open_request, rows};
use crate::lane::*;
use crate::plans::{CONST, COUNT, INTEGER, LAST, Outlet, Plan, Stage, UID};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use tidelock_core::Refusal;
use tidelock_core::limits::{HEAP_BYTES, LANE_BYTES};

#[derive(Clone, Copy, Debug, Default)]
pub struct Use {
    pub requests: usize,
    bytes: usize,
    peak_bytes: usize,
    limit_bytes: usize,
}

thread_local! {
    /// Set while this thread is in the TA.
    static USE: Cell<Option<Use>> = const { Cell::new(None) };
}

pub fn limited<T>(limit_bytes: usize, work: impl FnOnce() -> T) -> (T, Use) {
    USE.set(Some(Use { limit_bytes, ..Use::default() }));
    // A panic must lift the limit too, or the test could not report it.
    let (outcome, used) = (catch_unwind(AssertUnwindSafe(work)), USE.take().unwrap());
    (outcome.unwrap_or_else(|panic| resume_unwind(panic)), used)
}

/// Runs work whose memory does not come from the TA's heap.
pub fn elsewhere<T>(work: impl FnOnce() -> T) -> T {
    let paused = USE.take();
    let outcome = work();
    USE.set(paused);
    outcome
}

/// An allocator also spends some on each block. This allows for a header, and for alignment to 16.
fn cost(layout: Layout) -> usize {
    layout.size().next_multiple_of(16) + 16
}

fn admit(layout: Layout) -> bool {
    // A panic needs memory for its message and its backtrace.
    let Some(mut used) = USE.get().filter(|_| !std::thread::panicking()) else { return true };
    let fits = used.bytes + cost(layout) <= used.limit_bytes;
    used.requests += 1;
    used.bytes += if fits { cost(layout) } else { 0 };
    used.peak_bytes = used.peak_bytes.max(used.bytes);
    USE.set(Some(used));
    fits
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every block comes from `System`, and goes back to it.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the ones that `System` needs.
        if admit(layout) { unsafe { System.alloc(layout) } } else { std::ptr::null_mut() }
    }

    // Lanes leak their secure memory. This way the pages that they never touched cost nothing.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        if admit(layout) { unsafe { System.alloc_zeroed(layout) } } else { std::ptr::null_mut() }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        USE.set(USE.get().map(|used| Use { bytes: used.bytes.saturating_sub(cost(layout)), ..used }));
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Reaches every limit at once: 16 sources of 128 fields, 2048 ops in 64 stages, 256 senders and 32 readers.
/// A sink has 128 columns and folds together, and a fold takes more heap than a column.
fn largest() -> Plan {
    let mut plan = Plan { text: vec![b'x'; 16 << 10], senders: 256, readers: 32, ..Plan::default() };
    plan.sources.resize(16, vec![INTEGER; 128]);
    plan.stages = (0..64)
        .map(|index: u16| Stage {
            from_source: index == 0,
            from: index.saturating_sub(1),
            ops: vec![(CONST, [0; 3], 1); 32],
            grouped: index < 63,
            columns: vec![(0, INTEGER); if index < 63 { 1 } else { 128 }],
            folds: vec![(COUNT, (0, INTEGER)); if index < 63 { 127 } else { 0 }],
            ..Stage::default()
        })
        .collect();
    plan
}

#[test]
fn the_largest_plan_opens_and_runs_in_the_smallest_lane() {
    let mut lane = Lane::open(&largest().signed(), *LANE_BYTES.start()).unwrap();
    println!("the plan took {} of {HEAP_BYTES} bytes", lane.heap.peak_bytes);
    assert!(lane.heap.peak_bytes > HEAP_BYTES / 2, "the allocator has missed the plan: {:?}", lane.heap);

    lane.done(Session { sender: 255, floor: DAWN, hello: &HELLO });
    let mut array = lane.done(Ingest { sender: 255, frame: &frame(0, &rows(0, 0..10)) }).arrays()[0];
    for stage in 1..64 {
        let output = lane.done(Run { stage, window: 0, from: array }).reference();
        lane.done(Release(std::mem::replace(&mut array, output)));
    }
    lane.done(Emit { window: 0, array, last: true });
}

/// Such a plan may leave the heap too little for a scan's full count of inputs.
#[test]
fn the_largest_plan_of_version_2_scans_at_least_64_inputs_in_the_smallest_lane() {
    let mut plan = Plan { version: 2, shifts: (0..1024).map(|from| [from, 0]).collect(), ..largest() };
    plan.stages.iter_mut().flat_map(|stage| &mut stage.folds).for_each(|fold| fold.0 = LAST);
    let mut lane = Lane::ready_in(&plan, *LANE_BYTES.start());
    let mut array = lane.done(Ingest { sender: 0, frame: &frame(0, &rows(0, 0..10)) }).ingested(2)[0].array;
    for stage in 1..64 {
        (0..64).for_each(|_| _ = lane.done(Resident { array, right: false, spent: false }));
        let output = lane.done(Run { stage, window: 0, from: 0 }).reference();
        lane.done(Release(std::mem::replace(&mut array, output)));
    }
    lane.done(Emit { window: 0, array, last: true });
}

fn widest_outlet() -> Outlet {
    Outlet {
        to: SENDER.points.clone(),
        partition: 0,
        partitions: 1,
        by: (0..128).collect(),
        columns: (0..128).collect(),
    }
}

#[test]
fn the_most_outlets_fit_the_largest_plan_in_place_of_half_of_its_senders() {
    let plan = Plan { outlets: vec![widest_outlet(); 32], ..largest() };
    assert_eq!(Lane::open(&plan.signed(), *LANE_BYTES.start()).err(), Some(Refusal::Full));
    Lane::ready_in(&Plan { senders: 128, ..plan }, *LANE_BYTES.start());
}

#[test]
fn a_heap_that_runs_out_at_any_point_is_a_refusal_that_leaves_nothing_behind() {
    let request = open_request(1 << 20, &Plan { readers: 1, outlets: vec![widest_outlet()], ..largest() }.signed());
    for heap_limit_bytes in (0..220 << 10).step_by(11 << 10) {
        let mut lane = Lane::unopened();
        lane.heap_limit_bytes = heap_limit_bytes;
        assert_eq!(lane.enter(OPEN, &request), Err(Refusal::Full), "with {heap_limit_bytes} bytes");
        assert_eq!(lane.heap.bytes, 0);
    }
}

#[test]
fn evidence_holds_the_most_instances_that_a_node_may_have() {
    let node = "n".repeat(253);
    let request =
        |count| bytes![b"TLQ\x01", FLEET.points, blob(&node), [0; 32], list(&vec![UID; count], |uid| blob(uid))];
    assert!(Lane::unopened().enter(ATTEST, &request(64)).is_ok());
    assert_eq!(Lane::unopened().enter(ATTEST, &request(65)), Err(Refusal::Malformed));
}
