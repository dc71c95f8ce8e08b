//! Aggregate functions. Each keeps a few words in a group's row, all zero at first.
//!
//! | function | words |
//! |---|---|
//! | count | values seen |
//! | sum, avg of integers | values seen, and the total in 128 bits, so that only the last total must fit |
//! | sum, avg of floats | values seen, the total, and what rounding has dropped from it |
//! | min, max | 1 once a value is seen, and the value: one word, or a string's length and bytes |
//! | first, last | as min and max, and then the time of the value |
//! | stddev | values seen, the first of them, the mean of their distances from it, and the squared deviations |
//!
//! Adding and merging commute, so the order of frames and lanes does not show in a result.

use crate::Result;
use crate::codec::{Reader, well_formed};
use crate::eval::{self, Datum, FAILED, NULL, VALUE};
use crate::kernel::{self, Compensated};
use crate::place::Rows;
use crate::plan::Type;
use crate::sink::{Cell, string};
use bytemuck::{cast_slice, cast_slice_mut};
use core::cmp::Ordering;

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    First,
    Last,
    Stddev,
}
use Function::*;

pub struct Fold {
    function: Function,
    pub cell: Cell,
    /// The register of the times that first and last go by.
    by: u16,
}

impl Fold {
    pub fn read(reader: &mut Reader, registers: usize) -> Result<Self> {
        let function = reader.one_of(&[Count, Sum, Avg, Min, Max, First, Last, Stddev])?;
        let cell = Cell::read(reader, registers)?;
        let by = if matches!(function, First | Last) { reader.u16()? } else { 0 };
        well_formed(usize::from(by) < registers)?;
        Ok(Self { function, cell, by })
    }

    pub fn layout(&self) -> impl PartialEq {
        (self.function, self.cell.field)
    }

    /// How a new value must compare with the one kept, to take its place.
    fn order(&self) -> Ordering {
        if matches!(self.function, Min | First) { Ordering::Less } else { Ordering::Greater }
    }

    pub fn words(&self) -> usize {
        match self.function {
            Count => 1,
            Sum | Avg => 3,
            Min | Max => 1 + self.cell.max_words(),
            First | Last => 2 + self.cell.max_words(),
            Stddev => 4,
        }
    }

    /// Adds each of the batch's `rows` to the state at `offset` from its group's place in `words`.
    pub fn add(&self, words: &mut [u64], groups: &[u32], offset: usize, all: Rows) {
        let Rows { registers: batch, chosen: rows, .. } = all;
        let (input, order) = (batch.get(self.cell.register), self.order());
        let present = rows.iter().zip(groups).filter(|(row, _)| input.states[usize::from(**row)] == VALUE);
        let updates = present.clone().map(|(&row, &group)| (group as usize + offset, input.values[usize::from(row)]));
        match (self.function, self.cell.field.kind) {
            (Count, _) => updates.for_each(|(at, _)| words[at] = words[at].wrapping_add(1)),
            (Sum | Avg, Type::Float64) => updates.for_each(|(at, value)| {
                add_float(&mut words[at..at + 3], 1, Compensated { sum: f64::from_bits(value), lost: 0.0 });
            }),
            (Sum | Avg, _) => updates.for_each(|(at, value)| add_int(&mut words[at..at + 3], 1, (value as i64).into())),
            (Min | Max, Type::String) => updates.for_each(|(at, value)| {
                keep_string(&mut words[at..at + self.words()], order, self.cell.bytes(all, value));
            }),
            (Min | Max, _) => updates.for_each(|(at, value)| self.keep(&mut words[at..at + 2], order, value)),
            (First | Last, kind) => {
                let times = batch.get(self.by);
                for ((at, value), (&row, _)) in updates.zip(present) {
                    let (state, row) = (&mut words[at..at + self.words()], usize::from(row));
                    match times.states[row] == VALUE && contends(state, order, times.values[row]) {
                        true if kind == Type::String => keep_string(state, order, self.cell.bytes(all, value)),
                        true => self.keep(state, order, value),
                        false => {}
                    }
                }
            }
            (Stddev, _) => updates.for_each(|(at, value)| self.spread(&mut words[at..at + 4], &[1, value, 0, 0])),
        }
    }

    /// Adds values, none of them null, each to its group, or all to the first. Returns false if it has no quick way to.
    pub fn add_all(&self, words: &mut [u64], groups: &[u32], one_group: bool, values: &[u64]) -> bool {
        let (state, count) = (&mut words[groups[0] as usize..], values.len() as u64);
        match (self.function, self.cell.field.kind, one_group) {
            (Count, _, true) => state[0] = state[0].wrapping_add(count),
            (Sum | Avg, Type::Float64, true) => add_float(state, count, kernel::sum_floats(cast_slice(values))),
            (Sum | Avg, Type::Int64, true) => add_int(state, count, kernel::sum_ints(cast_slice(values))),
            (Sum | Avg, Type::Int64, false) => groups.iter().zip(values).for_each(|(&at, &value)| {
                add_int(&mut words[at as usize..at as usize + 3], 1, (value as i64).into());
            }),
            _ => return false,
        }
        true
    }

