//! Runs a stage's ops over a batch of rows, one column at a time. `wire/op.go` defines each op.
//!
//! Every op runs on every row, live or not, so loops have no branches and vectorise. A value that
//! overflows only marks its row; it fails the window if it reaches a `Check` while the row is live.

#[cfg(feature = "lua")]
mod script;

use crate::Result;
use crate::codec::{Reader, well_formed};
use crate::failure::Failure;
use crate::kernel::vectorised;
use crate::limits::{BATCH_ROWS, STAGE_OPS};
use bytemuck::cast_slice_mut;

// The state of one row of a register. The greater of two operands' states wins.
pub const VALUE: u8 = 0;
pub const NULL: u8 = 1;
pub const FAILED: u8 = 2;

/// A value and its state.
pub type Datum = (u64, u8);

/// Enough for eight rows of the longest stage.
const CELLS: usize = 8 * STAGE_OPS;
pub const REGISTER_WORDS: usize = CELLS + CELLS / 8;

/// Makes the codes, and the list of them that gives each its number.
macro_rules! codes {
    ($($code:ident,)*) => {
        #[derive(Clone, Copy, PartialEq)]
        enum Code { $($code),* }
        const CODES: &[Code] = &[$($code),*];
    };
}
codes! {
    Column, Const, Text, Null, Filter, Check,
    AddInt, SubInt, MulInt, DivInt, ModInt, AbsInt,
    AddFloat, SubFloat, MulFloat, DivFloat, ModFloat, AbsFloat, Sqrt, Floor, Round, ToFloat, ToInt,
    EqInt, LtInt, LeInt, EqFloat, LtFloat, LeFloat, EqText, LtText, LeText, StartsWith, EndsWith, Contains,
    Not, And, Or, IsNull, Choose, Intact, Argument, Call, Returned,
}
use Code::*;

pub struct Op {
    code: Code,
    operands: [u16; 3],
    value: u64,
}

impl Op {
    /// Reads the op that writes `register`.
    pub fn read(reader: &mut Reader, register: usize) -> Result<Self> {
        let code = reader.one_of(CODES)?;
        let op = Self { code, operands: [reader.u16()?, reader.u16()?, reader.u16()?], value: reader.u64()? };
        well_formed(op.is_leaf() || op.operands.iter().all(|&operand| usize::from(operand) < register))?;
        well_formed(code != Check || op.value < u64::from(u16::MAX))?;
        well_formed(cfg!(feature = "lua") || !matches!(code, Argument | Call | Returned))?;
        Ok(op)
    }

    /// The input column that the op loads, if it loads one.
    pub fn column(&self) -> Option<usize> {
        (self.code == Column).then_some(usize::from(self.operands[0]))
    }

    fn is_leaf(&self) -> bool {
        matches!(self.code, Column | Const | Text | Null | Intact | Call | Returned)
    }
}

/// One register's rows. A string is an offset and a length in the lane's text: its constants, and then its buffer.
#[derive(Clone, Copy)]
pub struct Vector<'a> {
    pub values: &'a [u64],
    pub states: &'a [u8],
}

pub struct VectorMut<'a> {
    pub values: &'a mut [u64],
    pub states: &'a mut [u8],
}

pub fn string(offset: usize, size: usize) -> u64 {
    (offset as u64) << 32 | size as u64
}

/// Marks a string that is not in the lane's text, but among those that scripts have made for the batch.
const MADE: u64 = 1 << 63;

/// The value in a null row is arbitrary, so it may point anywhere.
#[inline(always)]
pub fn bytes([text, made]: [&[u8]; 2], string: u64) -> &[u8] {
    let (text, string) = if cfg!(feature = "lua") && string >= MADE { (made, string - MADE) } else { (text, string) };
    text.get((string >> 32) as usize..).and_then(|rest| rest.get(..string as u32 as usize)).unwrap_or_default()
}

pub fn float(value: f64) -> Datum {
    (value.to_bits(), if value.is_finite() { VALUE } else { FAILED })
}

fn int((value, overflowed): (i64, bool)) -> Datum {
    (value as u64, if overflowed { FAILED } else { VALUE })
}

fn truth(holds: bool) -> Datum {
    (u64::from(holds), VALUE)
}

fn unless(null: bool, datum: impl FnOnce() -> Datum) -> Datum {
    if null { (0, NULL) } else { datum() }
}

/// `&&` when `decisive` is 0, and `||` when it is 1.
fn logic(decisive: u64, a: Datum, b: Datum) -> Datum {
    if (a == (decisive, VALUE)) | (b == (decisive, VALUE)) { (decisive, VALUE) } else { (decisive ^ 1, a.1.max(b.1)) }
}

