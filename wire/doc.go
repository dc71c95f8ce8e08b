// Package wire defines every format that crosses a trust boundary. docs/formats.md is its
// specification, and testdata/ holds vectors that both this package and the TA read.
//
// Senders, readers and the centre trust this code. Its decoders take bytes from anyone, so they
// allocate no more than their input justifies and never panic.
package wire
