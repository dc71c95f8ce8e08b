//! Admits one incarnation of a sender, from the hello that it signed.

use super::{Lane, Step, buffer};
use crate::audit::{Column, Record};
use crate::codec::{Kind, Reader, ensure};
use crate::keys::{self, Id, Key};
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
        let signed = keys::verify(&sender.key, &buffer(self.text)[..size])?;
        let mut hello = Reader::document(Kind::Hello, signed)?;
        let (name, schema) = (keys::digest(hello.name()?), hello.array()?);
        let (incarnation, previous): (Id, Id) = (hello.array()?, hello.array()?);
        let (started, horizon) = (hello.instant()?, hello.instant()?);
        // The key is bound to all of the above, so another sender cannot sign it as its own.
        let context = keys::digest(&signed[..hello.position()]);
        let key = self.instance.unwrap(keys::SESSION, &context, &hello.array()?)?;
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
        self.audit.record::<P>(Record::Session, &fields).id(&incarnation).id(&previous);
        Ok(Step::Done)
    }
}
