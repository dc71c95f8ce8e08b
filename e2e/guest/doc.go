// Package guest boots Linux and OP-TEE in QEMU, and tests the real arm64 programs there from outside. It is no part of the product.
//
// e2e/optee/test.sh builds what the guest runs, and then runs these tests, which have the tag optee. They share one guest.
package guest
