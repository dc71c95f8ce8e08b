package fleet

import (
	"fmt"
	"net"
	"syscall"
	"testing"

	"tidelock.dev/tidelock/e2e/program"
)

const relay = `
apiVersion: tidelock.dev/v1alpha1
kind: StreamRelay
metadata: {name: ward}
spec:
  broker: {url: "mqtt://%s"}
  topics: ["ward/#"]
  freshness: 5m
`

func TestTheViewsFollowALiveRelay(t *testing.T) {
	r, address := newRig(t), program.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	r.write("mosquitto.conf", "user root\nallow_anonymous true\nlistener "+port+" 127.0.0.1\n")
	r.shows(program.Debian(t, r.folder, "mosquitto", "-c", "mosquitto.conf").Stderr, " running")
	r.apply(site + "---" + fmt.Sprintf(relay, address))
	r.startVerifier()
	a := r.startAgent(&agent{node: "edge-1"})
	r.apply(r.tidelock(0, "client", "new", "bed", "--publish", "ward=ward/bed/+").Stdout())
	r.apply(r.tidelock(0, "client", "new", "nurse", "--subscribe", "ward=#").Stdout())
	r.shows(r.get("securenodes"), `^edge-1 .*Waiting`)
	r.tidelock(0, "node", "approve", a.node, "--fingerprint", a.fingerprint)
	explain := func() string { return r.tidelock(0, "explain", "ward@edge-1").Stdout() }
	r.shows(r.get("streamrelays"), `^ward +True +Pending +simulated +1 +1 +2 +RolledOut`)
	r.shows(explain, "NoResults: no message has come yet")

	nurse := r.start("tidelock", "relay", "sub", "ward", "-L", "mqtt://"+address+"/ward/#", "-q", "1", "--key", "nurse.key")
	r.shows(nurse.Stderr, "subscribed")
	command := r.command("tidelock", "relay", "pub", "ward", "-L", "mqtt://"+address+"/ward/bed/pulse", "-q", "1", "--key", "bed.key", "-l")
	lines, err := command.StdinPipe()
	r.check(err)
	bed := program.Start(t, command)
	fmt.Fprint(lines, "71\n72\n")
	r.shows(nurse.Stdout, "^71\n72$")
	r.shows(r.status, `^ward +true +Verified +simulated +1 +2 `, `^ward +edge-1 +Verified +simulated +1 +2 +\d verified`)
	r.shows(explain, `Publishers: +1 live`, `Messages: +2$`)

	t.Log("a publisher that is killed is found quiet, and is live no longer")
	fmt.Fprintln(lines, "73") // after a mark, it could be silent for ten times as long
	r.shows(nurse.Stdout, "^73$")
	bed.Signal(syscall.SIGKILL)
	r.shows(explain, `1\. PublisherQuiet`, `Publisher: +bed$`, `Publishers: +0 live`)
	r.shows(r.get("streamrelays"), `^ward +True +Stale `)
}
