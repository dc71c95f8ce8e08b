// Package scale tests windows that are far larger than secure memory, and the limits that they can meet.
// Plain go test runs a short form, and `make e2e-scale` the full one.
package scale
