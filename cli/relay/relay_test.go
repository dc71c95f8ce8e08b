package relay

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"tidelock.dev/tidelock/client/relay"
)

// Nothing here connects.
func TestFlagsNameTheBrokerThatMosquittosWould(t *testing.T) {
	for line, want := range map[string]string{
		"-h Broker.example":                        "mqtt://broker.example:1883",
		"-h broker.example -p 8883":                "mqtts://broker.example:8883",
		"-h broker.example --cafile ca":            "mqtts://broker.example:8883",
		"-h broker.example --cert c -p 1":          "mqtts://broker.example:1",
		"-h 2001:db8::1":                           "mqtt://[2001:db8::1]:1883",
		"-L mqtts://broker.example/a/+/#":          "mqtts://broker.example:8883 a/+/#",
		"-L mqtt://u:p%40@broker.example:8883//a?": "mqtt://broker.example:8883 /a? u p@",
	} {
		var c connection
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		c.addFlags(flags, "")
		err := flags.Parse(strings.Fields(line))
		if err == nil {
			err = c.findBroker(flags)
		}
		got := strings.Join(append(append([]string{c.Broker.String()}, c.topics...), c.Login.Username, c.password), " ")
		if err != nil || strings.TrimSpace(got) != want {
			t.Errorf("%s gives %s (%v), and should give %s", line, got, err, want)
		}
	}
}

func TestOnlyATerminalGetsAPayloadEscaped(t *testing.T) {
	d, p := &relay.Delivery{Topic: "a", Payload: []byte("\x1b[2J\xff\n")}, printer{verbose: true}
	if got := p.text(d, true) + p.text(d, false); got != `a \x1b[2J\xff\n`+"\na \x1b[2J\xff\n\n" {
		t.Errorf("got %q", got)
	}
}

func TestAPastedCommandNamesTheRelayThatRuns(t *testing.T) {
	for _, name := range []string{"default/ward", "relay/ward", "clinic/relay"} {
		words := strings.Fields((&trial{source: source{name: name}}).command("sub", "nurse"))
		var c connection
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		c.addFlags(flags, "")
		if err := flags.Parse(words[slices.Index(words, "sub")+1:]); err != nil {
			t.Fatal(err)
		}
		if got, err := c.RelayNamed(flags.Arg(0)); got != name {
			t.Errorf("%v names %s (%v), and should name %s", words, got, err, name)
		}
	}
}

func TestATopicStaysOneWordInAShell(t *testing.T) {
	for word, want := range map[string]string{"a/+": "a/+", "a/#": "'a/#'", "$(x) it's": `'$(x) it'\''s'`, "": "''", "~": "'~'"} {
		if got := quoteForShell(word); got != want {
			t.Errorf("%q is %s, and should be %s", word, got, want)
		}
	}
}
