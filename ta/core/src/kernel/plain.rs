//! What each kernel means. The vector versions also use these for the rows left over.

use super::Compensated;

pub fn run(work: impl FnOnce()) {
    work();
}

pub fn bounds(values: &[i64]) -> (i64, i64) {
    values.iter().fold((i64::MAX, i64::MIN), |(least, greatest), &value| (least.min(value), greatest.max(value)))
}

pub fn sum_ints(values: &[i64]) -> i128 {
    values.iter().map(|&value| i128::from(value)).sum()
}

pub fn sum_floats(values: &[f64]) -> Compensated {
    values.iter().fold(Compensated::default(), |total, &sum| total.plus(Compensated { sum, lost: 0.0 }))
}

pub fn select(live: &[u8], rows: &mut [u16]) -> usize {
    select_from(0, live, rows)
}

pub fn select_from(base: usize, live: &[u8], rows: &mut [u16]) -> usize {
    let selected = (base..).zip(live).filter(|(_, live)| **live == 1);
    selected.zip(rows).map(|((position, _), row)| *row = position as u16).count()
}

pub fn sort(keys: &mut [u64], _scratch: &mut [u64]) {
    keys.sort_unstable();
}
