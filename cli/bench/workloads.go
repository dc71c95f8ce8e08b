package bench

import (
	"fmt"

	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// The shape is StreamBox-TZ's: rows of three 32-bit fields, a million in each one-second window.
const (
	windowRows = 1_000_000
	keys       = 11_000
	valueLimit = 1_000_000
)

// A workload is an ordinary pipeline.
type workload struct {
	name, steps string
	// term is what an output row adds to the checksum.
	term func(row []wire.Value) uint64
}

var workloads = []workload{
	{"winsum", `[{aggregate: {values: {total: sum(value)}}}]`, lastColumn},
	{"filter", `[{filter: value < 10000}]`, lastColumn},
	{"sumbykey", `[{aggregate: {by: [key], values: {total: sum(value)}}}]`, func(row []wire.Value) uint64 { return uint64(row[0].Int() ^ row[1].Int()) }},
}

// unbuilt are the workloads that need steps which are not built yet.
var unbuilt = map[string]string{"distinct": "countDistinct", "topk": "top", "join": "join"}

func lastColumn(row []wire.Value) uint64 { return uint64(row[len(row)-1].Int()) }

// Frames are sealed before the clock starts, so freshness must allow for their wait.
const pipeline = `
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: %s}
spec:
  sources:
    - name: rows
      time: {from: [ms], format: unixMilli}
      fields: [{name: key, type: int32}, {name: value, type: int32}]
  window: {size: 1s}
  steps: %s
  freshness: 1h
`

func (w workload) compile() (*plan.Compiled, error) {
	return plan.CompileFile(w.name, fmt.Appendf(nil, pipeline, w.name, w.steps))
}

// row returns row i, which is drawn from the i-th output of SplitMix64 seeded with 0.
func row(i int) (micros, key, value int64) {
	z := uint64(i+1) * 0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	z ^= z >> 31
	return int64(i) / 1000 * 1000, int64(uint32(z) % keys), int64(z >> 32 % valueLimit)
}
