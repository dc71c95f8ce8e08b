//! The one primitive that reads arrays. The engine names a scan's inputs, resident or sealed, and then
//! asks for a run, an export or an emit of them. The lane holds one chunk of each sealed input, and
//! says which it wants next, so a scan can be of any size. No other command can come in between.

use super::chunk::Chunk;
use super::compute::Run;
use super::egress::{Emit, Outflow};
use super::{Lane, Replies, Step};
use crate::arena::GRANULE_WORDS;
use crate::audit::{Column, Record};
use crate::codec::{ensure, well_formed};
use crate::failure::Failure;
use crate::limits::{ARRAYS, PACKED_WORDS};
use crate::merger::Merger;
use crate::plan::Stages;
use crate::table::Label;
use crate::tape::{Loaded, Place, Room, Tape, Wants};
use crate::{Platform, Refusal, Result};
use core::ops::Range;

/// Stands in a record, in place of a slot, for what the latest scan read.
pub const SCANNED: usize = ARRAYS;

/// What the tapes hold, taken together. Where there are two of a thing, the second is for the right of a join.
pub struct Inputs {
    pub stages: [Stages; 2],
    /// From the first pane to the end of the last.
    pub span: (i64, i64),
    pub failure: Failure,
    /// How records name the inputs: as `SCANNED`, or by the slot of the one array that the command itself named.
    pub name: usize,
    lefts: usize,
    /// The mergers' rooms.
    rooms: [Room; 2],
    pub wanted: Option<Wants>,
}

impl Inputs {
    pub const NONE: Self = Self {
        stages: [0; 2],
        span: (i64::MAX, i64::MIN),
        failure: Failure::of(0),
        name: SCANNED,
        lefts: 0,
        rooms: [Room { start: 0, size: 0 }; 2],
        wanted: None,
    };
}

#[allow(clippy::large_enum_variant, reason = "a lane has one, and takes no heap once it is open")]
pub enum Task {
    Run(Run),
    Export(Outflow, Chunk),
    Emit(Emit),
}

impl<P: Platform> Lane<P> {
    /// Adds an input: a resident array, or with `reference` 0 the packed one that the document begins.
    pub(super) fn input(&mut self, reference: u64, right: bool, spent: bool, size: usize) -> Result<Step> {
        let tapes = &self.store.tapes;
        ensure(right || self.inputs.lefts == tapes.len(), Refusal::OutOfOrder)?;
        ensure(tapes.len() + 1 < tapes.capacity(), Refusal::Full)?;
        let (label, failure) =
            if reference == 0 { self.sealed_input(size)? } else { self.resident_input(reference, spent)? };
        let inputs = &mut self.inputs;
        inputs.stages[usize::from(right)] |= 1 << label.stage;
        inputs.span = (inputs.span.0.min(label.start), inputs.span.1.max(label.end));
        inputs.failure.add(failure);
        inputs.lefts += usize::from(!right);
        Ok(Step::Done)
    }

    fn resident_input(&mut self, reference: u64, spent: bool) -> Result<(Label, Failure)> {
        let slot = self.table.slot(reference)?;
        let entry = self.table.get(slot);
        // A tape changes the array that it spends, and the tallies that it spells out.
        let changes = spent || self.plan.stages[entry.label.stage].sink.tally.is_some();
        let shared = |tape: &Tape| !tape.is_sealed() && usize::from(tape.slot) == slot && (changes || tape.spent);
        ensure(!self.store.tapes.iter().any(shared), Refusal::NoSuchArray)?;
        self.store.tapes.push(Tape { slot: slot as u16, spent, ..Tape::new(Place::Stored(entry.array.cursor())) });
        Ok((entry.label, entry.failure))
    }

    fn sealed_input(&mut self, size: usize) -> Result<(Label, Failure)> {
        let (chunk, rows) = self.open_chunk(size)?;
        well_formed(chunk.packed)?;
        ensure(chunk.index == 0, Refusal::OutOfOrder)?;
        let largest = self.plan.stages[chunk.label.stage].sink.max_words.max(PACKED_WORDS);
        let room = self.room(if chunk.last { rows.len() } else { largest })?;
        let loaded = Loaded { origin: chunk.origin, room, ..Loaded::default() };
        self.store.tapes.push(Tape { loaded, ..Tape::new(Place::Sealed { chunk: 0, at: 0 }) });
        self.load(self.store.tapes.len() - 1, chunk, rows);
        Ok((chunk.label, chunk.failure))
    }

    fn room(&mut self, words: usize) -> Result<Room> {
        let size = words.max(GRANULE_WORDS).next_power_of_two();
        Ok(Room { start: self.store.arena.take(size).ok_or(Refusal::Full)? as u32, size: size as u32 })
    }

    fn load(&mut self, tape: usize, chunk: Chunk, rows: Range<usize>) {
        let loaded = &mut self.store.tapes[tape].loaded;
        (loaded.index, loaded.words, loaded.last) = (chunk.index, rows.len() as u32, chunk.last);
        let room = &mut self.store.arena.words[loaded.room.start as usize..][..loaded.room.size as usize];
        room[..rows.len()].copy_from_slice(&self.text[rows]);
    }

