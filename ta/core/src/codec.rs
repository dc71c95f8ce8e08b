//! Bounded cursors over private memory. All integers are little-endian.

use crate::{Refusal, Result, limits};
use alloc::vec::Vec;

/// The third byte of a document's header.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Kind {
    Plan = b'P',
    Hello = b'H',
    Frame = b'F',
    Evidence = b'E',
    LaneStart = b'L',
    Segment = b'S',
    Part = b'R',
    Parcel = b'T',
    Chunk = b'A',
    Request = b'Q',
    Grant = b'G',
    Ticket = b'Y',
    Letter = b'K',
    Message = b'M',
    Delivery = b'D',
}

impl Kind {
    pub const fn header(self) -> [u8; 4] {
        [b'T', b'L', self as u8, 1]
    }
}

pub fn ensure(holds: bool, otherwise: Refusal) -> Result<()> {
    if holds { Ok(()) } else { Err(otherwise) }
}

pub fn well_formed(holds: bool) -> Result<()> {
    ensure(holds, Refusal::Malformed)
}

pub struct Reader<'a> {
    rest: &'a [u8],
    size: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, size: bytes.len() }
    }

    /// Starts after the header, which must be of this kind.
    pub fn document(kind: Kind, bytes: &'a [u8]) -> Result<Self> {
        Self::versioned(kind, 1, bytes).map(|(reader, _)| reader)
    }

    /// As `document`, for a kind that has versions up to `newest`. Also returns the document's.
    pub fn versioned(kind: Kind, newest: u8, bytes: &'a [u8]) -> Result<(Self, u8)> {
        let mut reader = Self::new(bytes);
        let [t, l, read, version] = reader.array()?;
        well_formed([t, l, read, 1] == kind.header() && (1..=newest).contains(&version))?;
        Ok((reader, version))
    }

    pub fn position(&self) -> usize {
        self.size - self.rest.len()
    }

    pub fn take(&mut self, size: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..size).ok_or(Refusal::Malformed)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| Refusal::Malformed)
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn i64(&mut self) -> Result<i64> {
        self.array().map(i64::from_le_bytes)
    }

    /// A time that may also be dawn or dusk.
    pub fn instant(&mut self) -> Result<i64> {
        let time = self.i64()?;
        well_formed((limits::DAWN..=limits::DUSK).contains(&time))?;
        Ok(time)
    }

    pub fn flag(&mut self) -> Result<bool> {
        let flag = self.u8()?;
        well_formed(flag <= 1)?;
        Ok(flag == 1)
    }

    pub fn blob(&mut self) -> Result<&'a [u8]> {
        let size = self.u32()?;
        self.take(size as usize)
    }

    pub fn name(&mut self) -> Result<&'a [u8]> {
        let name = self.blob()?;
        well_formed(name.len() <= limits::NAME_BYTES)?;
        Ok(name)
    }

    pub fn count(&mut self, limit: usize) -> Result<usize> {
        let count = usize::from(self.u16()?);
        well_formed(count <= limit)?;
        Ok(count)
    }

    /// One of these, by its number. They count from 1.
    pub fn one_of<T: Copy>(&mut self, choices: &[T]) -> Result<T> {
        choices.get(usize::from(self.u8()?).wrapping_sub(1)).copied().ok_or(Refusal::Malformed)
    }

    pub fn list<T>(&mut self, limit: usize, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.count(limit)?;
        collect((0..count).map(|_| item(self)))
    }

    pub fn end(&self) -> Result<()> {
        well_formed(self.rest.is_empty())
    }
}

/// The only way that the core takes heap, so that a full heap is a refusal and never an abort.
pub fn reserve<T>(capacity: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(capacity).map_err(|_| Refusal::Full)?;
    Ok(items)
}

pub fn collect<T>(mut items: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut all = reserve(items.len())?;
    items.try_for_each(|item| item.map(|item| all.push(item))).map(|()| all)
}

pub fn filled<T>(count: usize, item: impl FnMut() -> T) -> Result<Vec<T>> {
    let mut items = reserve(count)?;
    items.resize_with(count, item);
    Ok(items)
}

pub struct Writer<'a> {
    bytes: &'a mut [u8],
    at: usize,
}

impl<'a> Writer<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    pub fn document(kind: Kind, bytes: &'a mut [u8]) -> Result<Self> {
        let mut writer = Self::new(bytes);
        writer.put(&kind.header())?;
        Ok(writer)
    }

    pub fn position(&self) -> usize {
        self.at
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<&mut Self> {
        let room = self.bytes[self.at..].get_mut(..bytes.len()).ok_or(Refusal::Malformed)?;
        room.copy_from_slice(bytes);
        self.at += bytes.len();
        Ok(self)
    }

    pub fn blob(&mut self, bytes: &[u8]) -> Result<&mut Self> {
        self.put(&(bytes.len() as u32).to_le_bytes())?.put(bytes)
    }

    pub fn written(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.at]
    }
}
