package relay

import (
	"fmt"

	"tidelock.dev/tidelock/wire"
)

// stepsInCall share one switch of worlds, if their answers fit.
const stepsInCall = 256

// A step is a take of a message, or one of the deliveries that follow it.
type step struct {
	kind wire.CommandKind
	*message
	grant int
	key   *key
}

// run does the steps in order.
//
// Only the TA knows what its cache holds. The engine takes it that a key is still there until one is not, and from then on
// shows it every ticket, which it ignores if it has the key. So however many keys are missing, that costs one more call.
func (e *Engine) run() (err error) {
	defer func() {
		clear(e.steps)
		e.steps = e.steps[:0]
	}()
	for steps, doubting := e.steps, false; len(steps) > 0 && err == nil; {
		var missed bool
		steps, missed, err = e.call(steps, doubting)
		doubting = doubting || missed
	}
	return err
}

// call returns the steps that are left, and whether the first of them lacked its key.
func (e *Engine) call(steps []step, doubting bool) (left []step, missed bool, err error) {
	commands := make([]wire.Command, 0, min(len(steps), stepsInCall))
	for i := range steps[:min(len(steps), stepsInCall)] {
		s := &steps[i]
		if doubting || s.key.admittedBy != e.lane.ID {
			commands = append(commands, e.admit(s))
		}
		if commands = append(commands, wire.Command{Kind: s.kind, Handle: s.key.handle}); s.kind == wire.CommandTake {
			commands[len(commands)-1].Document = s.document
		}
	}
	replies, err := e.lane.Step(commands...)
	for i := 0; i < len(replies) && err == nil; i++ {
		switch s, reply := &steps[0], replies[i]; {
		case commands[i].Kind == wire.CommandAdmit && !reply.Status.Refused():
			s.key.admittedBy, e.loaded = e.lane.ID, e.loaded || len(reply.Answer) > 0
		case reply.Status == wire.StatusNoSuchArray && !doubting:
			return steps, true, nil
		case commands[i].Kind == wire.CommandTake && reply.Status.Refused():
			e.countUse()
			e.refuse(s.message, refusalFor(reply.Status))
			return after(steps), false, nil
		case reply.Status.Refused():
			return nil, false, fmt.Errorf("using the key of client %s: %w", e.routes.Grants[s.grant].Client, reply.Status)
		default:
			e.countUse()
			steps, err = steps[1:], e.done(s, reply.Answer)
		}
	}
	return steps, false, err
}

// after returns the steps that follow those of the first message.
func after(steps []step) []step {
	for m := steps[0].message; len(steps) > 0 && steps[0].message == m; {
		steps = steps[1:]
	}
	return steps
}

func refusalFor(status wire.Status) string {
	switch status {
	case wire.StatusUnauthentic:
		return wire.RefusedUnauthentic
	case wire.StatusOutdated:
		return wire.RefusedOutdated
	default:
		return wire.RefusedMalformed
	}
}

func (e *Engine) countUse() {
	if e.loaded {
		e.Counts.Misses++
	} else {
		e.Counts.Hits++
	}
	e.loaded = false
}

func (e *Engine) done(s *step, answer []byte) error {
	switch {
	case s.kind == wire.CommandTake:
		// Only now is its sequence known to be the publisher's.
		if s.repeated = e.repeats(s.message); s.repeated {
			return nil
		}
		if e.runs.Add(s.from.run, s.Sequence+1); s.Flags.Has(wire.Mark) {
			e.Counts.Marks++
		} else {
			e.Counts.Relayed++
		}
	case !s.repeated:
		e.Counts.Deliveries++
		return e.Deliver(e.routes.clients[s.grant], &s.Message, wire.Packet(s.key.letter, answer))
	}
	return nil
}
