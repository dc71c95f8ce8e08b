//! The kernels for arm64. Vectors move through `cast`, so there is no pointer here.

pub use super::sort::sort;
use super::{Compensated, expand, plain, splits};
use bytemuck::cast;
use core::arch::aarch64::*;

#[target_feature(enable = "neon")]
pub fn run(work: impl FnOnce()) {
    work();
}

#[target_feature(enable = "neon")]
pub fn bounds(values: &[i64]) -> (i64, i64) {
    let (vectors, rest) = values.as_chunks::<4>();
    // Two of each, because a compare and a select take longer than a load.
    let (mut least, mut greatest) = ([vdupq_n_s64(i64::MAX); 2], [vdupq_n_s64(i64::MIN); 2]);
    for pair in vectors {
        for (i, vector) in cast::<_, [int64x2_t; 2]>(*pair).into_iter().enumerate() {
            least[i] = vbslq_s64(vcltq_s64(vector, least[i]), vector, least[i]);
            greatest[i] = vbslq_s64(vcgtq_s64(vector, greatest[i]), vector, greatest[i]);
        }
    }
    let rest = plain::bounds(rest);
    (
        plain::bounds(&cast::<_, [i64; 4]>(least)).0.min(rest.0),
        plain::bounds(&cast::<_, [i64; 4]>(greatest)).1.max(rest.1),
    )
}

/// Sums the upper halves of the values apart. What the wrapped sum of the whole values has beyond
/// that is the sum of their lower halves, which is too small to have wrapped.
#[target_feature(enable = "neon")]
pub fn sum_ints(values: &[i64]) -> i128 {
    let (groups, rest) = values.as_chunks::<8>();
    let (mut wrapped, mut high) = ([vdupq_n_s64(0); 4], [vdupq_n_s64(0); 4]);
    for group in groups {
        for (i, terms) in cast::<_, [int64x2_t; 4]>(*group).into_iter().enumerate() {
            (wrapped[i], high[i]) = (vaddq_s64(wrapped[i], terms), vsraq_n_s64::<32>(high[i], terms));
        }
    }
    let [wrapped, high] = [wrapped, high].map(|[a, b, c, d]| vaddvq_s64(vaddq_s64(vaddq_s64(a, b), vaddq_s64(c, d))));
    i128::from(wrapped.wrapping_sub(high << 32)) + (i128::from(high) << 32) + plain::sum_ints(rest)
}

#[target_feature(enable = "neon")]
pub fn sum_floats(values: &[f64]) -> Compensated {
    let (vectors, rest) = values.as_chunks::<2>();
    let (mut sums, mut lost) = (vdupq_n_f64(0.0), vdupq_n_f64(0.0));
    for vector in vectors {
        let terms: float64x2_t = cast(*vector);
        let next = vaddq_f64(sums, terms);
        let taken = vsubq_f64(next, sums);
        let error = vaddq_f64(vsubq_f64(sums, vsubq_f64(next, taken)), vsubq_f64(terms, taken));
        (sums, lost) = (next, vaddq_f64(lost, error));
    }
    let lanes = cast::<_, [f64; 2]>(sums).into_iter().zip(cast::<_, [f64; 2]>(lost));
    lanes.fold(plain::sum_floats(rest), |total, (sum, lost)| total.plus(Compensated { sum, lost }))
}

/// NEON has no byte mask. Narrowing each pair of bytes by 4 bits gives a nibble for each instead.
#[target_feature(enable = "neon")]
pub fn select(live: &[u8], rows: &mut [u16]) -> usize {
    let (vectors, rest) = live.as_chunks::<16>();
    let mut count = 0;
    for (i, vector) in vectors.iter().enumerate() {
        let set = vceqq_u8(cast(*vector), vdupq_n_u8(1));
        let nibbles: u64 = cast(vshrn_n_u16::<4>(vreinterpretq_u16_u8(set)));
        count += expand(nibbles & 0x1111_1111_1111_1111, 4, 16, 16 * i, &mut rows[count..]);
    }
    count + plain::select_from(16 * vectors.len(), rest, &mut rows[count..])
}

/// Four keys of a sort.
pub type Vector = [float64x2_t; 2];

#[target_feature(enable = "neon")]
pub fn ordered(a: Vector, b: Vector) -> (Vector, Vector) {
    ([vminq_f64(a[0], b[0]), vminq_f64(a[1], b[1])], [vmaxq_f64(a[0], b[0]), vmaxq_f64(a[1], b[1])])
}

#[target_feature(enable = "neon")]
pub fn reversed(a: Vector) -> Vector {
    [vextq_f64::<1>(a[1], a[1]), vextq_f64::<1>(a[0], a[0])]
}

/// Exchanges the second half of `a` with the first of `b`.
pub fn swap_halves(a: Vector, b: Vector) -> (Vector, Vector) {
    ([a[0], b[0]], [a[1], b[1]])
}

/// Exchanges the odd keys of `a` with the even ones of `b`.
#[target_feature(enable = "neon")]
pub fn swap_odd(a: Vector, b: Vector) -> (Vector, Vector) {
    ([vtrn1q_f64(a[0], b[0]), vtrn1q_f64(a[1], b[1])], [vtrn2q_f64(a[0], b[0]), vtrn2q_f64(a[1], b[1])])
}

/// Puts the keys that are below the pivots first, and counts them.
#[target_feature(enable = "neon")]
pub fn split(keys: Vector, pivots: Vector) -> ([u64; 4], usize) {
    static SPLITS: [[u8; 32]; 16] = splits(8);
    let below = vuzp1q_u32(cast(vcltq_f64(keys[0], pivots[0])), cast(vcltq_f64(keys[1], pivots[1])));
    // One sum gives both the mask and, above it, the count.
    let sum = vaddvq_u32(vandq_u32(below, cast([0x11_u32, 0x12, 0x14, 0x18]))) as usize;
    let (bytes, [first, second]) = (cast(keys), cast::<_, [uint8x16_t; 2]>(SPLITS[sum & 15]));
    (cast([vqtbl2q_u8(bytes, first), vqtbl2q_u8(bytes, second)]), (sum >> 4).min(4))
}
