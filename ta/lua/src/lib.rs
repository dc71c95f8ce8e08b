//! Lua 5.4 in a sandbox. It is trusted, as part of the large TA, and the scripts and rows that it is given are not.
//!
//! A call is a pure function of its row: it starts from a snapshot of the interpreter, and is stopped at a limit of
//! steps, memory or depth that it cannot catch. The sandbox is in C, in `c/`, since Lua leaves a function by `longjmp`.
//! This crate is the safe way into it. `docs/lua.md` says what a script sees.
#![no_std]

extern crate alloc;

mod host;

use alloc::vec::Vec;
use core::ffi::c_void;
use core::{ptr, slice};

/// All that the interpreter has: its image, a snapshot of that, and the heap of a call.
pub const MEMORY_WORDS: usize = (768 << 10) / 8;
pub const MESSAGE_BYTES: usize = 116;

/// Why a call failed. The values are part of the formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Kind {
    /// The script raised an error, and did not catch it.
    Error = 1,
    Steps,
    Memory,
    Recursion,
    /// What it returned does not fit its fields.
    Result,
    Syntax,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: Kind,
    /// The script, in the order of their adding, and its line from 1, or 0 if it was at none.
    pub script: u16,
    pub line: u16,
    size: u8,
    message: [u8; MESSAGE_BYTES],
}

impl Failure {
    /// The start of Lua's message, which can be any bytes. A limit has none.
    pub fn message(&self) -> &[u8] {
        &self.message[..self.size.into()]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Type {
    Bool = 1,
    Int32,
    Int64,
    Float32,
    Float64,
    String,
}

/// An entry of `row`, or of the table that a script returns.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    pub name: &'a [u8],
    pub kind: Type,
    pub max_bytes: u16,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    /// 0 or 1, an integer, or the bits of a float of 64, as its column says.
    Word(u64),
    Text(&'a [u8]),
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum Task {
    Filter,
    Map,
    /// A reduce of a group's first row, and of a later one. Any other call in between loses `acc`.
    First,
    Next,
    /// Reads the fields of the last `acc`.
    Finish,
}

#[repr(C)]
struct Cell {
    name: *mut c_void,
    word: u64,
    text: *const u8,
    max_bytes: u16,
    kind: Type,
    null: bool,
}

#[repr(C)]
struct Request {
    text: *const u8,
    size: usize,
    handle: *mut c_void,
    inputs: *const Cell,
    outputs: *mut Cell,
    input_count: u32,
    output_count: u32,
    task: Task,
    kept: u32,
    line: u32,
    steps: u32,
}

impl Request {
    fn new(text: &[u8], task: Task) -> Self {
        let (size, text, handle, inputs, outputs) =
            (text.len(), text.as_ptr(), ptr::null_mut(), ptr::null(), ptr::null_mut());
        Self { text, size, handle, inputs, outputs, input_count: 0, output_count: 0, task, kept: 0, line: 0, steps: 0 }
    }
}

// SAFETY: these are the declarations in c/sandbox.c.
unsafe extern "C" {
    fn sandbox_open(memory: *mut u64, host: &host::Host) -> bool;
    fn sandbox_close();
    fn sandbox_compile(request: &mut Request) -> u32;
    fn sandbox_name(request: &mut Request) -> u32;
    fn sandbox_finish(request: &mut Request) -> u32;
    fn sandbox_call(request: &mut Request) -> u32;
}

struct Script {
    code: *mut c_void,
    /// Its inputs, and then its outputs.
    cells: Vec<Cell>,
    inputs: usize,
}

/// The C side keeps its state in statics, so there is one at a time.
pub struct Sandbox {
    scripts: Vec<Script>,
    finished: bool,
    /// What its calls have taken, for whoever wants to count.
    pub steps: u64,
    /// If a script does not compile or fit, every call fails as that did.
    broken: Option<Failure>,
}

/// The fields that a call gave.
pub struct Fields<'a>(slice::Iter<'a, Cell>);

impl<'a> Iterator for Fields<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        self.0.next().map(|cell| match cell.kind {
            _ if cell.null => Value::Null,
            // SAFETY: the string is on Lua's stack until the next call, which this borrow of the sandbox holds off.
            Type::String => Value::Text(unsafe { slice::from_raw_parts(cell.text, cell.word as usize) }),
            _ => Value::Word(cell.word),
        })
    }
}

