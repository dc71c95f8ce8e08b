use super::*;
use proptest::prelude::*;
use std::{collections::BTreeMap, vec, vec::Vec};

const COUNTED: Grouping = Grouping { fold_words: 1, badge: 0, seed: 7 };

/// Keys of several lengths, so that a short row lies next to a long one in the index.
fn key(number: u64) -> Vec<u64> {
    let words = 2 + number as usize % 3;
    let mut key = vec![number; words];
    key[0] = words as u64 + 1;
    key
}

fn counts(array: &Array, words: &[u64]) -> BTreeMap<u64, u64> {
    let mut cursor = array.cursor();
    core::iter::from_fn(|| cursor.next(words))
        .map(|row| (words[row + 1], words[row + row_words(words[row]) - 1]))
        .collect()
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn groups_match_a_map_until_memory_runs_out(numbers in prop::collection::vec(0..3000_u64, 0..4000)) {
        let mut memory = vec![u64::MAX; 9000];
        let (mut arena, mut array, mut model) = (Arena::new(&mut memory), Array::default(), BTreeMap::new());
        for number in numbers {
            if let Some(row) = array.group(&mut arena, COUNTED, &key(number)) {
                arena.words[row + key(number).len()] += 1;
                *model.entry(number).or_insert(0) += 1;
            }
        }
        prop_assert_eq!(array.rows as usize, model.len());
        prop_assert_eq!(counts(&array, arena.words), model);
    }

    #[test]
    fn rewinding_restores_the_rows_and_frees_the_rest(before in 0..300_u64, after in 0..900_u64) {
        let mut memory = vec![u64::MAX; 17_000];
        let (mut arena, mut array) = (Arena::new(&mut memory), Array::default());
        (0..before).for_each(|number| assert!(array.group(&mut arena, COUNTED, &key(number)).is_some()));
        let (mark, expected) = (array.mark(arena.words), counts(&array, arena.words));
        (0..after).for_each(|number| assert!(array.group(&mut arena, COUNTED, &key(number)).is_some()));
        array.rewind(&mut arena, mark);
        prop_assert_eq!(counts(&array, arena.words), expected);
        array.release(&mut arena);
        prop_assert_eq!(core::iter::from_fn(|| arena.take(GRANULE_WORDS)).count(), 4 * 64 - 1);
    }
}
