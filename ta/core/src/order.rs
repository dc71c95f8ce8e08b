//! The order of a sink's rows: by its first columns, with nulls last and strings by their bytes.
//!
//! Rows never move. A sort packs as much of their columns as fits above each row's offset, sorts those
//! words with vector instructions, and does the same again within each run that is still tied.

use crate::array::Cursor;
use crate::codec::{Reader, well_formed};
use crate::plan::Type;
use crate::sink::{Cell, Sink, header_words, is_null, string};
use crate::{Result, kernel};
use core::cmp::Ordering;
use core::ops::Range;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Order {
    pub columns: usize,
    /// A bit for each column.
    descending: [u64; 2],
    /// Unless it is 0, only so many are kept of the rows that are equal in the first `per` columns.
    pub limit: u32,
    pub per: u16,
    /// If each row's second word is its first column, and an integer: the bits to flip for that column's digit.
    flip: Option<u64>,
}

impl Order {
    pub fn read(reader: &mut Reader, width: usize) -> Result<Self> {
        let (columns, mut descending) = (reader.count(width)?, [0; 2]);
        for column in 0..columns {
            descending[column / 64] |= u64::from(reader.flag()?) << (column % 64);
        }
        let (limit, per) = (reader.u32()?, reader.count(columns)? as u16);
        well_formed(limit == 0 || columns > 0)?;
        Ok(Self { columns, descending, limit, per, flip: None })
    }

    pub fn find_flip(&mut self, cells: &[Cell]) {
        let simple = self.columns > 0 && header_words(cells.len()) == 1 && cells[0].field.kind == Type::Int64;
        self.flip = simple.then(|| self.direct(0, 1 << 63));
    }

    /// Turns a column's digit the way that the column is ordered, or back.
    #[inline(always)]
    pub fn direct(&self, column: usize, digit: u64) -> u64 {
        if self.descends(column) { !digit } else { digit }
    }

    /// Two rows with the same lead, if it is less than this, are equal in so many columns.
    pub fn decisive(&self, columns: usize) -> u64 {
        if columns == 1 && self.flip.is_some() { u64::MAX } else { 0 }
    }

    fn descends(&self, column: usize) -> bool {
        self.descending[column / 64] >> (column % 64) & 1 == 1
    }

    pub fn ascends(&self, columns: usize) -> bool {
        columns <= self.columns && !(0..columns).any(|column| self.descends(column))
    }
}

/// A *digit* is a word that sorts as a part of a row does: a number, or this many bytes of a string
/// above a byte that counts them, and counts one more if the string goes on.
const DIGIT_BYTES: usize = 7;

/// Names a digit by its column, and by how many bytes of a string come before it.
type Position = (usize, usize);

/// The kernel wants this bit set in each key, and none above it.
const KEY_BITS: u32 = 61;
/// Shorter runs, and those that are still tied after so many rounds, are sorted by comparing rows.
const SHORT_RUN: usize = 16;
const ROUNDS: usize = 8;

pub fn number(kind: Type, value: u64) -> u64 {
    let negative = if kind == Type::Float64 { (value as i64 >> 63) as u64 } else { 0 };
    value ^ (negative | 1 << 63)
}

/// Undoes `number`.
pub fn value_of(kind: Type, digit: u64) -> u64 {
    if kind == Type::Float64 && digit >> 63 == 0 { !digit } else { digit ^ 1 << 63 }
}

/// The digit that a string starts with.
#[inline(always)]
pub fn prefix(bytes: &[u8]) -> u64 {
    let mut digit = [bytes.len().min(DIGIT_BYTES + 1) as u8; 8];
    (0..DIGIT_BYTES).for_each(|at| digit[at] = bytes.get(at).copied().unwrap_or(0));
    u64::from_be_bytes(digit)
}

/// Takes the offset of a row out of its key.
pub fn row_of(words: &[u64], key: u64) -> usize {
    (key & u64::MAX >> (words.len() as u64).leading_zeros()) as usize
}

impl Sink {
    /// A row's *lead* is its first digit, or the greatest word if that is null.
    #[inline(always)]
    pub fn lead(&self, row: &[u64]) -> u64 {
        match self.order.flip {
            Some(flip) => row[1] ^ flip | u64::from(is_null(row, 0)).wrapping_neg(),
            None => self.any_lead(row),
        }
    }

    #[inline(never)]
    fn any_lead(&self, row: &[u64]) -> u64 {
        self.digit(row, (0, 0)).0.unwrap_or(u64::MAX)
    }

    /// Compares a row with one of a sink that has the same first columns.
    #[inline(always)]
    pub fn compare(&self, a: &[u64], other: &Sink, b: &[u64], columns: usize) -> Ordering {
        if columns > 0 && self.order.flip.is_some() {
            let (a, b) = (self.lead(a), other.lead(b));
            if a < self.order.decisive(columns) || a != b {
                return a.cmp(&b);
            }
        }
        self.compare_columns(a, other, b, columns)
    }

