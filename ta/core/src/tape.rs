//! A tape reads one array's rows: as they are stored, in their sink's order, or from sealed chunks.

use crate::arena::Arena;
use crate::array::{Array, Cursor, row_words};
use crate::keys::Id;
use crate::order::row_of;
use core::hint::black_box;

/// Sorted rows lie all over the arena. Touching this many at once lets their cache misses overlap.
const WARM_ROWS: usize = 64;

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

pub struct Tape {
    /// The place of the next row, and one to go back to.
    pub place: Place,
    pub mark: Place,
    pub loaded: Loaded,
    /// The slot of a resident array, and the array itself once the scan has taken it as spent.
    pub slot: u16,
    pub spent: bool,
    pub owned: Array,
    /// The offset of the next row or 0, and its first digit. They and `winner` are the merger's.
    pub row: u32,
    pub digit: u64,
    pub winner: u16,
}

impl Tape {
    pub fn new(place: Place) -> Self {
        let (loaded, owned) = Default::default();
        Self { place, mark: place, loaded, slot: 0, spent: false, owned, row: 0, digit: u64::MAX, winner: 0 }
    }

    pub fn is_sealed(&self) -> bool {
        matches!(self.place, Place::Sealed { .. })
    }

    /// Returns the offset of the next row, or 0 at the end, or else the chunk that it lies in.
    /// With `sheds`, the blocks of a spent array that lie before it are freed.
    #[inline(always)]
    pub fn find(&mut self, arena: &mut Arena, keys: &[u64], sheds: bool) -> Result<usize, u32> {
        let loaded = &self.loaded;
        match self.place {
            Place::Stored(mut cursor) => {
                if sheds {
                    self.owned.shed(arena, cursor);
                }
                Ok(cursor.next(arena.words).unwrap_or(0))
            }
            Place::Sorted { at, end } => {
                let mut rows = keys[at..end].iter().map(|&key| row_of(arena.words, key));
                if at % WARM_ROWS == 0 {
                    black_box(rows.clone().take(WARM_ROWS).fold(0, |any, row| any | arena.words[row]));
                }
                Ok(rows.next().unwrap_or(0))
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

    /// Moves past the row that `find` gave, which stays where it is until the next `find`.
    #[inline(always)]
    pub fn step(&mut self, words: &[u64]) {
        match &mut self.place {
            Place::Stored(cursor) => drop(cursor.next(words)),
            Place::Sorted { at, .. } => *at += 1,
            Place::Sealed { at, .. } => *at += row_words(words[self.row as usize]),
        }
    }
}
