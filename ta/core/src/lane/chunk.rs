//! Sealed arrays. They leave a lane in chunks, which any lane of the same computation can open.

use super::{Lane, OUTGOING, Replies, Step, buffer};
use crate::array::row_words;
use crate::audit::{Column, Record};
use crate::codec::{Kind, Reader, Writer, ensure};
use crate::failure::Failure;
use crate::keys::{self, Id, Key};
use crate::limits::TEXT_BYTES;
use crate::table::{Entry, Label};
use crate::tape::Origin;
use crate::{Platform, Refusal, Result};
use bytemuck::cast_slice;
use core::ops::Range;

/// The clear header of a chunk. It is whole words, so the rows after it are aligned.
const HEADER_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub struct Chunk {
    pub origin: Origin,
    pub index: u32,
    pub label: Label,
    pub last: bool,
    /// Whether the array's rows are in order, and its chunks small.
    pub packed: bool,
    pub failure: Failure,
}

pub struct Import {
    entry: Entry,
    next: (Origin, u32),
}

impl<P: Platform> Lane<P> {
    fn array_key(&mut self, lane: Id) -> Result<Key> {
        match &mut self.array_keys[usize::from(lane == self.id)] {
            Some((of, key)) if *of == lane => Ok(key.clone()),
            kept => Ok(kept.insert((lane, self.instance.key(keys::ARRAY, &self.plan.computation, &lane)?)).1.clone()),
        }
    }

    /// Numbers are used up when an export starts, so an abandoned one repeats no nonce.
    pub(super) fn first_chunk(&mut self, label: Label, packed: bool) -> Chunk {
        let origin = (self.id, self.egress.exports);
        self.egress.exports += 1;
        Chunk { origin, index: 0, label, last: false, packed, failure: Failure::of(0) }
    }

    /// Answers with a chunk of the first `words` outgoing words, and makes `chunk` the next one.
    pub(super) fn seal_chunk(&mut self, chunk: &mut Chunk, words: usize, reply: &mut Replies) -> Result<()> {
        let Chunk { origin: (lane, number), index, label, .. } = *chunk;
        chunk.index = index.checked_add(1).ok_or(Refusal::Full)?;
        let (key, revision) = (self.array_key(lane)?, self.plan.revision);
        let (document, rows) = self.text.split_at_mut(OUTGOING);
        let mut sealed = Writer::document(Kind::Chunk, buffer(document))?;
        sealed.put(&lane)?.put(&number.to_le_bytes())?.put(&index.to_le_bytes())?.put(&revision.to_le_bytes())?;
        sealed.put(&label.start.to_le_bytes())?.put(&label.end.to_le_bytes())?;
        sealed.put(&(label.stage as u16).to_le_bytes())?.put(&[chunk.last.into(), chunk.packed.into(), 0, 0, 0, 0])?;
        chunk.failure.write(0, &mut sealed)?.put(cast_slice(&rows[..words]))?;
        keys::seal::<P>(&key, number, index, &mut sealed, HEADER_BYTES)?;
        reply.put(sealed.written())
    }

    /// Opens the chunk in the buffer. Also returns where its rows are in the lane's text.
    pub(super) fn open_chunk(&mut self, size: usize) -> Result<(Chunk, Range<usize>)> {
        let mut header = Reader::document(Kind::Chunk, &buffer(self.text)[..size])?;
        let (origin, index, revision): (Origin, _, _) =
            ((header.array()?, header.u64()?), header.u32()?, header.u64()?);
        let label = Label { start: header.i64()?, end: header.i64()?, stage: usize::from(header.u16()?) };
        let (last, packed) = (header.flag()?, header.flag()?);
        header.take(4)?;
        // From here on the chunk is known to be a lane's own work, so its rows and label are sound.
        let key = self.array_key(origin.0)?;
        let plain = keys::open::<P>(&key, origin.1, index, &mut buffer(self.text)[..size], HEADER_BYTES)?;
        ensure(revision <= self.plan.revision, Refusal::Outdated)?;
        let start = (TEXT_BYTES + HEADER_BYTES) / 8;
        let (failure, words) = Failure::read(&self.text[start..]);
        Ok((Chunk { origin, index, label, last, packed, failure }, start + words..start + plain / 8))
    }

    pub(super) fn abandon_import(&mut self) {
        if let Some(import) = self.import.take() {
            import.entry.array.release(&mut self.store.arena);
        }
    }

    /// Takes the chunks of a sealed array in order. Answers the last with the array's reference.
    pub(super) fn import(&mut self, size: usize, reply: &mut Replies) -> Result<Step> {
        let (chunk, rows) = self.open_chunk(size)?;
        let slot = self.table.free_slot()?;
        if chunk.index == 0 {
            self.abandon_import();
            self.import = Some(Import { entry: Entry::new(chunk.label), next: (chunk.origin, 0) });
        }
        let import = self.import.as_mut().filter(|import| import.next == (chunk.origin, chunk.index));
        let Import { entry, next } = import.ok_or(Refusal::OutOfOrder)?;
        next.1 += 1;
        entry.failure.add(chunk.failure);
        let (mut rows, fixed) = (&self.text[rows], self.plan.stages[chunk.label.stage].sink.fixed);
        while let Some(&header) = rows.first() {
            let (size, run) = (row_words(header), if fixed { rows.len() } else { row_words(header) });
            ensure(entry.array.push_all(&mut self.store.arena, &rows[..run], size) * size == run, Refusal::Full)?;
            rows = &rows[run..];
        }

        let Some(import) = self.import.take_if(|_| chunk.last) else { return Ok(Step::More) };
        self.table.insert::<P>(slot, import.entry);
        let fields = [(Column::Array, slot as i64), (Column::Export, chunk.origin.1 as i64)];
        self.audit.record(Record::Import, &fields).id(&chunk.origin.0);
        self.answer_with(slot, reply)
    }
}
