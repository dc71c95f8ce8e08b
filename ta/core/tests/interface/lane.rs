//! The engine's side: commands, and one TA instance to give them to.

use crate::documents::{DAWN, HELLO, blob, bytes, le, open_request};
use crate::heap;
use crate::plans::Plan;
use crate::platform::{Fixed, Shared};
use tidelock_core::limits::HEAP_BYTES;
use tidelock_core::{Refusal, Result, Ta};

pub const ATTEST: u32 = 0;
pub const OPEN: u32 = 1;
pub const CALL: u32 = 2;

pub const DONE: u8 = 0;
pub const MORE: u8 = 1;
pub const WANTS: u8 = 10;
pub const TAKEN: u8 = 0xfe;
pub const SEGMENT: u8 = 0xff;

pub const TICKET_BYTES: usize = 76;

#[derive(Clone, Copy)]
pub enum Command<'a> {
    Session { sender: u16, floor: i64, hello: &'a [u8] },
    Ingest { sender: u16, frame: &'a [u8] },
    Merge { into: u64, from: u64 },
    Run { stage: u16, window: i64, from: u64 },
    Export(u64),
    Import(&'a [u8]),
    Emit { window: i64, array: u64, last: bool },
    Release(u64),
    Cite([u8; 16], u64),
    Gap(u16, [u8; 16], u64),
    Forget([u8; 16], u64),
    Flush,
    Next,
    Resident { array: u64, right: bool, spent: bool },
    Sealed { chunk: &'a [u8], right: bool },
    Supply(&'a [u8]),
    Settle(i64),
    Usage,
    Offer { input: usize, index: usize, chunk: &'a [u8] },
    Issue { pass: &'a [u8], hello: &'a [u8] },
    Admit { handle: u64, pass: &'a [u8], ticket: &'a [u8] },
    Take(u64, &'a [u8]),
    Deliver(u64),
}
pub use Command::*;

impl Command<'_> {
    pub fn encode(self) -> Vec<u8> {
        let (kind, mut arguments, document): (u8, Vec<u8>, &[u8]) = match self {
            Session { sender, floor, hello } => (1, bytes![sender.to_le_bytes(), floor.to_le_bytes()], hello),
            Ingest { sender, frame } => (2, bytes![sender.to_le_bytes()], frame),
            Merge { into, from } => (3, bytes![into.to_le_bytes(), from.to_le_bytes()], &[]),
            Run { stage, window, from } => {
                (4, bytes![stage.to_le_bytes(), window.to_le_bytes(), from.to_le_bytes()], &[])
            }
            Export(array) => (5, bytes![array.to_le_bytes()], &[]),
            Import(chunk) => (6, vec![], chunk),
            Emit { window, array, last } => (7, bytes![window.to_le_bytes(), array.to_le_bytes(), [last.into()]], &[]),
            Release(array) => (8, bytes![array.to_le_bytes()], &[]),
            Cite(lane, segments) => (9, bytes![lane, segments.to_le_bytes()], &[]),
            Gap(sender, id, first) => (10, bytes![sender.to_le_bytes(), id, first.to_le_bytes()], &[]),
            Forget(lane, export) => (11, bytes![lane, export.to_le_bytes()], &[]),
            Flush => (12, vec![], &[]),
            Next => (13, vec![], &[]),
            Resident { array, right, spent } => (14, bytes![array.to_le_bytes(), [right.into(), spent.into()]], &[]),
            Sealed { chunk, right } => (14, bytes![[0; 8], [right.into()]], chunk),
            Supply(chunk) => (15, vec![], chunk),
            Settle(window) => (16, bytes![window.to_le_bytes()], &[]),
            Usage => (17, vec![], &[]),
            Offer { input, index, chunk } => (18, bytes![le!(input => u16), le!(index => u32)], chunk),
            Issue { pass, hello } => (19, vec![], &bytes![pass, blob(hello)]),
            Admit { handle, pass, ticket } => (20, bytes![handle.to_le_bytes()], &bytes![pass, ticket]),
            Take(handle, message) => (21, bytes![handle.to_le_bytes()], message),
            Deliver(handle) => (22, bytes![handle.to_le_bytes()], &[]),
        };
        arguments.resize(27, 0);
        bytes![[kind], le!(document.len() => u32), arguments, document]
    }
}

pub fn word(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap())
}

/// An array, with the start of its pane or window and the stage that made it.
#[derive(Clone, Copy, Default)]
pub struct Made {
    pub array: u64,
    pub pane: i64,
    pub stage: u16,
}

/// The chunks of a sealed array.
pub type Chunks = Vec<Vec<u8>>;

/// Adds a chunk to the last of these sealed arrays, or begins another if it has another origin.
pub fn file_chunk(sealed: &mut Vec<Chunks>, chunk: Vec<u8>) {
    match sealed.last_mut().filter(|chunks| chunks[0][..28] == chunk[..28]) {
        Some(chunks) => chunks.push(chunk),
        None => sealed.push(vec![chunk]),
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u8,
    pub answer: Vec<u8>,
}

impl Reply {
    /// Splits the output of a call. A segment is a reply too.
    pub fn all(mut output: &[u8]) -> Vec<Self> {
        let mut replies: Vec<Self> = Vec::new();
        while let Some((&[status, size @ ..], rest)) = output.split_first_chunk::<5>() {
            let answer;
            (answer, output) = rest.split_at(u32::from_le_bytes(size) as usize);
            replies.push(Self { status, answer: answer.into() });
        }
        assert!(output.is_empty(), "the output ends inside a reply");
        // The tests' strings and payloads are padded with one of the first two, and the last is half of their session key.
        let secret = |word: &[u8; 8]| word == b"00000000" || word == b"aaaaaaaa" || word == &[9; 8];
        assert!(!replies.iter().any(|reply| reply.answer.as_chunks().0.iter().any(secret)), "a secret is in the clear");
        replies
    }

    pub fn reference(&self) -> u64 {
        u64::from_le_bytes(self.answer[..].try_into().unwrap())
    }

    /// The arrays that an ingest added to, under a program of version 1.
    pub fn arrays(&self) -> Vec<u64> {
        self.ingested(1).iter().map(|output| output.array).collect()
    }

    pub fn ingested(&self, version: u8) -> Vec<Made> {
        let made = |entry: &[u8]| Made {
            pane: word(entry, 0) as i64,
            array: word(entry, 8),
            stage: entry.get(16).map_or(0, |&stage| stage.into()),
        };
        self.answer[8..].chunks_exact(if version == 1 { 16 } else { 18 }).map(made).collect()
    }

    /// The input and the chunk that a scan wants.
    pub fn wanted(&self) -> (usize, usize) {
        let [a, b, chunk @ ..] = <[u8; 6]>::try_from(&self.answer[..]).unwrap();
        (u16::from_le_bytes([a, b]).into(), u32::from_le_bytes(chunk) as usize)
    }
}

pub struct Lane {
    ta: Ta<Fixed>,
    output: Shared<Vec<u8>>,
    pub heap_limit_bytes: usize,
    /// What the last entry took from the heap.
    pub heap: heap::Use,
}

impl Lane {
    pub fn unopened() -> Self {
        Self {
            ta: Ta::default(),
            output: Shared(vec![0; 512 << 10]),
            heap_limit_bytes: HEAP_BYTES,
            heap: heap::Use::default(),
        }
    }

    pub fn open(plan: &[u8], budget: usize) -> Result<Self> {
        let mut lane = Self::unopened();
        lane.enter(OPEN, &open_request(budget, plan)).map(|_| lane)
    }

    /// A lane with room to spare, which has admitted the sender.
    pub fn ready(plan: &Plan) -> Self {
        Self::ready_in(plan, 4 << 20)
    }

    pub fn ready_in(plan: &Plan, budget: usize) -> Self {
        let mut lane = Self::open(&plan.signed(), budget).unwrap();
        lane.done(Session { sender: 0, floor: DAWN, hello: &HELLO });
        lane
    }

    /// Runs an entry, within the limit of the heap. No call may take any.
    pub fn enter(&mut self, entry: u32, input: &[u8]) -> Result<Vec<u8>> {
        Fixed::tick();
        let written;
        (written, self.heap) =
            heap::limited(self.heap_limit_bytes, || self.ta.enter(entry, &Shared(input), &mut self.output));
        assert!(entry != CALL || self.heap.requests == 0, "a call allocated: {:?}", self.heap);
        Ok(self.output.0[..written?].into())
    }

    pub fn call(&mut self, command: Command) -> Reply {
        Reply::all(&self.enter(CALL, &command.encode()).unwrap()).pop().unwrap()
    }

    #[track_caller]
    pub fn done(&mut self, command: Command) -> Reply {
        let reply = self.call(command);
        assert_eq!(reply.status, DONE);
        reply
    }

    #[track_caller]
    pub fn refuses(&mut self, command: Command, refusal: Refusal) {
        let reply = self.call(command);
        assert_eq!((reply.status, reply.answer.len()), (refusal as u8, 0), "want {refusal:?}, and no answer");
    }

    pub fn free_bytes(&mut self) -> u64 {
        word(&self.done(Usage).answer, 8)
    }

    /// Returns all chunks of an export, or all parts of an emit.
    #[track_caller]
    pub fn transfer(&mut self, mut command: Command) -> Vec<Vec<u8>> {
        let mut pieces = Vec::new();
        loop {
            let reply = self.call(command);
            pieces.push(reply.answer);
            match reply.status {
                DONE => return pieces,
                MORE => command = Next,
                refusal => panic!("refused with status {refusal}"),
            }
        }
    }

    #[track_caller]
    pub fn import(&mut self, chunks: &[Vec<u8>]) -> u64 {
        let (last, earlier) = chunks.split_last().unwrap();
        for chunk in earlier {
            assert_eq!(self.call(Import(chunk)).status, MORE);
        }
        self.done(Import(last)).reference()
    }

    /// Returns the arrays that a frame went to.
    #[track_caller]
    pub fn ingest(&mut self, frame: &[u8]) -> Vec<u64> {
        self.done(Ingest { sender: 0, frame }).arrays()
    }
}
