//! As much of an engine as it takes to see scans through, and a plan that uses each kind of stage.

use crate::documents::{Row, SENDER, frame};
use crate::lane::*;
use crate::plans::{COUNT, Field, INTEGER, Plan, SUM, Stage, TEXT, load};

#[derive(Clone)]
pub enum Array {
    Kept(u64),
    Spent(u64),
    Packed(Chunks),
}
pub use Array::*;

/// A scan under way.
pub struct Scan<'a> {
    inputs: Vec<&'a Array>,
    pub reply: Reply,
    /// The chunks or parts so far, and each chunk that was wanted.
    pub documents: Vec<Vec<u8>>,
    pub wanted: Vec<(usize, usize)>,
}

impl<'a> Scan<'a> {
    pub fn start(lane: &mut Lane, sides: [&'a [Array]; 2], command: Command) -> Self {
        let mut call = Vec::new();
        for (side, right) in sides.into_iter().zip([false, true]) {
            call.extend(side.iter().flat_map(|input| match *input {
                Kept(array) => Resident { array, right, spent: false }.encode(),
                Spent(array) => Resident { array, right, spent: true }.encode(),
                Packed(ref chunks) => Sealed { chunk: &chunks[0], right }.encode(),
            }));
        }
        let reply = Reply::all(&lane.enter(CALL, &[call, command.encode()].concat()).unwrap()).pop().unwrap();
        Self { inputs: sides.into_iter().flatten().collect(), reply, documents: vec![], wanted: vec![] }
    }

    pub fn wanted_chunk(&self) -> &'a [u8] {
        let (input, chunk) = self.reply.wanted();
        let Packed(chunks) = self.inputs[input] else { panic!("input {input} is resident") };
        &chunks[chunk]
    }

    /// Gives the next command, unless the scan has ended.
    pub fn step(&mut self, lane: &mut Lane) -> bool {
        self.documents.extend(self.reply.answer.starts_with(b"TL").then(|| self.reply.answer.clone()));
        self.reply = match self.reply.status {
            MORE => lane.call(Next),
            WANTS => {
                self.wanted.push(self.reply.wanted());
                lane.call(Supply(self.wanted_chunk()))
            }
            _ => return false,
        };
        true
    }

    #[track_caller]
    pub fn finish(mut self, lane: &mut Lane) -> Self {
        while self.step(lane) {}
        assert_eq!(self.reply.status, DONE);
        self
    }
}

impl Lane {
    /// Seals arrays as one.
    #[track_caller]
    pub fn pack(&mut self, inputs: &[Array]) -> Array {
        Packed(Scan::start(self, [inputs, &[]], Export(0)).finish(self).documents)
    }

    /// Ingests rows of one pane, and packs whatever the lane holds after each try. Returns the arrays of each stage.
    pub fn pack_rows(&mut self, rows: &[Row]) -> [Vec<Array>; 3] {
        let mut packed = [const { Vec::new() }; 3];
        for (sequence, rows) in (0..).zip(rows.chunks(1000)) {
            let (frame, mut status) = (frame(sequence, rows), MORE);
            while status == MORE {
                let reply = self.call(Ingest { sender: 0, frame: &frame });
                for made in reply.ingested(2) {
                    packed[usize::from(made.stage)].push(self.pack(&[Spent(made.array)]));
                }
                status = reply.status;
            }
            assert_eq!(status, DONE);
        }
        packed
    }

    /// Runs a stage for window 0, and returns all of its output, packed.
    #[track_caller]
    pub fn run(&mut self, stage: u16, sides: [&[Array]; 2]) -> Vec<Array> {
        let (scan, mut sealed) = (Scan::start(self, sides, Run { stage, window: 0, from: 0 }).finish(self), vec![]);
        scan.documents.into_iter().for_each(|chunk| file_chunk(&mut sealed, chunk));
        let rest = Some(scan.reply.reference()).filter(|&array| array != 0).map(|array| self.pack(&[Spent(array)]));
        sealed.into_iter().map(Packed).chain(rest).collect()
    }

    /// Merges arrays two at a time, as a small lane must, until two are left.
    pub fn two_of(&mut self, mut arrays: Vec<Array>) -> Vec<Array> {
        while arrays.len() > 2 {
            let pair: Vec<_> = arrays.drain(..2).collect();
            arrays.push(self.pack(&pair));
        }
        arrays
    }

    /// Emits arrays as window 0. Returns the result's failure, and its rows, whose first column is a string.
    #[track_caller]
    pub fn result(&mut self, arrays: &[Array]) -> (u16, Vec<Output>) {
        let scan = Scan::start(self, [arrays, &[]], Emit { window: 0, array: 0, last: true }).finish(self);
        let (failure, words) = SENDER.read(&scan.documents);
        let (mut rest, mut rows) = (if failure == 0 { &words[..] } else { &[] }, Vec::new());
        while let Some(&header) = rest.first() {
            let row = rest.split_off(..usize::from(header as u16)).unwrap();
            let (text, numbers) = row[2..].split_at((row[1] as usize).div_ceil(8));
            let key = text.iter().flat_map(|word| word.to_le_bytes()).take(row[1] as usize).collect();
            let number = |(bit, &word): (u32, &u64)| (header >> bit & 1 == 0).then_some(word as i64);
            rows.push((key, (17..).zip(numbers).map(number).collect()));
        }
        (failure, rows)
    }
}

pub type Output = (Vec<u8>, Vec<Option<i64>>);

/// The stages of `branches` that read the source: its rows by key and then by value, its groups, and its rows as they came.
pub const ORDERED: u16 = 0;
pub const GROUPED: u16 = 1;
pub const PLAIN: u16 = 2;

/// A plain stage that keeps these of its input's columns. The first is a key, and the rest are integers.
pub fn keep(key: Field, from: u16, columns: &[u16]) -> Stage {
    let cells = (0..columns.len() as u16).map(|register| (register, if register == 0 { key } else { INTEGER }));
    Stage { from, ops: columns.iter().copied().map(load).collect(), columns: cells.collect(), ..Stage::default() }
}

pub fn branches(later: impl IntoIterator<Item = Stage>) -> Plan {
    branches_with(TEXT, later)
}

pub fn branches_with(key: Field, later: impl IntoIterator<Item = Stage>) -> Plan {
    let plain = Stage { from_source: true, ..keep(key, 0, &[1, 2]) };
    let folds = vec![(SUM, (1, INTEGER)), (COUNT, (0, INTEGER))];
    let grouped = Stage { grouped: true, columns: vec![(0, key)], folds, ..plain.clone() };
    let stages = [Stage { order: vec![false, false], ..plain.clone() }, grouped, plain].into_iter().chain(later);
    Plan { version: 2, sources: vec![vec![key, INTEGER]], stages: stages.collect(), ..Plan::default() }
}
