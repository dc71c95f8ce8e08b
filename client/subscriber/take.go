package subscriber

import (
	"errors"
	"time"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/client/input"
	"tidelock.dev/tidelock/client/mqtt"
)

var doubtful = &input.Fault{Reason: Doubtful, Cause: "the broker has sent the message before, and the state that says whether it was counted is damaged"}

// take gives the sender a message's rows, unless it is one to skip.
func (s *Subscriber) take(p *mqtt.Packet) (Outcome, error) {
	s.number++
	if p.QoS > 0 {
		before, known := s.taken[p.ID]
		this := receipt{digest(p), s.number}
		if s.taken[p.ID] = this; known && p.Again && before.digest == this.digest {
			return Repeated, nil
		}
	}
	switch {
	case p.Retained:
		return Retained, nil
	case !s.config.Topic.Match(p.Topic):
		return Foreign, nil
	}

	now, set := s.clock.read()
	message := input.Message{Topic: p.Topic, Payload: p.Payload, Size: p.Size, Received: now}
	if p.Again && s.forgetful {
		s.sender.Reject()
		return Read, s.report(&message, doubtful)
	}
	// A run that crashed may have counted this one. The window in which this run began is then Partial, so it goes there.
	if p.Again && !s.inherited.IsZero() {
		message.Received = s.inherited
	} else {
		s.inherited = time.Time{}
	}
	for row, fault := range s.messages.Rows(message) {
		var err error
		if fault != nil {
			s.sender.Reject()
		} else if err = s.send(row, message.Received, set); err != nil && errors.As(err, new(*client.RowError)) {
			fault = &input.Fault{Reason: Ahead, Cause: err.Error()} // the decoder has checked all else
		}
		if fault != nil {
			err = s.report(&message, fault)
		}
		if err != nil {
			return Read, err
		}
	}
	return Read, nil
}

func (s *Subscriber) report(message *input.Message, fault *input.Fault) error {
	return s.config.Rejected(message.Topic, fault.Reason, message.Reject(s.number, fault.Cause))
}

// send has the sender take a row as of when it was received. While the clock is not set, a row's own time is the better guess.
func (s *Subscriber) send(row input.Row, received time.Time, set bool) error {
	defer s.clock.pin(time.Time{})
	if own := time.UnixMicro(row.Time); s.clocked {
		s.clock.pin(received)
	} else if !set && own.After(received) && own.Before(received.Add(unsetAhead)) {
		s.clock.pin(own)
	}
	return s.sender.Send(row.Time, row.Values)
}
