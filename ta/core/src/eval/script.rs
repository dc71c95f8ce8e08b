//! The op that calls a script. Only the large TA has this file. `wire/script.go` defines scripts.
//!
//! A call can take a million steps to fail, so a window that has failed runs as few more as it can. Its failure must
//! still be the same in any order of rows. So each row has a *rank*, a hash of what the script sees of it, and the
//! failure of the least rank stands. A row that ranks after a known failure need not run, and of n rows only about
//! ln n rank before all that came earlier.

use super::{Code, Datum, MADE, NULL, Op, Registers, VALUE, bytes, string};
use crate::array::GOLDEN;
use crate::codec::{Reader, filled, reserve, well_formed};
use crate::failure::DETAIL_BYTES;
use crate::limits::{BATCH_ROWS, COLUMNS, ROW_WORDS};
use crate::plan::{Field, Stage, Type};
use crate::window::Window;
use crate::{Platform, Refusal, Result};
use alloc::vec::Vec;
use bytemuck::cast_slice_mut;
use tidelock_lua::{Column, Failure, MEMORY_WORDS, Sandbox, Task, Value};

const SCRIPTS: usize = 64;
const CODE_BYTES: usize = 64 << 10;
/// The strings that the scripts give for one batch.
const MADE_BYTES: usize = 64 << 10;
/// An ingest gives its thread back after so many steps, as OP-TEE has few for all pipelines.
const TURN_STEPS: u64 = 1 << 26;
/// The panes whose failures are known at once.
const PANES: usize = 256;

struct Script {
    task: Task,
    step: u16,
    keys: usize,
    inputs: Vec<Type>,
    outputs: usize,
    /// The most bytes of the strings that it gives for a row.
    made_bytes: usize,
}

#[derive(Default)]
pub struct Scripts {
    sandbox: Option<Sandbox>,
    scripts: Vec<Script>,
    made_bytes: usize,
    /// For each row that a script has failed.
    pub details: &'static mut [[u8; DETAIL_BYTES]],
    /// The pane of each row, if a failure fails its whole window.
    panes: Vec<i64>,
    windowed: bool,
    /// The pane, the step and the rank of the least failure that this frame or run has met in it.
    known: Vec<Option<(i64, u16, u64)>>,
    any_known: bool,
    /// The keys of the group that a reduce is in, if any, and their strings.
    group: Option<usize>,
    keys: Vec<Datum>,
    key_text: &'static mut [u8],
    /// The row of the batch that stands for the end of the input.
    end: Option<usize>,
}

fn read_column<'a>(reader: &mut Reader<'a>) -> Result<(Type, Column<'a>)> {
    use tidelock_lua::Type as Lua;
    let (name, Field { kind, max_bytes }) = (reader.name()?, Field::read(reader)?);
    let lua = [Lua::Bool, Lua::Int32, Lua::Int64, Lua::Float32, Lua::Float64, Lua::String][kind as usize];
    Ok((kind, Column { name, kind: lua, max_bytes }))
}

fn text_bytes(columns: &[Column]) -> usize {
    columns.iter().map(|column| usize::from(column.max_bytes)).sum()
}

impl Scripts {
    fn add(&mut self, reader: &mut Reader, sandbox: &mut Sandbox, code_bytes: &mut usize) -> Result<()> {
        let task = [Task::Filter, Task::Map, Task::First].get(usize::from(reader.u8()?).wrapping_sub(1));
        let (task, step, code) = (*task.ok_or(Refusal::Malformed)?, reader.u16()?, reader.blob()?);
        let keys = reader.count(if task == Task::First { COLUMNS } else { 0 })?;
        let (mut types, mut columns) = (reserve(COLUMNS)?, reserve(2 * COLUMNS)?);
        for _ in 0..reader.count(COLUMNS)? {
            read_column(reader).map(|(kind, column)| (types.push(kind), columns.push(column)))?;
        }
        for _ in 0..reader.count(if task == Task::Filter { 0 } else { COLUMNS })? {
            columns.push(read_column(reader)?.1);
        }
        let (inputs, outputs) = columns.split_at(types.len());
        *code_bytes += code.len();
        well_formed(*code_bytes <= CODE_BYTES && step < u16::MAX - 1 && keys <= inputs.len().min(outputs.len()))?;
        well_formed(text_bytes(&outputs[..keys]) <= 8 * ROW_WORDS)?;
        sandbox.add(code, task == Task::First, inputs, &outputs[keys..]).ok_or(Refusal::Full)?;
        let (outputs, made_bytes) = (outputs.len(), text_bytes(outputs));
        self.scripts.push(Script { task, step, keys, inputs: types, outputs, made_bytes });
        Ok(())
    }

