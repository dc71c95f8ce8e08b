package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"path/filepath"
	"sync"
	"time"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/client/login"
	"tidelock.dev/tidelock/client/subscriber"
	"tidelock.dev/tidelock/engine/ingress"
	"tidelock.dev/tidelock/wire"
)

// subscribe runs an instance's subscriptions until ctx ends, and returns the context for its engine, which ends once they
// have stopped. They outlive an engine that fails, and send their frames again to the next, so that costs no Partial window.
// The caller must call done when the engine has stopped for good.
//
// Everybody knows the key that they send under. So the instance gets a router of its own, on a socket that no network reaches.
func (in *instance) subscribe(ctx context.Context) (engine context.Context, done func()) {
	if len(in.Manifest.Subscriptions) == 0 {
		return ctx, func() {}
	}
	router := in.listenAlone(ctx)
	if router == nil {
		return ctx, func() {}
	}
	in.Router = router
	var routed, subscribed sync.WaitGroup
	routing, stopRouting := context.WithCancel(context.WithoutCancel(ctx))
	routed.Go(func() {
		if err := router.Serve(routing); err != nil {
			in.Log.Error("the router of an instance's subscriptions failed", "pipeline", in.Manifest.Pipeline(), "error", err)
		}
	})
	for source, from := range in.Manifest.Subscriptions {
		subscribed.Go(func() { in.keepSubscribed(ctx, source, from) })
	}
	engine, stopEngine := context.WithCancel(context.WithoutCancel(ctx))
	routed.Go(func() {
		subscribed.Wait()
		stopEngine()
	})
	return engine, func() {
		stopRouting()
		routed.Wait()
	}
}

// listenAlone returns nil only once ctx has ended.
func (in *instance) listenAlone(ctx context.Context) *ingress.Router {
	for failures := 1; ; failures++ {
		router, err := ingress.Listen("ipc://@tidelock-" + rand.Text())
		if err == nil {
			return router
		}
		in.Log.Error("opening a socket for an instance's subscriptions", "pipeline", in.Manifest.Pipeline(), "error", err)
		in.tell(ctx, err, failures)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(maxRestartPause):
		}
	}
}

func (in *instance) keepSubscribed(ctx context.Context, source string, from wire.Subscription) {
	watch := in.newBrokerWatch(ctx, source, from.URL)
	defer watch.close()
	for pause := minRestartPause; ctx.Err() == nil; pause = min(2*pause, maxRestartPause) {
		if err := in.runSubscriber(ctx, source, from, watch); err != nil && ctx.Err() == nil {
			watch.Trouble(err)
		} else if err != nil {
			watch.log.Warn("the subscription did not stop cleanly, so its open windows will be Partial", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (in *instance) runSubscriber(ctx context.Context, source string, from wire.Subscription, watch *brokerWatch) (err error) {
	config := subscriber.Config{Observer: watch, Sender: client.SenderConfig{
		Endpoint: in.Router.Endpoint(), Pipeline: in.Manifest.Pipeline(), Source: source, Fleet: in.Fleet, Key: wire.SubscriberKey(),
		StateDir: filepath.Join(in.folder, "subscriptions"), Notice: watch.Warn, Waiting: watch.waiting,
	}}
	if config.Broker, err = wire.ParseBroker(from.URL); err != nil {
		return err
	}
	if config.Topic, err = wire.ParseTopicPattern(from.Topic); err != nil {
		return err
	}
	config.Login = func() (login.Login, error) { return in.loginTo(config.Broker) }
	s, err := subscriber.Dial(ctx, config)
	if err != nil && ctx.Err() != nil {
		return nil // it has taken nothing
	} else if err != nil {
		return err
	}
	return s.Run(ctx, in.abandoned)
}

// loginTo reads a login that is for one namespace, scheme, host and port. No plan can have it sent elsewhere, or in the clear.
func (in *instance) loginTo(broker wire.Broker) (login.Login, error) {
	return login.InFolder(filepath.Join(cmp.Or(in.BrokersDir, filepath.Join(in.StateDir, "brokers")), in.Manifest.Namespace, broker.Scheme, broker.Address))
}
