use super::*;
use crate::limits::BATCH_ROWS;
use proptest::{collection::vec, prelude::*};

fn ints() -> impl Strategy<Value = std::vec::Vec<i64>> {
    vec(prop_oneof![any::<i64>(), Just(i64::MIN), Just(i64::MAX), -3..3_i64], 0..=BATCH_ROWS)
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
}
