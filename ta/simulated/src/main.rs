//! The `simulated` shell: the core in an ordinary child process. It protects nothing, since the
//! parent can read its memory and gives it its device secret.
//!
//! Standard output is a file that both processes map: the input, and then the output. Standard input
//! is a socket that carries the device secret, and then one small request and answer for each entry.

use memmap2::{Advice, MmapMut, MmapRaw};
use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use tidelock_core::{Input, Output, Platform, Refusal, Result, Ta};

static DEVICE_SECRET: OnceLock<[u8; 32]> = OnceLock::new();

struct Simulated;

impl Platform for Simulated {
    const BACKEND: &'static str = "simulated";

    fn device_secret() -> Result<[u8; 32]> {
        DEVICE_SECRET.get().copied().ok_or(Refusal::Platform)
    }

    fn random(into: &mut [u8]) {
        getrandom::fill(into).expect("the system has a random source");
    }

    fn uptime_ms() -> u64 {
        // Each lane is a process, and an `Instant` has no origin that they could share.
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes one `timespec`, and `now` is one.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
        now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
    }

    fn memory(words: usize) -> Option<&'static mut [u64]> {
        // Groups are looked up at random, and with small pages each look-up would also miss the TLB.
        let map = MmapMut::map_anon((8 * words).next_multiple_of(2 << 20)).ok()?;
        map.advise(Advice::HugePage).ok();
        Some(bytemuck::cast_slice_mut(&mut Box::leak(Box::new(map))[..8 * words]))
    }

    // This AES-GCM uses VAES with AVX2 alone. The portable one does not, and AWS-LC's wants AVX-512.
    fn seal(key: &[u8; 16], nonce: &[u8; 12], aad: &[u8], data: &mut [u8]) -> Result<[u8; 16]> {
        let tag = gcm(key)?.seal_in_place_separate_tag(once(nonce), Aad::from(aad), data);
        tag.ok().and_then(|tag| tag.as_ref().try_into().ok()).ok_or(Refusal::Platform)
    }

    fn open(key: &[u8; 16], nonce: &[u8; 12], aad: &[u8], data: &mut [u8], tag: &[u8; 16]) -> Result<()> {
        let opened = gcm(key)?.open_in_place_separate_tag(once(nonce), Aad::from(aad), (*tag).into(), data, 0..);
        opened.map(drop).map_err(|_| Refusal::Unauthentic)
    }
}

fn gcm(key: &[u8; 16]) -> Result<LessSafeKey> {
    UnboundKey::new(&AES_128_GCM, key).map(LessSafeKey::new).map_err(|_| Refusal::Platform)
}

fn once(nonce: &[u8; 12]) -> Nonce {
    Nonce::assume_unique_for_key(*nonce)
}

/// A range of the shared file.
struct Shared<'a> {
    map: &'a MmapRaw,
    start: usize,
    size: usize,
}

impl Shared<'_> {
    fn address(&self, offset: usize, size: usize) -> Result<*mut u8> {
        let end = offset.checked_add(size).filter(|&end| end <= self.size && self.start + end <= self.map.len());
        end.map(|_| self.map.as_mut_ptr().wrapping_add(self.start + offset)).ok_or(Refusal::Malformed)
    }
}

impl Input for Shared<'_> {
    fn size(&self) -> usize {
        self.size
    }

    fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        let from = self.address(offset, into.len())?;
        // SAFETY: `address` checked that the range is mapped, and no reference ever points into the map.
        unsafe { from.copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) };
        Ok(())
    }
}

impl Output for Shared<'_> {
    fn size(&self) -> usize {
        self.size
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        let to = self.address(offset, bytes.len())?;
        // SAFETY: as in `read`.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}

fn main() -> io::Result<()> {
    let map = MmapRaw::map_raw(&io::stdout())?;
    let mut engine = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut secret = [0; 32];
    engine.read_exact(&mut secret)?;
    DEVICE_SECRET.get_or_init(|| secret);

    let mut ta = Ta::<Simulated>::default();
    let mut request = [[0; 4]; 3];
    // The socket closes when the engine is done with the lane, or dies.
    while engine.read_exact(request.as_flattened_mut()).is_ok() {
        let [entry, input_size, output_start] = request.map(u32::from_le_bytes);
        let input = Shared { map: &map, start: 0, size: input_size as usize };
        let start = output_start as usize;
        let mut output = Shared { map: &map, start, size: map.len().saturating_sub(start) };
        let (refusal, size) = match ta.enter(entry, &input, &mut output) {
            Ok(size) => (0, size as u32),
            Err(refusal) => (refusal as u32, 0),
        };
        engine.write_all([refusal, size].map(u32::to_le_bytes).as_flattened())?;
    }
    Ok(())
}
