// Package optee tests the TA through its real interface, under OP-TEE in QEMU. It is no part of the product.
//
// test.sh sets up what it lacks, builds the tests with the tag optee, and runs them in the guest.
// Without that tag, the same tests run here against the simulated TA.
//
// The guest keeps no secret: its hardware key is all zeros, and the key that signs the TA is public.
// Times under emulation say nothing about a board.
package optee
