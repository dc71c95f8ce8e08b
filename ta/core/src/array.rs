//! An array is a chain of blocks in the arena. It grows by adding a block, so a row never moves.
//!
//! A row is whole words, and the low 16 bits of its first word count them. A grouped array also
//! has a hash index of its rows. The index is only a cache: it is dropped and rebuilt at will.

use crate::arena::{Arena, GRANULE_WORDS};
use crate::kernel;
use crate::limits::BATCH_ROWS;
use bytemuck::{cast_slice, cast_slice_mut};
use core::ops::Range;

// The words at the start of a block, as offsets in the arena.
const NEXT: usize = 0;
const END: usize = 1;
const LIMIT: usize = 2;
const BLOCK_HEADER: usize = 3;

/// Blocks double up to this size, which bounds the room that an array holds and does not use.
const BLOCK_WORDS: usize = 2048;

pub fn row_words(header: u64) -> usize {
    usize::from(header as u16)
}

/// Copies the row that `from` starts with to free memory.
#[inline(always)]
pub fn copy_row(from: &[u64], into: &mut [u64]) {
    copy_words(from, into, row_words(from[0]));
}

/// The same, given the row's size. For a short one, it is quickest to copy a few words too many.
#[inline(always)]
pub fn copy_words(from: &[u64], into: &mut [u64], size: usize) {
    match (from.first_chunk::<4>(), into.first_chunk_mut()) {
        (Some(from), Some(into)) if size <= from.len() => *into = *from,
        _ => into[..size].copy_from_slice(&from[..size]),
    }
}

/// An index is at most half full. While that costs little memory it is emptier, so that the first probe seldom misses.
fn slots_for(rows: u32) -> u32 {
    (2 * rows).max((4 * rows).min(1 << 15)).max(2 * GRANULE_WORDS as u32).next_power_of_two()
}

#[derive(Default)]
pub struct Array {
    first: u32,
    last: u32,
    rows: u32,
    /// Where the index is. It has `slots` 32-bit offsets of rows.
    index: u32,
    slots: u32,
}

/// A place in an array, before a row or at the end.
#[derive(Clone, Copy)]
pub struct Cursor {
    block: usize,
    at: usize,
}

impl Cursor {
    /// Returns the rows from here to the end of their block. There are none only at the end of the array.
    #[inline(always)]
    pub fn run(&mut self, words: &[u64]) -> Range<usize> {
        while self.block != 0 && self.at == words[self.block + END] as usize {
            self.block = words[self.block + NEXT] as usize;
            self.at = self.block + BLOCK_HEADER;
        }
        if self.block == 0 { 0..0 } else { self.at..words[self.block + END] as usize }
    }

    /// Moves so many words into the rows that `run` gives.
    #[inline(always)]
    pub fn skip(&mut self, words: &[u64], size: usize) {
        self.at = self.run(words).start + size;
    }

    /// Returns the offset of the row here, and moves past it.
    #[inline(always)]
    pub fn next(&mut self, words: &[u64]) -> Option<usize> {
        let row = self.run(words).next()?;
        self.at += row_words(words[row]);
        Some(row)
    }
}

/// The end of an array at some moment.
pub struct Mark {
    last: u32,
    end: u64,
    rows: u32,
}

/// How a grouped array's rows divide: a key, and then `fold_words` of running aggregates.
#[derive(Clone, Copy, Default)]
pub struct Grouping {
    pub fold_words: usize,
    /// The bits of the header that tell groups from the array's other rows, if it has any.
    pub badge: u64,
    /// Drawn by each lane, so that no input can be made to collide.
    pub seed: u64,
}

/// 2^64 over the golden ratio.
pub const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// A key's first probe goes by a Fibonacci hash, which gives neighbouring numbers slots of their own.
/// The later ones follow a seeded hash, so keys that defeat the first cost only that probe.
impl Grouping {
    #[inline(always)]
    fn first(key: &[u64], slots: usize) -> usize {
        let hash = key.iter().fold(0, |state: u64, word| state.wrapping_add(*word).wrapping_mul(GOLDEN));
        (hash >> (64 - slots.trailing_zeros())) as usize
    }

    #[inline(always)]
    fn second(self, key: &[u64], slots: usize) -> usize {
        let mix = |state: u64, word: &u64| {
            let product = u128::from(state ^ word) * u128::from(GOLDEN);
            (product >> 64) as u64 ^ product as u64
        };
        key.iter().fold(self.seed, mix) as usize & (slots - 1)
    }
}

impl Array {
    pub fn cursor(&self) -> Cursor {
        Cursor { block: self.first as usize, at: self.first as usize + BLOCK_HEADER }
    }

