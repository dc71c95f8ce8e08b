//! The sort, written once over vectors of four keys. It partitions in place until a piece is short. A network
//! then sorts each block of the piece in registers, and bitonic merges join the blocks.
//!
//! Keys are compared as floats, because neither processor has a minimum of 64-bit integers.

#[cfg(target_arch = "x86_64")]
use super::avx2::{Vector, ordered, reversed, split, swap_halves, swap_odd};
#[cfg(target_arch = "aarch64")]
use super::neon::{Vector, ordered, reversed, split, swap_halves, swap_odd};
use super::plain;
use bytemuck::{cast, cast_slice_mut, pod_align_to_mut};

type Block = [Vector; 8];
const BLOCK_KEYS: usize = 32;
/// Past this, another merge costs more than another partition.
const PIECE_KEYS: usize = 512;
/// Fills a piece's last block. It is greater than any key.
const PADDING: u64 = 1 << 62;

/// Applies an operation to pairs of a block's vectors. Written out like this, they stay in registers.
macro_rules! each {
    ($block:ident, $operation:ident: $($a:literal $b:literal),*) => {
        $(($block[$a], $block[$b]) = $operation($block[$a], $block[$b]);)*
    };
}

/// The last steps of a bitonic merge: orders keys that are four apart, then two, and then neighbours.
macro_rules! finish {
    ($block:ident) => {
        finish!($block: ordered, swap_halves, ordered, swap_odd, ordered, swap_odd, swap_halves)
    };
    ($block:ident: $($operation:ident),*) => {
        $(each!($block, $operation: 0 1, 2 3, 4 5, 6 7);)*
    };
}

#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,popcnt"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
pub fn sort(keys: &mut [u64], scratch: &mut [u64]) {
    if keys.is_sorted_by(|a, b| a > b) {
        keys.reverse();
    } else if !keys.is_sorted() {
        quicksort(keys, pod_align_to_mut(scratch).1, 2 * keys.len().ilog2());
    }
}

/// Keys that defeat the choice of pivots for `levels` partitions go to the plain sort, which bounds time and stack.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,popcnt"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
fn quicksort(keys: &mut [u64], scratch: &mut [Block], levels: u32) {
    if keys.len() <= PIECE_KEYS {
        sort_piece(keys, &mut scratch[..keys.len().div_ceil(BLOCK_KEYS)]);
    } else if levels == 0 {
        plain::sort(keys, &mut []);
    } else {
        let lesser = partition(keys, scratch);
        quicksort(&mut keys[..lesser], scratch, levels - 1);
        quicksort(&mut keys[lesser..], scratch, levels - 1);
    }
}

/// Moves the keys below the median of a sample to the front, and returns how many they are.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,popcnt"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
#[inline(never)]
pub fn partition(keys: &mut [u64], scratch: &mut [Block]) -> usize {
    let stride = keys.len() / BLOCK_KEYS;
    scratch[0] = cast::<[u64; BLOCK_KEYS], _>(core::array::from_fn(|i| keys[i * stride + stride / 2]));
    sort_block(&mut scratch[0]);
    let spare: &mut [u64] = cast_slice_mut(scratch);
    let pivot = spare[BLOCK_KEYS / 2];
    let pivots = cast([pivot; 4]);

    // Setting both ends aside makes gaps there. Each vector is written whole to both, and only its lesser keys are
    // kept in the low gap, and the others in the high one. Reading beside the smaller gap leaves room in each.
    let (mut low, mut high) = (0, keys.len());
    let mut unread = BLOCK_KEYS + keys.len() % BLOCK_KEYS..high - BLOCK_KEYS;
    let spare = &mut spare[..keys.len() - unread.len()];
    spare[..2 * BLOCK_KEYS].copy_from_slice(&keys[..2 * BLOCK_KEYS]);
    spare[unread.start..].copy_from_slice(&keys[unread.end..]);
    while !unread.is_empty() {
        let from_low = unread.start - low < high - unread.end;
        let at = if from_low { unread.start } else { unread.end - BLOCK_KEYS };
        unread = if from_low { at + BLOCK_KEYS..unread.end } else { unread.start..at };
        let block: Block = cast::<[u64; BLOCK_KEYS], _>(core::array::from_fn(|i| keys[at..][..BLOCK_KEYS][i]));
        let (front, back) = keys[low..high].split_at_mut(BLOCK_KEYS);
        let (back, mut lesser) = (&mut back[high - low - 2 * BLOCK_KEYS..][..BLOCK_KEYS], 0);
        for (i, vector) in block.into_iter().enumerate() {
            let (parted, count) = split(vector, pivots);
            front[lesser..][..4].copy_from_slice(&parted);
            back[BLOCK_KEYS - 4 - 4 * i + lesser..][..4].copy_from_slice(&parted);
            lesser += count;
        }
        (low, high) = (low + lesser, high + lesser - BLOCK_KEYS);
    }
    // The gaps have met. The odd keys go first, so that the last vector fills what is left exactly.
    let (odd, vectors) = spare.as_rchunks::<4>();
    for &key in odd {
        (keys[low], keys[high - 1]) = (key, key);
        (low, high) = (low + usize::from(key < pivot), high - usize::from(key >= pivot));
    }
    for &vector in vectors {
        let (parted, count) = split(cast(vector), pivots);
        keys[low..low + 4].copy_from_slice(&parted);
        keys[high - 4..high].copy_from_slice(&parted);
        (low, high) = (low + count, high + count - 4);
    }
    low
}

