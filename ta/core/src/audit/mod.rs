//! The audit stream: a record of all that the lane did, cut into sealed, signed, hash-chained segments.

mod columns;

use crate::codec::{Kind, Writer};
use crate::keys::{self, Digest, Id, Key, Public, Secret};
use crate::{Platform, Result};
pub use columns::{BUFFER_BYTES, Column, Columns};
use core::marker::PhantomData;

const CODEC: u8 = 1;

#[derive(Clone, Copy)]
pub enum Record {
    Session = 1,
    Ingest,
    Merge,
    Run,
    Export,
    Import,
    Emit,
    Release,
    Cite,
    Gap,
    Forget,
    Scan,
    Spill,
    Settle,
    /// One of several kinds. Its first field says which.
    Note,
}

// The first field of each kind of note.
pub const DISPATCH: (Column, i64) = (Column::Stage, 0);
pub const ORIGIN: (Column, i64) = (Column::Stage, 1);
pub const PUBLISHER: (Column, i64) = (Column::Stage, 2);
pub const MESSAGE: (Column, i64) = (Column::Stage, 3);

pub struct Audit<P> {
    lane: Id,
    key: Key,
    segments: u64,
    previous: Digest,
    pub records: Columns,
    platform: PhantomData<P>,
}

impl<P: Platform> Audit<P> {
    /// Starts a chain, and writes its first link: the lane start, which gives the verifier the key.
    pub fn start(
        lane: Id,
        plan: &Digest,
        fleet: &Public,
        instance: &Secret,
        records: &'static mut [u8],
        start: &mut Writer,
    ) -> Result<Self> {
        let (key, wrapped) = keys::new_key_for::<P>(&fleet.seal, keys::AUDIT, &lane)?;
        start.put(&lane)?.put(plan)?.put(&wrapped)?;
        let previous = keys::digest(start.written());
        instance.sign(start)?;
        Ok(Self { lane, key, segments: 0, previous, records: Columns::new(lane, records), platform: PhantomData })
    }

    pub fn record(&mut self, record: Record, fields: &[(Column, i64)]) -> &mut Columns {
        if !P::PROTECTED {
            self.records.take();
            return &mut self.records;
        }
        self.records.record(record, P::uptime_ms() as i64, fields)
    }

    /// Makes a segment of the records so far. With none, it is a heartbeat.
    pub fn cut<'a>(&mut self, instance: &Secret, buffer: &'a mut [u8]) -> Result<Writer<'a>> {
        let index = self.segments;
        self.segments += 1;
        let mut segment = Writer::document(Kind::Segment, buffer)?;
        let clear = segment.put(&self.lane)?.put(&index.to_le_bytes())?.put(&self.previous)?.position();
        segment.put(&[CODEC])?.put(self.records.take())?;
        keys::seal::<P>(&self.key, index, 0, &mut segment, clear)?;
        self.previous = keys::digest(segment.written());
        instance.sign(&mut segment)?;
        Ok(segment)
    }
}
