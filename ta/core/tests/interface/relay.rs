//! A relay's four commands, and its cache. Each refusal stands beside the nearest thing that is allowed.

use crate::access::*;
use crate::documents::*;
use crate::lane::*;
use crate::plans::Plan;
use crate::platform::Fixed;
use sha2::{Digest, Sha256};
use std::collections::BTreeSet;
use tidelock_core::Refusal::{self, *};
use tidelock_core::limits::LANE_BYTES;

/// The handles of the grants of `ward`. Each is one more than its index.
const BED: u64 = 1;
const NURSE: u64 = 2;
const VISITOR: u64 = 3;
const OTHER_BED: u64 = 4;

const TOPIC: &str = "ward/7/ecg";
/// `Reply::all` looks for this in every answer.
const PAYLOAD: &[u8] = &[b'a'; 40];

fn ward() -> [Grant<'static>; 4] {
    [
        Grant::publisher("ward/7/+", "bed-7", &SENDER),
        Grant::subscriber("ward/#", &STRANGER),
        Grant::subscriber("ward/8/#", &FLEET),
        Grant::publisher("ward/8/+", "bed-8", &STRANGER),
    ]
}

fn hello_of(publisher: &Key) -> Vec<u8> {
    publisher.sign(&publisher_hello(publisher, &INSTANCE.points))
}

/// A lane, and what its host keeps of each grant.
struct Relay {
    lane: Lane,
    plan: Plan,
    clients: Vec<Client>,
}

struct Client {
    pass: Vec<u8>,
    ticket: Vec<u8>,
    letter: Option<Letter>,
}

impl Client {
    fn admit(&self, handle: u64) -> Command<'_> {
        Admit { handle, pass: &self.pass, ticket: &self.ticket }
    }
}

impl Relay {
    /// Has a ticket issued for each grant.
    fn cold(grants: &[Grant], budget: usize) -> Self {
        let (root, passes) = access_list(grants);
        let plan = Plan { access: Some(root), revision: 5, ..Plan::default() };
        let mut lane = Lane::open(&plan.signed(), budget).unwrap();
        let issue = |(grant, pass): (&Grant, Vec<u8>)| {
            let hello = if grant.publishes { hello_of(grant.key) } else { vec![] };
            let mut ticket = lane.done(Issue { pass: &pass, hello: &hello }).answer;
            let letter = ticket.split_off(TICKET_BYTES);
            assert_eq!(letter.is_empty(), grant.publishes);
            Client { pass, ticket, letter: (!grant.publishes).then(|| Letter::open(grant.key, &letter).unwrap()) }
        };
        let clients = grants.iter().zip(passes).map(issue).collect();
        Self { lane, plan, clients }
    }

    fn warm(grants: &[Grant]) -> Self {
        let mut relay = Self::cold(grants, 2 << 20);
        relay.admit_all();
        relay
    }

    fn admit_all(&mut self) {
        for (handle, client) in (1..).zip(&self.clients) {
            assert_eq!(self.lane.done(client.admit(handle)).answer, [1]);
        }
    }

    fn restart(&mut self) {
        self.lane = Lane::open(&self.plan.signed(), 2 << 20).unwrap();
    }

    /// Whether the cache has a handle, which counts as a use of it.
    fn has(&mut self, handle: u64) -> bool {
        self.lane.call(Take(handle, &[])).status != NoSuchArray as u8
    }

    #[track_caller]
    fn deliver(&mut self, handle: u64) -> Delivery {
        let sealed = self.lane.done(Deliver(handle)).answer;
        self.clients[handle as usize - 1].letter.as_ref().unwrap().read(&sealed).unwrap()
    }

    /// The size of the audit records since this was last called.
    fn recorded(&mut self) -> usize {
        const HEARTBEAT_BYTES: usize = 60 + 1 + 16 + 64;
        Reply::all(&self.lane.enter(CALL, &Flush.encode()).unwrap())[0].answer.len() - HEARTBEAT_BYTES
    }
}

/// Each way to change one byte of a document, a few bytes apart, or to cut it short there.
fn damaged(document: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let changed = |at: usize| bytes![document[..at], [document[at] ^ 1], document[at + 1..]];
    (0..document.len()).step_by(3).flat_map(move |at| [changed(at), document[..at].into()])
}

#[track_caller]
fn refuses_somehow(lane: &mut Lane, command: Command, refusals: &[Refusal]) {
    let reply = lane.call(command);
    assert!(refusals.iter().any(|&refusal| refusal as u8 == reply.status) && reply.answer.is_empty(), "{reply:?}");
}

