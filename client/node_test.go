package client

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"

	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

const patience = 30 * time.Second

var (
	fleet       = wire.SecretFromSeed([32]byte{1})
	stranger    = wire.SecretFromSeed([32]byte{2})
	senderKey   = wire.SecretFromSeed([32]byte{3})
	instanceKey = wire.SecretFromSeed([32]byte{4})
)

// terms are what goes into a welcome. A test changes them before they are signed.
type terms struct {
	plan        wire.Plan
	certificate wire.Certificate
	// planSigner and certifier are the fleet key, on an honest node.
	planSigner, certifier *wire.Secret
}

func welcome(t testing.TB, change func(*terms)) *wire.Welcome {
	t.Helper()
	compiled, err := plan.CompileFile("test.yaml", []byte(`
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: test}
spec:
  sources: [{name: in, time: {from: [t], format: unix}, fields: [{name: v, type: int32}]}]
  window: {size: 10s}`))
	check(t, err)
	given := terms{planSigner: fleet, certifier: fleet, plan: wire.Plan{
		Instance: wire.Instance{UID: "uid", Node: "edge"}, Revision: 2, Epoch: 2, Program: compiled.Program, Manifest: compiled.Manifest,
		Senders: []wire.Sender{{Name: "meter", Key: senderKey.Public()}},
	}}
	given.certificate = wire.Certificate{Instance: given.plan.Instance, Key: instanceKey.Public(), Issued: time.Now(), Timing: wire.DefaultTiming}
	if change != nil {
		change(&given)
	}
	signed, err := given.plan.Sign(given.planSigner)
	check(t, err)
	if given.certificate.Revision = given.plan.Revision; given.certificate.Plan == (wire.Digest{}) {
		given.certificate.Plan = wire.DigestOfSigned(signed)
	}
	return &wire.Welcome{Certificate: wire.Sign(given.certifier, given.certificate), Plan: signed}
}

// A node is the other end of a sender's link, on loopback. It opens no frame, and is honest until a test steps in.
type node struct {
	t        testing.TB
	endpoint string

	lock    sync.Mutex
	welcome *wire.Welcome
	// joined is the connection whose frames count, and interjections are sent to it unasked.
	joined        string
	interjections []wire.Control
	ack           wire.Ack
	knocks        int
	hellos        []wire.Hello
	frames        [][]byte
	arrivals      []time.Time
	live          bool
	// waits are the reasons that the sender gave for trying again.
	waits []string
}

func newNode(t testing.TB, change func(*terms)) *node {
	n := &node{t: t, welcome: welcome(t, change)}
	router, err := zmq.NewSocket(zmq.ROUTER)
	check(t, err)
	check(t, router.SetLinger(0))
	check(t, router.SetRcvtimeo(5*time.Millisecond))
	check(t, router.Bind("tcp://127.0.0.1:*"))
	n.endpoint, err = router.GetLastEndpoint()
	check(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for t.Context().Err() == nil {
			message, _ := router.RecvMessageBytes(0) // there is none after the timeout
			n.with(func() { n.serve(router, message) })
		}
	})
	t.Cleanup(func() { serving.Wait(); check(t, router.Close()) })
	return n
}

func (n *node) with(work func()) {
	n.lock.Lock()
	defer n.lock.Unlock()
	work()
}

func (n *node) serve(router *zmq.Socket, message [][]byte) {
	send := func(peer string, control wire.Control) {
		if _, err := router.SendMessage(peer, control.Encode()); err != nil {
			n.t.Error(err)
		}
	}
	for _, control := range n.interjections {
		send(n.joined, control)
	}
	if n.interjections = nil; len(message) == 2 {
		send(string(message[0]), n.answer(string(message[0]), message[1]))
	}
}

func (n *node) answer(peer string, document []byte) wire.Control {
	control, _ := wire.DecodeControl(document) // a frame gives an empty one
	switch {
	case control.Knock != nil:
		n.knocks++
		return wire.Control{Welcome: n.welcome}
	case control.Join != nil:
		hello, err := wire.DecodeHello(control.Join.Hello)
		if err != nil {
			n.t.Error(err)
		}
		if len(n.hellos) > 0 && n.hellos[len(n.hellos)-1].Incarnation != hello.Incarnation {
			n.ack = wire.Ack{}
		}
		// Each join finds the node as if it had restarted from its checkpoint.
		n.joined, n.hellos, n.ack.Next = peer, append(n.hellos, hello), n.ack.Durable
		n.live = control.Join.Live
	case control.Live != nil:
		n.live = *control.Live
	case control.Sync:
		n.ack.Durable = n.ack.Next
	default:
		n.frames, n.arrivals = append(n.frames, document), append(n.arrivals, time.Now())
		if header, err := wire.DecodeFrameHeader(document); err != nil {
			n.t.Error(err)
		} else if peer == n.joined && header.Sequence == n.ack.Next {
			n.ack.Next++
		}
	}
	return wire.Control{Ack: new(n.ack)}
}

func (n *node) interject(control wire.Control) {
	n.with(func() { n.interjections = append(n.interjections, control) })
}

// await polls a condition on the node's fields.
func (n *node) await(what string, holds func() bool) {
	n.t.Helper()
	for deadline, held := time.Now().Add(patience), false; ; time.Sleep(2 * time.Millisecond) {
		if n.with(func() { held = holds() }); held {
			return
		}
		if time.Now().After(deadline) {
			n.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (n *node) awaitWait(reason string) {
	n.t.Helper()
	n.await("the sender says "+reason, func() bool { return strings.Contains(strings.Join(n.waits, "\n"), reason) })
}

// config gives each row a frame of its own.
func (n *node) config(stateDir string) SenderConfig {
	return SenderConfig{
		Endpoint: n.endpoint, Pipeline: "default/test", Node: "edge", Fleet: fleet.Public(), Key: senderKey, StateDir: stateDir, BatchRows: 1,
		Waiting: func(reason error) { n.with(func() { n.waits = append(n.waits, reason.Error()) }) },
	}
}

func (n *node) context() context.Context {
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	n.t.Cleanup(cancel)
	return ctx
}

// dial returns a sender that has joined.
func (n *node) dial(stateDir string) *Sender {
	n.t.Helper()
	s, err := Dial(n.context(), n.config(stateDir))
	check(n.t, err)
	n.t.Cleanup(s.Abort)
	// A sender joins with its first frame. These tests need it joined before that.
	s.lock.Lock()
	err = s.begin()
	s.lock.Unlock()
	check(n.t, err)
	n.await("the sender joins", func() bool {
		return len(n.hellos) > 0 && n.hellos[len(n.hellos)-1].Incarnation == s.history.saved.Incarnation
	})
	return s
}

func send(s *Sender, seconds int64) error { return s.Send(seconds*1e6, []wire.Value{wire.IntValue(1)}) }
