// Package relay drives a relay's TA: it finds each message's subscribers, and keeps the tickets of the keys that the TA has
// no room for. It is untrusted, and has no socket, clock or goroutine.
package relay

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// Config is what an engine keeps from one revision to the next.
type Config struct {
	Device      tee.Device
	Fleet       wire.Public
	SecureBytes int
	// Deliver is given each subscriber's packet, in order, and keeps it. Its error ends the engine.
	Deliver func(subscriber wire.ID, m *wire.Message, packet []byte) error
	// Refuse is told of each message that is not relayed, if that says whose it is.
	Refuse func(publisher wire.ID, answer wire.Answer)
}

// Counts are running totals.
type Counts struct {
	// Relayed leaves out marks. Repeated are those that had been relayed, or that came after a later one.
	Relayed, Marks, Repeated, Deliveries uint64
	// Refused is by the reason.
	Refused map[string]uint64
	// Each use of a key is one of these: it was in the TA's cache, or was taken from its ticket.
	Hits, Misses uint64
	// Issued counts new tickets. Each costs the TA some public-key operations.
	Issued uint64
}

// An Engine takes one caller at a time. After an error it can only be closed.
type Engine struct {
	Config
	Counts Counts

	plan   *wire.Plan
	routes *routes
	lane   *tee.Lane
	log    [][]byte
	now    time.Time

	// handles is the last that was given to a key.
	handles uint64
	// subscribers has their keys by grant, and sessions the publishers' by hello.
	subscribers []*key
	sessions    *simplelru.LRU[string, *session]
	// runs holds the least sequence that is new in each.
	runs *simplelru.LRU[wire.ID, uint64]

	steps []step
	// loaded says that the TA has taken the next step's key from its ticket.
	loaded bool
}

// New returns an engine that has yet to be given its first revision.
func New(config Config) *Engine {
	e := &Engine{Config: config, Counts: Counts{Refused: map[string]uint64{}}}
	e.sessions, _ = simplelru.NewLRU[string, *session](maxSessions, nil) // it refuses only a size below 1
	e.runs, _ = simplelru.NewLRU[wire.ID, uint64](maxSessions, nil)
	return e
}

// Revise replaces the lane with one that has this signed plan. The clients whose grants remain keep their keys.
func (e *Engine) Revise(document []byte, access *wire.AccessList) error {
	plan, err := wire.OpenPlan(e.Fleet, document)
	if err != nil {
		return err
	}
	if plan.Manifest.Relay == nil || plan.Access != access.Root() {
		return wire.ErrOtherAccessList
	}
	if e.lane != nil {
		if err := errors.Join(e.Flush(), e.Close()); err != nil {
			return err
		}
	}
	if e.lane, err = tee.Open(e.Device, e.Fleet, document, e.SecureBytes); err != nil {
		return err
	}
	e.subscribers = e.carry(access)
	e.plan, e.routes, e.log = plan, newRoutes(access), append(e.log, document)
	return nil
}

// Flush has the lane put all that it has done in the log. With nothing, that is a heartbeat.
func (e *Engine) Flush() error {
	_, err := e.lane.Step(wire.Command{Kind: wire.CommandFlush})
	e.log = append(e.log, e.lane.TakeLog()...)
	return err
}

// TakeLog returns what is new in the instance's log, as of the last Flush.
func (e *Engine) TakeLog() (log [][]byte) {
	log, e.log = e.log, nil
	return log
}

// Close ends the lane.
func (e *Engine) Close() error {
	lane := e.lane
	if e.lane = nil; lane == nil {
		return nil
	}
	return lane.Close()
}

// Answer returns the answer to a client's question, but for its Welcome.
func (e *Engine) Answer(client wire.ID, ask *wire.Ask) wire.Answer {
	answer := wire.Answer{ID: ask.ID, Ungranted: e.routes.ungranted(client, ask.Subscribe)}
	if index, listed := e.routes.Find(ask.Grant); listed {
		answer.Listed, answer.Proof = true, e.routes.Proof(index)
	}
	return answer
}

// Relay takes publishers' packets, and has delivered or refused them all when it returns. Nothing in one can make it fail.
func (e *Engine) Relay(now time.Time, packets ...[]byte) error {
	e.now = now
	for _, packet := range packets {
		if err := e.route(packet); err != nil {
			return err
		}
		if len(e.steps) >= stepsInCall {
			if err := e.run(); err != nil {
				return err
			}
		}
	}
	return e.run()
}

// A message is one that the TA is to take.
type message struct {
	wire.Message
	from     *session
	document []byte
	repeated bool
}

// route adds a packet's steps.
func (e *Engine) route(packet []byte) error {
	hello, document, unsplit := wire.SplitPacket(packet)
	from, unknown := e.session(hello)
	header, undecoded := wire.DecodeMessageHeader(document)
	m := &message{Message: header, from: from, document: document}
	if unsplit != nil || unknown != nil || undecoded != nil {
		e.refuse(m, wire.RefusedMalformed)
		return nil
	}
	if e.repeats(m) {
		return nil
	}
	grant := e.routes.publisher(from.Client(), m.Topic)
	if grant < 0 {
		e.refuse(m, wire.RefusedNoGrant)
		return nil
	}
	k, err := e.publisherKey(from, hello, grant)
	if err != nil {
		return err
	}
	if k == nil {
		e.refuse(m, wire.RefusedUnauthentic)
		return nil
	}
	e.steps = append(e.steps, step{wire.CommandTake, m, grant, k})
	for _, grant := range e.routes.subscribers(m.Topic) {
		if k, err = e.subscriberKey(grant); k == nil {
			return errors.Join(err, fmt.Errorf("the TA made no key for subscriber %s", e.routes.Grants[grant].Client))
		}
		e.steps = append(e.steps, step{wire.CommandDeliver, m, grant, k})
	}
	return nil
}

// repeats spares subscribers most of what a broker sends twice. They check for themselves all the same.
func (e *Engine) repeats(m *message) bool {
	next, _ := e.runs.Get(m.from.run)
	if m.Sequence < next {
		e.Counts.Repeated++
	}
	return m.Sequence < next
}

func (e *Engine) refuse(m *message, reason string) {
	if e.Counts.Refused[reason]++; m.from.Incarnation != (wire.ID{}) {
		e.Refuse(m.from.Client(), wire.Answer{ID: m.from.Incarnation, Refused: reason, Topic: m.Topic, Mark: m.Flags.Has(wire.Mark)})
	}
}