    /// The stage's calls, each with its register.
    fn calls<'a>(&'a self, ops: &'a [Op]) -> impl Iterator<Item = (usize, Option<&'a Script>)> {
        let calls = ops.iter().enumerate().filter(|(_, op)| op.code == Code::Call);
        calls.map(|(register, op)| (register, self.scripts.get(op.value as usize)))
    }

    /// The most rows whose strings are sure to fit.
    pub(super) fn capacity(&self, ops: &[Op]) -> usize {
        MADE_BYTES / self.calls(ops).filter_map(|(_, script)| Some(script?.made_bytes)).sum::<usize>().max(1)
    }

    /// Begins a frame or a run. Nothing outlasts one, since the host could have thrown away what it gave.
    pub fn begin(&mut self, window: Window) {
        if core::mem::take(&mut self.any_known) {
            self.known.fill(None);
        }
        self.panes.fill(0);
        (self.windowed, self.group, self.end) = (window.exists(), None, None);
    }

    pub fn place(&mut self, window: Window, times: &[i64], (earliest, latest): (i64, i64)) {
        let one = Some(window.pane(earliest)).filter(|&pane| pane == window.pane(latest));
        self.panes.iter_mut().zip(times).for_each(|(pane, &time)| *pane = one.unwrap_or_else(|| window.pane(time)));
    }

    /// Whether the scripts have had their turn. If so, the next one begins.
    pub fn end_turn(&mut self) -> bool {
        self.sandbox.as_mut().filter(|sandbox| sandbox.steps >= TURN_STEPS).map(|sandbox| sandbox.steps = 0).is_some()
    }

    /// A reduce gives a group's row in place of the row after its last. Returns a batch's size with one for the last group.
    pub fn pad(&mut self, ops: &[Op], rows: usize, ends: bool) -> usize {
        let reduces = self.calls(ops).any(|(_, script)| script.is_some_and(|script| script.task == Task::First));
        self.end = (reduces && ends).then_some(rows);
        rows + usize::from(self.end.is_some())
    }
}

impl Registers<'static> {
    /// Reads and compiles the program's scripts. Their memory is beyond the lane's budget.
    pub fn with_scripts<P: Platform>(mut self, listed: &[u8], stages: &[Stage]) -> Result<Self> {
        let scripts = &mut self.scripts;
        if !listed.is_empty() {
            let words = MEMORY_WORDS + ROW_WORDS + (MADE_BYTES + BATCH_ROWS * DETAIL_BYTES) / 8;
            let (interpreter, memory) = P::memory(words).ok_or(Refusal::Full)?.split_at_mut(MEMORY_WORDS);
            let (key_text, memory) = cast_slice_mut(memory).split_at_mut(8 * ROW_WORDS);
            let (made, details) = memory.split_at_mut(MADE_BYTES);
            (self.made, scripts.key_text, scripts.details) = (made, key_text, details.as_chunks_mut().0);
            (scripts.panes, scripts.known) = (filled(BATCH_ROWS, || 0)?, filled(PANES, || None)?);
            (scripts.scripts, scripts.keys) = (reserve(SCRIPTS)?, filled(COLUMNS, || (0, NULL))?);

            let mut sandbox = Sandbox::new(interpreter).ok_or(Refusal::Full)?;
            let (mut reader, mut code_bytes) = (Reader::new(listed), 0);
            (0..reader.count(SCRIPTS)?).try_for_each(|_| scripts.add(&mut reader, &mut sandbox, &mut code_bytes))?;
            reader.end()?;
            scripts.sandbox = Some(sandbox);
        }
        for Stage { ops, .. } in stages {
            let all = |ops: Option<&[Op]>, code| ops.is_some_and(|ops| ops.iter().all(|op| op.code == code));
            for (at, script) in scripts.calls(ops) {
                let script = script.ok_or(Refusal::Malformed)?;
                well_formed(all(ops.get(at.wrapping_sub(script.inputs.len())..at), Code::Argument))?;
                well_formed(all(ops.get(at + 1..at + 1 + script.outputs), Code::Returned))?;
            }
            well_formed(scripts.capacity(ops) > 0)?;
        }
        Ok(self)
    }
}

