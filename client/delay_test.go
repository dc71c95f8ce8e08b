package client

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// rowsIn tells a frame's rows by its size. Each has a time and a value of four bytes.
func rowsIn(frame []byte) int {
	const emptyBytes = 93
	return (len(frame) - emptyBytes) / 8
}

// BenchmarkDelay sends evenly for three seconds, and times each row from Send until its frame is at the node.
// A window closes about every 230 ms.
func BenchmarkDelay(b *testing.B) {
	for _, rate := range []int{10, 100, 1000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(rate, "-rows-a-second"), func(b *testing.B) {
			n := newNode(b, nil)
			config := n.config("")
			config.BatchRows = 0
			s, err := Dial(n.context(), config)
			check(b, err)
			defer s.Abort()
			sent, began := make([]time.Duration, 3*rate), time.Now()
			at := func(row int) time.Duration { return time.Duration(row) * time.Second / time.Duration(rate) }
			window := func(row int) int64 { return int64(at(row) / (230 * time.Millisecond)) }
			for row := range sent {
				time.Sleep(at(row) - time.Since(began))
				sent[row] = time.Since(began)
				if err := send(s, 10*window(row)); err != nil {
					b.Fatal(err)
				}
			}
			var all, closing []time.Duration
			frames := 0
			n.await("all rows have come", func() bool {
				for ; frames < len(n.frames); frames++ {
					for range rowsIn(n.frames[frames]) {
						row := len(all)
						if all = append(all, n.arrivals[frames].Sub(began)-sent[row]); row > 0 && window(row) > window(row-1) {
							closing = append(closing, all[row])
						}
					}
				}
				return len(all) == len(sent)
			})
			for unit, delays := range map[string][]time.Duration{"ms/row": all, "ms/closing-row": closing} {
				slices.Sort(delays)
				b.ReportMetric(delays[len(delays)/2].Seconds()*1e3, unit)
			}
			b.ReportMetric(float64(len(sent))/float64(frames), "rows/frame")
			b.ReportMetric(0, "ns/op")
		})
	}
}
