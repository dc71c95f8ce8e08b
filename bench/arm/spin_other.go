//go:build !arm64

package main

// spin does nothing on other processors, so checkClock refuses them.
func spin(int64) {}
