//! A relay's access list. The plan holds only the root of its hash tree, so the host shows each grant with a proof.

use crate::codec::{Kind, Reader, ensure};
use crate::keys::{self, Digest, Public};
use crate::{Refusal, Result, limits};

/// One client's right to publish on, or to subscribe to, the topics of one filter.
pub struct Grant<'a> {
    pub publishes: bool,
    filter: &'a [u8],
    pub client: &'a [u8],
    pub key: Public,
}

impl<'a> Grant<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let mut grant = Reader::document(Kind::Grant, bytes)?;
        Ok(Self {
            publishes: grant.flag()?,
            filter: grant.name()?,
            client: grant.name()?,
            key: Public::read(&mut grant)?,
        })
    }

    /// Matches as MQTT does, where `a/#` also covers `a`.
    pub fn allows(&self, publishes: bool, topic: &[u8]) -> Result<()> {
        let (mut wanted, mut levels) = (self.filter.split(|&byte| byte == b'/'), topic.split(|&byte| byte == b'/'));
        loop {
            match (wanted.next(), levels.next()) {
                (Some(b"#"), _) | (None, None) => return ensure(self.publishes == publishes, Refusal::NotInPlan),
                (Some(want), Some(level)) if want == b"+" || want == level => {}
                _ => return Err(Refusal::NotInPlan),
            }
        }
    }
}

/// Returns a grant's bytes and their digest, if its proof leads to the root. No node of the tree is long enough to pass as one.
pub fn prove<'a>(pass: &mut Reader<'a>, root: Option<Digest>) -> Result<(&'a [u8], Digest)> {
    let grant = pass.blob()?;
    let digest = keys::digest(grant);
    let mut node = digest;
    for _ in 0..pass.count(limits::PROOF_DIGESTS)? {
        let sibling = pass.array()?;
        node = keys::digest([node.min(sibling), node.max(sibling)].as_flattened());
    }
    ensure(root == Some(node), Refusal::NotInPlan).map(|()| (grant, digest))
}
