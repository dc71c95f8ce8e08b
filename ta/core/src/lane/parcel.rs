//! Parcels take a result from TA to TA. One lane seals them for its outlets. The centre checks them against their
//! verdict, and wraps each in a frame of its own, in which a lane of the other pipeline opens it.

use super::egress::Emission;
use super::session::Session;
use super::{Lane, OUTGOING, Replies, buffer};
use crate::codec::{Kind, Reader, Writer};
use crate::frame::PARCEL_AT;
use crate::keys::{self, Id, Secret};
use crate::{Platform, Result};
use bytemuck::cast_slice_mut;
use core::ops::Range;

impl<P: Platform> Lane<P> {
    /// Answers with what one outlet takes of the first `words` outgoing words.
    pub(super) fn seal_parcel(
        &mut self,
        outlet: usize,
        words: usize,
        of: &mut Emission,
        reply: &mut Replies,
    ) -> Result<()> {
        let ((key, wrapped), outlet) = (&self.egress.outlets[outlet], &self.plan.outlets[outlet]);
        let (document, rows) = self.text.split_at_mut(OUTGOING);
        let mut parcel = Writer::document(Kind::Parcel, buffer(document))?;
        parcel.put(&self.id)?.put(&of.number.to_le_bytes())?.put(&of.parcels.count.to_le_bytes())?;
        let clear = parcel.put(&outlet.address)?.put(wrapped)?.position();
        // As in a part, a window that failed keeps the size of its rows. The TA that opens it drops them.
        parcel.put(&[u8::from(self.inputs.failure.step != 0) << u8::from(self.plan.window.exists())])?;
        outlet.write(self.plan.output(), &rows[..words], cast_slice_mut(self.store.row), &mut parcel)?;
        of.parcels.seal::<P>(key, of.number, &mut parcel, clear)?;
        reply.put(parcel.written())
    }
}

/// Opens the parcel in the content of a frame from the centre. Returns where its plaintext is: nowhere, if there is none.
pub fn open<P: Platform>(instance: &Secret, session: &mut Session, content: &mut [u8]) -> Result<Range<usize>> {
    let Some(parcel @ [_, ..]) = content.get_mut(PARCEL_AT..) else { return Ok(0..0) };
    let mut header = Reader::document(Kind::Parcel, parcel)?;
    let (lane, number, index, _address): (Id, _, _, Id) =
        (header.array()?, header.u64()?, header.u32()?, header.array()?);
    let (wrapped, clear) = (header.array()?, header.position());
    let key = match &mut session.parcel_key {
        Some((of, key)) if *of == lane => key,
        kept => &mut kept.insert((lane, instance.unwrap(keys::PARCEL, &lane, &wrapped)?)).1,
    };
    let plain = keys::open::<P>(key, number, index, parcel, clear)?;
    Ok(PARCEL_AT + clear..PARCEL_AT + clear + plain)
}
