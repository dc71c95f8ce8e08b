//! An array is a chain of blocks in the arena. It grows by adding a block, so a row never moves.
//!
//! A row is whole words, and the low 16 bits of its first word count them. A grouped array also
//! has a hash index of its rows. The index is only a cache: it is dropped and rebuilt at will.

use crate::arena::{Arena, GRANULE_WORDS};
use bytemuck::{cast_slice, cast_slice_mut};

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
    /// Returns the offset of the row here, and moves past it.
    pub fn next(&mut self, words: &[u64]) -> Option<usize> {
        while self.block != 0 && self.at == words[self.block + END] as usize {
            self.block = words[self.block + NEXT] as usize;
            self.at = self.block + BLOCK_HEADER;
        }
        let row = (self.block != 0).then_some(self.at)?;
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
#[derive(Clone, Copy)]
pub struct Grouping {
    pub fold_words: usize,
    /// Drawn by each lane, so that no input can be made to collide.
    pub seed: u64,
}

impl Grouping {
    #[inline(always)]
    fn hash(self, key: &[u64]) -> usize {
        let mix = |state: u64, word: &u64| {
            let product = u128::from(state ^ word) * 0x9e37_79b9_7f4a_7c15;
            (product >> 64) as u64 ^ product as u64
        };
        key.iter().fold(self.seed, mix) as usize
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
        let fits =
            trial.index(arena, Grouping { fold_words: 0, seed: 0 }).and_then(|()| trial.add_block(arena, row_size));
        trial.release(arena);
        fits.is_some()
    }

    /// Adds a row that starts with `start` and is zero after it. Returns its offset.
    #[inline(always)]
    pub fn push(&mut self, arena: &mut Arena, start: &[u64]) -> Option<usize> {
        let size = row_words(start[0]);
        let block = self.last as usize;
        if self.rows() >= arena.max_rows {
            return None;
        }
        if block == 0 || arena.words[block + END] + size as u64 > arena.words[block + LIMIT] {
            self.add_block(arena, size)?;
        }
        let end = &mut arena.words[self.last as usize + END];
        let row = *end as usize;
        *end += size as u64;
        let (head, tail) = arena.words[row..row + size].split_at_mut(start.len());
        head.copy_from_slice(start);
        tail.fill(0);
        self.rows += 1;
        Some(row)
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

    /// Returns the offset of the row with this key, and adds one if there is none.
    #[inline(always)]
    pub fn group(&mut self, arena: &mut Arena, grouping: Grouping, key: &[u64]) -> Option<usize> {
        self.index(arena, grouping)?;
        let slot = match self.probe(arena.words, grouping, key) {
            Ok(row) => return Some(row),
            Err(slot) => slot,
        };
        let row = self.push(arena, key)?;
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

    /// Does `group` for many keys of one word, which all have this header, until memory runs out.
    /// Returns how many it did. The loops are apart and short, so that many cache misses overlap.
    pub fn group_all(
        &mut self,
        arena: &mut Arena,
        grouping: Grouping,
        header: u64,
        keys: &[u64],
        rows: &mut [u32],
    ) -> usize {
        if self.index(arena, grouping).is_none() {
            return 0;
        }
        let slots: &[u32] = cast_slice(arena.words);
        rows.iter_mut().zip(keys).for_each(|(row, &key)| *row = slots[self.slot(grouping.hash(&[header, key]))]);
        let words = &*arena.words;
        for (row, &key) in rows.iter_mut().zip(keys) {
            let found = &words[*row as usize..*row as usize + 2];
            *row = core::hint::select_unpredictable((found[0] ^ header) | (found[1] ^ key) == 0, *row, 0);
        }
        for (done, (row, &key)) in rows.iter_mut().zip(keys).enumerate().filter(|(_, (row, _))| **row == 0) {
            let Some(group) = self.group(arena, grouping, &[header, key]) else { return done };
            *row = group as u32;
        }
        keys.len()
    }

    #[inline(always)]
    fn slot(&self, hash: usize) -> usize {
        2 * self.index as usize + (hash & (self.slots as usize - 1))
    }

    /// Finds the row with this key, or else the free slot where it belongs.
    #[inline(always)]
    fn probe(&self, words: &[u64], grouping: Grouping, key: &[u64]) -> Result<usize, usize> {
        let mut hash = grouping.hash(key);
        loop {
            let slot = self.slot(hash);
            match cast_slice::<u64, u32>(words)[slot] as usize {
                0 => return Err(slot),
                // The first word holds the length, so a shorter row differs before it runs out.
                row if key.iter().zip(&words[row..]).all(|(a, b)| a == b) => return Ok(row),
                _ => hash = hash.wrapping_add(1),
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
    pub fn rewind(&mut self, arena: &mut Arena, mark: Mark) {
        self.drop_index(arena);
        let mut block = match mark.last as usize {
            0 => core::mem::take(&mut self.first) as usize,
            last => {
                arena.words[last + END] = mark.end;
                core::mem::take(&mut arena.words[last + NEXT]) as usize
            }
        };
        while block != 0 {
            arena.give_back(block, arena.words[block + LIMIT] as usize - block);
            block = arena.words[block + NEXT] as usize;
        }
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
        self.rewind(arena, Mark { last: 0, end: 0, rows: 0 });
    }
}

#[cfg(test)]
mod tests;