    #[inline(never)]
    pub fn compare_columns(&self, a: &[u64], other: &Sink, b: &[u64], columns: usize) -> Ordering {
        let (mut i, mut j) = (self.header_words(), other.header_words());
        for (column, cell) in self.columns[..columns].iter().enumerate() {
            let order = match cell.field.kind {
                Type::String => string(&a[i..]).cmp(string(&b[j..])),
                kind => number(kind, a[i]).cmp(&number(kind, b[j])),
            };
            let order = if self.order.descends(column) { order.reverse() } else { order };
            let order = is_null(a, column).cmp(&is_null(b, column)).then(order);
            if order.is_ne() {
                return order;
            }
            (i, j) = (i + cell.words(a[i]), j + cell.words(a[i]));
        }
        Ordering::Equal
    }

    /// Returns a row's digit unless it is null, and whether its column has a further one.
    #[inline(always)]
    pub fn digit(&self, row: &[u64], (column, skipped): Position) -> (Option<u64>, bool) {
        if let (Some(flip), 0) = (self.order.flip, column) {
            return ((!is_null(row, 0)).then_some(row[1] ^ flip), false);
        }
        let cell = &row[self.offset(row, column)..];
        let (digit, goes_on) = match self.columns[column].field.kind {
            Type::String => {
                let rest = string(cell).get(skipped..).unwrap_or_default();
                (prefix(rest), rest.len() > DIGIT_BYTES)
            }
            kind => (number(kind, cell[0]), false),
        };
        ((!is_null(row, column)).then_some(self.order.direct(column, digit)), goes_on)
    }

    /// Gives each row from the cursor on one of `keys`, so that `row_of` gives them in order. Returns how many it used.
    pub fn sort(&self, words: &[u64], mut cursor: Cursor, keys: &mut [u64], scratch: &mut [u64]) -> usize {
        let hidden = self.tally.map_or(0, |tally| tally.hidden(words, cursor));
        let (mut count, size) = (0, self.max_words);
        if self.fixed && self.tally.is_none() {
            while let run @ Range { end: 1.., .. } = cursor.run(words) {
                cursor.skip(words, run.len());
                count += keys[count..].iter_mut().zip(run.step_by(size)).map(|(key, row)| *key = row as u64).count();
            }
        }
        let rows = core::iter::from_fn(|| cursor.next(words)).filter(|&row| words[row] & hidden == 0);
        count += keys.iter_mut().zip(rows).map(|(key, row)| *key = row as u64).count();
        self.refine(words, &mut keys[..count], scratch, (0, 0), ROUNDS);
        count
    }

    /// Sorts rows that are equal before the digit at `next`.
    fn refine(&self, words: &[u64], keys: &mut [u64], scratch: &mut [u64], mut next: Position, rounds: usize) {
        let row = |key: u64| &words[row_of(words, key)..];
        if keys.len() <= SHORT_RUN || rounds == 0 {
            return keys.sort_unstable_by(|&a, &b| self.compare_columns(row(a), self, row(b), self.order.columns));
        }
        let offset_bits = usize::BITS - words.len().leading_zeros();
        let mut free = KEY_BITS - offset_bits;
        keys.iter_mut().for_each(|key| *key = 1 << KEY_BITS | row_of(words, *key) as u64);
        while next.0 < self.order.columns {
            let (mut least, mut greatest, mut nulls, mut goes_on) = (u64::MAX, 0, false, false);
            for (digit, more) in keys.iter().map(|&key| self.digit(row(key), next)) {
                (least, greatest) = (least.min(digit.unwrap_or(u64::MAX)), greatest.max(digit.unwrap_or(0)));
                (nulls, goes_on) = (nulls | digit.is_none(), goes_on | more);
            }
            // Only the distance from the least is packed, and a null lies just past the greatest.
            // If there is no such place, bits are dropped, and the two are told apart in the next round.
            let range = greatest.checked_sub(least).map_or(0, |range| range.saturating_add(nulls.into()));
            let bits = u64::BITS - range.leading_zeros();
            let dropped = bits.saturating_sub(free);
            free -= bits - dropped;
            for key in keys.iter_mut().take(if bits > dropped { usize::MAX } else { 0 }) {
                let distance = self.digit(row(*key), next).0.map_or(range, |digit| digit - least);
                *key |= distance >> dropped << (offset_bits + free);
            }
            if dropped > 0 {
                break;
            }
            next = if goes_on { (next.0, next.1 + DIGIT_BYTES) } else { (next.0 + 1, 0) };
        }
        kernel::sort(keys, scratch);
        if next.0 < self.order.columns {
            for tied in keys.chunk_by_mut(|a, b| (a ^ b) >> offset_bits == 0).filter(|run| run.len() > 1) {
                self.refine(words, tied, scratch, next, rounds - 1);
            }
        }
    }
}
