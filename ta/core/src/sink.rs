//! The end of a stage: it turns registers into rows of an array, and reads them back for the next.
//!
//! A row has a header (its length in 16 bits, then a null bit for each column), a word for each
//! column, and the state of each fold. A string's word is its length, and its bytes follow, padded
//! with zeros. A null is zero. So equal keys are equal words, whatever their types.

use crate::array::{Array, Cursor, Grouping, row_words};
use crate::codec::{Reader, well_formed};
use crate::eval::{self, Datum, NULL, Registers, VALUE};
use crate::fold::Fold;
use crate::limits::{self, BATCH_ROWS};
use crate::order::Order;
use crate::plan::{Field, Type};
use crate::store::Store;
use crate::{Refusal, Result};
use alloc::vec::Vec;
use bytemuck::cast_slice_mut;

const LENGTH_BITS: usize = 16;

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
    pub fn bytes<'a>(&self, text: &'a [u8], string: u64) -> &'a [u8] {
        let bytes = eval::bytes(text, string);
        &bytes[..bytes.len().min(usize::from(self.field.max_bytes))]
    }

    /// Adding zero turns -0.0 into 0.0, which must be the same key.
    #[inline(always)]
    fn word(&self, value: u64) -> u64 {
        if self.field.kind == Type::Float64 { (f64::from_bits(value) + 0.0).to_bits() } else { value }
    }
}

pub struct Sink {
    pub grouped: bool,
    pub columns: Vec<Cell>,
    pub order: Order,
    folds: Vec<Fold>,
    fold_words: usize,
}

impl Sink {
    pub fn read(reader: &mut Reader, registers: usize, version: u8) -> Result<Self> {
        let grouped = reader.flag()?;
        let columns = reader.list(limits::COLUMNS, |cell| Cell::read(cell, registers))?;
        let folds = reader.list(limits::COLUMNS - columns.len(), |fold| Fold::read(fold, registers))?;
        let mut order = if version > 1 { Order::read(reader, columns.len())? } else { Order::default() };
        well_formed(if grouped { order.columns == 0 } else { folds.is_empty() })?;
        if grouped {
            order.columns = columns.len();
        }
        let sink = Self { grouped, fold_words: folds.iter().map(Fold::words).sum(), columns, order, folds };
        well_formed(sink.max_words() <= limits::ROW_WORDS)?;
        Ok(sink)
    }

    pub fn max_words(&self) -> usize {
        self.header_words() + self.columns.iter().map(Cell::max_words).sum::<usize>() + self.fold_words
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
        (LENGTH_BITS + self.columns.len()).div_ceil(64)
    }

    /// Adds these rows of the batch, in order, until memory runs out. Returns how many it added.
    pub fn add(&self, store: &mut Store, array: &mut Array, registers: &Registers, rows: &[u16], text: &[u8]) -> usize {
        let mut places = [0; BATCH_ROWS];
        let added = self.place(store, array, registers, rows, text, &mut places[..rows.len()]);
        let (rows, places) = (&rows[..added], &places[..added]);
        let (Some(&first), Some(&last)) = (rows.first(), rows.last()) else { return 0 };

        let span = usize::from(first)..usize::from(last) + 1;
        let one_dense_group = self.columns.is_empty() && span.len() == rows.len();
        let mut offset = 0;
        for fold in &self.folds {
            let (input, words) = (registers.get(fold.cell.register), &mut *store.arena.words);
            let at_once = one_dense_group
                && all_values(&input.states[span.clone()])
                && fold.add_all(&mut words[places[0] as usize + offset..], &input.values[span.clone()]);
            if !at_once {
                fold.add(words, places, offset, rows, registers, text);
            }
            offset += fold.words();
        }
        added
    }

