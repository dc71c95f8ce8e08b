//! A lane's state, and the two entries that make and drive it.
//!
//! One rule keeps the audit stream true: a command either changes no array, or changes arrays and
//! records that it did. Everything that can refuse comes before the first change.

mod chunk;
mod compute;
mod egress;
mod ingest;
mod offers;
mod parcel;
mod relay;
mod reply;
mod scan;
mod session;

use crate::arena::SPAN_WORDS;
use crate::audit::{self, Audit, Column, Record};
use crate::cache::Cache;
use crate::codec::{Kind, Reader, Writer, ensure, filled, well_formed};
use crate::eval::{REGISTER_WORDS, Registers};
use crate::keys::{Id, Key, Public, Secret};
use crate::limits::{self, BUFFER_BYTES, TEXT_BYTES};
use crate::plan::{Plan, Preamble};
use crate::platform::{copy_in, random};
use crate::store::Store;
use crate::table::Table;
use crate::{Input, Output, Platform, Refusal, Result};
use alloc::vec::Vec;
use bytemuck::cast_slice_mut;
use core::ops::Range;
use offers::Offers;
use reply::{Replies, Step};

// The commands.
const SESSION: u8 = 1;
const INGEST: u8 = 2;
const MERGE: u8 = 3;
const RUN: u8 = 4;
const EXPORT: u8 = 5;
const IMPORT: u8 = 6;
const EMIT: u8 = 7;
const RELEASE: u8 = 8;
const CITE: u8 = 9;
const GAP: u8 = 10;
const FORGET: u8 = 11;
const FLUSH: u8 = 12;
const NEXT: u8 = 13;
const INPUT: u8 = 14;
const SUPPLY: u8 = 15;
const SETTLE: u8 = 16;
const USAGE: u8 = 17;
const OFFER: u8 = 18;
const ISSUE: u8 = 19;
const ADMIT: u8 = 20;
const TAKE: u8 = 21;
const DELIVER: u8 = 22;

/// A command's kind, the size of its document, and its arguments, padded with zeros.
const COMMAND_BYTES: usize = 32;

pub struct Lane<P: Platform> {
    id: Id,
    plan: Plan,
    instance: Secret,
    /// The keys of sealed arrays that it has used last: another lane's, and its own.
    array_keys: [Option<(Id, Key)>; 2],
    /// The current incarnation of each of the plan's senders.
    sessions: Vec<Option<session::Session>>,
    table: Table,
    store: Store,
    registers: Registers<'static>,
    /// All that a string in a register can point to: the plan's constants, and then the buffer.
    text: &'static mut [u64],
    audit: Audit<P>,
    suspended: Option<ingest::Suspended>,
    egress: egress::Egress,
    import: Option<chunk::Import>,
    inputs: scan::Inputs,
    /// The scan that is under way.
    task: Option<scan::Task>,
    cache: Cache,
    /// A relay's message in hand: where its topic is, and its size.
    held: Option<(Range<usize>, usize)>,
    deliveries: u64,
}

// A scan keeps rows in the upper half of the buffer, as words of the lane's text. Between its commands
// only the lower half is written: by audit segments, and by documents, since a larger one ends the scan.
/// The rows of the chunk or part that is being made.
const OUTGOING: usize = (TEXT_BYTES + BUFFER_BYTES / 2) / 8;
/// The rows of the batch that a run evaluates, where strings can point at them. A run's chunks end before it.
const BATCH: Range<usize> = OUTGOING + limits::ROW_WORDS..(TEXT_BYTES + BUFFER_BYTES) / 8;

/// The private buffer that each command's document is copied to, and each answer is made in.
fn buffer(text: &mut [u64]) -> &mut [u8] {
    &mut cast_slice_mut(text)[TEXT_BYTES..]
}