/// One call op over a batch.
struct Call<'a> {
    script: &'a Script,
    arguments: &'a [Op],
    rows: usize,
    /// All the registers, and the first of those that take its results.
    values: &'a mut [u64],
    states: &'a mut [u8],
    results: usize,
    text: &'a [u8],
    made: &'a mut [u8],
    made_bytes: &'a mut usize,
}

fn value(kind: Type, (word, state): Datum, text: [&[u8]; 2]) -> Value<'_> {
    match kind {
        _ if state != VALUE => Value::Null,
        Type::String => Value::Text(bytes(text, word)),
        _ => Value::Word(word),
    }
}

/// Copies a string to the free end of `room`. A compiled plan has left enough of it.
fn keep(value: Value, room: &mut [u8], used: &mut usize) -> Datum {
    match value {
        Value::Null => (0, NULL),
        Value::Word(word) => (word, VALUE),
        Value::Text(text) => {
            let (start, size) = (*used, text.len().min(room.len() - *used));
            room[start..][..size].copy_from_slice(&text[..size]);
            *used += size;
            (string(start, size) | MADE, VALUE)
        }
    }
}

impl Call<'_> {
    fn argument(&self, row: usize, column: usize) -> Value<'_> {
        let cell = usize::from(self.arguments[column].operands[0]) * self.rows + row;
        value(self.script.inputs[column], (self.values[cell], self.states[cell]), [self.text, self.made])
    }

    fn give<'v>(&mut self, row: usize, results: impl Iterator<Item = Value<'v>>) {
        for (register, result) in (self.results..).zip(results) {
            let cell = register * self.rows + row;
            (self.values[cell], self.states[cell]) = keep(result, self.made, self.made_bytes);
        }
    }

    fn rank(&self, row: usize) -> u64 {
        let mix = |state: u64, word: u64| {
            let product = u128::from(state ^ word) * u128::from(GOLDEN);
            (product >> 64) as u64 ^ product as u64
        };
        (0..self.arguments.len()).fold(GOLDEN, |state, column| match self.argument(row, column) {
            Value::Null => mix(state, 0),
            Value::Word(word) => mix(mix(state, 1), word),
            Value::Text(text) => {
                text.iter().fold(mix(state, 2 + text.len() as u64), |state, &byte| mix(state, byte.into()))
            }
        })
    }
}

