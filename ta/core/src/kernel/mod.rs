//! The loops that compilers do not vectorise well, by hand for AVX2 and NEON. Tests hold each
//! against its plain version. Only the sort takes more than one batch of rows.
//!
//! This is the only part of the core with `unsafe` in it.
#![allow(unsafe_code)]

#[cfg_attr(target_arch = "aarch64", allow(dead_code, reason = "only tests use all of it"))]
mod plain;

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod sort;

#[cfg(target_arch = "x86_64")]
cpufeatures::new!(has_avx2, "avx2", "popcnt");

/// Calls the best version of a kernel that this processor can run.
macro_rules! best {
    ($kernel:ident($($argument:expr),*)) => {{
        #[cfg(target_arch = "x86_64")]
        if has_avx2::get() {
            // SAFETY: the processor has AVX2 and POPCNT, which is all that the kernel requires.
            return unsafe { avx2::$kernel($($argument),*) };
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: every arm64 processor has NEON, which is all that the kernel requires.
        return unsafe { neon::$kernel($($argument),*) };
        #[cfg(not(target_arch = "aarch64"))]
        plain::$kernel($($argument),*)
    }};
}

/// Runs `work`, compiling what is inlined into it for the widest vectors that the processor has.
#[inline(always)]
pub fn vectorised(work: impl FnOnce()) {
    best!(run(work))
}

/// Starts to bring a word into the cache. It is only a hint, so the word may be out of range.
#[inline(always)]
pub fn prefetch(words: &[u64], at: usize) {
    let _address = words.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither faults nor changes anything.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch neither faults nor changes anything.
    unsafe {
        core::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// The least and the greatest value. For none, `i64::MAX` and `i64::MIN`.
pub fn bounds(values: &[i64]) -> (i64, i64) {
    best!(bounds(values))
}

pub fn sum_ints(values: &[i64]) -> i128 {
    best!(sum_ints(values))
}

pub fn sum_floats(values: &[f64]) -> Compensated {
    best!(sum_floats(values))
}

/// Writes the positions of the bytes of `live` that are 1, and returns how many there are.
pub fn select(live: &[u8], rows: &mut [u16]) -> usize {
    best!(select(live, rows))
}

/// Sorts keys that are all different and lie in 2^61..2^62. `scratch` has 4096 words.
pub fn sort(keys: &mut [u64], scratch: &mut [u64]) {
    best!(sort(keys, scratch))
}

/// A float sum that remembers what rounding dropped, so that the order of its terms barely matters.
#[derive(Clone, Copy, Default)]
pub struct Compensated {
    pub sum: f64,
    pub lost: f64,
}

impl Compensated {
    /// Knuth's two-sum, which gives the rounding error exactly and has no branch.
    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        let sum = self.sum + other.sum;
        let taken = sum - self.sum;
        Self { sum, lost: self.lost + other.lost + ((self.sum - (sum - taken)) + (other.sum - taken)) }
    }

    pub fn value(self) -> f64 {
        self.sum + self.lost
    }
}

/// Appends `base + i` for each bit `i * stride` of `mask`, which covers `width` rows.
#[inline(always)]
fn expand(mut mask: u64, stride: u32, width: u32, base: usize, rows: &mut [u16]) -> usize {
    let count = mask.count_ones() as usize;
    if count == width as usize {
        rows[..width as usize].iter_mut().zip(0..).for_each(|(row, i)| *row = base as u16 + i);
    } else {
        for row in &mut rows[..count] {
            *row = base as u16 + (mask.trailing_zeros() / stride) as u16;
            mask &= mask - 1;
        }
    }
    count
}

/// For each mask of four keys, a shuffle that puts those with their bit set first. It moves a key in `parts` parts.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
const fn splits(parts: usize) -> [[u8; 32]; 16] {
    let (mut table, mut mask) = ([[0; 32]; 16], 0_usize);
    while mask < 16 {
        // The keys whose bits are set, and then in a second round the others.
        let (mut wanted, mut index) = (mask | (mask ^ 15) << 4, 0);
        while index < 4 * parts {
            table[mask][index * 8 / parts] = (wanted.trailing_zeros() as usize % 4 * parts + index % parts) as u8;
            index += 1;
            wanted &= wanted - (index % parts == 0) as usize;
        }
        mask += 1;
    }
    table
}

#[cfg(test)]
mod tests;
