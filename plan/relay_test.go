package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

// relayHead ends at line 5, and ward at line 6.
const (
	relayHead = "apiVersion: tidelock.dev/v1alpha1\nkind: StreamRelay\nmetadata: {name: ward}\nspec:\n  broker: {url: 'mqtts://Broker'}\n"
	ward      = relayHead + "  topics: [ward/#, +/alarms]\n"
)

var someKey = wire.SecretFromSeed([32]byte{1}).Public()

// relayClient takes six lines, and then one for each further key of its spec.
func relayClient(name string, keys ...string) string {
	return fmt.Sprintf("---\napiVersion: tidelock.dev/v1alpha1\nkind: StreamClient\nmetadata: {name: %s}\nspec:\n  publicKey: %s\n", name, someKey) +
		strings.Join(mapped(keys, func(key string) string { return "  " + key + "\n" }), "")
}

func grantsIn(access *plan.Access) (texts []string) {
	for _, grant := range access.List.Grants {
		texts = append(texts, grant.Client+map[bool]string{true: " > ", false: " < "}[grant.Publishes]+grant.Filter)
	}
	slices.Sort(texts)
	return texts
}

func TestARelayFileGivesAPlanThatOpens(t *testing.T) {
	text := ward + relayClient("bed", "publish: [{relay: ward, topics: [ward/7/+, ward/7/+, ward/alarms]}, {relay: other, topics: [x]}]") +
		relayClient("nurse", `subscribe: [{relay: ward, topics: ["#"]}]`) + relayClient("idle")
	file := must(plan.CompileRelayFile("f", []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))))

	want := &wire.Relay{Broker: "mqtts://broker:8883", Topics: []string{"ward/#", "+/alarms"}, Pages: 1, RevokeWithin: time.Hour, RotateKeysEvery: time.Hour}
	if m := file.Manifest; !cmp.Equal(m.Relay, want) || m.Pipeline() != "default/relay/ward" || m.SecureBytes != 2<<20 || m.Freshness != 10*time.Second {
		t.Errorf("got %+v with %+v", m, m.Relay)
	}
	if diff := cmp.Diff([]string{"bed > ward/7/+", "bed > ward/alarms", "nurse < +/alarms", "nurse < ward/#"}, grantsIn(file.Access)); diff != "" || file.Access.Clients != 2 {
		t.Errorf("%d clients, and grants (-want +got):\n%s", file.Access.Clients, diff)
	}
	decoded := must(wire.DecodePlan((&wire.Plan{Program: file.Program, Manifest: file.Manifest, Access: file.Access.List.Root()}).Encode()))
	if _, err := wire.OpenAccessList(decoded.Access, file.Access.Pages); err != nil {
		t.Error(err)
	}
	if pipeline, relay := plan.Kinds([]byte(text)); pipeline || !relay {
		t.Errorf("it has a pipeline: %v, a relay: %v", pipeline, relay)
	}
	var described strings.Builder
	if file.Describe(&described); !strings.Contains(strings.Join(strings.Fields(described.String()), " "), `bed publishes on "ward/7/+"`) {
		t.Errorf("got\n%s", &described)
	}
}