impl Registers<'_> {
    pub(super) fn begin_calls(&mut self) {
        self.scripts.made_bytes = 0;
    }

    /// Runs the script that this op calls on each live row.
    pub(super) fn call(&mut self, ops: &[Op], register: usize, text: &[u8]) {
        let Self { values, states, rows, live, failures, any_failure, made, scripts: all, .. } = self;
        let (index, rows, Some(sandbox)) = (ops[register].value as usize, *rows, &mut all.sandbox) else { return };
        let script = &all.scripts[index];
        let (arguments, results) = (&ops[register - script.inputs.len()..register], register + 1);
        states[results * rows..][..script.outputs * rows].fill(NULL);
        let made_bytes = &mut all.made_bytes;
        let mut call = Call { script, arguments, rows, values, states, results, text, made, made_bytes };
        // A group's rows come in one order, so its first failure stands.
        let rank = |call: &Call, row| if script.task == Task::First { 0 } else { call.rank(row) };

        for row in 0..rows {
            let pane = all.panes[row];
            let known = &mut all.known[((pane as u64).wrapping_mul(GOLDEN) >> 32) as usize % PANES];
            let moot =
                |known: (i64, u16, u64)| known.0 == pane && (known.1, known.2) <= (script.step, rank(&call, row));
            if core::mem::take(&mut live[row]) == 0 || known.is_some_and(moot) {
                continue;
            }
            let kept = match script.task {
                Task::First => {
                    let group = Group { open: &mut all.group, keys: &mut all.keys[..script.keys], text: all.key_text };
                    group.reduce(sandbox, index, &mut call, row, all.end == Some(row))
                }
                task => sandbox
                    .call(index, task, |column| call.argument(row, column))
                    .map(|fields| fields.map(|fields| call.give(row, fields)).is_some()),
            };
            match kept {
                Ok(kept) => live[row] = kept.into(),
                Err(failure) => {
                    let rank = rank(&call, row);
                    (failures[row], *any_failure) = (all.scripts[usize::from(failure.script)].step + 1, true);
                    all.details[row] = detail(rank, &failure);
                    (*known, all.any_known) = (all.windowed.then_some((pane, script.step, rank)), true);
                }
            }
        }
    }

    /// The detail of a row that has failed in this step. A check leaves none.
    pub(super) fn detail(&self, row: usize, step: u16) -> [u8; DETAIL_BYTES] {
        let scripted = self.scripts.scripts.iter().any(|script| script.step + 1 == step);
        if scripted { self.scripts.details[row] } else { [0; _] }
    }
}

struct Group<'a> {
    /// The script whose group is under way.
    open: &'a mut Option<usize>,
    keys: &'a mut [Datum],
    text: &'a mut [u8],
}

impl Group<'_> {
    fn key(&self, script: &Script, key: usize) -> Value<'_> {
        value(script.inputs[key], self.keys[key], [&[], self.text])
    }

    /// Folds a row in. Returns whether it has ended a group, whose results are then in its place.
    fn reduce(
        self,
        sandbox: &mut Sandbox,
        index: usize,
        call: &mut Call,
        row: usize,
        is_end: bool,
    ) -> core::result::Result<bool, Failure> {
        let (script, was_open) = (call.script, self.open.take() == Some(index));
        let goes_on =
            was_open && !is_end && (0..script.keys).all(|key| self.key(script, key) == call.argument(row, key));
        if was_open && !goes_on {
            let fields = sandbox.call(index, Task::Finish, |_| Value::Null)?.into_iter().flatten();
            call.give(row, (0..script.keys).map(|key| self.key(script, key)).chain(fields));
        }
        if !is_end {
            let mut used = 0;
            for key in (0..script.keys).filter(|_| !goes_on) {
                self.keys[key] = keep(call.argument(row, key), self.text, &mut used);
            }
            sandbox.call(index, if goes_on { Task::Next } else { Task::First }, |column| call.argument(row, column))?;
            *self.open = Some(index);
        }
        Ok(was_open && !goes_on)
    }
}

/// Details are compared as bytes, so the rank leads.
fn detail(rank: u64, failure: &Failure) -> [u8; DETAIL_BYTES] {
    let (mut detail, message) = ([0; DETAIL_BYTES], failure.message());
    detail[..8].copy_from_slice(&rank.to_be_bytes());
    detail[8..10].copy_from_slice(&failure.line.to_le_bytes());
    (detail[10], detail[11]) = (failure.kind as u8, message.len() as u8);
    detail[12..][..message.len()].copy_from_slice(message);
    detail
}
