//! What the centre and a sender make: keys, requests, hellos and frames.

use crate::plans::{NODE, SCHEMA, UID};
use crate::platform::{Fixed, counting};
use aes_gcm::{AeadInOut, Aes128Gcm, KeyInit};
use hkdf::Hkdf;
use hpke::aead::{AeadTag, AesGcm128};
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable, kdf::HkdfSha256, kem::DhP256HkdfSha256};
use p256::ecdsa::{Signature, SigningKey, signature::Signer};
use sha2::{Digest, Sha256};
use std::sync::LazyLock;

/// Joins pieces of bytes. Wrap an integer in `le`.
macro_rules! bytes {
    ($($piece:expr),* $(,)?) => { [$(AsRef::<[u8]>::as_ref(&$piece)),*].concat() };
}
/// The little-endian bytes of an integer, as this type.
macro_rules! le {
    ($value:expr => $width:ty) => {
        <$width>::try_from($value).unwrap().to_le_bytes()
    };
}
pub(crate) use {bytes, le};

pub fn blob(content: impl AsRef<[u8]>) -> Vec<u8> {
    bytes![le!(content.as_ref().len() => u32), content]
}

pub fn list<T>(items: &[T], encode: impl Fn(&T) -> Vec<u8>) -> Vec<u8> {
    bytes![le!(items.len() => u16), items.iter().flat_map(encode).collect::<Vec<u8>>()]
}

pub const DAWN: i64 = -1 << 62;

pub static FLEET: LazyLock<Key> = LazyLock::new(|| Key::from_seed(&counting::<32>(0x00)));
pub static SENDER: LazyLock<Key> = LazyLock::new(|| Key::from_seed(&counting::<32>(0x20)));
pub static STRANGER: LazyLock<Key> = LazyLock::new(|| Key::from_seed(&counting::<32>(0x60)));
pub static INSTANCE: LazyLock<Key> = LazyLock::new(|| {
    let info = bytes![b"tidelock/1 instance", FLEET.points, Sha256::digest(NODE), Sha256::digest(UID)];
    Key::from_seed(&derive::<32>(&counting::<32>(0x80), &info))
});

pub fn derive<const N: usize>(secret: &[u8], info: &[u8]) -> [u8; N] {
    let mut derived = [0; N];
    Hkdf::<Sha256>::new(None, secret).expand(info, &mut derived).unwrap();
    derived
}

pub struct Key {
    signer: SigningKey,
    opener: <DhP256HkdfSha256 as Kem>::PrivateKey,
    /// The point that checks signatures, and then the one to seal to.
    pub points: Vec<u8>,
}

impl Key {
    pub fn from_seed(seed: &[u8]) -> Self {
        let (signing, sign) = DhP256HkdfSha256::derive_keypair(&derive::<32>(seed, b"tidelock/1 sign"));
        let (opener, seal) = DhP256HkdfSha256::derive_keypair(&derive::<32>(seed, b"tidelock/1 seal"));
        let signer = SigningKey::from_slice(&signing.to_bytes()).unwrap();
        Self { signer, opener, points: bytes![sign.to_bytes(), seal.to_bytes()] }
    }

    pub fn sign(&self, document: &[u8]) -> Vec<u8> {
        let signature: Signature = self.signer.sign(document);
        bytes![document, signature.to_bytes()]
    }

    pub fn unwrap(&self, info: &[u8], wrapped: &[u8]) -> Option<[u8; 16]> {
        let mut key: [u8; 16] = wrapped[65..81].try_into().unwrap();
        let opened = hpke::single_shot_open_inout_detached::<AesGcm128, HkdfSha256, DhP256HkdfSha256>(
            &OpModeR::Base,
            &self.opener,
            &Deserializable::from_bytes(&wrapped[..65]).unwrap(),
            info,
            (&mut key[..]).into(),
            &[],
            &AeadTag::from_bytes(&wrapped[81..]).unwrap(),
        );
        opened.ok().map(|()| key)
    }

