//! The host's scans: stray pieces of one, and whole ones that it mostly sees through.

use super::{Game, Tee, WORK_BYTES};
use crate::lane::*;

/// An input: a resident array, or with 0 the sealed one at an index of the game's.
type Input = (u64, usize);

impl<T: Tee> Game<'_, T> {
    pub fn piece_of_a_scan(&mut self, array: u64, window: i64) -> Vec<u8> {
        let (chunk, [right, spent]) = (self.any_chunk(), [self.dice.rarely(), self.dice.flip()]);
        let stage = self.dice.below(self.plan.stages.len() + 1) as u16;
        let pieces = [
            Resident { array, right, spent },
            Sealed { chunk: &chunk, right },
            Supply(&chunk),
            Run { stage, window, from: 0 },
            Export(0),
            Emit { window, array: 0, last: spent },
            Settle(window),
            Usage,
        ];
        self.dice.pick(&pieces).encode()
    }

    pub fn pack(&mut self, stage: u16, pane: i64) {
        self.scan([1 << (stage % 64), 0], pane, Export(0));
    }

    /// Takes a window through the later stages and out.
    pub fn finish_by_scans(&mut self, window: i64) {
        for (index, stage) in (0..).zip(self.plan.stages.clone()).filter(|(_, stage)| !stage.from_source) {
            let pane = if stage.previous { window.wrapping_sub(self.plan.every) } else { window };
            self.running = Made { array: 0, pane: window, stage: index };
            self.scan([1 << (stage.from % 64) | stage.also, stage.join], pane, Run { stage: index, window, from: 0 });
        }
        let (output, last) = (1 << ((self.plan.stages.len() - 1) % 64), !self.dice.flip());
        self.scan([output, 0], window, Emit { window, array: 0, last });
    }

    /// The newest few arrays of these stages and this pane, resident and packed.
    fn inputs(&mut self, stages: u64, pane: i64) -> Vec<Input> {
        let anywhen = self.dice.rarely();
        let suits = |stage: u16, start: i64| stages >> (stage % 64) & 1 == 1 && (anywhen || start == pane);
        let (resident, packed) = self.dice.pick(&[(1, 1), (2, 0), (0, 1), (0, 3), (2, 2)]);
        let mut arrays: Vec<_> = self.arrays.iter().rev().filter(|made| suits(made.stage, made.pane)).collect();
        arrays.dedup_by_key(|made| made.array);
        let sealed = self.chunks.iter().map(|chunks| &chunks[0]).enumerate().rev();
        let sealed = sealed.filter(|(_, chunk)| chunk[59] == 1 && suits(chunk[56].into(), word(chunk, 40) as i64));
        let sealed = sealed.take(packed).map(|(index, _)| (0, index));
        arrays.iter().take(resident).map(|made| (made.array, 0)).chain(sealed).collect()
    }

    fn scan(&mut self, sides: [u64; 2], pane: i64, start: Command) {
        let (mut inputs, mut spent_arrays) = (Vec::new(), Vec::new());
        for (stages, right) in sides.into_iter().zip([false, true]) {
            for (array, index) in self.inputs(stages, pane) {
                let spent = array != 0 && self.dice.below(4) == 3;
                let chunk = if array == 0 { &self.chunks[index][0] } else { &vec![] };
                let input = if array == 0 { Sealed { chunk, right } } else { Resident { array, right, spent } };
                self.waiting.push(input.encode());
                inputs.push(index);
                spent_arrays.extend(spent.then_some(array));
            }
        }
        self.arrays.retain(|made| !spent_arrays.contains(&made.array));
        let mut command = start.encode();
        while let Some(reply) = self.call(command).filter(|_| self.work_bytes < WORK_BYTES) {
            command = match reply.status {
                MORE | WANTS if self.dice.rarely() => match self.dice.below(4) {
                    0 => return,
                    1 => Next.encode(),
                    2 => Supply(&self.any_chunk()).encode(),
                    _ => self.piece_of_a_scan(self.running.array, pane),
                },
                MORE => Next.encode(),
                WANTS => {
                    let (input, chunk) = reply.wanted();
                    let Some(chunks) = inputs.get(input).and_then(|&at| self.chunks.get(at)) else { return };
                    let Some(wanted) = chunks.get(chunk) else { return };
                    if self.dice.0.len().is_multiple_of(2) {
                        Supply(wanted).encode()
                    } else {
                        // This chunk and the next go on offer, but now and then the one before in place of each.
                        let slip = usize::from(chunk > 0 && self.dice.0.len().is_multiple_of(13));
                        for (index, chunk) in (chunk..).zip(chunks[chunk - slip..].iter().take(2)) {
                            self.waiting.push(Offer { input, index, chunk }.encode());
                        }
                        Next.encode()
                    }
                }
                _ => return,
            };
        }
    }
}
