//! The signed plan. Commands only ever point into it: they carry no constant, column or code.
//!
//! The host can sign a plan with a fleet key of its own. It then gets keys that no sender seals to,
//! but the plan is still its input, so every index in one is checked here, once.

use crate::codec::{Kind, Reader, well_formed};
use crate::eval::Op;
use crate::keys::{self, Digest, Point, Public};
use crate::outlet::Outlet;
use crate::sink::Sink;
use crate::window::{Window, duration};
use crate::{Refusal, Result, limits};
use alloc::vec::Vec;
use sha2::{Digest as _, Sha256};

/// The latest version of the program's format that this TA runs.
const VERSION: u8 = if cfg!(feature = "lua") { 3 } else { 2 };

pub struct Plan {
    /// The version of the program's format.
    pub version: u8,
    /// Covers the program and its epoch. Sealed arrays are bound to it.
    pub computation: Digest,
    pub revision: u64,
    /// The revision that began this computation.
    pub epoch: u64,
    pub window: Window,
    pub sources: Vec<Source>,
    pub stages: Vec<Stage>,
    pub senders: Vec<Sender>,
    pub outlets: Vec<Outlet>,
    /// The root of a relay's access list.
    pub access: Option<Digest>,
}

/// The parts of a plan that are needed only while it is opened.
pub struct Preamble<'a> {
    pub digest: Digest,
    pub readers: Vec<Point>,
    pub uid: &'a [u8],
    pub node: &'a [u8],
    pub text: &'a [u8],
    pub shifts: &'a [u8],
    #[cfg_attr(not(feature = "lua"), expect(dead_code))]
    pub scripts: &'a [u8],
}

pub struct Source {
    pub schema: Digest,
    pub max_delay: i64,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(C, packed)]
pub struct Field {
    pub kind: Type,
    pub max_bytes: u16,
}

impl Field {
    pub fn read(reader: &mut Reader) -> Result<Self> {
        use Type::*;
        let kind = reader.one_of(&[Bool, Int32, Int64, Float32, Float64, String, Int64])?;
        Ok(Self { kind, max_bytes: reader.u16()? })
    }
}

/// A time is an `Int64` here.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Bool,
    Int32,
    Int64,
    Float32,
    Float64,
    String,
}

impl Type {
    /// The bytes of a cell in a frame.
    pub fn width(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Int32 | Self::Float32 | Self::String => 4,
            Self::Int64 | Self::Float64 => 8,
        }
    }
}

/// A set of stages, with a bit for each.
pub type Stages = u64;

pub fn members(set: Stages) -> impl Iterator<Item = usize> {
    (0..64 - set.leading_zeros() as usize).filter(move |stage| set >> stage & 1 == 1)
}

/// What a stage reads. `wire/program.go` defines each.
#[derive(Clone, Copy, PartialEq)]
pub enum From {
    Source(usize),
    Stages(Stages),
    Previous(Stages),
    Join { left: Stages, right: Stages, keys: usize },
}

impl From {
    pub fn sides(self) -> [Stages; 2] {
        match self {
            Self::Source(_) => [0, 0],
            Self::Stages(left) | Self::Previous(left) => [left, 0],
            Self::Join { left, right, .. } => [left, right],
        }
    }
}

pub struct Stage {
    pub from: From,
    pub ops: Vec<Op>,
    pub sink: Sink,
}

pub struct Sender {
    pub name: Digest,
    pub source: usize,
    pub key: Point,
    /// Whether it is the centre, which alone may bring parcels.
    pub is_centre: bool,
}

