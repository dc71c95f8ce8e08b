package relay

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"tidelock.dev/tidelock/e2e/relay/relaytest"
)

var setting = flag.String("setting", "", "a further `line` for mosquitto.conf")

// delay is from one message's publication until the last subscriber has it. The pause after it lets acknowledgements drain.
func (w *way) delay(payload []byte, qos byte) time.Duration {
	began := time.Now()
	w.publish(payload, qos)
	took := w.await().Sub(began)
	time.Sleep(max(took, 2*time.Millisecond))
	return took
}

// rate is deliveries a second, with enough messages under way to keep the broker busy, and too few for it to drop any.
func (w *way) rate(payload []byte, qos byte) float64 {
	ahead, sent, began := max(4, 512/w.subscribers), int64(0), time.Now()
	for ; time.Since(began) < 2*time.Second; sent++ {
		if sent >= ahead {
			w.await()
		}
		w.publish(payload, qos)
	}
	for range min(sent, ahead) {
		w.await()
	}
	return float64(sent*w.subscribers) / time.Since(began).Seconds()
}

func milliseconds(delays []time.Duration, percentile int) float64 {
	slices.Sort(delays)
	return delays[len(delays)*percentile/100].Seconds() * 1000
}

func BenchmarkRelay(b *testing.B) {
	for _, subscribers := range []int{1, 16, 128, 1024} {
		b.Run(fmt.Sprint("subscribers=", subscribers), func(b *testing.B) {
			r := relaytest.Start(b, relaytest.Options{Settings: *setting + "\n"})
			plain, relayed := plainWay(b, r, subscribers), relayedWay(b, r, subscribers)
			b.Logf("the first message, for which the TA makes every key, took %v", relayed.delay(nil, 1).Round(time.Microsecond))
			for _, size := range []int{64, 4096} {
				for qos := range byte(2) {
					b.Run(fmt.Sprintf("bytes=%d/qos=%d", size, qos), func(b *testing.B) {
						compare(b, plain, relayed, make([]byte, size), qos, max(100, 1000/subscribers))
					})
				}
			}
		})
	}
}

// compare takes turns, so that whatever else the machine does falls on both.
func compare(b *testing.B, plain, relayed *way, payload []byte, qos byte, rounds int) {
	var before, after []time.Duration
	for range rounds {
		before, after = append(before, plain.delay(payload, qos)), append(after, relayed.delay(payload, qos))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(before, 50), "plain-p50-ms")
	b.ReportMetric(milliseconds(before, 99), "plain-p99-ms")
	b.ReportMetric(milliseconds(after, 50), "relay-p50-ms")
	b.ReportMetric(milliseconds(after, 99), "relay-p99-ms")
	b.ReportMetric(milliseconds(after, 50)/milliseconds(before, 50), "times-plain")
	b.ReportMetric(plain.rate(payload, qos), "plain-deliveries/s")
	b.ReportMetric(relayed.rate(payload, qos), "relay-deliveries/s")
}
