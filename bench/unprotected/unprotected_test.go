//go:build unprotected

package main

import (
	"bytes"
	"encoding/json"
	"maps"
	"testing"
)

// Wrong rows would follow from any frame or part that was sealed after all, and the reader fails on an audit segment.
func TestItGivesTheKnownChecksums(t *testing.T) {
	// DuckDB and Flink give these.
	want := map[string]uint64{
		"winsum": 2499029824163, "filter": 249091781, "sumbykey": 2499030897393, "distinct": 55000, "topk": 516709111300, "join": 1249827335179,
	}
	var out bytes.Buffer
	c := command()
	c.SetOut(&out)
	c.SetArgs([]string{"winsum", "filter", "sumbykey", "distinct", "topk", "join", "--windows=5", "--lanes=2", "-o=json"})
	if err := c.ExecuteContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	got := map[string]uint64{}
	for line := range bytes.Lines(out.Bytes()) {
		var m struct {
			Workload, TEE   string
			Checksum, Rows  uint64
			PeakSecureBytes int `json:"peak_secure_bytes"`
		}
		if err := json.Unmarshal(line, &m); err != nil || m.TEE != "none" || m.Rows != 5_000_000 || m.PeakSecureBytes <= 0 || m.PeakSecureBytes > 12<<20 {
			t.Errorf("it printed %s (%v)", line, err)
		}
		got[m.Workload] = m.Checksum
	}
	if !maps.Equal(got, want) {
		t.Errorf("the checksums are %v, and should be %v", got, want)
	}
}
