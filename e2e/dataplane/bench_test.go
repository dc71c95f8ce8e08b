package dataplane

import (
	"math/rand/v2"
	"strings"
	"testing"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// BenchmarkIngest times one lane alone, with no network: copying in, opening, and folding.
func BenchmarkIngest(b *testing.B) {
	for _, keys := range []struct {
		name  string
		count int64
	}{{"no key", 0}, {"100 keys", 100}, {"11000 keys", 11_000}} {
		b.Run(keys.name, func(b *testing.B) {
			spec := strings.Replace(sums, "int64", "int32", 1)
			if keys.count > 0 {
				spec = strings.Replace(spec, "values:", "by: [v], values:", 1)
			}
			w := newWorld(b, spec, "a")
			s, random := w.newSender("a", nil), rand.New(rand.NewPCG(1, 2))
			lane, err := tee.Open(device, fleet.Public(), w.signed, 6<<20)
			w.check(err)
			defer func() { w.check(lane.Close()) }()

			commands, rows := []wire.Command{{Kind: wire.CommandSession, Time: wire.Dawn, Document: s.session.Hello}}, make([]row, 20_000)
			for range 4 {
				for i := range rows {
					rows[i] = at(1, random.Int64N(max(keys.count, 1)))
				}
				commands = append(commands, wire.Command{Kind: wire.CommandIngest, Document: s.frame(rows...)})
			}
			_, err = lane.Call(commands...)
			for w.check(err); b.Loop(); lane.TakeLog() {
				_, err := lane.Call(commands[1:]...)
				w.check(err)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*4*len(rows)), "ns/row")
		})
	}
}
