// Measure prints the measurement that OP-TEE's attestation pseudo-TA will give a signed TA.
// It is trusted, as an AttestationPolicy takes what it prints.
package main

import (
	"fmt"
	"log"
	"os"

	"tidelock.dev/tidelock/wire/quote"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: measure FILE.ta")
	}
	signed, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	measurement, err := quote.Predict(signed)
	if err != nil {
		log.Fatalf("%s: %v", os.Args[1], err)
	}
	fmt.Println(measurement)
}