impl Sandbox {
    /// Returns none if there is a sandbox already, or the memory has fewer than `MEMORY_WORDS`.
    pub fn new(memory: &'static mut [u64]) -> Option<Self> {
        // SAFETY: the memory is large enough, and ours for good.
        let opened = memory.len() >= MEMORY_WORDS && unsafe { sandbox_open(memory.as_mut_ptr(), &host::HOST) };
        opened.then(|| Self { scripts: Vec::new(), finished: false, steps: 0, broken: None })
    }

    /// Compiles a script. Returns none if the general heap is short, or after a call.
    pub fn add(&mut self, code: &[u8], reduces: bool, inputs: &[Column], outputs: &[Column]) -> Option<()> {
        let mut cells = Vec::new();
        cells.try_reserve_exact(inputs.len() + outputs.len()).ok()?;
        self.scripts.try_reserve(1).ok().filter(|()| !self.finished)?;
        let code = self.prepare(sandbox_compile, Request::new(code, if reduces { Task::First } else { Task::Map }));
        for &Column { name, kind, max_bytes } in inputs.iter().chain(outputs) {
            let name = self.prepare(sandbox_name, Request::new(name, Task::Map));
            cells.push(Cell { name, word: 0, text: ptr::null(), max_bytes, kind, null: true });
        }
        self.scripts.push(Script { code, cells, inputs: inputs.len() });
        Some(())
    }

    fn prepare(&mut self, entry: unsafe extern "C" fn(&mut Request) -> u32, mut request: Request) -> *mut c_void {
        if self.broken.is_none() {
            // SAFETY: the image is open and whole, and the request's text is a live slice.
            self.broken = unsafe { outcome(entry(&mut request), &request, self.scripts.len()) }.err();
        }
        request.handle
    }

    /// Runs a script on the row whose columns `input` gives. Returns none if the script drops it.
    pub fn call<'a>(
        &mut self,
        index: usize,
        task: Task,
        input: impl Fn(usize) -> Value<'a>,
    ) -> Result<Option<Fields<'_>>, Failure> {
        if !core::mem::replace(&mut self.finished, true) {
            self.prepare(sandbox_finish, Request::new(&[], task));
        }
        if let Some(failure) = self.broken {
            return Err(Failure { script: failure.script.min(self.scripts.len() as u16 - 1), ..failure });
        }
        let script = &mut self.scripts[index];
        let (inputs, outputs) = script.cells.split_at_mut(script.inputs);
        for (column, cell) in inputs.iter_mut().enumerate().filter(|_| task != Task::Finish) {
            (cell.word, cell.text, cell.null) = match (input(column), cell.kind == Type::String) {
                (Value::Text(text), true) => (text.len() as u64, text.as_ptr(), false),
                (Value::Word(word), false) => (word, ptr::null(), false),
                _ => (0, ptr::null(), true),
            };
        }
        let mut request = Request::new(&[], task);
        (request.handle, request.inputs, request.outputs) = (script.code, inputs.as_ptr(), outputs.as_mut_ptr());
        (request.input_count, request.output_count) = (inputs.len() as u32, outputs.len() as u32);
        // SAFETY: the image is finished, the handles are its own, and the cells and their strings outlive the call.
        let outcome = unsafe { outcome(sandbox_call(&mut request), &request, index) };
        self.steps += u64::from(request.steps);
        outcome?;
        Ok(match task {
            Task::Filter | Task::Map if request.kept == 0 => None,
            Task::Map | Task::Finish => Some(Fields(outputs.iter())),
            _ => Some(Fields([].iter())),
        })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // SAFETY: this is the sandbox that is open, and it makes no further call.
        unsafe { sandbox_close() };
    }
}

/// # Safety
/// The request must be as the entry that returned this status left it.
unsafe fn outcome(status: u32, request: &Request, script: usize) -> Result<(), Failure> {
    let kinds = [Kind::Error, Kind::Steps, Kind::Memory, Kind::Recursion, Kind::Result, Kind::Syntax];
    let Some(&kind) = kinds.get((status as usize).wrapping_sub(1)) else { return Ok(()) };
    let (mut message, size) = ([0; MESSAGE_BYTES], request.size.min(MESSAGE_BYTES));
    // SAFETY: the message is a string of Lua's or a static, and nothing has run since.
    message[..size].copy_from_slice(unsafe { slice::from_raw_parts(request.text, size) });
    Err(Failure {
        kind,
        script: script as u16,
        line: request.line.try_into().unwrap_or(u16::MAX),
        size: size as u8,
        message,
    })
}
