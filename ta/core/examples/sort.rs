//! Times the sort kernel against the standard library's two sorts, in turns, and prints the medians.
//!
//! usage: cargo run --release --package tidelock-core --example sort [KEYS]...

#[path = "../src/kernel/mod.rs"]
#[allow(dead_code, reason = "only the sort is timed")]
mod kernel;

const ROUNDS: usize = 11;
/// A timing covers at least this many keys. Short inputs all differ, or the processor would learn their branches.
const TIMED_KEYS: usize = 1 << 19;
/// As in the TA, a key is some columns' bits above a row's offset.
const OFFSET_BITS: u32 = 26;

type Sort = fn(keys: &mut [u64], scratch: &mut [u64]);
type Shape = fn(row: u64, random: u64) -> u64;
const SHAPES: [(&str, Shape); 4] = [
    ("random", |_, random| random >> 29),
    ("16 values", |_, random| random >> 60),
    ("nearly sorted", |row, random| row + (random >> 58)),
    ("sorted", |row, _| row),
];

/// Unlike the wall's, this clock stops while other programs have the core.
fn thread_nanoseconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) }, 0);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

fn keys(count: usize, shape: Shape) -> Vec<u64> {
    let mut random = 1_u64;
    let key = |row| {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        1 << 61 | shape(row, random) << OFFSET_BITS | row
    };
    (0..count as u64).map(key).collect()
}

/// Nanoseconds a key, for the kernel, `sort_unstable` and `sort`.
fn medians(length: usize, shape: Shape) -> [f64; 3] {
    let sorts: [Sort; 3] = [kernel::sort, |keys, _| keys.sort_unstable(), |keys, _| keys.sort()];
    let input = keys(TIMED_KEYS.next_multiple_of(length), shape);
    let (mut keys, mut scratch, mut times) = (input.clone(), vec![0; 4096], [[0.0; ROUNDS]; 3]);
    for round in 0..ROUNDS {
        for (sort, times) in sorts.iter().zip(&mut times) {
            keys.copy_from_slice(&input);
            let start = thread_nanoseconds();
            keys.chunks_mut(length).for_each(|keys| sort(keys, &mut scratch));
            times[round] = (thread_nanoseconds() - start) / keys.len() as f64;
            assert!(keys.chunks(length).all(|keys| keys.is_sorted_by(|a, b| a < b)));
        }
    }
    times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1)
}

fn main() {
    let length = |text: String| text.parse().ok().filter(|keys| (1..=1 << OFFSET_BITS).contains(keys));
    let given: Option<Vec<usize>> = std::env::args().skip(1).map(length).collect();
    let given = given.expect("each argument is a number of keys, from 1 to 2^26");
    println!("Nanoseconds a key, and how many times faster the kernel is");
    println!("{:<14}{:>9}{:>8}{:>16}{:>16}", "input", "keys", "kernel", "sort_unstable", "sort");
    for (name, shape) in SHAPES {
        for &length in if given.is_empty() { &[20, 100, 1_000, 10_000, 100_000, 1_000_000] } else { &given[..] } {
            let [kernel, unstable, stable] = medians(length, shape);
            let [unstable, stable] = [unstable, stable].map(|time| format!("{time:.2} {:5.2}x", time / kernel));
            println!("{name:<14}{length:>9}{kernel:>8.2}{unstable:>16}{stable:>16}");
        }
    }
}
