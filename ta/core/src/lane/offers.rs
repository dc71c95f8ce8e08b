//! The chunks that a call brings in case its scan wants them, which spares a switch of worlds for each.
//! They stay in shared memory until then, and are checked as any chunk that is supplied.

use crate::codec::{Reader, well_formed};
use crate::limits::{BUFFER_BYTES, OFFERS};
use crate::tape::Wants;
use crate::{Refusal, Result};

#[derive(Clone, Copy)]
pub struct Offer {
    answers: Wants,
    /// Where the chunk is in the call's input.
    pub offset: usize,
    pub size: usize,
}

pub struct Offers([Option<Offer>; OFFERS]);

impl Offers {
    pub const NONE: Self = Self([None; OFFERS]);

    pub fn add(&mut self, arguments: &mut Reader, offset: usize, size: usize) -> Result<()> {
        let answers = Wants { tape: arguments.u16()?.into(), chunk: arguments.u32()? };
        well_formed(size <= BUFFER_BYTES / 2)?;
        *self.0.iter_mut().find(|free| free.is_none()).ok_or(Refusal::Malformed)? =
            Some(Offer { answers, offset, size });
        Ok(())
    }

    pub fn take(&mut self, wanted: Option<Wants>) -> Option<Offer> {
        self.0.iter_mut().find_map(|offer| offer.take_if(|offer| Some(offer.answers) == wanted))
    }
}
