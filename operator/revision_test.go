package operator

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A hand runs a workload's reconciler one pass at a time, against the real API server and NATS,
// but with a cache of the test's choosing.
type hand struct {
	*rig
	buckets *buckets
	cached  []runtime.Object // in every cache
	// slow is added to every write.
	slow time.Duration
	// refusal, if set, is the answer to every creation.
	refusal error
}

func (r *rig) byHand() *hand {
	buckets, err := openBuckets(r.Context(), r.bus, r.fleet.Public())
	r.must(err)
	var running sync.WaitGroup
	for _, mirror := range buckets.mirrors() {
		running.Go(func() { _ = mirror.Start(r.Context()) })
	}
	r.Cleanup(running.Wait)
	return &hand{rig: r, buckets: buckets}
}

// A snapshot holds the objects of each kind.
type snapshot [6][]runtime.Object

func (h *hand) snapshot() (s snapshot) {
	for i, list := range []client.ObjectList{
		&v1alpha1.StreamPipelineList{}, &v1alpha1.PipelineInstanceList{}, &v1alpha1.StreamClientList{}, &v1alpha1.SecureNodeList{}, &corev1.NodeList{},
		&v1alpha1.StreamRelayList{},
	} {
		err := cluster.Client.List(h.Context(), list)
		if err == nil {
			s[i], err = meta.ExtractList(list)
		}
		h.must(err)
	}
	return s
}

const never = 1 << 30

// reconcile makes one pass, which dies right after this many writes to the API server.
func (h *hand) reconcile(workload v1alpha1.Workload, s snapshot, crashAfter int) {
	scheme := cluster.Client.Scheme()
	builder := fake.NewClientBuilder().WithScheme(scheme).WithRuntimeObjects(append(slices.Concat(s[:]...), h.cached...)...).
		WithObjectTracker(clienttesting.NewObjectTracker(scheme, nil)) // the default one tracks managed fields, slowly
	for field, value := range instanceIndexes {
		builder.WithIndex(&v1alpha1.PipelineInstance{}, field, value)
	}
	cache := builder.WithIndex(&v1alpha1.StreamClient{}, byWorkload, workloadsOf).Build()
	ctx, crash := context.WithCancel(h.Context())
	defer crash()
	var writes atomic.Int64
	wrote := func(err error) error {
		time.Sleep(h.slow)
		if writes.Add(1) >= int64(crashAfter) {
			crash()
			return errors.New("crashed")
		}
		return err
	}
	c := interceptor.NewClient(cluster.Client, interceptor.Funcs{
		Get: func(ctx context.Context, _ client.WithWatch, key client.ObjectKey, o client.Object, _ ...client.GetOption) error {
			return cache.Get(ctx, key, o)
		},
		List: func(ctx context.Context, _ client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			return cache.List(ctx, list, options...)
		},
		Create: func(ctx context.Context, c client.WithWatch, o client.Object, _ ...client.CreateOption) error {
			if h.refusal != nil {
				return h.refusal
			}
			return wrote(c.Create(ctx, o))
		},
		Update: func(ctx context.Context, c client.WithWatch, o client.Object, _ ...client.UpdateOption) error {
			return wrote(c.Update(ctx, o))
		},
		Delete: func(ctx context.Context, c client.WithWatch, o client.Object, _ ...client.DeleteOption) error {
			return wrote(c.Delete(ctx, o))
		},
		SubResourceUpdate: func(ctx context.Context, c client.Client, _ string, o client.Object, _ ...client.SubResourceUpdateOption) error {
			return wrote(c.Status().Update(ctx, o))
		},
	})
	shared := &centre{client: c, live: cluster.Client, events: &events.FakeRecorder{}, fleet: h.fleet, scribe: newScribe(), buckets: h.buckets}
	pass := pipelineReconciler{shared}.Reconcile
	if _, isRelay := workload.(*v1alpha1.StreamRelay); isRelay {
		pass = relayReconciler{shared}.Reconcile
	}
	_, _ = pass(ctx, request(tenant, workload.GetName())) // what it published is the test
}

