package operator

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"tidelock.dev/tidelock/wire"
)

func TestTheAPIServerRefusesWhatItCan(t *testing.T) {
	const policy, streamClient = "kind: AttestationPolicy\nmetadata: {name: default}\n", "kind: StreamClient\nmetadata: {name: c, namespace: default}\n"
	const relay = "kind: StreamRelay\nmetadata: {name: r, namespace: default}\nspec:\n  broker: {url: 'mqtt://broker'}\n"
	key := wire.NewSecret()
	for name, test := range map[string]struct{ manifest, refusal string }{
		"a policy needs no spec":              {policy, ""},
		"periods go down to a second":         {policy + "spec: {attestEvery: 1s, quietAfter: 1000ms, certificateLifetime: 2s}", ""},
		"periods may be in days":              {policy + "spec: {attestEvery: 1d, certificateLifetime: 2d}", ""},
		"no period is under a second":         {policy + "spec: {quietAfter: 999ms}", "at least 1s"},
		"no period is zero days":              {policy + "spec: {quietAfter: 0d}", "at least 1s"},
		"a period needs a unit":               {policy + "spec: {quietAfter: '30'}", "spec.quietAfter"},
		"a certificate spans two periods":     {policy + "spec: {attestEvery: 10s, certificateLifetime: 19s}", "twice attestEvery"},
		"so does the default certificate":     {policy + "spec: {attestEvery: 13h}", "twice attestEvery"},
		"a policy accepts some back end":      {policy + "spec: {backends: []}", "spec.backends"},
		"a back end is one that exists":       {policy + "spec: {backends: [sgx]}", "spec.backends"},
		"a build is a whole digest":           {policy + "spec: {builds: [abc]}", "spec.builds"},
		"each TA has a key of its own":        {policy + fmt.Sprintf("spec: {devices: [{node: a, fingerprint: %[1]q, luaFingerprint: %[1]q}]}", fingerprintOf("a")), "a device key of its own"},
		"there is one policy":                 {"kind: AttestationPolicy\nmetadata: {name: other}", "its name is default"},
		"a fingerprint is whole":              {"kind: SecureNode\nmetadata: {name: a}\nspec: {approvedFingerprint: 'sha256:ab'}", "approvedFingerprint"},
		"a public key may end with a newline": {streamClient + "spec:\n  publicKey: |\n    " + key.Public().String() + "\n", ""},
		"a private key is never stored":       {streamClient + "spec:\n  publicKey: " + string(key.Export()), "stays on the device"},
		"a sender names its node":             {streamClient + "spec: {publicKey: '" + key.Public().String() + "', send: [{pipeline: p}]}", "node: Required"},
		"a relay takes MQTT's filters":        {relay + "  topics: ['#', +, a//b, /, +/é/#]", ""},
		"a relay has topics":                  {relay + "  topics: []", "at least 1 items"},
		"a bare # is no topic":                {relay + "  topics:\n    - #", "spec.topics[0]"},
		"a # comes last":                      {relay + "  topics: [a/#/b]", "only as the last"},
		"a relay's URL has no login":          {strings.Replace(relay, "//", "//me@", 1) + "  topics: [a]", "no secret"},
		"a grant's + is a whole level":        {streamClient + "spec: {publicKey: '" + key.Public().String() + "', publish: [{relay: r, topics: [bed+]}]}", "whole level"},
	} {
		t.Run(name, func(t *testing.T) {
			var object unstructured.Unstructured
			if err := yaml.Unmarshal([]byte("apiVersion: tidelock.dev/v1alpha1\n"+test.manifest), &object); err != nil {
				t.Fatal(err)
			}
			err := cluster.Client.Create(t.Context(), &object, client.DryRunAll)
			if (err == nil) != (test.refusal == "") || err != nil && !strings.Contains(err.Error(), test.refusal) {
				t.Errorf("got %v, want %q", err, test.refusal)
			}
		})
	}
}

func TestTheSamplesWorkTogether(t *testing.T) {
	r := newRig(t).start()
	r.addNode("edge-1")
	r.kubectl("apply", "-k", "../config/samples")
	r.awaitPipeline("room-temperature", "Ready NoNodes, Pending")
	r.patch(r.awaitNode("edge-1", "Reconciling NoReport, Pending"), `{"spec":{"approvedFingerprint":%q}}`, fingerprintOf("edge-1"))
	r.awaitClient("gateway", "Ready Granted")
	r.awaitClient("bed-7", "Ready Granted")
	if got := r.kubectl("get", "pli", "--field-selector", "spec.node=edge-1,spec.pipeline=room-temperature", "-o", "name"); !strings.Contains(got, "/room-temperature-edge-1-") {
		t.Errorf("got %s", got)
	}
}
