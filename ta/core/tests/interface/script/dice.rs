//! A script's bytes, read as choices. A zero always chooses what is sensible, and so does the end of the script.

use crate::documents::DAWN;

pub struct Dice<'a>(pub &'a [u8]);

/// Bytes to flip: where, as a fraction of the document in 16 bits, and which bits.
pub type Damage = Vec<(u16, u8)>;

pub fn place(fraction: u16, size: usize) -> usize {
    (usize::from(fraction) * size) >> 16
}

/// The edges of integers, times and floats.
#[rustfmt::skip]
pub const EDGES: [i64; 24] = [
    0, 1, -1, 2, 100, -100, 0x7fff_ffff, 0x8000_0000, i64::MIN, i64::MAX,
    DAWN, DAWN + 1, -DAWN - 1, -DAWN, 1 << 59, (1 << 59) - 1, -1 << 59, (1 << 59) + 1,
    bits(1.5), bits(-2.5), bits(f64::MAX), bits(f64::MIN), bits(f64::INFINITY), bits(f64::NAN),
];

const fn bits(float: f64) -> i64 {
    float.to_bits() as i64
}

impl Dice<'_> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn bytes<const N: usize>(&mut self) -> [u8; N] {
        std::array::from_fn(|_| self.byte())
    }

    pub fn below(&mut self, count: usize) -> usize {
        usize::from(self.byte()) % count
    }

    pub fn flip(&mut self) -> bool {
        self.byte() & 1 == 1
    }

    /// One time in sixteen, so that random scripts still get deep.
    pub fn rarely(&mut self) -> bool {
        self.byte() >= 240
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// The usual value, or rarely one of the others.
    pub fn mostly<T: Clone>(&mut self, usual: T, others: &[T]) -> T {
        if self.rarely() { self.pick(others) } else { usual }
    }

    /// The newest item is the likeliest.
    pub fn recent<T: Clone + Default>(&mut self, items: &[T]) -> T {
        let back = usize::from(self.byte().saturating_sub(128)) % items.len().max(1);
        items.iter().rev().nth(back).cloned().unwrap_or_default()
    }

    pub fn number(&mut self) -> i64 {
        if self.rarely() { i64::from_le_bytes(self.bytes()) } else { self.pick(&EDGES) }
    }

    pub fn several<T>(&mut self, fewer_than: usize, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(fewer_than)).map(|_| item(self)).collect()
    }

    /// Rarely flips some bits of a document, and rarely makes it shorter or longer.
    pub fn spoil(&mut self, mut document: Vec<u8>) -> Vec<u8> {
        if !self.rarely() {
            return document;
        }
        let size = document.len();
        for _ in 0..self.below(4).min(size) {
            document[place(u16::from_be_bytes(self.bytes()), size)] ^= self.byte();
        }
        let cut = place(u16::from_be_bytes(self.bytes()), size);
        document.resize(self.pick(&[size, size, size, cut, size + 1, (256 << 10) + 1]), 0);
        document
    }
}