// A history checks each plan that a node could have seen against the one before.
type history map[string]*wire.Plan

func (h history) observe(plan *wire.Plan) error {
	last := h[plan.Node]
	h[plan.Node] = plan
	switch {
	case last == nil:
		return nil
	case plan.Revision < last.Revision || plan.Epoch < last.Epoch:
		return fmt.Errorf("revision %d and epoch %d follow %d and %d", plan.Revision, plan.Epoch, last.Revision, last.Epoch)
	case plan.Revision == last.Revision && digestOf(plan) != digestOf(last):
		return fmt.Errorf("revision %d stands for two plans", plan.Revision)
	case !slices.Equal(plan.Program.Encode(), last.Program.Encode()) && plan.Epoch <= last.Revision:
		return fmt.Errorf("epoch %d covers two computations", plan.Epoch)
	}
	return nil
}

func TestRevisionsSurviveCrashesStaleCachesAndLostPlans(t *testing.T) {
	const steps = 100
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
			nodes := []*corev1.Node{r.addApprovedNode("a"), r.addApprovedNode("b")}
			pipeline, gateway := r.addPipeline("climate"), sender("gateway", "climate", "a", "")
			r.create(gateway)
			if seed == 2 {
				r.patch(pipeline, `{"spec":{"rollout":{"minReady":"0s"}}}`)
				r.reportNode(nodeReport("a", wire.NodeAttested))
				r.reportNode(nodeReport("b", wire.NodeAttested))
			}
			h, seen := r.byHand(), history{}
			pass := func(step int, s snapshot, crashAfter int) {
				h.reconcile(pipeline, s, crashAfter)
				for _, node := range nodes {
					if plan := r.plan(on(pipeline, node.Name)); plan != nil {
						if err := seen.observe(plan); err != nil {
							t.Fatalf("step %d, node %s: %v", step, node.Name, err)
						}
					}
				}
			}

			var past []snapshot
			for step := range steps {
				switch node := nodes[random.IntN(len(nodes))]; random.IntN(8) {
				case 0:
					r.setFilter(pipeline, []string{"celsius > 0", "celsius > 1", "wrong"}[random.IntN(3)])
				case 1, 2:
					r.patch(gateway, `{"spec":{"send":[{"pipeline":"climate","node":%q}]}}`, node.Name)
				case 3:
					r.setSite(node, []string{"lab", "lab", "field"}[random.IntN(3)])
				case 4, 5:
					r.must(r.store(bus.Plans).Purge(t.Context(), bus.InstanceKey(on(pipeline, node.Name))))
				case 6:
					r.patch(pipeline, `{"spec":{"suspend":%t}}`, random.IntN(3) == 0)
				case 7:
					if plan := seen[node.Name]; plan != nil {
						r.reportInstance(instanceReport(plan, wire.Verified))
					}
				}
				past = append(past, h.snapshot())
				cache, crashAfter := past[step], never
				switch random.IntN(4) {
				case 0: // all of it is old
					cache = past[max(0, step-random.IntN(6))]
				case 1: // each kind has its own lag
					for kind := range cache {
						cache[kind] = past[max(0, step-random.IntN(6))][kind]
					}
				}
				if random.IntN(4) == 0 {
					crashAfter = 1 + random.IntN(3)
				}
				pass(step, cache, crashAfter)
			}

			r.patch(gateway, `{"spec":{"send":[{"pipeline":"climate","node":"b"}]}}`)
			r.setSite(nodes[0], "field")
			r.setSite(nodes[1], "lab")
			r.eventually("the plans once all is calm", "no plan, [gateway] []", func() any {
				pass(steps, h.snapshot(), never)
				return clientsOf(r.plan(on(pipeline, "a"))) + ", " + clientsOf(r.plan(on(pipeline, "b")))
			})
			if revision := seen["b"].Revision; revision < steps/10 {
				t.Errorf("only %d revisions were made, so little was tested", revision)
			}
		})
	}
}
