//! C's `memmove`, `memcpy`, `memset` and `memcmp`, in place of those of libutils, which mostly go a byte at a time.
//! Compiled code calls them for slices, and `TEE_MemMove` does for all that crosses the shared buffers.
//!
//! A ragged end is taken as a whole piece that overlaps its neighbour. So a byte that the host is changing may be
//! read twice, but only within one copy, and nothing looks at a copy before it is complete.
//!
//! One reason covers each `unsafe` here: the four have C's types and contracts, and no piece leaves `0..size`.
#![allow(unsafe_op_in_unsafe_fn)]

use core::arch::aarch64::*;

/// Four vector registers. The compiler leaves their stores alone, where it would recognise a plain loop
/// and make it a call of the very function that it is in. `scripts/ta/build.sh` checks that it has not.
const BLOCK: usize = 64;

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, size: usize) -> *mut u8 {
    memmove(to, from, size)
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, size: usize) -> *mut u8 {
    let block = |at| vld1q_u8_x4(from.add(at));
    if size < BLOCK {
        short(to, size, |at| from.add(at));
    } else if to.addr().wrapping_sub(from.addr()) >= size {
        long(to, size, block);
    } else {
        // Going forwards would overwrite what is still to be read.
        let first = block(0);
        (1..=size / BLOCK).map(|i| size - i * BLOCK).for_each(|at| vst1q_u8_x4(to.add(at), block(at)));
        vst1q_u8_x4(to, first);
    }
    to
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn memset(to: *mut u8, byte: i32, size: usize) -> *mut u8 {
    let vector = vdupq_n_u8(byte as u8);
    match size {
        ..BLOCK => short(to, size, |_| (&raw const vector).cast()),
        BLOCK.. => long(to, size, |_| uint8x16x4_t(vector, vector, vector, vector)),
    }
    to
}

/// libutils' `bcmp` comes here too. Like the one that it replaces, this does not take constant time.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn memcmp(a: *const u8, b: *const u8, size: usize) -> i32 {
    let Some(last) = size.checked_sub(8) else {
        return (0..size).map(|at| i32::from(*a.add(at)) - i32::from(*b.add(at))).find(|&gap| gap != 0).unwrap_or(0);
    };
    let word = |of: *const u8, at| u64::from_be(of.add(at).cast::<u64>().read_unaligned());
    let at = (0..size / 8).map(|i| 8 * i).find(|&at| word(a, at) != word(b, at)).unwrap_or(last);
    word(a, at).cmp(&word(b, at)) as i32
}

unsafe fn long(to: *mut u8, size: usize, block: impl Fn(usize) -> uint8x16x4_t) {
    let last = block(size - BLOCK);
    (0..size / BLOCK).for_each(|i| vst1q_u8_x4(to.add(i * BLOCK), block(i * BLOCK)));
    vst1q_u8_x4(to.add(size - BLOCK), last);
}

/// `source` says where to find the up to 16 bytes that belong at an offset.
unsafe fn short(to: *mut u8, size: usize, source: impl Fn(usize) -> *const u8) {
    match size {
        32.. => pieces::<uint8x16_t, 4>(to, [0, 16, size - 32, size - 16], source),
        16.. => pieces::<uint8x16_t, 2>(to, [0, size - 16], source),
        8.. => pieces::<u64, 2>(to, [0, size - 8], source),
        4.. => pieces::<u32, 2>(to, [0, size - 4], source),
        1.. => pieces::<u8, 3>(to, [0, size / 2, size - 1], source),
        0 => {}
    }
}

/// Reads every piece before it writes one, so source and destination may overlap.
unsafe fn pieces<T: Copy, const N: usize>(to: *mut u8, offsets: [usize; N], source: impl Fn(usize) -> *const u8) {
    let values = offsets.map(|at| source(at).cast::<T>().read_unaligned());
    (0..N).for_each(|i| to.add(offsets[i]).cast::<T>().write_unaligned(values[i]));
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZES: core::ops::RangeInclusive<usize> = 0..=3 * BLOCK + 1;
    const ROOM: usize = 7 * BLOCK;

    /// It has no period, so bytes from a wrong offset show.
    fn pattern() -> [u8; ROOM] {
        core::array::from_fn(|i| (i * 37 + i * i / 256) as u8)
    }

    #[test]
    fn a_move_of_any_size_and_overlap_changes_only_its_destination() {
        let before = pattern();
        for size in SIZES {
            for distance in 0..=size + 1 {
                for (from, to) in [(3, 3 + distance), (3 + distance, 3)] {
                    let (mut ours, mut expected) = (before, before);
                    expected.copy_within(from..from + size, to);
                    let start = ours.as_mut_ptr();
                    let copy = if distance >= size { memcpy } else { memmove };
                    // SAFETY: both ranges are inside `ours`.
                    unsafe { assert_eq!(copy(start.add(to), start.add(from), size), start.add(to)) };
                    assert_eq!(ours, expected, "{size} bytes from {from} to {to}");
                }
            }
        }
    }

    #[test]
    fn a_fill_of_any_size_and_alignment_changes_only_its_destination() {
        let before = pattern();
        for size in SIZES {
            for at in 1..=16 {
                let (mut ours, mut expected) = (before, before);
                expected[at..at + size].fill(0xa5);
                let to = ours[at..].as_mut_ptr();
                // SAFETY: the range is inside `ours`. C takes only the low byte of the value.
                unsafe { assert_eq!(memset(to, 0x7a5, size), to) };
                assert_eq!(ours, expected, "{size} bytes at {at}");
            }
        }
    }

    #[test]
    fn the_first_byte_that_differs_within_the_size_decides_a_comparison() {
        for size in 0..=33 {
            for first in 1..=size + 1 {
                let (mut less, mut more) = (pattern(), pattern());
                // Bytes are unsigned, and all later ones point the other way.
                (less[first], more[first]) = (0x7f, 0x80);
                less[first + 1..].fill(0xff);
                more[first + 1..].fill(0);
                // SAFETY: both ranges are inside their arrays.
                let sign = |a: &[u8], b: &[u8]| unsafe { memcmp(a[1..].as_ptr(), b[1..].as_ptr(), size).signum() };
                let differ = i32::from(first <= size);
                assert_eq!((sign(&less, &more), sign(&more, &less)), (-differ, differ), "byte {first} of {size}");
            }
        }
    }
}
