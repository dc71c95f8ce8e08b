package operator

import (
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

func keyOf(name string) wire.Public { return wire.SecretFromSeed(sha256.Sum256([]byte(name))).Public() }

func fingerprintOf(node string) string { return keyOf(node).Fingerprint() }

func (r *rig) addNode(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"site": "lab"}}}
	r.create(node)
	return node
}

func (r *rig) addApprovedNode(name string) *corev1.Node {
	r.create(&v1alpha1.SecureNode{ObjectMeta: named(name), Spec: v1alpha1.SecureNodeSpec{ApprovedFingerprint: fingerprintOf(name)}})
	return r.addNode(name)
}

func (r *rig) addPolicy(spec v1alpha1.AttestationPolicySpec) *v1alpha1.AttestationPolicy {
	policy := &v1alpha1.AttestationPolicy{ObjectMeta: named(v1alpha1.PolicyName), Spec: spec}
	r.create(policy)
	return policy
}

func (r *rig) addPipeline(name string) *v1alpha1.StreamPipeline {
	pipeline := &v1alpha1.StreamPipeline{ObjectMeta: named(name), Spec: v1alpha1.StreamPipelineSpec{
		Placement: &v1alpha1.Placement{NodeSelector: map[string]string{"site": "lab"}},
		Sources:   []v1alpha1.Source{{Name: "readings", Fields: []v1alpha1.Field{{Name: "celsius", Type: "float64"}}}},
		Window:    &v1alpha1.Window{Size: "1m"},
	}}
	r.create(pipeline)
	return pipeline
}

func (r *rig) setFilter(pipeline *v1alpha1.StreamPipeline, filter string) {
	r.patch(pipeline, `{"spec":{"steps":[{"filter":%q}]}}`, filter)
}

func (r *rig) setSite(node *corev1.Node, site string) {
	r.patch(node, `{"metadata":{"labels":{"site":%q}}}`, site)
}

func sender(name, pipeline, node, source string) *v1alpha1.StreamClient {
	return &v1alpha1.StreamClient{ObjectMeta: named(name), Spec: v1alpha1.StreamClientSpec{
		PublicKey: keyOf(name).String(), Send: []v1alpha1.SendGrant{{Pipeline: pipeline, Node: node, Source: source}},
	}}
}

func reader(name, pipeline string) *v1alpha1.StreamClient {
	return &v1alpha1.StreamClient{ObjectMeta: named(name), Spec: v1alpha1.StreamClientSpec{
		PublicKey: keyOf(name).String(), Read: []v1alpha1.ReadGrant{{Pipeline: pipeline}},
	}}
}

func on(w v1alpha1.Workload, node string) wire.Instance {
	return wire.Instance{UID: string(w.GetUID()), Node: node}
}

// plan returns nil for a node that has none.
func (r *rig) plan(id wire.Instance) *wire.Plan {
	document, _ := r.entry(bus.Plans, bus.InstanceKey(id))
	plan, _ := wire.OpenPlan(r.fleet.Public(), document)
	return plan
}

// clientsOf lists a plan's senders and readers.
func clientsOf(plan *wire.Plan) string {
	if plan == nil {
		return "no plan"
	}
	var senders, readers []string
	for _, s := range plan.Senders {
		senders = append(senders, s.Name)
	}
	for _, r := range plan.Readers {
		readers = append(readers, r.Name)
	}
	return fmt.Sprint(senders, readers)
}

func (r *rig) awaitPlan(id wire.Instance, clients string) (plan *wire.Plan) {
	r.Helper()
	r.eventually("the plan of "+id.Node, clients, func() any {
		plan = r.plan(id)
		return clientsOf(plan)
	})
	return plan
}

func (r *rig) awaitPlanAfter(earlier *wire.Plan) (plan *wire.Plan) {
	r.Helper()
	r.eventually("a later plan for "+earlier.Node, "true", func() any {
		plan = r.plan(earlier.Instance)
		return plan != nil && plan.Revision > earlier.Revision
	})
	return plan
}

func (r *rig) instance(w v1alpha1.Workload, node string) *v1alpha1.PipelineInstance {
	return get[v1alpha1.PipelineInstance](r, instanceMeta(request(tenant, w.WorkloadName()).NamespacedName, on(w, node)).Name)
}

// kstatus names the one of Ready, Reconciling and Stalled that holds for this generation, and its reason.
func kstatus(generation int64, p v1alpha1.Progress) (text string) {
	for _, c := range p.Conditions {
		if c.Type != v1alpha1.ConditionVerified && c.Status == metav1.ConditionTrue && p.ObservedGeneration == generation {
			text += c.Type + " " + c.Reason
		}
	}
	return text
}

func (r *rig) awaitPipeline(name, want string) (p *v1alpha1.StreamPipeline) {
	r.Helper()
	r.eventually("pipeline "+name, want, func() any {
		p = get[v1alpha1.StreamPipeline](r, name)
		return kstatus(p.Generation, p.Status.Progress) + ", " + string(p.Status.Verdict)
	})
	return p
}

func (r *rig) awaitNode(name, want string) (n *v1alpha1.SecureNode) {
	r.Helper()
	r.eventually("SecureNode "+name, want, func() any {
		n = get[v1alpha1.SecureNode](r, name)
		return kstatus(n.Generation, n.Status.Progress) + ", " + string(n.Status.State)
	})
	return n
}

func (r *rig) awaitClient(name, want string) {
	r.Helper()
	r.eventually("StreamClient "+name, want, func() any {
		c := get[v1alpha1.StreamClient](r, name)
		return kstatus(c.Generation, c.Status.Progress)
	})
}

func (r *rig) awaitVerdict(pipeline *v1alpha1.StreamPipeline, node, want string) (i *v1alpha1.PipelineInstance) {
	r.Helper()
	r.eventually("the verdict on "+node, want, func() any {
		i = r.instance(pipeline, node)
		return string(i.Status.Verdict) + " " + condition(i.Status.Progress, v1alpha1.ConditionVerified).Reason
	})
	return i
}

func nodeReport(node string, state wire.NodeState) wire.NodeReport {
	return wire.NodeReport{
		Node: node, State: state, Fingerprint: fingerprintOf(node), Backend: wire.Simulated, Build: wire.Digest{1},
		Trust: wire.TrustSimulated, AttestedAt: time.Now(), ValidUntil: time.Now().Add(time.Hour),
	}
}

func instanceReport(plan *wire.Plan, state wire.State) wire.InstanceReport {
	return wire.InstanceReport{
		Instance: plan.Instance, Revision: plan.Revision, State: state, Trust: wire.TrustSimulated, ValidUntil: time.Now().Add(time.Hour),
	}
}

func (r *rig) reportNode(report wire.NodeReport) {
	r.put(bus.NodeReports, bus.NodeKey(report.Node), wire.Sign(r.fleet, report))
}

func (r *rig) reportInstance(report wire.InstanceReport) {
	r.put(bus.InstanceReports, bus.InstanceKey(report.Instance), wire.Sign(r.fleet, report))
}
