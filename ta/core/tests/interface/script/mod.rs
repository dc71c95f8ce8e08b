//! Plays any bytes as a hostile host. The fuzzer (`ta/fuzz`), its corpus and the replay under OP-TEE share this.
//!
//! The host has a fleet key and a sender's key of its own, so it signs and seals whatever it likes, and it takes
//! references and chunks from the TA's answers. The one thing that it cannot make is a chunk's seal.

pub mod dice;
mod frame;
mod graph;
mod links;
pub mod local;
mod moves;
mod plan;
mod relay;
mod scans;

use crate::documents::*;
use crate::lane::*;
use crate::plans::{NODE, Plan, SCHEMA, UID};
use crate::platform::Fixed;
use dice::{Damage, Dice};
use links::Links;
use relay::{Clients, Relayed};
use std::collections::{BTreeMap, BTreeSet};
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
    /// The key that the TA attests to for our pipeline, a hello sealed to it by a sender and by the centre, and
    /// how the parcels of two upstream lanes begin.
    instance: Vec<u8>,
    hellos: [Vec<u8>; 2],
    parcel_headers: [Vec<u8>; 2],
    clients: Clients,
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
        let hellos = [&SENDER, &FLEET].map(|sender| sender.sign(&hello_to("gateway", &SCHEMA, &instance)));
        let parcel_headers = [1, 2].map(|lane| parcel_header(lane, &instance));
        Self { tee, clients: Clients::new(&instance), instance, hellos, parcel_headers, tally: Tally::new() }
    }

    pub fn play(&mut self, script: &[u8]) {
        Fixed::restart(0);
        let mut dice = Dice(script);
        let mut plan = plan::plan(&mut dice);
        let links = Links::new(script, &mut plan);
        // The third bit of a script's first byte makes any plan a relay's as well.
        plan.access = (Dice(script).byte() & 4 != 0).then_some(self.clients.root);
        let (arrays, chunks, ingest, waiting, references, running, free_bytes, frames, work_bytes) = Default::default();
        let mut game = Game {
            host: self,
            dice,
            links,
            relayed: Relayed::default(),
            plan,
            arrays,
            chunks,
            ingest,
            waiting,
            references,
            running,
            free_bytes,
            frames,
            work_bytes,
        };
        let mut open = game.open();
        while open && !game.dice.0.is_empty() && game.work_bytes < WORK_BYTES {
            open = game.step();
        }
        game.assert_no_leak();
    }

    /// Fails unless the scripts so far got every command done, and met every refusal that an input can earn.
    pub fn assert_depth(&self) {
        let (kinds, statuses) = (|| (0..=22).map(|kind| (kind, DONE)), self.tally.keys().map(|key| key.1));
        let more = [2, 4, 5, 6, 7, 13, 15].map(|kind| (kind, MORE));
        let wants = [4, 5, 7, 13, 15].map(|kind| (kind, WANTS));
        let missing: Vec<_> =
            kinds().chain(more).chain(wants).chain([(18, TAKEN)]).filter(|key| !self.tally.contains_key(key)).collect();
        assert!(missing.is_empty(), "no (command, status) was ever {missing:?}: {:?}", self.tally);
        assert!((2..=8).all(|refusal| statuses.clone().any(|status| status == refusal)), "{:?}", self.tally);
    }
}

/// One script under way.
struct Game<'a, T> {
    host: &'a mut Host<T>,
    dice: Dice<'a>,
    links: Links<'a>,
    relayed: Relayed,
    plan: Plan,
    /// Those of earlier lanes, and released ones, stay.
    arrays: Vec<Made>,
    chunks: Vec<Chunks>,
    /// What the latest scan would make.
    running: Made,
    /// All that may be a reference of this lane, and how much memory it had free at first.
    references: BTreeSet<u64>,
    free_bytes: Option<u64>,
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

    fn hello(&self) -> Vec<u8> {
        self.host.hellos[usize::from(self.plan.from_centre)].clone()
    }

    /// Gives a command with no mischief.
    fn plainly(&mut self, command: Command) -> Reply {
        Reply::all(&self.host.tee.enter(CALL, command.encode(), &vec![], OUTPUT_BYTES).unwrap()).pop().unwrap()
    }

    /// Whatever was abandoned or refused, a lane that has released its arrays must have all its memory back.
    fn assert_no_leak(&mut self) {
        let Some(at_first) = self.free_bytes.take() else { return };
        std::mem::take(&mut self.references).into_iter().for_each(|array| _ = self.plainly(Release(array)));
        assert_eq!(word(&self.plainly(Usage).answer, 8), at_first, "secure memory has leaked");
    }

    /// Starts a new lane, and admits its senders.
    fn open(&mut self) -> bool {
        self.assert_no_leak();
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
            self.free_bytes = Some(word(&self.plainly(Usage).answer, 8));
            let hello = self.hello();
            for sender in 0..self.dice.mostly(self.plan.fed_sources, &[0]) as u16 {
                self.call(Session { sender, floor: DAWN, hello: &hello }.encode());
            }
        }
        refusal.is_none()
    }

    /// Sends a command after those that wait, learns from the answers, and returns the last of them.
    fn call(&mut self, command: Vec<u8>) -> Option<Reply> {
        self.waiting.push(command);
        let commands = std::mem::take(&mut self.waiting);
        let output = self.enter(CALL, commands.concat()).ok()?;
        let (taken, replies): (Vec<_>, _) = Reply::all(&output).into_iter().partition(|reply| reply.status == TAKEN);
        taken.iter().for_each(|_| *self.host.tally.entry((18, TAKEN)).or_default() += 1);
        let replies = replies.into_iter().filter(|reply| reply.status != SEGMENT);
        // Damage can make one command of two, or two of one, so an answer is known by its form alone.
        let mut kinds = commands.iter().map(|command| command.first().copied().filter(|&kind| kind != 0));
        let mut last = None;
        for reply in replies {
            let (kind, status, answer) = (kinds.next().flatten().unwrap_or(u8::MAX), reply.status, &reply.answer);
            *self.host.tally.entry((kind, status)).or_default() += 1;
            assert!(matches!(status, DONE | MORE | WANTS) || answer.is_empty(), "a refusal came with an answer");
            self.work_bytes += if matches!(kind, 1 | 12 | 19) { SIGNATURE_BYTES } else { 0 };
            let known = self.arrays.len();
            match answer.len() {
                _ if answer.starts_with(b"TLA\x01") => file_chunk(&mut self.chunks, answer.clone()),
                _ if answer.starts_with(b"TLR\x01") || answer.starts_with(b"TLT\x01") => {}
                _ if answer.starts_with(b"TLY\x01") => self.relayed.issued(answer),
                _ if answer.starts_with(b"TLD\x01") => self.relayed.delivered(answer),
                8 if kind == 2 || reply.reference() == 0 => _ = self.references.insert(reply.reference()),
                8 => self.arrays.push(Made { array: reply.reference(), ..self.running }),
                24.. => self.arrays.extend(reply.ingested(self.plan.version)),
                _ => {}
            }
            self.references.extend(self.arrays[known..].iter().map(|made| made.array));
            self.running = self.arrays[known..].last().copied().unwrap_or(self.running);
            last = Some(reply);
        }
        last
    }

    fn status(&mut self, command: Command) -> Option<u8> {
        self.call(command.encode()).map(|reply| reply.status)
    }
}
