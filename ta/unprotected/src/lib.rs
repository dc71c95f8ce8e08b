//! The core as a library that seals nothing and keeps no audit. It is the baseline that shows what
//! security costs, and is part of no TA: only `bench/unprotected` links it.

use memmap2::{Advice, MmapMut};
use std::slice;
use tidelock_core::{Input, Output, Platform, Refusal, Result, Ta};

pub struct Unprotected;

impl Platform for Unprotected {
    const BACKEND: &'static str = "unprotected";
    const PROTECTED: bool = false;

    fn device_secret() -> Result<[u8; 32]> {
        Ok([0; 32])
    }

    fn random(into: &mut [u8]) {
        getrandom::fill(into).expect("the system has a random source");
    }

    fn uptime_ms() -> u64 {
        0 // only the audit asks
    }

    // Huge pages, as the simulated shell has. They are the process's until it ends, after a few lanes for each workload.
    fn memory(words: usize) -> Option<&'static mut [u64]> {
        let map = MmapMut::map_anon((8 * words).next_multiple_of(2 << 20)).ok()?;
        map.advise(Advice::HugePage).ok();
        Some(bytemuck::cast_slice_mut(&mut Box::leak(Box::new(map))[..8 * words]))
    }

    fn seal(_: &[u8; 16], _: &[u8; 12], _: &[u8], _: &mut [u8]) -> Result<[u8; 16]> {
        Ok([0; 16])
    }

    fn open(_: &[u8; 16], _: &[u8; 12], _: &[u8], _: &mut [u8], _: &[u8; 16]) -> Result<()> {
        Ok(())
    }
}

struct Buffer<T>(T);

impl Input for Buffer<&[u8]> {
    fn size(&self) -> usize {
        self.0.len()
    }

    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        let from = self.0.get(offset..).and_then(|rest| rest.get(..into.len()));
        from.map(|from| into.copy_from_slice(from)).ok_or(Refusal::Malformed)
    }
}

impl Output for Buffer<&mut [u8]> {
    fn size(&self) -> usize {
        self.0.len()
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        let to = self.0.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len()));
        to.map(|to| to.copy_from_slice(bytes)).ok_or(Refusal::Malformed)
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tidelock_unprotected_start() -> Box<Ta<Unprotected>> {
    Box::default()
}

/// Returns how many bytes of the output it wrote, or a refusal's number negated.
///
/// # Safety
/// The two buffers must have these sizes, must not overlap, and must be left alone during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tidelock_unprotected_enter(
    ta: &mut Ta<Unprotected>,
    entry: u32,
    input: *const u8,
    input_size: usize,
    output: *mut u8,
    output_size: usize,
) -> isize {
    // SAFETY: the caller vouches for both.
    let (input, output) =
        unsafe { (slice::from_raw_parts(input, input_size), slice::from_raw_parts_mut(output, output_size)) };
    ta.enter(entry, &Buffer(input), &mut Buffer(output)).map_or_else(|refusal| -(refusal as isize), usize::cast_signed)
}

#[unsafe(no_mangle)]
pub extern "C" fn tidelock_unprotected_close(_: Box<Ta<Unprotected>>) {}
