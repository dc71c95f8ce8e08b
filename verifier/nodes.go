package verifier

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A node is known to the verifier once the operator names it, so no stranger can make it hold one.
type node struct {
	name string
	// ctx ends the clerk and the followers when the node goes to another verifier. Until it has started, the service has the node to itself.
	ctx     context.Context
	cancel  context.CancelFunc
	started bool
	running sync.WaitGroup
	budget  *budget

	// admissions holds the newest one that the node's clerk has yet to take, which is nil if it was withdrawn.
	admissions chan *wire.Admission
	requests   chan *nats.Msg
	// published is the last report that was stored. The followers of the node's instances read it and timing.
	published atomic.Pointer[wire.NodeReport]
	timing    atomic.Pointer[wire.Timing]
	// noLua is why the node cannot run a plan with Lua, as of that report.
	noLua atomic.Pointer[objection]

	// lock guards the rest. The clerk holds it for each piece of work.
	lock sync.Mutex
	// The attestation is the small TA's. lua has only the large one's evidence: see large.
	attestation
	lua       attestation
	admitted  bool
	challenge challenge
	// certificates are the current ones, by bus.InstanceKey.
	certificates map[string]wire.Certificate
	// issued is the latest date that this verifier has seen on any of them.
	issued time.Time
}

func (s *service) openAdmission(entry jetstream.KeyValueEntry) (*wire.Admission, error) {
	admission, err := wire.Open[wire.Admission](s.fleet.Public(), entry.Value())
	if err != nil {
		return nil, err
	}
	if bus.NodeKey(admission.Node) != entry.Key() {
		return nil, fmt.Errorf("the admission of node %q is under another node's key", admission.Node)
	}
	return &admission, nil
}

// lookUp is for a node that attests as soon as it sees a change, which may be before this service's own watch does.
func (s *service) lookUp(ctx context.Context, key string) (*wire.Admission, error) {
	entry, err := s.buckets[bus.Admissions].Get(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("looking up the admission of node %q: %w", key, err)
	}
	return s.openAdmission(entry)
}

func (s *service) admit(ctx context.Context, n *node, admission *wire.Admission) error {
	if admission != nil {
		n.admission, n.admitted = *admission, true
		n.timing.Store(&admission.Timing)
		return nil
	}
	if !n.admitted {
		return nil
	}
	n.attestation, n.lua, n.admitted = attestation{}, attestation{}, false
	n.published.Store(nil)
	n.noLua.Store(nil)
	return s.buckets[bus.NodeReports].Delete(ctx, bus.NodeKey(n.name)) // the next review revokes its certificates
}

func (s *service) recoverNode(key string, value []byte) (kept bool) {
	n := s.nodes[key]
	report, err := wire.Open[wire.NodeReport](s.fleet.Public(), value)
	if err != nil || n == nil || !n.admitted || report.Node != n.admission.Node {
		return false
	}
	if report.Lua != nil {
		n.lua.recover(report.Lua)
	}
	return n.recover(&report)
}

func (a *attestation) recover(report *wire.NodeReport) bool {
	evidence, err := wire.OpenEvidence(report.Evidence)
	if err == nil {
		a.take(evidence, report.Evidence, report.AttestedAt)
	}
	return err == nil
}

// answer serves a request for a challenge, or one that brings evidence.
func (s *service) answer(ctx context.Context, n *node, request *nats.Msg) error {
	admission, err := s.lookUp(ctx, bus.NodeKey(n.name))
	if err == nil {
		err = s.admit(ctx, n, admission)
	}
	if err != nil {
		return err
	}
	if strings.HasPrefix(request.Subject, bus.ChallengePrefix) {
		n.challenge.issued = time.Now()
		rand.Read(n.challenge.nonce[:])
		return request.Respond(wire.Challenge{Nonce: n.challenge.nonce, Lua: wire.OffersLua(request.Data)}.Encode())
	}

	appraisal := wire.Appraisal{State: wire.NodeAttested, Timing: n.admission.Timing}
	objected, err := s.takeEvidence(ctx, n, request.Data)
	if err != nil {
		return fmt.Errorf("appraising node %s: %w", n.admission.Node, err)
	}
	if objected != nil {
		appraisal.State, appraisal.Reason, appraisal.Message = objected.state, objected.reason, objected.message
	}
	if report := n.published.Load(); report != nil && report.Lua != nil {
		appraisal.Lua = &wire.Appraisal{State: report.Lua.State, Reason: report.Lua.Reason, Message: report.Lua.Message}
	}
	appraisalsTotal.WithLabelValues(string(appraisal.State)).Inc()
	return request.Respond(wire.Sign(s.fleet, appraisal))
}

