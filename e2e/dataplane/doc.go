// Package dataplane tests the real TA, engine, ledger and reader together, on a fake clock, uplink
// and disk. With no socket or timer among them, a seed reproduces a run.
package dataplane
