package agent

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"tidelock.dev/tidelock/client/input"
	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/client/subscriber"
	"tidelock.dev/tidelock/internal/service"
)

var (
	subscribedGauge = promauto.NewGaugeVec(prometheus.GaugeOpts{
		Name: "tidelock_agent_mqtt_subscribed", Help: "1 while an mqtt source is subscribed at its broker."}, []string{"pipeline", "source"})
	messagesTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "tidelock_agent_mqtt_messages_total", Help: "An mqtt source's messages, by what became of them."}, []string{"pipeline", "source", "outcome"})
	rejectedTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "tidelock_agent_mqtt_rejected_rows_total", Help: "An mqtt source's rejected rows, by their reason."}, []string{"pipeline", "source", "reason"})
)

// A brokerWatch shows how one subscription fares: in the log, in metrics, and in the instance's status.
type brokerWatch struct {
	log        *slog.Logger
	labels     prometheus.Labels
	counts     map[subscriber.Outcome]prometheus.Counter
	complain   func(error)
	rejections func(error)
	outage
	// waiting is for the sender, which calls it from a goroutine of its own.
	waiting func(error)
}

func (in *instance) newBrokerWatch(ctx context.Context, source, url string) *brokerWatch {
	pipeline := in.Manifest.Pipeline()
	log := in.Log.With("pipeline", pipeline, "source", source, "broker", url)
	w := &brokerWatch{
		log: log, labels: prometheus.Labels{"pipeline": pipeline, "source": source}, counts: map[subscriber.Outcome]prometheus.Counter{},
		complain: service.Complainer(log, "cannot subscribe; trying again"), rejections: service.Complainer(log, "rejecting a row"),
		outage: in.newOutage(ctx, url),
	}
	began, held := time.Now(), service.Complainer(log, "the instance takes no rows; messages wait at the broker")
	w.waiting = func(err error) {
		if time.Since(began) >= troubleWorthTelling { // the engine starts at the same time
			held(err)
		}
	}
	for _, outcome := range []subscriber.Outcome{subscriber.Read, subscriber.Retained, subscriber.Repeated, subscriber.Foreign} {
		w.counts[outcome] = messagesTotal.WithLabelValues(pipeline, source, string(outcome))
	}
	subscribedGauge.With(w.labels).Set(0)
	return w
}

func (w *brokerWatch) Subscribed(version mqtt.Version) {
	w.log.Info("subscribed", "mqtt", version.String())
	subscribedGauge.With(w.labels).Set(1)
	w.note(nil)
}

func (w *brokerWatch) Trouble(err error) {
	w.complain(err)
	subscribedGauge.With(w.labels).Set(0)
	w.note(err)
}

func (w *brokerWatch) Warn(line string) { w.log.Warn(line) }

func (w *brokerWatch) Count(outcome subscriber.Outcome) { w.counts[outcome].Inc() }

// Rejected only shows a sample. Verdicts have the count.
func (w *brokerWatch) Rejected(topic string, reason input.Reason, rejection *input.Rejection) error {
	rejectedTotal.WithLabelValues(w.labels["pipeline"], w.labels["source"], string(reason)).Inc()
	w.rejections(fmt.Errorf("%.256q: %s", topic, rejection.Cause))
	return nil
}

func (w *brokerWatch) close() {
	w.withdraw()
	subscribedGauge.Delete(w.labels)
	messagesTotal.DeletePartialMatch(w.labels)
	rejectedTotal.DeletePartialMatch(w.labels)
}
