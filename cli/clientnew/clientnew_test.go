package clientnew

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tidelock.dev/tidelock/cli/exit"
	"tidelock.dev/tidelock/wire"
)

func run(args ...string) (string, error) {
	var stdout bytes.Buffer
	cmd := Command()
	cmd.SilenceUsage = true
	cmd.SetOut(&stdout)
	cmd.SetErr(io.Discard)
	cmd.SetArgs(append([]string{"new"}, args...))
	err := cmd.Execute()
	return stdout.String(), err
}

func TestNewPrintsThePublicHalfOfAKeyThatItNeverOverwrites(t *testing.T) {
	t.Chdir(t.TempDir())
	got, err := run("gateway", "-n", "lab", "--send", "climate@edge.1", "--send", "power/plugs@007", "--read", "no", "--read", "no",
		"--publish", "ward=a=b/+", "--publish", "ward=#", "--publish", "ward=#", "--subscribe", "hall=1")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := run("other", "--key", "gateway.key"); exit.Status(err) != 2 || !strings.Contains(err.Error(), "never overwritten") {
		t.Errorf("over an existing key, got %v", err)
	}
	text, _ := os.ReadFile("gateway.key")
	key, err := wire.ParseSecret(text)
	if err != nil {
		t.Fatal(err)
	}
	if info, _ := os.Stat("gateway.key"); info.Mode().Perm() != 0o600 {
		t.Errorf("the key's mode is %v", info.Mode())
	}
	want := `apiVersion: tidelock.dev/v1alpha1
kind: StreamClient
metadata:
  name: gateway
  namespace: lab
spec:
  publicKey: ` + key.Public().String() + `
  publish:
  - relay: ward
    topics:
    - a=b/+
    - '#'
  read:
  - pipeline: "no"
  send:
  - node: edge.1
    pipeline: climate
  - node: "007"
    pipeline: power
    source: plugs
  subscribe:
  - relay: hall
    topics:
    - "1"
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAWrongCommandLineMakesNoKey(t *testing.T) {
	for name, test := range map[string]struct{ args, want string }{
		"a name is needed":        {"", "client's name"},
		"a name is not a path":    {"../up", "cannot name a client"},
		"a sender needs a node":   {"c --send climate", "PIPELINE@NODE"},
		"a node has a name":       {"c --send climate@", "cannot name a node"},
		"a source has a name":     {"c --send climate/@a", "source's name"},
		"a reader has no node":    {"c --read climate@a", "all its nodes"},
		"a filter needs a relay":  {"c --publish ward/bed-7", "RELAY=FILTER"},
		"a filter is MQTT's":      {"c --subscribe ward=a/#/b", "# only as the last"},
		"commas do not separate":  {"c --read a,b", "cannot name a pipeline"},
		"a namespace has no dots": {"c -n a.b", "--namespace"},
		"the folder must exist":   {"c --key missing/c.key", "missing/c.key"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			stdout, err := run(strings.Fields(test.args)...)
			if exit.Status(err) != 2 || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
			if files, _ := os.ReadDir("."); stdout != "" || len(files) > 0 {
				t.Errorf("it printed %q and left %v", stdout, files)
			}
		})
	}
}
