use super::*;
use crate::limits::BATCH_ROWS;
use proptest::{collection::vec, prelude::*};

fn ints() -> impl Strategy<Value = std::vec::Vec<i64>> {
    vec(prop_oneof![any::<i64>(), Just(i64::MIN), Just(i64::MAX), -3..3_i64], 0..=BATCH_ROWS)
}

/// Makes each high part a key, with its position as the offset.
fn keys(highs: impl IntoIterator<Item = u64>) -> std::vec::Vec<u64> {
    highs.into_iter().zip(0..).map(|(high, row)| 1 << 61 | high >> 23 << 20 | row).collect()
}

fn scrambled(row: u64) -> u64 {
    row.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

fn assert_sorts(mut fast: std::vec::Vec<u64>, sort: impl FnOnce(&mut [u64], &mut [u64])) {
    let mut slow = fast.clone();
    plain::sort(&mut slow, &mut []);
    // The scratch holds anything, and starts at any word of a vector.
    let mut scratch = [u64::MAX; 4099];
    let start = fast.len() % 4;
    sort(&mut fast, &mut scratch[start..start + 4096]);
    assert!(fast == slow, "{} keys are out of order", slow.len());
}

#[test]
fn sorts_of_every_short_length_match_the_plain_one() {
    for length in 0..1200 {
        assert_sorts(keys((0..length).map(|row| scrambled(row + (length << 20)))), sort);
    }
}

#[test]
fn sorts_of_patterns_match_the_plain_one() {
    for length in [17, 512, 513, 4097, 70_001] {
        let patterns: [&dyn Fn(u64) -> u64; 7] = [
            &|row| row,
            &|row| length - row,
            &|row| (row + 1) % length,
            &|row| row.min(length - row),
            &|row| row % 32,
            &|row| row % (length / 32 + 1),
            &|row| row + scrambled(row) % 64,
        ];
        patterns.iter().for_each(|high| assert_sorts(keys((0..length).map(|row| high(row) << 23)), sort));
        // The least and the greatest keys that there are, one bit apart.
        let extreme = |row| if scrambled(row) >> 63 == 0 { (1 << 61) + row } else { (1 << 62) - 1 - row };
        assert_sorts((0..length).map(extreme).collect(), sort);
    }
}

/// Each partition is made to take off only the upper half of its sample. Without a limit on the levels,
/// that would take quadratic time, and more stack than a TA has.
#[test]
fn keys_that_defeat_every_pivot_are_sorted_in_a_small_stack() {
    const LENGTH: u64 = 40_000;
    // A key has the least high part until a sample takes it. Then it gets the next of the greatest.
    let mut chosen = std::vec![0; LENGTH as usize];
    let (mut moved, mut next) = (keys(chosen.iter().copied()), u64::MAX);
    let mut rest = &mut moved[..];
    while rest.len() > 1024 {
        let stride = rest.len() / 32;
        for key in rest.iter_mut().skip(stride / 2).step_by(stride).take(32) {
            let row = *key as usize & 0xf_ffff;
            next -= 1 << 23;
            chosen[row] = chosen[row].max(next);
            *key = keys([chosen[row]])[0] | row as u64;
        }
        let lesser = partition(rest);
        assert!(rest.len() - lesser <= 32, "the keys no longer defeat the pivots");
        rest = &mut rest[..lesser];
    }
    let (mut fast, mut scratch) = (keys(chosen.iter().copied()), std::vec![0; 4096]);
    let small = std::thread::Builder::new().stack_size(16 << 10);
    std::thread::scope(|scope| drop(small.spawn_scoped(scope, || sort(&mut fast, &mut scratch)).unwrap()));
    let mut slow = keys(chosen);
    plain::sort(&mut slow, &mut []);
    assert!(fast == slow);
}

fn partition(keys: &mut [u64]) -> usize {
    #[cfg(target_arch = "x86_64")]
    assert!(has_avx2::get(), "the kernels' tests need AVX2");
    // SAFETY: the processor has all that the kernel requires.
    unsafe { sort::partition(keys, &mut [bytemuck::Zeroable::zeroed(); 3]) }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn bounds_match_the_plain_ones(values in vec(any::<i64>(), 0..=BATCH_ROWS)) {
        prop_assert_eq!(bounds(&values), plain::bounds(&values));
    }

    #[test]
    fn integer_sums_match_the_plain_ones(values in ints()) {
        prop_assert_eq!(sum_ints(&values), plain::sum_ints(&values));
    }

    /// The terms are whole numbers of very different sizes, so the true sum is known and a naive one is wrong.
    #[test]
    fn float_sums_are_the_true_sum_rounded(terms in vec((-999..999_i128, 0..60_u32), 0..=BATCH_ROWS)) {
        let values: std::vec::Vec<f64> = terms.iter().map(|(digits, shift)| (digits << shift) as f64).collect();
        let exact = terms.iter().map(|(digits, shift)| digits << shift).sum::<i128>() as f64;
        prop_assert_eq!(sum_floats(&values).value(), exact);
        prop_assert_eq!(plain::sum_floats(&values).value(), exact);
    }

    #[test]
    fn selections_match_the_plain_ones(draws in vec(0..100_u8, 0..=BATCH_ROWS), percent in prop_oneof![0..100_u8, Just(100)]) {
        let live: std::vec::Vec<u8> = draws.iter().map(|&draw| u8::from(draw < percent)).collect();
        let (mut fast, mut slow) = ([0; BATCH_ROWS], [0; BATCH_ROWS]);
        let (fast_count, slow_count) = (select(&live, &mut fast), plain::select(&live, &mut slow));
        prop_assert_eq!(&fast[..fast_count], &slow[..slow_count]);
    }

    #[test]
    fn sorts_match_the_plain_one(highs in vec(any::<u64>(), 0..5000), bits in 1..42_u32) {
        assert_sorts(keys(highs.iter().map(|high| high & !(u64::MAX >> bits))), sort);
    }
}
