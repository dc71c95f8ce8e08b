//! A tape reads one array's rows: as they are stored, in their sink's order, or from sealed chunks.

use crate::arena::Arena;
use crate::array::{Array, Cursor, row_words};
use crate::kernel;
use crate::keys::Id;
use crate::order::row_of;
use crate::sink::Sink;

/// Sorted rows lie all over the arena, so each is fetched this many rows before it is read.
const FETCH_ROWS: usize = 32;

/// Returns the offset of the row that one of the keys names.
#[inline(always)]
fn sorted_row(words: &[u64], keys: &[u64], index: usize) -> Option<usize> {
    if let Some(&later) = keys.get(index + FETCH_ROWS) {
        kernel::prefetch(words, row_of(words, later));
        kernel::prefetch(words, row_of(words, later) + 3);
    }
    keys.get(index).map(|&key| row_of(words, key))
}

/// Names a sealed array by the lane that exported it, and its number there.
pub type Origin = (Id, u64);

/// The chunk that a scan must be given before it can go on. Whatever returns this can simply be called again.
#[derive(Clone, Copy, PartialEq)]
pub struct Wants {
    pub tape: usize,
    pub chunk: u32,
}

pub type Flow<T> = Result<T, Wants>;

#[derive(Clone, Copy)]
pub enum Place {
    Stored(Cursor),
    /// A range of the store's keys.
    Sorted {
        at: usize,
        end: usize,
    },
    /// The same, where some may be tallies, and a place among the rows that the first stands for.
    Tallied {
        at: usize,
        end: usize,
        rank: u32,
    },
    /// An offset in a chunk.
    Sealed {
        chunk: u32,
        at: usize,
    },
}

/// A run of the arena, or none if its size is 0.
#[derive(Clone, Copy, Default)]
pub struct Room {
    pub start: u32,
    pub size: u32,
}

/// The one chunk of a sealed array that is in the lane.
#[derive(Default)]
pub struct Loaded {
    pub origin: Origin,
    pub room: Room,
    pub index: u32,
    pub words: u32,
    pub last: bool,
}

/// A tape in a match of the merger's tournament, with the lead of its next row.
#[derive(Clone, Copy, Default)]
pub struct Side {
    pub lead: u64,
    pub tape: usize,
}

/// A tape's next rows, if they have one size: those that some keys name, or else some that follow one another.
pub struct Ahead<'a> {
    keys: &'a [u64],
    start: usize,
    size: usize,
    pub count: usize,
}

impl Ahead<'_> {
    #[inline(always)]
    pub fn row(&self, words: &[u64], index: usize) -> usize {
        sorted_row(words, self.keys, index).unwrap_or(self.start + index * self.size)
    }
}

pub struct Tape {
    /// The place of the next row, and one to go back to.
    pub place: Place,
    pub mark: Place,
    pub loaded: Loaded,
    /// The slot of a resident array, and the array itself once the scan has taken it as spent.
    pub slot: u16,
    pub spent: bool,
    pub owned: Array,
    /// The offset of the next row or 0, and the two sides of one match. They are the merger's.
    pub row: u32,
    pub sides: [Side; 2],
}

impl Tape {
    pub fn new(place: Place) -> Self {
        let (loaded, owned, sides) = Default::default();
        Self { place, mark: place, loaded, slot: 0, spent: false, owned, row: 0, sides }
    }

    pub fn is_sealed(&self) -> bool {
        matches!(self.place, Place::Sealed { .. })
    }

    /// Returns the offset of the next row, or 0 at the end, or else the chunk that it lies in.
    /// With `sheds`, the blocks of a spent array that lie before it are freed.
    #[inline(always)]
    pub fn find(&mut self, arena: &mut Arena, keys: &[u64], sink: &Sink, sheds: bool) -> Result<usize, u32> {
        let loaded = &self.loaded;
        match self.place {
            Place::Stored(mut cursor) => {
                if sheds {
                    self.owned.shed(arena, cursor);
                }
                Ok(cursor.next(arena.words).unwrap_or(0))
            }
            Place::Sorted { at, end } => Ok(sorted_row(arena.words, &keys[..end], at).unwrap_or(0)),
            Place::Tallied { mut at, end, mut rank } => {
                while let Some((stored, tally)) = sorted_row(arena.words, &keys[..end], at).zip(sink.tally) {
                    if let Some(row) = tally.row(sink, arena.words, stored, rank as usize) {
                        self.place = Place::Tallied { at, end, rank };
                        return Ok(row);
                    }
                    (at, rank) = (at + 1, 0);
                }
                Ok(0)
            }
            Place::Sealed { chunk, .. } if chunk != loaded.index => Err(chunk),
            Place::Sealed { at, .. } if at < loaded.words as usize => Ok(loaded.room.start as usize + at),
            Place::Sealed { .. } if loaded.last => Ok(0),
            Place::Sealed { chunk, .. } => {
                self.place = Place::Sealed { chunk: chunk + 1, at: 0 };
                Err(chunk + 1)
            }
        }
    }

    /// The row that `find` gave, and those after it that are in the lane. All must have this size.
    pub fn ahead<'a>(&self, words: &[u64], keys: &'a [u64], size: usize) -> Ahead<'a> {
        let (keys, count) = match self.place {
            Place::Stored(mut cursor) => (&[][..], cursor.run(words).len() / size),
            Place::Sorted { at, end } => (&keys[at..end], end - at),
            Place::Tallied { .. } => (&[][..], usize::from(self.row != 0)),
            Place::Sealed { at, .. } => (&[][..], (self.loaded.words as usize - at) / size),
        };
        Ahead { keys, start: self.row as usize, size, count }
    }

    /// Moves past some rows from the one that `find` gave, which have its size. They stay where they are until the next `find`.
    #[inline(always)]
    pub fn step(&mut self, words: &[u64], rows: usize) {
        let size = || rows * row_words(words[self.row as usize]);
        match &mut self.place {
            Place::Stored(cursor) => cursor.skip(words, size()),
            Place::Sorted { at, .. } => *at += rows,
            Place::Tallied { rank, .. } => *rank += rows as u32,
            Place::Sealed { at, .. } => *at += size(),
        }
    }
}