#[test]
fn a_delivery_names_its_publisher_and_opens_for_its_subscriber_alone() {
    let mut relay = Relay::warm(&ward());
    assert!(relay.lane.done(Take(OTHER_BED, &message(7, 4, "ward/8/ecg", PAYLOAD))).answer.is_empty());
    let hello = publisher_hello(&STRANGER, &INSTANCE.points);
    let want = Delivery {
        revision: 5,
        run: Sha256::digest(&hello[..hello.len() - 97])[..16].into(),
        started: STARTED,
        grant: ward()[3].digest().into(),
        publisher: "bed-8".into(),
        topic: "ward/8/ecg".into(),
        message: bytes![message_header(7, 4, 1, "ward/8/ecg"), STAMP.to_le_bytes(), PAYLOAD],
    };
    assert_eq!(relay.deliver(NURSE), want);
    assert_eq!(relay.deliver(VISITOR), want);
    let for_the_nurse = relay.lane.done(Deliver(NURSE)).answer;
    assert_eq!(relay.clients[2].letter.as_ref().unwrap().read(&for_the_nurse), None);
}

#[test]
fn a_letter_is_signed_by_the_instance_and_opens_for_its_grant_alone() {
    let mut relay = Relay::cold(&ward(), 2 << 20);
    let letter = relay.lane.done(Issue { pass: &relay.clients[1].pass, hello: &[] }).answer.split_off(TICKET_BYTES);
    assert_eq!(INSTANCE.sign(unsigned(&letter)), letter);
    assert!(Letter::open(&STRANGER, &letter).is_some() && Letter::open(&SENDER, &letter).is_none());
}

#[test]
fn a_grant_that_is_not_listed() {
    let (mut relay, [bed, nurse, visitor, other_bed]) = (Relay::cold(&ward(), 2 << 20), ward());
    let (ticket, listed) = (relay.clients[1].ticket.clone(), relay.clients[1].pass.clone());
    let proof = [bed.digest(), parent(visitor.digest(), other_bed.digest())];
    assert_eq!(pass(&nurse.encode(), &proof), listed);
    let wider = [Grant { filter: "#", ..nurse }, Grant { key: &SENDER, ..nurse }, Grant { publishes: true, ..nurse }];
    let passes = wider.iter().map(|grant| pass(&grant.encode(), &proof)).chain([pass(&nurse.encode(), &proof[..1])]);
    for pass in passes {
        relay.lane.refuses(Issue { pass: &pass, hello: &hello_of(&STRANGER) }, NotInPlan);
        relay.lane.refuses(Admit { handle: 9, pass: &pass, ticket: &ticket }, NotInPlan);
    }
    for pass in damaged(&listed) {
        refuses_somehow(&mut relay.lane, Admit { handle: 9, pass: &pass, ticket: &ticket }, &[NotInPlan, Malformed]);
    }
    // The two children of a node hash to it, and so have a proof.
    let children = bytes![bed.digest().min(nurse.digest()), bed.digest().max(nurse.digest())];
    relay.lane.refuses(Issue { pass: &pass(&children, &proof[1..]), hello: &[] }, Malformed);
    assert!(!relay.has(9));
}

#[test]
fn a_proof_has_at_most_sixteen_digests() {
    for (length, status) in [(0, DONE), (16, DONE), (17, Malformed as u8)] {
        let (grant, proof) = (ward()[1], vec![[0x80; 32]; length]);
        let plan = Plan { access: Some(proof.iter().copied().fold(grant.digest(), parent)), ..Plan::default() };
        let mut lane = Lane::open(&plan.signed(), 1 << 20).unwrap();
        assert_eq!(lane.call(Issue { pass: &pass(&grant.encode(), &proof), hello: &[] }).status, status);
    }
}

#[test]
fn a_hello_that_is_not_the_publishers_own() {
    let mut relay = Relay::cold(&ward(), 2 << 20);
    let (pass, own) = (&relay.clients[0].pass, hello_of(&SENDER));
    relay.lane.refuses(Issue { pass, hello: &hello_of(&STRANGER) }, Unauthentic);
    relay.lane.refuses(Issue { pass, hello: &SENDER.sign(&publisher_hello(&SENDER, &FLEET.points)) }, Unauthentic);
    relay.lane.refuses(Issue { pass, hello: &[] }, Malformed);
    // If it could sign another's hello, it would pass that one's messages off as its own.
    relay.lane.refuses(Issue { pass, hello: &SENDER.sign(unsigned(&hello_of(&STRANGER))) }, NotInPlan);
    relay.lane.refuses(Issue { pass, hello: &HELLO }, NotInPlan);
    damaged(&own)
        .for_each(|hello| refuses_somehow(&mut relay.lane, Issue { pass, hello: &hello }, &[Unauthentic, Malformed]));
    relay.lane.done(Issue { pass, hello: &own });
}

