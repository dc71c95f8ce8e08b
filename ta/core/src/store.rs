//! The lane's working memory: the arena, and what it takes to sort and to read the arrays in it.

use crate::arena::{Arena, SPAN_WORDS};
use crate::array::Array;
use crate::codec::reserve;
use crate::sink::Sink;
use crate::tape::{Place, Tape};
use crate::{Platform, Result, limits, platform};
use alloc::vec::Vec;

pub struct Store {
    pub arena: Arena<'static>,
    /// Room to put one row together.
    pub row: &'static mut [u64],
    pub seed: u64,
    /// A word for each row of the arrays that are being read in order. It is apart from the arena, so
    /// that a full lane can still sort an array and seal it.
    pub keys: &'static mut [u64],
    pub keys_used: usize,
    /// The inputs of the scan. The last place is kept for a run's own output.
    pub tapes: Vec<Tape>,
}

impl Store {
    pub fn new<P: Platform>(memory: &'static mut [u64], row: &'static mut [u64], sorts: bool) -> Result<Self> {
        // The keys get about a quarter, but for the smallest lanes, where the widest row needs three spans.
        // A table of local days can leave those only two.
        let spans = (memory.len() / SPAN_WORDS * 3 / 4).max(3);
        let arena_words =
            if sorts { (spans * SPAN_WORDS).min(memory.len() - limits::BATCH_ROWS) } else { memory.len() };
        let (arena, keys) = memory.split_at_mut(arena_words);
        let tapes = reserve(limits::INPUTS + 1).or_else(|_| reserve(limits::FEWER_INPUTS + 1))?;
        let seed = u64::from_le_bytes(platform::random::<P, 8>());
        let mut store = Self { arena: Arena::new(arena), row, seed, keys, keys_used: 0, tapes };
        store.use_keys(0);
        Ok(store)
    }

    pub fn use_keys(&mut self, count: usize) {
        self.keys_used = count;
        self.arena.note_peak(count);
        if !self.keys.is_empty() {
            self.arena.max_rows = self.keys.len() - count;
        }
    }

    /// Returns the place of an array's first row in its sink's order. The caller has seen to room for the keys.
    pub fn sort(&mut self, sink: &Sink, array: &Array) -> Place {
        let at = self.keys_used;
        let end = at + sink.sort(self.arena.words, array.cursor(), &mut self.keys[at..][..array.rows()], self.row);
        self.use_keys(end);
        if sink.tally.is_some() { Place::Tallied { at, end, rank: 0 } } else { Place::Sorted { at, end } }
    }
}
