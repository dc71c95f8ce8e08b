//! Why an array lacks rows. It travels with the array, sealed, and only readers learn it.

use crate::Result;
use crate::codec::Writer;
use bytemuck::cast_slice;

/// Says that a failure's detail follows its word.
const DETAILED: u64 = 1 << 33;
/// Only a script's failure has more to it than its step.
pub const DETAIL_BYTES: usize = if cfg!(feature = "lua") { 128 } else { 0 };

#[derive(Clone, Copy)]
pub struct Failure {
    /// One more than the step, or 0 if nothing has failed.
    pub step: u16,
    pub detail: [u8; DETAIL_BYTES],
}

impl Failure {
    pub const fn of(step: u16) -> Self {
        Self { step, detail: [0; _] }
    }

    /// Of two failures the earlier step stands, so that the outcome does not depend on the order of frames.
    pub fn add(&mut self, other: Self) {
        if other.step != 0 && (other.step - 1, other.detail) < (self.step.wrapping_sub(1), self.detail) {
            *self = other;
        }
    }

    /// Writes a word, with these flags in it, and then any detail.
    pub fn write<'a, 'b>(&self, flags: u64, into: &'a mut Writer<'b>) -> Result<&'a mut Writer<'b>> {
        let (flags, detail) =
            if self.detail == [0; _] { (flags, &[][..]) } else { (flags | DETAILED, &self.detail[..]) };
        into.put(&(u64::from(self.step) | flags).to_le_bytes())?.put(detail)
    }

    /// Reads what a lane has written. Also returns how many words that is.
    pub fn read(words: &[u64]) -> (Self, usize) {
        let (mut failure, size) = (Self::of(words[0] as u16), if words[0] & DETAILED == 0 { 0 } else { DETAIL_BYTES });
        failure.detail[..size].copy_from_slice(&cast_slice(&words[1..])[..size]);
        (failure, 1 + size / 8)
    }
}
