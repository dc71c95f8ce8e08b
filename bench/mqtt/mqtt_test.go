package mqtt

import (
	"testing"
	"time"
)

const (
	devices        = 100
	windows        = 20
	windowMessages = 10_000
	messages       = windows * windowMessages
)

// BenchmarkSource publishes the same messages twice, as fast as the broker takes them: to a subscriber
// that only acknowledges them, and to a node. Each clock starts at the first message.
func BenchmarkSource(b *testing.B) {
	broker := newBroker(b)
	node := newNode(b, broker)
	var plain, verified, busy time.Duration
	// Rows that are dated ahead are never late by the clock, and only rows close their windows.
	for start := time.Now().Add(time.Hour).Truncate(time.Second); b.Loop(); start = start.Add(2 * windows * time.Second) {
		plain += broker.publish(readings("plain", start), broker.subscribe("plain/#"))
		before := node.agent.Busy()
		verified += broker.publish(readings("tele", start), func() { node.await(start) })
		busy += node.agent.Busy() - before
	}
	total := float64(b.N * messages)
	b.ReportMetric(total/verified.Seconds(), "messages/s")
	b.ReportMetric(total/plain.Seconds(), "plain-messages/s")
	b.ReportMetric(float64(busy.Microseconds())/total, "agent-µs/message")
	b.ReportMetric(0, "ns/op")
}

func check(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}