#[test]
fn a_ticket_goes_with_one_grant_of_one_instance() {
    let mut relay = Relay::cold(&ward(), 2 << 20);
    for (a, b) in (0..4).flat_map(|a| (0..4).map(move |b| (a, b))).filter(|(a, b)| a != b) {
        let (pass, ticket) = (&relay.clients[a].pass, &relay.clients[b].ticket);
        relay.lane.refuses(Admit { handle: 9, pass, ticket }, Unauthentic);
    }
    let nurse = &relay.clients[1];
    for ticket in damaged(&nurse.ticket) {
        let admit = Admit { handle: 9, pass: &nurse.pass, ticket: &ticket };
        refuses_somehow(&mut relay.lane, admit, &[Unauthentic, Malformed]);
    }
    let mut another = Lane::open(&Plan { uid: "another", ..relay.plan.clone() }.signed(), 1 << 20).unwrap();
    another.refuses(nurse.admit(9), Unauthentic);
    relay.lane.done(nurse.admit(9));
}

#[test]
fn a_ticket_outlasts_a_revision_only_if_its_grant_does() {
    let mut relay = Relay::cold(&ward(), 2 << 20);
    let (root, passes) = access_list(&ward()[..2]);
    relay.plan = Plan { access: Some(root), revision: 6, ..relay.plan };
    relay.restart();
    relay.lane.refuses(relay.clients[2].admit(VISITOR), NotInPlan);
    relay.clients.truncate(2);
    relay.clients.iter_mut().zip(passes).for_each(|(client, pass)| client.pass = pass);
    relay.admit_all();
    relay.lane.done(Take(BED, &message(0, 5, TOPIC, PAYLOAD)));
    assert_eq!(relay.deliver(NURSE).revision, 6);
}

#[test]
fn a_message_that_is_refused_leaves_no_record_and_none_in_hand() {
    let (mut relay, good) = (Relay::warm(&ward()), message(0, 5, TOPIC, PAYLOAD));
    let stamped = |plain: &[u8]| seal(message_header(0, 5, 0, TOPIC), 0, plain.into());
    let cases = [
        (BED, message(0, 6, TOPIC, PAYLOAD), Outdated),
        (BED, message(0, 5, "ward/8/ecg", PAYLOAD), NotInPlan),
        (NURSE, good.clone(), NotInPlan),
        (9, good.clone(), NoSuchArray),
        (BED, seal(message_header(1, 5, 0, TOPIC), 0, vec![0; 8]), Unauthentic),
        (BED, stamped(&[0; 7]), Malformed),
        (BED, stamped(&i64::MAX.to_le_bytes()), Malformed),
        (BED, message(0, 5, &format!("ward/7/{:x<506}", ""), PAYLOAD), Malformed),
        (BED, frame(0, &[]), Malformed),
    ];
    for (handle, message, refusal) in cases {
        relay.lane.done(Take(BED, &good));
        assert!(relay.recorded() > 0);
        relay.lane.done(Take(BED, &good));
        relay.lane.refuses(Take(handle, &message), refusal);
        relay.lane.refuses(Deliver(NURSE), OutOfOrder);
        relay.recorded();
        relay.lane.refuses(Take(handle, &message), refusal);
        assert_eq!(relay.recorded(), 0);
    }
    for message in damaged(&good) {
        refuses_somehow(&mut relay.lane, Take(BED, &message), &[Unauthentic, Malformed, NotInPlan]);
    }
}

#[test]
fn a_delivery_needs_a_subscribers_grant_for_the_topic() {
    let mut relay = Relay::warm(&ward());
    relay.lane.refuses(Deliver(NURSE), OutOfOrder);
    relay.lane.done(Take(BED, &message(0, 5, TOPIC, PAYLOAD)));
    relay.lane.refuses(Deliver(VISITOR), NotInPlan);
    relay.lane.refuses(Deliver(BED), NotInPlan);
    relay.lane.refuses(Deliver(9), NoSuchArray);
    assert_eq!(relay.deliver(NURSE).topic, TOPIC);
}

/// All texts of up to three levels from these.
fn levels(from: &[&str]) -> Vec<String> {
    let mut all: Vec<String> = from.iter().map(|&level| level.into()).collect();
    for shorter in 0..from.len() * (1 + from.len()) {
        all.extend(from.iter().map(|level| format!("{}/{level}", all[shorter])).collect::<Vec<_>>());
    }
    all
}

