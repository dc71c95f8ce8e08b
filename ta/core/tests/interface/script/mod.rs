//! Plays any bytes as a hostile host. The fuzzer (`ta/fuzz`), its corpus and the replay under OP-TEE share this.
//!
//! The host has a fleet key and a sender's key of its own, so it signs and seals whatever it likes, and it takes
//! references and chunks from the TA's answers. The one thing that it cannot make is a chunk's seal.

pub mod dice;
mod frame;
pub mod local;
mod moves;
mod plan;

use crate::documents::*;
use crate::lane::*;
use crate::plans::{NODE, PANE, Plan, SCHEMA, UID};
use crate::platform::Fixed;
use dice::{Damage, Dice};
use std::collections::BTreeMap;
use tidelock_core::limits::LANE_BYTES;

/// What the engine's ports give a TA to write in.
const OUTPUT_BYTES: usize = 512 << 10;
/// A script ends once it has put this much through the TA, so that none is slow.
const WORK_BYTES: usize = 3 << 20;
/// What an entry that uses P-256 counts as.
const SIGNATURE_BYTES: usize = 100 << 10;

pub trait Tee {
    /// Ends the instance, and starts another.
    fn restart(&mut self);
    /// Runs an entry while the host makes `changes` to its input. A refusal is its number.
    fn enter(&mut self, entry: u32, input: Vec<u8>, changes: &Damage, output_bytes: usize) -> Result<Vec<u8>, u8>;
}

/// How often each kind of command got each status. Kind 0 is the entry that opens a lane.
pub type Tally = BTreeMap<(u8, u8), usize>;

pub struct Host<T> {
    tee: T,
    /// The key that the TA attests to for our pipeline, and a hello sealed to it.
    instance: Vec<u8>,
    hello: Vec<u8>,
    pub tally: Tally,
}

fn attest_request(instances: usize) -> Vec<u8> {
    bytes![b"TLQ\x01", FLEET.points, blob(NODE), [0; 32], list(&vec![UID; instances], |uid| blob(uid))]
}

impl<T: Tee> Host<T> {
    pub fn new(mut tee: T) -> Self {
        let evidence = tee.enter(ATTEST, attest_request(1), &vec![], OUTPUT_BYTES).unwrap();
        let key = evidence.windows(UID.len()).position(|text| text == UID.as_bytes()).unwrap() + UID.len();
        let instance = evidence[key..][..130].to_vec();
        let hello = SENDER.sign(&hello_to("gateway", &SCHEMA, &instance));
        Self { tee, instance, hello, tally: Tally::new() }
    }

    pub fn play(&mut self, script: &[u8]) {
        Fixed::restart(0);
        let mut dice = Dice(script);
        let plan = plan::plan(&mut dice);
        let (arrays, chunks, ingest, waiting) = Default::default();
        let mut game = Game { host: self, dice, plan, arrays, chunks, ingest, waiting, frames: 0, work_bytes: 0 };
        let mut open = game.open();
        while open && !game.dice.0.is_empty() && game.work_bytes < WORK_BYTES {
            open = game.step();
        }
    }

    /// Fails unless the scripts so far got every command done, and met every refusal that an input can earn.
    pub fn assert_depth(&self) {
        let (kinds, statuses) = (|| (0..=13).map(|kind| (kind, DONE)), self.tally.keys().map(|key| key.1));
        let missing: Vec<_> =
            kinds().chain([2, 5, 6, 7].map(|kind| (kind, MORE))).filter(|key| !self.tally.contains_key(key)).collect();
        assert!(missing.is_empty(), "no (command, status) was ever {missing:?}: {:?}", self.tally);
        assert!((2..=8).all(|refusal| statuses.clone().any(|status| status == refusal)), "{:?}", self.tally);
    }
}