impl<'a> Vector<'a> {
    pub fn all_values(self) -> bool {
        self.states.iter().fold(VALUE, |any, state| any | state) == VALUE
    }

    #[inline(always)]
    fn data(self) -> impl Iterator<Item = Datum> + 'a {
        self.values.iter().copied().zip(self.states.iter().copied())
    }
}

impl VectorMut<'_> {
    #[inline(always)]
    pub fn set(&mut self, data: impl Iterator<Item = Datum>) {
        for ((value, state), datum) in self.values.iter_mut().zip(self.states.iter_mut()).zip(data) {
            (*value, *state) = datum;
        }
    }

    fn fill(&mut self, value: u64, state: u8) {
        self.values.fill(value);
        self.states.fill(state);
    }

    /// Sets each row to `op` of the operands' values, unless one of them is null or failed.
    #[inline(always)]
    fn apply(&mut self, a: Vector, b: Vector, op: impl Fn(u64, u64) -> Datum) {
        self.set(a.data().zip(b.data()).map(|(a, b)| {
            let ((value, state), inherited) = (op(a.0, b.0), a.1.max(b.1));
            (value, if inherited == VALUE { state } else { inherited })
        }));
    }

    #[inline(always)]
    fn ints(&mut self, a: Vector, b: Vector, op: impl Fn(i64, i64) -> Datum) {
        self.apply(a, b, |a, b| op(a as i64, b as i64));
    }

    #[inline(always)]
    fn floats(&mut self, a: Vector, b: Vector, op: impl Fn(f64, f64) -> Datum) {
        self.apply(a, b, |a, b| op(f64::from_bits(a), f64::from_bits(b)));
    }

    fn strings(&mut self, a: Vector, b: Vector, text: [&[u8]; 2], op: fn(&[u8], &[u8]) -> bool) {
        self.apply(a, b, |a, b| truth(op(bytes(text, a), bytes(text, b))));
    }
}

pub struct Registers<'a> {
    values: &'a mut [u64],
    states: &'a mut [u8],
    pub rows: usize,
    /// 1 for each row that no filter has dropped. While the ops run, 0 too for one that has failed a check.
    pub live: [u8; BATCH_ROWS],
    /// For each row that failed a check, one more than the step.
    pub failures: [u16; BATCH_ROWS],
    pub any_failure: bool,
    intact: bool,
    pub made: &'a mut [u8],
    #[cfg(feature = "lua")]
    pub scripts: script::Scripts,
}

impl<'a> Registers<'a> {
    pub fn new(memory: &'a mut [u64]) -> Self {
        let (values, states) = memory.split_at_mut(CELLS);
        Self {
            values,
            states: cast_slice_mut(states),
            rows: 0,
            live: [0; _],
            failures: [0; _],
            any_failure: false,
            intact: true,
            made: &mut [],
            #[cfg(feature = "lua")]
            scripts: script::Scripts::default(),
        }
    }

    /// The most rows that a batch for these ops may have.
    pub fn capacity(&self, ops: &[Op]) -> usize {
        let rows = CELLS / ops.len().max(1);
        #[cfg(feature = "lua")]
        let rows = rows.min(self.scripts.capacity(ops));
        rows.min(BATCH_ROWS)
    }

    /// Starts a batch in which every row is live. `intact` says that nothing has overflowed in its input.
    pub fn begin(&mut self, rows: usize, intact: bool) {
        (self.rows, self.intact) = (rows, intact);
        self.live[..rows].fill(1);
        if core::mem::take(&mut self.any_failure) {
            self.failures.fill(0);
        }
    }

    pub fn failure(&self, row: usize) -> Failure {
        let failure = Failure::of(self.failures[row]);
        #[cfg(feature = "lua")]
        let failure = Failure { detail: self.detail(row, failure.step), ..failure };
        failure
    }

