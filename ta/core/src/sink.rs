//! The end of a stage: it turns registers into rows of an array, and reads them back for the next.
//!
//! A row has a header (its length in 16 bits, then a null bit for each column), a word for each
//! column, and the state of each fold. A string's word is its length, and its bytes follow, padded
//! with zeros. A null is zero. So equal keys are equal words, whatever their types.

use crate::array::{Array, Cursor, Grouping, copy_row, row_words};
use crate::codec::{Reader, well_formed};
use crate::eval::{self, NULL, VALUE, VectorMut};
use crate::fold::Fold;
use crate::limits::{self, BATCH_ROWS};
use crate::order::Order;
use crate::place::Rows;
use crate::plan::{Field, Type};
use crate::store::Store;
use crate::tally::Tally;
use crate::{Refusal, Result};
use alloc::vec::Vec;

pub const LENGTH_BITS: usize = 16;

pub fn header_words(columns: usize) -> usize {
    (LENGTH_BITS + columns).div_ceil(64)
}

/// Whether all rows of these columns take the most words that they can.
pub fn is_fixed(columns: &[Cell]) -> bool {
    columns.iter().all(|cell| cell.field.kind != Type::String && cell.max_words() == 1)
}

/// A register, and the type that it is stored as. It is packed, as a plan can have thousands.
#[repr(C, packed)]
pub struct Cell {
    pub register: u16,
    pub field: Field,
}

impl Cell {
    pub fn read(reader: &mut Reader, registers: usize) -> Result<Self> {
        let cell = Self { register: reader.u16()?, field: Field::read(reader)? };
        well_formed(usize::from(cell.register) < registers)?;
        Ok(cell)
    }

    pub fn max_words(&self) -> usize {
        1 + usize::from(self.field.max_bytes).div_ceil(8)
    }

    /// How many words the cell takes in a row, given its first.
    #[inline(always)]
    pub fn words(&self, first: u64) -> usize {
        1 + if self.field.kind == Type::String { (first as usize).div_ceil(8) } else { 0 }
    }

    /// A compiled plan bounds every string by its inputs' bounds, so this cuts nothing from one.
    pub fn bytes<'a>(&self, rows: Rows<'a>, string: u64) -> &'a [u8] {
        let bytes = eval::bytes([rows.text, rows.registers.made], string);
        &bytes[..bytes.len().min(usize::from(self.field.max_bytes))]
    }

    /// Adding zero turns -0.0 into 0.0, which must be the same key.
    #[inline(always)]
    pub fn word(&self, value: u64) -> u64 {
        if self.field.kind == Type::Float64 { (f64::from_bits(value) + 0.0).to_bits() } else { value }
    }
}

pub struct Sink {
    pub grouped: bool,
    /// Whether all its rows have one size.
    pub fixed: bool,
    /// The size of its largest row.
    pub max_words: usize,
    pub columns: Vec<Cell>,
    pub order: Order,
    /// How its arrays' tallies are laid out, if they can have any. Sinks of one layout agree on it.
    pub tally: Option<Tally>,
    /// Whether frames fill it. Only then does it keep tallies: a run must be sure of room for its next row.
    from_source: bool,
    folds: Vec<Fold>,
    fold_words: usize,
}

impl Sink {
    pub fn read(reader: &mut Reader, registers: usize, version: u8, from_source: bool) -> Result<Self> {
        let grouped = reader.flag()?;
        let columns = reader.list(limits::COLUMNS, |cell| Cell::read(cell, registers))?;
        let folds = reader.list(limits::COLUMNS - columns.len(), |fold| Fold::read(fold, registers))?;
        let mut order = if version > 1 { Order::read(reader, columns.len())? } else { Order::default() };
        well_formed(if grouped { order.columns == 0 } else { folds.is_empty() })?;
        if grouped {
            order.columns = columns.len();
        }
        order.find_flip(&columns);
        let (fixed, fold_words) = (is_fixed(&columns), folds.iter().map(Fold::words).sum());
        let max_words = header_words(columns.len()) + columns.iter().map(Cell::max_words).sum::<usize>() + fold_words;
        well_formed(max_words <= limits::ROW_WORDS)?;
        let mut sink = Self { grouped, fixed, max_words, columns, order, tally: None, from_source, folds, fold_words };
        sink.tally = Tally::of(&sink);
        Ok(sink)
    }

    pub fn is_plain(&self) -> bool {
        !self.grouped && self.order.columns == 0
    }

    /// Whether either sink can read the other's rows as its own.
    pub fn has_layout_of(&self, other: &Self) -> bool {
        (self.grouped, self.order) == (other.grouped, other.order)
            && self.columns.iter().map(|cell| cell.field).eq(other.columns.iter().map(|cell| cell.field))
            && self.folds.iter().map(Fold::layout).eq(other.folds.iter().map(Fold::layout))
    }

    pub fn width(&self) -> usize {
        self.columns.len() + self.folds.len()
    }

    pub fn header_words(&self) -> usize {
        header_words(self.columns.len())
    }

