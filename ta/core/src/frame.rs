//! The plaintext of a frame: a few facts about the sender's progress, and then columns.

use crate::Result;
use crate::codec::{Reader, well_formed};
use crate::eval::{self, NULL, VALUE, VectorMut};
use crate::kernel::vectorised;
use crate::limits::{self, COLUMNS};
use crate::plan::{Field, Type};

/// Where a field's parts start in the lane's text. `nulls` is 0 if no row is null.
#[derive(Clone, Copy, Default)]
struct Column {
    nulls: u32,
    values: u32,
}

pub struct Frame<'a> {
    pub watermark_before: i64,
    pub watermark_after: i64,
    pub stamp: i64,
    pub rejected: u32,
    pub rows: usize,
    base_time: i64,
    wide_times: bool,
    times: usize,
    text: &'a [u8],
    fields: &'a [Field],
    columns: [Column; COLUMNS],
}

impl<'a> Frame<'a> {
    /// Checks the whole frame, which runs from `start` to the end of `text`. Nothing can be refused
    /// after its first row has been folded.
    pub fn read(text: &'a [u8], start: usize, fields: &'a [Field]) -> Result<Self> {
        let mut reader = Reader::new(text);
        reader.take(start)?;
        let (watermark_before, watermark_after, stamp) = (reader.instant()?, reader.instant()?, reader.instant()?);
        let (rejected, rows) = (reader.u32()?, reader.count(limits::FRAME_ROWS)?);
        let (base_time, wide_times) = (reader.i64()?, reader.flag()?);
        well_formed(limits::TIME.contains(&base_time))?;
        let times = reader.position();
        match reader.take(rows * if wide_times { 8 } else { 4 })? {
            wide if wide_times => well_formed(values(wide).all(|offset| u64::from_le_bytes(offset) >> 59 == 0))?,
            _ => {}
        }

        let mut columns = [Column::default(); COLUMNS];
        for (column, field) in columns.iter_mut().zip(fields) {
            if reader.flag()? {
                column.nulls = reader.position() as u32;
                reader.take(rows.div_ceil(8))?;
            }
            column.values = reader.position() as u32;
            let cells = reader.take(rows * width(field.kind))?;
            if field.kind == Type::String {
                let mut start = 0;
                for end in values(cells).map(u32::from_le_bytes) {
                    well_formed(end >= start && end - start <= u32::from(field.max_bytes))?;
                    start = end;
                }
                reader.take(start as usize)?;
            }
        }
        reader.end()?;
        Ok(Self {
            watermark_before,
            watermark_after,
            stamp,
            rejected,
            rows,
            base_time,
            wide_times,
            times,
            text,
            fields,
            columns,
        })
    }

    pub fn load_times(&self, first: usize, into: &mut [i64]) {
        let (offsets, base) = (&self.text[self.times..], self.base_time);
        vectorised(
            #[inline(always)]
            || match self.wide_times {
                true => widen(&offsets[8 * first..], into, |offset| base + i64::from_le_bytes(offset)),
                false => widen(&offsets[4 * first..], into, |offset| base + i64::from(u32::from_le_bytes(offset))),
            },
        );
    }

    /// Fills a register with a field's values, from row `first` on.
    pub fn load(&self, field: usize, first: usize, out: &mut VectorMut) {
        let (kind, column) = (self.fields[field].kind, self.columns[field]);
        let cells = &self.text[column.values as usize + first * width(kind)..];
        out.states.fill(VALUE);
        vectorised(
            #[inline(always)]
            || match kind {
                Type::Bool => widen(cells, out.values, |[cell]| u64::from(cell != 0)),
                Type::Int32 => widen(cells, out.values, |cell| i64::from(i32::from_le_bytes(cell)) as u64),
                Type::Int64 => widen(cells, out.values, u64::from_le_bytes),
                Type::Float32 => out.set(values(cells).map(|cell| finite(f32::from_le_bytes(cell).into()))),
                Type::Float64 => out.set(values(cells).map(|cell| finite(f64::from_le_bytes(cell)))),
                Type::String => self.load_strings(column, first, out.values),
            },
        );
        if column.nulls != 0 {
            let nulls = &self.text[column.nulls as usize..];
            out.states.iter_mut().zip(first..).for_each(|(state, row)| *state |= nulls[row / 8] >> (row % 8) & NULL);
        }
    }

    fn load_strings(&self, column: Column, first: usize, into: &mut [u64]) {
        let (ends, _) = self.text[column.values as usize..].as_chunks();
        let bytes = column.values as usize + 4 * self.rows;
        let mut start = first.checked_sub(1).map_or(0, |row| u32::from_le_bytes(ends[row]) as usize);
        for (value, end) in into.iter_mut().zip(&ends[first..]) {
            let end = u32::from_le_bytes(*end) as usize;
            (*value, start) = (eval::string(bytes + start, end - start), end);
        }
    }
}

fn width(kind: Type) -> usize {
    match kind {
        Type::Bool => 1,
        Type::Int32 | Type::Float32 | Type::String => 4,
        Type::Int64 | Type::Float64 => 8,
    }
}

/// Senders send no infinity or NaN. Reading one as null keeps every comparison total all the same.
fn finite(value: f64) -> eval::Datum {
    (value.to_bits(), if value.is_finite() { VALUE } else { NULL })
}

#[inline(always)]
fn values<const N: usize>(cells: &[u8]) -> impl Iterator<Item = [u8; N]> {
    cells.as_chunks().0.iter().copied()
}

#[inline(always)]
fn widen<const N: usize, T>(cells: &[u8], into: &mut [T], convert: impl Fn([u8; N]) -> T) {
    into.iter_mut().zip(values(cells)).for_each(|(value, cell)| *value = convert(cell));
}
