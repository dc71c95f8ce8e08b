//! The attest entry. It needs no open lane, so a node can enrol before it has a plan.

use crate::codec::{Kind, Reader, Writer, filled};
use crate::keys::{Public, Secret, digest};
use crate::platform::copy_in;
use crate::{Input, Output, Platform, Refusal, Result, limits};

const BUILD: &[u8; 32] = include_bytes!(concat!(env!("OUT_DIR"), "/build"));
/// Follows the name of the back end, so that neither TA passes as the other.
const FLAVOUR: &[u8] = if cfg!(feature = "lua") { b"+lua" } else { b"" };

/// Holds a request or an answer for every instance that a node may have, with UUIDs for UIDs.
const DOCUMENT_BYTES: usize = 16 << 10;

/// Signs the verifier's nonce together with this build and the public key of each instance.
pub fn attest<P: Platform>(input: &dyn Input, output: &mut dyn Output) -> Result<usize> {
    let mut private = filled(2 * DOCUMENT_BYTES, || 0)?;
    let (room, answer) = private.split_at_mut(DOCUMENT_BYTES);
    let mut request = Reader::document(Kind::Request, copy_in(input, 0, input.size(), room)?)?;
    let (fleet, node, nonce) = (Public::read(&mut request)?, request.name()?, request.array::<32>()?);
    let instances = request.count(limits::INSTANCES)?;

    let device = Secret::device::<P>()?;
    let mut evidence = Writer::document(Kind::Evidence, answer)?;
    evidence.put(&nonce)?.put(&((P::BACKEND.len() + FLAVOUR.len()) as u32).to_le_bytes())?;
    evidence.put(P::BACKEND.as_bytes())?.put(FLAVOUR)?.put(BUILD)?;
    device.public.write(&mut evidence)?;
    fleet.write(&mut evidence)?;
    evidence.blob(node)?.put(&(instances as u16).to_le_bytes())?;
    for _ in 0..instances {
        let uid = request.name()?;
        Secret::instance::<P>(&fleet, node, uid)?.public.write(evidence.blob(uid)?)?;
    }
    request.end()?;
    add_quote::<P>(&mut evidence, room)?;
    device.sign(&mut evidence)?;
    output.write(0, evidence.written())?;
    Ok(evidence.position())
}

/// The quote's nonce is the digest of the evidence so far, so a quote cannot be moved to another
/// challenge or key. With no quote the evidence stays at version 1, which every verifier reads.
fn add_quote<P: Platform>(evidence: &mut Writer, room: &mut [u8]) -> Result<()> {
    const VERSION_AT: usize = 3;
    evidence.written()[VERSION_AT] = 2;
    let Some(quote) = P::quote(&digest(evidence.written()), room)? else {
        evidence.written()[VERSION_AT] = 1;
        return Ok(());
    };
    let (measurement, signature) = quote.digest_and_signature.split_at_checked(32).ok_or(Refusal::Platform)?;
    evidence.put(&[quote.command])?.blob(quote.exponent)?.blob(quote.modulus)?;
    evidence.put(measurement)?.blob(signature).map(drop)
}