    /// Opens the parts of a result whose one reader this is. Returns its failure, and the words of its rows.
    pub fn read(&self, parts: &[Vec<u8>]) -> (u16, Vec<u64>) {
        let key = self.unwrap(&bytes![b"tidelock/1 result", parts[0][4..20]], &parts[0][42..139]).unwrap();
        let (mut failure, mut words) = (0, Vec::new());
        for part in parts {
            let plain = open(&key, &part[20..32], part, 34 + 105 * usize::from(part[32])).unwrap();
            failure = failure.max(u16::from_le_bytes([plain[0], plain[1]]));
            words.extend(plain[8..].as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
        }
        (failure, words)
    }
}

pub fn unsigned(document: &[u8]) -> &[u8] {
    &document[..document.len() - 64]
}

pub fn open_request(budget: usize, plan: &[u8]) -> Vec<u8> {
    bytes![b"TLQ\x01", FLEET.points, le!(budget => u32), plan]
}

const INCARNATION: [u8; 16] = [7; 16];
/// `Reply::all` would see it in an answer, as it does a row.
const SESSION_KEY: [u8; 16] = [9; 16];

/// The hello that every plan of `plans` admits.
pub static HELLO: LazyLock<Vec<u8>> = LazyLock::new(|| SENDER.sign(&hello("gateway", &SCHEMA, &INSTANCE)));

/// A hello without its signature.
pub fn hello(sender: &str, schema: &[u8; 32], instance: &Key) -> Vec<u8> {
    hello_to(sender, schema, &instance.points)
}

pub fn hello_to(sender: &str, schema: &[u8; 32], instance: &[u8]) -> Vec<u8> {
    hello_started(sender, schema, 0, instance)
}

pub fn hello_started(sender: &str, schema: &[u8; 32], started: i64, instance: &[u8]) -> Vec<u8> {
    let clear = bytes![b"TLH\x01", blob(sender), schema, INCARNATION, [0; 16], started.to_le_bytes(), le!(DAWN => i64)];
    bytes![clear, wrap(instance, &bytes![b"tidelock/1 session", Sha256::digest(&clear)])]
}

/// Seals the one key of these tests to an instance.
fn wrap(instance: &[u8], info: &[u8]) -> Vec<u8> {
    let mut key = SESSION_KEY;
    let (point, tag) = hpke::single_shot_seal_inout_detached_with_rng::<AesGcm128, HkdfSha256, DhP256HkdfSha256>(
        &OpModeS::Base,
        &Deserializable::from_bytes(&instance[65..]).unwrap(),
        info,
        (&mut key[..]).into(),
        &[],
        &mut Fixed,
    )
    .unwrap();
    bytes![point.to_bytes(), key, tag.to_bytes()]
}

/// A row of the source in `plans`.
#[derive(Clone, Debug)]
pub struct Row {
    pub time: u32,
    pub key: Vec<u8>,
    pub value: Option<i64>,
}

/// Rows at one time, each with a key of its own.
pub fn rows(time: u32, keys: std::ops::Range<u32>) -> Vec<Row> {
    keys.map(|key| Row { time, key: format!("{key:0>60}").into(), value: Some(key.into()) }).collect()
}

/// The plaintext of a frame in which no row is late.
pub fn columns(rows: &[Row]) -> Vec<u8> {
    let (mut times, mut ends, mut text, mut values) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut nulls = vec![0; rows.len().div_ceil(8)];
    for (i, row) in rows.iter().enumerate() {
        times.extend(row.time.to_le_bytes());
        text.extend(&row.key);
        ends.extend(le!(text.len() => u32));
        values.extend(row.value.unwrap_or(0).to_le_bytes());
        nulls[i / 8] |= u8::from(row.value.is_none()) << (i % 8);
    }
    let progress = bytes![le!(DAWN => i64), le!(DAWN => i64), le!(0 => i64), le!(0 => u32)];
    bytes![progress, le!(rows.len() => u16), le!(0 => i64), [0], times, [0], ends, text, [1], nulls, values]
}

pub fn seal_frame(sequence: u64, revision: u64, plain: Vec<u8>) -> Vec<u8> {
    seal_frame_of_version(1, sequence, revision, false, plain)
}

pub fn seal_frame_of_version(version: u8, sequence: u64, revision: u64, end: bool, plain: Vec<u8>) -> Vec<u8> {
    let progress = bytes![sequence.to_le_bytes(), revision.to_le_bytes(), [u8::from(end)]];
    seal(bytes![b"TLF", [version], INCARNATION, progress], sequence, plain)
}

/// Returns the plaintext of what follows the first `clear` bytes of a document.
pub fn open(key: &[u8; 16], nonce: &[u8], document: &[u8], clear: usize) -> Option<Vec<u8>> {
    let (sealed, tag) = document[clear..].split_last_chunk::<16>()?;
    let (cipher, nonce, mut plain) = (Aes128Gcm::new(key.into()), nonce.try_into().unwrap(), sealed.to_vec());
    cipher.decrypt_inout_detached(nonce, &document[..clear], (&mut plain[..]).into(), tag.into()).ok()?;
    Some(plain)
}

pub fn seal(header: Vec<u8>, number: u64, mut plain: Vec<u8>) -> Vec<u8> {
    let nonce: [u8; 12] = bytes![number.to_le_bytes(), [0; 4]].try_into().unwrap();
    let cipher = Aes128Gcm::new(&SESSION_KEY.into());
    let tag = cipher.encrypt_inout_detached(&nonce.into(), &header, (&mut plain[..]).into()).unwrap();
    bytes![header, plain, tag]
}

pub fn frame(sequence: u64, rows: &[Row]) -> Vec<u8> {
    seal_frame(sequence, 1, columns(rows))
}

/// The clear header of a parcel from an upstream lane to an instance.
pub fn parcel_header(lane: u8, instance: &[u8]) -> Vec<u8> {
    bytes![b"TLT\x01", [lane; 16], [0; 8 + 4 + 16], wrap(instance, &bytes![b"tidelock/1 parcel", [lane; 16]])]
}

pub fn parcel(header: &[u8], plain: Vec<u8>) -> Vec<u8> {
    seal(header.into(), 0, plain)
}

/// The plaintext of a frame from the centre. Its `times` are the two watermarks, the stamp and that of its rows.
pub fn cargo(times: [i64; 4], origin: &[u8], node: &str, parcel: &[u8]) -> Vec<u8> {
    let name = bytes![le!(node.len() => u8), node, vec![0; 255 - node.len()]];
    bytes![times.map(i64::to_le_bytes).concat(), origin, name, parcel]
}
