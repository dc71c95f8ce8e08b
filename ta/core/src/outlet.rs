//! A plan's outlets. Each gives one partition of the output to a TA of another pipeline, as the columns of a frame.

use crate::array::row_words;
use crate::codec::{Reader, Writer, well_formed};
use crate::keys::{Id, Point, Public};
use crate::plan::Type;
use crate::sink::{Sink, is_null, string};
use crate::{Result, limits};
use alloc::vec::Vec;

pub struct Outlet {
    pub address: Id,
    pub key: Point,
    partition: u64,
    partitions: u64,
    by: Vec<u8>,
    columns: Vec<u8>,
}

impl Outlet {
    pub fn read(reader: &mut Reader, output: &Sink) -> Result<Self> {
        let (address, key) = (reader.array()?, Public::read(reader)?.seal);
        let (partition, partitions) = (reader.u16()?.into(), reader.u16()?.into());
        let column = |reader: &mut Reader| {
            let column = usize::from(reader.u16()?);
            well_formed(column < output.columns.len()).map(|()| column as u8)
        };
        let (by, columns) = (reader.list(limits::COLUMNS, column)?, reader.list(limits::COLUMNS, column)?);
        (0..3).try_for_each(|_| reader.name().map(drop))?; // whose it is, for people
        Ok(Self { address, key, partition, partitions, by, columns })
    }

    /// The hash is part of the format: every node, in every release, must give a key to the same worker.
    fn takes(&self, output: &Sink, row: &[u64]) -> bool {
        let cells = self.by.iter().flat_map(|&column| cell(output, row, column.into()));
        let mix = |hash: u64, word: &u64| (hash.rotate_left(32) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mix(cells.fold(0, mix), &0) >> 32) * self.partitions) >> 32 == self.partition
    }

    /// Writes the count of the outlet's rows, and then their columns. `starts` has a place for each row.
    pub fn write(&self, output: &Sink, rows: &[u64], starts: &mut [u16], into: &mut Writer) -> Result<()> {
        let (mut at, mut count) = (0, 0);
        while let Some(&header) = rows.get(at) {
            starts[count] = at as u16;
            count += usize::from(self.takes(output, &rows[at..]));
            at += row_words(header);
        }
        into.put(&(count as u16).to_le_bytes())?;
        let (starts, row) = (&starts[..count], |start: &u16| &rows[usize::from(*start)..]);
        for column in self.columns.iter().map(|&column| usize::from(column)) {
            into.put(&[1])?; // a bitmap for every column, so that the size does not show which have nulls
            for eight in starts.chunks(8) {
                into.put(&[eight.iter().rev().fold(0, |bits, at| bits << 1 | u8::from(is_null(row(at), column)))])?;
            }
            let (kind, mut end) = (output.columns[column].field.kind, 0);
            let cells = starts.iter().map(|at| cell(output, row(at), column));
            for cell in cells.clone() {
                end = if kind == Type::String { end + cell[0] } else { cell[0] };
                into.put(&end.to_le_bytes()[..kind.width()])?;
            }
            for cell in cells.filter(|_| kind == Type::String) {
                into.put(string(cell))?;
            }
        }
        Ok(())
    }
}

fn cell<'a>(output: &Sink, row: &'a [u64], column: usize) -> &'a [u64] {
    let at = output.offset(row, column);
    &row[at..at + output.columns[column].words(row[at])]
}
