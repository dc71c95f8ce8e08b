//! The plaintext of a frame: a few facts about the sender's progress, and then columns, or from the centre a parcel.

use crate::codec::{Reader, well_formed};
use crate::eval::{self, NULL, VALUE, VectorMut};
use crate::kernel::vectorised;
use crate::limits::{self, COLUMNS};
use crate::plan::{Field, Type};
use crate::{Refusal, Result};
use core::ops::Range;

/// What a frame from the centre has before its parcel: its progress, its rows' time, their origin, and their node's name.
pub const PARCEL_AT: usize = 4 * 8 + ORIGIN_BYTES + 1 + NODE_BYTES;
const ORIGIN_BYTES: usize = 48;
const NODE_BYTES: usize = 255;
/// A parcel's failure is 1 if it only lacks some rows. Those of a window that failed may be wrong.
const WINDOW_FAILED: u8 = 2;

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
    pub base_time: i64,
    /// The centre's word on the result that a parcel is of, which is for the verifier. Other frames have none.
    pub origin: &'a [u8],
    /// Whether that result had failed.
    pub failed: bool,
    /// The string that all rows of a parcel have as their last field.
    node: Option<u64>,
    time_bytes: usize,
    times: usize,
    pub text: &'a [u8],
    fields: &'a [Field],
    columns: [Column; COLUMNS],
}

impl<'a> Frame<'a> {
    /// Checks the whole frame, which runs from `start` to the end of `text`. Nothing can be refused after its first row
    /// has been folded. One from the centre has an opened `parcel`, so far from its start.
    pub fn read(text: &'a [u8], start: usize, fields: &'a [Field], parcel: Option<Range<usize>>) -> Result<Self> {
        let mut reader = Reader::new(text);
        reader.take(start)?;
        let mut frame = Self {
            watermark_before: reader.instant()?,
            watermark_after: reader.instant()?,
            stamp: reader.instant()?,
            rejected: 0,
            rows: 0,
            base_time: 0,
            origin: &[],
            failed: false,
            node: None,
            time_bytes: 0,
            times: 0,
            text,
            fields,
            columns: [Column::default(); COLUMNS],
        };
        match parcel {
            Some(parcel) => frame.read_parcel(reader, start + parcel.start..start + parcel.end)?,
            None => frame.read_rows(reader)?,
        }
        well_formed(limits::TIME.contains(&frame.base_time))?;
        Ok(frame)
    }

    fn read_rows(&mut self, mut reader: Reader) -> Result<()> {
        (self.rejected, self.rows) = (reader.u32()?, reader.count(limits::FRAME_ROWS)?);
        (self.base_time, self.time_bytes) = (reader.i64()?, if reader.flag()? { 8 } else { 4 });
        self.times = reader.position();
        let offsets = reader.take(self.rows * self.time_bytes)?;
        well_formed(self.time_bytes == 4 || values(offsets).all(|offset| u64::from_le_bytes(offset) >> 59 == 0))?;
        self.read_columns(reader)
    }

    fn read_parcel(&mut self, mut reader: Reader<'a>, parcel: Range<usize>) -> Result<()> {
        (self.base_time, self.origin) = (reader.i64()?, reader.take(ORIGIN_BYTES)?);
        let (size, (node, fields)) = (reader.u8()?, self.fields.split_last().ok_or(Refusal::Malformed)?);
        well_formed(node.kind == Type::String && node.max_bytes >= size.into())?;
        (self.node, self.fields) = (Some(eval::string(reader.position(), size.into())), fields);
        reader.take(NODE_BYTES)?;
        if parcel.is_empty() {
            return reader.end();
        }
        let mut reader = Reader::new(&self.text[..parcel.end]);
        reader.take(parcel.start)?;
        let failure = reader.u8()?;
        (self.failed, self.rows) = (failure != 0, reader.count(limits::FRAME_ROWS)?);
        self.read_columns(reader)?;
        self.rows = if failure == WINDOW_FAILED { 0 } else { self.rows };
        well_formed(failure <= WINDOW_FAILED)
    }

    fn read_columns(&mut self, mut reader: Reader) -> Result<()> {
        for (column, field) in self.columns.iter_mut().zip(self.fields) {
            if reader.flag()? {
                column.nulls = reader.position() as u32;
                reader.take(self.rows.div_ceil(8))?;
            }
            column.values = reader.position() as u32;
            let cells = reader.take(self.rows * field.kind.width())?;
            if field.kind == Type::String {
                let mut start = 0;
                for end in values(cells).map(u32::from_le_bytes) {
                    well_formed(end >= start && end - start <= u32::from(field.max_bytes))?;
                    start = end;
                }
                reader.take(start as usize)?;
            }
        }
        reader.end()
    }

    pub fn load_times(&self, first: usize, into: &mut [i64]) {
        let (offsets, base) = (&self.text[self.times..], self.base_time);
        vectorised(
            #[inline(always)]
            || match self.time_bytes {
                0 => into.fill(base),
                8 => widen(&offsets[8 * first..], into, |offset| base + i64::from_le_bytes(offset)),
                _ => widen(&offsets[4 * first..], into, |offset| base + i64::from(u32::from_le_bytes(offset))),
            },
        );
    }

    /// Fills a register with a field's values, from row `first` on.
    pub fn load(&self, field: usize, first: usize, out: &mut VectorMut) {
        out.states.fill(VALUE);
        if let Some(node) = self.node.filter(|_| field == self.fields.len()) {
            return out.values.fill(node);
        }
        let (kind, column) = (self.fields[field].kind, self.columns[field]);
        let cells = &self.text[column.values as usize + first * kind.width()..];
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