impl Plan {
    pub fn open<'a>(fleet: &Public, document: &'a [u8]) -> Result<(Self, Preamble<'a>)> {
        let signed = keys::verify(&fleet.sign, document)?;
        let (mut plan, format) = Reader::versioned(Kind::Plan, 3, signed)?;
        let (uid, node, revision, epoch) = (plan.name()?, plan.name()?, plan.u64()?, plan.u64()?);
        let program = plan.blob()?;
        let computation = Sha256::new().chain_update(epoch.to_le_bytes()).chain_update(program).finalize().into();

        // Minus the version stands where a program of version 1 has its window's size, which is never negative.
        let stated = |version: u8| Some((version, program.strip_prefix(&(-i64::from(version)).to_le_bytes())?));
        let (version, bytes) = (2..=VERSION).find_map(stated).unwrap_or((1, program));
        let mut program = Reader::new(bytes);
        let (window, shifts) = Window::read(&mut program, version)?;
        let sources = program.list(limits::SOURCES, |source| {
            let (schema, max_delay) = (source.array()?, duration(source)?);
            Ok(Source { schema, max_delay, fields: source.list(limits::COLUMNS, Field::read)? })
        })?;
        let text = program.blob()?;
        let stages = program.list(limits::STAGES, |stage| read_stage(stage, version))?;
        let scripts = &bytes[program.position()..];
        well_formed(scripts.is_empty() == (version < 3))?;
        well_formed(text.len() <= limits::TEXT_BYTES)?;
        check_stages(&stages, &sources, window)?;

        let senders = plan.list(limits::SENDERS, |sender| {
            let (name, source) = (keys::digest(sender.name()?), usize::from(sender.u16()?));
            well_formed(stages.iter().any(|stage| stage.from == From::Source(source)))?;
            let key = Public::read(sender)?.sign;
            Ok(Sender { name, source, key, is_centre: key == fleet.sign })
        })?;
        let readers =
            plan.list(limits::READERS, |reader| reader.name().and_then(|_| Ok(Public::read(reader)?.seal)))?;
        plan.blob()?; // the manifest, which is for people and senders
        let outlet = |outlet: &mut Reader| Outlet::read(outlet, &stages[stages.len() - 1].sink);
        let outlets = if format == 2 { plan.list(limits::OUTLETS, outlet)? } else { Vec::new() };
        let access = if format == 3 { Some(plan.array()?) } else { None };
        plan.end()?;

        let plan = Self { version, computation, revision, epoch, window, sources, stages, senders, outlets, access };
        Ok((plan, Preamble { digest: keys::digest(signed), readers, uid, node, text, shifts, scripts }))
    }

    /// The sink whose layout results have.
    pub fn output(&self) -> &Sink {
        &self.stages[self.stages.len() - 1].sink
    }

    /// The sink that stands for a set of stages that some stage reads.
    pub fn sink(&self, set: Stages) -> &Sink {
        &self.stages[set.trailing_zeros() as usize].sink
    }
}

fn read_stage(reader: &mut Reader, version: u8) -> Result<Stage> {
    let (from_source, index) = (reader.flag()?, usize::from(reader.u16()?));
    let mut registers = 0;
    let ops = reader.list(limits::STAGE_OPS, |op| {
        registers += 1;
        Op::read(op, registers - 1)
    })?;
    let sink = Sink::read(reader, ops.len(), version, from_source)?;
    let more =
        if version > 1 { (reader.flag()?, reader.u64()?, reader.u64()?, reader.u16()?) } else { (false, 0, 0, 0) };
    well_formed(index < limits::STAGES)?;
    let from = match (from_source, more) {
        (true, (false, 0, 0, 0)) => From::Source(index),
        (false, (true, 0, 0, 0)) => From::Previous(1 << index),
        (false, (false, also, 0, 0)) => From::Stages(1 << index | also),
        (false, (false, also, right @ 1.., keys)) => From::Join { left: 1 << index | also, right, keys: keys.into() },
        _ => return Err(Refusal::Malformed),
    };
    Ok(Stage { from, sink, ops })
}

/// The sink that stands for a set of stages, if they are all in `stages` and have one layout.
fn shared_sink(stages: &[Stage], set: Stages) -> Option<&Sink> {
    let first = &stages.get(members(set).next()?)?.sink;
    members(set).all(|stage| stages.get(stage).is_some_and(|stage| stage.sink.has_layout_of(first))).then_some(first)
}

/// How many columns a stage reads, if it can read what it names.
fn input_width(stages: &[Stage], sources: &[Source], index: usize) -> Option<usize> {
    let earlier = &stages[..index];
    match stages[index].from {
        From::Source(source) => Some(1 + sources.get(source)?.fields.len()),
        From::Stages(set) => Some(shared_sink(earlier, set)?.width()),
        From::Previous(set) => shared_sink(stages, set).filter(|sink| sink.is_plain()).map(Sink::width),
        From::Join { left, right, keys } => {
            let (left, right) = (shared_sink(earlier, left)?, shared_sink(earlier, right)?);
            let alike = left.columns.iter().zip(&right.columns).take(keys).all(|(a, b)| a.field.kind == b.field.kind);
            // A join may read the right rows of a key again, and a merger that limits or combines cannot go back.
            let steady = right.order.limit == 0 && (!right.grouped || right.columns.len() == keys);
            let joins = alike && steady && left.order.ascends(keys) && right.order.ascends(keys);
            joins.then(|| left.width() + right.width() + 1)
        }
    }
}

fn check_stages(stages: &[Stage], sources: &[Source], window: Window) -> Result<()> {
    let output = &stages.last().ok_or(Refusal::Malformed)?.sink;
    for (index, stage) in stages.iter().enumerate() {
        let columns = input_width(stages, sources, index).ok_or(Refusal::Malformed)?;
        well_formed(stage.ops.iter().filter_map(Op::column).all(|column| column < columns))?;
        well_formed(window.exists() || (matches!(stage.from, From::Source(_)) && stage.sink.has_layout_of(output)))?;
    }
    well_formed(output.is_plain() && stages.iter().map(|stage| stage.ops.len()).sum::<usize>() <= limits::PROGRAM_OPS)
}
