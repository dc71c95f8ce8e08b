package wire

import (
	"fmt"
	"strings"
	"time"
)

// NodeState is the outcome of appraising a node's latest evidence.
type NodeState string

// The states of a node.
const (
	NodeAttested NodeState = "Attested"
	NodeWaiting  NodeState = "Waiting" // for approval
	NodeRefused  NodeState = "Refused"
	NodeStale    NodeState = "Stale" // its evidence is overdue
)

// A NodeReport is the verifier's current view of a node. It says nothing after ValidUntil.
type NodeReport struct {
	Node        string    `json:"node"`
	State       NodeState `json:"state"`
	Reason      string    `json:"reason,omitempty"`
	Message     string    `json:"message,omitempty"`
	Fingerprint string    `json:"fingerprint"`
	Backend     Backend   `json:"backend"`
	Build       Digest    `json:"build"`
	Trust       Trust     `json:"trust"`
	AttestedAt  time.Time `json:"attestedAt"`
	ValidUntil  time.Time `json:"validUntil"`
	// AttestationKey and Measurement are what the quote showed, if there was one. Measured says that both are accepted.
	AttestationKey string `json:"attestationKey,omitempty"`
	Measurement    Digest `json:"measurement,omitzero"`
	Measured       bool   `json:"measured,omitempty"`
	// Evidence lets a restarted verifier go on from here.
	Evidence []byte `json:"evidence"`
	// Lua says the same of the large TA, if the node has shown it. The rest is about the small one.
	Lua *NodeReport `json:"lua,omitempty"`
}

// An InstanceReport is the verifier's current view of an instance. It says nothing after ValidUntil.
type InstanceReport struct {
	Instance
	// Revision is the newest that a lane of the instance has proved to run, or 0.
	Revision uint64    `json:"revision"`
	State    State     `json:"state"`
	Reason   string    `json:"reason,omitempty"`
	Message  string    `json:"message,omitempty"`
	Trust    Trust     `json:"trust,omitempty"`
	Results  Counts    `json:"results"`
	Rows     RowCounts `json:"rows"`
	Frontier time.Time `json:"frontier,omitzero"`
	// Unsealed is the manifest's word on the plan that the instance runs.
	Unsealed bool `json:"unsealed,omitempty"`
	// Findings are the latest MaxReportFindings, oldest first.
	Findings []Finding `json:"findings,omitempty"`
	// Open are the findings that wait for a person. Good windows and new computations leave them as they are.
	Open OpenFindings `json:"open,omitzero"`
	// Failure is set while the node says that it cannot run the instance. Unless it is Incorrect or Partial,
	// the instance is then Stale for the reason that Failure.Why gives.
	Failure *Failure `json:"failure,omitempty"`
	// Gave and Took say how far its links to downstream and from upstream instances have got.
	Gave []Flow `json:"gave,omitempty"`
	Took []Flow `json:"took,omitempty"`
	// Publishers counts a relay's runs that have neither ended nor gone quiet. Its Rows.Read counts messages.
	Publishers int `json:"publishers,omitempty"`
	// Peer is set if the Reason lies with an instance that this one reads, or that reads it.
	Peer       *Peer     `json:"peer,omitempty"`
	ValidUntil time.Time `json:"validUntil"`
}

// A Failure is a node's own word on why it cannot run an instance. Nothing proves it, so it can
// only make that one instance look worse.
type Failure struct {
	UID      string `json:"uid"`
	Revision uint64 `json:"revision"`
	// Reason is SecureMemoryFull, DiskFull, BrokerUnreachable or LuaMissing, or empty for InstanceFailed.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message"`
}

// The reasons that a Failure gives an instance for being Stale.
const (
	InstanceFailed   = "InstanceFailed"
	SecureMemoryFull = "SecureMemoryFull"
	DiskFull         = "DiskFull"
	// BrokerUnreachable covers whatever keeps a node from subscribing, such as a refused login.
	BrokerUnreachable = "BrokerUnreachable"
)

// The reasons for which a node cannot run a plan with Lua, though it runs others. A Failure may give LuaMissing.
const (
	LuaForbidden   = "LuaForbidden"
	LuaMissing     = "LuaMissing"
	LuaNotApproved = "LuaNotApproved"
	LuaRefused     = "LuaRefused"
)

// BlocksLua reports whether a reason is one of those.
func BlocksLua(reason string) bool {
	return reason == LuaForbidden || reason == LuaMissing || reason == LuaNotApproved || reason == LuaRefused
}

// Refuses reports whether the node says that it has not started the instance at all.
func (f Failure) Refuses() bool { return f.Reason == SecureMemoryFull || f.Reason == LuaMissing }

// Why returns the reason. One that this release does not know is InstanceFailed, so a node cannot choose another's.
func (f Failure) Why() string {
	if f.Reason == SecureMemoryFull || f.Reason == DiskFull || f.Reason == BrokerUnreachable || f.Reason == LuaMissing {
		return f.Reason
	}
	return InstanceFailed
}

// MaxFailureBytes bounds a Failure's message, and FailureLifetime is how long one stands unless the node repeats it.
const (
	MaxFailureBytes = 512
	FailureLifetime = 75 * time.Second
)

// Encode returns the notice's bytes, with its message cut to the limit.
func (f Failure) Encode() []byte {
	f.Message = strings.ToValidUTF8(f.Message[:min(len(f.Message), MaxFailureBytes)], "")
	return encodeJSON(KindFailure, f)
}

// DecodeFailure reads a notice of failure.
func DecodeFailure(document []byte) (f Failure, err error) {
	if err = decodeJSON(KindFailure, document, &f); err == nil && len(f.Message) > MaxFailureBytes {
		err = fmt.Errorf("%w: a failure's message may have %d bytes", ErrMalformed, MaxFailureBytes)
	}
	if f.Reason != f.Why() {
		f.Reason = ""
	}
	return f, err
}

// MaxReportFindings bounds InstanceReport.Findings.
const MaxReportFindings = 8

func (NodeReport) kind() Kind     { return KindNodeReport }
func (InstanceReport) kind() Kind { return KindInstanceReport }
