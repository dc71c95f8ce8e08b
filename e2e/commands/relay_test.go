package commands

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/client/mqtt"
	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/keyfile"
)

const anonymous = "allow_anonymous true"

func TestTheCommandsThatRelayRunPrintsDeliverAMessage(t *testing.T) {
	w := newWard(newDesk(t), anonymous)
	w.run("--report report.json --evidence audit")
	lines := strings.Split(strings.TrimSpace(w.relay.Stdout()), "\n")
	if len(lines) != 4 {
		t.Fatalf("there should be a command for each client:\n%s", w.relay.Stdout())
	}
	nurse, doctor := w.paste(lines[0]), w.paste(lines[1])
	w.await(nurse, "subscribed")
	w.await(doctor, "subscribed")
	w.paste(lines[3]).Expect(0)
	w.paste(lines[2]).Expect(0)
	w.awaitOutput(nurse, "ward/bed-8/test hello\nward/bed-7/pulse hello\n")
	w.awaitOutput(doctor, "ward/bed-7/pulse hello\n")
	if w.interrupt(nurse, 0); strings.Count(nurse.Stderr(), "only hardware protects") != 1 {
		t.Errorf("trust should be told once:\n%s", nurse.Stderr())
	}
	w.interrupt(doctor, 0)
	w.pub(0, "bed-8", "-t ward/bed-8/note -q 1 -r -m "+marker, "")
	w.says(w.tidelock(2, "relay run relay.yaml --broker mqtt://127.0.0.1:"+w.port).Stderr(), "another relay run uses the folder ward.keys")

	w.interrupt(w.relay, 0)
	w.says(w.relay.Stderr(), "only hardware protects", "messages: 3; verdicts: ")
	w.says(strings.Join(strings.Fields(w.read("report.json")), ""), `"messages":3,`, `"Partial":0,"Incorrect":0,"Pending":0`, `"tee":"simulated"`)
	w.says(w.tidelock(0, "verify audit --fleet-key ward.keys/fleet.pub").Stdout(), "default/relay/ward on node local\n  messages: 3\n", "Verified")
	w.leftNothing()
	if found := program.Holding(t, w.folder, marker); len(found) > 0 {
		t.Errorf("a payload is in %v", found)
	}

	w.says(w.tidelock(2, "relay run relay.yaml --report ward.keys/nurse.key --broker mqtt://127.0.0.1:"+w.port).Stderr(), "would overwrite")

	// The next run has the same keys, so what the broker has retained still opens.
	w.run("")
	w.says(w.relay.Stderr(), "runs revision 2")
	retained := w.sub("nurse", "-t ward/# -C 1 -o json")
	retained.Expect(0)
	w.says(retained.Stdout(), `"retained":true`, marker)
	skipping := w.sub("nurse", "-t ward/# -C 1 -R")
	w.pub(0, "bed-8", "-t ward/bed-8/new -m fresh", "")
	skipping.Expect(0)
	w.same(skipping.Stdout(), "fresh\n")
	w.interrupt(w.relay, 0)
}

func TestPayloadsArriveAsTheyWereGiven(t *testing.T) {
	largest := strings.Repeat("\xff\x00\n", wire.MaxPayloadBytes/3)
	w := newWard(newDesk(t, "largest", largest), anonymous)
	w.run("")
	records, raw := w.sub("nurse", "-t ward/bed-7/+ -q 1 -C 9 -o json -V mqttv311"), w.sub("nurse", "-t ward/bed-7/a -t ward/bed-7/b -q 1 -C 9 -N -V 5")
	began := time.Now()
	w.pub(0, "bed-7", "-q 1 -t ward/bed-7/a -m é<b> --repeat 2 --repeat-delay 0.01 -V 311 -i bed", "")
	w.pub(0, "bed-7", "-q 1 -t ward/bed-7/b -f largest", "")
	w.pub(0, "bed-7", "-q 1 -t ward/bed-7/a -n", "")
	w.pub(0, "bed-7", "-q 1 -t ward/bed-7/a -s", "one\ntwo\n")
	w.pub(0, "bed-7", "-q 1 -t ward/bed-7/a -l", "1\r\n\n3")
	w.says(w.pub(2, "bed-7", "-q 1 -t ward/bed-7/a -l", "4\n"+strings.Repeat("x", wire.MaxPayloadBytes+1)).Stderr(), "line 2 of standard input has more than")
	want := []string{"é<b>", "é<b>", largest, "", "one\ntwo\n", "1", "", "3", "4"}

	if raw.Expect(0); raw.Stdout() != strings.Join(want, "") {
		t.Errorf("got %.200q", raw.Stdout())
	}
	records.Expect(0)
	lines := strings.Split(strings.TrimSpace(records.Stdout()), "\n")
	w.says(lines[1], `{"topic":"ward/bed-7/a","publisher":"bed-7","number":1,"time":"`, `Z","retained":false,"trust":"simulated","payload":"é<b>"}`)
	for i, line := range lines {
		var got struct {
			Time          time.Time
			Payload       string
			PayloadBase64 []byte
		}
		if w.check(json.Unmarshal([]byte(line), &got)); got.Payload+string(got.PayloadBase64) != want[i] || got.Time.Before(began.Truncate(time.Second)) {
			t.Errorf("message %d is %.200s", i, line)
		}
	}
	w.interrupt(w.relay, 0)
}