    /// Takes the chunk that the scan wants, and goes on.
    pub(super) fn supply(&mut self, size: usize, reply: &mut Replies) -> Result<Step> {
        let wanted = self.inputs.wanted.take().ok_or(Refusal::OutOfOrder)?;
        let (chunk, rows) = self.open_chunk(size)?;
        let origin = self.store.tapes[wanted.tape].loaded.origin;
        ensure((chunk.origin, chunk.index) == (origin, wanted.chunk), Refusal::OutOfOrder)?;
        self.inputs.failure.add(chunk.failure);
        self.load(wanted.tape, chunk, rows);
        self.next(reply)
    }

    /// Makes the array that a command names, if it names one, the only input.
    pub(super) fn name_input(&mut self, reference: u64) -> Result<()> {
        if reference != 0 {
            self.end_scan();
            self.input(reference, false, false, 0)?;
            self.inputs.name = self.table.slot(reference)?;
        }
        Ok(())
    }

    /// Makes the merger of one side, whose tapes are of these stages. Without `in_order` it still
    /// orders them if that is the only way to give the sink's rows. It leaves `spare` keys unused.
    pub(super) fn merger(&mut self, side: usize, stages: Stages, in_order: bool, spare: usize) -> Result<Merger> {
        let tapes = if side == 0 { 0..self.inputs.lefts } else { self.inputs.lefts..self.store.tapes.len() };
        let alone = matches!(&self.store.tapes[tapes.clone()], [tape] if !tape.is_sealed());
        let sink = self.plan.sink(stages);
        let in_order = in_order || !alone || sink.tally.is_some();
        if !alone && (sink.grouped || sink.order.limit > 0) {
            self.inputs.rooms[side] = self.room(sink.max_words)?;
        }
        let (sink, store) = (self.plan.sink(stages), &mut self.store);
        for tape in tapes.clone().filter(|_| in_order && sink.order.columns > 0) {
            if !store.tapes[tape].is_sealed() {
                let array = &self.table.get(store.tapes[tape].slot.into()).array;
                ensure(store.keys_used + array.rows() + spare <= store.keys.len(), Refusal::Full)?;
                store.tapes[tape].place = store.sort(sink, array);
            }
        }
        Ok(Merger::new(tapes, sink, in_order, side == 0, self.inputs.rooms[side].start as usize))
    }

    /// Records the inputs, and takes those that are spent out of the table. Nothing may refuse after this.
    pub(super) fn begin_scan(&mut self) {
        if self.inputs.name != SCANNED {
            return;
        }
        let record = self.audit.record(Record::Scan, &[(Column::Inputs, self.store.tapes.len() as i64)]);
        for (index, tape) in self.store.tapes.iter_mut().enumerate() {
            let right = i64::from(index >= self.inputs.lefts);
            let flags = (Column::InputFlags, right | i64::from(tape.is_sealed()) << 1 | i64::from(tape.spent) << 2);
            if tape.is_sealed() {
                record.item(&[flags, (Column::Export, tape.loaded.origin.1 as i64)]).id(&tape.loaded.origin.0);
            } else {
                record.item(&[flags, (Column::Array, tape.slot.into())]);
            }
            if tape.spent {
                tape.owned = self.table.remove(tape.slot.into());
                tape.owned.shed(&mut self.store.arena, tape.owned.cursor());
            }
        }
    }

    /// Goes on with the scan until it has a document to give, wants a chunk, or ends.
    pub(super) fn next(&mut self, reply: &mut Replies) -> Result<Step> {
        let mut task = self.task.take().ok_or(Refusal::OutOfOrder)?;
        let outcome = match &mut task {
            Task::Run(run) => self.advance_run(run, reply),
            Task::Export(outflow, chunk) => self.advance_export(outflow, chunk, reply),
            Task::Emit(emit) => self.advance_emit(emit, reply),
        };
        self.task = Some(task);
        if outcome == Ok(Step::Done) {
            self.end_scan();
        }
        outcome
    }

    /// Answers with the chunk that the scan must be given next.
    pub(super) fn want(&mut self, wants: Wants, reply: &mut Replies) -> Result<Step> {
        self.inputs.wanted = Some(wants);
        reply.put(&(wants.tape as u16).to_le_bytes())?;
        reply.put(&wants.chunk.to_le_bytes()).map(|()| Step::Wants)
    }

    /// Frees all that a scan holds, finished or not.
    pub(super) fn end_scan(&mut self) {
        let arena = &mut self.store.arena;
        if let Some(Task::Run(run)) = self.task.take() {
            run.output.array.release(arena);
        }
        let rooms = core::mem::replace(&mut self.inputs, Inputs::NONE).rooms;
        for room in self.store.tapes.iter().map(|tape| tape.loaded.room).chain(rooms).filter(|room| room.size > 0) {
            arena.give_back(room.start as usize, room.size as usize);
        }
        self.store.tapes.drain(..).for_each(|tape| tape.owned.release(arena));
        self.store.use_keys(0);
    }
}
