package relay

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
)

// Each device has a subscriber of its own, and all are connected at once.
func TestMoreClientsThanTheCacheHolds(t *testing.T) {
	devices, memory, messages := 100, "800Ki", 1000
	if *full {
		devices, memory, messages = 5000, "2Mi", 50_000
	}
	name := func(role string, i int) string { return fmt.Sprint(role, "-", i) }
	topic := func(i int) string { return fmt.Sprintf("homes/%d/meter", i) }
	r := start(t, relaytest.Options{}, func(r *relaytest.Rig) {
		r.Spec.SecureMemory = v1alpha1.Size(memory)
		for i := range devices {
			r.MayPublish(name("meter", i), topic(i))
			r.MaySubscribe(name("app", i), topic(i))
		}
	})
	began := time.Now()
	meters, apps, sent := make([]relaytest.Publisher, devices), make([]*relaytest.Subscriber, devices), make([]int, devices)
	for i := range devices {
		apps[i], meters[i] = r.subscriber(name("app", i)), r.publisher(name("meter", i))
	}
	t.Logf("%d clients connected in %v, to a relay with %s of secure memory", 2*devices, time.Since(began).Round(time.Millisecond), memory)

	random, total := rand.New(rand.NewPCG(1, 1)), 0
	zipf := rand.NewZipf(random, 1.1, 1, uint64(devices-1))
	for _, phase := range []struct {
		what     string
		messages int
		device   func(message int) int
	}{
		{"each one's first", devices, func(i int) int { return i }},
		{"all in turn", messages, func(i int) int { return i % devices }},
		{"at random", messages, func(int) int { return random.IntN(devices) }},
		{"by Zipf's law", messages, func(int) int { return int(zipf.Uint64()) }},
	} {
		hits, misses, began := r.Metric("key_uses_total", "hit"), r.Metric("key_uses_total", "miss"), time.Now()
		for i := range phase.messages {
			device := phase.device(i)
			meters[device].Send(topic(device), fmt.Sprint(sent[device]))
			sent[device]++
		}
		for i, app := range apps {
			app.Expect(numbers(0, sent[i])...)
		}
		took := time.Since(began)
		total += phase.messages
		r.Counts("messages_total", "relayed", float64(total))
		hits, misses = r.Metric("key_uses_total", "hit")-hits, r.Metric("key_uses_total", "miss")-misses
		t.Logf("%-16s %6.0f messages a second, with a hit rate of %.1f%%", phase.what, float64(phase.messages)/took.Seconds(), 100*hits/(hits+misses))
		if misses == 0 {
			t.Error("the cache held every key, so this shows nothing")
		}
	}
	if tickets := r.Metric("tickets_total", ""); tickets != float64(2*devices) {
		t.Errorf("%d clients took %v tickets", 2*devices, tickets)
	}
	for _, app := range apps {
		app.ReportsOnly()
	}
	t.Logf("the agent has had up to %.0f MB", r.Agent.Megabytes("VmHWM"))
	r.verified(total)
}