impl<P: Platform> Lane<P> {
    /// Takes the fleet's public key, a memory budget and a signed plan. Answers with the lane start.
    pub fn open(input: &dyn Input, output: &mut dyn Output) -> Result<(Self, usize)> {
        let mut head = [0; 4 + size_of::<Public>() + 4];
        input.read(0, &mut head)?;
        let mut request = Reader::document(Kind::Request, &head)?;
        let (fleet, budget) = (Public::read(&mut request)?, request.u32()? as usize);
        ensure(limits::LANE_BYTES.contains(&budget), Refusal::Full)?;

        let memory = P::memory((budget - limits::HEAP_BYTES) / 8).ok_or(Refusal::Full)?;
        let (text, memory) = memory.split_at_mut((TEXT_BYTES + BUFFER_BYTES) / 8);
        let (registers, memory) = memory.split_at_mut(REGISTER_WORDS);
        let (records, memory) = memory.split_at_mut(audit::BUFFER_BYTES / 8);
        let (row, memory) = memory.split_at_mut(limits::ROW_WORDS);

        let (constants, private) = cast_slice_mut(text).split_at_mut(TEXT_BYTES);
        let document = copy_in(input, head.len(), input.size().saturating_sub(head.len()), private)?;
        let (mut plan, preamble) = Plan::open(&fleet, document)?;
        let instance = Secret::instance::<P>(&fleet, preamble.node, preamble.uid)?;
        constants[..preamble.text.len()].copy_from_slice(preamble.text);
        let (shifts, memory) = memory.split_at_mut(preamble.shifts.len() / 8);
        cast_slice_mut(shifts).copy_from_slice(preamble.shifts);
        plan.window.shifts = bytemuck::cast_slice(shifts);
        // A relay makes no arrays, and leaves them the least that an arena can have.
        let (cache, memory) =
            memory.split_at_mut(plan.access.map_or(0, |_| memory.len().saturating_sub(3 * SPAN_WORDS)));

        let registers = Registers::new(registers);
        #[cfg(feature = "lua")]
        let registers = registers.with_scripts::<P>(preamble.scripts, &plan.stages)?;

        let Preamble { digest, readers, .. } = preamble; // the rest is in the buffer, which the lane start takes
        let id = random::<P, 16>();
        let mut start = Writer::document(Kind::LaneStart, private)?;
        let audit = Audit::start(id, &digest, &fleet, &instance, cast_slice_mut(records), &mut start)?;
        let written = start.position();
        output.write(0, start.written())?;
        let lane = Self {
            id,
            sessions: filled(plan.senders.len(), || None)?,
            egress: egress::Egress::new::<P>(&id, &readers, &plan.outlets)?,
            table: Table::new()?,
            store: Store::new::<P>(memory, row, plan.stages.iter().any(|stage| stage.sink.order.columns > 0))?,
            plan,
            instance,
            array_keys: [None, None],
            registers,
            text,
            audit,
            suspended: None,
            import: None,
            inputs: scan::Inputs::NONE,
            task: None,
            cache: Cache::new(cache),
            held: None,
            deliveries: 0,
        };
        Ok((lane, written))
    }

    /// Runs commands in order. It stops after one that is refused, wants a chunk that was not offered or is an
    /// unfinished ingest, and when the output could not hold another answer.
    pub fn call(&mut self, input: &dyn Input, output: &mut dyn Output) -> Result<usize> {
        let mut replies = Replies::new(output);
        well_formed(replies.has_room())?;
        let (mut at, mut offers) = (0, Offers::NONE);
        while at < input.size() && replies.has_room() {
            if self.audit.records.is_due() {
                self.flush(&mut replies)?;
            }
            let mut outcome = self.command(input, &mut at, &mut offers, &mut replies);
            while outcome == Ok(Step::Wants)
                && let Some(chunk) = offers.take(self.inputs.wanted)
            {
                replies.finish(Ok(Step::Taken))?;
                let copied = copy_in(input, chunk.start, chunk.len(), buffer(self.text)).map(drop);
                outcome = copied.and_then(|()| self.supply(chunk.len(), &mut replies));
            }
            if outcome.is_err() {
                self.abandon_import();
                self.end_scan();
            }
            replies.finish(outcome)?;
            let in_transfer = self.task.is_some() || self.import.is_some();
            if outcome != Ok(Step::Done) && !(outcome == Ok(Step::More) && in_transfer) {
                break;
            }
        }
        Ok(replies.size())
    }

