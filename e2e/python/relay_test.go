package python

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
	"tidelock.dev/tidelock/wire"
)

// A ward is a relay with real Mosquitto and a real agent. "monitor" may publish on ward/#, and "nurse" subscribe.
// Python runs in the broker's folder, which has the keys.
type ward struct {
	*relaytest.Rig
	t *testing.T
}

func newWard(t *testing.T, options relaytest.Options) ward {
	t.Parallel()
	w := ward{relaytest.Start(t, options), t}
	w.MayPublish("monitor", "ward/#")
	w.MaySubscribe("nurse", "ward/#")
	w.Revise()
	check(t, os.WriteFile(w.path("fleet.pub"), []byte(w.Fleet.Public().String()), 0o600))
	for _, client := range []string{"monitor", "nurse"} {
		check(t, os.WriteFile(w.path(client+".key"), w.Key(client).Export(), 0o600))
	}
	return w
}

func (w ward) path(name string) string { return filepath.Join(w.Broker.Folder, name) }

func (w ward) start(role string, broker wire.Broker, arguments ...string) *script {
	return startScript(w.t, w.Broker.Folder, "relay.py", append([]string{role, broker.String()}, arguments...)...)
}

func (w ward) subscription() relay.SubscriberConfig {
	return relay.SubscriberConfig{Config: w.Config("nurse"), Filters: []string{"ward/#"}, QoS: 1}
}

// publishes has a script publish on ward/a, and waits until it has.
func (s *script) publishes(texts ...string) {
	for _, text := range texts {
		must(io.WriteString(s.input, "ward/a "+text+"\n"))
	}
	s.prints(fmt.Sprintf("sent %.8s\n", texts[len(texts)-1]))
}

// gets waits for a subscriber to end. It must have printed these lines, leaving out any report of a kind that is allowed.
func (s *script) gets(want []string, allowed ...relay.TroubleKind) {
	s.t.Helper()
	s.Expect(0)
	got := slices.DeleteFunc(strings.Split(strings.TrimSpace(s.Stdout()), "\n")[1:], func(line string) bool {
		return slices.Contains(allowed, relay.TroubleKind(strings.Fields(line)[0]))
	})
	same(s.t, "what the subscriber printed", strings.Join(got, "\n"), strings.Join(want, "\n"))
}

// lines are what a subscriber prints for the monitor's first texts on ward/a.
func lines(texts ...string) (printed []string) {
	for i, text := range texts {
		printed = append(printed, fmt.Sprint("monitor ward/a ", i, " ", text))
	}
	return printed
}

func numbers(from, to int) (texts []string) {
	for ; from < to; from++ {
		texts = append(texts, fmt.Sprint(from))
	}
	return texts
}

func TestPythonAndGoHearEachOtherThroughARelay(t *testing.T) {
	w := newWard(t, relaytest.Options{Secure: true})
	texts := []string{"21.5", "größe", strings.Repeat("x", wire.MaxPayloadBytes)}
	for version, qos := range map[string]string{"5": "1", "3.1.1": "0"} {
		inPython, inGo := w.start("subscribe", w.Broker.Broker, version, "nurse", qos), relaytest.Subscribe(t, w.subscription())
		monitor := w.start("publish", w.Broker.Broker, version, "monitor", qos)
		inPython.prints("subscribed")
		monitor.publishes(texts...)
		monitor.goOn()
		monitor.Expect(0)
		inGo.Expect(texts...)
		inGo.Stop()
		inGo.ReportsOnly()

		other := relaytest.Publish(t, w.Config("monitor"))
		other.Send("ward/a", texts...)
		other.Send("ward/end", "")
		check(t, other.Close(relaytest.Patient(t)))
		inPython.gets(slices.Concat(lines(texts...), lines(texts...)))
	}
	report := w.Nodes[0].Reports("that all runs have ended", func(report wire.InstanceReport) bool {
		return report.Rows.Read == 14 && report.Results.Verified > 0 && report.Publishers == 0
	})
	if len(report.Findings) > 0 {
		t.Errorf("the verifier found %+v", report.Findings)
	}
}

func TestPythonSaysWhyItCannotLogInToItsBroker(t *testing.T) {
	w := newWard(t, relaytest.Options{Secure: true})
	fails := func(want string) {
		monitor := w.start("publish", w.Broker.Broker, "5", "monitor", "1")
		if monitor.Expect(1); !regexp.MustCompile(want).MatchString(monitor.Stderr()) {
			t.Errorf("it says %q, and should say %q", monitor.Stderr(), want)
		}
	}
	check(t, os.WriteFile(w.path("password"), []byte("wrong\r\n"), 0o600))
	fails("^RefusedError: .* the broker refuses the login")
	other := t.TempDir()
	program.Certify(t, other)
	check(t, os.Rename(filepath.Join(other, "tls.crt"), w.path("ca.crt")))
	fails("^TrustError: .* the broker's certificate is not trusted")
}

