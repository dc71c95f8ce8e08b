//! A relay's commands: the lane opens a publisher's message, and seals it again for each subscriber.
//!
//! The host does the routing, as topics are no secret from it. It names a client by a handle of its own choice, and can
//! leave one out. It cannot add one, for a key enters the cache only beside a grant that is in the plan's access list.

use super::{Lane, Replies, Step, buffer, session};
use crate::audit::{self, Column, Record};
use crate::codec::{Kind, Reader, Writer, ensure, well_formed};
use crate::grant::{self, Grant};
use crate::keys::{self, Key};
use crate::limits::{BUFFER_BYTES, MESSAGE_BYTES};
use crate::platform::random;
use crate::{Platform, Refusal, Result};

/// Where the buffer holds the message in hand. Commands' documents and answers are below it.
pub const HELD: usize = BUFFER_BYTES / 2;
/// A ticket's header and id. Sealed after them are a key and, for a publisher, its run and when that started.
const TICKET_CLEAR: usize = 20;
const TICKET_BYTES: usize = TICKET_CLEAR + 16 + 24 + 16;

impl<P: Platform> Lane<P> {
    /// Answers with a ticket: for the key in a publisher's hello, or for a new key, which its subscriber gets signed.
    pub(super) fn issue(&mut self, size: usize, reply: &mut Replies) -> Result<Step> {
        let (document, answer) = buffer(self.text).split_at_mut(size);
        let mut pass = Reader::new(document);
        let (grant, digest) = grant::prove(&mut pass, self.plan.access)?;
        let (grant, id) = (Grant::read(grant)?, random::<P, 16>());
        let (ticket, answer) = answer.split_at_mut_checked(TICKET_BYTES).ok_or(Refusal::Malformed)?;
        let (mut ticket, mut letter) = (Writer::document(Kind::Ticket, ticket)?, Writer::new(answer));
        if grant.publishes {
            let (mut hello, run, key) = session::open_hello(&self.instance, &grant.key.sign, pass.blob()?)?;
            // A client does not know its own name, and gives its key's fingerprint in place of a schema.
            let (_, schema, _, started) = (hello.name()?, hello.array()?, hello.take(32)?, hello.take(8)?);
            ensure(keys::digest([grant.key.sign, grant.key.seal].as_flattened()) == schema, Refusal::NotInPlan)?;
            ticket.put(&id)?.put(&key[..])?.put(&run[..16])?.put(started)?;
        } else {
            let (key, wrapped) = keys::new_key_for::<P>(&grant.key.seal, keys::LETTER, &id)?;
            ticket.put(&id)?.put(&key[..])?.put(&[0; 24])?;
            self.instance.sign(letter.put(&Kind::Letter.header())?.put(&id)?.put(&wrapped)?)?;
        }
        keys::seal::<P>(&self.instance.key(keys::TICKET, &digest, &id)?, 0, 0, &mut ticket, TICKET_CLEAR)?;
        reply.put(ticket.written())?;
        reply.put(letter.written()).map(|()| Step::Done)
    }

    /// Puts a ticket's key in the cache, and answers with a byte, unless the handle is there already.
    pub(super) fn admit(&mut self, handle: u64, size: usize, reply: &mut Replies) -> Result<Step> {
        well_formed(handle != 0)?;
        if self.cache.get(handle).is_ok() {
            return Ok(Step::Done);
        }
        let (document, entry) = buffer(self.text)[..HELD].split_at_mut_checked(size).ok_or(Refusal::Malformed)?;
        let (pass, ticket) = document.split_last_chunk_mut::<TICKET_BYTES>().ok_or(Refusal::Malformed)?;
        let (encoded, digest) = grant::prove(&mut Reader::new(pass), self.plan.access)?;
        let (grant, id) = (Grant::read(encoded)?, Reader::document(Kind::Ticket, ticket)?.array()?);
        keys::open::<P>(&self.instance.key(keys::TICKET, &digest, &id)?, 0, 0, ticket, TICKET_CLEAR)?;
        let mut opened = Reader::new(&ticket[TICKET_CLEAR..]);
        let (key, run, started) = (Key::new(opened.array()?), opened.array()?, opened.take(8)?);
        // A ticket outlives this lane's count of deliveries, which is their nonce.
        let key = if grant.publishes { key } else { keys::derive(&key[..], &[keys::DELIVERY, &self.id])? };
        let mut entry = Writer::new(entry);
        self.cache.put(handle, entry.put(&key[..])?.put(&run)?.put(started)?.put(&digest)?.put(encoded)?.written())?;
        if grant.publishes {
            let fields = [audit::PUBLISHER, (Column::Inputs, grant.client.len() as i64)];
            self.audit.record(Record::Note, &fields).id(&run).bytes(grant.client);
        }
        reply.put(&[1]).map(|()| Step::Done)
    }

    /// Opens a message, and holds it for the deliveries that follow.
    pub(super) fn take(&mut self, handle: u64, size: usize) -> Result<Step> {
        let (key, origin, grant) = split(self.cache.get(handle)?)?;
        let (document, held) = buffer(self.text).split_at_mut(HELD);
        well_formed(size <= MESSAGE_BYTES)?;
        let mut header = Reader::document(Kind::Message, &document[..size])?;
        let (sequence, revision, flags, _index) = (header.u64()?, header.u64()?, header.u8()?, header.u64()?);
        let topic = header.name()?;
        grant.allows(true, topic)?;
        let (topic_bytes, clear) = (topic.len(), header.position());
        let plain = keys::open::<P>(&key, sequence, 0, &mut document[..size], clear)?;
        // Otherwise a plan that was rolled back could give new messages to a subscriber that was removed.
        ensure(revision <= self.plan.revision, Refusal::Outdated)?;
        let (stamp, run) = (Reader::new(&document[clear..][..plain]).instant()?, Reader::new(origin).array()?);

        let mut held = Writer::new(held);
        held.put(&self.plan.revision.to_le_bytes())?.put(origin)?.blob(grant.client)?;
        let topic_end = held.position() + clear; // the topic ends the header
        self.held = Some((topic_end - topic_bytes..topic_end, held.put(&document[..clear + plain])?.position()));
        let fields = [audit::MESSAGE, (Column::Number, sequence as i64), (Column::Flags, flags.into())];
        self.audit.record(Record::Note, &fields).id(&run).secrets(stamp, 0, 0);
        Ok(Step::Done)
    }

    /// Answers with the message in hand, sealed for one subscriber.
    pub(super) fn deliver(&mut self, handle: u64, reply: &mut Replies) -> Result<Step> {
        let (topic, size) = self.held.clone().ok_or(Refusal::OutOfOrder)?;
        let (key, _, grant) = split(self.cache.get(handle)?)?;
        let (document, held) = buffer(self.text).split_at_mut(HELD);
        grant.allows(false, &held[topic])?;
        self.deliveries += 1;
        let mut delivery = Writer::document(Kind::Delivery, document)?;
        let clear = delivery.put(&self.id)?.put(&self.deliveries.to_le_bytes())?.position();
        keys::seal::<P>(&key, self.deliveries, 0, delivery.put(&held[..size])?, clear)?;
        reply.put(delivery.written()).map(|()| Step::Done)
    }
}

/// Returns a cache entry's key, what deliveries say of a publisher's run and grant, and that grant.
fn split(entry: &[u8]) -> Result<(Key, &[u8], Grant<'_>)> {
    let mut reader = Reader::new(entry);
    Ok((Key::new(reader.array()?), reader.take(16 + 8 + 32)?, Grant::read(&entry[reader.position()..])?))
}
