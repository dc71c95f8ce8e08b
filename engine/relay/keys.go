package relay

import (
	"bytes"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
)

// maxSessions bounds the publishers' keys, and the runs, that an engine remembers. One that it has forgotten costs only time.
const maxSessions = 1 << 16

// A key is one that the TA uses under one grant. The engine holds it only as a ticket, which any later revision with that grant can open.
type key struct {
	handle uint64
	ticket []byte
	// letter is a subscriber's, and goes with each of its deliveries.
	letter []byte
	issued time.Time
	// admittedBy is the lane whose cache has had it, and may still.
	admittedBy wire.ID
}

// A session is a publisher's hello that the TA has accepted, with its key under each grant that it has used.
type session struct {
	wire.Hello
	run  wire.ID
	keys map[wire.Digest]*key
}

// issue has the TA make a ticket. It returns no key if the TA refuses.
func (e *Engine) issue(grant int, hello []byte) (*key, error) {
	replies, err := e.lane.Step(wire.Command{Kind: wire.CommandIssue, Document: wire.IssueDocument(e.routes.Pass(grant), hello)})
	if err != nil || replies[0].Status.Refused() {
		return nil, err
	}
	ticket, letter := replies[0].Issued()
	e.handles++
	e.Counts.Issued++
	return &key{handle: e.handles, ticket: bytes.Clone(ticket), letter: bytes.Clone(letter), issued: e.now}, nil
}

func (e *Engine) session(hello []byte) (*session, error) {
	if s, known := e.sessions.Get(string(hello)); known {
		return s, nil
	}
	fields, err := wire.DecodeHello(hello)
	return &session{Hello: fields, run: wire.RunOf(hello), keys: map[wire.Digest]*key{}}, err
}

func (e *Engine) publisherKey(s *session, hello []byte, grant int) (*key, error) {
	digest := e.routes.Digest(grant)
	if k := s.keys[digest]; k != nil {
		return k, nil
	}
	// This refuses a forgery for far less than the TA would.
	if e.routes.Grants[grant].Key.Verify(hello) != nil {
		return nil, nil
	}
	k, err := e.issue(grant, hello)
	if k != nil {
		s.keys[digest] = k
		e.sessions.Add(string(hello), s)
	}
	return k, err
}

func (e *Engine) subscriberKey(grant int) (*key, error) {
	k := e.subscribers[grant]
	// Keys that were made together are given lives of different lengths, so that no one message pays for them all again.
	life := e.plan.Manifest.Relay.RotateKeysEvery
	if k != nil && e.now.Sub(k.issued) < life-life/1024*time.Duration(e.routes.Digest(grant)[0]) {
		return k, nil
	}
	k, err := e.issue(grant, nil)
	e.subscribers[grant] = k
	return k, err
}

// carry returns the subscribers' keys by the grants of another list.
func (e *Engine) carry(to *wire.AccessList) []*key {
	keys := make([]*key, len(to.Grants))
	for grant, k := range e.subscribers {
		if index, kept := to.Find(e.routes.Digest(grant)); kept {
			keys[index] = k
		}
	}
	return keys
}

func (e *Engine) admit(s *step) wire.Command {
	return wire.Command{Kind: wire.CommandAdmit, Handle: s.key.handle, Document: slices.Concat(e.routes.Pass(s.grant), s.key.ticket)}
}
