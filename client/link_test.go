package client

import (
	"context"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

// These tests reach package link through a Sender, as programs do.

func TestANodeThatProvesNothingGetsNothing(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*terms)
		cause  string
		// waits says that the fleet may yet mend it, so the sender tries again.
		waits bool
	}{
		"another fleet signed the certificate": {func(g *terms) { g.certifier = stranger }, "another fleet", false},
		"another fleet signed the plan":        {func(g *terms) { g.planSigner = stranger }, "another fleet", false},
		"the certificate is for another plan":  {func(g *terms) { g.certificate.Plan = wire.Digest{1} }, "does not cover its plan", false},
		"the certificate is a revocation":      {func(g *terms) { g.certificate.Revoked = true }, "does not cover its plan", false},
		"the plan is another pipeline's":       {func(g *terms) { g.plan.Manifest.Name = "other" }, `pipeline "default/other"`, false},
		"the plan is another node's":           {func(g *terms) { g.plan.Node, g.certificate.Node = "other", "other" }, `node "other" answered`, false},
		"the plan lists the key twice": {func(g *terms) {
			g.plan.Senders = append(g.plan.Senders, wire.Sender{Name: "twin", Key: senderKey.Public()})
		}, "more than once", false},
		"the certificate has expired":    {func(g *terms) { g.certificate.Issued = time.Now().Add(-25 * time.Hour) }, "expired", true},
		"the plan does not list the key": {func(g *terms) { g.plan.Senders[0].Key = stranger.Public() }, "no StreamClient with this key", true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, test.change)
			ctx, cancel := context.WithCancel(n.context())
			defer cancel()
			config, waited := n.config(""), false
			config.Waiting = func(reason error) {
				if waited = true; reason.Error() != "no answer from "+n.endpoint {
					cancel()
				}
			}
			_, err := Dial(ctx, config)
			fails(t, err, test.cause)
			equal(t, "whether the sender would try again", waited, test.waits)
			n.with(func() { equal(t, "the hellos and frames that the node got", len(n.hellos)+len(n.frames), 0) })
		})
	}
}

func TestAChangeThatFramesCannotOutliveEndsTheSender(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*terms)
		cause  string
	}{
		"a revision changes the source": {func(g *terms) { g.plan.Revision, g.plan.Manifest.Sources[0].Fields[0].From = 3, "w" }, "revision 3 changed the source"},
		"the pipeline is made anew":     {func(g *terms) { g.plan.UID, g.certificate.UID = "new", "new" }, "made anew"},
		"the plan gains Lua":            {func(g *terms) { g.certificate.Key, g.certificate.Flavour = stranger.Public(), wire.Lua }, "gained or lost its Lua steps"},
		"the instance key changes":      {func(g *terms) { g.certificate.Key = stranger.Public() }, "new device key"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, nil)
			s := n.dial("")
			n.interject(wire.Control{Welcome: welcome(t, test.change)})
			select {
			case <-s.done:
			case <-n.context().Done():
				t.Fatal("the sender goes on")
			}
			fails(t, s.Close(n.context()), test.cause)
			n.with(func() { equal(t, "the frames that the node got", len(n.frames), 0) })
		})
	}
}

func TestARevisionThatGoesBackIsNotFollowed(t *testing.T) {
	n := newNode(t, nil)
	s := n.dial("")
	n.interject(wire.Control{Welcome: welcome(t, func(g *terms) { g.plan.Revision, g.plan.Epoch = 1, 1 })})
	n.awaitWait("went back from revision 2 to 1")
	equal(t, "the revision", s.Certificate().Revision, 2)
	check(t, s.Close(n.context()))
}

func TestFramesThatAreNotDurableAreSentAgainAsTheSameBytes(t *testing.T) {
	for name, upset := range map[string]wire.Control{
		"the node restarts":                           {Refusal: &wire.Refusal{Message: "join again"}},
		"it acknowledges frames that were never sent": {Ack: &wire.Ack{Next: 1 << 40, Durable: 1 << 40}},
		"it calls durable what it has not ingested":   {Ack: &wire.Ack{Next: 2, Durable: 3}},
		"it asks for a frame that it called durable":  {Ack: &wire.Ack{}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, nil)
			s := n.dial("")
			check(t, send(s, 1))
			n.await("frame 0 comes", func() bool { return n.ack.Next == 1 })
			n.with(func() { n.ack.Durable = 1 })
			check(t, send(s, 2))
			check(t, send(s, 3))
			n.await("frames 1 and 2 come", func() bool { return n.ack.Next == 3 })

			n.interject(upset)
			n.await("they come again", func() bool { return len(n.frames) >= 5 })
			check(t, s.Close(n.context()))
			n.with(func() {
				equal(t, "the frames that came again", n.frames[3:5], n.frames[1:3])
				equal(t, "the second hello", n.hellos[1], n.hellos[0])
				equal(t, "what is durable", n.ack.Durable, n.ack.Next)
			})
		})
	}
}
