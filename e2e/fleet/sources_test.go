package fleet

import (
	"strings"
	"testing"
)

const joined = `
apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: rooms}
spec:
  sources:
    - {name: heat, time: {from: [at], format: unix}, fields: [{name: room, type: string}, {name: celsius, type: int32}]}
    - {name: people, time: {from: [at], format: unix}, fields: [{name: room, type: string}, {name: heads, type: int32}]}
  window: {size: 1m}
  steps: [{join: {with: people, by: [room]}}, {sort: {orderBy: [celsius desc]}}]
  freshness: 5m
`

func TestOneClientSendsToTwoSources(t *testing.T) {
	r := newRig(t)
	r.apply(site + "---" + joined)
	r.startVerifier()
	a := r.startAgent(&agent{node: "edge-1"})
	r.apply(r.tidelock(0, "client", "new", "gateway", "--send", "rooms/heat@edge-1", "--send", "rooms/people@edge-1", "--read", "rooms").Stdout())
	r.apply(r.tidelock(0, "client", "new", "vague", "--send", "rooms@edge-1").Stdout())
	r.shows(r.get("securenodes"), `^edge-1 .*Waiting`)
	r.tidelock(0, "node", "approve", a.node, "--fingerprint", a.fingerprint)
	r.write("heat.csv", "at,room,celsius\n1,hall,18\n2,lab,23\n3,attic,30\n")
	r.write("people.csv", "at,room,heads\n5,hall,2\n6,lab,7\n")
	send := func(status int, flags string) func() string {
		return r.tidelock(status, append([]string{"send", "rooms", "--to", a.address, "--key", "gateway.key"}, strings.Fields(flags)...)...).Stderr
	}

	send(0, "--source heat --input heat.csv")
	r.shows(send(2, "--input people.csv"), "may send to heat, people.*--source")
	r.shows(send(1, "--source folk --input people.csv --timeout 2s"), `no source "folk"; it has heat, people`)
	send(0, "--source people --input people.csv")
	const window = "1970-01-01T00:00:00Z,1970-01-01T00:01:00Z,"
	want := "window_start,window_end,room,celsius,heads,node,verdict,trust\n" + window + "lab,23,7,edge-1,Verified,simulated\n" + window + "hall,18,2,edge-1,Verified,simulated\n"
	if got := r.tidelock(0, "watch", "rooms", "--key", "gateway.key", "--count", "1", "-o", "csv").Stdout(); got != want {
		t.Errorf("the reader printed\n%s\nand should have\n%s", got, want)
	}
	r.shows(func() string { return r.kubectl("get", "streamclient", "vague", "-o", "jsonpath={.status}") }, "several sources.*heat, people")
}