/// One script under way.
struct Game<'a, T> {
    host: &'a mut Host<T>,
    dice: Dice<'a>,
    plan: Plan,
    /// Each with the start of its pane or window. Those of earlier lanes, and released ones, stay.
    arrays: Vec<(u64, i64)>,
    /// The chunks of each export.
    chunks: Vec<Vec<Vec<u8>>>,
    /// The latest ingest, to be given again.
    ingest: Vec<u8>,
    /// Commands that will share the next call.
    waiting: Vec<Vec<u8>>,
    frames: u64,
    work_bytes: usize,
}

impl<T: Tee> Game<'_, T> {
    fn enter(&mut self, entry: u32, input: Vec<u8>) -> Result<Vec<u8>, u8> {
        let (changes, output_bytes) = match self.dice.rarely() {
            true => (
                self.dice.several(5, |dice| (u16::from_be_bytes(dice.bytes()), dice.byte())),
                self.dice.pick(&[OUTPUT_BYTES, 160 << 10, (160 << 10) - 1, 200, 0]),
            ),
            false => (vec![], OUTPUT_BYTES),
        };
        self.work_bytes += input.len() + if entry == CALL { 1 << 10 } else { SIGNATURE_BYTES };
        let output = self.host.tee.enter(entry, input, &changes, output_bytes)?;
        self.work_bytes += output.len();
        Ok(output)
    }

    /// Starts a new lane, and admits its senders.
    fn open(&mut self) -> bool {
        self.host.tee.restart();
        let (dice, least) = (&mut self.dice, *LANE_BYTES.start());
        (self.plan.revision, self.plan.epoch) = (dice.mostly(1, &[0, 2, u64::MAX]), dice.mostly(1, &[0, 2]));
        let budget = dice.pick(&[2 << 20, least, least + 4093, least + (128 << 10)]);
        let budget = dice.mostly(budget, &[least - 1, 0, u32::MAX as usize, 6 << 20]);
        let plan = FLEET.sign(&dice.spoil(self.plan.unsigned()));
        let request = dice.spoil(open_request(budget, &plan));
        let refusal = self.enter(OPEN, request).err();
        *self.host.tally.entry((0, refusal.unwrap_or(DONE))).or_default() += 1;
        if refusal.is_none() {
            let hello = self.host.hello.clone();
            for sender in 0..self.dice.mostly(self.plan.fed_sources, &[0]) as u16 {
                self.call(Session { sender, floor: DAWN, hello: &hello }.encode());
            }
        }
        refusal.is_none()
    }

    /// Sends a command after those that wait, learns from the answers, and returns the last status.
    fn call(&mut self, command: Vec<u8>) -> Option<u8> {
        self.waiting.push(command);
        let commands = std::mem::take(&mut self.waiting);
        let output = self.enter(CALL, commands.concat()).ok()?;
        let replies = Reply::all(&output).into_iter().filter(|reply| reply.status != SEGMENT);
        let mut last = None;
        for (command, Reply { status, answer }) in commands.iter().zip(replies) {
            let kind = command.first().copied().filter(|&kind| kind != 0).unwrap_or(u8::MAX);
            *self.host.tally.entry((kind, status)).or_default() += 1;
            assert!(status <= MORE || answer.is_empty(), "a refusal came with an answer");
            let words = || answer.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
            match kind {
                1 | 12 => self.work_bytes += SIGNATURE_BYTES,
                2 => {
                    self.arrays.extend(words().skip(2).step_by(2).zip(words().skip(1).step_by(2).map(u64::cast_signed)))
                }
                3 | 4 | 6 => {
                    let window = self.arrays.last().map_or(PANE, |newest| newest.1);
                    self.arrays.extend(words().take(1).map(|array| (array, window)));
                }
                _ => {}
            }
            if answer.starts_with(b"TLA\x01") {
                self.chunks.extend((kind != 13 || self.chunks.is_empty()).then(Vec::new));
                self.chunks.last_mut().unwrap().push(answer);
            }
            last = Some(status);
        }
        last
    }
}
