//! What happens to arrays once their frames are in: they merge into a window, and go through the later stages.

use super::chunk::Chunk;
use super::egress::Outflow;
use super::scan::{SCANNED, Task};
use super::{BATCH, Lane, Replies, Step};
use crate::array::Array;
use crate::audit::{Column, Record};
use crate::codec::ensure;
use crate::eval::{VALUE, VectorMut};
use crate::join::{Batch, Join};
use crate::limits::{BATCH_ROWS, PACKED_WORDS};
use crate::merger::Merger;
use crate::place::Rows;
use crate::plan::From;
use crate::table::{Entry, Label};
use crate::tape::{Flow, Place, Tape};
use crate::{Platform, Refusal, Result, kernel};
use bytemuck::cast_slice;
use core::ops::Range;

/// A later stage that is under way. When its output fills the lane, it *spills*: it seals that and goes on.
pub struct Run {
    pub output: Entry,
    slot: usize,
    left: Merger,
    join: Option<Join>,
    ended: bool,
    /// Which live rows of the batch in the registers are not yet in the output.
    waiting: Range<usize>,
    /// The output while it is being sealed, and the count of keys in use before that.
    spilling: Option<(Outflow, usize)>,
    /// The next chunk of a sealed array that is not yet complete. A plain sink keeps its order
    /// by putting all that it spills into one.
    chunk: Option<Chunk>,
    /// How many exports the lane had made before it. All since are its spills.
    exports: u64,
}

impl<P: Platform> Lane<P> {
    /// Adds the rows of one array to another, or with `into` 0 to a new one. Answers with its reference.
    pub(super) fn merge(&mut self, into: u64, from: u64, reply: &mut Replies) -> Result<Step> {
        let from_slot = self.table.slot(from)?;
        let source = self.table.get(from_slot);
        let (label, failure, rows) = (source.label, source.failure, source.array.cursor());
        let stage = &self.plan.stages[label.stage];
        // A later stage has seen a whole window. Two halves of one would not add up to it. Only a scan can read tallies.
        let mergeable =
            matches!(stage.from, From::Source(_)) && self.plan.window.exists() && stage.sink.tally.is_none();
        ensure(mergeable && into != from, Refusal::NotInPlan)?;

        let mut fresh = Entry::new(label);
        let slot = if into == 0 { self.table.free_slot()? } else { self.table.slot(into)? };
        let target = if into == 0 { &mut fresh } else { self.table.get(slot) };
        let (start, end) = (label.start.min(target.label.start), label.end.max(target.label.end));
        ensure(target.label.stage == label.stage && end - start <= self.plan.window.size, Refusal::NotInPlan)?;
        stage.sink.merge(&mut self.store, &mut target.array, rows)?;
        target.label = Label { start, end, ..label };
        target.failure.add(failure);
        match into {
            0 => self.table.insert::<P>(slot, fresh),
            _ => self.table.close(slot),
        }
        self.audit.record(Record::Merge, &[(Column::Array, slot as i64), (Column::Read, from_slot as i64)]);
        self.answer_with(slot, reply)
    }

    pub(super) fn answer_with(&self, slot: usize, reply: &mut Replies) -> Result<Step> {
        reply.put(&self.table.reference(slot).to_le_bytes())?;
        Ok(Step::Done)
    }

    /// Starts a later stage over one window of the inputs, or of the one array that the command names.
    pub(super) fn run(&mut self, stage: usize, start: i64, reference: u64, reply: &mut Replies) -> Result<Step> {
        self.name_input(reference)?;
        let (slot, window, span) = (self.table.free_slot()?, self.plan.window, self.inputs.span);
        let from = self.plan.stages.get(stage).ok_or(Refusal::NotInPlan)?.from;
        let timely = match from {
            From::Source(_) => false,
            From::Previous(_) => window.floor(start) == start && span.1 < start + window.size,
            _ => window.holds(start, span),
        };
        let (sides, given) = (from.sides(), self.inputs.stages);
        ensure(timely && given[0] & !sides[0] == 0 && given[1] & !sides[1] == 0, Refusal::NotInPlan)?;

        // Half of the keys are kept for the output. One array of groups needs no order, but for a join.
        let spare = self.store.keys.len() / 2;
        let keys = if let From::Join { keys, .. } = from { Some(keys) } else { None };
        let left = self.merger(0, sides[0], keys > Some(0) || !self.plan.sink(sides[0]).grouped, spare)?;
        let join = keys.map(|keys| Ok(Join::new(self.merger(1, sides[1], true, spare)?, keys))).transpose()?;
        let widest = self.plan.stages[stage].sink.max_words;
        ensure(reference != 0 || Array::fits(&mut self.store.arena, widest), Refusal::Full)?;
        self.begin_scan();
        #[cfg(feature = "lua")]
        self.registers.scripts.begin(window);

        let output = Entry::new(Label { stage, start, end: start + window.size });
        let exports = self.egress.exports;
        let run = Run { output, slot, left, join, ended: false, waiting: 0..0, spilling: None, chunk: None, exports };
        self.task = Some(Task::Run(run));
        self.next(reply)
    }

    pub(super) fn advance_run(&mut self, run: &mut Run, reply: &mut Replies) -> Result<Step> {
        let stage = run.output.label.stage;
        // State outlives a window that failed, so that one overflow does not fail all later windows.
        if !matches!(self.plan.stages[stage].from, From::Previous(_)) {
            run.output.failure.add(self.inputs.failure);
        }
        while run.spilling.is_none() {
            if !self.store_batch(run) {
                // A run of a named array either fits or changes nothing.
                ensure(self.inputs.name == SCANNED && run.output.array.rows() > 0, Refusal::Full)?;
                self.begin_spill(run);
            } else if !run.ended {
                match self.evaluate_batch(run) {
                    Err(wants) if self.registers.rows == 0 => return self.want(wants, reply),
                    filled => run.ended = filled == Ok(true),
                }
            } else if run.chunk.is_some() {
                self.begin_spill(run);
            } else {
                return self.finish_run(run, reply);
            }
        }
        self.spill(run, reply)
    }