    pub fn get(&self, register: u16) -> Vector<'_> {
        let cells = usize::from(register) * self.rows..(usize::from(register) + 1) * self.rows;
        Vector { values: &self.values[cells.clone()], states: &self.states[cells] }
    }

    /// Runs the ops. `load` fills a register from an input column.
    pub fn evaluate(&mut self, ops: &[Op], text: &[u8], load: &dyn Fn(usize, &mut VectorMut)) {
        #[cfg(feature = "lua")]
        self.begin_calls();
        for (register, op) in ops.iter().enumerate() {
            #[cfg(feature = "lua")]
            if op.code == Call {
                self.call(ops, register, text);
            }
            vectorised(
                #[inline(always)]
                || self.execute(register, op, text, load),
            );
        }
        // A row that failed goes on with the live ones: it has a pane to fail, and its absence would show in a size.
        if self.any_failure {
            self.live.iter_mut().zip(self.failures).for_each(|(live, failure)| *live |= u8::from(failure != 0));
        }
    }

    #[inline(always)]
    fn execute(&mut self, register: usize, op: &Op, text: &[u8], load: &dyn Fn(usize, &mut VectorMut)) {
        let (rows, text) = (self.rows, [text, self.made]);
        let (values, out_values) = self.values.split_at_mut(register * rows);
        let (states, out_states) = self.states.split_at_mut(register * rows);
        let mut out = VectorMut { values: &mut out_values[..rows], states: &mut out_states[..rows] };
        let [a, b, c] = op.operands.map(|operand| {
            let cells =
                if op.is_leaf() { 0..0 } else { usize::from(operand) * rows..(usize::from(operand) + 1) * rows };
            Vector { values: &values[cells.clone()], states: &states[cells] }
        });
        match op.code {
            Column => load(usize::from(op.operands[0]), &mut out),
            Const | Text => out.fill(op.value, VALUE),
            Intact => out.fill(self.intact.into(), VALUE),
            Null => out.fill(0, NULL),
            Argument | Call | Returned => {}
            Filter => self.live.iter_mut().zip(a.data()).for_each(|(live, a)| *live &= u8::from(a == (1, VALUE))),
            Check if a.states.iter().fold(0, |any, state| any | state) & FAILED == 0 => {}
            Check => {
                for (row, _) in a.states.iter().enumerate().filter(|(_, state)| **state == FAILED) {
                    if core::mem::take(&mut self.live[row]) == 1 {
                        (self.failures[row], self.any_failure) = (op.value as u16 + 1, true);
                    }
                }
            }

            AddInt => out.ints(a, b, |a, b| int(a.overflowing_add(b))),
            SubInt => out.ints(a, b, |a, b| int(a.overflowing_sub(b))),
            MulInt => out.ints(a, b, |a, b| int(a.overflowing_mul(b))),
            DivInt => out.ints(a, b, |a, b| unless(b == 0, || int(a.overflowing_div(b)))),
            ModInt => out.ints(a, b, |a, b| unless(b == 0, || int((a.wrapping_rem(b), false)))),
            AbsInt => out.ints(a, a, |a, _| int(a.overflowing_abs())),

            AddFloat => out.floats(a, b, |a, b| float(a + b)),
            SubFloat => out.floats(a, b, |a, b| float(a - b)),
            MulFloat => out.floats(a, b, |a, b| float(a * b)),
            DivFloat => out.floats(a, b, |a, b| unless(b == 0.0, || float(a / b))),
            ModFloat => out.floats(a, b, |a, b| unless(b == 0.0, || float(libm::fmod(a, b)))),
            AbsFloat => out.floats(a, a, |a, _| float(a.abs())),
            Sqrt => out.floats(a, a, |a, _| unless(a < 0.0, || float(libm::sqrt(a)))),
            Floor => out.floats(a, a, |a, _| float(libm::floor(a))),
            Round => out.floats(a, a, |a, _| float(libm::round(a))),
            ToFloat => out.ints(a, a, |a, _| float(a as f64)),
            ToInt => out.floats(a, a, |a, _| int((a as i64, !(i64::MIN as f64..-(i64::MIN as f64)).contains(&a)))),

            EqInt => out.ints(a, b, |a, b| truth(a == b)),
            LtInt => out.ints(a, b, |a, b| truth(a < b)),
            LeInt => out.ints(a, b, |a, b| truth(a <= b)),
            EqFloat => out.floats(a, b, |a, b| truth(a == b)),
            LtFloat => out.floats(a, b, |a, b| truth(a < b)),
            LeFloat => out.floats(a, b, |a, b| truth(a <= b)),
            EqText => out.strings(a, b, text, |a, b| a == b),
            LtText => out.strings(a, b, text, |a, b| a < b),
            LeText => out.strings(a, b, text, |a, b| a <= b),
            StartsWith => out.strings(a, b, text, <[u8]>::starts_with),
            EndsWith => out.strings(a, b, text, <[u8]>::ends_with),
            Contains => out.strings(a, b, text, |a, b| b.is_empty() || a.windows(b.len()).any(|part| part == b)),

            Not => out.apply(a, a, |a, _| truth(a == 0)),
            And => out.set(a.data().zip(b.data()).map(|(a, b)| logic(0, a, b))),
            Or => out.set(a.data().zip(b.data()).map(|(a, b)| logic(1, a, b))),
            IsNull => out.set(a.data().map(|(_, state)| (u64::from(state == NULL), state & FAILED))),
            Choose => out.set(a.data().zip(b.data().zip(c.data())).map(|(a, (b, c))| match a {
                (_, FAILED) => a,
                (1, VALUE) => b,
                _ => c,
            })),
        }
    }
}
