//go:build optee

package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/e2e/program"
	"tidelock.dev/tidelock/wire"
)

// The freshness outlasts a reboot, so that a result is Verified if it is right.
const pipeline = `
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: %s}
spec:
  sources: [{name: readings, time: {from: [at], format: unix}, fields: [{name: celsius, type: float64}]}]
  window: {size: 1m}
  steps: [{aggregate: {values: {mean: avg(celsius), samples: count()}}}]
  freshness: 10m
  secureMemory: %s
`

// A site is the node in the guest, with a sender and a reader of the pipeline "rooms".
type site struct {
	*centre
	agent
	ta      string
	rooms   func(lines string)
	reader  *program.Process
	results string
}

// The steps build on one another, as a boot and a control plane for each would take minutes.
func TestANodeJoinsTheFleet(t *testing.T) {
	boot(t)
	s := &site{centre: newCentre(t), ta: wire.Core.UUID() + ".ta"}
	t.Cleanup(func() { _ = inGuest(t, "kill $(cat /tmp/agent); cp *.ta /lib/optee_armtz/").Run() })
	for _, step := range []struct {
		what string
		do   func()
	}{
		{"an agent that cannot reach its TEE says why, and does not make do without", s.withoutTA},
		{"the node waits, is approved, and gives a verified result", s.enrol},
		{"its TA with Lua waits for an approval of its own, and then runs a pipeline beside the other", s.script},
		{"it relays a ward's messages beside a pipeline", s.relay},
		{"a pipeline that does not fit is refused, and a smaller one runs", s.overfill},
		{"after a power cut, offline and in 1970, it runs the same pipelines and finishes its open window", s.reboot},
		{"the refused pipeline starts when there is room", s.makeRoom},
		{"a TA that dies loses nothing", s.killTA},
	} {
		started := time.Now()
		step.do()
		t.Logf("%s (%.0f s)", step.what, time.Since(started).Seconds())
	}
}

// reads waits for the result of a window, which must follow the earlier ones with no other between.
func (s *site) reads(minute int, mean float64, samples int) {
	s.Helper()
	s.results += fmt.Sprintf("1970-01-01T00:%02d:00Z,1970-01-01T00:%02d:00Z,%.1f,%d,%s,Verified,development\n", minute, minute+1, mean, samples, node)
	s.shows(s.reader.Stdout, `\Awindow_start,.*\n`+s.results+`\z`)
}

func (s *site) withoutTA() {
	shell(s.T, "rm /lib/optee_armtz/"+s.ta)
	s.shows(program.Run(s, 1, inGuest(s.T, s.agentCommand())).Stderr, "the TA was not found; install it on the host")
	shell(s.T, "[ ! -e state/simulated-device ] && cp *.ta /lib/optee_armtz/")
}

func (s *site) enrol() {
	shell(s.T, "date -s 1970-01-02") // as on a board that has no clock
	s.agent = s.startAgent()
	s.apply(fmt.Sprintf(pipeline, "rooms", "6Mi"))
	s.apply(s.tidelock("client", "new", "gateway", "--send", "rooms@"+node, "--send", "cellar@"+node, "--send", "attic@"+node))
	s.apply(s.tidelock("client", "new", "dashboard", "--read", "rooms", "--read", "cellar", "--read", "attic"))
	s.shows(s.get("securenodes"), `^board .*Waiting`)
	s.tidelock("node", "approve", node, "--fingerprint", s.fingerprint)

	s.rooms = s.send("rooms")
	s.rooms("at,celsius\n1,20\n2,22\n61,10\n")
	s.shows(s.get("streampipelines"), `^rooms +True +Verified`)
	s.reader = s.start("tidelock", "watch", "rooms", "--key", "dashboard.key", "-o", "csv")
	s.reads(0, 21, 2)
	s.shows(s.get("securenodes"), `^board .*Attested`, `^board .*optee`, `^board .*development`)
	s.Log("\n" + s.tidelock("status"))
}

