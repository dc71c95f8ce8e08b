//! Arrays that leave the lane and come back: as sealed chunks for any lane of this computation, or
//! as parts of a result for the readers. A large array takes several commands, with no other between.

use super::{Lane, Replies, Step, buffer};
use crate::array::{Cursor, row_words};
use crate::audit::{Record, Series};
use crate::codec::{Kind, Reader, Writer, ensure, reserve};
use crate::keys::{self, Id, Key, Point, Wrapped};
use crate::limits::{CHUNK_BYTES, TEXT_BYTES};
use crate::table::{Entry, Label};
use crate::{Platform, Refusal, Result};
use alloc::vec::Vec;
use bytemuck::cast_slice_mut;
use sha2::{Digest as _, Sha256};

/// The clear header of a chunk. It is whole words, so the rows after it are aligned.
const CHUNK_HEADER_BYTES: usize = 64;

pub enum Transfer {
    Export { slot: usize, cursor: Cursor, number: u64, index: u32 },
    Import { entry: Entry, origin: (Id, u64), index: u32 },
    Emit { slot: usize, cursor: Cursor, last: bool, result: Emission },
}

/// A result that is under way. It may take rows from several arrays.
pub struct Emission {
    number: u64,
    window: i64,
    parts: u32,
    digest: Sha256,
}

/// What the lane keeps between transfers.
pub struct Egress {
    result_key: Key,
    /// For each reader, a hint of its public key and the result key wrapped for it.
    readers: Vec<([u8; 8], Wrapped)>,
    // Numbers are used up when a transfer starts, so an abandoned one repeats no nonce.
    exports: u64,
    results: u64,
    result: Option<Emission>,
}

impl Egress {
    pub fn new<P: Platform>(lane: &Id, points: &[Point]) -> Result<Self> {
        let (result_key, mut readers) = (keys::new_key::<P>(), reserve(points.len())?);
        for point in points {
            readers.push((Reader::new(&point[1..]).array()?, keys::wrap::<P>(point, keys::RESULT, lane, &result_key)?));
        }
        Ok(Self { result_key, readers, exports: 0, results: 0, result: None })
    }
}

/// Splits the buffer: a document is made in the lower part, from rows that are gathered in the upper.
/// Gathering needs aligned words, and a document's header has any length.
fn gather<'a>(text: &'a mut [u64], words: &[u64], cursor: &mut Cursor) -> (&'a mut [u8], &'a mut [u8]) {
    let buffer = &mut text[TEXT_BYTES / 8..];
    let (document, rows) = buffer.split_at_mut(buffer.len() - CHUNK_BYTES / 8);
    let size = cursor.copy(words, rows, |_| true);
    (cast_slice_mut(document), cast_slice_mut(&mut rows[..size]))
}

impl<P: Platform> Lane<P> {
    pub(super) fn abandon_transfer(&mut self) {
        if let Some(Transfer::Import { entry, .. }) = self.transfer.take() {
            entry.array.release(&mut self.store.arena);
        }
    }

    /// Starts to seal a copy of an array as it is now. The array stays, and may go on growing.
    pub(super) fn export(&mut self, reference: u64, reply: &mut Replies) -> Result<Step> {
        let slot = self.table.slot(reference)?;
        let (cursor, number) = (self.table.get(slot)?.array.cursor(), self.egress.exports);
        self.egress.exports += 1;
        self.audit.record::<P>(Record::Export).index(slot).next(Series::Export, number as i64);
        self.transfer = Some(Transfer::Export { slot, cursor, number, index: 0 });
        self.next(reply)
    }

    /// Starts to add an array of the last stage to the window's result, which `last` completes.
    pub(super) fn emit(&mut self, window: i64, reference: u64, last: bool, reply: &mut Replies) -> Result<Step> {
        let slot = self.table.slot(reference)?;
        let entry = self.table.get(slot)?;
        let (label, cursor) = (entry.label, entry.array.cursor());
        ensure(label.stage + 1 == self.plan.stages.len() && self.within(label, window), Refusal::NotInPlan)?;
        let result = self.egress.result.take().filter(|result| result.window == window).unwrap_or_else(|| {
            self.egress.results += 1;
            Emission { number: self.egress.results - 1, window, parts: 0, digest: Sha256::new() }
        });
        self.transfer = Some(Transfer::Emit { slot, cursor, last, result });
        self.next(reply)
    }

    /// Answers with the next chunk or part.
    pub(super) fn next(&mut self, reply: &mut Replies) -> Result<Step> {
        self.transfer = match self.transfer.take() {
            Some(Transfer::Export { slot, mut cursor, number, index }) => {
                let done = self.write_chunk(slot, &mut cursor, number, index, reply)?;
                (!done).then_some(Transfer::Export { slot, cursor, number, index: index + 1 })
            }
            Some(Transfer::Emit { slot, mut cursor, last, mut result }) => {
                self.write_part(slot, &mut cursor, &mut result, reply)?;
                if cursor.at_end(self.store.arena.words) {
                    self.record_emit(slot, last, result);
                    None
                } else {
                    Some(Transfer::Emit { slot, cursor, last, result })
                }
            }
            other => {
                self.transfer = other;
                return Err(Refusal::OutOfOrder);
            }
        };
        Ok(if self.transfer.is_some() { Step::More } else { Step::Done })
    }

