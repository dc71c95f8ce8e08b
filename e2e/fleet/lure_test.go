package fleet

import (
	"context"
	"strings"
	"sync"
	"time"

	zmq "github.com/pebbe/zmq4"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/keyfile"
)

// offer has a node's sender offer a row at an endpoint, and returns the first reason that it has for not sending it.
func (r *rig) offer(node, endpoint string) error {
	key, err := keyfile.Secret(r.path(node + ".key"))
	r.check(err)
	fleet, err := keyfile.Public(r.path("fleet.pub"))
	r.check(err)
	ctx, cancel := context.WithTimeout(r.t.Context(), program.Patience)
	defer cancel()
	sender, err := client.Dial(ctx, client.SenderConfig{
		Endpoint: endpoint, Pipeline: "default/rooms", Fleet: fleet, Key: key,
		Waiting: func(reason error) {
			if !strings.HasPrefix(reason.Error(), "no answer from") {
				cancel()
			}
		},
	})
	if err != nil {
		return err
	}
	r.check(sender.Send(1, []wire.Value{wire.TextValue([]byte(marker)), wire.FloatValue(20)}))
	return sender.Close(ctx)
}

// lure takes the place of an agent that would own up to having no certificate, and shows the node's sender this welcome.
// It reports whether the sender said anything more than its knock, and why it gave up.
func (r *rig) lure(node string, welcome wire.Welcome) (taken bool, refusal error) {
	router, err := zmq.NewSocket(zmq.ROUTER)
	r.check(err)
	defer func() { r.check(router.Close()) }()
	r.check(router.SetLinger(0))
	r.check(router.SetRcvtimeo(10 * time.Millisecond))
	r.check(router.Bind("tcp://127.0.0.1:*"))
	endpoint, err := router.GetLastEndpoint()
	r.check(err)

	ctx, stop := context.WithCancel(r.t.Context())
	defer stop()
	var serving sync.WaitGroup
	serving.Go(func() {
		for ctx.Err() == nil {
			message, _ := router.RecvMessageBytes(0) // there is none after the timeout
			if len(message) != 2 {
				continue
			}
			answer := wire.Control{Welcome: &welcome}
			if control, _ := wire.DecodeControl(message[1]); control.Knock == nil {
				taken, answer = true, wire.Control{Refusal: &wire.Refusal{Message: "that will do", Final: true}}
			}
			if _, err := router.SendMessage(message[0], answer.Encode()); err != nil {
				r.t.Error(err)
			}
		}
	})
	refusal = r.offer(node, endpoint)
	stop()
	serving.Wait()
	return taken, refusal
}
