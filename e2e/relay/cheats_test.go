package relay

import (
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
	"tidelock.dev/tidelock/wire"
)

type packet = relaytest.Packet

// cheat changes some of the sealed packets that pass, which count from 0, and is given all so far.
func cheat(changes map[int]func(all []packet) []packet) func(packet) []packet {
	var all []packet
	return func(p packet) []packet {
		if wire.KindOf(p.Payload) != wire.KindBundle {
			return []packet{p}
		}
		if all = append(all, p); changes[len(all)-1] != nil {
			return changes[len(all)-1](all)
		}
		return []packet{p}
	}
}

func drop([]packet) []packet { return nil }

// flip alters the last packet, so far from its end.
func flip(back int) func([]packet) []packet {
	return func(all []packet) []packet {
		p := all[len(all)-1]
		p.Payload = slices.Clone(p.Payload)
		p.Payload[len(p.Payload)-back] ^= 1
		return []packet{p}
	}
}

func retopic(from, to string) func([]packet) []packet {
	return func(all []packet) []packet {
		p := all[len(all)-1]
		p.Topic = strings.Replace(p.Topic, from, to, 1)
		p.Payload = []byte(strings.Replace(string(p.Payload), from, to, 1))
		return []packet{p}
	}
}

type changes = map[int]func([]packet) []packet

func TestASubscriberReportsWhatItsBrokerDoes(t *testing.T) {
	r := start(t, relaytest.Options{})
	for name, test := range map[string]struct {
		changes changes
		got     string
		reports []string
	}{
		"alters a payload": {changes{1: flip(17)}, "0 2 3", []string{`Forged on "ward/a": the delivery does not open`, "Gap on \"ward/a\" from monitor: message 1 is missing"}},
		"alters a letter":  {changes{1: flip(250)}, "0 2 3", []string{"Forged on \"ward/a\": bad signature on letter", "Gap"}},
		"replays":          {changes{2: func(all []packet) []packet { return []packet{all[0], all[2], all[2]} }}, "0 1 2 3", []string{"Repeated on \"ward/a\" from monitor: message 0", "Repeated"}},
		"reorders":         {changes{1: drop, 2: func(all []packet) []packet { return []packet{all[2], all[1]} }}, "0 2 3", []string{"Gap", "Repeated"}},
		"drops some":       {changes{1: drop, 2: drop}, "0 3", []string{"Gap on \"ward/a\" from monitor: messages 1 to 2 are missing"}},
		"drops the first":  {changes{0: drop}, "1 2 3", []string{"Gap on \"ward/a\" from monitor: message 0 is missing"}},
		"drops the last":   {changes{3: drop}, "0 1 2", []string{"Gap on \"ward/a\" from monitor: message 3 is missing"}},
		"changes a topic":  {changes{1: retopic("ward/a", "ward/b")}, "0 2 3", []string{`Misrouted on "ward/a" from monitor: message 1 came on "ward/b"`, "Gap"}},
		"changes a node":   {changes{1: retopic("/edge/", "/other/")}, "0 2 3", []string{`Unattested on "ward/a": a message was dropped`, "Gap"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := r
			r.t = t
			nurse, monitor := r.meddled(cheat(test.changes)).subscriber("nurse"), r.publisher("monitor")
			monitor.Send("ward/a", numbers(0, 4)...)
			check(t, monitor.Close(relaytest.Patient(t)))
			monitor = r.publisher("monitor")
			monitor.Send("ward/end", "end")
			check(t, monitor.Close(relaytest.Patient(t))) // or its last mark could be among the next case's packets
			nurse.Expect(strings.Fields(test.got + " end")...)
			_, troubles := nurse.Got()
			if !slices.EqualFunc(troubles, test.reports, func(got relay.Trouble, want string) bool { return strings.HasPrefix(got.String(), want) }) {
				t.Errorf("it reported %v, and should have %q", troubles, test.reports)
			}
		})
	}
}

