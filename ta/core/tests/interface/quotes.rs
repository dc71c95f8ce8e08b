//! Evidence from a TEE that can measure the TA. Go reads the same frozen bytes.

use crate::documents::{FLEET, Key, blob, bytes, list, unsigned};
use crate::lane::ATTEST;
use crate::platform::{Fixed, Shared, counting};
use crate::vectors::{BUILD, frozen};
use sha2::{Digest, Sha256};
use tidelock_core::{Platform, Quote, Refusal, Result, Ta};

/// Its key has 4,096 bits, and it gives this many bytes, or fails if that is 0. In place of a signature it repeats the nonce.
struct Quoting<const BYTES: usize>;

const WHOLE: usize = 32 + 512;

impl<const BYTES: usize> Platform for Quoting<BYTES> {
    const BACKEND: &'static str = Fixed::BACKEND;

    fn device_secret() -> Result<[u8; 32]> {
        Fixed::device_secret()
    }

    fn quote<'a>(nonce: &[u8; 32], room: &'a mut [u8]) -> Result<Option<Quote<'a>>> {
        if BYTES == 0 {
            return Err(Refusal::Platform);
        }
        room[..WHOLE].copy_from_slice(&bytes![counting::<32>(0x10), nonce.repeat(16)]);
        Ok(Some(Quote {
            command: 2,
            exponent: &[1, 0, 1],
            modulus: &[0xab; 512],
            digest_and_signature: &room[..BYTES],
        }))
    }

    fn random(_: &mut [u8]) {
        unreachable!()
    }

    fn uptime_ms() -> u64 {
        unreachable!()
    }

    fn memory(_: usize) -> Option<&'static mut [u64]> {
        unreachable!()
    }
}

fn attest<P: Platform>(request: &[u8]) -> Result<Vec<u8>> {
    let mut output = Shared(vec![0; 32 << 10]);
    let size = Ta::<P>::default().enter(ATTEST, &Shared(request), &mut output)?;
    Ok(output.0[..size].into())
}

/// What `docs/formats.md` makes of evidence of version 1, given `Quoting`.
fn quoted(plain: &[u8]) -> Vec<u8> {
    let claims = bytes![b"TLE\x02", unsigned(plain)[4..]];
    let signature = Sha256::digest(&claims).repeat(16);
    let quote = bytes![[2], blob([1, 0, 1]), blob([0xab; 512]), counting::<32>(0x10), blob(signature)];
    Key::from_seed(&frozen("keys.txt")["device.seed"]).sign(&bytes![claims, quote])
}

#[test]
fn a_quote_binds_all_the_evidence_and_the_device_key_signs_both() {
    let request = &frozen("inputs.txt")["request-attest"];
    let (mut plain, evidence) = (frozen("ta.txt")["evidence"].clone(), attest::<Quoting<WHOLE>>(request).unwrap());
    assert_eq!(hex::encode(quoted(&plain)), hex::encode(&frozen("../v2/ta.txt")["evidence-quoted"]));
    plain[BUILD].copy_from_slice(&evidence[BUILD]);
    assert_eq!(hex::encode(evidence), hex::encode(quoted(&plain)));
}

#[test]
fn the_largest_quote_fits_beside_every_instance() {
    let uids = list(&[[b'u'; 36]; 64], |uid| blob(uid));
    let request = bytes![b"TLQ\x01", FLEET.points, blob([b'n'; 253]), [0; 32], uids];
    assert_eq!(attest::<Quoting<WHOLE>>(&request), Ok(quoted(&attest::<Fixed>(&request).unwrap())));
}

#[test]
fn a_tee_that_fails_to_quote_gives_no_evidence() {
    let request = &frozen("inputs.txt")["request-attest"];
    assert_eq!(attest::<Quoting<0>>(request), Err(Refusal::Platform));
    assert_eq!(attest::<Quoting<31>>(request), Err(Refusal::Platform));
}
