//! The hot path. A frame is opened, and then each batch of its rows goes through lateness, the
//! stage's ops and its sink while it is in cache. Rows land in the open array of their pane.
//! A source that feeds several stages gets one such pass for each.
//!
//! If memory runs out, the ingest stops at that row and goes on when it is given the same frame
//! again. The host never chooses or learns the row.

use super::{Lane, Replies, Step, buffer, parcel};
use crate::audit::{self, Column, Record};
use crate::codec::{Kind, Reader, ensure};
use crate::eval::{Registers, VALUE, VectorMut};
use crate::failure::Failure;
use crate::frame::Frame;
use crate::limits::{ARRAYS, BATCH_ROWS, DUSK, TEXT_BYTES};
use crate::place::Rows;
use crate::plan::{From, Stage};
use crate::store::Store;
use crate::table::{Label, Table};
use crate::window::Window;
use crate::{Platform, Refusal, Result, kernel, keys};
use bytemuck::cast_slice;

/// The failure that names no step, as it came in a parcel.
const UPSTREAM_FAILED: Failure = Failure::of(u16::MAX);

/// How far a frame has got. Lateness is as of `batch`, the first row of the batch that holds `row`.
#[derive(Clone, Copy)]
struct Progress {
    row: usize,
    batch: usize,
    /// Rows before this are late: it is the start of the pane that holds the watermark.
    cutoff: i64,
    late: usize,
}

pub struct Suspended {
    sender: usize,
    sequence: u64,
    stage: usize,
    progress: Progress,
}

impl<P: Platform> Lane<P> {
    pub(super) fn ingest(&mut self, index: usize, size: usize, reply: &mut Replies) -> Result<Step> {
        let session = self.sessions[index].as_mut().ok_or(Refusal::OutOfOrder)?;
        let document = &mut buffer(self.text)[..size];
        let (mut header, version) = Reader::versioned(Kind::Frame, 2, document)?;
        let (incarnation, sequence, revision, end) = (header.array()?, header.u64()?, header.u64()?, header.flag()?);
        let (clear, from_centre) = (header.position(), version == 2);
        ensure(incarnation == session.incarnation, Refusal::OutOfOrder)?;
        let plain = keys::open::<P>(&session.key, sequence, 0, document, clear)?;
        // Otherwise a plan that was rolled back could give new rows to a reader that was removed.
        ensure(revision <= self.plan.revision, Refusal::Outdated)?;

        let (sender, window) = (&self.plan.senders[index], self.plan.window);
        ensure(sender.is_centre || !from_centre, Refusal::NotInPlan)?;
        let content = &mut document[clear..clear + plain];
        let parcel = from_centre.then(|| parcel::open::<P>(&self.instance, session, content)).transpose()?;
        let source = &self.plan.sources[sender.source];
        let text = &cast_slice(self.text)[..TEXT_BYTES + clear + plain];
        let frame = Frame::read(text, TEXT_BYTES + clear, &source.fields, parcel)?;
        let fresh =
            Progress { row: 0, batch: 0, cutoff: window.pane(frame.watermark_before).max(session.floor), late: 0 };
        let suspended = self.suspended.take().filter(|at| (at.sender, at.sequence) == (index, sequence));
        let mut resumed = suspended.is_some();
        let (first, mut progress) = suspended.map_or((0, fresh), |at| (at.stage, at.progress));
        let watermark = window.pane(frame.watermark_after);
        let flags = usize::from(end) << 1 | usize::from(revision < self.plan.epoch) << 2;
        reply.put(&if end { DUSK } else { watermark }.to_le_bytes())?;
        if from_centre {
            let fields = [audit::ORIGIN, (Column::Number, sequence as i64), (Column::Sender, index as i64)];
            self.audit.record(Record::Note, &fields).bytes(frame.origin);
        }

        let (registers, table, store) = (&mut self.registers, &mut self.table, &mut self.store);
        let (frame, max_delay, stages) = (&frame, source.max_delay, self.plan.stages.iter().enumerate().skip(first));
        for (stage_index, stage) in stages.filter(|(_, stage)| stage.from == From::Source(sender.source)) {
            let (from, touched) = (progress.row, [0; _]);
            let mut pass = Pass { frame, window, max_delay, stage_index, stage, registers, table, store, touched };
            let step = pass.run::<P>(&mut progress);
            let (finished, touched) = (step == Step::Done, pass.touched);

            let mut outputs = slots(touched).map(|slot| {
                let lead = table.get(slot).label.start.wrapping_sub(watermark);
                [(Column::Array, slot as i64), (Column::Lead, lead)]
            });
            // Most frames have one output, which then needs no item of its own.
            let first = outputs.next();
            let [array, lead] = first.unwrap_or([(Column::Array, 0); 2]);
            let flags = usize::from(finished) | flags | usize::from(resumed) << 3 | stage_index << 4;
            let fields = [
                (Column::Rows, frame.rows as i64),
                (Column::Sequence, sequence as i64),
                (Column::Flags, flags as i64),
                (Column::Sender, index as i64),
                (Column::Outputs, slots(touched).count() as i64),
                (Column::Watermark, watermark),
                array,
                lead,
            ];
            let record = self.audit.record(Record::Ingest, &fields[..if first.is_some() { 8 } else { 6 }]);
            record.bits(from as u64, if resumed { 16 } else { 0 });
            if finished {
                record.secrets(frame.stamp, frame.rejected, progress.late);
            } else {
                record.bits(progress.row as u64, 16);
            }
            outputs.for_each(|output| _ = record.item(&output));
            if !window.exists() {
                slots(touched).for_each(|slot| table.close(slot)); // each frame is a result of its own
            }

            for slot in slots(touched) {
                reply.put(&table.get(slot).label.start.to_le_bytes())?;
                reply.put(&table.reference(slot).to_le_bytes())?;
                if self.plan.version > 1 {
                    reply.put(&(stage_index as u16).to_le_bytes())?;
                }
            }
            if !finished {
                self.suspended = Some(Suspended { sender: index, sequence, stage: stage_index, progress });
                return Ok(step);
            }
            (progress, resumed) = (fresh, false);
        }
        Ok(Step::Done)
    }
}