func TestRefusalsAndLossesAreNoSuccess(t *testing.T) {
	w := newWard(newDesk(t), anonymous)
	w.run("")
	w.says(w.pub(1, "bed-7", "-t ward/bed-8/pulse -m 1", "").Stderr(), `"ward/bed-8/pulse" was refused`)
	w.says(program.Run(t, 1, w.client("sub", "nurse", "-t ward/# -W 1 -C 1")).Stderr(), "1s of -W have passed")
	stranger := w.sub("bed-7", "-t ward/#")
	w.await(stranger, "NoGrant")
	w.interrupt(stranger, 1)

	// At QoS 0 the broker keeps nothing for a subscriber that is away.
	publisher, lines := w.feed("bed-7", "-t ward/bed-7/pulse")
	witness, first := w.sub("doctor", "-t ward/#"), w.sub("nurse", "-t ward/# -c -C 1")
	fmt.Fprintln(lines, "0")
	first.Expect(0)
	fmt.Fprintln(lines, "1")
	w.awaitOutput(witness, "0\n1\n")
	second := w.sub("nurse", "-t ward/# -c -C 1")
	fmt.Fprintln(lines, "2")
	second.Expect(1)
	w.same(first.Stdout()+second.Stdout(), "0\n2\n")
	w.says(second.Stderr(), `Gap on "ward/bed-7/pulse" from bed-7`, "1 Gap")

	// Any client of the broker can write on a subscriber's topic.
	key, err := keyfile.Secret(w.path("ward.keys/doctor.key"))
	w.check(err)
	plain := &mqtt.Client{Config: func() (mqtt.Config, error) {
		return mqtt.Config{Broker: wire.Broker{Scheme: "mqtt", Address: "127.0.0.1:" + w.port}, ClientID: "plain", Window: 1}, nil
	}}
	w.check(plain.Connect(t.Context()))
	defer plain.Close()
	plain.Publish(mqtt.Message{Topic: wire.RelayTopics{Namespace: "default", Name: "ward", Node: "local"}.Out(key.Public().ClientID()) + "ward/bed-7/pulse", Payload: []byte("0")})
	plain.Flush()
	w.await(witness, "Forged")
	w.awaitOutput(witness, "0\n1\n2\n")
	w.interrupt(witness, 1)

	// A new run's verifier has no record of what a publisher gave to the one before.
	w.interrupt(w.relay, 0)
	w.run("--evidence audit")
	fmt.Fprintln(lines, "3")
	w.check(lines.Close())
	publisher.Expect(0)
	w.await(w.relay, "Partial: MessagesMissing: ")
	w.interrupt(w.relay, 1)
	w.says(w.relay.Stderr(), `publisher "bed-7"`, "not every verdict is Verified")
	w.says(w.tidelock(1, "verify audit").Stdout(), "MessagesMissing")
}

func TestSavingARelaysFileMakesARevision(t *testing.T) {
	w := newWard(newDesk(t), anonymous)
	w.run("")
	file := w.read("relay.yaml")
	w.write("relay.yaml", strings.Replace(file, "bed-7/+", "bed-7/#/+", 1))
	w.await(w.relay, "# only as the last; revision 1 stays")
	w.write("relay.yaml", strings.ReplaceAll(file, "ward", "hall"))
	w.await(w.relay, "needs a new run; revision 1 stays")
	w.write("relay.yaml", strings.ReplaceAll(file, "bed-8", "bed-9"))
	w.await(w.relay, "runs revision 2")
	lines := strings.Split(strings.TrimSpace(w.relay.Stdout()), "\n")
	if w.says(lines[len(lines)-1], "bed-9.key"); len(lines) != 5 {
		t.Errorf("only the new client's command should be added:\n%s", w.relay.Stdout())
	}
	w.paste(lines[len(lines)-1]).Expect(0)
	w.pub(1, "bed-8", "-t ward/bed-8/pulse -n", "")
	w.await(w.relay, "no_grant")
	w.interrupt(w.relay, 0)
}

