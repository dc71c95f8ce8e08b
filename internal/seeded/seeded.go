// Package seeded is for tests. It makes their properties draw the same cases in every run.
package seeded

import (
	"flag"
	"os"
	"testing"
)

// Main is the TestMain of a package that uses rapid.
func Main(m *testing.M) {
	// The command line is parsed later, so it can still choose another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
