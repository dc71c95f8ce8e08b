//! Gives libFuzzer's inputs to the hostile host of the core's tests.
#![no_main]
#![allow(dead_code, unused_imports, reason = "the modules serve the other tests too")]

#[path = "../../core/tests/interface"]
mod interface {
    pub mod access;
    pub mod documents;
    pub mod heap;
    pub mod lane;
    pub mod plans;
    pub mod platform;
    pub mod script;
}
use interface::*;

use script::{Host, local::Local};
use std::cell::RefCell;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

thread_local! {
    // SAFETY: this program makes no other TA.
    static HOST: RefCell<Host<Local>> = RefCell::new(Host::new(unsafe { Local::new() }));
}

/// libFuzzer takes these for coverage, so it keeps a script for each status that each kind of command can get.
// SAFETY: that section is for arrays of bytes.
#[unsafe(link_section = "__libfuzzer_extra_counters")]
#[used]
static SEEN: [[AtomicU8; 16]; 24] = [const { [const { AtomicU8::new(0) }; 16] }; 24];

libfuzzer_sys::fuzz_target!(|script: &[u8]| HOST.with_borrow_mut(|host| {
    host.play(script);
    for (kind, status) in std::mem::take(&mut host.tally).into_keys() {
        SEEN[usize::from(kind.min(23))][usize::from(status.min(15))].store(1, Relaxed);
    }
}));
