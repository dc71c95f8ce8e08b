package verifier

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A failure is a node's word that it cannot run an instance, and when it came.
type failure struct {
	wire.Failure
	at time.Time
}

func (s *service) takeFailure(node string, request *nats.Msg) error {
	notice, err := wire.DecodeFailure(request.Data)
	if err != nil {
		return fmt.Errorf("node %s: %w", node, err)
	}
	if f := s.followers[bus.InstanceKey(wire.Instance{UID: notice.UID, Node: node})]; f != nil {
		f.failure.Store(&failure{notice, time.Now()})
		f.inbox.wake()
	}
	return request.Respond(nil)
}

// applyTo makes a report Stale, until the node stops saying that it fails or proves a later revision.
// It never hides what the evidence has shown to be missing or wrong.
func (f *failure) applyTo(report *wire.InstanceReport, now time.Time) {
	if f == nil || now.Sub(f.at) > wire.FailureLifetime || report.Revision > f.Revision {
		return
	}
	report.Failure = &f.Failure
	if report.State != wire.Incorrect && report.State != wire.Partial {
		report.State, report.Reason, report.Message = wire.Stale, f.Why(), "the node says that "+claims[f.Why()]+": "+f.Message
		report.Peer = nil
	}
}

var claims = map[string]string{
	wire.InstanceFailed: "the instance keeps failing", wire.SecureMemoryFull: "it has no room for the pipeline", wire.DiskFull: "it cannot store the open windows",
	wire.BrokerUnreachable: "it cannot subscribe", wire.LuaMissing: "it cannot use the TA with Lua",
}

// unlessDisproved drops a want of room or of a TA once a lane has been heard from. An instance that keeps failing has lanes too.
func (f *failure) unlessDisproved(heard time.Time) *failure {
	if f != nil && f.Refuses() && heard.After(f.at) {
		return nil
	}
	return f
}