func TestARelayRefusesAPublisherWithNoGrant(t *testing.T) {
	w := newWard(t, relaytest.Options{})
	nurse, intruder := relaytest.Subscribe(t, w.subscription()), w.start("publish", w.Broker.Broker, "5", "nurse", "1")
	intruder.publishes("refused")
	intruder.goOn()
	intruder.Expect(1)
	same(t, "its error", intruder.Stderr(), "RefusedError: a message on 'ward/a' was refused by relay default/ward: no StreamClient with this key may publish there\n")
	relaytest.Publish(t, w.Config("monitor")).Send("ward/a", "granted")
	nurse.Expect("granted")
}

func TestPythonOutlastsItsBroker(t *testing.T) {
	for _, version := range []string{"5", "3.1.1"} {
		t.Run(version, func(t *testing.T) {
			w := newWard(t, relaytest.Options{})
			nurse, monitor := w.start("subscribe", w.Broker.Broker, version, "nurse", "1"), w.start("publish", w.Broker.Broker, version, "monitor", "1")
			nurse.prints("subscribed")
			for sent := 0; sent < 1200; sent += 600 {
				// It is stopped with messages in every queue, and more come while it is away.
				monitor.publishes(numbers(sent, sent+400)...)
				w.Broker.Stop()
				monitor.publishes(numbers(sent+400, sent+600)...)
				w.Broker.Start()
				nurse.prints(fmt.Sprint("monitor ward/a ", sent+400, " "))
			}
			must(io.WriteString(monitor.input, "ward/end end\n\n"))
			monitor.Expect(0)
			nurse.gets(lines(numbers(0, 1200)...), relay.Repeated)
		})
	}
}

func TestPythonReportsWhatItsBrokerDoes(t *testing.T) {
	w := newWard(t, relaytest.Options{})
	var all []relaytest.Packet
	nurse := w.start("subscribe", relaytest.Meddle(t, w.Broker, func(p relaytest.Packet) []relaytest.Packet {
		if wire.KindOf(p.Payload) != wire.KindBundle {
			return []relaytest.Packet{p}
		}
		switch all = append(all, p); len(all) - 1 {
		case 1:
			p.Payload[len(p.Payload)-17] ^= 1
		case 2:
			return []relaytest.Packet{p, all[0]}
		case 3:
			p.Topic = strings.Replace(p.Topic, "ward/a", "ward/b", 1)
		case 5:
			return nil
		}
		return []relaytest.Packet{p}
	}), "3.1.1", "nurse", "1")
	nurse.prints("subscribed")
	monitor := relaytest.Publish(t, w.Config("monitor"))
	monitor.Send("ward/a", numbers(0, 6)...)
	check(t, monitor.Close(relaytest.Patient(t)))
	relaytest.Publish(t, w.Config("monitor")).Send("ward/end", "")
	sent := lines(numbers(0, 6)...)
	nurse.gets([]string{
		sent[0], "Forged ward/a 0", "Gap ward/a 1", sent[2], "Repeated ward/a 0", "Misrouted ward/a 3", "Gap ward/a 3", sent[4], "Gap ward/a 5",
	})
}

// What waits for a subscriber that is away was relayed under an older revision, so each grant needs the node's proof.
func TestPythonGoesOnFromItsStateFileAfterARevocation(t *testing.T) {
	w := newWard(t, relaytest.Options{})
	w.MayPublish("removed", "ward/#")
	w.Revise()
	subscribe := func() *script { return w.start("subscribe", w.Broker.Broker, "5", "nurse", "1", "python.state") }
	nurse, monitor, removed := subscribe(), relaytest.Publish(t, w.Config("monitor")), relaytest.Publish(t, w.Config("removed"))
	nurse.prints("subscribed")
	monitor.Send("ward/a", "present")
	monitor.Send("ward/end", "")
	sent := lines("present", "away")
	nurse.gets(sent[:1])

	removed.Send("ward/b", "away")
	check(t, removed.Flush(relaytest.Patient(t)))
	monitor.Send("ward/a", "away")
	monitor.Send("ward/end", "")
	check(t, monitor.Flush(relaytest.Patient(t)))
	w.Revoke("removed")
	w.Revise()
	program.Eventually(t, "the broker has the new welcome", func() (string, bool) { return "", monitor.Certificate().Revision == w.Revision })
	subscribe().gets([]string{"Revoked ward/b 0", sent[1]})

	config := w.subscription()
	config.StateFile = w.path("go.state")
	relaytest.Subscribe(t, config).Stop()
	ofGo, ofPython := must(os.ReadFile(config.StateFile)), must(os.ReadFile(w.path("python.state")))
	confused := w.start("subscribe", w.Broker.Broker, "5", "nurse", "1", "go.state")
	confused.Expect(1)
	config.StateFile = w.path("python.state")
	_, err := relay.DialSubscriber(relaytest.Patient(t), config)
	if !strings.Contains(confused.Stderr(), "a Go subscriber") || !strings.Contains(fmt.Sprint(err), `it holds "tidelock relay-subscriber-python 1"`) {
		t.Errorf("given each other's files, Python says %q and Go %q", confused.Stderr(), err)
	}
	if !bytes.Equal(ofGo, must(os.ReadFile(w.path("go.state")))) || !bytes.Equal(ofPython, must(os.ReadFile(config.StateFile))) {
		t.Error("one has changed the other's file")
	}
}
