package view

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tidelock.dev/tidelock/api/v1alpha1"
)

// Notice goes with every view.
const Notice = "Only `hardware` trust protects anything: a `simulated` or `development` node can read and forge what it processes."

// A View is the output of `status -o json`. Lists have the worst first, and one that could not be read is null.
// All of its text is fit for a terminal.
type View struct {
	Nodes     []Node     `json:"nodes"`
	Pipelines []Pipeline `json:"pipelines"`
	Relays    []Relay    `json:"relays,omitempty"`
	Instances []Instance `json:"instances"`
	Notice    string     `json:"notice"`

	// Namespace is that of the pipelines, relays and instances, or empty for all.
	Namespace string `json:"namespace,omitempty"`
	// OK is what `status --check` tests.
	OK      bool   `json:"ok"`
	Summary string `json:"summary"`
	// Open sums up the instances' open findings. They have no part in OK.
	Open v1alpha1.OpenCounts `json:"open,omitzero"`
	// Outage is set while no status can be believed.
	Outage *Outage `json:"outage,omitempty"`
	// Warnings say what the view lacks.
	Warnings []string `json:"warnings,omitempty"`
}

// Standing is the reason for a state or a verdict, and what it is worth.
type Standing struct {
	Trust v1alpha1.Trust `json:"trust,omitempty"`
	// Unsealed says that the node can read and forge the input, whatever its trust.
	Unsealed   bool         `json:"unsealed,omitempty"`
	Reason     string       `json:"reason"`
	Message    string       `json:"message"`
	ValidUntil *metav1.Time `json:"validUntil,omitempty"`
	// Last is the bad news that a status gave before it expired.
	Last *Last `json:"last,omitempty"`
	// Wrong marks what makes `status --check` fail.
	Wrong bool `json:"wrong,omitempty"`
}

// Worth is the trust, with what takes away from it.
func (s Standing) Worth() string {
	if s.Unsealed {
		return strings.TrimPrefix(string(s.Trust)+", unsealed", ", ")
	}
	return string(s.Trust)
}

// Last is an expired status that said Incorrect, Partial or Refused.
type Last struct {
	State   string `json:"state"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// A Node is a SecureNode.
type Node struct {
	Name  string             `json:"name"`
	State v1alpha1.NodeState `json:"state"`
	Standing
	Backend     string       `json:"backend,omitempty"`
	Build       string       `json:"build,omitempty"`
	Fingerprint string       `json:"fingerprint,omitempty"`
	AttestedAt  *metav1.Time `json:"attestedAt,omitempty"`
	Revoked     bool         `json:"revoked,omitempty"`

	// Evidence is signer or measured. The other two are those of the node's quote.
	Evidence       string `json:"evidence,omitempty"`
	Measurement    string `json:"measurement,omitempty"`
	AttestationKey string `json:"attestationKey,omitempty"`

	// Lua is the node's TA with Lua, if it has shown one. It has no bearing on State or Wrong.
	Lua *v1alpha1.LuaStatus `json:"lua,omitempty"`
}

// An Instance is a PipelineInstance.
type Instance struct {
	Namespace string           `json:"namespace"`
	Pipeline  string           `json:"pipeline"`
	Node      string           `json:"node"`
	Verdict   v1alpha1.Verdict `json:"verdict"`
	Standing
	Revision        int64                    `json:"revision"`
	RunningRevision int64                    `json:"runningRevision"`
	Results         v1alpha1.ResultCounts    `json:"results"`
	Rows            v1alpha1.RowCounts       `json:"rows"`
	Publishers      int32                    `json:"publishers,omitempty"`
	Frontier        *metav1.Time             `json:"frontier,omitempty"`
	Findings        []v1alpha1.Finding       `json:"findings,omitempty"`
	Open            v1alpha1.OpenFindings    `json:"open,omitzero"`
	History         []v1alpha1.VerdictChange `json:"history,omitempty"`
	Worker          v1alpha1.Worker          `json:"worker,omitzero"`
	// Peer is set if the reason lies with an instance that this one reads, or that reads it.
	Peer v1alpha1.Peer `json:"peer,omitzero"`

	Object *v1alpha1.PipelineInstance `json:"-"`
}

// View says what may be believed at a time.
func (o *Objects) View(now time.Time) *View {
	b := belief{now: now, outage: o.outage(now)}
	v := &View{Notice: Notice, Namespace: o.Namespace, Outage: b.outage, Warnings: o.warnings()}
	v.Nodes = rows(o.Nodes, b.node, func(a, b Node) int {
		return cmp.Or(b.severity()-a.severity(), cmp.Compare(a.Name, b.Name))
	})
	v.Pipelines = rows(o.Pipelines, b.pipeline, func(a, b Pipeline) int { return a.Compare(b.Workload) })
	v.Relays = rows(o.Relays, b.relay, func(a, b Relay) int { return a.Compare(b.Workload) })
	v.Instances = rows(o.Instances, b.instance, func(a, b Instance) int {
		return cmp.Or(b.severity()-a.severity(),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pipeline, b.Pipeline), cmp.Compare(a.Node, b.Node))
	})
	for _, i := range v.Instances {
		v.Open.Add(i.Open.OpenCounts)
	}
	v.OK = o.Err == nil && v.Outage == nil && v.Worst() == nil
	v.Summary = v.summary()
	return v
}

func rows[Object, Row any](objects []Object, row func(Object) Row, order func(a, b Row) int) []Row {
	if objects == nil {
		return nil
	}
	rows := make([]Row, len(objects))
	for i, object := range objects {
		rows[i] = row(object)
	}
	slices.SortFunc(rows, order)
	return rows
}