    /// Reads as many rows as are at hand, up to a batch, and runs the stage's ops on them.
    fn evaluate_batch(&mut self, run: &mut Run) -> Flow<bool> {
        let stage = &self.plan.stages[run.output.label.stage];
        let [left, right] = stage.from.sides();
        let sinks = [self.plan.sink(left), self.plan.sink(if right == 0 { left } else { right })];
        let (capacity, lefts, rights, ranks) = (self.registers.capacity(&stage.ops), [0; _], [0; _], [0; _]);
        let mut batch = Batch { text: self.text, room: BATCH, capacity, count: 0, lefts, rights, ranks };
        let filled = match &mut run.join {
            Some(join) => join.fill(&mut batch, &mut self.store, &mut run.left, sinks),
            None => batch.fill(&mut self.store, &mut run.left, sinks[0]),
        };

        let (text, count) = (&*batch.text, batch.count);
        #[cfg(feature = "lua")]
        let count = self.registers.scripts.pad(&stage.ops, count, filled == Ok(true) && count < capacity);
        self.registers.begin(count, self.inputs.failure.step == 0);
        self.registers.evaluate(&stage.ops, cast_slice(text), &|column, out: &mut VectorMut| {
            let (sink, rows, column) = match column.checked_sub(sinks[0].width()) {
                None => (sinks[0], &batch.lefts, column),
                Some(column) if column < sinks[1].width() => (sinks[1], &batch.rights, column),
                Some(_) => return out.set(batch.ranks.iter().map(|&rank| (rank, VALUE))),
            };
            sink.load(text, &rows[..batch.count], column, out);
        });
        (0..count)
            .filter(|_| self.registers.any_failure)
            .for_each(|row| run.output.failure.add(self.registers.failure(row)));
        run.waiting = 0..self.registers.live[..count].iter().map(|&live| usize::from(live)).sum();
        filled
    }

    /// Adds the rest of the evaluated batch to the output. Returns whether it all fitted.
    fn store_batch(&mut self, run: &mut Run) -> bool {
        let (sink, mut rows) = (&self.plan.stages[run.output.label.stage].sink, [0; BATCH_ROWS]);
        if !run.waiting.is_empty() {
            kernel::select(&self.registers.live[..self.registers.rows], &mut rows);
            let rest =
                Rows { registers: &self.registers, text: cast_slice(self.text), chosen: &rows[run.waiting.clone()] };
            run.waiting.start += sink.add(&mut self.store, &mut run.output.array, rest);
        }
        run.waiting.is_empty()
    }

    fn begin_spill(&mut self, run: &mut Run) {
        let (stage, array, store) = (run.output.label.stage, &run.output.array, &mut self.store);
        let (sink, tape, keys_used) = (&self.plan.stages[stage].sink, store.tapes.len(), store.keys_used);
        let place = if sink.order.columns > 0 { store.sort(sink, array) } else { Place::Stored(array.cursor()) };
        store.tapes.push(Tape::new(place));
        let rows = Merger::new(tape..tape + 1, sink, true, true, 0);
        run.spilling = Some((Outflow { rows, stage, words: 0 }, keys_used));
        run.chunk.get_or_insert_with(|| self.first_chunk(run.output.label, true));
    }

    /// Answers with the next chunk of the output. After the last of them the output is empty.
    fn spill(&mut self, run: &mut Run, reply: &mut Replies) -> Result<Step> {
        let finished = run.ended && run.waiting.is_empty();
        let ((outflow, keys_used), chunk) = run.spilling.as_mut().zip(run.chunk.as_mut()).ok_or(Refusal::OutOfOrder)?;
        let (words, emptied) = self.gather(outflow, PACKED_WORDS).map_err(|_| Refusal::OutOfOrder)?;
        chunk.last = emptied && (finished || !self.plan.stages[outflow.stage].sink.is_plain());
        chunk.failure = run.output.failure;
        self.seal_chunk(chunk, words, reply)?;
        if emptied {
            self.store.tapes.pop();
            self.store.use_keys(*keys_used);
            core::mem::take(&mut run.output.array).release(&mut self.store.arena);
            (run.spilling, run.chunk) = (None, run.chunk.filter(|chunk| !chunk.last));
        }
        Ok(Step::More)
    }

    /// Answers with the reference of what is not sealed of the output, or with 0 if all is.
    fn finish_run(&mut self, run: &mut Run, reply: &mut Replies) -> Result<Step> {
        let (label, spills) = (run.output.label, (self.egress.exports - run.exports) as i64);
        if spills > 0 {
            self.audit.record(Record::Spill, &[(Column::Export, run.exports as i64), (Column::Parts, spills)]);
        }
        let all_sealed = spills > 0 && self.plan.stages[label.stage].sink.is_plain();
        let [stage, read, made] =
            [label.stage, self.inputs.name, if all_sealed { SCANNED } else { run.slot }].map(|index| index as i64);
        let fields =
            [(Column::Stage, stage), (Column::Window, label.start), (Column::Read, read), (Column::Array, made)];
        self.audit.record(Record::Run, &fields);
        if all_sealed {
            return reply.put(&[0; 8]).map(|()| Step::Done);
        }
        self.table.insert::<P>(run.slot, core::mem::replace(&mut run.output, Entry::new(label)));
        self.answer_with(run.slot, reply)
    }
}