// takeEvidence returns the objection to the node. What is wrong with its large TA alone is none.
func (s *service) takeEvidence(ctx context.Context, n *node, answer []byte) (*objection, error) {
	asked, now := n.challenge, time.Now()
	n.challenge = challenge{}
	small, large := wire.SplitEvidence(answer)
	if objected := s.takeOne(n, &n.attestation, asked, small, now); objected != nil {
		return objected, nil
	}
	hasLarge := large != nil && s.takeOne(n, &n.lua, asked, large, now) == nil
	if err := s.review(ctx, n, now); err != nil {
		return nil, err
	}
	if objected := n.appraise(now); objected != nil {
		return objected, nil
	}
	if err := s.certify(ctx, n, &n.attestation); err != nil || !hasLarge || n.large().appraise(now) != nil {
		return nil, err
	}
	return nil, s.certify(ctx, n, n.large())
}

func (s *service) takeOne(n *node, into *attestation, asked challenge, document []byte, now time.Time) *objection {
	evidence, objected := asked.open(document, n.admission.Node, s.fleet.Public(), now)
	if objected != nil {
		if into.discarded == nil { // one line for each run of them, however hard the node tries
			s.log.Warn("discarding evidence", "node", n.admission.Node, "reason", objected.reason, "message", objected.message)
		}
		into.discarded = objected
		return objected
	}
	if into == &n.attestation && n.evidence != nil && n.evidence.Device != evidence.Device {
		n.lua = attestation{} // that was another board's
	}
	into.take(evidence, document, now)
	return nil
}

// review stores a node's report when it has changed or is getting old, and revokes what the node may no longer hold.
func (s *service) review(ctx context.Context, n *node, now time.Time) error {
	if !n.admitted {
		return errors.Join(s.revoke(ctx, n, wire.Core), s.revoke(ctx, n, wire.Lua))
	}
	if n.evidence == nil {
		return nil
	}
	report := n.reportBoth(now)
	if err := errors.Join(s.enforce(ctx, n, wire.Core, &report), s.enforce(ctx, n, wire.Lua, report.Lua)); err != nil {
		return err
	}
	n.noLua.Store(luaObstacle(n.admission, report.Lua))
	last := n.published.Load()
	changed := last == nil || differs(last, &report) || differs(last.Lua, report.Lua)
	if !changed && last.AttestedAt.Equal(report.AttestedAt) && !renewalDue(last.ValidUntil, report.ValidUntil, n.admission.Timing) {
		return nil
	}
	if _, err := s.buckets[bus.NodeReports].Put(ctx, bus.NodeKey(report.Node), wire.Sign(s.fleet, report)); err != nil {
		return fmt.Errorf("reporting on node %s: %w", report.Node, err)
	}
	if n.published.Store(&report); changed {
		said := []any{"name", report.Node, "state", report.State, "reason", report.Reason, "trust", report.Trust}
		if report.Lua != nil {
			said = append(said, "lua", cmp.Or(report.Lua.Reason, string(report.Lua.State)))
		}
		s.log.Info("node", said...)
	}
	return nil
}

// enforce holds one flavour's certificates to the report on it. A node that is only offline keeps them until they expire.
func (s *service) enforce(ctx context.Context, n *node, flavour wire.Flavour, report *wire.NodeReport) error {
	if report == nil || report.State == wire.NodeRefused || report.State == wire.NodeWaiting {
		return s.revoke(ctx, n, flavour)
	}
	return s.demote(ctx, n, flavour, report.Trust)
}

func differs(a, b *wire.NodeReport) bool {
	if a == nil || b == nil {
		return a != b
	}
	return a.State != b.State || a.Reason != b.Reason || a.Trust != b.Trust || a.Measured != b.Measured
}

// renewalDue says whether a report must be stored again although it says the same.
func renewalDue(stored, fresh time.Time, timing wire.Timing) bool {
	return fresh.Sub(stored).Abs() >= timing.Heartbeat()
}
