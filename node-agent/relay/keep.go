package relay

import (
	"context"
	"errors"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/wire"
)

// To settle costs a signature and a round trip to the centre, so one settlement is for many messages.
const (
	settleEvery = time.Second
	settleAt    = window / 8
	// A broker may send fewer ahead than it was asked to, and does not say. With leastWindow owed, a pause of stalledAfter may mean that it waits.
	leastWindow  = 10
	stalledAfter = time.Millisecond
)

// A keeper is what only the goroutine that runs keep knows.
type keeper struct {
	// flushed is when the lane last cut a segment. unjudged says that it had records, which the verifier may hold until another comes.
	flushed  time.Time
	unjudged bool
	// announced is the certificate that the broker retains.
	announced wire.Certificate
}

func (r *relay) settleSoon() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// keep does all that no message waits for.
func (r *relay) keep(ctx context.Context) error {
	for {
		tick := min(settleEvery, r.revision.Certified.Heartbeat())
		if err := r.settle(ctx, tick); err != nil {
			return err
		}
		r.announce()
		select {
		case <-ctx.Done():
			return nil
		case <-r.Revised:
			if err := r.revise(); err != nil {
				return err
			}
		case <-r.wake:
		case <-time.After(tick):
		}
	}
}

// revise keeps the connections, so a change of the access list costs not even a message of QoS 0.
func (r *relay) revise() error {
	r.lock.Lock()
	defer r.lock.Unlock()
	old := r.revision
	if r.revision = r.Newest(); r.revision.Certified.Plan == old.Certified.Plan {
		return nil
	}
	r.Log.Info("relay revised", "to", r.revision.Certified.Revision, "grants", len(r.revision.Access.Grants))
	r.worked = true
	return r.engine.Revise(r.revision.Plan, r.revision.Access)
}

// announce gives clients the certificate. Each of them gets each one, so most renewals are left out.
func (r *relay) announce() {
	last, next := &r.announced, &r.revision.Certified
	news := next.Plan != last.Plan || next.Trust != last.Trust || next.Timing != last.Timing || next.Issued.Sub(last.Issued) >= last.CertificateLifetime/4
	if r.subscribed.Load() && (r.rejoined.Swap(false) || news) {
		r.announced = *next
		r.out.Publish(mqtt.Message{Topic: r.topics.Welcome(), Payload: wire.Control{Welcome: &r.revision.Welcome}.Encode(), QoS: 1, Retain: true})
		r.out.Flush()
	}
}

// settle acknowledges messages once their deliveries are at the broker, and their records at the centre or in the spool.
// So whatever a crash loses, the broker sends again.
func (r *relay) settle(ctx context.Context, patience time.Duration) error {
	owed, published, err := r.record()
	if err != nil || len(owed) == 0 {
		return err
	}
	if err := r.Uplink.Sync(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if r.out.AwaitTaken(ctx, published) != nil {
		return nil // they stay owed, and heartbeats go on
	}
	r.in.Ack(owed...)
	r.in.Flush()
	r.lock.Lock()
	defer r.lock.Unlock()
	r.owed = r.owed[len(owed):]
	return nil
}

// record holds the lock while the uplink has no room, so that messages then wait at the broker.
func (r *relay) record() (owed []mqtt.Receipt, published uint64, err error) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.meter.show(&r.engine.Counts)
	idle := time.Since(r.flushed)
	if r.worked || r.unjudged && idle >= settleEvery || idle >= r.revision.Certified.Heartbeat() {
		r.flushed, r.unjudged, r.worked = time.Now(), r.worked, false
		if err = r.engine.Flush(); err == nil {
			err = r.Uplink.Send(r.engine.TakeLog())
		}
	}
	return r.owed, r.out.Published(), err
}

// stop leaves nothing for the broker to send twice, and nothing for the verifier to hold.
func (r *relay) stop() error {
	if r.Withdrawn() {
		r.out.Publish(mqtt.Message{Topic: r.topics.Welcome(), Retain: true})
		r.out.Flush()
	}
	if r.grace.Err() != nil {
		return nil
	}
	patience := time.Duration(0)
	if r.out.Connected() {
		patience = mqtt.Patience
	}
	err := r.settle(r.grace, patience)
	r.worked = true
	_, _, unrecorded := r.record()
	return errors.Join(err, unrecorded, r.Uplink.Sync())
}