#[test]
fn filters_match_as_in_mqtt() {
    let mut filters = levels(&["a", "", "+", "#"]);
    filters.retain(|filter| !filter.contains("#/"));
    let subscribers = filters.iter().map(|filter| Grant::subscriber(filter, &STRANGER));
    let grants: Vec<_> = [Grant::publisher("#", "any", &SENDER)].into_iter().chain(subscribers).collect();
    let (mut relay, mut delivered) = (Relay::warm(&grants), BTreeSet::new());
    for topic in levels(&["a", "", "ab", "A"]) {
        relay.lane.done(Take(1, &message(0, 5, &topic, PAYLOAD)));
        for (handle, grant) in (1..).zip(&grants).skip(1) {
            let status = relay.lane.call(Deliver(handle)).status;
            assert_eq!(status, if grant.covers(&topic) { DONE } else { NotInPlan as u8 }, "{} {topic}", grant.filter);
            delivered.extend((status == DONE).then(|| format!("{} {topic}", grant.filter)));
        }
    }
    // The specification's own edges, in case both matchers have them wrong.
    assert!(["a/# a", "a/+ a/", "+/+ /a", "# /"].iter().all(|&pair| delivered.contains(pair)));
    assert!(!["a/+ a", "+ /a", "a ab", "a A", "a/# ab", "a a/"].iter().any(|&pair| delivered.contains(pair)));
}

#[test]
fn only_admits_and_deliveries_keep_a_message_in_hand() {
    let (mut relay, message) = (Relay::warm(&ward()), message(0, 5, TOPIC, PAYLOAD));
    let (pass, large) = (relay.clients[1].pass.clone(), vec![0xff; (128 << 10) + 1]);
    let others = [
        Flush,
        Usage,
        Issue { pass: &pass, hello: &[] },
        Import(&[]),
        Admit { handle: BED, pass: &large, ticket: &[] },
    ];
    for other in others {
        relay.lane.done(Take(BED, &message));
        relay.lane.call(other);
        relay.lane.refuses(Deliver(NURSE), OutOfOrder);
    }
    relay.lane.done(Take(BED, &message));
    let before = relay.deliver(NURSE);
    relay.lane.done(relay.clients[3].admit(9));
    relay.lane.refuses(Admit { handle: 10, pass: &large[1..], ticket: &[] }, Malformed);
    assert_eq!(relay.deliver(NURSE), before);
}

#[test]
fn the_largest_message_with_the_longest_names_outlasts_a_segment_that_falls_due() {
    let (name, filter, topic) = ("n".repeat(253), format!("{:t<254}/#", ""), format!("{:t<254}/{:t<257}", "", ""));
    let mut relay = Relay::warm(&[Grant::publisher(&filter, &name, &SENDER), Grant::subscriber(&filter, &STRANGER)]);
    let payload = vec![b'a'; (121 << 10) - 33 - 512 - 8 - 16];
    relay.lane.refuses(Take(1, &message(0, 5, &topic, &bytes![payload, [0]])), Malformed);
    relay.lane.done(Take(1, &message(0, 5, &topic, &payload)));
    // Each admission of a publisher is recorded with its name.
    let admits: Vec<u8> = (3..60).flat_map(|handle| relay.clients[0].admit(handle).encode()).collect();
    assert!(Reply::all(&relay.lane.enter(CALL, &admits).unwrap()).iter().any(|reply| reply.status == SEGMENT));
    let delivery = relay.deliver(2);
    assert!(delivery.message.ends_with(&payload) && (delivery.publisher, delivery.topic) == (name, topic));
}

#[test]
fn no_nonce_repeats_under_a_ticket_whatever_its_handles_and_lane_starts() {
    Fixed::restart(0);
    let (mut relay, mut nonces, mut ciphertexts) = (Relay::cold(&ward(), 2 << 20), BTreeSet::new(), BTreeSet::new());
    for _ in 0..2 {
        relay.restart();
        relay.admit_all();
        relay.lane.done(relay.clients[1].admit(9));
        for handle in [NURSE, 9, NURSE] {
            relay.lane.done(Take(BED, &message(0, 5, TOPIC, PAYLOAD)));
            let sealed = relay.lane.done(Deliver(handle)).answer;
            assert!(relay.clients[1].letter.as_ref().unwrap().read(&sealed).is_some());
            assert!(nonces.insert(sealed[4..28].to_vec()) && ciphertexts.insert(sealed[28..60].to_vec()));
        }
    }
}

