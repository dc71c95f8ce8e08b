//! A TEE in which nothing is left to chance. Each test has a thread, and so a TEE, of its own.

use crate::heap;
use hpke::rand_core::{TryCryptoRng, TryRng};
use sha2::{Digest, Sha256};
use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use tidelock_core::{Input, Output, Platform, Refusal, Result};

thread_local! {
    static DRAWS: Cell<u64> = const { Cell::new(0) };
    static UPTIME_MS: Cell<u64> = const { Cell::new(0) };
    static LENT: RefCell<Vec<*mut [u64]>> = const { RefCell::new(Vec::new()) };
}

pub struct Fixed;

impl Fixed {
    pub fn restart(seed: u32) {
        DRAWS.set(u64::from(seed) << 32);
        UPTIME_MS.set(0);
    }

    pub fn tick() {
        UPTIME_MS.set(UPTIME_MS.get() + 10);
    }

    /// Frees the secure memory that this thread has given out.
    ///
    /// # Safety
    /// Every TA of this thread must have been dropped.
    pub unsafe fn reclaim() {
        for memory in LENT.take() {
            // SAFETY: `memory` made it from a box, and the only user is gone.
            drop(unsafe { Box::from_raw(memory) });
        }
    }
}

impl Platform for Fixed {
    const BACKEND: &'static str = "simulated";

    fn device_secret() -> Result<[u8; 32]> {
        Ok(counting(0x80))
    }

    fn random(into: &mut [u8]) {
        for piece in into.chunks_mut(32) {
            let draw = DRAWS.replace(DRAWS.get() + 1);
            piece.copy_from_slice(&Sha256::digest(draw.to_le_bytes())[..piece.len()]);
        }
    }

    fn uptime_ms() -> u64 {
        UPTIME_MS.get()
    }

    fn memory(words: usize) -> Option<&'static mut [u64]> {
        heap::elsewhere(|| {
            let memory = Box::into_raw(vec![0; words].into_boxed_slice());
            LENT.with_borrow_mut(|lent| lent.push(memory));
            // SAFETY: nothing else uses it until `reclaim`.
            Some(unsafe { &mut *memory })
        })
    }
}

impl TryCryptoRng for Fixed {}

impl TryRng for Fixed {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> std::result::Result<u32, Infallible> {
        self.try_next_u64().map(|bits| bits as u32)
    }

    fn try_next_u64(&mut self) -> std::result::Result<u64, Infallible> {
        let mut bytes = [0; 8];
        self.try_fill_bytes(&mut bytes).map(|()| u64::from_le_bytes(bytes))
    }

    fn try_fill_bytes(&mut self, into: &mut [u8]) -> std::result::Result<(), Infallible> {
        Self::random(into);
        Ok(())
    }
}

/// The bytes `first`, `first + 1` and so on.
pub fn counting<const N: usize>(first: u8) -> [u8; N] {
    std::array::from_fn(|i| first + i as u8)
}

pub struct Shared<Bytes>(pub Bytes);

impl Input for Shared<&[u8]> {
    fn size(&self) -> usize {
        self.0.len()
    }

    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        into.copy_from_slice(self.0.get(offset..offset + into.len()).ok_or(Refusal::Malformed)?);
        Ok(())
    }
}

impl Output for Shared<Vec<u8>> {
    fn size(&self) -> usize {
        self.0.len()
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.0.get_mut(offset..offset + bytes.len()).ok_or(Refusal::Malformed)?.copy_from_slice(bytes);
        Ok(())
    }
}
