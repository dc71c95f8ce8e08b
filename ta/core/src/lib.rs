//! Tidelock's data plane. Every line here is trusted, and everything that it is given is not.
//!
//! A TA instance is one *lane*. It holds a signed plan, arrays in a fixed arena, and an audit
//! stream. It has no scheduler, threads or I/O: the engine outside names a step and its inputs, and
//! the lane checks that the plan allows it, does it, and records it for the verifier.
//!
//! A shell implements [`Platform`] and passes its TEE's calls to [`Ta::enter`].
//! `docs/formats.md` specifies every byte that crosses that boundary.
#![no_std]
#![deny(unsafe_code)]

extern crate alloc;
#[cfg(test)]
extern crate std;

mod arena;
mod array;
mod audit;
mod band;
mod cache;
mod codec;
mod eval;
mod evidence;
mod failure;
mod fold;
mod frame;
mod grant;
mod join;
mod kernel;
mod keys;
mod lane;
pub mod limits;
mod merger;
mod order;
mod outlet;
mod place;
mod plan;
mod platform;
mod sink;
mod store;
mod table;
mod tally;
mod tape;
mod window;

pub use platform::{Input, Output, Platform, Quote};

/// Why the TA refused. None of these depends on the values in rows, except that they take memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Refusal {
    /// Secure memory is short, and nothing was changed.
    Full = 2,
    Malformed = 3,
    /// The reference names no array of this lane, or the handle no key in its cache.
    NoSuchArray = 4,
    /// The plan has no such step for this input.
    NotInPlan = 5,
    /// A signature or a seal is wrong.
    Unauthentic = 6,
    /// The input was made under a newer plan than this lane holds.
    Outdated = 7,
    /// The command needs another before it.
    OutOfOrder = 8,
    /// The TEE failed to provide a key or a buffer.
    Platform = 9,
}

pub type Result<T, E = Refusal> = core::result::Result<T, E>;

const ATTEST: u32 = 0;
const OPEN: u32 = 1;
const CALL: u32 = 2;

/// One TA instance. Dropping it is the fourth entry, close, and wipes its keys.
pub struct Ta<P: Platform>(Option<lane::Lane<P>>);

impl<P: Platform> Default for Ta<P> {
    fn default() -> Self {
        Self(None)
    }
}

impl<P: Platform> Ta<P> {
    /// Runs one entry, and returns how many bytes of `output` it wrote.
    pub fn enter(&mut self, entry: u32, input: &dyn Input, output: &mut dyn Output) -> Result<usize> {
        match (entry, &mut self.0) {
            (ATTEST, _) => evidence::attest::<P>(input, output),
            (OPEN, None) => {
                let (lane, written) = lane::Lane::open(input, output)?;
                self.0 = Some(lane);
                Ok(written)
            }
            (CALL, Some(lane)) => lane.call(input, output),
            (OPEN | CALL, _) => Err(Refusal::OutOfOrder),
            _ => Err(Refusal::Malformed),
        }
    }
}

#[cfg(test)]
mod testing {
    use proptest::test_runner::{Config, RngSeed};

    pub fn seeded() -> Config {
        Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
    }
}
