//! Key derivation, signatures and sealing, each a thin use of a standard construction.

use crate::codec::{Reader, Writer};
use crate::platform::random;
use crate::{Platform, Refusal, Result};
use core::{convert::Infallible, marker::PhantomData};
use hkdf::Hkdf;
use hpke::aead::{AeadTag, AesGcm128};
use hpke::kdf::HkdfSha256;
use hpke::kem::DhP256HkdfSha256 as P256;
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable, rand_core};
use p256::ecdsa::signature::{Signer, Verifier};
use p256::ecdsa::{Signature, SigningKey, VerifyingKey};
use sha2::{Digest as _, Sha256};
use zeroize::Zeroizing;

pub type Digest = [u8; 32];
/// An uncompressed P-256 point.
pub type Point = [u8; 65];
/// An AES-128-GCM key.
pub type Key = Zeroizing<[u8; 16]>;
/// A key sealed with HPKE: the encapsulated point, the key and the tag.
pub type Wrapped = [u8; 65 + 16 + 16];
/// The random name of a lane start or of a sender's incarnation.
pub type Id = [u8; 16];

pub const SESSION: &[u8] = b"tidelock/1 session";
pub const AUDIT: &[u8] = b"tidelock/1 audit";
pub const RESULT: &[u8] = b"tidelock/1 result";
pub const PARCEL: &[u8] = b"tidelock/1 parcel";
pub const ARRAY: &[u8] = b"tidelock/1 array";
pub const TICKET: &[u8] = b"tidelock/1 ticket";
pub const LETTER: &[u8] = b"tidelock/1 letter";
pub const DELIVERY: &[u8] = b"tidelock/1 delivery";

pub fn digest(bytes: &[u8]) -> Digest {
    Sha256::digest(bytes).into()
}

pub fn new_key<P: Platform>() -> Key {
    Zeroizing::new(random::<P, 16>())
}

/// HKDF. Every part of `info` but the first has a fixed length, so no two uses can coincide.
#[inline(never)] // each copy has kilobytes
pub fn derive<const N: usize>(secret: &[u8], info: &[&[u8]]) -> Result<Zeroizing<[u8; N]>> {
    let mut derived = Zeroizing::new([0; N]);
    let expanded = Hkdf::<Sha256>::new(None, secret).expand_multi_info(info, &mut derived[..]);
    expanded.map_err(|_| Refusal::Platform)?;
    Ok(derived)
}

#[derive(Clone, Copy)]
pub struct Public {
    pub sign: Point,
    pub seal: Point,
}

impl Public {
    pub fn read(reader: &mut Reader) -> Result<Self> {
        Ok(Self { sign: reader.array()?, seal: reader.array()? })
    }

    pub fn write(&self, writer: &mut Writer) -> Result<()> {
        writer.put(&self.sign)?.put(&self.seal).map(drop)
    }
}

/// A device key or an instance key.
pub struct Secret {
    seed: Zeroizing<[u8; 32]>,
    signer: SigningKey,
    opener: <P256 as Kem>::PrivateKey,
    pub public: Public,
}

impl Secret {
    pub fn device<P: Platform>() -> Result<Self> {
        Self::derived::<P>(&[b"tidelock/1 device"])
    }

    /// All lanes agree on this key, and a reboot needs no centre to find it again. A host that
    /// opens the TA with another fleet key, node or pipeline gets an unrelated one.
    pub fn instance<P: Platform>(fleet: &Public, node: &[u8], uid: &[u8]) -> Result<Self> {
        Self::derived::<P>(&[b"tidelock/1 instance", &fleet.sign, &fleet.seal, &digest(node), &digest(uid)])
    }

    fn derived<P: Platform>(info: &[&[u8]]) -> Result<Self> {
        let seed = derive::<32>(&Zeroizing::new(P::device_secret()?)[..], info)?;
        let pair = |label: &[u8]| derive::<32>(&seed[..], &[label]).map(|ikm| P256::derive_keypair(&ikm[..]));
        let (signing, sign) = pair(b"tidelock/1 sign")?;
        let (opener, seal) = pair(b"tidelock/1 seal")?;
        let scalar = Zeroizing::new(<[u8; 32]>::from(signing.to_bytes()));
        let signer = SigningKey::from_slice(&scalar[..]).map_err(|_| Refusal::Platform)?;
        let public = Public { sign: sign.to_bytes().into(), seal: seal.to_bytes().into() };
        Ok(Self { seed, signer, opener, public })
    }

    /// The key of what any lane of the instance may open again: one lane start's arrays of a computation, or one ticket of a grant.
    pub fn key(&self, label: &[u8], subject: &Digest, id: &Id) -> Result<Key> {
        derive(&self.seed[..], &[label, subject, id])
    }

