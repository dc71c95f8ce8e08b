//! The scans that take rows out of the lane: as a sealed array, or as parts of a result for the readers.

use super::chunk::Chunk;
use super::scan::{SCANNED, Task};
use super::{Lane, OUTGOING, Replies, Step, buffer};
use crate::array::row_words;
use crate::audit::{self, Column, Record};
use crate::codec::{Kind, Reader, Writer, collect, ensure};
use crate::keys::{self, Id, Key, Point, Wrapped};
use crate::limits::{CHUNK_BYTES, PACKED_WORDS};
use crate::merger::Merger;
use crate::outlet::Outlet;
use crate::table::Label;
use crate::tape::Flow;
use crate::{Platform, Refusal, Result};
use alloc::vec::Vec;
use bytemuck::cast_slice_mut;
use sha2::{Digest as _, Sha256};

/// Rows on their way out, and how many words of them wait for the next document.
pub struct Outflow {
    pub rows: Merger,
    pub stage: usize,
    pub words: usize,
}

pub struct Emit {
    outflow: Outflow,
    result: Emission,
    last: bool,
    /// What `gather` gave and the next outlet that is due its parcel of it. The readers' part comes after them all.
    gathered: Option<(usize, bool, usize)>,
}

/// A result that is under way. It may take rows from several scans.
#[derive(Clone, Default)]
pub struct Emission {
    pub number: u64,
    window: i64,
    parts: Sealed,
    pub parcels: Sealed,
}

/// The documents of one kind that a result has so far.
#[derive(Clone, Default)]
pub struct Sealed {
    pub count: u32,
    digest: Sha256,
}

impl Sealed {
    /// Seals the next document of result `number`.
    pub fn seal<P: Platform>(&mut self, key: &Key, number: u64, document: &mut Writer, clear: usize) -> Result<()> {
        keys::seal::<P>(key, number, self.count, document, clear)?;
        if P::PROTECTED {
            self.digest.update(keys::digest(document.written()));
        }
        self.count = self.count.checked_add(1).ok_or(Refusal::Full)?;
        Ok(())
    }
}

/// What the lane keeps between scans.
pub struct Egress {
    result_key: Key,
    /// For each reader, a hint of its public key and the result key wrapped for it.
    readers: Vec<([u8; 8], Wrapped)>,
    /// For each outlet, a key of its own and that key wrapped for it.
    pub outlets: Vec<(Key, Wrapped)>,
    pub exports: u64,
    results: u64,
    result: Option<Emission>,
}

impl Egress {
    pub fn new<P: Platform>(lane: &Id, readers: &[Point], outlets: &[Outlet]) -> Result<Self> {
        let result_key = keys::new_key::<P>();
        let readers = collect(readers.iter().map(|point| {
            Ok((Reader::new(&point[1..]).array()?, keys::wrap::<P>(point, keys::RESULT, lane, &result_key)?))
        }))?;
        let outlets = collect(outlets.iter().map(|outlet| keys::new_key_for::<P>(&outlet.key, keys::PARCEL, lane)))?;
        Ok(Self { result_key, readers, outlets, exports: 0, results: 0, result: None })
    }
}

impl<P: Platform> Lane<P> {
    /// Gathers a document's rows: up to `limit` words, or one row. Returns their size, and whether they are the last.
    pub(super) fn gather(&mut self, out: &mut Outflow, limit: usize) -> Flow<(usize, bool)> {
        let sink = &self.plan.stages[out.stage].sink;
        while let Some(row) = out.rows.peek(&mut self.store, sink)? {
            let size = row_words(self.store.arena.words[row]);
            if out.words > 0 && out.words + size > limit {
                return Ok((core::mem::take(&mut out.words), false));
            }
            let free = &mut self.text[OUTGOING + out.words..OUTGOING + limit.max(size)];
            out.words += size * out.rows.pour(&mut self.store, sink, row, free, usize::MAX);
        }
        Ok((core::mem::take(&mut out.words), true))
    }

    /// The label of all the inputs together, if they are of one stage and can be in one window.
    fn one_label(&mut self, reference: u64) -> Result<Label> {
        self.name_input(reference)?;
        let ([stages, right], (start, end)) = (self.inputs.stages, self.inputs.span);
        ensure(stages != 0, Refusal::NoSuchArray)?;
        let together =
            self.store.tapes.len() == 1 || (self.plan.window.exists() && end <= start + self.plan.window.size);
        ensure(stages.is_power_of_two() && right == 0 && together, Refusal::NotInPlan)?;
        Ok(Label { stage: stages.trailing_zeros() as usize, start, end })
    }

