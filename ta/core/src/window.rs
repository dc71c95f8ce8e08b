//! Panes and windows lie on a grid, where all have one length. It is UTC, or with local days the local time.

use crate::codec::{Reader, well_formed};
use crate::{Result, limits};

const MAX_OFFSET: u64 = 2 * 86_400_000_000;

/// Size and every are 0 for a plan without a window, which has one endless pane, at 0.
#[derive(Clone, Copy)]
pub struct Window {
    pub size: i64,
    pub every: i64,
    /// From each instant on, how far the grid is ahead of UTC.
    pub shifts: &'static [[i64; 2]],
}

pub fn duration(reader: &mut Reader) -> Result<i64> {
    let micros = reader.i64()?;
    well_formed(micros >= 0 && limits::TIME.contains(&micros))?;
    Ok(micros)
}

impl Window {
    /// Also returns the bytes of the shifts, for which the caller must find lasting memory.
    pub fn read<'a>(reader: &mut Reader<'a>, version: u8) -> Result<(Self, &'a [u8])> {
        let window = Self { size: duration(reader)?, every: duration(reader)?, shifts: &[] };
        well_formed(window.exists() == (window.every > 0) && window.size % window.every.max(1) == 0)?;
        let count = if version > 1 { reader.count(limits::SHIFTS)? } else { 0 };
        let shifts = reader.take(16 * count)?;
        let mut offsets = shifts.as_chunks().0.iter().skip(1).step_by(2);
        well_formed(offsets.all(|offset| i64::from_le_bytes(*offset).unsigned_abs() <= MAX_OFFSET))?;
        Ok((window, shifts))
    }

    pub fn exists(self) -> bool {
        self.size > 0
    }

    #[inline(always)]
    pub fn grid(self, instant: i64) -> i64 {
        if self.shifts.is_empty() || instant == limits::DAWN || instant == limits::DUSK {
            return instant;
        }
        instant + self.shifts[self.shifts.partition_point(|shift| shift[0] <= instant).saturating_sub(1)][1]
    }

    /// The start of the pane that holds an instant.
    pub fn pane(self, instant: i64) -> i64 {
        self.floor(self.grid(instant))
    }

    /// The start of the pane that holds a place on the grid.
    pub fn floor(self, time: i64) -> i64 {
        match time {
            _ if !self.exists() => 0,
            limits::DAWN | limits::DUSK => time,
            _ => time - time.rem_euclid(self.every),
        }
    }

    /// Whether a window starts at `start`, and holds all of a span.
    pub fn holds(self, start: i64, (from, to): (i64, i64)) -> bool {
        self.floor(start) == start && start <= from && to <= start + self.size
    }
}
