package verifier

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"tidelock.dev/tidelock/wire"
)

var (
	verdictsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "tidelock_verifier_verdicts_total", Help: "The verdicts that this process has published."}, []string{"pipeline", "verdict"})
	resultDelay = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "tidelock_verifier_result_delay_seconds", Help: "The time from a sender closing a window to its result reaching the centre.",
		Buckets: prometheus.ExponentialBuckets(0.005, 2, 16)})
	outputDelay = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "tidelock_verifier_output_delay_seconds", Help: "The time from a TEE taking the frame that closed a window to its sealing the result.",
		Buckets: prometheus.ExponentialBuckets(0.001, 2, 18)})
	appraisalsTotal = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "tidelock_verifier_appraisals_total", Help: "The evidence that nodes have sent, by its outcome."}, []string{"state"})
	logBytesTotal = promauto.NewCounter(prometheus.CounterOpts{
		Name: "tidelock_verifier_log_bytes_total", Help: "The bytes of instances' logs that have been replayed."})
	instancesGauge = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "tidelock_verifier_instances", Help: "The instances whose logs are followed."})
	nodesGauge = promauto.NewGauge(prometheus.GaugeOpts{
		Name: "tidelock_verifier_nodes", Help: "The nodes that are this replica's."})
	lagSeconds = promauto.NewHistogram(prometheus.HistogramOpts{
		Name: "tidelock_verifier_lag_seconds", Help: "The time from a bundle reaching the centre until its verdicts are stored.",
		Buckets: prometheus.ExponentialBuckets(0.001, 2, 18)})
)

// startCounting gives each series its zero, without which a rate would miss the first Incorrect verdict.
func startCounting(pipeline string) {
	for _, state := range []wire.State{wire.Verified, wire.Stale, wire.Partial, wire.Incorrect} {
		verdictsTotal.WithLabelValues(pipeline, string(state))
	}
}

func stopCounting(pipeline string) {
	verdictsTotal.DeletePartialMatch(prometheus.Labels{"pipeline": pipeline})
}

func count(verdict *wire.Verdict) {
	if !verdict.Counted() {
		return
	}
	verdictsTotal.WithLabelValues(verdict.Pipeline, string(verdict.State)).Inc()
	if verdict.Delay > 0 {
		resultDelay.Observe(verdict.Delay.Seconds())
	}
	if verdict.OutputDelay != nil {
		outputDelay.Observe(verdict.OutputDelay.Seconds())
	}
}
