package bench

import (
	"fmt"

	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// The shape is StreamBox-TZ's: rows of 32-bit fields, a million in each one-second window.
const (
	windowRows = 1_000_000
	keys       = 11_000
	joinKeys   = 1_000_000
	valueLimit = 1_000_000
	housePlugs = 275
)

// A workload is an ordinary pipeline.
type workload struct {
	name string
	input
	steps string
	// term is what an output row adds to the checksum.
	term func(row []wire.Value) uint64
}

// An input says what the rows are. Its sources take them in turn.
type input struct {
	sources []source
	shape
	// fill gives a row's fields from its key and its value.
	fill func(fields []wire.Value, key, value int64)
}

type source struct {
	name string
	// The last field is the value, and the one before it is what a shape makes a string of.
	fields []string
}

var (
	keyed  = input{[]source{{"rows", []string{"key", "value"}}}, shape{Keys: keys}, keyAndValue}
	paired = input{[]source{{"even", []string{"key", "left"}}, {"odd", []string{"key", "right"}}}, shape{Keys: joinKeys}, keyAndValue}
	plugs  = input{[]source{{"meters", []string{"house", "plug", "value"}}}, shape{Keys: keys}, func(fields []wire.Value, plug, value int64) {
		fields[0], fields[1], fields[2] = wire.IntValue(plug/housePlugs), wire.IntValue(plug%housePlugs), wire.IntValue(value)
	}}
)

func (s source) keyField() int { return len(s.fields) - 2 }

func keyAndValue(fields []wire.Value, key, value int64) {
	fields[0], fields[1] = wire.IntValue(key), wire.IntValue(value)
}

var workloads = []workload{
	{"winsum", keyed, `[{aggregate: {values: {total: sum(value)}}}]`, lastColumn},
	{"filter", keyed, `[{filter: value < 10000}]`, lastColumn},
	{"sumbykey", keyed, `[{aggregate: {by: [key], values: {total: sum(value)}}}]`, func(row []wire.Value) uint64 { return uint64(keyNumber(row[0]) ^ row[1].Int()) }},
	{"distinct", keyed, `[{aggregate: {values: {keys: countDistinct(key)}}}]`, lastColumn},
	{"topk", keyed, `[{select: [key, value]}, {top: {k: 10, by: [key], orderBy: [value desc]}}]`, lastColumn},
	{"join", paired, `[{join: {with: odd, by: [key]}}, {aggregate: {values: {total: sum(left + right)}}}]`, lastColumn},
	{"power", plugs, `
    - {name: plugs, aggregate: {by: [house, plug], values: {load: avg(value)}}}
    - {name: overall, aggregate: {values: {typical: avg(load)}}}
    - {from: plugs, join: {with: overall}}
    - filter: load > typical
    - aggregate: {by: [house], values: {hungry: count()}}
    - top: {k: 5, orderBy: [hungry desc, house]}`, func(row []wire.Value) uint64 { return uint64((row[0].Int() + 1) * row[1].Int()) }},
}

func workloadNames() (names []string) {
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

func lastColumn(row []wire.Value) uint64 { return uint64(row[len(row)-1].Int()) }

// Frames are sealed before the clock starts, so freshness must allow for their wait.
const pipeline = `
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: %s}
spec:
  sources: %s
  window: {size: 1s}
  steps: %s
  freshness: 1h
`

func (w workload) compile() (*plan.Compiled, error) {
	var sources []byte
	for _, source := range w.sources {
		sources = fmt.Appendf(sources, "\n    - name: %s\n      time: {from: [ms], format: unixMilli}\n      fields:", source.name)
		for i, field := range source.fields {
			kind := wire.Int32
			if w.StringKeys && i == source.keyField() {
				kind = wire.String
			}
			sources = fmt.Appendf(sources, "\n        - {name: %s, type: %v}", field, kind)
		}
	}
	return plan.CompileFile(w.name, fmt.Appendf(nil, pipeline, w.name, sources, w.steps))
}

// rows returns a function that gives a source's row i, which is drawn from the i-th output of SplitMix64
// seeded with 0. Its values last until the next call.
func (in input) rows(source int) func(i int) (micros int64, fields []wire.Value) {
	pick, text := in.picker(), []byte(keyText)
	fields, key := make([]wire.Value, len(in.sources[source].fields)), in.sources[source].keyField()
	return func(i int) (int64, []wire.Value) {
		z := uint64(i+1) * 0x9e3779b97f4a7c15
		z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
		z = (z ^ z>>27) * 0x94d049bb133111eb
		z ^= z >> 31
		if in.fill(fields, int64(pick(uint32(z))), int64(z>>32%valueLimit)); in.StringKeys {
			fields[key] = spell(text, fields[key].Int())
		}
		return int64(i) / 1000 * 1000, fields
	}
}