    pub fn rows(&self) -> usize {
        self.rows as usize
    }

    /// Whether an empty array could take a row of this size, and index it.
    pub fn fits(arena: &mut Arena, row_size: usize) -> bool {
        let mut trial = Self::default();
        let fits = trial.index(arena, Grouping::default()).and_then(|()| trial.add_block(arena, row_size));
        trial.release(arena);
        fits.is_some()
    }

    /// Adds the row that `from` starts with.
    #[inline(always)]
    pub fn push(&mut self, arena: &mut Arena, from: &[u64]) -> Option<()> {
        let free = self.extend(arena, row_words(from[0]))?;
        copy_row(from, &mut arena.words[free]);
        Some(())
    }

    /// Adds rows of one size, until memory runs out. Returns how many it added.
    pub fn push_all(&mut self, arena: &mut Arena, rows: &[u64], size: usize) -> usize {
        let mut added = 0;
        while added < rows.len()
            && let Some(free) = self.extend(arena, size)
        {
            let more = (free.len().min(rows.len() - added) / size - 1).min(arena.max_rows - self.rows());
            arena.words[free][..size + more * size].copy_from_slice(&rows[added..][..size + more * size]);
            arena.words[self.last as usize + END] += (more * size) as u64;
            (self.rows, added) = (self.rows + more as u32, added + size + more * size);
        }
        added / size
    }

    /// Makes room for a row. Returns the range from its start to the end of its block.
    #[inline(always)]
    fn extend(&mut self, arena: &mut Arena, size: usize) -> Option<Range<usize>> {
        let block = self.last as usize;
        if self.rows() >= arena.max_rows {
            return None;
        }
        if block == 0 || arena.words[block + END] + size as u64 > arena.words[block + LIMIT] {
            self.add_block(arena, size)?;
        }
        let header = &mut arena.words[self.last as usize..][..BLOCK_HEADER];
        let free = header[END] as usize..header[LIMIT] as usize;
        header[END] += size as u64;
        self.rows += 1;
        Some(free)
    }

    #[cold]
    fn add_block(&mut self, arena: &mut Arena, row_size: usize) -> Option<()> {
        let last = self.last as usize;
        let grown = if last == 0 { GRANULE_WORDS } else { 2 * (arena.words[last + LIMIT] as usize - last) };
        let size = grown.min(BLOCK_WORDS).max((BLOCK_HEADER + row_size).next_power_of_two());
        let block = arena.take(size)?;
        let header = [0, (block + BLOCK_HEADER) as u64, (block + size) as u64];
        arena.words[block..][..BLOCK_HEADER].copy_from_slice(&header);
        match last {
            0 => self.first = block as u32,
            _ => arena.words[last + NEXT] = block as u64,
        }
        self.last = block as u32;
        Some(())
    }

    /// Returns the offset of the row with this key, and adds one, with its folds zero, if there is none.
    #[inline(always)]
    pub fn group(&mut self, arena: &mut Arena, grouping: Grouping, key: &[u64]) -> Option<usize> {
        self.index(arena, grouping)?;
        let slot = match self.probe(arena.words, grouping, key) {
            Ok(row) => return Some(row),
            Err(slot) => slot,
        };
        let row = self.extend(arena, row_words(key[0]))?.start;
        let (head, folds) = arena.words[row..][..row_words(key[0])].split_at_mut(key.len());
        head.copy_from_slice(key);
        folds.fill(0);
        cast_slice_mut(arena.words)[slot] = row as u32;
        if self.slots < slots_for(self.rows) {
            self.drop_index(arena);
        }
        Some(row)
    }

    /// Makes sure of the index. After that, finding a row that is there takes no memory.
    #[inline(always)]
    pub fn index(&mut self, arena: &mut Arena, grouping: Grouping) -> Option<()> {
        if self.slots == 0 { self.build_index(arena, grouping) } else { Some(()) }
    }