func (s *site) script() {
	s.apply(strings.Replace(fmt.Sprintf(pipeline, "attic", "1Mi"), "steps: [", "steps: [{lua: {filter: return row.celsius < 60}}, ", 1))
	s.shows(s.conditions("streampipelines"), `^attic Ready=False LuaNotApproved`)
	logged := regexp.MustCompile(`luaFingerprint=(\S+)`).FindStringSubmatch(s.log())
	if logged == nil {
		s.Fatal("the agent has not logged the key of its TA with Lua")
	}
	s.tidelock("node", "approve", node, "--lua-fingerprint", logged[1])
	s.send("attic")("at,celsius\n1,30\n2,99\n61,8\n")
	reader := s.start("tidelock", "watch", "attic", "--key", "dashboard.key", "-o", "csv")
	s.shows(reader.Stdout, `,30.0,1,board,Verified,development$`)
	s.kubectl("delete", "streampipeline", "attic")
	s.shows(s.log, "instance stopped pipeline=default/attic")
	if strings.Contains(s.log(), "instance failed") {
		s.Fatal("a pipeline was disturbed")
	}
}

func (s *site) overfill() {
	before := strings.Count(s.log(), "instance stopped")
	s.apply(fmt.Sprintf(pipeline, "yard", "4Mi"))
	s.shows(s.get("streampipelines"), `^yard +True`)
	s.apply(fmt.Sprintf(pipeline, "cellar", "3Mi"))
	const numbers = `it needs \d+Ki of secure memory \(a budget of 3Mi, .* is free`
	s.shows(s.conditions("pipelineinstances"), `^cellar\S+ Ready=False SecureMemoryFull: .*`+numbers, `^cellar\S+ Verified=\w+ SecureMemoryFull`)
	s.shows(s.conditions("streampipelines"), `^cellar Ready=False SecureMemoryFull: .*`+numbers, `^rooms Verified=True`)
	if strings.Count(s.log(), "instance stopped") != before {
		s.Fatal("a running pipeline was disturbed")
	}
}

// stores waits until an instance has this file.
func (s *site) stores(name string) {
	s.shows(func() string { return fmt.Sprint(must(filepath.Glob(folder + "/state/instances/*/" + name))) }, name)
}

func (s *site) reboot() {
	// Only rooms has had rows, so the checkpoint is its own. The sender drops the frames that it covers.
	s.stores("checkpoint")
	cutPower()
	s.stopNATS()
	s.rooms("62,20\n")
	boot(s.T)
	shell(s.T, "date -s 1970-01-01")
	before := s.fingerprint
	if s.agent = s.startAgent(); s.fingerprint != before {
		s.Fatalf("the node was %s, and is %s", before, s.fingerprint)
	}
	s.rooms("121,5\n")
	s.stores("uplink.d/0")
	shell(s.T, "date -s 2060-01-01") // as when a bad time server is the first that it reaches
	s.startNATS()
	s.reads(1, 15, 2)
	s.shows(s.log, `attestation state=Attested`, `instance started pipeline=default/yard`, `not starting an instance pipeline=default/cellar`)
	s.shows(s.get("securenodes,streampipelines"), `/board .*Attested`, `/rooms +True +Verified`)
}

func (s *site) makeRoom() {
	s.send("cellar")("at,celsius\n1,7\n61,8\n")
	s.kubectl("delete", "streampipeline", "yard")
	s.shows(s.get("streampipelines"), `^cellar +True +Verified`, `^rooms +True +Verified`)
	if strings.Contains(s.log(), "instance stopped pipeline=default/rooms") || strings.Contains(s.log(), "instance failed") {
		s.Fatal("a running pipeline was disturbed")
	}
}

func (s *site) killTA() {
	mortal := withBrokenDivision(s.T, must(os.ReadFile(filepath.Join(folder, s.ta))))
	check(s.T, os.WriteFile(filepath.Join(folder, "mortal"), mortal, 0o600))
	s.stopAgent()
	shell(s.T, "cp mortal /lib/optee_armtz/"+s.ta)
	s.agent = s.startAgent()
	s.rooms("122,6\n123,10\n181,1\n")
	s.shows(s.conditions("pipelineinstances"), `^rooms\S+ Verified=\w+ InstanceFailed: .*the TA died`)
	shell(s.T, "cp "+s.ta+" /tmp/ta && mv /tmp/ta /lib/optee_armtz/"+s.ta)
	s.reads(2, 7, 3)
	s.rooms("241,0\n")
	s.reads(3, 1, 1)
	s.shows(s.conditions("streampipelines"), `^cellar Verified=True`)
}
