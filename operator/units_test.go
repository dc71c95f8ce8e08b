package operator

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

func TestGrants(t *testing.T) {
	// In a crowd, the first by name is the newest.
	crowd := func(size int, like *v1alpha1.StreamClient) (clients []v1alpha1.StreamClient) {
		for i := range size {
			c := *like
			c.Name, c.CreationTimestamp = fmt.Sprintf("c%03d", i), metav1.Unix(int64(size-i), 0)
			clients = append(clients, c)
		}
		return clients
	}
	with := func(sources ...string) []v1alpha1.StreamClient {
		c := sender("c000", "other", "a", "")
		for _, source := range sources {
			c.Spec.Send = append(c.Spec.Send, v1alpha1.SendGrant{Pipeline: "p", Node: "a", Source: source})
		}
		return []v1alpha1.StreamClient{*c}
	}
	for name, test := range map[string]struct {
		clients      []v1alpha1.StreamClient
		start, fault string
		granted      int
	}{
		"a later source is part of the name": {with("second", "first"), "[c000 c000/second]", "", 2},
		"a repeated grant counts once":       {with("first", "first"), "[c000]", "", 1},
		"several sources need naming":        {with("", "second"), "[c000/second]", "UnknownSource", 1},
		"the newest reader is turned away":   {crowd(wire.MaxReaders+1, reader("", "p")), "[] [c001 c002", "TooManyReaders", wire.MaxReaders},
		"the newest sender is turned away":   {crowd(wire.MaxSenders+1, sender("", "p", "a", "first")), "[c001 c002", "TooManySenders", wire.MaxSenders},
	} {
		t.Run(name, func(t *testing.T) {
			g := grantsFor(&wire.Manifest{Name: "p", Sources: []wire.Source{{Name: "first"}, {Name: "second"}}}, holdersOf(test.clients))
			got := clientsOf(&wire.Plan{Senders: g.senders["a"], Readers: g.readers})
			if !strings.HasPrefix(got, test.start) || len(g.senders["a"])+len(g.readers) != test.granted || g.refused["c000"].reason != test.fault {
				t.Errorf("got %s, and refused %v", got, g.refused)
			}
		})
	}
}

func TestInstanceNamesAreValidAndDistinct(t *testing.T) {
	long, seen := strings.Repeat("a.", 126)+"a", map[string]bool{}
	for _, names := range [][3]string{{"a-b", "1", "c"}, {"a", "2", "b-c"}, {"a", "3", "b-c"}, {long, "4", long}, {long, "4", "b"}, {"relay/" + long, "5", "b"}} {
		name := instanceMeta(request(tenant, names[0]).NamespacedName, wire.Instance{UID: names[1], Node: names[2]}).Name
		if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 || seen[name] {
			t.Errorf("%s is taken or invalid: %v", name, faults)
		}
		seen[name] = true
	}
}

func TestAnHourOfReportsCostsFewWritesAndNoStatusLapses(t *testing.T) {
	const hour, renewals = 3600, 3600/90 + 1
	for name, test := range map[string]struct {
		objects     int
		change      change
		claims      bool
		least, most int
	}{
		"a steady status is only renewed":      {1, noChange, true, renewals - 1, renewals},
		"one that claims nothing is left be":   {1, noChange, false, 0, 0},
		"counters arrive every heartbeat":      {1, detailChange, true, hour / 10, hour / 10},
		"a fleet's counters share a budget":    {300, detailChange, true, 300 * (renewals - 1), 300*renewals + hour*2 + detailWritesBurst},
		"every change of state is written now": {1, headlineChange, true, hour, hour},
	} {
		t.Run(name, func(t *testing.T) {
			p, statuses, writes := newScribe().fleetPacer, make([]v1alpha1.Validity, test.objects), 0
			for second := range int64(hour) {
				now := time.Unix(1e9+second, 0)
				for i := range statuses {
					if write, _ := p.stamp("", &statuses[i], test.change, test.claims, wire.DefaultTiming, now); write {
						writes++
					}
					if test.claims && statuses[i].Expired(now.Add(wire.DefaultTiming.QuietAfter)) {
						t.Fatalf("at %d s a status is about to lapse", second)
					}
				}
			}
			if writes < test.least || writes > test.most {
				t.Errorf("got %d writes, want %d to %d", writes, test.least, test.most)
			}
		})
	}
}