func TestASubscriberCannotUseAnothersDelivery(t *testing.T) {
	r := start(t, relaytest.Options{}, func(r *relaytest.Rig) { r.MaySubscribe("porter", "ward/doors") })
	stolen := make(chan packet, 1)
	r.meddled(cheat(changes{0: func(all []packet) []packet { stolen <- all[0]; return all }})).subscriber("nurse")
	porter := r.meddled(cheat(changes{0: func(all []packet) []packet {
		return []packet{{Topic: all[0].Topic, Payload: (<-stolen).Payload}, all[0]}
	}})).subscriber("porter")
	monitor := r.publisher("monitor")
	monitor.Send("ward/a", "private")
	monitor.Send("ward/doors", "open")
	porter.Expect("open")
	porter.Reports(relay.Forged)
}

func TestABrokerThatCutsATopicOffIsReported(t *testing.T) {
	r := start(t, relaytest.Options{Timing: brisk})
	cut := changes{1: drop, 2: drop, 3: drop}
	nurse := r.subscriber("nurse")
	r.meddled(cheat(cut)).publisher("monitor").Send("ward/a", "0", "1")
	if quiet := nurse.Reports(relay.Quiet); quiet.Publisher != "monitor" || quiet.First != 1 {
		t.Errorf("it reported %v", quiet)
	}
	if finding := r.finds("PublisherQuiet"); finding.Sender != "monitor" {
		t.Errorf("the verifier found %+v", finding)
	}
}

func TestAFloodOfPacketsWithNoMessageHidesNoSilence(t *testing.T) {
	r := start(t, relaytest.Options{Timing: brisk})
	var welcome packet
	flood := cheat(changes{1: func(all []packet) []packet { return append(slices.Repeat([]packet{welcome}, 300_000), all[1]) }})
	nurse := r.meddled(func(p packet) []packet {
		if strings.HasSuffix(p.Topic, "/welcome") {
			welcome = p
		}
		return flood(p)
	}).subscriber("nurse")
	r.publisher("monitor").Send("ward/a", "0", "1")
	if quiet := nurse.Reports(relay.Quiet); quiet.First != 1 {
		t.Errorf("it reported %v", quiet)
	}
}

func TestAMarkShowsThatTheLastMessageOfAnOpenPublisherIsMissing(t *testing.T) {
	r := start(t, relaytest.Options{Timing: brisk})
	nurse := r.meddled(cheat(changes{1: drop})).subscriber("nurse")
	r.publisher("monitor").Send("ward/a", "0", "1")
	if gap := nurse.Reports(relay.Gap); gap.First != 1 || gap.Count != 1 {
		t.Errorf("it reported %v", gap)
	}
}

func TestWhatABrokerDoesBeforeTheTAIsRefusedAndFound(t *testing.T) {
	r := start(t, relaytest.Options{})
	nurse := r.subscriber("nurse")
	monitor := r.meddled(cheat(changes{
		1: flip(17), 3: retopic("ward/a", "ward/b"), 5: drop, 7: flip(100), // the last is in the hello's signature
		8: func(all []packet) []packet { return []packet{all[0], all[8], all[8]} },
	})).publisher("monitor")
	monitor.Send("ward/a", numbers(0, 9)...)
	if err := monitor.Close(relaytest.Patient(t)); err == nil || !strings.Contains(err.Error(), "it was altered on its way; and so were 2 more") {
		t.Errorf("the publisher was told %v", err)
	}
	nurse.Expect("0", "2", "4", "6", "8")
	nurse.ReportsOnly(relay.Gap)
	r.Counts("messages_total", "unauthentic", 3)
	r.Counts("messages_total", "repeated", 2)
	report := r.Reports("four gaps", func(report wire.InstanceReport) bool { return report.Open.Count == 4 })
	for i, finding := range report.Open.Findings {
		if finding.State != wire.Partial || finding.Reason != "MessagesMissing" || finding.Sender != "monitor" || finding.Frames != numbers(0, 8)[2*i+1] {
			t.Errorf("finding %d is %+v", i, finding)
		}
	}
}