    fn write_chunk(
        &mut self,
        slot: usize,
        cursor: &mut Cursor,
        number: u64,
        index: u32,
        reply: &mut Replies,
    ) -> Result<bool> {
        let Entry { label, failure, .. } = *self.table.get(slot)?;
        let (document, rows) = gather(self.text, self.store.arena.words, cursor);
        let last = cursor.at_end(self.store.arena.words);
        let mut chunk = Writer::document(Kind::Chunk, document)?;
        chunk.put(&self.id)?.put(&number.to_le_bytes())?.put(&index.to_le_bytes())?;
        chunk.put(&self.plan.revision.to_le_bytes())?.put(&label.start.to_le_bytes())?.put(&label.end.to_le_bytes())?;
        chunk.put(&(label.stage as u16).to_le_bytes())?.put(&[u8::from(last), 0, 0, 0, 0, 0])?;
        chunk.put(&u64::from(failure).to_le_bytes())?.put(rows)?;
        let key = self.instance.array_key(&self.plan.computation, &self.id)?;
        keys::seal::<P>(&key, number, index, &mut chunk, CHUNK_HEADER_BYTES)?;
        reply.put(chunk.written())?;
        Ok(last)
    }

    fn write_part(
        &mut self,
        slot: usize,
        cursor: &mut Cursor,
        result: &mut Emission,
        reply: &mut Replies,
    ) -> Result<()> {
        let failure = self.table.get(slot)?.failure;
        let (document, rows) = gather(self.text, self.store.arena.words, cursor);
        // A window that failed has no rows, but it keeps their size. The host can add an array to
        // itself, so if it could see when the total overflowed, it could work the total out.
        let blank = failure != 0 && self.plan.window.exists();
        if blank {
            rows.fill(0);
        }
        let readers = if result.parts == 0 { &self.egress.readers[..] } else { &[] };
        let mut part = Writer::document(Kind::Part, document)?;
        part.put(&self.id)?.put(&result.number.to_le_bytes())?.put(&result.parts.to_le_bytes())?;
        part.put(&(readers.len() as u16).to_le_bytes())?;
        for (hint, wrapped) in readers {
            part.put(hint)?.put(wrapped)?;
        }
        let clear = part.position();
        part.put(&(u64::from(failure) | u64::from(blank) << 32).to_le_bytes())?.put(rows)?;
        keys::seal::<P>(&self.egress.result_key, result.number, result.parts, &mut part, clear)?;
        result.digest.update(keys::digest(part.written()));
        result.parts = result.parts.checked_add(1).ok_or(Refusal::Full)?;
        reply.put(part.written())
    }

    fn record_emit(&mut self, slot: usize, last: bool, result: Emission) {
        let record = self.audit.record::<P>(Record::Emit).next(Series::Result, result.number as i64);
        record.next(Series::Pane, result.window).index(slot);
        if last {
            record.int(result.parts.into()).bytes(&result.digest.finalize());
        } else {
            record.int(0);
            self.egress.result = Some(result);
        }
    }

    /// Takes the chunks of a sealed array in order. Answers the last with the array's reference.
    pub(super) fn import(&mut self, size: usize, reply: &mut Replies) -> Result<Step> {
        let outcome = self.read_chunk(size);
        if outcome.is_err() {
            self.abandon_transfer();
        }
        match outcome? {
            Some(slot) => self.answer_with(slot, reply),
            None => Ok(Step::More),
        }
    }

    fn read_chunk(&mut self, size: usize) -> Result<Option<usize>> {
        let document = &mut buffer(self.text)[..size];
        let mut header = Reader::document(Kind::Chunk, document)?;
        let (from, at, revision): ((Id, u64), _, _) = ((header.array()?, header.u64()?), header.u32()?, header.u64()?);
        let label = Label { start: header.i64()?, end: header.i64()?, stage: usize::from(header.u16()?) };
        let last = header.flag()?;
        header.take(5)?;
        // From here on the chunk is known to be a lane's own work, so its rows and label are sound.
        let key = self.instance.array_key(&self.plan.computation, &from.0)?;
        let plain = keys::open::<P>(&key, from.1, at, document, CHUNK_HEADER_BYTES)?;
        ensure(revision <= self.plan.revision, Refusal::Outdated)?;

        let slot = self.table.free_slot()?;
        if at == 0 {
            self.abandon_transfer();
            self.transfer = Some(Transfer::Import { entry: Entry::new(label), origin: from, index: 0 });
        }
        let Some(Transfer::Import { entry, origin, index }) = &mut self.transfer else {
            return Err(Refusal::OutOfOrder);
        };
        ensure((*origin, *index) == (from, at), Refusal::OutOfOrder)?;
        *index += 1;
        let words = &self.text[(TEXT_BYTES + CHUNK_HEADER_BYTES) / 8..][..plain / 8];
        let (failure, mut rows) = words.split_first().ok_or(Refusal::Malformed)?;
        entry.fail(*failure as u16);
        while let Some(&header) = rows.first() {
            let row;
            (row, rows) = rows.split_at(row_words(header));
            entry.array.push(&mut self.store.arena, row).ok_or(Refusal::Full)?;
        }

        let Some(Transfer::Import { entry, .. }) = self.transfer.take_if(|_| last) else { return Ok(None) };
        self.table.insert::<P>(slot, entry);
        self.audit.record::<P>(Record::Import).index(slot).bytes(&from.0).int(from.1 as i64);
        Ok(Some(slot))
    }
}
