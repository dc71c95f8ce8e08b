//! Codec 1 of the audit stream: each field of a record is written as its difference from what its column predicts.
//!
//! The host sees a segment's size, and chooses which records stand side by side in it. So only what it knows
//! already may be a `Column`. The rest goes through `bits` and `secrets`, whose sizes hardly depend on it.

use super::Record;
use crate::keys::Id;
use crate::limits::{ARRAYS, INPUTS, STAGES};
use core::mem::replace;

pub const BUFFER_BYTES: usize = 32 << 10;
/// A segment is cut before the next command once it holds this many bits, or this many records and items of lists.
const CUT_BITS: usize = 8 * (5 << 10);
const CUT_ENTRIES: usize = 4096;

// The rest of the buffer holds the most that one command records, even if no prediction is of any use:
// an ingest that touches every array through every stage, or a scan of sealed arrays with its spill and run.
// A parcel adds a note to its ingest, but touches only one array for each stage.
const NUMBER_BITS: usize = 13 + 63;
const FIELD_BITS: usize = 4 + NUMBER_BITS;
const RECORD_BITS: usize = 5 + NUMBER_BITS + (1 + 8 * FIELD_BITS) + 16 + (5 + 64 + 2 * 32);
const ITEM_BITS: usize = 1 + 2 * FIELD_BITS;
const _: () = assert!(CUT_BITS + STAGES * RECORD_BITS + ARRAYS * ITEM_BITS <= 8 * BUFFER_BYTES);
const _: () = assert!(CUT_BITS + 3 * RECORD_BITS + INPUTS * (ITEM_BITS + 1 + 128) <= 8 * BUFFER_BYTES);

/// The bits of a stamp's change, and of each count. A record takes the first pair that holds its secrets, and so shows
/// only how far its stamp is from the one before, in these few steps, and whether both counts are below 64.
const SECRET_BITS: [(u32, u32); 5] = [(13, 6), (17, 6), (25, 6), (52, 6), (64, 32)];

/// The columns before `Sender` count, and predict one more than their last value. The others predict the same again.
/// Those from `Watermark` on hold times, which mostly move by whole seconds.
#[derive(Clone, Copy)]
pub enum Column {
    Sequence,
    Export,
    Result,
    Number,
    Sender,
    Flags,
    Rows,
    Outputs,
    Array,
    Stage,
    Read,
    Parts,
    Inputs,
    InputFlags,
    Watermark,
    /// A pane, less the watermark of the frame that gave it rows.
    Lead,
    Window,
    Started,
    Horizon,
}

/// It begins anew with each segment, so that one can be read without those before it.
#[derive(Default)]
struct State {
    bits: usize,
    entries: usize,
    kind: u8,
    uptime: i64,
    stamp: i64,
    /// Each column's last value, and the one that it held before its last miss.
    last: [[i64; 2]; Column::Horizon as usize + 1],
    /// The lane's own, and then the latest that were written out.
    ids: [Id; 8],
    written_ids: usize,
}

pub struct Columns {
    buffer: &'static mut [u8],
    state: State,
}

fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

impl Columns {
    pub(super) fn new(lane: Id, buffer: &'static mut [u8]) -> Self {
        Self { buffer, state: State { ids: [lane; 8], ..State::default() } }
    }

    pub fn is_due(&self) -> bool {
        self.state.bits >= CUT_BITS || self.state.entries >= CUT_ENTRIES
    }

    /// Returns the records so far. The next one begins another segment.
    pub(super) fn take(&mut self) -> &[u8] {
        let next = State { ids: [self.state.ids[0]; 8], ..State::default() };
        &self.buffer[..replace(&mut self.state, next).bits.div_ceil(8)]
    }

    pub(super) fn record(&mut self, record: Record, uptime: i64, fields: &[(Column, i64)]) -> &mut Self {
        let changed = replace(&mut self.state.kind, record as u8) != record as u8;
        let pause = uptime.wrapping_sub(replace(&mut self.state.uptime, uptime));
        self.bits(changed.into(), 1).bits(record as u64, if changed { 4 } else { 0 }).number(pause as u64).item(fields)
    }

    /// The fields after the last miss take no bits, so those that miss most should be first. No column may come twice.
    pub fn item(&mut self, fields: &[(Column, i64)]) -> &mut Self {
        let end = fields.iter().rposition(|&field| self.miss(field) != 0).map_or(0, |last| last + 1);
        self.state.entries += 1;
        self.bits((end > 0).into(), 1);
        for (index, &(column, value)) in fields.iter().enumerate() {
            let (miss, [last, before]) = (self.miss((column, value)), self.state.last[column as usize]);
            self.state.last[column as usize] = [value, if miss == 0 { before } else { last }];
            self.bits((miss != 0).into(), (index < end).into());
            if miss != 0 {
                self.bits((value != before).into(), 1);
                if value != before {
                    let is_time = column as usize >= Column::Watermark as usize;
                    let unit = if is_time && miss % 1_000_000 == 0 { 1_000_000 } else { 1 };
                    self.bits((unit > 1).into(), is_time.into()).number(zigzag(miss / unit));
                }
                self.bits((index + 1 < end).into(), 1);
            }
        }
        self
    }

    fn miss(&self, (column, value): (Column, i64)) -> i64 {
        let counts = (column as usize) < Column::Sender as usize;
        value.wrapping_sub(self.state.last[column as usize][0]).wrapping_sub(counts.into())
    }

    pub fn id(&mut self, id: &Id) -> &mut Self {
        let state = &mut self.state;
        if let Some(known) = state.ids.iter().position(|known| known == id) {
            return self.number(known as u64 + 1);
        }
        state.ids[1 + state.written_ids % 7] = *id;
        state.written_ids += 1;
        self.number(0).bytes(id)
    }

    pub fn secrets(&mut self, stamp: i64, rejected: u32, late: usize) -> &mut Self {
        let change = stamp.wrapping_sub(replace(&mut self.state.stamp, stamp)) as u64;
        // Stamps mostly rise, so only an eighth of each range is below zero.
        let (raised, most) = (|bits: u32| change.wrapping_add(1 << (bits - 3)), rejected.max(late as u32));
        let size = SECRET_BITS[..4]
            .iter()
            .filter(|&&(stamp, count)| raised(stamp) >> stamp != 0 || most >> count != 0)
            .count();
        let (stamp_bits, count_bits) = SECRET_BITS[size];
        self.bits(1 << size, size as u32 + 1).bits(raised(stamp_bits), stamp_bits);
        self.bits(rejected.into(), count_bits).bits(late as u64, count_bits)
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        bytes.iter().fold(self, |columns, &byte| columns.bits(byte.into(), 8))
    }

    /// Elias's delta code, with room for 0: one more than the value's length in the gamma code, then its lower bits.
    fn number(&mut self, value: u64) -> &mut Self {
        let length = u64::BITS - value.leading_zeros();
        let zeros = (length + 1).ilog2();
        self.bits(1 << zeros, zeros + 1).bits((length + 1).into(), zeros).bits(value, length.saturating_sub(1))
    }

    /// Writes the value's lowest bits, from the least.
    pub fn bits(&mut self, value: u64, width: u32) -> &mut Self {
        for bit in 0..width {
            let (byte, shift) = (&mut self.buffer[self.state.bits / 8], self.state.bits % 8);
            *byte = *byte & ((1 << shift) - 1) | ((value >> bit) as u8 & 1) << shift;
            self.state.bits += 1;
        }
        self
    }
}

#[cfg(test)]
mod tests;
