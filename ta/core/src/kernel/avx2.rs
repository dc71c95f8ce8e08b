//! The kernels for x86-64 with AVX2. Vectors move through `cast`, so there is no pointer here.

pub use super::sort::sort;
use super::{Compensated, expand, plain, splits};
use bytemuck::cast;
use core::arch::x86_64::*;

#[target_feature(enable = "avx2")]
pub fn run(work: impl FnOnce()) {
    work();
}

#[target_feature(enable = "avx2")]
pub fn bounds(values: &[i64]) -> (i64, i64) {
    let (vectors, rest) = values.as_chunks::<8>();
    // Two of each, because a compare and a blend take longer than a load.
    let (mut least, mut greatest) = ([_mm256_set1_epi64x(i64::MAX); 2], [_mm256_set1_epi64x(i64::MIN); 2]);
    for pair in vectors {
        for (i, vector) in cast::<_, [__m256i; 2]>(*pair).into_iter().enumerate() {
            least[i] = _mm256_blendv_epi8(least[i], vector, _mm256_cmpgt_epi64(least[i], vector));
            greatest[i] = _mm256_blendv_epi8(greatest[i], vector, _mm256_cmpgt_epi64(vector, greatest[i]));
        }
    }
    let rest = plain::bounds(rest);
    (
        plain::bounds(&cast::<_, [i64; 8]>(least)).0.min(rest.0),
        plain::bounds(&cast::<_, [i64; 8]>(greatest)).1.max(rest.1),
    )
}

/// Sums the two halves of each value apart, so that nothing overflows. AVX2 has no signed 64-bit
/// shift, so values are first made unsigned by adding 2^63.
#[target_feature(enable = "avx2")]
pub fn sum_ints(values: &[i64]) -> i128 {
    let (vectors, rest) = values.as_chunks::<4>();
    let (mut low, mut high) = (_mm256_setzero_si256(), _mm256_setzero_si256());
    for vector in vectors {
        let biased = _mm256_xor_si256(cast(*vector), _mm256_set1_epi64x(i64::MIN));
        low = _mm256_add_epi64(low, _mm256_and_si256(biased, _mm256_set1_epi64x(0xffff_ffff)));
        high = _mm256_add_epi64(high, _mm256_srli_epi64::<32>(biased));
    }
    let total = |halves| plain::sum_ints(&cast::<__m256i, [i64; 4]>(halves));
    total(low) + (total(high) << 32) - ((4 * vectors.len() as i128) << 63) + plain::sum_ints(rest)
}

#[target_feature(enable = "avx2")]
pub fn sum_floats(values: &[f64]) -> Compensated {
    let (vectors, rest) = values.as_chunks::<4>();
    let (mut sums, mut lost) = (_mm256_setzero_pd(), _mm256_setzero_pd());
    for vector in vectors {
        let terms: __m256d = cast(*vector);
        let next = _mm256_add_pd(sums, terms);
        let taken = _mm256_sub_pd(next, sums);
        let error = _mm256_add_pd(_mm256_sub_pd(sums, _mm256_sub_pd(next, taken)), _mm256_sub_pd(terms, taken));
        (sums, lost) = (next, _mm256_add_pd(lost, error));
    }
    let lanes = cast::<_, [f64; 4]>(sums).into_iter().zip(cast::<_, [f64; 4]>(lost));
    lanes.fold(plain::sum_floats(rest), |total, (sum, lost)| total.plus(Compensated { sum, lost }))
}

#[target_feature(enable = "avx2")]
pub fn select(live: &[u8], rows: &mut [u16]) -> usize {
    let (vectors, rest) = live.as_chunks::<32>();
    let mut count = 0;
    for (i, vector) in vectors.iter().enumerate() {
        let mask = _mm256_movemask_epi8(_mm256_slli_epi16::<7>(cast(*vector))) as u32;
        count += expand(mask.into(), 1, 32, 32 * i, &mut rows[count..]);
    }
    count + plain::select_from(32 * vectors.len(), rest, &mut rows[count..])
}

/// Four keys of a sort.
pub type Vector = __m256d;

#[target_feature(enable = "avx2")]
pub fn ordered(a: Vector, b: Vector) -> (Vector, Vector) {
    (_mm256_min_pd(a, b), _mm256_max_pd(a, b))
}

#[target_feature(enable = "avx2")]
pub fn reversed(a: Vector) -> Vector {
    _mm256_permute4x64_pd::<0b00_01_10_11>(a)
}

/// Exchanges the second half of `a` with the first of `b`.
#[target_feature(enable = "avx2")]
pub fn swap_halves(a: Vector, b: Vector) -> (Vector, Vector) {
    (_mm256_permute2f128_pd::<0x20>(a, b), _mm256_permute2f128_pd::<0x31>(a, b))
}

/// Exchanges the odd keys of `a` with the even ones of `b`.
#[target_feature(enable = "avx2")]
pub fn swap_odd(a: Vector, b: Vector) -> (Vector, Vector) {
    (_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b))
}

/// Puts the keys that are below the pivots first, and counts them.
#[target_feature(enable = "avx2,popcnt")]
pub fn split(keys: Vector, pivots: Vector) -> ([u64; 4], usize) {
    static SPLITS: [[u8; 32]; 16] = splits(2);
    let mask = _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_LT_OQ>(keys, pivots)) as usize;
    (cast(_mm256_permutevar8x32_epi32(cast(keys), cast(SPLITS[mask]))), mask.count_ones() as usize)
}
