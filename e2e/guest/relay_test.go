//go:build optee

package guest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/client/relay"
	"tidelock.dev/tidelock/e2e/relay/relaytest"
	"tidelock.dev/tidelock/wire"
)

const wardRelay = `
apiVersion: tidelock.dev/v1alpha1
kind: StreamRelay
metadata: {name: ward}
spec:
  broker: {url: "mqtt://10.0.2.100:%d"}
  topics: ["ward/#"]
  freshness: 10m
  secureMemory: 768Ki
`

const wardClient = `
---
apiVersion: tidelock.dev/v1alpha1
kind: StreamClient
metadata: {name: %s}
spec: {publicKey: %q, %s: [{relay: ward, topics: %s}]}
`

// relay plays a small ward. The least memory holds fewer keys than that has, so tickets are opened too.
func (s *site) relay() {
	s.Run("relay", func(t *testing.T) {
		const beds, seconds = 10, 5
		ward := relaytest.NewWard(t, beds, seconds)
		broker := relaytest.StartBroker(t, fmt.Sprint("127.0.0.1:", brokerPort), false, "")
		keys, manifests := map[string]*wire.Secret{}, ""
		for _, member := range ward.Members() {
			keys[member.Name] = wire.NewSecret()
			right := map[bool]string{true: "publish", false: "subscribe"}[member.Publishes]
			manifests += fmt.Sprintf(wardClient, member.Name, keys[member.Name].Public(), right, must(json.Marshal(member.Filters)))
		}
		s.apply(manifests)
		s.apply(fmt.Sprintf(wardRelay, brokerPort))
		s.shows(s.log, "relaying pipeline=default/relay/ward")
		ward.Play(func(client string) relay.Config {
			return relay.Config{Broker: broker.Broker, Relay: relaytest.Name, Fleet: s.fleet, Key: keys[client]}
		}, 500*time.Millisecond)
		s.shows(s.get("streamrelays"), `^ward +True +Verified`)
		s.shows(s.get("pipelineinstances"), `ward\S* .*development`)
		s.kubectl("delete", "streamrelay", "ward")
		s.shows(s.log, "instance stopped pipeline=default/relay/ward")
		if strings.Contains(s.log(), "instance failed") {
			t.Fatal("an instance failed")
		}
	})
}