func TestASubscriberGoesOnWhereItStoppedAtABrokerWithTLSAndALogin(t *testing.T) {
	d := newDesk(t, "password", "se/cret\r\n", "users", "")
	program.Certify(t, d.folder)
	program.Debian(t, d.folder, "mosquitto_passwd", "-b", "users", "ward", "se/cret").Expect(0)
	w := newWard(d, "password_file users\ncafile tls.crt\ncertfile tls.crt\nkeyfile tls.key\nrequire_certificate true")
	const tls = " --cafile tls.crt --cert tls.crt --tls-key tls.key"
	w.run("--broker mqtts://127.0.0.1:" + w.port + " -u ward --password-file password" + tls)
	w.reach += tls
	w.says(w.pub(1, "bed-7", "-u ward -P wrong -t ward/bed-7/a -n", "").Stderr(), "mqtts://127.0.0.1")

	w.reach += " -u ward -P se/cret"
	w.sub("nurse", "-t ward/# -c -q 1 -E").Expect(0)
	w.paste(strings.Split(w.relay.Stdout(), "\n")[2]).Expect(0)
	w.pub(0, "bed-7", "-q 1 -t ward/bed-7/a -l", "1\n2\n3\n")
	first := w.sub("nurse", "-t ward/# -c -q 1 -C 2")
	first.Expect(0)
	w.reach = "-L mqtts://ward:se%2Fcret@127.0.0.1:" + w.port + "/ward/#" + tls
	second := w.sub("nurse", "-c -q 1 -C 2")
	second.Expect(0)
	w.same(first.Stdout()+second.Stdout(), "hello\n1\n2\n3\n")
	w.interrupt(w.relay, 0)
}

func TestWrongRelayCommands(t *testing.T) {
	key := wire.NewSecret()
	w := newWard(newDesk(t, "p.yaml", totals, "a.key", string(key.Export()), "large", strings.Repeat("x", wire.MaxPayloadBytes+1)), anonymous)
	program.Certify(t, w.folder)
	w.write("wrong.yaml", strings.Replace(w.read("relay.yaml"), "[ward/bed-8/+]", "[hall/bed-8/+]", 1))
	keys := " --key a.key --fleet-key " + key.Public().String() + " "
	pub, sub, url := "relay pub ward "+w.reach+keys, "relay sub ward "+w.reach+keys, "mqtt://127.0.0.1:"+w.port
	for line, says := range map[string]string{
		pub + "-t a -n -q 2":                             "does not offer QoS 2",
		sub + "-t a -q 3":                                "must be 0 or 1",
		pub + "-t a/+ -n":                                "cannot hold + or #",
		sub + "-t a/#/b":                                 "# only as the last",
		pub + "-t a -t b -n":                             "takes one topic",
		pub + "-n":                                       "a topic is required",
		pub + "-t a":                                     "exactly one of -m",
		pub + "-t a -n -m x":                             "exactly one of -m",
		pub + "-t a -l --repeat 2":                       "cannot go with -l",
		pub + "-t a -f large":                            "large has more than",
		pub + "-t a -n -V mqttv31":                       "it must be 5, 311",
		pub + "-t a -n --key tls.key":                    "goes in --tls-key",
		pub + "-t a -n -P hidden":                        "a password needs -u",
		pub + "-t a -n -L " + url:                        "leave out -h and -p",
		pub + "-t a -n -h " + url:                        "give a URL to -L",
		pub + "-t a -n --namespace A":                    "cannot name a relay",
		sub + "-t a -o csv":                              "text or json",
		sub + "-t a -C 0":                                "at least 1",
		sub + "-t a -W soon":                             "a number of seconds",
		"relay sub ward -L me:hidden@/a" + keys:          "-L must be a URL",
		"run relay.yaml":                                 "use tidelock relay run",
		"run relay.yaml -i large":                        "use tidelock relay run",
		"relay run p.yaml --broker " + url:               "use tidelock run",
		"relay run wrong.yaml --broker " + url:           "wrong.yaml:22: spec.publish[0].topics[0]",
		"check wrong.yaml":                               "wrong.yaml:22: spec.publish[0].topics[0]",
		"relay run relay.yaml --tee sgx --broker " + url: "simulated or optee",
		"relay run relay.yaml --broker mqtt://me:hidden@127.0.0.1:" + w.port: "use --username",
	} {
		if p := w.tidelock(2, line); !strings.Contains(p.Stderr(), says) || strings.Contains(p.Stderr(), "hidden") || p.Stdout() != "" {
			t.Errorf("%s should say %q, and says:\n%s%s", line, says, p.Stdout(), p.Stderr())
		}
	}
	if _, err := os.Stat(w.path("ward.keys")); err == nil {
		t.Error("a wrong command made keys")
	}
	checked := w.tidelock(0, "check relay.yaml")
	w.says(checked.Stdout()+checked.Stderr(), "Relay default/ward", "publishes on", "4 client(s), such as bed-7, have no publicKey")
	w.says(w.tidelock(1, pub+"-t a -n --timeout 1").Stderr(), "no node has announced it")
	w.says(w.tidelock(0, "relay pub --help").Stdout(), "-h, --host")
}
