//! The core in this process, held to more than "it did not panic".

use super::Tee;
use super::dice::{Damage, place};
use crate::heap;
use crate::lane::CALL;
use crate::platform::{Fixed, Shared};
use std::cell::RefCell;
use std::ops::Range;
use tidelock_core::limits::HEAP_BYTES;
use tidelock_core::{Input, Refusal, Result, Ta};

pub struct Local {
    ta: Ta<Fixed>,
    output: Shared<Vec<u8>>,
}

impl Local {
    /// # Safety
    /// It must be the only TA of its thread, since a restart frees the memory of all.
    pub unsafe fn new() -> Self {
        Self { ta: Ta::default(), output: Shared(Vec::new()) }
    }
}

impl Tee for Local {
    fn restart(&mut self) {
        self.ta = Ta::default();
        // SAFETY: the thread's only TA has just been dropped.
        unsafe { Fixed::reclaim() };
    }

    fn enter(
        &mut self,
        entry: u32,
        input: Vec<u8>,
        changes: &Damage,
        output_bytes: usize,
    ) -> std::result::Result<Vec<u8>, u8> {
        Fixed::tick();
        let input = Restless { bytes: RefCell::new(input), changes, reads: RefCell::default() };
        self.output.0.resize(output_bytes, 0);
        let (written, heap) = heap::limited(HEAP_BYTES, || self.ta.enter(entry, &input, &mut self.output));
        assert!(entry != CALL || heap.requests == 0, "a call allocated: {heap:?}");
        assert_ne!(written, Err(Refusal::Platform), "the platform got the blame for an input");
        // The replies would be lost, and with them audit segments.
        assert!(
            entry != CALL || written.is_ok() || input.reads.borrow().is_empty(),
            "a call failed after it had begun"
        );
        written.map(|size| self.output.0[..size].into()).map_err(|refusal| refusal as u8)
    }
}

/// Shared memory that the host changes after every read.
struct Restless<'a> {
    bytes: RefCell<Vec<u8>>,
    changes: &'a Damage,
    reads: RefCell<Vec<Range<usize>>>,
}

impl Input for Restless<'_> {
    fn size(&self) -> usize {
        self.bytes.borrow().len()
    }

    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        let (mut reads, end) = (self.reads.borrow_mut(), offset + into.len());
        assert!(reads.iter().all(|read| read.start.max(offset) >= read.end.min(end)), "{offset} was read twice");
        let mut bytes = self.bytes.borrow_mut();
        Shared(&bytes[..]).read(offset, into)?;
        heap::elsewhere(|| reads.push(offset..end));
        let size = bytes.len();
        self.changes.iter().take(size).for_each(|&(at, bits)| bytes[place(at, size)] ^= bits);
        Ok(())
    }
}
