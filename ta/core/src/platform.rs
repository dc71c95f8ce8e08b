//! All that the core needs from a TEE.

use crate::{Refusal, Result};
use aes_gcm::{AeadInOut, Aes128Gcm, KeyInit};

pub trait Platform {
    /// The name that evidence gives this back end.
    const BACKEND: &'static str;

    /// Only the benchmarks' baseline turns this off. It then keeps no audit, and takes no digest of its results.
    const PROTECTED: bool = true;

    /// A secret that is the same at every start of this TA on this device, and known to nothing else.
    fn device_secret() -> Result<[u8; 32]>;

    fn random(into: &mut [u8]);

    /// Milliseconds on a clock that all lanes of the device share, until it starts again.
    fn uptime_ms() -> u64;

    /// Secure memory for the rest of the instance's life. Later requests may be refused.
    fn memory(words: usize) -> Option<&'static mut [u64]>;

    /// Has the TEE sign `nonce` with a hash of this TA's code, if it can. `room` has 4 KiB or more.
    fn quote<'a>(_nonce: &[u8; 32], _room: &'a mut [u8]) -> Result<Option<Quote<'a>>> {
        Ok(None)
    }

    /// AES-128-GCM. A platform with a faster one overrides this and `open`.
    fn seal(key: &[u8; 16], nonce: &[u8; 12], aad: &[u8], data: &mut [u8]) -> Result<[u8; 16]> {
        let tag = Aes128Gcm::new(key.into()).encrypt_inout_detached(nonce.into(), aad, data.into());
        tag.map(Into::into).map_err(|_| Refusal::Platform)
    }

    fn open(key: &[u8; 16], nonce: &[u8; 12], aad: &[u8], data: &mut [u8], tag: &[u8; 16]) -> Result<()> {
        let opened = Aes128Gcm::new(key.into()).decrypt_inout_detached(nonce.into(), aad, data.into(), tag.into());
        opened.map_err(|_| Refusal::Unauthentic)
    }
}

/// The answers of OP-TEE's attestation pseudo-TA: its public key, and what `command` gave.
pub struct Quote<'a> {
    pub command: u8,
    pub exponent: &'a [u8],
    pub modulus: &'a [u8],
    pub digest_and_signature: &'a [u8],
}

/// Memory that the host can change at any moment. It can only be copied from, so nothing is ever
/// checked in one read and used in another.
pub trait Input {
    fn size(&self) -> usize;
    /// Fills `into`, or refuses a range that is out of bounds.
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()>;
}

/// Memory that the host can read at any moment. It can only be copied to.
pub trait Output {
    fn size(&self) -> usize;
    /// Stores `bytes`, or refuses a range that is out of bounds.
    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()>;
}

pub(crate) fn random<P: Platform, const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    P::random(&mut bytes);
    bytes
}

/// Copies `size` bytes of the input to the start of a private buffer.
pub(crate) fn copy_in<'a>(input: &dyn Input, offset: usize, size: usize, buffer: &'a mut [u8]) -> Result<&'a mut [u8]> {
    let private = buffer.get_mut(..size).ok_or(Refusal::Malformed)?;
    input.read(offset, private)?;
    Ok(private)
}
