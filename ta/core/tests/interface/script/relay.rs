//! A relay's commands. The host is every client too, so it opens each delivery and sees that a grant allowed it.

use super::dice::Dice;
use super::{Game, Tee};
use crate::access::*;
use crate::documents::*;
use crate::lane::*;
use std::collections::BTreeSet;
use std::sync::LazyLock;

static LONGEST_NAME: LazyLock<String> = LazyLock::new(|| "n".repeat(512));

/// Each subscriber has a key of its own, which tells whose a letter is. The last grant is not in the access list.
fn grants() -> [Grant<'static>; 7] {
    [
        Grant::publisher("a/+", "first", &SENDER),
        Grant::subscriber("a/#", &SENDER),
        Grant::subscriber("+/b", &STRANGER),
        Grant::publisher("#", &LONGEST_NAME, &STRANGER),
        Grant::publisher("a/b", "third", &SENDER),
        Grant::publisher(&LONGEST_NAME, &LONGEST_NAME, &SENDER),
        Grant::subscriber("#", &FLEET),
    ]
}

/// What is the same in every script.
pub struct Clients {
    pub root: [u8; 32],
    /// For each grant, a pass and a hello.
    requests: Vec<[Vec<u8>; 2]>,
}

impl Clients {
    pub fn new(instance: &[u8]) -> Self {
        let (root, mut passes) = access_list(&grants()[..6]);
        passes.extend(access_list(&grants()).1.pop());
        let hello = |grant: &Grant| grant.key.sign(&publisher_hello(grant.key, instance));
        Self { root, requests: grants().iter().zip(passes).map(|(grant, pass)| [pass, hello(grant)]).collect() }
    }
}

/// What a script has got from its lanes.
#[derive(Default)]
pub struct Relayed {
    /// Each with the grant that was last shown.
    tickets: Vec<(usize, Vec<u8>)>,
    shown: usize,
    letters: Vec<(Grant<'static>, Letter)>,
    nonces: BTreeSet<Vec<u8>>,
}

impl Relayed {
    pub fn issued(&mut self, answer: &[u8]) {
        let (ticket, letter) = answer.split_at(TICKET_BYTES);
        self.tickets.push((self.shown, ticket.into()));
        if !letter.is_empty() {
            let opened = grants()[1..3].iter().find_map(|grant| Some((*grant, Letter::open(grant.key, letter)?)));
            self.letters.push(opened.expect("a letter is for no listed subscriber"));
        }
    }

    pub fn delivered(&mut self, sealed: &[u8]) {
        assert!(self.nonces.insert(sealed[4..28].into()), "a nonce has come again");
        let opened = self.letters.iter().find_map(|(grant, letter)| Some((grant, letter.read(sealed)?)));
        let (subscriber, delivery) = opened.expect("no letter opens a delivery");
        let publisher = grants().into_iter().find(|grant| grant.digest()[..] == delivery.grant).unwrap();
        assert!(publisher.publishes && publisher.client == delivery.publisher, "{delivery:?} names another");
        assert!(publisher.covers(&delivery.topic) && subscriber.covers(&delivery.topic), "{delivery:?} has no grant");
        assert!(word(&delivery.message, 12) <= delivery.revision, "{delivery:?} is for a later plan");
    }
}

impl<T: Tee> Game<'_, T> {
    pub fn relay_command(&mut self) -> Vec<u8> {
        let (dice, relayed, requests) = (&mut self.dice, &mut self.relayed, &self.host.clients.requests);
        let (kind, grant) = (dice.below(8), dice.below(requests.len()));
        // Each grant has a usual handle. Twelve overflow the cache of the smallest lane.
        let handle = |dice: &mut Dice, grant: usize| match dice.flip() {
            true => dice.pick(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 0, u64::MAX]),
            false => grant as u64 + 1,
        };
        match kind {
            0 => {
                relayed.shown = grant;
                let hello = dice.mostly(&requests[grant][1], &[&requests[0][1], &requests[3][1], &self.host.hellos[0]]);
                let hello =
                    if dice.rarely() { SENDER.sign(&dice.spoil(unsigned(hello).into())) } else { hello.clone() };
                Issue { pass: &requests[grant][0], hello: &hello }.encode()
            }
            1..3 => {
                let (own, ticket) = dice.recent(&relayed.tickets);
                let pass = &requests[dice.mostly(own, &[grant])][0];
                Admit { handle: handle(dice, own), pass, ticket: &ticket }.encode()
            }
            3..5 => Take(handle(dice, grant), &any_message(dice)).encode(),
            _ => Deliver(handle(dice, grant)).encode(),
        }
    }
}

/// Its payload is of the letter that `Reply::all` looks for in every answer.
fn any_message(dice: &mut Dice) -> Vec<u8> {
    let topic = dice.pick(&["a/b", "a/c", "c/b", "a", "a/", "", "a/b/c", "+/#", &LONGEST_NAME]);
    let (sequence, revision) = (dice.number() as u64, dice.mostly(1, &[0, 2, u64::MAX]));
    let header = message_header(sequence, revision, dice.byte(), topic);
    let payload = vec![b'a'; dice.mostly(20, &[0, 4 << 10, 120 << 10, (121 << 10) - 60, 121 << 10])];
    let plain = bytes![dice.number().to_le_bytes(), payload];
    seal(dice.spoil(header), sequence, dice.spoil(plain))
}
