use super::*;
use proptest::prelude::*;
use std::{vec, vec::Vec};

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn runs_never_overlap_and_all_memory_comes_back(steps in prop::collection::vec((0..9_u32, any::<bool>()), 1..200)) {
        let mut memory = vec![u64::MAX; 40_000];
        let mut arena = Arena::new(&mut memory);
        let mut held: Vec<(usize, usize)> = Vec::new();
        for (scale, give_back) in steps {
            let size = GRANULE_WORDS << scale;
            if give_back && !held.is_empty() {
                let (offset, size) = held.swap_remove(scale as usize % held.len());
                arena.give_back(offset, size);
            } else if let Some(offset) = arena.take(size) {
                prop_assert!(offset > 0 && offset + size <= arena.words.len());
                prop_assert!(held.iter().all(|&(other, length)| offset + size <= other || other + length <= offset));
                held.push((offset, size));
            }
        }
        held.into_iter().for_each(|(offset, size)| arena.give_back(offset, size));
        prop_assert_eq!(arena.taken.iter().map(|bits| bits.count_ones()).sum::<u32>(), 1);
    }
}
