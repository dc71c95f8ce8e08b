//! The `optee` shell: the core as a trusted application in TrustZone. It is trusted.
//!
//! Each session is one instance. A command's number is the entry, memref 0 is the input and memref 1
//! the output. A refusal is the command's result code. `engine/tee/optee.go` is the other end.
#![no_std]
#![no_main]

extern crate alloc;

mod bytes;
mod lean;
mod quote;

use optee_utee::prelude::*;
use optee_utee::{Error, ParamIndex, TaSessionBuilder, TeeParams, Time, Uuid};
use tidelock_core::{Input, Output, Platform, Quote, Refusal, Result, Ta};

/// OP-TEE's system pseudo-TA, 3a2f8978-5dc0-11e8-9c2d-fa7ae01bbebc, and its command that we use.
const SYSTEM: u128 = 0x3a2f8978_5dc0_11e8_9c2d_fa7ae01bbebc;
const DERIVE_TA_UNIQUE_KEY: u32 = 1;

// SAFETY: this is the declaration in libutee's tee_internal_api_extensions.h, and any arguments are allowed.
unsafe extern "C" {
    /// Maps whole pages of zeros that no other TA can reach, or returns null.
    safe fn tee_map_zi(size: usize, flags: u32) -> *mut u64;
}

struct Optee;

impl Platform for Optee {
    const BACKEND: &'static str = "optee";

    fn device_secret() -> Result<[u8; 32]> {
        let mut secret = [0; 32];
        let mut parameters = TeeParams::new()
            .with_memref_in(ParamIndex::Arg0, b"tidelock/1 device secret")
            .with_memref_out(ParamIndex::Arg1, &mut secret);
        TaSessionBuilder::new(Uuid::from_bytes(SYSTEM.to_be_bytes()))
            .build()
            .and_then(|mut system| system.invoke_command(DERIVE_TA_UNIQUE_KEY, &mut parameters))
            .map_err(|_| Refusal::Platform)?;
        Ok(secret)
    }

    fn quote<'a>(nonce: &[u8; 32], room: &'a mut [u8]) -> Result<Option<Quote<'a>>> {
        quote::of_this_ta(nonce, room).map_err(|_| Refusal::Platform)
    }

    fn random(into: &mut [u8]) {
        lean::random(into);
    }

    fn uptime_ms() -> u64 {
        let mut time = Time::new();
        time.system_time();
        u64::from(time.seconds) * 1000 + u64::from(time.millis)
    }

    fn memory(words: usize) -> Option<&'static mut [u64]> {
        let pages = tee_map_zi(words.checked_mul(8)?, 0);
        // SAFETY: the pages are aligned, zeroed and ours alone, and stay mapped until the instance ends.
        (!pages.is_null()).then(|| unsafe { core::slice::from_raw_parts_mut(pages, words) })
    }
}

/// A buffer that Linux shares. `read_at` and `write_at` copy through raw pointers, and never make a reference to it.
struct Shared<'a, Memref>(&'a mut Memref);

impl Input for Shared<'_, ParameterMemrefInput<'_>> {
    fn size(&self) -> usize {
        self.0.buffer_len()
    }

    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        let copied = self.0.read_at(offset, into).ok();
        (copied == Some(into.len())).then_some(()).ok_or(Refusal::Malformed)
    }
}

impl Output for Shared<'_, ParameterMemrefOutput<'_>> {
    fn size(&self) -> usize {
        self.0.buffer_len()
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.0.write_at(offset, bytes).map_err(|_| Refusal::Malformed)
    }
}

#[ta_create]
fn create() -> optee_utee::Result<()> {
    Ok(())
}

#[ta_open_session]
fn open(_: &mut ParametersNone, _: &mut Ta<Optee>) -> optee_utee::Result<()> {
    Ok(())
}

#[ta_invoke_command]
fn invoke(
    ta: &mut Ta<Optee>,
    entry: u32,
    (input, output, ..): &mut (ParameterMemrefInput, ParameterMemrefOutput, ParameterNone, ParameterNone),
) -> optee_utee::Result<()> {
    match ta.enter(entry, &Shared(input), &mut Shared(output)) {
        Ok(size) => output.set_updated_size(size),
        Err(refusal) => Err(Error::from_raw_error(refusal as u32)),
    }
}

/// The macro drops the instance, which wipes its keys.
#[ta_close_session]
fn close(_: &mut Ta<Optee>) {}

#[ta_destroy]
fn destroy() {}

#[allow(clippy::undocumented_unsafe_blocks, reason = "build.rs generates it")]
mod header {
    include!(concat!(env!("OUT_DIR"), "/user_ta_header.rs"));
}
