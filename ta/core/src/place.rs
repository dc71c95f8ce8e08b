//! Puts a batch's rows together from its registers, a column at a time, and finds them places in an array.

use crate::array::{Array, Grouping, row_words};
use crate::eval::{Registers, VALUE};
use crate::plan::Type;
use crate::sink::{Cell, LENGTH_BITS, header_words, is_fixed};
use crate::store::Store;
use bytemuck::cast_slice_mut;

/// Some of the rows in the registers.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub registers: &'a Registers<'a>,
    /// All that a string in a register can point to.
    pub text: &'a [u8],
    pub chosen: &'a [u16],
}

impl Rows<'_> {
    /// Adds these columns of each row to an array, until memory runs out. Returns how many it added.
    pub fn push(self, columns: &[Cell], store: &mut Store, array: &mut Array) -> usize {
        let mut added = 0;
        while added < self.chosen.len() {
            let (count, stride) = self.assemble(added, columns, 0, store.row);
            let (arena, rows) = (&mut store.arena, &store.row[..count * stride]);
            let pushed = match is_fixed(columns) {
                true => array.push_all(arena, rows, stride),
                false => rows.chunks_exact(stride).map_while(|row| array.push(arena, row)).count(),
            };
            added += pushed;
            if pushed < count {
                break;
            }
        }
        added
    }

    /// Finds or makes each row's group, until memory runs out, and notes where its folds start. Returns how many it placed.
    pub fn group(
        self,
        keys: &[Cell],
        grouping: Grouping,
        store: &mut Store,
        array: &mut Array,
        places: &mut [u32],
    ) -> usize {
        let (arena, header) = (&mut store.arena, grouping.badge + grouping.fold_words as u64);
        let mut placed = 0;
        match keys {
            _ if places.is_empty() => {} // an aggregate over no rows has no group, even with no key
            [] => {
                let Some(group) = array.group(arena, grouping, &[header + 1]) else { return 0 };
                places.fill(group as u32 + 1);
                placed = places.len();
            }
            [key] if key.field.kind == Type::Int64 && self.registers.get(key.register).all_values() => {
                let mut values = self.registers.get(key.register).values;
                if places.len() < values.len() {
                    store.row.iter_mut().zip(self.chosen).for_each(|(key, &row)| *key = values[usize::from(row)]);
                    values = store.row;
                }
                let values = &values[..places.len()];
                placed = array.group_all(arena, grouping, move |at| [header + 2, values[at]], places);
            }
            _ => {
                while placed < places.len() {
                    let (count, stride) = self.assemble(placed, keys, header, store.row);
                    let key = |at| &store.row[at * stride..][..row_words(store.row[at * stride]) - grouping.fold_words];
                    let found = array.group_all(arena, grouping, key, &mut places[placed..][..count]);
                    placed += found;
                    if found < count {
                        break;
                    }
                }
            }
        }
        placed
    }

    /// Writes as many rows from `first` on as are sure to fit, with `header` added to each one's own.
    /// Returns how many, and how far apart they are.
    fn assemble(self, first: usize, columns: &[Cell], header: u64, into: &mut [u64]) -> (usize, usize) {
        let start = header_words(columns.len());
        let stride = start + columns.iter().map(Cell::max_words).sum::<usize>();
        let chosen = &self.chosen[first..self.chosen.len().min(first + into.len() / stride)];
        let into = &mut into[..chosen.len() * stride];
        // The first columns are mostly numbers with no nulls, and so at the same place in every row.
        let is_simple =
            |cell: &&Cell| cell.field.kind != Type::String && self.registers.get(cell.register).all_values();
        let simple = columns.iter().take_while(is_simple).count();
        for (at, cell) in (start..).zip(&columns[..simple]) {
            let values = self.registers.get(cell.register).values;
            for (row, &from) in into.chunks_exact_mut(stride).zip(chosen) {
                row[at] = cell.word(values[usize::from(from)]);
            }
        }
        // Until the end, a row's length counts the words that it has so far.
        into.chunks_exact_mut(stride).for_each(|row| row[0] = (start + simple) as u64);
        (1..start).for_each(|word| into.chunks_exact_mut(stride).for_each(|row| row[word] = 0));
        for (bit, cell) in (LENGTH_BITS..).zip(columns).skip(simple) {
            let input = self.registers.get(cell.register);
            for (row, &from) in into.chunks_exact_mut(stride).zip(chosen) {
                let (value, at) = (input.values[usize::from(from)], row_words(row[0]));
                if input.states[usize::from(from)] != VALUE {
                    row[bit / 64] |= 1 << (bit % 64);
                    row[at] = 0;
                } else if cell.field.kind == Type::String {
                    let bytes = cell.bytes(self, value);
                    let words = bytes.len().div_ceil(8);
                    row[at + words] = 0;
                    row[at] = bytes.len() as u64;
                    cast_slice_mut(&mut row[at + 1..])[..bytes.len()].copy_from_slice(bytes);
                    row[0] += words as u64;
                } else {
                    row[at] = cell.word(value);
                }
                row[0] += 1;
            }
        }
        if header != 0 {
            into.chunks_exact_mut(stride).for_each(|row| row[0] += header);
        }
        (chosen.len(), stride)
    }
}
