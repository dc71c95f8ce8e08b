//! The fixed memory that all arrays live in, handed out in runs whose size is a power of two.

/// The smallest run. It is small because a lane may hold a thousand panes of one row each.
pub const GRANULE_WORDS: usize = 64;

/// An arena uses a whole number of these: 64 granules, and the word that tracks them.
pub const SPAN_WORDS: usize = 64 * GRANULE_WORDS + 1;

pub struct Arena<'a> {
    pub words: &'a mut [u64],
    /// One bit for each granule, set when it is taken.
    taken: &'a mut [u64],
    /// The most rows that one array may have, so that there is always room to sort it.
    pub max_rows: usize,
    used_words: usize,
    pub peak_words: usize,
}

impl<'a> Arena<'a> {
    pub fn new(memory: &'a mut [u64]) -> Self {
        let (taken, words) = memory.split_at_mut(memory.len() / SPAN_WORDS);
        taken.fill(0);
        taken[0] = 1; // so that offset 0 can mean none
        Self { words, taken, max_rows: usize::MAX, used_words: 0, peak_words: 0 }
    }

    /// Returns the offset of `size` words, which hold whatever they last held.
    /// Small runs come from the bottom and large ones from the top, so that neither splinters the other.
    pub fn take(&mut self, size: usize) -> Option<usize> {
        let granules = size / GRANULE_WORDS;
        let first = if granules < 64 { self.find_small(granules)? } else { self.find_large(granules / 64)? };
        self.flip(first, granules);
        self.used_words += size;
        self.note_peak(0);
        Some(first * GRANULE_WORDS)
    }

    pub fn give_back(&mut self, offset: usize, size: usize) {
        self.flip(offset / GRANULE_WORDS, size / GRANULE_WORDS);
        self.used_words -= size;
    }

    pub fn free_words(&self) -> usize {
        (64 * self.taken.len() - 1) * GRANULE_WORDS - self.used_words
    }

    /// Counts what is taken, with some words that are in use elsewhere, towards the peak.
    pub fn note_peak(&mut self, elsewhere: usize) {
        self.peak_words = self.peak_words.max(self.used_words + elsewhere);
    }

    fn find_small(&self, granules: usize) -> Option<usize> {
        let run = (1 << granules) - 1;
        let mut open = self.taken.iter().enumerate().filter(|(_, bits)| **bits != u64::MAX);
        open.find_map(|(at, bits)| {
            (0..64).step_by(granules).find(|bit| bits >> bit & run == 0).map(|bit| 64 * at + bit)
        })
    }

    fn find_large(&self, words: usize) -> Option<usize> {
        self.taken.windows(words).rposition(|run| run.iter().all(|&bits| bits == 0)).map(|at| 64 * at)
    }

    fn flip(&mut self, first: usize, granules: usize) {
        let bits = (u64::MAX >> 64_usize.saturating_sub(granules)) << (first % 64);
        self.taken[first / 64..][..granules.div_ceil(64)].iter_mut().for_each(|word| *word ^= bits);
    }
}

#[cfg(test)]
mod tests;
