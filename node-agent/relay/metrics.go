package relay

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	driver "tidelock.dev/tidelock/engine/relay"
)

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"pipeline"}, labels...))
}

var (
	connectedGauge = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "tidelock_agent_relay_connected", Help: "1 while a relay is connected to its broker, and subscribed."}, []string{"pipeline"})
	messagesTotal   = counter("tidelock_agent_relay_messages_total", "A relay's messages, by what became of them.", "outcome")
	deliveriesTotal = counter("tidelock_agent_relay_deliveries_total", "The copies of messages and marks that a relay has sealed for subscribers.")
	droppedTotal    = counter("tidelock_agent_relay_dropped_deliveries_total", "The deliveries that the broker would not take.")
	keyUsesTotal    = counter("tidelock_agent_relay_key_uses_total", "How often the TA used a client's key, by whether its cache had that.", "cache")
	ticketsTotal    = counter("tidelock_agent_relay_tickets_total", "The keys that the TA has drawn for subscribers, or taken from publishers.")
)

// A meter shows one relay's counts.
type meter struct {
	pipeline  string
	connected prometheus.Gauge
	dropped   prometheus.Counter
	shown     driver.Counts
}

func newMeter(pipeline string) *meter {
	return &meter{pipeline: pipeline, connected: connectedGauge.WithLabelValues(pipeline), dropped: droppedTotal.WithLabelValues(pipeline)}
}

func (m *meter) show(now *driver.Counts) {
	add := func(to *prometheus.CounterVec, count uint64, label ...string) {
		to.WithLabelValues(append([]string{m.pipeline}, label...)...).Add(float64(count))
	}
	add(messagesTotal, now.Relayed-m.shown.Relayed, "relayed")
	add(messagesTotal, now.Marks-m.shown.Marks, "mark")
	add(messagesTotal, now.Repeated-m.shown.Repeated, "repeated")
	for reason, count := range now.Refused {
		add(messagesTotal, count-m.shown.Refused[reason], reason)
	}
	add(deliveriesTotal, now.Deliveries-m.shown.Deliveries)
	add(keyUsesTotal, now.Hits-m.shown.Hits, "hit")
	add(keyUsesTotal, now.Misses-m.shown.Misses, "miss")
	add(ticketsTotal, now.Issued-m.shown.Issued)
	m.shown = *now
	m.shown.Refused = maps.Clone(now.Refused)
}

func (m *meter) close() { connectedGauge.DeleteLabelValues(m.pipeline) }

// Forget drops the counts of a relay that is gone.
func Forget(pipeline string) {
	for _, counts := range []*prometheus.CounterVec{messagesTotal, deliveriesTotal, droppedTotal, keyUsesTotal, ticketsTotal} {
		counts.DeletePartialMatch(prometheus.Labels{"pipeline": pipeline})
	}
}
