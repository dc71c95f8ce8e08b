//! Plans, with every part open to change.

use crate::documents::{FLEET, SENDER, blob, bytes, le, list};

pub const NODE: &str = "edge-1.lab";
pub const UID: &str = "6f1c2b1e-8d5a-4c57-9a39-0b7c3f2d4e61";
pub const SCHEMA: [u8; 32] = [5; 32];
/// In microseconds. A window is two panes.
pub const PANE: i64 = 100;

// Types, op codes and folds.
pub const INT64: u8 = 3;
pub const STRING: u8 = 6;
pub const COLUMN: u8 = 1;
pub const CONST: u8 = 2;
pub const CHECK: u8 = 6;
pub const COUNT: u8 = 1;
pub const SUM: u8 = 2;
pub const MAX: u8 = 5;
pub const FIRST: u8 = 6;
pub const LAST: u8 = 7;

/// A type, and the most bytes of a string.
pub type Field = (u8, u16);
/// A register, and how it is stored.
pub type Cell = (u16, Field);
/// A code, its operands and its value.
pub type Op = (u8, [u16; 3], u64);

pub const TEXT: Field = (STRING, 64);
pub const INTEGER: Field = (INT64, 0);

#[derive(Clone, Debug, Default)]
pub struct Stage {
    pub from_source: bool,
    pub from: u16,
    pub ops: Vec<Op>,
    pub grouped: bool,
    pub columns: Vec<Cell>,
    pub folds: Vec<(u8, Cell)>,
    /// The register that each first and last goes by. It and all below need version 2.
    pub by: u16,
    /// Whether each of the first columns descends.
    pub order: Vec<bool>,
    pub limit: u32,
    pub per: u16,
    pub previous: bool,
    pub also: u64,
    pub join: u64,
    pub keys: u16,
}

#[derive(Clone, Debug, Default)]
pub struct Outlet {
    /// The points of the instance that it is for.
    pub to: Vec<u8>,
    pub partition: u16,
    pub partitions: u16,
    pub by: Vec<u16>,
    pub columns: Vec<u16>,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub version: u8,
    pub uid: &'static str,
    pub revision: u64,
    pub epoch: u64,
    pub size: i64,
    pub every: i64,
    /// From each instant on, an offset.
    pub shifts: Vec<[i64; 2]>,
    pub max_delay: i64,
    pub sources: Vec<Vec<Field>>,
    pub text: Vec<u8>,
    pub stages: Vec<Stage>,
    pub senders: usize,
    /// The senders take turns at this many of the sources.
    pub fed_sources: usize,
    /// Whether the senders have the fleet's key.
    pub from_centre: bool,
    pub readers: usize,
    pub outlets: Vec<Outlet>,
    /// The root of a relay's access list, which takes the place of any outlets.
    pub access: Option<[u8; 32]>,
}

pub fn load(column: u16) -> Op {
    (COLUMN, [column, 0, 0], 0)
}

impl Default for Plan {
    /// Sums the value by the key, in sliding windows.
    fn default() -> Self {
        let aggregate = Stage {
            from_source: true,
            ops: vec![load(1), load(2)],
            grouped: true,
            columns: vec![(0, TEXT)],
            folds: vec![(SUM, (1, INTEGER)), (MAX, (0, TEXT))],
            ..Stage::default()
        };
        let output = Stage {
            ops: vec![load(0), load(1), load(2), (CHECK, [1, 0, 0], 0)],
            columns: vec![(0, TEXT), (1, INTEGER), (2, TEXT)],
            ..Stage::default()
        };
        Self {
            version: 1,
            uid: UID,
            revision: 1,
            epoch: 1,
            size: 2 * PANE,
            every: PANE,
            shifts: vec![],
            // Rows may come a second out of order, which in most tests is always enough.
            max_delay: 1_000_000,
            sources: vec![vec![TEXT, INTEGER]],
            text: b"constants".into(),
            stages: vec![aggregate, output],
            senders: 1,
            fed_sources: 1,
            from_centre: false,
            readers: 1,
            outlets: vec![],
            access: None,
        }
    }
}

fn field(&(kind, max_bytes): &Field) -> Vec<u8> {
    bytes![[kind], max_bytes.to_le_bytes()]
}

fn cell((register, stored): &Cell) -> Vec<u8> {
    bytes![register.to_le_bytes(), field(stored)]
}

fn stage(stage: &Stage) -> Vec<u8> {
    let op = |(code, operands, value): &Op| {
        bytes![[*code], operands.map(u16::to_le_bytes).as_flattened(), value.to_le_bytes()]
    };
    let by = |function| if matches!(function, FIRST | LAST) { stage.by.to_le_bytes().into() } else { vec![] };
    bytes![
        [u8::from(stage.from_source)],
        stage.from.to_le_bytes(),
        list(&stage.ops, op),
        [u8::from(stage.grouped)],
        list(&stage.columns, cell),
        list(&stage.folds, |(function, stored)| bytes![[*function], cell(stored), by(*function)]),
    ]
}

fn stage_of_version_2(this: &Stage) -> Vec<u8> {
    let order = bytes![list(&this.order, |&down| vec![down.into()]), this.limit.to_le_bytes(), this.per.to_le_bytes()];
    let sets = bytes![this.also.to_le_bytes(), this.join.to_le_bytes(), this.keys.to_le_bytes()];
    bytes![stage(this), order, [u8::from(this.previous)], sets]
}

fn outlet(this: &Outlet) -> Vec<u8> {
    let [by, columns] = [&this.by, &this.columns].map(|columns| list(columns, |column| column.to_le_bytes().into()));
    let share = bytes![this.partition.to_le_bytes(), this.partitions.to_le_bytes(), by, columns];
    bytes![[this.partition as u8; 16], this.to, share, blob(UID), blob(NODE), blob("lab/total")]
}

impl Plan {
    fn program(&self) -> Vec<u8> {
        let source = |fields: &Vec<Field>| bytes![SCHEMA, self.max_delay.to_le_bytes(), list(fields, field)];
        let window = bytes![self.size.to_le_bytes(), self.every.to_le_bytes()];
        let sources = bytes![list(&self.sources, source), blob(&self.text)];
        if self.version == 1 {
            return bytes![window, sources, list(&self.stages, stage)];
        }
        let shifts = list(&self.shifts, |shift| shift.map(i64::to_le_bytes).concat());
        bytes![le!(-i64::from(self.version) => i64), window, shifts, sources, list(&self.stages, stage_of_version_2)]
    }

    pub fn signed(&self) -> Vec<u8> {
        FLEET.sign(&self.unsigned())
    }

    pub fn unsigned(&self) -> Vec<u8> {
        let sources: Vec<usize> = (0..self.senders).map(|sender| sender % self.fed_sources).collect();
        let sender = if self.from_centre { &FLEET } else { &SENDER };
        let (format, last) = match self.access {
            Some(root) => (3, root.into()),
            None if self.outlets.is_empty() => (1, vec![]),
            None => (2, list(&self.outlets, outlet)),
        };
        bytes![
            b"TLP",
            [format],
            blob(self.uid),
            blob(NODE),
            self.revision.to_le_bytes(),
            self.epoch.to_le_bytes(),
            blob(self.program()),
            list(&sources, |source| bytes![blob("gateway"), le!(*source => u16), sender.points]),
            list(&vec![(); self.readers], |()| bytes![blob("dashboard"), SENDER.points]),
            blob("{}"),
            last,
        ]
    }
}