    /// Starts to seal the inputs as one packed array, or a plain copy of the array that the command names.
    pub(super) fn export(&mut self, reference: u64, reply: &mut Replies) -> Result<Step> {
        let (label, packed) = (self.one_label(reference)?, reference == 0);
        let outflow = Outflow { rows: self.merger(0, 1 << label.stage, packed, 0)?, stage: label.stage, words: 0 };
        self.begin_scan();
        let chunk = self.first_chunk(label, packed);
        let fields = [(Column::Read, self.inputs.name as i64), (Column::Export, chunk.origin.1 as i64)];
        self.audit.record(Record::Export, &fields);
        self.task = Some(Task::Export(outflow, chunk));
        self.next(reply)
    }

    pub(super) fn advance_export(&mut self, out: &mut Outflow, chunk: &mut Chunk, reply: &mut Replies) -> Result<Step> {
        let limit = if self.inputs.name == SCANNED { PACKED_WORDS } else { CHUNK_BYTES / 8 };
        let (words, last) = match self.gather(out, limit) {
            Ok(gathered) => gathered,
            Err(wants) => return self.want(wants, reply),
        };
        (chunk.last, chunk.failure) = (last, self.inputs.failure);
        self.seal_chunk(chunk, words, reply)?;
        Ok(if last { Step::Done } else { Step::More })
    }

    /// Starts to add arrays of an output stage to the window's result, which `last` completes.
    pub(super) fn emit(&mut self, window: i64, reference: u64, last: bool, reply: &mut Replies) -> Result<Step> {
        let stage = self.one_label(reference)?.stage;
        let is_output = stage + 1 == self.plan.stages.len() || !self.plan.window.exists();
        ensure(is_output && self.plan.window.holds(window, self.inputs.span), Refusal::NotInPlan)?;
        let outflow = Outflow { rows: self.merger(0, 1 << stage, false, 0)?, stage, words: 0 };
        self.begin_scan();
        let result = self.egress.result.take().filter(|result| result.window == window).unwrap_or_else(|| {
            self.egress.results += 1;
            Emission { number: self.egress.results - 1, window, ..Emission::default() }
        });
        self.task = Some(Task::Emit(Emit { outflow, result, last, gathered: None }));
        self.next(reply)
    }

    pub(super) fn advance_emit(&mut self, emit: &mut Emit, reply: &mut Replies) -> Result<Step> {
        let gather = || self.gather(&mut emit.outflow, CHUNK_BYTES / 8).map(|(words, ended)| (words, ended, 0));
        let (words, ended, outlet) = match emit.gathered.take().map_or_else(gather, Ok) {
            Ok(gathered) => gathered,
            Err(wants) => return self.want(wants, reply),
        };
        let result = &mut emit.result;
        if outlet < self.plan.outlets.len() {
            emit.gathered = Some((words, ended, outlet + 1));
            return self.seal_parcel(outlet, words, result, reply).map(|()| Step::More);
        }
        self.seal_part(words, result, reply)?;
        if !ended {
            return Ok(Step::More);
        }
        let (number, read, parts) =
            (result.number as i64, self.inputs.name as i64, if emit.last { result.parts.count.into() } else { 0 });
        if emit.last && result.parcels.count > 0 {
            let fields = [audit::DISPATCH, (Column::Number, number), (Column::Inputs, result.parcels.count.into())];
            self.audit.record(Record::Note, &fields).bytes(&result.parcels.digest.finalize_reset());
        }
        let fields =
            [(Column::Result, number), (Column::Window, result.window), (Column::Read, read), (Column::Parts, parts)];
        let record = self.audit.record(Record::Emit, &fields);
        if emit.last {
            record.bytes(&result.parts.digest.finalize_reset());
        } else {
            self.egress.result = Some(result.clone());
        }
        Ok(Step::Done)
    }

    fn seal_part(&mut self, words: usize, result: &mut Emission, reply: &mut Replies) -> Result<()> {
        let (document, rows) = self.text.split_at_mut(OUTGOING);
        let (rows, failure) = (cast_slice_mut(&mut rows[..words]), self.inputs.failure);
        // A window that failed has no rows, but it keeps their size. The host can add an array to
        // itself, so if it could see when the total overflowed, it could work the total out.
        let blank = failure.step != 0 && self.plan.window.exists();
        if blank {
            rows.fill(0);
        }
        let readers = if result.parts.count == 0 { &self.egress.readers[..] } else { &[] };
        let mut part = Writer::document(Kind::Part, buffer(document))?;
        part.put(&self.id)?.put(&result.number.to_le_bytes())?.put(&result.parts.count.to_le_bytes())?;
        part.put(&(readers.len() as u16).to_le_bytes())?;
        for (hint, wrapped) in readers {
            part.put(hint)?.put(wrapped)?;
        }
        let clear = part.position();
        failure.write(u64::from(blank) << 32, &mut part)?.put(rows)?;
        result.parts.seal::<P>(&self.egress.result_key, result.number, &mut part, clear)?;
        reply.put(part.written())
    }
}
