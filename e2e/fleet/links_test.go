package fleet

import (
	"fmt"
	"io"
	"strings"
	"syscall"
	"testing"

	"tidelock.dev/tidelock/e2e/program"
)

// The total comes first, as nothing orders what is applied together.
const sitesAndTotal = `
{apiVersion: v1, kind: Node, metadata: {name: hub, labels: {site: office}}}
---
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: total}
spec:
  placement: {nodeSelector: {site: office}, workers: 1}
  sources: [{name: sites, pipeline: {name: sites}}]
  window: {size: 1m}
  steps: [aggregate: {by: [room], values: {kw: sum(kw), sites: countDistinct(node)}}]
  freshness: 5m
---
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: sites}
spec:
  placement: {nodeSelector: {site: lab}}
  readBy: [total]
  sources: [{name: meters, time: {from: [at], format: unix}, fields: [{name: room, type: string}, {name: kw, type: int32}]}]
  window: {size: 1m}
  steps: [aggregate: {by: [room], values: {kw: sum(kw)}}]
  freshness: 5m
`

// feed starts a sender of the sites, and returns what gives it lines.
func (r *rig) feed(key string, a *agent) func(lines string) {
	command := r.command("tidelock", "send", "sites", "--to", a.address, "--key", key)
	pipe, err := command.StdinPipe()
	r.check(err)
	program.Start(r.t, command)
	return func(lines string) {
		_, err := io.WriteString(pipe, lines)
		r.check(err)
	}
}

func TestATotalOverTwoSites(t *testing.T) {
	r := newRig(t)
	r.apply(site + "---" + sitesAndTotal)
	r.startVerifier()
	one, two, hub := r.startAgent(&agent{node: "edge-1"}), r.startAgent(&agent{node: "edge-2.example"}), r.startAgent(&agent{node: "hub"})
	r.apply(r.tidelock(0, "client", "new", "east", "--send", "sites@edge-1").Stdout())
	r.apply(r.tidelock(0, "client", "new", "west", "--send", "sites@edge-2.example").Stdout())
	r.apply(r.tidelock(0, "client", "new", "board", "--read", "total").Stdout())
	r.shows(r.get("securenodes"), `^edge-1 .*Waiting`, `^edge-2.example .*Waiting`, `^hub .*Waiting`)
	r.tidelock(0, "node", "approve", "--all", "--yes")
	explain := func(arguments ...string) func() string {
		return func() string { return r.tidelock(0, append([]string{"explain"}, arguments...)...).Stdout() }
	}

	t.Log("rows that are sent as soon as the total is Ready all reach it")
	r.shows(r.get("securenodes"), `^edge-1 .*Attested`, `^edge-2.example .*Attested`, `^hub .*Attested`)
	r.shows(explain("total"), `sites: 2 of its 2 nodes seal`)
	r.kubectl("wait", "--for=condition=Ready", "streampipeline/total", "--timeout=90s")
	east, west := r.feed("east.key", one), r.feed("west.key", two)
	east("at,room,kw\n1," + marker + ",1\n2," + marker + ",2\n61," + marker + ",10\n")
	west("at,room,kw\n3," + marker + ",4\n62," + marker + ",20\n")
	reader, want := r.start("tidelock", "watch", "total", "--key", "board.key", "-o", "csv"), "window_start,window_end,room,kw,sites,node,verdict,trust\n"
	reads := func(minute, kw int) {
		t.Helper()
		want += fmt.Sprintf("1970-01-01T00:%02d:00Z,1970-01-01T00:%02d:00Z,%s,%d,2,hub,Verified,simulated\n", minute, minute+1, marker, kw)
		program.Eventually(t, "the reader has\n"+want, func() (string, bool) { return reader.Stdout() + reader.Stderr(), reader.Stdout() == want })
	}
	reads(0, 7)
	r.shows(r.status, `^total +true +Verified +simulated +1 +sites `, `^total +hub +0 of 1 +Verified`)
	if found := append(program.Holding(t, r.path("nats"), marker), program.Holding(t, r.path(hub.node), marker)...); len(found) > 0 {
		t.Fatalf("the marker is in %v", found)
	}

	t.Log("an offline site is named downstream, and the window waits for it")
	two.Signal(syscall.SIGKILL)
	two.Wait()
	east("121," + marker + ",100\n")
	west("122," + marker + ",200\n")
	r.shows(r.status, `^total +true +Stale .* sites \(offline: edge-2.example\)`, `^total +hub .*Stale .*UpstreamStale: .*edge-2.example`)
	r.shows(func() string {
		return r.kubectl("get", "streampipeline", "total", "-o", "jsonpath={.status.conditions[*].message}")
	},
		`is offline on edge-2.example`, `hub: .*edge-2.example is Stale`)
	r.shows(explain("total@hub"), `1\. sites@edge-2.example is Stale`, `on node edge-2.example\. Node hub is not to blame`, `spec.nodeName=edge-2.example`)
	r.shows(explain("total@hub", "--window", "1970-01-01T00:01:00Z"), `on node hub is Pending`, `1\. sites@edge-2.example is Stale`)
	r.startAgent(two)
	reads(1, 30)

	t.Log("without consent, and then without upstream, the total says so and closes nothing")
	r.kubectl("patch", "streampipeline", "sites", "--type=merge", "-p", `{"spec":{"readBy":null}}`)
	r.shows(r.status, `^total +false .*NoConsent`, `^total +hub .*NotLinked`)
	r.kubectl("delete", "streampipeline", "sites")
	r.shows(explain("total@hub"), `NotLinked`, `Pipeline sites lacks an instance`)
	if got := reader.Stdout(); got != want || strings.Contains(reader.Stderr(), "Incorrect") {
		t.Fatalf("the reader printed\n%s%s", got, reader.Stderr())
	}
}