    pub fn merge(&self, state: &mut [u64], other: &[u64]) {
        let order = self.order();
        match (self.function, self.cell.field.kind) {
            _ if other[0] == 0 => {}
            (Count, _) => state[0] = state[0].wrapping_add(other[0]),
            (Sum | Avg, Type::Float64) => add_float(state, other[0], float_total(other)),
            (Sum | Avg, _) => add_int(state, other[0], int_total(other)),
            (First | Last, _) if !contends(state, order, other[other.len() - 1]) => {}
            (Min | Max | First | Last, Type::String) => keep_string(state, order, string(&other[1..])),
            (Min | Max | First | Last, _) => self.keep(state, order, other[1]),
            (Stddev, _) => self.spread(state, other),
        }
    }

    /// The function's value. `text_offset` says where the state lies in the lane's text.
    pub fn finish(&self, state: &[u64], text_offset: usize) -> Datum {
        let count = state[0];
        match (self.function, self.cell.field.kind) {
            (Count, _) => (count, VALUE),
            _ if count == 0 => (0, NULL),
            (Sum, Type::Float64) => eval::float(float_total(state).value()),
            (Avg, Type::Float64) => eval::float(float_total(state).value() / count as f64),
            (Sum, _) => i64::try_from(int_total(state)).map_or((0, FAILED), |total| (total as u64, VALUE)),
            (Avg, _) => eval::float(int_total(state) as f64 / count as f64),
            (Stddev, _) if count == 1 => (0, NULL),
            (Stddev, _) => eval::float(libm::sqrt(f64::from_bits(state[3]) / (count - 1) as f64)),
            (Min | Max | First | Last, Type::String) => (eval::string(text_offset + 16, state[1] as usize), VALUE),
            (Min | Max | First | Last, _) => (state[1], VALUE),
        }
    }

    /// Chan's update, on distances from one of the values. Those are exact when the values are large and
    /// close together, where the mean itself would round away most of their spread.
    fn spread(&self, state: &mut [u64], other: &[u64]) {
        if state[0] == 0 {
            return state.copy_from_slice(other);
        }
        let float = f64::from_bits;
        let apart = match self.cell.field.kind {
            Type::Float64 => float(other[1]) - float(state[1]),
            _ => (i128::from(other[1] as i64) - i128::from(state[1] as i64)) as f64,
        };
        let (ours, theirs) = (state[0] as f64, other[0] as f64);
        let (gap, share) = (apart + (float(other[2]) - float(state[2])), theirs / (ours + theirs));
        state[0] = state[0].wrapping_add(other[0]);
        state[2] = (float(state[2]) + gap * share).to_bits();
        state[3] = (float(state[3]) + float(other[3]) + gap * gap * ours * share).to_bits();
    }

    #[inline(always)]
    fn keep(&self, state: &mut [u64], order: Ordering, value: u64) {
        let compared = match self.cell.field.kind {
            Type::Float64 => f64::from_bits(value).total_cmp(&f64::from_bits(state[1])),
            _ => (value as i64).cmp(&(state[1] as i64)),
        };
        if state[0] == 0 || compared == order {
            (state[0], state[1]) = (1, value);
        }
    }
}

/// Whether a value of this time may be kept. If the time alone decides it, the kept value is forgotten.
fn contends(state: &mut [u64], order: Ordering, time: u64) -> bool {
    let last = state.len() - 1;
    if state[0] == 0 || (time as i64).cmp(&(state[last] as i64)) == order {
        (state[0], state[last]) = (0, time);
    }
    state[last] == time
}

fn int_total(state: &[u64]) -> i128 {
    (u128::from(state[2]) << 64 | u128::from(state[1])) as i128
}

/// No honest run can wrap this. A host that merges an array with its own copy again and again can,
/// and the verifier then rejects the result.
#[inline(always)]
fn add_int(state: &mut [u64], count: u64, sum: i128) {
    let total = int_total(state).wrapping_add(sum);
    (state[0], state[1], state[2]) = (state[0].wrapping_add(count), total as u64, (total >> 64) as u64);
}

fn float_total(state: &[u64]) -> Compensated {
    Compensated { sum: f64::from_bits(state[1]), lost: f64::from_bits(state[2]) }
}

#[inline(always)]
fn add_float(state: &mut [u64], count: u64, sum: Compensated) {
    let total = float_total(state).plus(sum);
    (state[0], state[1], state[2]) = (state[0].wrapping_add(count), total.sum.to_bits(), total.lost.to_bits());
}

fn keep_string(state: &mut [u64], order: Ordering, value: &[u8]) {
    if state[0] == 0 || value.cmp(string(&state[1..])) == order {
        (state[0], state[1]) = (1, value.len() as u64);
        cast_slice_mut(&mut state[2..])[..value.len()].copy_from_slice(value);
    }
}