    fn command(&mut self, input: &dyn Input, at: &mut usize, offers: &mut Offers, reply: &mut Replies) -> Result<Step> {
        let mut command = [0; COMMAND_BYTES];
        input.read(*at, &mut command)?;
        let mut arguments = Reader::new(&command);
        let (kind, size) = (arguments.u8()?, arguments.u32()? as usize);
        let document = *at + COMMAND_BYTES;
        *at = document + size;
        if kind == OFFER {
            return offers.add(&mut arguments, document..*at).map(|()| Step::Done);
        }
        // Anything else could write over a relay's message.
        self.held.take_if(|_| !matches!(kind, ADMIT | DELIVER) || size > relay::HELD);
        copy_in(input, document, size, buffer(self.text))?;

        // Any other command might change an array that is half way in or out.
        if kind != IMPORT {
            self.abandon_import();
        }
        let goes_on = match self.task {
            Some(_) => matches!(kind, NEXT | SUPPLY) && size <= BUFFER_BYTES / 2,
            None => matches!(kind, INPUT | RUN | EXPORT | EMIT),
        };
        if !goes_on {
            self.end_scan();
        }
        let a = &mut arguments;
        match kind {
            SESSION => self.session(self.sender(a)?, a.instant()?, size),
            INGEST => self.ingest(self.sender(a)?, size, reply),
            MERGE => self.merge(a.u64()?, a.u64()?, reply),
            RUN => self.run(usize::from(a.u16()?), a.instant()?, a.u64()?, reply),
            EXPORT => self.export(a.u64()?, reply),
            IMPORT => self.import(size, reply),
            EMIT => self.emit(a.instant()?, a.u64()?, a.flag()?, reply),
            INPUT => self.input(a.u64()?, a.flag()?, a.flag()?, size),
            SUPPLY => self.supply(size, reply),
            NEXT => self.next(reply),
            USAGE => self.usage(reply),
            RELEASE => self.release(a.u64()?),
            FLUSH => self.flush(reply),
            ISSUE => self.issue(size, reply),
            ADMIT => self.admit(a.u64()?, size, reply),
            TAKE => self.take(a.u64()?, size),
            DELIVER => self.deliver(a.u64()?, reply),
            // These four are the engine's own statements. The lane only puts them on record.
            CITE => self.note(Record::Cite, None, a),
            GAP => self.note(Record::Gap, Some(self.sender(a)?), a),
            FORGET => self.note(Record::Forget, None, a),
            SETTLE => self.settle(a.instant()?),
            _ => Err(Refusal::Malformed),
        }
    }

    fn sender(&self, arguments: &mut Reader) -> Result<usize> {
        let sender = usize::from(arguments.u16()?);
        ensure(sender < self.plan.senders.len(), Refusal::NotInPlan)?;
        Ok(sender)
    }

    fn note(&mut self, record: Record, sender: Option<usize>, arguments: &mut Reader) -> Result<Step> {
        let (id, number): (Id, i64) = (arguments.array()?, arguments.i64()?);
        let fields = [(Column::Number, number), (Column::Sender, sender.unwrap_or(0) as i64)];
        self.audit.record(record, &fields[..1 + usize::from(sender.is_some())]).id(&id);
        Ok(Step::Done)
    }

    fn settle(&mut self, window: i64) -> Result<Step> {
        self.audit.record(Record::Settle, &[(Column::Window, window)]);
        Ok(Step::Done)
    }

    fn usage(&self, reply: &mut Replies) -> Result<Step> {
        for words in [self.store.arena.peak_words, self.store.arena.free_words()] {
            reply.put(&(8 * words as u64).to_le_bytes())?;
        }
        Ok(Step::Done)
    }

    fn release(&mut self, reference: u64) -> Result<Step> {
        let slot = self.table.slot(reference)?;
        self.table.remove(slot).release(&mut self.store.arena);
        self.audit.record(Record::Release, &[(Column::Array, slot as i64)]);
        Ok(Step::Done)
    }

    fn flush(&mut self, reply: &mut Replies) -> Result<Step> {
        if P::PROTECTED {
            reply.put(self.audit.cut(&self.instance, buffer(self.text))?.written())?;
            reply.finish(Ok(Step::Segment))?;
        }
        Ok(Step::Done)
    }
}
