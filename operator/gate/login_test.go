package gate_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"tidelock.dev/tidelock/operator/gate"
	"tidelock.dev/tidelock/operator/gate/gatetest"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

func TestLoginsThatAreRefused(t *testing.T) {
	r := newRig(t)
	r.pipeline("rooms")
	sender, _ := r.client("sender")
	reader, _ := r.client("reader", "rooms")
	r.enter(bus.Access{Reader: reader}) // so the gate has seen both
	fleet, now := r.fleet.Public(), time.Now()
	_, proof, _ := strings.Cut(sender.LoginToken(fleet, now), ".")

	for name, token := range map[string]string{
		"no token":                      "",
		"nonsense":                      "a.b.c",
		"a token for the API server":    must(gatetest.Token(r.ctx, cluster.Client, agents, "edge-1", "https://kubernetes.default.svc")),
		"another account's token":       must(gatetest.Token(r.ctx, cluster.Client, client.ObjectKey{Namespace: "default", Name: "other"}, "edge-1", gatetest.Audience)),
		"a namesake in another place":   must(gatetest.Token(r.ctx, cluster.Client, client.ObjectKey{Namespace: r.namespace, Name: agents.Name}, "edge-1", gatetest.Audience)),
		"a token that no pod holds":     must(gatetest.Token(r.ctx, cluster.Client, agents, "", gatetest.Audience)),
		"a key of no StreamClient":      wire.NewSecret().LoginToken(fleet, now),
		"a key that may read nothing":   sender.LoginToken(fleet, now),
		"a proof made with another key": reader.Public().String() + "." + proof,
		"a proof for another fleet":     reader.LoginToken(sender.Public(), now),
		"an old proof":                  reader.LoginToken(fleet, now.Add(-2*wire.MaxLoginSkew)),
		"a proof made for later":        reader.LoginToken(fleet, now.Add(2*wire.MaxLoginSkew)),
	} {
		if _, err := r.dial(bus.Access{Node: "edge-1", TokenFile: r.tokenFile(token)}); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAClientTrustsOnlyItsFleetsServerOrAGivenRoot(t *testing.T) {
	r := newRig(t)
	access := r.agentAccess("edge-1")
	access.URL, access.Fleet = r.url, wire.NewSecret().Public()
	if _, err := bus.Dial(r.ctx, access); err == nil || !strings.Contains(err.Error(), "not signed by this fleet key") {
		t.Errorf("another fleet's server: %v", err)
	}
	access.CAFile = filepath.Join(r.folder, gate.RootCertificate)
	must(bus.Dial(r.ctx, access)).Close()

	_, err := bus.Dial(r.ctx, bus.Access{URL: strings.Replace(r.url, "tls:", "nats:", 1), Fleet: r.fleet.Public(), Reader: wire.NewSecret()})
	if err == nil || !strings.Contains(err.Error(), "start the URL with tls://") {
		t.Errorf("a URL that does not ask for TLS: %v", err)
	}
}

func TestAReaderGetsOnlyItsPipelines(t *testing.T) {
	r := newRig(t)
	rooms, pumps := r.pipeline("rooms"), r.pipeline("pumps")
	key, object := r.client("dashboard", "rooms", "later")
	reader := r.enter(bus.Access{Reader: key})
	r.eventually("the gate knows the pipeline", func() bool { return must(reader.Resolve(r.ctx, r.namespace+"/rooms")) == rooms })
	if uid, err := reader.Resolve(r.ctx, r.namespace+"/later"); uid != "" || err != nil {
		t.Errorf("a pipeline that does not exist is %q, %v", uid, err)
	}
	for _, name := range []string{r.namespace + "/pumps", "default/rooms", r.namespace + "/none"} {
		if _, err := reader.Resolve(r.ctx, name); !errors.Is(err, bus.ErrRefused) {
			t.Errorf("resolving %s: %v", name, err)
		}
	}
	for _, subject := range []string{bus.PipelineSubjects(pumps), "tidelock.data.>"} {
		if err := reader.Follow(r.ctx, subject, time.Time{}, nil); err == nil || !strings.Contains(err.Error(), "the gate refused") {
			t.Errorf("following %s: %v", subject, err)
		}
	}
	instance := wire.Instance{UID: rooms, Node: bus.ReaderCaller(key.Public()).ID}
	r.put(bus.Plans, bus.InstanceKey(instance), "a node that is named after the reader")
	for _, subject := range []string{bus.LogSubject(instance), bus.VerdictSubject(instance), bus.EvidencePrefix + instance.Node} {
		if _, err := reader.Request(r.ctx, subject, nil); !errors.Is(err, bus.ErrRefused) {
			t.Errorf("publishing on %s: %v", subject, err)
		}
	}

	got, ended := make(chan string, 1<<16), make(chan error, 1)
	go func() {
		ended <- reader.Follow(r.ctx, bus.PipelineSubjects(rooms), time.Time{}, func(m bus.Message) error {
			got <- string(m.Data)
			return nil
		})
	}()
	must(r.centre.JetStream.Publish(r.ctx, bus.VerdictSubject(wire.Instance{UID: pumps, Node: "edge-1"}), []byte("pumps")))
	must(r.centre.JetStream.Publish(r.ctx, bus.VerdictSubject(instance), []byte("rooms")))
	if first := receive(r, got); first != "rooms" {
		t.Errorf("the reader got %q", first)
	}

	r.check(cluster.Client.Delete(r.ctx, object))
	r.eventually("the reader is cut off", func() bool {
		must(r.centre.JetStream.Publish(r.ctx, bus.VerdictSubject(instance), nil))
		return len(ended) > 0
	})
	if err := <-ended; !errors.Is(err, bus.ErrRefused) {
		t.Errorf("it ended with %v", err)
	}
}
