//! What the centre and a relay's clients make and read: grants and their tree, hellos, messages, letters and deliveries.

use crate::documents::*;
use crate::lane::word;
use sha2::{Digest, Sha256};

pub const STARTED: i64 = 1_000;
pub const STAMP: i64 = 2_000;

#[derive(Clone, Copy)]
pub struct Grant<'a> {
    pub publishes: bool,
    pub filter: &'a str,
    pub client: &'a str,
    pub key: &'a Key,
}

impl<'a> Grant<'a> {
    pub fn publisher(filter: &'a str, client: &'a str, key: &'a Key) -> Self {
        Self { publishes: true, filter, client, key }
    }

    pub fn subscriber(filter: &'a str, key: &'a Key) -> Self {
        Self { publishes: false, filter, client: "nurse", key }
    }

    pub fn encode(&self) -> Vec<u8> {
        bytes![b"TLG\x01", [u8::from(self.publishes)], blob(self.filter), blob(self.client), self.key.points]
    }

    pub fn digest(&self) -> [u8; 32] {
        Sha256::digest(self.encode()).into()
    }

    /// MQTT's rule, said in another way than the TA's.
    pub fn covers(&self, topic: &str) -> bool {
        fn covers(filter: &[&str], topic: &[&str]) -> bool {
            match (filter, topic) {
                (["#"], _) | ([], []) => true,
                ([want, filter @ ..], [level, topic @ ..]) => [*level, "+"].contains(want) && covers(filter, topic),
                _ => false,
            }
        }
        covers(&Vec::from_iter(self.filter.split('/')), &Vec::from_iter(topic.split('/')))
    }
}

pub fn parent(a: [u8; 32], b: [u8; 32]) -> [u8; 32] {
    Sha256::digest(bytes![a.min(b), a.max(b)]).into()
}

pub fn pass(grant: &[u8], proof: &[[u8; 32]]) -> Vec<u8> {
    bytes![blob(grant), list(proof, |sibling| sibling.into())]
}

/// Returns the root of an access list, and each grant's pass. The TA does not need the leaves sorted.
pub fn access_list(grants: &[Grant]) -> ([u8; 32], Vec<Vec<u8>>) {
    let mut level: Vec<_> = grants.iter().map(Grant::digest).collect();
    let (mut proofs, mut height) = (vec![vec![]; grants.len()], 0);
    while level.len() > 1 {
        proofs.iter_mut().enumerate().for_each(|(leaf, proof)| proof.extend(level.get((leaf >> height) ^ 1)));
        level = level.chunks(2).filter_map(|pair| pair.iter().copied().reduce(parent)).collect();
        height += 1;
    }
    (level[0], grants.iter().zip(proofs).map(|(grant, proof)| pass(&grant.encode(), &proof)).collect())
}

/// A publisher's hello without its signature.
pub fn publisher_hello(publisher: &Key, instance: &[u8]) -> Vec<u8> {
    hello_started("", &Sha256::digest(&publisher.points).into(), STARTED, instance)
}

pub fn message_header(sequence: u64, revision: u64, flags: u8, topic: impl AsRef<[u8]>) -> Vec<u8> {
    bytes![b"TLM\x01", sequence.to_le_bytes(), revision.to_le_bytes(), [flags], le!(0 => u64), blob(topic)]
}

pub fn message(sequence: u64, revision: u64, topic: &str, payload: &[u8]) -> Vec<u8> {
    seal(message_header(sequence, revision, 1, topic), sequence, bytes![STAMP.to_le_bytes(), payload])
}

/// The key in a letter.
pub struct Letter([u8; 16]);

#[derive(Debug, PartialEq)]
pub struct Delivery {
    pub revision: u64,
    pub run: Vec<u8>,
    pub started: i64,
    pub grant: Vec<u8>,
    pub publisher: String,
    pub topic: String,
    /// The whole of it, from its header on.
    pub message: Vec<u8>,
}

impl Letter {
    pub fn open(subscriber: &Key, letter: &[u8]) -> Option<Self> {
        let (id, wrapped) = unsigned(letter).strip_prefix(b"TLK\x01")?.split_at(16);
        subscriber.unwrap(&bytes![b"tidelock/1 letter", id], wrapped).map(Self)
    }

    pub fn read(&self, delivery: &[u8]) -> Option<Delivery> {
        let key = derive(&self.0, &bytes![b"tidelock/1 delivery", delivery[4..20]]);
        let plain = open(&key, &bytes![delivery[20..28], [0; 4]], delivery, 28)?;
        let text = |at: usize| &plain[at + 4..][..word(&plain, at) as u32 as usize];
        let message = 68 + text(64).len();
        Some(Delivery {
            revision: word(&plain, 0),
            run: plain[8..24].into(),
            started: word(&plain, 24) as i64,
            grant: plain[32..64].into(),
            publisher: String::from_utf8_lossy(text(64)).into(),
            topic: String::from_utf8_lossy(text(message + 29)).into(),
            message: plain[message..].into(),
        })
    }
}
