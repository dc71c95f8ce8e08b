// Package relay connects a relay's engine to its broker and to the centre. It is untrusted, and sees no payload.
//
// It has two connections. One brings publishers' messages, in a session that the broker keeps. The other takes the deliveries, so their
// acknowledgements never wait behind messages that the node has no room for yet.
package relay

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tidelock.dev/tidelock/client/login"
	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/engine"
	driver "tidelock.dev/tidelock/engine/relay"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/internal/service"
	"tidelock.dev/tidelock/wire"
)

const (
	sessionLifetime = 7 * 24 * time.Hour
	// window is how many messages the broker may send ahead of their acknowledgements.
	window = 32768
)

// A Revision is a certified plan, with its access list.
type Revision struct {
	wire.Welcome
	Certified wire.Certificate
	Access    *wire.AccessList
}

// Config is all that a relay needs. Every revision must have the first one's broker.
type Config struct {
	Device      tee.Device
	Fleet       wire.Public
	SecureBytes int
	// Newest returns the revision to run, with its newest certificate. Revised says that this may have changed.
	Newest  func() Revision
	Revised <-chan struct{}
	Login   func(wire.Broker) (login.Login, error)
	Uplink  engine.Uplink
	Log     *slog.Logger
	// Trouble is told why the relay is not connected, or nil once it is.
	Trouble func(error)
	// Withdrawn says, as the relay stops, that it is not just to start again, so publishers should wait or go elsewhere.
	Withdrawn func() bool
}

type relay struct {
	Config
	topics  wire.RelayTopics
	in, out *mqtt.Client
	// grace ends when the relay must stop waiting for the broker.
	grace  context.Context
	meter  *meter
	health health
	keeper
	// subscribed says that the broker keeps messages for the node, and rejoined that it may have lost the welcome.
	subscribed, rejoined atomic.Bool
	// wake has the keeper settle now.
	wake              chan struct{}
	complainOfRefusal func(error)

	lock     sync.Mutex
	engine   *driver.Engine
	revision Revision
	// owed are the messages that have been dealt with, and that the broker has yet to be told of.
	owed []mqtt.Receipt
	// worked says that the lane may have records which are not in the log.
	worked bool
}

// Run relays until the engine fails or ctx ends. It then has until grace ends to settle with the broker.
func Run(ctx, grace context.Context, config Config) (err error) {
	r, err := start(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.engine.Close()) }()
	defer r.meter.close()
	var abandon context.CancelFunc
	r.grace, abandon = context.WithCancel(grace)
	var delivering sync.WaitGroup
	delivering.Go(r.deliver)
	defer func() {
		abandon()
		delivering.Wait()
		r.out.Close()
		r.in.Close()
	}()

	group, running := errgroup.WithContext(ctx)
	for _, part := range []func(context.Context) error{r.pump, r.keep} {
		group.Go(func() error {
			err := part(running)
			if err != nil {
				abandon()
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return r.stop()
}

func start(config Config) (*relay, error) {
	r := &relay{Config: config, revision: config.Newest(), wake: make(chan struct{}, 1)}
	plan, err := wire.OpenPlan(r.Fleet, r.revision.Plan)
	if err != nil {
		return nil, err
	}
	broker, err := wire.ParseBroker(plan.Manifest.Relay.Broker)
	if err != nil {
		return nil, fmt.Errorf("the broker's URL %w", err)
	}
	r.engine = driver.New(driver.Config{Device: r.Device, Fleet: r.Fleet, SecureBytes: r.SecureBytes, Deliver: r.publish, Refuse: r.refuse})
	if err := r.engine.Revise(r.revision.Plan, r.revision.Access); err != nil {
		return nil, err
	}
	r.topics, r.meter, r.worked = plan.RelayTopics(), newMeter(plan.Manifest.Pipeline()), true
	r.health = health{tell: r.Trouble, gauge: r.meter.connected}

	name := fmt.Sprintf("tidelock%x", sha256.Sum256([]byte(plan.UID+"/"+plan.Node)))[:22] // every broker takes 23 bytes
	r.in = r.client(inward, mqtt.Config{Broker: broker, ClientID: name + "i", Session: sessionLifetime, Window: window})
	r.in.Subscriptions = []mqtt.Subscription{{Filter: r.topics.AllIn(), QoS: 1}}
	r.out = r.client(outward, mqtt.Config{Broker: broker, ClientID: name + "o", Window: 1})
	r.complainOfRefusal = service.Complainer(r.Log, "refusing a message")
	return r, nil
}

func (r *relay) client(side side, config mqtt.Config) *mqtt.Client {
	config.MaxPayloadBytes = wire.MaxPacketBytes
	complain := service.Complainer(r.Log, "the broker has dropped a delivery")
	return &mqtt.Client{
		Config: func() (mqtt.Config, error) {
			login, err := r.Login(config.Broker)
			if err != nil {
				return config, err
			}
			return config.With(login)
		},
		Trouble: func(err error) { r.health.set(side, err) },
		Refused: func(err error) {
			r.meter.dropped.Inc()
			complain(err)
		},
	}
}

// deliver takes the broker's acknowledgements.
func (r *relay) deliver() {
	for {
		if _, err := r.out.Read(r.grace, 100*time.Millisecond); err != nil {
			return
		}
		if r.out.Connected() {
			r.health.set(outward, nil)
		}
	}
}
