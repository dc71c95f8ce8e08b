package gate

import (
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"tidelock.dev/tidelock/wire/bus"
)

func TestEachCallerHasItsOwnRate(t *testing.T) {
	g := &gate{Config: Config{Bus: &bus.Bus{}, Log: slog.New(slog.DiscardHandler)}, usage: lru.New(maxCallers)}
	noisy, quiet := bus.NodeCaller("noisy"), bus.NodeCaller("quiet")
	g.usageOf(noisy).rate.SetLimit(rate.Every(time.Hour)) // so that the test's own speed does not count
	accepted := requestsTotal.WithLabelValues(bus.NodeKind, "accepted")
	passed := func(caller bus.Caller, requests int) int {
		before := testutil.ToFloat64(accepted)
		for range requests {
			g.serve(t.Context(), &nats.Msg{Subject: caller.Prefix() + bus.ChallengePrefix + caller.ID, Reply: caller.Inbox() + ".x"})
		}
		return int(testutil.ToFloat64(accepted) - before)
	}
	if got := passed(noisy, 2*requestsBurst); got != requestsBurst {
		t.Errorf("%d requests of a flood passed, want %d", got, requestsBurst)
	}
	if got := passed(quiet, 10); got != 10 {
		t.Errorf("%d of another node's 10 requests passed", got)
	}
}

func TestALoginGivesOnePrefixAndOneInboxForAnHourAtMost(t *testing.T) {
	for _, caller := range []bus.Caller{bus.NodeCaller("a"), {Kind: bus.ReaderKind, ID: "a"}} {
		claims := new(gate).rights("user", caller)
		if left := time.Until(time.Unix(claims.Expires, 0)); left < 25*time.Minute || left > time.Hour {
			t.Errorf("a %s's login lasts %v", caller.Kind, left)
		}
		pub, sub := claims.Pub.Allow, claims.Sub.Allow
		if len(pub) != 1 || pub[0] != "tidelock.gate."+caller.Kind+".a.>" || len(sub) != 1 || sub[0] != "tidelock.inbox."+caller.Kind+".a.>" {
			t.Errorf("a %s may publish on %v and subscribe to %v", caller.Kind, pub, sub)
		}
	}
}
