package operator

import (
	"cmp"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/internal/service"
	"tidelock.dev/tidelock/wire/bus"
)

var (
	statusWrites = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "tidelock_status_writes_total", Help: "Statuses that the operator has written, by the kind of resource.",
	}, []string{"kind"})

	nodesGauge     = prometheus.NewDesc("tidelock_nodes", "SecureNodes, by state and trust.", []string{"state", "trust"}, nil)
	instancesGauge = prometheus.NewDesc("tidelock_instances", "PipelineInstances, by pipeline and verdict.", []string{"pipeline", "verdict"}, nil)
	openGauge      = prometheus.NewDesc("tidelock_open_findings", "Findings that nobody has acknowledged, by pipeline and whether their verdict is Incorrect.", []string{"pipeline", "incorrect"}, nil)
	readyGauge     = prometheus.NewDesc("tidelock_pipeline_ready", "Whether a pipeline or a relay is Ready.", []string{"pipeline"}, nil)
	stalledGauge   = prometheus.NewDesc("tidelock_pipeline_stalled", "1 for a pipeline or a relay that is Stalled, with the reason.", []string{"pipeline", "reason"}, nil)
	currentGauge   = prometheus.NewDesc("tidelock_statuses_current", "Whether the FleetStatus vouches for the other statuses.", nil, nil)

	fleetGauges = func() *gauges {
		g := &gauges{}
		metrics.Registry.MustRegister(g)
		return g
	}()
)

// showConnection adds tidelock_nats_connected, and returns what takes it away again.
func showConnection(nats *bus.Bus) (hide func()) {
	gauge := service.ConnectedGauge(nats.Conn.IsConnected)
	if metrics.Registry.Register(gauge) != nil {
		return func() {} // another Run in this process has it
	}
	return func() { metrics.Registry.Unregister(gauge) }
}

// gauges show the latest census. They are replaced as a whole, so a scrape never sees half of one, nor a pipeline that is gone.
type gauges struct {
	latest atomic.Pointer[[]prometheus.Metric]
}

// Describe implements prometheus.Collector.
func (g *gauges) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{nodesGauge, instancesGauge, openGauge, readyGauge, stalledGauge, currentGauge} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (g *gauges) Collect(out chan<- prometheus.Metric) {
	if latest := g.latest.Load(); latest != nil {
		for _, metric := range *latest {
			out <- metric
		}
	}
}

func (g *gauges) clear() { g.latest.Store(nil) }

func (g *gauges) set(s *census, current bool) {
	var all []prometheus.Metric
	add := func(desc *prometheus.Desc, value int, labels ...string) {
		all = append(all, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...))
	}
	one := map[bool]int{true: 1}
	add(currentGauge, one[current])

	nodes := map[[2]string]int{}
	for i := range s.nodes.Items {
		status := &s.nodes.Items[i].Status
		nodes[[...]string{string(cmp.Or(status.State, v1alpha1.NodePending)), string(cmp.Or(status.Trust, "unknown"))}]++
	}
	for labels, count := range nodes {
		add(nodesGauge, count, labels[:]...)
	}

	instances, open := map[[2]string]int{}, map[[2]string]int{}
	for i := range s.instances.Items {
		instance := &s.instances.Items[i]
		instances[[...]string{instance.Spec.PipelineUID, string(cmp.Or(instance.Status.Verdict, v1alpha1.VerdictPending))}]++
		open[[...]string{instance.Spec.PipelineUID, "true"}] += int(instance.Status.Open.Incorrect)
		open[[...]string{instance.Spec.PipelineUID, "false"}] += int(instance.Status.Open.Count - instance.Status.Open.Incorrect)
	}
	for _, w := range s.workloads {
		name, uid, progress := workloadKey(w).String(), string(w.GetUID()), w.WorkloadStatus().Progress
		// A series that is there at 0 lets an alert see it rise.
		for _, verdict := range []v1alpha1.Verdict{
			v1alpha1.VerdictVerified, v1alpha1.VerdictPending, v1alpha1.VerdictStale, v1alpha1.VerdictPartial, v1alpha1.VerdictIncorrect,
		} {
			add(instancesGauge, instances[[...]string{uid, string(verdict)}], name, string(verdict))
		}
		for _, incorrect := range []string{"true", "false"} {
			add(openGauge, open[[...]string{uid, incorrect}], name, incorrect)
		}
		add(readyGauge, one[condition(progress, v1alpha1.ConditionReady).Status == metav1.ConditionTrue], name)
		if isStalled(progress) {
			add(stalledGauge, 1, name, condition(progress, v1alpha1.ConditionStalled).Reason)
		}
	}
	g.latest.Store(&all)
}
