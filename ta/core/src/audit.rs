//! The audit stream: a record of all that the lane did, cut into sealed, signed, hash-chained segments.
//!
//! A record is its kind, the milliseconds since the record before, and its fields as zigzag varints.
//! Fields that move slowly are written as the change since their last use in the segment.

use crate::codec::{Kind, Writer};
use crate::keys::{self, Digest, Id, Key, Public, Secret};
use crate::{Platform, Result};

/// A segment is cut before the next command once it holds this much.
const CUT_BYTES: usize = 16 << 10;
/// The rest holds the most that a command records: an ingest that touches every array, at 12 bytes for
/// each, through every stage, at 56.
pub const BUFFER_BYTES: usize = 2 * CUT_BYTES;

/// The records are not compressed further.
const CODEC_PLAIN: u8 = 0;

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
}

#[derive(Clone, Copy)]
pub enum Series {
    Uptime,
    Sequence,
    Watermark,
    Stamp,
    Pane,
    Export,
    Result,
}

pub struct Audit {
    lane: Id,
    key: Key,
    segments: u64,
    previous: Digest,
    records: &'static mut [u8],
    size: usize,
    series: [i64; 7],
}

impl Audit {
    /// Starts a chain, and writes its first link: the lane start, which gives the verifier the key.
    pub fn start<P: Platform>(
        lane: Id,
        plan: &Digest,
        fleet: &Public,
        instance: &Secret,
        records: &'static mut [u8],
        start: &mut Writer,
    ) -> Result<Self> {
        let key = keys::new_key::<P>();
        start.put(&lane)?.put(plan)?.put(&keys::wrap::<P>(&fleet.seal, keys::AUDIT, &lane, &key)?)?;
        let previous = keys::digest(start.written());
        instance.sign(start)?;
        Ok(Self { lane, key, segments: 0, previous, records, size: 0, series: [0; 7] })
    }

    pub fn record<P: Platform>(&mut self, record: Record) -> &mut Self {
        self.bytes(&[record as u8]).next(Series::Uptime, P::uptime_ms() as i64)
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.records[self.size..][..bytes.len()].copy_from_slice(bytes);
        self.size += bytes.len();
        self
    }

    pub fn int(&mut self, value: i64) -> &mut Self {
        let mut rest = (value << 1 ^ value >> 63) as u64;
        while rest >= 0x80 {
            self.bytes(&[rest as u8 | 0x80]);
            rest >>= 7;
        }
        self.bytes(&[rest as u8])
    }

    pub fn index(&mut self, value: usize) -> &mut Self {
        self.int(value as i64)
    }

    pub fn next(&mut self, series: Series, value: i64) -> &mut Self {
        let last = core::mem::replace(&mut self.series[series as usize], value);
        self.int(value.wrapping_sub(last))
    }

    pub fn is_due(&self) -> bool {
        self.size >= CUT_BYTES
    }

    /// Makes a segment of the records so far. With none, it is a heartbeat.
    pub fn cut<'a, P: Platform>(&mut self, instance: &Secret, buffer: &'a mut [u8]) -> Result<Writer<'a>> {
        let index = self.segments;
        self.segments += 1;
        let mut segment = Writer::document(Kind::Segment, buffer)?;
        let clear = segment.put(&self.lane)?.put(&index.to_le_bytes())?.put(&self.previous)?.position();
        segment.put(&[CODEC_PLAIN])?.put(&self.records[..self.size])?;
        keys::seal::<P>(&self.key, index, 0, &mut segment, clear)?;
        (self.previous, self.size, self.series) = (keys::digest(segment.written()), 0, [0; 7]);
        instance.sign(&mut segment)?;
        Ok(segment)
    }
}
