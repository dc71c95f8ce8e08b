package view

import (
	"slices"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/kube"
)

// The reasons for what a user has stopped on purpose.
const (
	reasonRevoked   = "Revoked"
	reasonSuspended = "Suspended"
)

func (b belief) node(object *v1alpha1.SecureNode) Node {
	status := object.Status
	n := Node{
		Name: object.Name, Standing: standingOf(status.Progress, v1alpha1.ConditionReady, status.Trust, status.Validity),
		Backend: kube.Printable(status.Backend), Build: status.Build, Fingerprint: status.Fingerprint, AttestedAt: status.AttestedAt,
		Revoked: object.Spec.Revoked, Evidence: string(status.Evidence), Measurement: status.Measurement, AttestationKey: status.AttestationKey,
	}
	if n.Revoked { // the user's own word, which needs no operator and does not expire
		if n.Reason != reasonRevoked {
			n.Reason, n.Message = reasonRevoked, "The node is revoked, and the operator has yet to confirm it."
		}
		n.State = v1alpha1.NodeRefused
		n.Lua = luaOf(status.Lua, n)
		return n
	}
	n.State = current(status.State, &n.Standing, b)
	n.Wrong = n.State == v1alpha1.NodeRefused || n.State == v1alpha1.NodeStale
	n.Lua = luaOf(status.Lua, n)
	return n
}

// luaOf is Attested for no longer than its node is.
func luaOf(status *v1alpha1.LuaStatus, n Node) *v1alpha1.LuaStatus {
	if status == nil {
		return nil
	}
	lua := *status
	lua.Reason, lua.Message = kube.Printable(lua.Reason), kube.Printable(lua.Message)
	if lua.State == v1alpha1.NodeAttested && n.State != v1alpha1.NodeAttested {
		lua.State, lua.Reason, lua.Message = n.State, n.Reason, n.Message
	}
	return &lua
}

func (b belief) instance(object *v1alpha1.PipelineInstance) Instance {
	status := object.Status
	i := Instance{
		Namespace: object.Namespace, Pipeline: object.Spec.Pipeline, Node: object.Spec.Node, Object: object,
		Standing: standingOf(status.Progress, v1alpha1.ConditionVerified, status.Trust, status.Validity),
		Revision: object.Spec.Revision, RunningRevision: status.RunningRevision,
		Results: status.Results, Rows: status.Rows, Publishers: status.Publishers, Frontier: status.Frontier, Open: status.Open,
	}
	i.Unsealed, i.Worker = status.Unsealed, object.Spec.Worker
	for _, f := range status.Findings {
		i.Findings = append(i.Findings, printable(f))
	}
	i.Open.Findings = nil
	for _, f := range status.Open.Findings {
		f.Finding = printable(f.Finding)
		i.Open.Findings = append(i.Open.Findings, f)
	}
	for _, change := range status.History {
		change.Reason = kube.Printable(change.Reason)
		i.History = append(i.History, change)
	}
	i.Verdict = current(status.Verdict, &i.Standing, b)
	if !i.Expired() {
		i.Peer = printablePeer(status.Peer)
	}
	idle := !faulty(i.Verdict) && (i.Reason == reasonSuspended || i.Reason == "NoResults" || i.Reason == "Acknowledged")
	i.Wrong = i.Verdict != v1alpha1.VerdictVerified && !idle
	return i
}

func printable(f v1alpha1.Finding) v1alpha1.Finding {
	for _, text := range []*string{&f.Reason, &f.Message, &f.Step, &f.Sender, &f.Frames} {
		*text = kube.Printable(*text)
	}
	f.Upstream = printablePeer(f.Upstream)
	return f
}

func faulty(verdict v1alpha1.Verdict) bool {
	return verdict == v1alpha1.VerdictIncorrect || verdict == v1alpha1.VerdictPartial
}

// lastKnown lets bad news keep its place when it expires.
func lastKnown[State ~string](state State, s Standing) State {
	if s.Last != nil {
		return State(s.Last.State)
	}
	return state
}

// A revoked node has been dealt with, so it comes after those that need someone.
var bestNodeFirst = []v1alpha1.NodeState{
	v1alpha1.NodeAttested, reasonRevoked, v1alpha1.NodePending, v1alpha1.NodeWaiting, v1alpha1.NodeStale, v1alpha1.NodeRefused,
}

func (n Node) severity() int {
	if n.Revoked {
		return slices.Index(bestNodeFirst, reasonRevoked)
	}
	return slices.Index(bestNodeFirst, lastKnown(n.State, n.Standing))
}

func (i Instance) severity() int {
	if i.Open.Count > 0 {
		return i.rank(i.Verdict) + 1
	}
	return i.rank(i.Verdict)
}

// rank puts what is wrong before what is not, and then goes by verdict. It leaves odd numbers free.
func (s Standing) rank(verdict v1alpha1.Verdict) int {
	rank := lastKnown(verdict, s).Severity()
	if s.Wrong {
		rank += v1alpha1.VerdictIncorrect.Severity() + 1
	}
	return 2 * rank
}
