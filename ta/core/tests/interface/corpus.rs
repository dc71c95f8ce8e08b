//! Replays what the fuzzer has found. See `ta/fuzz`.

use crate::script::{Host, local::Local};
use std::fs;

#[test]
fn the_corpus_gets_deep_and_breaks_nothing() {
    // SAFETY: each test has a thread of its own, and this one makes no other TA.
    let mut host = Host::new(unsafe { Local::new() });
    for (line, script) in (1..).zip(fs::read_to_string("../fuzz/corpus.txt").unwrap().lines()) {
        println!("line {line}"); // which shows if it fails
        host.play(&hex::decode(script).unwrap());
    }
    host.assert_depth();
}
