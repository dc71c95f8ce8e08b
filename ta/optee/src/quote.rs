//! The client of OP-TEE's attestation pseudo-TA, which only a build with `CFG_ATTESTATION_PTA=y` has.

use optee_utee::ParamIndex::{Arg0, Arg1, Arg2};
use optee_utee::{ParamIndex, Result, TaSessionBuilder, TeeParams, Uuid};
use tidelock_core::Quote;

/// As in `pta_attestation.h`.
const ATTESTATION: u128 = 0x39800861_182a_4720_9b67_2bcd622bc0b5;
const GET_PUBKEY: u32 = 0;
const HASH_TA_MEMORY: u8 = 2;
/// Its largest key has 4,096 bits.
const KEY_BYTES: usize = 512;

pub fn of_this_ta<'a>(nonce: &[u8; 32], room: &'a mut [u8]) -> Result<Option<Quote<'a>>> {
    // Without the pseudo-TA, OP-TEE asks Linux for a TA of that name, which can fail in any way. So every failure
    // means that there is none. That hides nothing: the verifier refuses a node that has lost its approved key.
    let Ok(mut session) = TaSessionBuilder::new(Uuid::from_bytes(ATTESTATION.to_be_bytes())).build() else {
        return Ok(None);
    };
    let (exponent, room) = room.split_at_mut(KEY_BYTES);
    let (modulus, signed) = room.split_at_mut(KEY_BYTES);
    let written = |parameters: &TeeParams, index: ParamIndex| parameters[index].written_slice().map_or(0, <[u8]>::len);

    let mut key =
        TeeParams::new().with_memref_out(Arg0, exponent).with_memref_out(Arg1, modulus).with_value_out(Arg2, 0, 0);
    session.invoke_command(GET_PUBKEY, &mut key)?;
    let mut hash = TeeParams::new().with_memref_in(Arg0, nonce).with_memref_out(Arg1, signed);
    session.invoke_command(HASH_TA_MEMORY.into(), &mut hash)?;

    let sizes = (written(&key, Arg0), written(&key, Arg1), written(&hash, Arg1));
    Ok(Some(Quote {
        command: HASH_TA_MEMORY,
        exponent: &exponent[..sizes.0],
        modulus: &modulus[..sizes.1],
        digest_and_signature: &signed[..sizes.2],
    }))
}
