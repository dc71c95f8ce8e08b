//! What happens to arrays once their frames are in: they merge into a window, and go through the later stages.

use super::{Lane, Replies, Step};
use crate::array::Cursor;
use crate::audit::{Record, Series};
use crate::codec::ensure;
use crate::eval::{Registers, VectorMut};
use crate::limits::{BATCH_ROWS, TEXT_BYTES};
use crate::plan::From;
use crate::table::{Entry, Label};
use crate::{Platform, Refusal, Result, kernel};
use bytemuck::cast_slice;

impl<P: Platform> Lane<P> {
    /// Adds the rows of one array to another, or with `into` 0 to a new one. Answers with its reference.
    pub(super) fn merge(&mut self, into: u64, from: u64, reply: &mut Replies) -> Result<Step> {
        let from_slot = self.table.slot(from)?;
        let source = self.table.get(from_slot)?;
        let (label, failure, rows) = (source.label, source.failure, source.array.cursor());
        let stage = &self.plan.stages[label.stage];
        // A later stage has seen a whole window. Two halves of one would not add up to it.
        let mergeable = matches!(stage.from, From::Source(_)) && self.plan.window.exists();
        ensure(mergeable && into != from, Refusal::NotInPlan)?;

        let mut fresh = Entry::new(label);
        let slot = if into == 0 { self.table.free_slot()? } else { self.table.slot(into)? };
        let target = if into == 0 { &mut fresh } else { self.table.get(slot)? };
        let (start, end) = (label.start.min(target.label.start), label.end.max(target.label.end));
        ensure(target.label.stage == label.stage && end - start <= self.plan.window.size, Refusal::NotInPlan)?;
        stage.sink.merge(&mut self.store, &mut target.array, rows)?;
        target.label = Label { start, end, ..label };
        target.fail(failure);
        match into {
            0 => self.table.insert::<P>(slot, fresh),
            _ => self.table.close(slot),
        }
        self.audit.record::<P>(Record::Merge).index(slot).index(from_slot);
        self.answer_with(slot, reply)
    }

    /// Runs a later stage over one window. Answers with the reference of its output.
    pub(super) fn run(&mut self, stage: usize, window: i64, from: u64, reply: &mut Replies) -> Result<Step> {
        let (from_slot, slot) = (self.table.slot(from)?, self.table.free_slot()?);
        let source = self.table.get(from_slot)?;
        let (label, failure, rows) = (source.label, source.failure, source.array.cursor());
        let reads = self.plan.stages.get(stage).map(|stage| stage.from);
        ensure(reads == Some(From::Stage(label.stage)) && self.within(label, window), Refusal::NotInPlan)?;

        let mut output = Entry::new(Label { stage, start: window, end: window + self.plan.window.size });
        output.fail(failure);
        if let Err(refusal) = self.scan(label.stage, rows, &mut output) {
            output.array.release(&mut self.store.arena);
            return Err(refusal);
        }
        self.table.insert::<P>(slot, output);
        self.audit.record::<P>(Record::Run).index(stage).next(Series::Pane, window).index(from_slot).index(slot);
        self.answer_with(slot, reply)
    }

    /// Whether a window starts at `window`, and holds all that the label covers.
    pub(super) fn within(&self, label: Label, window: i64) -> bool {
        let grid = self.plan.window;
        grid.floor(window) == window && window <= label.start && label.end <= window + grid.size
    }

    pub(super) fn answer_with(&self, slot: usize, reply: &mut Replies) -> Result<Step> {
        reply.put(&self.table.reference(slot).to_le_bytes())?;
        Ok(Step::Done)
    }

    /// Copies a batch of rows at a time to the buffer, where strings can point at them, and runs the stage on it.
    fn scan(&mut self, input: usize, mut cursor: Cursor, output: &mut Entry) -> Result<()> {
        let (input, stage) = (&self.plan.stages[input].sink, &self.plan.stages[output.label.stage]);
        let (mut starts, mut rows) = ([0; BATCH_ROWS], [0; BATCH_ROWS]);
        while !cursor.at_end(self.store.arena.words) {
            let mut count = 0;
            cursor.copy(self.store.arena.words, &mut self.text[TEXT_BYTES / 8..], |start| {
                let wanted = count < Registers::capacity(&stage.ops);
                if wanted {
                    (starts[count], count) = (TEXT_BYTES / 8 + start, count + 1);
                }
                wanted
            });
            let (words, registers) = (&*self.text, &mut self.registers);
            registers.begin(count);
            registers.evaluate(&stage.ops, cast_slice(words), &|column, out: &mut VectorMut| {
                out.set(starts[..count].iter().map(|&row| input.get(words, row, column)));
            });
            registers.failures[..count].iter().for_each(|&failure| output.fail(failure));
            let live = kernel::select(&registers.live[..count], &mut rows);
            let added = stage.sink.add(&mut self.store, &mut output.array, registers, &rows[..live], cast_slice(words));
            ensure(added == live, Refusal::Full)?;
        }
        Ok(())
    }
}
