package cluster

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/cli/view"
	"tidelock.dev/tidelock/e2e/program"
)

const (
	// labHost is this machine's address in the lab's network, which pods can reach.
	labHost   = "10.200.0.1"
	wardLabel = "e2e.tidelock.dev/ward"
	wardRelay = `
apiVersion: tidelock.dev/v1alpha1
kind: StreamRelay
metadata: {name: ward}
spec:
  placement: {nodeSelector: {` + wardLabel + `: "true"}}
  broker: {url: %q}
  topics: ["ward/#"]
  freshness: 10m # a verdict is not to be Stale because this machine is busy
`
)

// A ward is a relay on both edge nodes, beside a Mosquitto outside the cluster. It goes when its step ends.
type ward struct {
	*rig
	broker string
	// keys is the folder of its clients' keys.
	keys string
}

func relayServesEachSubscriberItsOwn(r *rig) {
	w := r.newWard(map[string]string{
		"bed-0": "--publish=ward=ward/bed-0/+", "nurse-0": "--subscribe=ward=ward/bed-0/#",
		"bed-1": "--publish=ward=ward/bed-1/+", "nurse-1": "--subscribe=ward=ward/bed-1/#",
		"doctor": "--subscribe=ward=#",
	})
	// Each asks for everything, and only its grant narrows that.
	subscribers := map[string]*program.Process{}
	for _, name := range []string{"nurse-0", "nurse-1", "doctor"} {
		subscribers[name] = r.start(w.command("sub", name, "-v", "-t", "ward/#")...)
	}
	for name, s := range subscribers {
		r.await(name+" has subscribed", func() error { return unless(strings.Contains(s.Stderr(), "subscribed to"), "%s", s.Stderr()) })
	}
	var sent [2]string
	for bed := range sent {
		lines, err := w.publish(bed, 0, 200)
		r.check(err)
		sent[bed] = lines
	}
	expect := func(name string, want [2]string) {
		r.await(name+" has exactly its own messages, in order", func() error {
			var got [2]string
			for line := range strings.Lines(subscribers[name].Stdout()) {
				if strings.HasPrefix(line, "ward/bed-0/") {
					got[0] += line
				} else {
					got[1] += line
				}
			}
			return unless(got == want, "it printed\n%s%s", subscribers[name].Stdout(), subscribers[name].Stderr())
		})
	}
	expect("nurse-0", [2]string{sent[0], ""})
	expect("nurse-1", [2]string{"", sent[1]})
	expect("doctor", sent)

	r.shows([]string{"kubectl", "get", "streamrelay", "ward"}, "True", "Verified", "simulated")
	r.await("status shows the relay as Verified", func() error {
		status, failed := r.status()
		verified := func(relay view.Relay) bool { return relay.Name == "ward" && relay.Verdict == v1alpha1.VerdictVerified }
		return errors.Join(failed, unless(slices.ContainsFunc(status.Relays, verified), "it has %+v", status.Relays))
	})

	r.run("kubectl", "delete", "streamclient/bed-0", "streamclient/nurse-1")
	w.awaitClients(3)
	if _, err := w.publish(0, 200, 1); err == nil || !strings.Contains(err.Error(), "no StreamClient with this key may publish") {
		r.Fatalf("the deleted publisher got: %v", err)
	}
	more, err := w.publish(1, 200, 10)
	r.check(err)
	expect("doctor", [2]string{sent[0], sent[1] + more})
	expect("nurse-1", [2]string{"", sent[1]})
}

// newWard takes each client's flag for `tidelock client new`.
func (r *rig) newWard(clients map[string]string) *ward {
	r.lab("exec", "true") // which skips the step on another cluster, whose pods may have no way to this machine
	w := &ward{r, r.startBroker(), r.TempDir()}
	manifests := fmt.Sprintf(wardRelay, w.broker)
	for name, grant := range clients {
		manifests += "---\n" + r.run("tidelock", "client", "new", name, "--key", w.key(name), grant)
	}
	for _, node := range r.edges {
		r.label(node, wardLabel, true)
		r.Cleanup(func() { r.label(node, wardLabel, false) })
	}
	r.apply(manifests)
	r.Cleanup(func() {
		_, err := r.try(manifests, "kubectl", "delete", "--ignore-not-found", "-f", "-")
		r.check(err)
	})
	w.awaitClients(len(clients))
	return w
}

// startBroker returns its URL. The lab's network is the suite's alone, so the usual port is free.
func (r *rig) startBroker() string {
	folder, address := r.TempDir(), net.JoinHostPort(labHost, "1883")
	r.check(os.WriteFile(filepath.Join(folder, "mosquitto.conf"), []byte("listener 1883 "+labHost+"\nallow_anonymous true\nuser root\n"), 0o600))
	broker := program.Debian(r.T, folder, "mosquitto", "-c", "mosquitto.conf")
	r.await("Mosquitto listens", func() error {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return fmt.Errorf("%w\n%s", err, broker.Stderr())
		}
		return connection.Close()
	})
	return "mqtt://" + address
}

// awaitClients waits until both nodes have proved that they run a plan with this many clients. Their revisions may differ.
func (w *ward) awaitClients(count int) {
	w.Helper()
	w.await("the relay has rolled out", func() error {
		relay := get[v1alpha1.StreamRelay](w.rig, "default", "ward")
		status := relay.Status
		return errors.Join(holds(v1alpha1.ConditionReady, relay, status.Progress),
			unless(int(status.Clients) == count && int(status.Instances.Running) == len(w.edges), "it has %d clients, on %+v", status.Clients, status.Instances))
	})
}

func (w *ward) key(name string) string { return filepath.Join(w.keys, name+".key") }

func (w *ward) command(verb, name string, flags ...string) []string {
	return append([]string{"tidelock", "relay", verb, "ward", "-L", w.broker, "-q", "1", "--key", w.key(name)}, flags...)
}

// publish sends numbered messages through the bed's own node, and returns them as `sub -v` prints them.
func (w *ward) publish(bed, first, count int) (printed string, _ error) {
	name, input := fmt.Sprint("bed-", bed), ""
	topic := "ward/" + name + "/pulse"
	for i := first; i < first+count; i++ {
		payload := fmt.Sprintf("beat %d of %s\n", i, name)
		input, printed = input+payload, printed+topic+" "+payload
	}
	_, err := w.try(input, w.command("pub", name, "--node", w.edges[bed], "-t", topic, "-l")...)
	return printed, err
}
