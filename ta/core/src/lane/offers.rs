//! The chunks that a call brings in case its scan wants them, which spares a switch of worlds for each.
//! They stay in shared memory until then, and are checked as any chunk that is supplied.

use crate::codec::{Reader, well_formed};
use crate::limits::{BUFFER_BYTES, OFFERS};
use crate::tape::Wants;
use crate::{Refusal, Result};
use core::ops::Range;

pub struct Offers {
    /// The want that each answers, and where its chunk is in the call's input.
    chunks: [Option<(Wants, Range<usize>)>; OFFERS],
    count: usize,
}

impl Offers {
    pub const NONE: Self = Self { chunks: [const { None }; _], count: 0 };

    pub fn add(&mut self, arguments: &mut Reader, chunk: Range<usize>) -> Result<()> {
        let answers = Wants { tape: arguments.u16()?.into(), chunk: arguments.u32()? };
        well_formed(chunk.len() <= BUFFER_BYTES / 2)?;
        *self.chunks.get_mut(self.count).ok_or(Refusal::Malformed)? = Some((answers, chunk));
        self.count += 1;
        Ok(())
    }

    pub fn take(&mut self, wanted: Option<Wants>) -> Option<Range<usize>> {
        let mut offers = self.chunks[..self.count].iter_mut();
        offers.find_map(|offer| offer.take_if(|(answers, _)| Some(*answers) == wanted)).map(|(_, chunk)| chunk)
    }
}
