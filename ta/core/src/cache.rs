//! The keys of a relay's clients that were used last. All others wait outside, sealed as tickets.

use crate::{Refusal, Result};
use bytemuck::cast_slice_mut;

/// A handle, when it was last used, and room for a key with the largest grant. An empty one is all zeros.
type Slot = [u64; 96];

/// A handle can be in one set of eight slots, where it takes the place of the least recently used.
pub struct Cache {
    sets: &'static mut [[Slot; 8]],
    clock: u64,
}

impl Cache {
    pub fn new(memory: &'static mut [u64]) -> Self {
        memory.fill(0);
        Self { sets: memory.as_chunks_mut().0.as_chunks_mut().0, clock: 0 }
    }

    fn slot(&mut self, handle: u64) -> Option<&mut Slot> {
        let set = &mut self.sets[handle.checked_rem(self.sets.len() as u64)? as usize];
        set.iter_mut().min_by_key(|slot| (slot[0] != handle, slot[1])).filter(|_| handle != 0)
    }

    pub fn get(&mut self, handle: u64) -> Result<&[u8]> {
        self.clock += 1;
        let now = self.clock;
        let slot = self.slot(handle).filter(|slot| slot[0] == handle).ok_or(Refusal::NoSuchArray)?;
        slot[1] = now;
        Ok(cast_slice_mut(&mut slot[2..]))
    }

    pub fn put(&mut self, handle: u64, content: &[u8]) -> Result<()> {
        let now = self.clock;
        let slot = self.slot(handle).ok_or(Refusal::Full)?;
        cast_slice_mut(&mut slot[2..]).get_mut(..content.len()).ok_or(Refusal::Malformed)?.copy_from_slice(content);
        (slot[0], slot[1]) = (handle, now);
        Ok(())
    }
}
