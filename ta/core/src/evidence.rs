//! The attest entry. It needs no open lane, so a node can enrol before it has a plan.

use crate::codec::{Kind, Reader, Writer, filled};
use crate::keys::{Public, Secret};
use crate::platform::copy_in;
use crate::{Input, Output, Platform, Result, limits};

const BUILD: &[u8; 32] = include_bytes!(concat!(env!("OUT_DIR"), "/build"));

/// Holds a request or an answer for every instance that a node may have, with UUIDs for UIDs.
const DOCUMENT_BYTES: usize = 16 << 10;

/// Signs the verifier's nonce together with this build and the public key of each instance.
pub fn attest<P: Platform>(input: &dyn Input, output: &mut dyn Output) -> Result<usize> {
    let mut private = filled(2 * DOCUMENT_BYTES, || 0)?;
    let (request, answer) = private.split_at_mut(DOCUMENT_BYTES);
    let mut request = Reader::document(Kind::Request, copy_in(input, 0, input.size(), request)?)?;
    let (fleet, node, nonce) = (Public::read(&mut request)?, request.name()?, request.array::<32>()?);
    let instances = request.count(limits::INSTANCES)?;

    let device = Secret::device::<P>()?;
    let mut evidence = Writer::document(Kind::Evidence, answer)?;
    evidence.put(&nonce)?.blob(P::BACKEND.as_bytes())?.put(BUILD)?;
    device.public.write(&mut evidence)?;
    fleet.write(&mut evidence)?;
    evidence.blob(node)?.put(&(instances as u16).to_le_bytes())?;
    for _ in 0..instances {
        let uid = request.name()?;
        Secret::instance::<P>(&fleet, node, uid)?.public.write(evidence.blob(uid)?)?;
    }
    request.end()?;
    device.sign(&mut evidence)?;
    output.write(0, evidence.written())?;
    Ok(evidence.position())
}
