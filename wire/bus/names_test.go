package bus

import (
	"regexp"
	"testing"

	"tidelock.dev/tidelock/wire"
)

// Permissions and stored data depend on these, so they never change.
func TestNamesOfVersion1(t *testing.T) {
	instance := wire.Instance{UID: "6f1c-2b1e", Node: "edge-1.lab"}
	for _, name := range [][2]string{
		{NodeKey(instance.Node), "edge-1_lab"},
		{NodeKey("A_b *>=é"), "A=5fb=20=2a=3e=3d=c3=a9"},
		{InstanceKey(instance), "edge-1_lab.6f1c-2b1e"},
		{NodeInstances(instance.Node), "edge-1_lab.*"},
		{PipelineInstances(instance.UID), "*.6f1c-2b1e"},
		{PipelineKey("lab", "rooms.v2"), "lab.rooms_v2"},
		{LogSubject(instance), "tidelock.data.6f1c-2b1e.edge-1_lab.log"},
		{VerdictSubject(instance), "tidelock.data.6f1c-2b1e.edge-1_lab.verdict"},
		{InstanceSubjects(instance), "tidelock.data.6f1c-2b1e.edge-1_lab.*"},
		{PipelineSubjects(instance.UID), "tidelock.data.6f1c-2b1e.>"},
		{ChallengePrefix, "tidelock.challenge."},
		{EvidencePrefix, "tidelock.evidence."},
		{Stream, "TIDELOCK"},
		{string(Plans), "tidelock-plans"},
		{string(Pipelines), "tidelock-pipelines"},
		{string(Admissions), "tidelock-admissions"},
		{string(Certificates), "tidelock-certificates"},
		{string(NodeReports), "tidelock-nodes"},
		{string(InstanceReports), "tidelock-instances"},
	} {
		if name[0] != name[1] {
			t.Errorf("got %q, want %q", name[0], name[1])
		}
	}
}

var awkwardNames = []string{"a", "a.b", "a_b", "a=5fb", "a b", "a\tb", "a\r\nb", "*", ">", "a.*", "a.>", ".", "..", "$KV", "küche", "\xff"}

func TestAnAwkwardNameReachesOnlyItsOwnKeysAndSubjects(t *testing.T) {
	b, ctx := provisioned(t)
	store, err := b.Bucket(ctx, Plans)
	check(t, err)
	for _, name := range awkwardNames {
		instance := wire.Instance{UID: name, Node: name}
		_, err := store.Create(ctx, InstanceKey(instance), []byte(name))
		check(t, err)
		put(ctx, t, b, LogSubject(instance), name)
	}
	for _, name := range awkwardNames {
		for _, pattern := range []string{NodeInstances(name), PipelineInstances(name)} {
			entries, err := b.Watch(ctx, Plans, pattern)
			check(t, err)
			var values []string
			for entry := <-entries; entry != nil; entry = <-entries {
				values = append(values, string(entry.Value()))
			}
			equal(t, pattern, values, []string{name})
		}
		equal(t, PipelineSubjects(name), stored(ctx, t, b, PipelineSubjects(name)), []string{name})
	}
}

func FuzzToken(f *testing.F) {
	for i, name := range awkwardNames[1:] {
		f.Add(name, awkwardNames[i])
	}
	oneToken := regexp.MustCompile(`^[-=\w]*$`)
	f.Fuzz(func(t *testing.T, a, b string) {
		if !oneToken.MatchString(token(a)) || (a != b && token(a) == token(b)) {
			t.Errorf("%q and %q became %q and %q", a, b, token(a), token(b))
		}
	})
}