#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,popcnt"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
#[inline(never)]
fn sort_piece(keys: &mut [u64], blocks: &mut [Block]) {
    let Some(last) = blocks.last_mut() else { return };
    *last = cast([PADDING; BLOCK_KEYS]);
    cast_slice_mut(blocks)[..keys.len()].copy_from_slice(keys);
    blocks.iter_mut().for_each(|block| sort_block(block));
    let mut run = 1;
    while run < blocks.len() {
        blocks.chunks_mut(2 * run).filter(|pair| pair.len() > run).for_each(|pair| merge(pair, run));
        run *= 2;
    }
    keys.copy_from_slice(&cast_slice_mut(blocks)[..keys.len()]);
}

/// Merges the first `run` blocks, a power of two, with the rest. Blocks that are missing would be all padding,
/// which no comparison moves.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,popcnt"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
#[inline]
fn merge(blocks: &mut [Block], run: usize) {
    let (first, second) = blocks.split_at_mut(run);
    for (a, b) in first.iter_mut().rev().zip(second) {
        for i in 0..8 {
            let (least, greatest) = ordered(a[7 - i], reversed(b[i]));
            (a[7 - i], b[i]) = (least, reversed(greatest));
        }
    }
    let mut gap = run / 2;
    while gap > 0 {
        for i in (gap..blocks.len()).filter(|i| i & gap != 0) {
            let (before, from) = blocks.split_at_mut(i);
            before[i - gap].iter_mut().zip(&mut from[0]).for_each(|(a, b)| (*a, *b) = ordered(*a, *b));
        }
        gap /= 2;
    }
    for block in blocks {
        let mut v = *block;
        each!(v, ordered: 0 4, 1 5, 2 6, 3 7, 0 2, 1 3, 4 6, 5 7);
        finish!(v);
        *block = v;
    }
}

#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,popcnt"))]
#[cfg_attr(target_arch = "aarch64", target_feature(enable = "neon"))]
#[inline]
fn sort_block(block: &mut Block) {
    let mut v = *block;
    let mirrored = |a, b| ordered(a, reversed(b));
    // Batcher's network sorts the four columns, and transposing makes each a run of two vectors: 0 4, 1 5, 2 6, 3 7.
    each!(v, ordered: 0 1, 2 3, 4 5, 6 7, 0 2, 1 3, 4 6, 5 7, 1 2, 5 6, 0 4, 1 5, 2 6, 3 7, 2 4, 3 5, 1 2, 3 4, 5 6);
    each!(v, swap_odd: 0 1, 2 3, 4 5, 6 7);
    each!(v, swap_halves: 0 2, 1 3, 4 6, 5 7);
    each!(v, mirrored: 0 5, 4 1, 2 7, 6 3);
    v = [v[0], v[4], v[5], v[1], v[2], v[6], v[7], v[3]];
    finish!(v);
    each!(v, mirrored: 0 7, 1 6, 2 5, 3 4);
    v[4..].reverse();
    each!(v, ordered: 0 2, 1 3, 4 6, 5 7);
    finish!(v);
    *block = v;
}