/// One bit for each slot of the table.
type Slots = [u64; ARRAYS / 64];

fn slots(set: Slots) -> impl Iterator<Item = usize> {
    let words = set.into_iter().enumerate().filter(|(_, bits)| *bits != 0);
    words.flat_map(|(word, bits)| (0..64).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| 64 * word + bit))
}

/// One pass over a frame.
struct Pass<'a> {
    frame: &'a Frame<'a>,
    window: Window,
    max_delay: i64,
    stage_index: usize,
    stage: &'a Stage,
    registers: &'a mut Registers<'static>,
    table: &'a mut Table,
    store: &'a mut Store,
    touched: Slots,
}

impl Pass<'_> {
    /// Returns `Done` if it reached the end of the frame.
    fn run<P: Platform>(&mut self, progress: &mut Progress) -> Step {
        let (mut times, mut rows) = ([0; BATCH_ROWS], [0; BATCH_ROWS]);
        // What an upstream window that failed would have given is unknown, so its pane fails here even with no row.
        let start = self.window.pane(self.frame.base_time);
        if self.frame.failed && start >= progress.cutoff {
            let Some(slot) = self.open::<P>(start) else { return Step::More };
            self.table.get(slot).failure.add(UPSTREAM_FAILED);
        }
        #[cfg(feature = "lua")]
        self.registers.scripts.begin(self.window);
        while progress.batch < self.frame.rows {
            let (frame, first) = (self.frame, progress.batch);
            let times = &mut times[..self.registers.capacity(&self.stage.ops).min(frame.rows - first)];
            frame.load_times(first, times);
            let bounds = kernel::bounds(times);
            self.registers.begin(times.len(), true);
            let (cutoff, late) = self.drop_late(times, bounds, progress.cutoff);
            self.registers.live[..progress.row - first].fill(0);
            #[cfg(feature = "lua")]
            self.registers.scripts.place(self.window, times, bounds);

            self.registers.evaluate(&self.stage.ops, self.frame.text, &|column, out: &mut VectorMut| match column {
                0 => out.set(times.iter().map(|&time| (time as u64, VALUE))),
                _ => frame.load(column - 1, first, out),
            });
            let count = kernel::select(&self.registers.live[..times.len()], &mut rows);
            let one_pane = self.window.pane(bounds.0) == self.window.pane(bounds.1);
            if let Err(row) = self.deliver::<P>(&rows[..count], times, one_pane) {
                progress.row = first + row;
                return Step::More;
            }
            let next = first + times.len();
            *progress = Progress { row: next, batch: next, cutoff, late: progress.late + late };
            #[cfg(feature = "lua")]
            if next < frame.rows && self.registers.scripts.end_turn() {
                return Step::Paused;
            }
        }
        Step::Done
    }

    /// Returns the cutoff after these rows, and how many of them were late.
    fn drop_late(&mut self, times: &[i64], (earliest, latest): (i64, i64), mut cutoff: i64) -> (i64, usize) {
        let window = self.window;
        let last_cutoff = cutoff.max(window.pane(latest - self.max_delay));
        if !window.exists() || window.grid(earliest) >= last_cutoff {
            return (last_cutoff, 0);
        }
        let mut late = 0;
        for (&time, live) in times.iter().zip(&mut self.registers.live) {
            if window.grid(time) < cutoff {
                (*live, late) = (0, late + 1);
            } else if window.grid(time - self.max_delay) >= cutoff + window.every {
                cutoff = window.pane(time - self.max_delay);
            }
        }
        (cutoff, late)
    }

    /// Returns the slot of a pane's array, unless the table is full.
    fn open<P: Platform>(&mut self, start: i64) -> Option<usize> {
        let slot =
            self.table.open::<P>(Label { stage: self.stage_index, start, end: start + self.window.every }).ok()?;
        self.touched[slot / 64] |= 1 << (slot % 64);
        Some(slot)
    }

    /// Gives each run of rows in one pane to that pane's array. Fails with the row that did not fit.
    fn deliver<P: Platform>(&mut self, mut rows: &[u16], times: &[i64], one_pane: bool) -> Result<(), usize> {
        while let Some(first) = rows.first().map(|&row| usize::from(row)) {
            let start = self.window.pane(times[first]);
            let slot = self.open::<P>(start).ok_or(first)?;
            let (entry, registers, pane) = (self.table.get(slot), &*self.registers, start..start + self.window.every);

            let in_pane = |row: usize| one_pane || pane.contains(&self.window.grid(times[row]));
            let in_run = |row: usize| registers.failures[row] == 0 && in_pane(row);
            let run = match one_pane && !registers.any_failure {
                true => rows.len(),
                false => rows.iter().take_while(|&&row| in_run(usize::from(row))).count(),
            };
            entry.failure.add(registers.failure(first));
            let of_pane = Rows { registers, text: self.frame.text, chosen: &rows[..run] };
            let added = self.stage.sink.add(self.store, &mut entry.array, of_pane);
            if added < run {
                return Err(usize::from(rows[added]));
            }
            rows = &rows[run.max(1)..];
        }
        Ok(())
    }
}