    /// Does `group` for each key of a batch, until memory runs out, and notes where its folds start. Returns how many it did.
    ///
    /// Two probes find nearly all. Their loops are apart and have no branches, so that many cache misses overlap.
    #[inline(always)]
    pub fn group_all<K: AsRef<[u64]>>(
        &mut self,
        arena: &mut Arena,
        grouping: Grouping,
        key: impl Fn(usize) -> K,
        places: &mut [u32],
    ) -> usize {
        if self.index(arena, grouping).is_none() {
            return 0;
        }
        let words = &*arena.words;
        let slots = &cast_slice::<u64, u32>(words)[2 * self.index as usize..][..self.slots as usize];
        let fetch = |slot: usize| {
            let row = slots[slot];
            kernel::prefetch(words, row as usize);
            row
        };
        let misses = |at: usize, place: &mut u32| {
            let (key, row) = (key(at), *place as usize);
            let Some(found) = words.get(row..row + key.as_ref().len()) else { return 1 };
            *place += found.len() as u32;
            u8::from(key.as_ref().iter().zip(found).fold(u64::from(row == 0), |any, (a, b)| any | a ^ b) != 0)
        };
        let (mut missed, mut list) = ([0; BATCH_ROWS], [0; BATCH_ROWS]);
        places
            .iter_mut()
            .enumerate()
            .for_each(|(at, place)| *place = fetch(Grouping::first(key(at).as_ref(), slots.len())));
        places.iter_mut().zip(&mut missed).enumerate().for_each(|(at, (place, missed))| *missed = misses(at, place));
        let count = kernel::select(&missed[..places.len()], &mut list);
        let again = list[..count].iter().map(|&at| usize::from(at));
        again.clone().for_each(|at| places[at] = fetch(grouping.second(key(at).as_ref(), slots.len())));
        again.for_each(|at| missed[at] = misses(at, &mut places[at]));
        let count = if count == 0 { 0 } else { kernel::select(&missed[..places.len()], &mut list) };
        for at in list[..count].iter().map(|&at| usize::from(at)) {
            let Some(group) = self.group(arena, grouping, key(at).as_ref()) else { return at };
            places[at] = (group + key(at).as_ref().len()) as u32;
        }
        places.len()
    }

    /// Finds the row with this key, or else the free slot where it belongs.
    #[inline(always)]
    fn probe(&self, words: &[u64], grouping: Grouping, key: &[u64]) -> Result<usize, usize> {
        let (start, slots) = (2 * self.index as usize, self.slots as usize);
        let (mut slot, mut first) = (Grouping::first(key, slots), true);
        loop {
            match cast_slice::<u64, u32>(words)[start + slot] as usize {
                0 => return Err(start + slot),
                // The first word holds the length, so a shorter row differs before it runs out.
                row if key.iter().zip(&words[row..]).all(|(a, b)| a == b) => return Ok(row),
                _ if core::mem::take(&mut first) => slot = grouping.second(key, slots),
                _ => slot = (slot + 1) & (slots - 1),
            }
        }
    }

    #[cold]
    fn build_index(&mut self, arena: &mut Arena, grouping: Grouping) -> Option<()> {
        let size = slots_for(self.rows) as usize / 2;
        let index = arena.take(size)?;
        arena.words[index..][..size].fill(0);
        (self.index, self.slots) = (index as u32, 2 * size as u32);
        let mut cursor = self.cursor();
        while let Some(row) = cursor.next(arena.words) {
            if arena.words[row] & grouping.badge != grouping.badge {
                continue;
            }
            let key = &arena.words[row..cursor.at - grouping.fold_words];
            if let Err(slot) = self.probe(arena.words, grouping, key) {
                cast_slice_mut(arena.words)[slot] = row as u32;
            }
        }
        Some(())
    }

    fn drop_index(&mut self, arena: &mut Arena) {
        if self.slots != 0 {
            arena.give_back(self.index as usize, self.slots as usize / 2);
            self.slots = 0;
        }
    }

    pub fn mark(&self, words: &[u64]) -> Mark {
        Mark { last: self.last, end: words[self.last as usize + END], rows: self.rows }
    }

    /// Removes the rows that were added since the mark.
    #[cold]
    pub fn rewind(&mut self, arena: &mut Arena, mark: Mark) {
        self.drop_index(arena);
        let first = match mark.last as usize {
            0 => core::mem::take(&mut self.first),
            last => {
                arena.words[last + END] = mark.end;
                core::mem::take(&mut arena.words[last + NEXT]) as u32
            }
        };
        Self { first, ..Self::default() }.release(arena);
        (self.last, self.rows) = (mark.last, mark.rows);
    }

    /// Frees the index, and the blocks before a cursor's. After this the array can only be read on, and released.
    pub fn shed(&mut self, arena: &mut Arena, cursor: Cursor) {
        self.drop_index(arena);
        while self.first != 0 && self.first as usize != cursor.block {
            let block = self.first as usize;
            arena.give_back(block, arena.words[block + LIMIT] as usize - block);
            self.first = arena.words[block + NEXT] as u32;
        }
    }

    pub fn release(mut self, arena: &mut Arena) {
        self.shed(arena, Cursor { block: 0, at: 0 });
    }
}

#[cfg(test)]
mod tests;
