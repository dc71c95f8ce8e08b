package python

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"strings"
	"testing"

	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
	"tidelock.dev/tidelock/wire"
)

// manual returns the code in one language that docs/sdk.md has under a heading.
func manual(t *testing.T, heading, language string) (code string) {
	_, section, _ := strings.Cut(string(must(os.ReadFile(program.Root(t, "docs", "sdk.md")))), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		code += block[1]
	}
	if code == "" {
		t.Fatalf("the page has no %s under %s", language, heading)
	}
	return code
}

// The page's programs run as they stand, but for their addresses.
func TestTheManual(t *testing.T) {
	r := newRig(t)
	r.place("room-temperature", program.Root(t, "examples", "room-temperature", "pipeline.yaml"), 1)
	r.write("gateway.key", string(r.client.Export()))
	r.write("dashboard.key", string(r.client.Export()))
	code := strings.NewReplacer("tcp://edge-1:7447", r.endpoint, "tls://centre:4222", r.url).Replace(manual(t, "Python", "python"))
	same(t, "the manual", program.Run(t, 0, python(t, r.folder, "-c", code)).Stdout(), manual(t, "Python", "text"))
}

func TestTheManualOnRelays(t *testing.T) {
	w := newWard(t, relaytest.Options{})
	want := manual(t, "Relays", "text")
	code := strings.ReplaceAll(manual(t, "Relays", "python"), "mqtts://broker.ward.example", w.Broker.String())
	same(t, "in Python", program.Run(t, 0, python(t, w.Broker.Folder, "-c", code)).Stdout(), want)

	var printed strings.Builder
	check(t, inGo(relaytest.Patient(t), &printed, w.Broker.Broker, w.Fleet.Public(), w.Key("monitor"), w.Key("nurse")))
	same(t, "in Go", printed.String(), want)
	source := strings.ReplaceAll(string(must(os.ReadFile("manual_test.go"))), "\n\t", "\n")
	if !strings.Contains(source, manual(t, "Relays", "go")) {
		t.Error("the page's Go is not that of inGo")
	}
}

func inGo(ctx context.Context, out io.Writer, broker wire.Broker, fleet wire.Public, monitorKey, nurseKey *wire.Secret) error {
	config := relay.Config{Broker: broker, Relay: "default/ward", Fleet: fleet, Key: nurseKey}
	subscriber, err := relay.DialSubscriber(ctx, relay.SubscriberConfig{
		Config: config, Filters: []string{"ward/+/pulse"}, QoS: 1, Report: func(t relay.Trouble) { log.Print(t) },
	})
	if err != nil {
		return err
	}
	defer func() { _ = subscriber.Close() }()

	config.Key = monitorKey
	publisher, err := relay.DialPublisher(ctx, config)
	if err != nil {
		return err
	}
	err = publisher.Publish(ctx, relay.Message{Topic: "ward/bed-7/pulse", Payload: []byte("72"), QoS: 1})
	if err := errors.Join(err, publisher.Close(ctx)); err != nil {
		return err
	}

	message, err := subscriber.Next(ctx)
	if err == nil {
		_, err = fmt.Fprintln(out, message.Publisher, message.Topic, string(message.Payload))
	}
	return err
}
