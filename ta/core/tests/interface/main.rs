//! Tests of the TA through its entries alone, as a host sees it.
//!
//! The documents are made here from `docs/formats.md`, with no code of the core's.

mod access;
mod corpus;
mod documents;
mod engine;
mod heap;
mod lane;
mod offers;
mod parcels;
mod plans;
mod platform;
mod quotes;
mod random;
mod refusals;
mod relay;
mod scan_refusals;
mod scans;
mod script;
mod segments;
mod vectors;
