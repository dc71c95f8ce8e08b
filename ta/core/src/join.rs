//! Fills batches for a stage to evaluate: with the rows of one merger, or with the pairs of a join.
//!
//! A join merges two sides that are ordered by their keys. It gathers a *block* of left rows with one
//! key, and passes the right rows with that key by it. If the key has more left rows than a block
//! holds, it rewinds the right side for the next block, so no key is too large.
//! Where it can, it leaves whole ranges of keys to `band`.

use crate::array::{copy_row, row_words};
use crate::band;
use crate::limits::{BATCH_ROWS, ROW_WORDS};
use crate::merger::Merger;
use crate::sink::Sink;
use crate::store::Store;
use crate::tape::Flow;
use core::cmp::Ordering;
use core::ops::Range;

/// Between bands, the merge takes a few rows, to get past the end of a chunk. It takes more while bands do not pay.
const MIN_DELAY: usize = 2;
const MAX_DELAY: usize = 1024;

/// Rows that were copied into `room` of the lane's text, by their offsets there.
pub struct Batch<'a> {
    pub text: &'a mut [u64],
    pub room: Range<usize>,
    pub capacity: usize,
    pub count: usize,
    pub lefts: [u32; BATCH_ROWS],
    pub rights: [u32; BATCH_ROWS],
    pub ranks: [u64; BATCH_ROWS],
}

impl Batch<'_> {
    /// Copies a row of the arena to the start of `free`, if it fits, and shortens that.
    #[inline(always)]
    fn copy(&mut self, store: &Store, row: usize, free: &mut Range<usize>) -> Option<usize> {
        let (at, size) = (free.start, row_words(store.arena.words[row]));
        copy_row(&store.arena.words[row..], self.text.get_mut(free.clone()).filter(|free| free.len() >= size)?);
        free.start += size;
        Some(at)
    }

    /// Adds rows until it is full. Returns whether the merger has no more.
    pub fn fill(&mut self, store: &mut Store, rows: &mut Merger, sink: &Sink) -> Flow<bool> {
        let mut free = self.room.clone();
        while self.count < self.capacity {
            let Some(row) = rows.peek(store, sink)? else { return Ok(true) };
            let size = row_words(store.arena.words[row]);
            if size > free.len() {
                break;
            }
            for _ in 0..rows.pour(store, sink, row, &mut self.text[free.clone()], self.capacity - self.count) {
                (self.lefts[self.count], self.count) = (free.start as u32, self.count + 1);
                free.start += size;
            }
        }
        Ok(false)
    }
}

enum Phase {
    /// Looking for a key that both sides have.
    Seek,
    /// Adding left rows to the block, while the right side waits at the key's first row.
    Gather,
    /// Pairing the right row with the block's, from the one at this offset and index.
    Pair { at: usize, index: u64, more: bool },
}

pub struct Join {
    right: Merger,
    keys: usize,
    phase: Phase,
    /// Where the block is in the lane's text, and how many left rows with its key came before it.
    block: Range<usize>,
    rank: u64,
    rows: u64,
    /// How many more rows to seek through before it tries a band, and how many that was at first.
    delay: usize,
    setback: usize,
}

impl Join {
    pub fn new(right: Merger, keys: usize) -> Self {
        Self { right, keys, phase: Phase::Seek, block: 0..0, rank: 0, rows: 0, delay: 0, setback: MIN_DELAY }
    }

    /// Adds pairs to an empty batch until it is full. Returns whether there are no more.
    pub fn fill(&mut self, batch: &mut Batch, store: &mut Store, left: &mut Merger, sinks: [&Sink; 2]) -> Flow<bool> {
        // Left rows get all but the last of the room. Of the batch before, only the block is still needed.
        let (start, divide) = (batch.room.start, batch.room.end - ROW_WORDS);
        if self.block.start != start {
            batch.text.copy_within(self.block.clone(), start);
            self.block = start..start + self.block.len();
        }
        let (mut lefts, mut rights) = (self.block.end..divide, divide..batch.room.end);
        let keys = self.keys;
        let compare = |left: &[u64], right: &[u64]| sinks[0].compare(left, sinks[1], right, keys);
        let banded = keys == 1 && band::suits([left, &self.right], sinks);
        loop {
            let right = self.right.peek(store, sinks[1])?;
            if let Phase::Pair { at, index, more } = &mut self.phase {
                let block = &batch.text[self.block.clone()];
                if let Some(right) = right.filter(|&right| compare(block, &store.arena.words[right..]).is_eq()) {
                    let Some(right) = batch.copy(store, right, &mut rights) else { return Ok(false) };
                    while *index < self.rows {
                        let (pair, row) = (batch.count, self.block.start + *at);
                        if pair == batch.capacity {
                            return Ok(false);
                        }
                        (batch.lefts[pair], batch.rights[pair]) = (row as u32, right as u32);
                        (batch.ranks[pair], batch.count) = (self.rank + *index, pair + 1);
                        (*at, *index) = (*at + row_words(batch.text[row]), *index + 1);
                    }
                    // Groups have one row for each key, which stays for the next block.
                    if !sinks[1].grouped {
                        (*at, *index) = (0, 0);
                        self.right.take(store);
                        continue;
                    }
                } else if *more {
                    self.right.rewind(store);
                }
                (self.rank, self.phase) = if *more { (self.rank + self.rows, Phase::Gather) } else { (0, Phase::Seek) };
                (self.block, self.rows) = (lefts.start..lefts.start, 0);
                continue;
            }

            let row = left.peek(store, sinks[0])?;
            if banded && matches!(self.phase, Phase::Seek) && row.is_some() && right.is_some() {
                if self.delay == 0 {
                    if batch.count == 0 {
                        let paid = band::pair(batch, store, [left.lend(), self.right.lend()], sinks);
                        self.delay = if paid { MIN_DELAY } else { MAX_DELAY.min(2 * self.setback) };
                        self.setback = self.delay;
                    }
                    return Ok(false);
                }
                self.delay -= 1;
            }
            let words = &store.arena.words;
            match (row.zip(right).map(|(row, right)| (compare(&words[row..], &words[right..]), row)), &self.phase) {
                (Some((Ordering::Equal, row)), _) => match batch.copy(store, row, &mut lefts) {
                    Some(_) => {
                        (self.block.end, self.rows, self.phase) = (lefts.start, self.rows + 1, Phase::Gather);
                        left.take(store);
                    }
                    None if self.block.start > start => return Ok(false),
                    None => {
                        self.right.mark(store);
                        self.phase = Phase::Pair { at: 0, index: 0, more: true };
                    }
                },
                (_, Phase::Gather) => self.phase = Phase::Pair { at: 0, index: 0, more: false },
                (Some((Ordering::Less, _)), _) => left.take(store),
                (Some(_), _) => self.right.take(store),
                // The longer side is read to its end, as only its last chunk may say that a value overflowed.
                (None, _) if row.is_some() => left.take(store),
                (None, _) if right.is_some() => self.right.take(store),
                (None, _) => return Ok(true),
            }
        }
    }
}
