//! The signed plan. Commands only ever point into it: they carry no constant, column or code.
//!
//! The host can sign a plan with a fleet key of its own. It then gets keys that no sender seals to,
//! but the plan is still its input, so every index in one is checked here, once.

use crate::codec::{Kind, Reader, well_formed};
use crate::eval::Op;
use crate::keys::{self, Digest, Point, Public};
use crate::sink::Sink;
use crate::{Refusal, Result, limits};
use alloc::vec::Vec;
use sha2::{Digest as _, Sha256};

pub struct Plan {
    pub digest: Digest,
    /// Covers the program and its epoch. Sealed arrays are bound to it.
    pub computation: Digest,
    pub revision: u64,
    /// The revision that began this computation.
    pub epoch: u64,
    pub window: Window,
    pub sources: Vec<Source>,
    pub stages: Vec<Stage>,
    pub senders: Vec<Sender>,
    pub readers: Vec<Point>,
}

/// The parts of a plan that are needed only while it is opened.
pub struct Preamble<'a> {
    pub uid: &'a [u8],
    pub node: &'a [u8],
    pub text: &'a [u8],
}

/// Both are 0 for a plan without a window, which has one endless pane, at 0.
#[derive(Clone, Copy)]
pub struct Window {
    pub size: i64,
    pub every: i64,
}

impl Window {
    pub fn exists(self) -> bool {
        self.size > 0
    }

    /// The start of the pane that holds `time`.
    pub fn floor(self, time: i64) -> i64 {
        match time {
            _ if !self.exists() => 0,
            limits::DAWN | limits::DUSK => time,
            _ => time - time.rem_euclid(self.every),
        }
    }
}

pub struct Source {
    pub schema: Digest,
    pub max_delay: i64,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy)]
pub struct Field {
    pub kind: Type,
    pub max_bytes: u16,
}

impl Field {
    pub fn read(reader: &mut Reader) -> Result<Self> {
        let kind = match reader.u8()? {
            1 => Type::Bool,
            2 => Type::Int32,
            3 | 7 => Type::Int64,
            4 => Type::Float32,
            5 => Type::Float64,
            6 => Type::String,
            _ => return Err(Refusal::Malformed),
        };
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

#[derive(Clone, Copy, PartialEq)]
pub enum From {
    Source(usize),
    Stage(usize),
}

pub struct Stage {
    pub from: From,
    pub ops: Vec<Op>,
    pub sink: Sink,
}

pub struct Sender {
    pub name: Digest,
    pub source: usize,
    /// The stage that reads its source.
    pub stage: usize,
    pub key: Point,
}

impl Plan {
    pub fn open<'a>(fleet: &Public, document: &'a [u8]) -> Result<(Self, Preamble<'a>)> {
        let signed = keys::verify(&fleet.sign, document)?;
        let mut plan = Reader::document(Kind::Plan, signed)?;
        let (uid, node, revision, epoch) = (plan.name()?, plan.name()?, plan.u64()?, plan.u64()?);
        let program = plan.blob()?;
        let computation = Sha256::new().chain_update(epoch.to_le_bytes()).chain_update(program).finalize().into();

        let mut program = Reader::new(program);
        let window = Window { size: duration(&mut program)?, every: duration(&mut program)? };
        well_formed(window.exists() == (window.every > 0) && window.size % window.every.max(1) == 0)?;
        let sources = program.list(limits::SOURCES, |source| {
            let (schema, max_delay) = (source.array()?, duration(source)?);
            Ok(Source { schema, max_delay, fields: source.list(limits::COLUMNS, Field::read)? })
        })?;
        let text = program.blob()?;
        let stages = program.list(limits::STAGES, read_stage)?;
        program.end()?;
        well_formed(text.len() <= limits::TEXT_BYTES)?;
        check_stages(&stages, &sources, window)?;

        let senders = plan.list(limits::SENDERS, |sender| {
            let (name, source) = (keys::digest(sender.name()?), usize::from(sender.u16()?));
            let stage = stages.iter().position(|stage| stage.from == From::Source(source));
            Ok(Sender { name, source, stage: stage.ok_or(Refusal::Malformed)?, key: Public::read(sender)?.sign })
        })?;
        let readers =
            plan.list(limits::READERS, |reader| reader.name().and_then(|_| Ok(Public::read(reader)?.seal)))?;
        plan.blob()?; // the manifest, which is for people and senders
        plan.end()?;

        let digest = keys::digest(signed);
        let plan = Self { digest, computation, revision, epoch, window, sources, stages, senders, readers };
        Ok((plan, Preamble { uid, node, text }))
    }
}

fn duration(reader: &mut Reader) -> Result<i64> {
    let micros = reader.i64()?;
    well_formed(micros >= 0 && limits::TIME.contains(&micros))?;
    Ok(micros)
}

fn read_stage(reader: &mut Reader) -> Result<Stage> {
    let (from_source, index) = (reader.flag()?, usize::from(reader.u16()?));
    let from = if from_source { From::Source(index) } else { From::Stage(index) };
    let mut registers = 0;
    let ops = reader.list(limits::STAGE_OPS, |op| {
        registers += 1;
        Op::read(op, registers - 1)
    })?;
    Ok(Stage { from, sink: Sink::read(reader, ops.len())?, ops })
}

fn check_stages(stages: &[Stage], sources: &[Source], window: Window) -> Result<()> {
    for (index, stage) in stages.iter().enumerate() {
        let columns = match stage.from {
            From::Source(source) => sources.get(source).map(|source| 1 + source.fields.len()),
            From::Stage(earlier) => stages[..index].get(earlier).map(|earlier| earlier.sink.width()),
        };
        let columns = columns.ok_or(Refusal::Malformed)?;
        well_formed(stage.ops.iter().filter_map(Op::column).all(|column| column < columns))?;
    }
    well_formed(stages.iter().map(|stage| stage.ops.len()).sum::<usize>() <= limits::PROGRAM_OPS)?;
    well_formed(stages.last().is_some_and(|output| !output.sink.grouped) && (window.exists() || stages.len() == 1))
}
