package operator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"tidelock.dev/tidelock/operator/internal/mirror"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// buckets mirrors what the operator writes, so as to mend it, and what the verifier reports.
type buckets struct {
	plans           *mirror.Mirror[publishedPlan]
	pages           *mirror.Mirror[publishedPage]
	pipelines       *mirror.Mirror[publishedPipeline]
	admissions      *mirror.Mirror[wire.Admission]
	nodeReports     *mirror.Mirror[wire.NodeReport]
	instanceReports *mirror.Mirror[wire.InstanceReport]
	certificates    *mirror.Mirror[certifiedKey]
}

// A certifiedKey is what a certificate says that its renewal does not change.
type certifiedKey struct {
	wire.Instance
	key wire.Public
}

// A publishedPlan is what is worth keeping in memory of a plan, whose revision stands for its content.
type publishedPlan struct {
	wire.Instance
	// workload is a workloadKey.
	workload types.NamespacedName
	revision int64
	// outlets are the addresses that it seals for.
	outlets []wire.ID
	// reader is nil unless the plan reads a pipeline. It holds no more than an outlet is made from.
	reader *wire.Plan
}

type publishedPipeline struct {
	pipeline types.NamespacedName
	uid      types.UID
}

func openBuckets(ctx context.Context, nats *bus.Bus, fleet wire.Public) (*buckets, error) {
	if err := nats.Provision(ctx); err != nil {
		return nil, err
	}
	var b buckets
	var errs [7]error
	b.plans, errs[0] = mirror.Open(ctx, nats, bus.Plans, decodePlan(fleet))
	b.pipelines, errs[1] = mirror.Open(ctx, nats, bus.Pipelines, decodePipeline)
	b.admissions, errs[2] = mirror.Open(ctx, nats, bus.Admissions,
		decodeStatement(fleet, func(a wire.Admission) string { return bus.NodeKey(a.Node) }))
	b.nodeReports, errs[3] = mirror.Open(ctx, nats, bus.NodeReports, decodeNodeReport(fleet))
	b.instanceReports, errs[4] = mirror.Open(ctx, nats, bus.InstanceReports,
		decodeStatement(fleet, func(r wire.InstanceReport) string { return bus.InstanceKey(r.Instance) }))
	b.certificates, errs[5] = mirror.Open(ctx, nats, bus.Certificates, decodeCertificate(fleet))
	b.pages, errs[6] = mirror.Open(ctx, nats, bus.AccessLists, decodePage)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	b.certificates.Same = func(old, renewed certifiedKey) bool { return old == renewed }
	return &b, nil
}

func (b *buckets) mirrors() []manager.Runnable {
	return []manager.Runnable{b.plans, b.pages, b.pipelines, b.admissions, b.nodeReports, b.instanceReports, b.certificates}
}

// reachable reports whether the verifier says that the node is attested now.
func (b *buckets) reachable(node string, now time.Time) bool {
	report := b.nodeReports.Get(bus.NodeKey(node))
	return report != nil && report.State == wire.NodeAttested && !now.After(report.ValidUntil)
}

// A signature does not cover the key, so a good document could be copied to another node's.
func checkKey(key, want string) error {
	if key != want {
		return fmt.Errorf("it belongs under %s", want)
	}
	return nil
}

func decodeStatement[T wire.Statement](fleet wire.Public, keyOf func(T) string) func(string, []byte) (T, error) {
	return func(key string, document []byte) (T, error) {
		statement, err := wire.Open[T](fleet, document)
		if err != nil {
			return statement, err
		}
		return statement, checkKey(key, keyOf(statement))
	}
}

// decodeNodeReport drops the evidence, which is most of a report and only the verifier reads.
func decodeNodeReport(fleet wire.Public) func(string, []byte) (wire.NodeReport, error) {
	decode := decodeStatement(fleet, func(r wire.NodeReport) string { return bus.NodeKey(r.Node) })
	return func(key string, document []byte) (wire.NodeReport, error) {
		report, err := decode(key, document)
		report.Evidence = nil
		return report, err
	}
}

func decodePlan(fleet wire.Public) func(string, []byte) (publishedPlan, error) {
	return func(key string, document []byte) (publishedPlan, error) {
		plan, err := wire.OpenPlan(fleet, document)
		if err != nil {
			return publishedPlan{}, err
		}
		namespace, name, _ := strings.Cut(plan.Manifest.Pipeline(), "/")
		published := publishedPlan{Instance: plan.Instance, workload: types.NamespacedName{Namespace: namespace, Name: name}, revision: int64(plan.Revision)}
		for _, outlet := range plan.Outlets {
			published.outlets = append(published.outlets, outlet.Address)
		}
		if len(plan.Manifest.Upstreams) > 0 {
			plan.Program.Stages, plan.Senders, plan.Readers, plan.Outlets = nil, nil, nil, nil
			published.reader = plan
		}
		return published, checkKey(key, bus.InstanceKey(plan.Instance))
	}
}

func decodeCertificate(fleet wire.Public) func(string, []byte) (certifiedKey, error) {
	decode := decodeStatement(fleet, func(c wire.Certificate) string { return bus.InstanceKey(c.Instance) })
	return func(key string, document []byte) (certifiedKey, error) {
		certificate, err := decode(key, document)
		if err == nil && certificate.Revoked {
			err = errors.New("it is revoked")
		}
		return certifiedKey{certificate.Instance, certificate.Key}, err
	}
}

// decodePipeline undoes bus.PipelineKey.
func decodePipeline(key string, uid []byte) (publishedPipeline, error) {
	namespace, name, _ := strings.Cut(key, ".")
	name = strings.ReplaceAll(name, "_", ".")
	pipeline := types.NamespacedName{Namespace: namespace, Name: name}
	return publishedPipeline{pipeline, types.UID(uid)}, checkKey(key, bus.PipelineKey(namespace, name))
}
