package relay

import (
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
)

func TestTheWard(t *testing.T) {
	seconds, pace := 10, 100*time.Millisecond
	if *full {
		seconds, pace = 30, time.Second
	}
	ward := relaytest.NewWard(t, 50, seconds)
	r := relaytest.Start(t, relaytest.Options{Secure: true})
	for _, member := range ward.Members() {
		if member.Publishes {
			r.MayPublish(member.Name, member.Filters...)
		} else {
			r.MaySubscribe(member.Name, member.Filters...)
		}
	}
	r.Revise()
	spy := r.Broker.Tool("mosquitto_sub", "-t", "#", "-q", "1", "-F", "%t %x")
	program.Eventually(t, "mosquitto_sub has subscribed", func() (string, bool) { return spy.Stdout(), strings.Contains(spy.Stdout(), "/welcome ") })

	busy := r.Nodes[0].Agent.Busy()
	delays := ward.Play(r.Config, pace)
	slices.Sort(delays)
	t.Logf("%d deliveries: delay %v at the median and %v at the 99th percentile; the agent was busy for %v of %v",
		len(delays), delays[len(delays)/2], delays[len(delays)*99/100], r.Nodes[0].Agent.Busy()-busy, pace*time.Duration(seconds))
	rig{Rig: r, Node: r.Nodes[0], t: t}.verified(ward.Beds * seconds)

	// It would show what there is to see.
	r.Broker.Tool("mosquitto_pub", "-t", "plain", "-q", "1", "-m", string(ward.Message(0, 0))).Expect(0)
	program.Eventually(t, "mosquitto_sub has seen it all", func() (string, bool) { return "", strings.Contains(spy.Stdout(), "\nplain ") })
	var packets int
	for line := range strings.Lines(spy.Stdout()) {
		topic, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		payload, _ := hex.DecodeString(text) // the last line may be cut
		if packets++; showsECG(payload) != (topic == "plain") && strings.HasSuffix(line, "\n") {
			t.Fatalf("mosquitto_sub saw on %s: %q", topic, payload)
		}
	}
	if packets < 3*ward.Beds*seconds {
		t.Errorf("mosquitto_sub saw only %d packets", packets)
	}
	if found := program.Holding(t, r.Folder, "patient-"); found != nil || strings.Contains(r.Nodes[0].Agent.Stderr(), "patient-") {
		t.Errorf("the node or the centre has content, in %v or in its log", found)
	}
}

// showsECG matches a patient's name, or any five samples in a row.
var showsECG = regexp.MustCompile(`patient|(\d{3,4},){5}`).Match
