package fleet

import (
	"fmt"
	"io"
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
	reads := func(minute int, row string) {
		t.Helper()
		want += fmt.Sprintf("1970-01-01T00:%02d:00Z,1970-01-01T00:%02d:00Z,%s,%s,simulated\n", minute, minute+1, marker, row)
		program.Eventually(t, "the reader has\n"+want, func() (string, bool) { return reader.Stdout() + reader.Stderr(), reader.Stdout() == want })
	}
	reads(0, "7,2,hub,Verified")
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
	reads(1, "30,2,hub,Verified")

	t.Log("without consent the total says so and closes nothing, and with it again, it reports what it has missed")
	tick := func(minute int, sites ...func(string)) {
		for _, send := range sites {
			send(fmt.Sprintf("%d,%s,%d\n", 60*minute, marker, minute))
		}
	}
	r.kubectl("patch", "streampipeline", "sites", "--type=merge", "-p", `{"spec":{"readBy":null}}`)
	r.shows(r.status, `^total +false .*NoConsent`, `^total +hub .*NotLinked`, `^sites +true `)
	tick(3, east, west)
	r.shows(r.status, `^sites +edge-1 .* 3 verified`, `^sites +edge-2.example .* 3 verified`)
	r.kubectl("patch", "streampipeline", "sites", "--type=merge", "-p", `{"spec":{"readBy":["total"]}}`)
	r.shows(r.status, `^total +true `)
	tick(4, east, west)
	reads(3, "6,2,hub,Partial")
	r.shows(reader.Stderr, `results of pipeline default/sites on node edge-1 were not sealed`)

	t.Log("a worker that takes another's place lacks its open window, and says so")
	tick(5, east)
	r.shows(r.status, `^sites +edge-1 .* 5 verified`)
	r.kubectl("label", "node", "edge-1", "pool=total")
	r.kubectl("patch", "streampipeline", "total", "--type=merge", "-p", `{"spec":{"placement":{"nodeSelector":{"site":null,"pool":"total"}}}}`)
	r.shows(r.status, `^total +true `, `^total +edge-1 `)
	tick(5, west)
	reads(4, "4,1,edge-1,Partial")
	tick(6, east, west)
	reads(5, "10,2,edge-1,Verified")

	t.Log("without upstream, the total goes on waiting for it")
	r.kubectl("delete", "streampipeline", "sites")
	r.shows(explain("total@edge-1"), `NotLinked`, `Pipeline sites lacks an instance`)
	r.shows(explain("total"), `UpstreamMissing`)
}
