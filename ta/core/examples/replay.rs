//! Plays the fuzzer's corpus against a TA in another process. `e2e/optee/fuzz_test.go` is the other end.
//!
//! usage: replay CORPUS EVERY. It plays each EVERY-th line. A request on standard output is four 32-bit numbers (the
//! line, the entry, and the sizes of the input and of the changes) and then the input and the changes. An answer on
//! standard input is two (the refusal, and the size of the output) and then the output.
#![allow(dead_code, unused_imports, reason = "the modules serve the other tests too")]

#[path = "../tests/interface"]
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

use script::dice::{Damage, place};
use script::{Host, Tee};
use std::io::{Read, Write, stdin, stdout};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// No script uses this entry.
const RESTART: u32 = 0xffff;

static LINE: AtomicU32 = AtomicU32::new(0);

struct Remote;

impl Tee for Remote {
    fn restart(&mut self) {
        self.enter(RESTART, vec![], &vec![], 0).unwrap();
    }

    fn enter(&mut self, entry: u32, input: Vec<u8>, changes: &Damage, _: usize) -> Result<Vec<u8>, u8> {
        // A change is an offset and the bits to flip.
        let changes = changes.iter().flat_map(|&(at, bits)| [place(at, input.len()) as u32, bits.into()]);
        let changes: Vec<u8> = changes.flat_map(u32::to_le_bytes).collect();
        let head = [LINE.load(Relaxed), entry, input.len() as u32, changes.len() as u32].map(u32::to_le_bytes);
        stdout().write_all(&[head.as_flattened(), &input, &changes].concat()).and_then(|()| stdout().flush()).unwrap();

        let mut head = [[0; 4]; 2];
        stdin().read_exact(head.as_flattened_mut()).unwrap();
        let [refusal, size] = head.map(u32::from_le_bytes);
        let mut output = vec![0; size as usize];
        stdin().read_exact(&mut output).unwrap();
        if refusal == 0 { Ok(output) } else { Err(refusal as u8) }
    }
}

fn main() {
    let [_, corpus, every] = &std::env::args().collect::<Vec<_>>()[..] else { panic!("usage: replay CORPUS EVERY") };
    let mut host = Host::new(Remote);
    for (line, script) in (1..).zip(std::fs::read_to_string(corpus).unwrap().lines()).step_by(every.parse().unwrap()) {
        LINE.store(line, Relaxed);
        host.play(&hex::decode(script).unwrap());
    }
    if every == "1" {
        host.assert_depth();
    }
    // Even a sample must take rows all the way through: open, session, ingest, run, export and emit.
    assert!([0, 1, 2, 4, 5, 7].iter().all(|&kind| host.tally.contains_key(&(kind, lane::DONE))), "{:?}", host.tally);
    eprintln!("(command, status): {:?}", host.tally);
}