    fn grouping(&self, store: &Store) -> Grouping {
        Grouping { fold_words: self.fold_words, badge: 0, seed: store.seed }
    }

    /// Adds these rows of the batch, in order, until memory runs out. Returns how many it added.
    pub fn add(&self, store: &mut Store, array: &mut Array, rows: Rows) -> usize {
        if let Some(tally) = self.tally.filter(|_| self.from_source) {
            return tally.add(self, store, array, rows);
        } else if !self.grouped {
            return rows.push(&self.columns, store, array);
        }
        let mut places = [0; BATCH_ROWS];
        let added = rows.group(&self.columns, self.grouping(store), store, array, &mut places[..rows.chosen.len()]);
        let (chosen, places) = (&rows.chosen[..added], &places[..added]);
        let (Some(&first), Some(&last)) = (chosen.first(), chosen.last()) else { return 0 };

        let span = usize::from(first)..usize::from(last) + 1;
        let mut offset = 0;
        for fold in &self.folds {
            let (input, words) = (rows.registers.get(fold.cell.register), &mut *store.arena.words);
            let (dense, values) = (span.len() == added && input.all_values(), &input.values[span.clone()]);
            if !(dense && fold.add_all(&mut words[offset..], places, self.columns.is_empty(), values)) {
                fold.add(words, places, offset, Rows { chosen, ..rows });
            }
            offset += fold.words();
        }
        added
    }

    /// Adds the rows at `from` to an array of the same stage: all of them, or none.
    pub fn merge(&self, store: &mut Store, into: &mut Array, from: Cursor) -> Result<()> {
        let grouping = self.grouping(store);
        let Store { arena, row: scratch, .. } = store;
        let mark = into.mark(arena.words);
        // The first pass takes all the memory that is needed, and can be undone. The second cannot fail.
        for folding in [false, true].into_iter().take(if self.folds.is_empty() { 1 } else { 2 }) {
            let mut cursor = from;
            while let Some(at) = cursor.next(arena.words) {
                copy_row(&arena.words[at..], scratch);
                let row = &scratch[..row_words(scratch[0])];
                let (key, theirs) = row.split_at(row.len() - self.fold_words);
                let place =
                    if self.grouped { into.group(arena, grouping, key) } else { into.push(arena, key).map(|()| 0) };
                let Some(ours) = place.map(|place| place + key.len()) else {
                    into.rewind(arena, mark);
                    return Err(Refusal::Full);
                };
                if folding {
                    self.merge_folds(&mut arena.words[ours..], theirs);
                }
            }
            if self.grouped && into.index(arena, grouping).is_none() {
                into.rewind(arena, mark);
                return Err(Refusal::Full);
            }
        }
        Ok(())
    }

    /// Adds the folds of one row to those of another with the same key.
    pub fn combine(&self, words: &mut [u64], into: usize, from: usize) {
        let size = row_words(words[from]);
        let folds = |row: usize| row + size - self.fold_words..row + size;
        if let Ok([ours, theirs]) = words.get_disjoint_mut([folds(into), folds(from)]) {
            self.merge_folds(ours, theirs);
        }
    }

    fn merge_folds(&self, ours: &mut [u64], theirs: &[u64]) {
        let mut at = 0;
        for fold in &self.folds {
            fold.merge(&mut ours[at..][..fold.words()], &theirs[at..][..fold.words()]);
            at += fold.words();
        }
    }

    /// Fills a register with an output column of the rows at these words of the lane's text.
    pub fn load(&self, text: &[u64], rows: &[u32], column: usize, out: &mut VectorMut) {
        let rows = rows.iter().map(|&row| row as usize);
        if let Some(fold) = column.checked_sub(self.columns.len()) {
            let from_end: usize = self.folds[fold..].iter().map(Fold::words).sum();
            let states = rows.map(|row| row + row_words(text[row]) - from_end);
            return out.set(states.map(|at| self.folds[fold].finish(&text[at..], 8 * at)));
        }
        let state = |row: usize| if is_null(&text[row..], column) { NULL } else { VALUE };
        if is_fixed(&self.columns[..=column]) {
            let offset = self.header_words() + column;
            return out.set(rows.map(|row| (text[row + offset], state(row))));
        }
        out.set(rows.map(|row| {
            let at = row + self.offset(&text[row..], column);
            let is_string = self.columns[column].field.kind == Type::String;
            (if is_string { eval::string(8 * (at + 1), text[at] as usize) } else { text[at] }, state(row))
        }));
    }

    /// Where a column starts in a row.
    #[inline(always)]
    pub fn offset(&self, row: &[u64], column: usize) -> usize {
        self.columns[..column].iter().fold(self.header_words(), |at, earlier| at + earlier.words(row[at]))
    }
}

/// The bytes of a stored string, given its words.
pub fn string(cell: &[u64]) -> &[u8] {
    &bytemuck::cast_slice(&cell[1..])[..cell[0] as usize]
}

#[inline(always)]
pub fn is_null(row: &[u64], column: usize) -> bool {
    let bit = LENGTH_BITS + column;
    row[bit / 64] >> (bit % 64) & 1 == 1
}
