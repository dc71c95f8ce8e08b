package gate

import (
	"slices"

	"golang.org/x/time/rate"

	"tidelock.dev/tidelock/internal/service"
	"tidelock.dev/tidelock/wire/bus"
)

// Each replica holds each caller to these limits.
const (
	requestsPerSecond, requestsBurst     = 5000, 10000
	maxNodeConsumers, maxReaderConsumers = 12, 512
	// Past maxCallers, the usage of the one that was heard least recently is forgotten.
	maxCallers = 65536
)

// usage is what one caller has taken of the centre. Only the goroutine that serves requests touches it.
type usage struct {
	rate *rate.Limiter
	// complain is the caller's own, so that a noisy one hides no other from the log.
	complain func(error)
	// consumers are "STREAM.NAME", oldest first. Some may have expired.
	consumers    []string
	maxConsumers int
}

func (g *gate) usageOf(caller bus.Caller) *usage {
	if used, ok := g.usage.Get(caller); ok {
		return used.(*usage)
	}
	used := &usage{rate: rate.NewLimiter(requestsPerSecond, requestsBurst), complain: service.Complainer(g.Log, "refusing"), maxConsumers: maxReaderConsumers}
	if caller.Kind == bus.NodeKind {
		used.maxConsumers = maxNodeConsumers
	}
	g.usage.Add(caller, used)
	return used
}

// makeRoom deletes a caller's oldest consumer, which an honest caller has long left, or will make again.
func (g *gate) makeRoom(used *usage, consumer string) {
	used.forget(consumer)
	if len(used.consumers) == used.maxConsumers {
		_ = g.Bus.Conn.PublishRequest(consumerAPI+"DELETE."+used.consumers[0], g.Bus.Conn.NewInbox(), nil) // else it expires
		used.forget(used.consumers[0])
	}
	used.consumers = append(used.consumers, consumer)
}

func (u *usage) forget(consumer string) {
	u.consumers = slices.DeleteFunc(u.consumers, func(other string) bool { return other == consumer })
}