#[test]
fn a_handle_keeps_its_key_and_only_a_publishers_arrival_is_recorded() {
    let mut relay = Relay::cold(&ward(), 2 << 20);
    assert_eq!(relay.lane.done(relay.clients[1].admit(NURSE)).answer, [1]);
    assert_eq!(relay.recorded(), 0);
    assert_eq!(relay.lane.done(relay.clients[0].admit(BED)).answer, [1]);
    assert!(relay.recorded() > 16 + "bed-7".len());
    assert_eq!(relay.lane.done(relay.clients[3].admit(BED)).answer, []);
    assert_eq!(relay.recorded(), 0);
    relay.lane.done(Take(BED, &message(0, 5, TOPIC, PAYLOAD)));
    assert_eq!(relay.deliver(NURSE).publisher, "bed-7");
}

#[test]
fn the_key_that_was_used_least_recently_makes_room() {
    // The smallest lane has one set, of eight slots. The model has the most recent last.
    let (mut relay, mut model) = (Relay::cold(&ward(), *LANE_BYTES.start()), Vec::new());
    let mut seen = BTreeSet::new();
    for turn in 0..600_u32 {
        let [a, b, ..] = <[u8; 32]>::from(Sha256::digest(turn.to_le_bytes()));
        let (handle, admits) = (u64::from(a % 12) + 1, b % 2 == 0);
        let had = match admits {
            true => relay.lane.done(relay.clients[1].admit(handle)).answer.is_empty(),
            false => relay.has(handle),
        };
        assert_eq!(had, model.contains(&handle), "turn {turn}");
        model.retain(|&other| other != handle);
        model.extend((had || admits).then_some(handle));
        model.drain(..model.len().saturating_sub(8));
        seen.insert((admits, had));
    }
    assert_eq!(seen.len(), 4);
}

#[test]
fn a_message_in_hand_outlasts_its_publishers_key_and_a_ticket_brings_that_back() {
    let (mut relay, message) = (Relay::cold(&ward(), *LANE_BYTES.start()), message(0, 5, TOPIC, PAYLOAD));
    relay.lane.done(relay.clients[0].admit(BED));
    relay.lane.done(Take(BED, &message));
    (NURSE..NURSE + 8).for_each(|handle| _ = relay.lane.done(relay.clients[1].admit(handle)));
    let delivery = relay.deliver(NURSE);
    relay.lane.refuses(Take(BED, &message), NoSuchArray);
    relay.lane.done(relay.clients[0].admit(BED));
    relay.lane.done(Take(BED, &message));
    assert_eq!(relay.deliver(NURSE), delivery);
}

#[test]
fn each_mebibyte_holds_over_1300_keys_whose_handles_count_up() {
    let mut relay = Relay::cold(&ward(), LANE_BYTES.start() + (1 << 20));
    (1..=1360).for_each(|handle| _ = relay.lane.done(relay.clients[1].admit(handle)));
    assert!((1..=1360).all(|handle| relay.has(handle)));
}

#[test]
fn handle_0_is_not_that_of_an_empty_slot() {
    let mut relay = Relay::warm(&ward());
    assert!(!relay.has(0));
    relay.lane.refuses(relay.clients[1].admit(0), Malformed);
    relay.lane.done(Take(BED, &message(0, 5, TOPIC, PAYLOAD)));
    relay.lane.refuses(Deliver(0), NoSuchArray);
}

#[test]
fn a_grant_that_is_too_long_for_a_slot_evicts_nothing() {
    let long = "n".repeat(512);
    let mut relay = Relay::cold(&[ward()[1], Grant::publisher(&long, &long, &SENDER)], *LANE_BYTES.start());
    (1..=8).for_each(|handle| _ = relay.lane.done(relay.clients[0].admit(handle)));
    relay.lane.refuses(relay.clients[1].admit(9), Malformed);
    assert!((1..=8).all(|handle| relay.has(handle)) && relay.recorded() == 0);
}

#[test]
fn a_lane_with_no_cache() {
    let mut relay = Relay::cold(&ward(), 2 << 20);
    // A pipeline has none, and a table of local days leaves the smallest lane no room for one.
    let crowded = Plan { version: 2, shifts: vec![[0, 0]; 1024], ..relay.plan.clone() };
    for (plan, refusal) in [(Plan::default(), NotInPlan), (crowded, Full)] {
        relay.lane = Lane::open(&plan.signed(), *LANE_BYTES.start()).unwrap();
        relay.lane.refuses(relay.clients[0].admit(BED), refusal);
        relay.lane.refuses(Take(BED, &message(0, 1, TOPIC, PAYLOAD)), NoSuchArray);
        relay.lane.refuses(Deliver(NURSE), OutOfOrder);
    }
    Lane::ready(&Plan::default()).refuses(Issue { pass: &relay.clients[1].pass, hello: &[] }, NotInPlan);
}
