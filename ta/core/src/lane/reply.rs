//! The output of a call: for each command a status, a size and an answer, with audit segments between.

use crate::{Output, Result, audit, limits};

const HEADER_BYTES: usize = 5;

/// The most that one command can write: a segment that was due, word of each offer taken, and a chunk with its header and keys.
const COMMAND_OUTPUT_BYTES: usize = audit::BUFFER_BYTES + limits::CHUNK_BYTES + (8 << 10);

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Done = 0,
    /// The command is under way, and the engine must go on with it.
    More = 1,
    /// A scan needs a chunk.
    Wants = 10,
    /// An ingest has run scripts for long, and goes on when it is repeated.
    #[cfg(feature = "lua")]
    Paused = 11,
    /// Not a command's reply: the chunk that a scan wanted was on offer.
    Taken = 0xfe,
    /// Nor is this, which holds an audit segment.
    Segment = 0xff,
}

pub struct Replies<'a> {
    output: &'a mut dyn Output,
    /// Where the current reply starts, and how much of its answer is written.
    start: usize,
    answer: usize,
}

impl<'a> Replies<'a> {
    pub fn new(output: &'a mut dyn Output) -> Self {
        Self { output, start: 0, answer: 0 }
    }

    pub fn has_room(&self) -> bool {
        self.start + COMMAND_OUTPUT_BYTES <= self.output.size()
    }

    pub fn size(&self) -> usize {
        self.start
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.output.write(self.start + HEADER_BYTES + self.answer, bytes)?;
        self.answer += bytes.len();
        Ok(())
    }

    pub fn finish(&mut self, outcome: Result<Step>) -> Result<()> {
        let status = outcome.map_or_else(|refusal| refusal as u8, |step| step as u8);
        let [a, b, c, d] = (self.answer as u32).to_le_bytes();
        self.output.write(self.start, &[status, a, b, c, d])?;
        self.start += HEADER_BYTES + core::mem::take(&mut self.answer);
        Ok(())
    }
}
