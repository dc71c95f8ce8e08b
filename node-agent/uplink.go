package agent

import (
	"context"
	"errors"
	"log/slog"

	"tidelock.dev/tidelock/internal/service"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// uplinkBundles may wait for NATS. Past that the engine blocks, and its senders with it.
const uplinkBundles = 32

var errUplinkClosed = errors.New("NATS did not take the instance's log in time")

// An uplink stores an instance's bundles in JetStream, one after another so that their order holds.
// It keeps nothing on disk: no checkpoint is taken until it is empty, so a crash loses only work
// that the senders can have done again.
type uplink struct {
	// queue holds bundles, and the channels of Syncs that wait for those before them.
	queue  chan parcel
	cancel context.CancelFunc
	done   chan struct{}
}

type parcel struct {
	bundle []byte
	synced chan struct{}
}

func newUplink(b *bus.Bus, instance wire.Instance, log *slog.Logger) *uplink {
	ctx, cancel := context.WithCancel(context.Background())
	u := &uplink{queue: make(chan parcel, uplinkBundles), cancel: cancel, done: make(chan struct{})}
	failed := service.Complainer(log, "storing a bundle; trying again")
	go func() {
		defer close(u.done)
		for {
			select {
			case <-ctx.Done():
				return
			case next := <-u.queue:
				if next.synced != nil {
					close(next.synced)
				} else if b.Append(ctx, bus.LogSubject(instance), next.bundle, failed) != nil {
					return
				}
				uplinkBytesTotal.Add(float64(len(next.bundle)))
			}
		}
	}()
	return u
}

func (u *uplink) Send(documents [][]byte) error {
	for len(documents) > 0 {
		var bundle []byte
		bundle, documents = wire.EncodeBundle(documents)
		if err := u.put(parcel{bundle: bundle}); err != nil {
			return err
		}
	}
	return nil
}

func (u *uplink) Sync() error {
	synced := make(chan struct{})
	if err := u.put(parcel{synced: synced}); err != nil {
		return err
	}
	select {
	case <-synced:
		return nil
	case <-u.done:
		return errUplinkClosed
	}
}

func (u *uplink) put(next parcel) error {
	select {
	case u.queue <- next:
		return nil
	case <-u.done:
		return errUplinkClosed
	}
}

func (u *uplink) close() {
	u.cancel()
	<-u.done
}
