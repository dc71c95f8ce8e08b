//! Admits one incarnation of a sender, from the hello that it signed.

use super::{Lane, Step, buffer};
use crate::audit::{Column, Record};
use crate::codec::{Kind, Reader, ensure};
use crate::keys::{self, Digest, Id, Key, Point, Secret};
use crate::{Platform, Refusal, Result};

pub struct Session {
    pub incarnation: Id,
    pub key: Key,
    /// Rows before this are late, because their windows closed before the sender came. The engine
    /// chooses it, so it goes on record, and the verifier holds it against the results that it has seen.
    pub floor: i64,
    /// The upstream lane whose parcel came last, and its key.
    pub parcel_key: Option<(Id, Key)>,
}

impl<P: Platform> Lane<P> {
    pub(super) fn session(&mut self, index: usize, floor: i64, size: usize) -> Result<Step> {
        let sender = &self.plan.senders[index];
        let (mut hello, _, key) = open_hello(&self.instance, &sender.key, &buffer(self.text)[..size])?;
        let (name, schema) = (keys::digest(hello.name()?), hello.array()?);
        let (incarnation, previous): (Id, Id) = (hello.array()?, hello.array()?);
        let (started, horizon) = (hello.instant()?, hello.instant()?);
        hello.end()?;
        ensure(name == sender.name && schema == self.plan.sources[sender.source].schema, Refusal::NotInPlan)?;

        let floor = self.plan.window.floor(floor);
        self.sessions[index] = Some(Session { incarnation, key, floor, parcel_key: None });
        self.suspended = None;
        let fields = [
            (Column::Sender, index as i64),
            (Column::Started, started),
            (Column::Horizon, horizon),
            (Column::Window, floor),
        ];
        self.audit.record(Record::Session, &fields).id(&incarnation).id(&previous);
        Ok(Step::Done)
    }
}

/// Returns a hello's fields, their digest and its key. The key is bound to them, so another sender cannot sign it as its own.
pub fn open_hello<'a>(instance: &Secret, signer: &Point, hello: &'a [u8]) -> Result<(Reader<'a>, Digest, Key)> {
    let (fields, wrapped) = keys::verify(signer, hello)?.split_last_chunk().ok_or(Refusal::Malformed)?;
    let context = keys::digest(fields);
    Ok((Reader::document(Kind::Hello, fields)?, context, instance.unwrap(keys::SESSION, &context, wrapped)?))
}