func TestARelayFileNamesItsFault(t *testing.T) {
	publishing := func(topics string) string {
		return ward + relayClient("a", "publish: [{relay: ward, topics: "+topics+"}]")
	}
	for want, text := range map[string]string{
		"f:7: spec.topics[0]: has no value; YAML takes a bare #":                       relayHead + "  topics:\n    - #\n",
		`f:6: not valid YAML: did not find expected node content; YAML takes a bare #`: relayHead + "  topics: [a, #]\n",
		"f:6: spec.topics: names no topics":                                            relayHead + "  topics: #\n",
		"f:6: spec.topics: must be a list":                                             relayHead + "  topics: ward/#\n",
		"f:6: spec.topics: has 33 filters, and the limit is 32":                        relayHead + "  topics: [" + repeated(33, "t#", ",") + "]\n",
		`f:6: spec.topics[1]: "a/#/b" must have + only as a whole`:                     relayHead + "  topics: [a, a/#/b]\n",
		"f:5: spec.broker.url: holds a login, and a relay is no":                       strings.Replace(ward, "Broker", "me:secret@broker", 1),
		`f:7: spec.revokeWithn: unknown key; did you mean`:                             ward + "  revokeWithn: 1h\n",
		"f:7: spec.revokeWithin: must be longer than 0s":                               ward + "  revokeWithin: 0s\n",
		"f:7: spec.rotateKeysEvery: must be at least 1s":                               ward + "  rotateKeysEvery: 999ms\n",
		"f:7: spec.secureMemory: must be from 768Ki":                                   ward + "  secureMemory: 1Ki\n",
		"f:7: spec.placement.workers: unknown key":                                     ward + "  placement: {workers: 2}\n",
		"f:8: a second StreamRelay begins here":                                        ward + "---\n" + ward,
		`f:2: kind: unknown kind "StreamRealy"`:                                        strings.Replace(ward, "Relay", "Realy", 1),
		`f:9: kind: unknown kind "StreamClients"`:                                      ward + strings.Replace(relayClient("a"), "Client", "Clients", 1),
		"f:1: kind: is missing; for this spec, write kind: StreamRelay":                strings.Replace(ward, "kind: StreamRelay\n", "", 1),
		"f:8: kind: is missing; for this spec, write kind: StreamClient":               ward + strings.Replace(relayClient("a"), "kind:", "Kind:", 1),
		"f:1: the file holds no relay":                                                 relayClient("a"),
		"f:14: a second client called a begins here":                                   ward + relayClient("a") + relayClient("a"),
		"f:10: metadata.namespace: is other":                                           ward + relayClient("a, namespace: other"),
		"f:12: spec.publicKey: ":                                                       ward + strings.Replace(relayClient("a"), "tl1:", "tl1:x", 1),
		`f:13: spec.publish[0].topics[1]: "lab/1" is outside the`:                      publishing("[ward/1, lab/1]"),
		`f:13: spec.publish[0].topics[0]: "$SYS/alarms" cannot start`:                  publishing("[$SYS/alarms]"),
		"f:13: spec.publish[0].topics: names no topics":                                publishing("[]"),
		"f:13: spec.subscribe[0]: names no relay":                                      ward + relayClient("a", "subscribe: [{topics: [ward/1]}]"),
		`f:13: spec.subscribe[0].relay: the file has no relay "wrad"`:                  ward + relayClient("a", "subscribe: [{relay: wrad, topics: [ward/1]}]"),
	} {
		if _, err := plan.CompileRelayFile("f", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func subscriber(name string, topics ...v1alpha1.TopicFilter) plan.Client {
	return plan.Client{Name: name, Key: someKey, Spec: &v1alpha1.StreamClientSpec{Subscribe: []v1alpha1.RelayGrant{{Relay: "ward", Topics: topics}}}}
}

func TestAFilterThatCannotBeHonouredLeavesTheRest(t *testing.T) {
	long := strings.Repeat("x", 200)
	relay := &wire.Manifest{Name: "ward", Relay: &wire.Relay{Topics: []string{"ward/+/ecg", long + "/+"}}}
	access := plan.AccessTo(relay, []plan.Client{
		subscriber("outside", "lab/#", "ward/1/#"), subscriber("too-long", v1alpha1.TopicFilter("+/"+long)), subscriber("good", "+/2/+"),
	})
	if diff := cmp.Diff([]string{"good < ward/2/ecg", "outside < ward/1/ecg"}, grantsIn(access)); diff != "" {
		t.Errorf("the grants (-want +got):\n%s", diff)
	}
	if r := access.Refused; len(r) != 2 || r["outside"].Reason != "OutsideTopics" || r["too-long"].Reason != "InvalidTopic" {
		t.Errorf("got %v", r)
	}
}

func TestPastTheLimitTheLastClientsGetNothing(t *testing.T) {
	var topics []v1alpha1.TopicFilter
	for i := range 256 {
		topics = append(topics, v1alpha1.TopicFilter(fmt.Sprint(i)))
	}
	var clients []plan.Client
	for i := range wire.MaxGrants / len(topics) {
		clients = append(clients, subscriber(fmt.Sprint("client-", i), topics...))
	}
	relay := wire.Manifest{Name: "ward", Relay: &wire.Relay{Topics: []string{"#"}}}
	access := plan.AccessTo(&relay, append(clients, subscriber("last", "a")))
	if len(access.List.Grants) != wire.MaxGrants || access.Clients != len(clients) || len(access.Refused) != 1 || access.Refused["last"].Reason != "TooManyGrants" {
		t.Errorf("%d clients have %d grants, and these are refused: %v", access.Clients, len(access.List.Grants), access.Refused)
	}
	if pages := access.Manifest(relay).Relay.Pages; pages != wire.MaxAccessPages || relay.Relay.Pages != 0 {
		t.Errorf("the plan has %d pages, and the compiled relay %d", pages, relay.Relay.Pages)
	}
}