    /// Appends a signature over all that the writer holds.
    pub fn sign(&self, document: &mut Writer) -> Result<()> {
        let signature: Signature = self.signer.try_sign(document.written()).map_err(|_| Refusal::Platform)?;
        document.put(&signature.to_bytes()).map(drop)
    }

    pub fn unwrap(&self, label: &[u8], context: &[u8], wrapped: &Wrapped) -> Result<Key> {
        let (mut info, mut key) = ([0; 64], Key::new(Reader::new(&wrapped[65..]).array()?));
        let size = Writer::new(&mut info).put(label)?.put(context)?.position();
        let mut open = || {
            let (point, tag) = (Deserializable::from_bytes(&wrapped[..65])?, AeadTag::from_bytes(&wrapped[81..])?);
            hpke::setup_receiver::<AesGcm128, HkdfSha256, P256>(&OpModeR::Base, &self.opener, &point, &info[..size])?
                .open_inout_detached((&mut key[..]).into(), &[], &tag)
        };
        open().map(|()| key).map_err(|_| Refusal::Unauthentic)
    }
}

/// Returns what a document's signature covers, if that signature is the signer's.
pub fn verify<'a>(signer: &Point, document: &'a [u8]) -> Result<&'a [u8]> {
    let (signed, signature) = document.split_last_chunk::<64>().ok_or(Refusal::Malformed)?;
    let check = || VerifyingKey::from_sec1_bytes(signer)?.verify(signed, &Signature::from_slice(signature)?);
    check().map_err(|_| Refusal::Unauthentic)?;
    Ok(signed)
}

pub fn wrap<P: Platform>(recipient: &Point, label: &[u8], id: &Id, key: &Key) -> Result<Wrapped> {
    let (mut info, mut sealed, random) = ([0; 64], key.clone(), &mut Random::<P>(PhantomData));
    let size = Writer::new(&mut info).put(label)?.put(id)?.position();
    let recipient = Deserializable::from_bytes(recipient).map_err(|_| Refusal::Malformed)?;
    let (point, mut sender) =
        hpke::setup_sender_with_rng::<AesGcm128, HkdfSha256, P256>(&OpModeS::Base, &recipient, &info[..size], random)
            .map_err(|_| Refusal::Platform)?;
    let tag = sender.seal_inout_detached((&mut sealed[..]).into(), &[]).map_err(|_| Refusal::Platform)?;
    let mut wrapped = [0; size_of::<Wrapped>()];
    Writer::new(&mut wrapped).put(&point.to_bytes())?.put(&sealed[..])?.put(&tag.to_bytes())?;
    Ok(wrapped)
}

/// Draws a key, and wraps it for its one recipient.
pub fn new_key_for<P: Platform>(recipient: &Point, label: &[u8], id: &Id) -> Result<(Key, Wrapped)> {
    let key = new_key::<P>();
    wrap::<P>(recipient, label, id, &key).map(|wrapped| (key, wrapped))
}

/// Never repeats under one key: each key seals one kind of document, which numbers itself, and the
/// keys that the TA seals with are new at each lane start.
fn nonce(number: u64, index: u32) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[..8].copy_from_slice(&number.to_le_bytes());
    nonce[8..].copy_from_slice(&index.to_le_bytes());
    nonce
}

/// Encrypts what follows the first `clear` bytes of a document, and appends a tag over all of it.
pub fn seal<P: Platform>(key: &Key, number: u64, index: u32, document: &mut Writer, clear: usize) -> Result<()> {
    let (aad, data) = document.written().split_at_mut(clear);
    let tag = P::seal(key, &nonce(number, index), aad, data)?;
    document.put(&tag).map(drop)
}

/// Undoes `seal` in place, and returns the size of the plaintext, which starts at `clear`.
pub fn open<P: Platform>(key: &Key, number: u64, index: u32, document: &mut [u8], clear: usize) -> Result<usize> {
    let (aad, sealed) = document.split_at_mut(clear);
    let (data, tag) = sealed.split_last_chunk_mut().ok_or(Refusal::Malformed)?;
    P::open(key, &nonce(number, index), aad, data, tag)?;
    Ok(data.len())
}

struct Random<P>(PhantomData<P>);

impl<P: Platform> rand_core::TryCryptoRng for Random<P> {}

impl<P: Platform> rand_core::TryRng for Random<P> {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(u32::from_le_bytes(random::<P, 4>()))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(u64::from_le_bytes(random::<P, 8>()))
    }

    fn try_fill_bytes(&mut self, into: &mut [u8]) -> Result<(), Infallible> {
        P::random(into);
        Ok(())
    }
}