    /// Finds or makes each row's row in the array, and notes where its folds start.
    fn place(
        &self,
        store: &mut Store,
        array: &mut Array,
        registers: &Registers,
        rows: &[u16],
        text: &[u8],
        places: &mut [u32],
    ) -> usize {
        let Store { arena, row: scratch, seed, .. } = store;
        let grouping = Grouping { fold_words: self.fold_words, seed: *seed };
        let header = |key_words: usize| (key_words + self.fold_words) as u64;
        match &self.columns[..] {
            _ if rows.is_empty() => 0, // an aggregate over no rows has no group, even with no key
            [] if self.grouped => {
                let Some(group) = array.group(arena, grouping, &[header(1)]) else { return 0 };
                places.fill(group as u32 + 1);
                rows.len()
            }
            [key]
                if self.grouped && key.field.kind == Type::Int64 && all_values(registers.get(key.register).states) =>
            {
                let (mut keys, values) = ([0; BATCH_ROWS], registers.get(key.register).values);
                keys.iter_mut().zip(rows).for_each(|(key, &row)| *key = values[usize::from(row)]);
                let done = array.group_all(arena, grouping, header(2), &keys[..rows.len()], places);
                places.iter_mut().for_each(|place| *place += 2);
                done
            }
            _ => {
                for (at, (&row, place)) in rows.iter().zip(places).enumerate() {
                    let key = self.assemble(registers, usize::from(row), text, scratch);
                    let found = if self.grouped { array.group(arena, grouping, key) } else { array.push(arena, key) };
                    let Some(found) = found else { return at };
                    *place = (found + key.len()) as u32;
                }
                rows.len()
            }
        }
    }

    /// Writes a row's header and columns.
    fn assemble<'a>(&self, registers: &Registers, row: usize, text: &[u8], into: &'a mut [u64]) -> &'a [u64] {
        let mut at = self.header_words();
        into[..at].fill(0);
        for (bit, cell) in (LENGTH_BITS..).zip(&self.columns) {
            let input = registers.get(cell.register);
            if input.states[row] != VALUE {
                into[bit / 64] |= 1 << (bit % 64);
                into[at] = 0;
            } else if cell.field.kind == Type::String {
                let bytes = cell.bytes(text, input.values[row]);
                let words = bytes.len().div_ceil(8);
                into[at + words] = 0;
                into[at] = bytes.len() as u64;
                cast_slice_mut(&mut into[at + 1..])[..bytes.len()].copy_from_slice(bytes);
                at += words;
            } else {
                into[at] = cell.word(input.values[row]);
            }
            at += 1;
        }
        into[0] |= (at + self.fold_words) as u64;
        &into[..at]
    }

    /// Adds the rows at `from` to an array of the same stage: all of them, or none.
    pub fn merge(&self, store: &mut Store, into: &mut Array, from: Cursor) -> Result<()> {
        let Store { arena, row: scratch, seed, .. } = store;
        let grouping = Grouping { fold_words: self.fold_words, seed: *seed };
        let mark = into.mark(arena.words);
        // The first pass takes all the memory that is needed, and can be undone. The second cannot fail.
        for folding in [false, true].into_iter().take(if self.folds.is_empty() { 1 } else { 2 }) {
            let mut cursor = from;
            while let Some(at) = cursor.next(arena.words) {
                let row = &mut scratch[..row_words(arena.words[at])];
                row.copy_from_slice(&arena.words[at..][..row.len()]);
                let (key, theirs) = row.split_at(row.len() - self.fold_words);
                let place = if self.grouped { into.group(arena, grouping, key) } else { into.push(arena, key) };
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

    /// Reads an output column of the row at word `row` of the lane's text.
    pub fn get(&self, text: &[u64], row: usize, column: usize) -> Datum {
        if let Some(fold) = column.checked_sub(self.columns.len()) {
            let before: usize = self.folds[..fold].iter().map(Fold::words).sum();
            let at = row + row_words(text[row]) - self.fold_words + before;
            return self.folds[fold].finish(&text[at..], 8 * at);
        }
        let at = row + self.offset(&text[row..], column);
        match self.columns[column].field.kind {
            _ if is_null(&text[row..], column) => (0, NULL),
            Type::String => (eval::string(8 * (at + 1), text[at] as usize), VALUE),
            _ => (text[at], VALUE),
        }
    }

    /// Where a column starts in a row.
    #[inline(always)]
    pub fn offset(&self, row: &[u64], column: usize) -> usize {
        self.columns[..column].iter().fold(self.header_words(), |at, earlier| at + earlier.words(row[at]))
    }
}

#[inline(always)]
pub fn is_null(row: &[u64], column: usize) -> bool {
    let bit = LENGTH_BITS + column;
    row[bit / 64] >> (bit % 64) & 1 == 1
}

fn all_values(states: &[u8]) -> bool {
    states.iter().fold(VALUE, |any, state| any | state) == VALUE
}
