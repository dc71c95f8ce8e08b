//! What the host does next.

use super::{Game, Tee, WORK_BYTES, attest_request, frame};
use crate::documents::*;
use crate::lane::*;
use crate::plans::SCHEMA;

impl<T: Tee> Game<'_, T> {
    /// Returns whether a lane is still open.
    pub fn step(&mut self) -> bool {
        let kind = self.dice.below(if self.plan.version == 1 { 32 } else { 56 });
        let Made { array, pane, stage } = self.dice.recent(&self.arrays);
        let window = if self.dice.rarely() { self.dice.number() } else { pane };
        let command = match kind {
            _ if self.plan.access.is_some() && self.dice.below(4) < 3 => self.relay_command(),
            0..7 => self.frame(),
            7 => self.ingest.clone(),
            8..10 => Merge { into: self.dice.recent(&self.arrays).array, from: array }.encode(),
            10 => Merge { into: 0, from: array }.encode(),
            11..13 => Run { stage: self.dice.pick(&[1, 2, 3, 0, 64]), window, from: array }.encode(),
            13 => Export(array).encode(),
            14 => Import(&self.any_chunk()).encode(),
            15 => Emit { window, array, last: self.dice.flip() }.encode(),
            16..18 => Release(array).encode(),
            18 => Next.encode(),
            19 => self.session(window),
            20 => {
                let (id, number) = ([self.dice.byte(); 16], window as u64);
                self.dice
                    .pick(&[Cite(id, number), Forget(id, number), Gap(0, id, number), Gap(256, id, number), Flush])
                    .encode()
            }
            21 => self.dice.several(80, |dice| dice.byte()),
            22 => return self.open(),
            32..36 => self.frame(),
            36..42 => self.piece_of_a_scan(array, window),
            _ => {
                match kind {
                    23 => self.other_entry(),
                    24..26 => self.transfer(Export(array)),
                    26..28 => {
                        self.dice.recent(&self.chunks).iter().for_each(|chunk| _ = self.call(Import(chunk).encode()))
                    }
                    28..32 => self.finish(array, window),
                    42..48 => self.pack(stage, window),
                    _ => self.finish_by_scans(window),
                }
                return true;
            }
        };
        let command = self.dice.spoil(command);
        // Many of one command fill the table of arrays, the audit buffer and the output.
        let signs = matches!(command.first(), Some(1 | 12 | 19));
        let most = if signs { 2 } else { (300 << 10) / (command.len() + 1) };
        let copies = self.dice.mostly(0, &[1, 3, 40, 1100]).min(most);
        self.waiting.extend(std::iter::repeat_n(command.clone(), copies));
        if self.dice.rarely() && self.waiting.len() < 4 {
            self.waiting.push(command);
        } else {
            self.call(command);
        }
        true
    }

    pub fn any_chunk(&mut self) -> Vec<u8> {
        let chunks = self.dice.recent(&self.chunks);
        self.dice.recent(&chunks)
    }

    fn frame(&mut self) -> Vec<u8> {
        let dice = &mut self.dice;
        let source = dice.below(self.plan.sources.len());
        let fields = &self.plan.sources[source];
        let (version, plain) = match self.links.brings_cargo() {
            true => (2, self.links.cargo(dice, fields, &self.host.parcel_headers)),
            false => (1, frame::columns(dice, fields)),
        };
        self.frames += 1;
        let (sequence, revision) = (dice.mostly(self.frames, &[0, 1, 1 << 63, u64::MAX]), dice.mostly(1, &[0, 2]));
        // With the sequence of a frame that ran out of memory, other rows take its place half way.
        let sequence = dice.mostly(sequence, &[self.frames - 1]);
        let frame = seal_frame_of_version(version, sequence, revision, dice.rarely(), dice.spoil(plain));
        self.ingest = Ingest { sender: dice.mostly(source as u16, &[1, 255, 256]), frame: &frame }.encode();
        self.ingest.clone()
    }

    fn session(&mut self, floor: i64) -> Vec<u8> {
        let hello = match self.dice.below(4) {
            0 | 1 => self.hello(),
            2 => SENDER.sign(&self.dice.spoil(unsigned(&self.host.hellos[0]).into())),
            _ => SENDER.sign(&hello_to(self.dice.pick(&["stranger", ""]), &SCHEMA, &self.host.instance)),
        };
        Session { sender: self.dice.pick(&[0, 1, 255]), floor, hello: &hello }.encode()
    }

    /// Gives an entry that takes no commands a request for evidence, a plan or noise.
    fn other_entry(&mut self) {
        let request = match self.dice.below(4) {
            0 | 1 => attest_request(self.dice.pick(&[0, 1, 2, 65])),
            2 => open_request(1 << 20, &self.plan.signed()),
            _ => self.dice.several(256, |dice| dice.byte()),
        };
        let (entry, request) = (self.dice.pick(&[ATTEST, OPEN, 3, 4, u32::MAX]), self.dice.spoil(request));
        _ = self.enter(entry, request);
    }

    fn transfer(&mut self, start: Command) {
        let mut status = self.status(start);
        while status == Some(MORE) && self.work_bytes < WORK_BYTES {
            status = self.status(Next);
        }
    }

    /// Takes an array through the later stages and out, as an honest engine would.
    fn finish(&mut self, mut array: u64, window: i64) {
        for stage in self.plan.sources.len()..self.plan.stages.len() {
            if self.status(Run { stage: stage as u16, window, from: array }) == Some(DONE) {
                array = self.arrays.last().map_or(array, |newest| newest.array);
            }
        }
        let last = !self.dice.flip();
        self.transfer(Emit { window, array, last });
    }
}
