//! The lane's arrays, each under the label that says what it may be used for.

use crate::array::Array;
use crate::codec::{filled, reserve};
use crate::failure::Failure;
use crate::limits::ARRAYS;
use crate::{Platform, Refusal, Result, platform};
use alloc::vec::Vec;

/// Which stage made an array, and from rows of which times.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Label {
    pub stage: usize,
    pub start: i64,
    pub end: i64,
}

pub struct Entry {
    pub label: Label,
    pub array: Array,
    pub failure: Failure,
}

impl Entry {
    pub fn new(label: Label) -> Self {
        Self { label, array: Array::default(), failure: Failure::of(0) }
    }
}

/// The audit stream names an array by its slot. The engine names it by a reference: the slot, under random bits.
pub struct Table {
    references: Vec<u64>,
    entries: Vec<Entry>,
    /// The arrays that frames are still folded into, as (stage, pane, slot), in order.
    open: Vec<(u16, i64, u16)>,
}

impl Table {
    pub fn new() -> Result<Self> {
        let (references, entries) = (filled(ARRAYS, || 0)?, filled(ARRAYS, || Entry::new(Label::default()))?);
        Ok(Self { references, entries, open: reserve(ARRAYS)? })
    }

    pub fn free_slot(&self) -> Result<usize> {
        self.references.iter().position(|&reference| reference == 0).ok_or(Refusal::Full)
    }

    /// Fills a slot that `free_slot` gave.
    pub fn insert<P: Platform>(&mut self, slot: usize, entry: Entry) {
        let random = u64::from_le_bytes(platform::random::<P, 8>()) | 1 << 63;
        self.references[slot] = random - random % ARRAYS as u64 + slot as u64;
        self.entries[slot] = entry;
    }

    pub fn reference(&self, slot: usize) -> u64 {
        self.references[slot]
    }

    pub fn slot(&self, reference: u64) -> Result<usize> {
        let slot = (reference % ARRAYS as u64) as usize;
        (reference != 0 && self.references[slot] == reference).then_some(slot).ok_or(Refusal::NoSuchArray)
    }

    pub fn get(&mut self, slot: usize) -> &mut Entry {
        &mut self.entries[slot]
    }

    pub fn remove(&mut self, slot: usize) -> Array {
        self.close(slot);
        self.references[slot] = 0;
        core::mem::take(&mut self.entries[slot].array)
    }

    /// Returns the slot of the pane's open array, and opens one if there is none.
    pub fn open<P: Platform>(&mut self, label: Label) -> Result<usize> {
        let pane = (label.stage as u16, label.start);
        match self.open.binary_search_by_key(&pane, |&(stage, start, _)| (stage, start)) {
            Ok(found) => Ok(usize::from(self.open[found].2)),
            Err(place) => {
                let slot = self.free_slot()?;
                self.insert::<P>(slot, Entry::new(label));
                self.open.insert(place, (pane.0, pane.1, slot as u16));
                Ok(slot)
            }
        }
    }

    /// Lets no more frames into this array.
    pub fn close(&mut self, slot: usize) {
        self.open.retain(|open| usize::from(open.2) != slot);
    }
}
