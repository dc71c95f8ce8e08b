package ledger

import (
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"tidelock.dev/tidelock/wire"
)

// unsaved are the fields that say nothing between two bundles, or that Restore is given.
var unsaved = []string{"Ledger.fleet", "Ledger.instance", "Ledger.keys", "Ledger.verdicts", "Ledger.sequence", "load.issued"}

// A portrait spells out every field of a ledger by reflection, so it knows of those that a snapshot forgets.
type portrait struct {
	// shown says, for each field that was met, whether it ever had a value.
	shown map[string]bool
	// within are the pointers that are being followed. A state and its job point to each other.
	within []uintptr
}

func (p *portrait) of(v reflect.Value) string {
	var parts []string
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() || slices.Contains(p.within, v.Pointer()) {
			return fmt.Sprint(v.IsNil())
		}
		p.within = append(p.within, v.Pointer())
		defer func() { p.within = p.within[:len(p.within)-1] }()
		return "&" + p.of(v.Elem())
	case reflect.Struct:
		switch v.Type() {
		case reflect.TypeFor[time.Time]():
			return fmt.Sprint(v.Field(0), v.Field(1))
		case reflect.TypeFor[wire.Plan]():
			return fmt.Sprint(v.FieldByName("Revision"), v.FieldByName("Senders").Len())
		case reflect.TypeFor[wire.Program]():
			return fmt.Sprint(v.FieldByName("Size"), v.FieldByName("Stages").Len())
		}
		for field, value := range v.Fields() {
			name := v.Type().Name() + "." + field.Name
			if slices.Contains(unsaved, name) {
				continue
			}
			if parts = append(parts, field.Name+":"+p.of(value)); !field.IsExported() {
				p.shown[name] = p.shown[name] || !value.IsZero()
			}
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			parts = append(parts, p.of(key)+"="+p.of(value))
		}
		slices.Sort(parts)
		parts = append(parts, fmt.Sprint(v.IsNil()))
	case reflect.Slice:
		for _, item := range v.Seq2() {
			parts = append(parts, p.of(item))
		}
	default:
		return fmt.Sprint(v)
	}
	return "{" + strings.Join(parts, "\n") + "}"
}

func (p *portrait) expectRestored(t *testing.T, l *Ledger) {
	t.Helper()
	restored := must(Restore(l.fleet, l.instance, l.keys, l.Snapshot()))
	if want, got := p.of(reflect.ValueOf(l)), p.of(reflect.ValueOf(restored)); got != want {
		t.Fatalf("the restored ledger differs (-before +after):\n%s", cmp.Diff(want, got))
	}
	if restored.stateBytes() != l.stateBytes() {
		t.Fatalf("the restored ledger takes %d bytes, and took %d", restored.stateBytes(), l.stateBytes())
	}
}

func TestASnapshotHoldsEveryField(t *testing.T) {
	p, plans, random := &portrait{shown: map[string]bool{}}, forgeryPlans(t), rand.NewChaCha8([32]byte{1})
	n := newNotary(t)
	n.keys = func(wire.LaneStart) (wire.Key, error) { return wire.Key{1}, nil }
	start := n.begin()
	p.expectRestored(t, n.Ledger)
	n = newNotary(t)
	n.give(n.heartbeat(0, n.begin()), append(header(wire.KindPart, 1), make([]byte, 14)...))
	p.expectRestored(t, n.Ledger)
	n.fault(wire.Incorrect, "OffPlan")
	n.acknowledge(1)
	n.overload("it is a test")
	p.expectRestored(t, n.Ledger)

	forged := func(f *forger) {
		f.keys = n.keys
		for _, lane := range f.live {
			if lane.start = start; len(lane.backlog) > 0 {
				lane.backlog[0].order = 1
			}
		}
		p.expectRestored(t, f.Ledger)
	}
	for i := range 300 {
		script := make([]byte, 20+2*i)
		must(random.Read(script))
		f := newForger(plans, script)
		for len(f.script) > 0 && f.overloaded == "" {
			f.step()
		}
		forged(f)
	}

	// These are too rare for the forger.
	f := newForger(plans, []byte{3})
	f.book.exports.find(f.smoothWindow(nil)[0].Export).job.state.flaw = newFlaw(true, f.lane.plan, 1, "it is a test")
	f.book.drained, f.lane.sessions[0].maxDelay = true, second
	f.book.stateGrade = grade{true, true, true}
	f.book.absent["meter"] = absence{until: 2 * second, lateUntil: second}
	forged(f)
	relay := newRelay(t).midway()
	relay.lane.backlog = []heldSegment{{records: []wire.Record{named(1, "bed"), {Kind: wire.RecordMessage, Relayed: &wire.RelayRecord{Flags: wire.Mark, Stamp: 1}}}}}
	p.expectRestored(t, relay.Ledger)

	for field, shown := range p.shown {
		if !shown {
			t.Errorf("no ledger here has a value in %s, so a snapshot could lack it", field)
		}
	}
}

// The frozen one is of a hub in the middle of a window, with a parcel in hand and an origin that waits for evidence.
func TestASnapshotOfVersion3GoesOnWithItsRunsAndInputs(t *testing.T) {
	const frozen = "testdata/snapshot-3"
	s := newHub(t, tens, trend, "east", "west")
	s.keys = func(wire.LaneStart) (wire.Key, error) { return wire.Key{1}, nil }
	s.result(0, 0, unsealed)
	s.result(1, 0, sound)
	s.close(0)
	s.result(0, 10, wire.Origin{State: wire.Stale})
	s.result(1, 10, development)
	if os.Getenv("TIDELOCK_VECTORS") == "write" {
		s.dispatch()
		waiting := newLane(wire.ID{5}, 1, s.lane.plan, wire.Key{}, newNotary(t).begin())
		waiting.backlog = []heldSegment{{records: []wire.Record{{Kind: wire.RecordCite, ID: wire.ID{6}}, {Kind: wire.RecordOrigin, Origin: &development}}}}
		s.lane.start, s.lanes[waiting.id], s.live, s.backlog = waiting.start, waiting, append(s.live, waiting), 1
		if err := os.WriteFile(frozen, s.Snapshot(), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s.Ledger = must(Restore(s.fleet, s.instance, s.keys, must(os.ReadFile(frozen))))
	s.lane, s.issued = s.live[0], nil
	if origin := s.live[1].backlog[0].records[1].Origin; *origin != development || len(s.parts.results) != 1 || s.intakes["pipeline:in:west"].Started != 1 {
		t.Errorf("it has the origin %+v, the parcels %+v and the intakes %+v", origin, s.parts.results, s.intakes)
	}
	s.close(10)
	s.expectFrames("3: 10-11, 20: Stale UpstreamStale east development unsealed")
}

func TestASnapshotThatIsCutOrFromALaterReleaseIsRefused(t *testing.T) {
	n := newNotary(t)
	n.give(n.heartbeat(0, n.begin()))
	whole := n.Snapshot()
	for size := range whole {
		if _, err := Restore(n.fleet, instance, n.keys, whole[:size]); err == nil {
			t.Fatalf("the first %d of %d bytes were taken for a snapshot", size, len(whole))
		}
	}
	if _, err := Restore(n.fleet, instance, n.keys, append(slices.Clone(whole), 0)); err == nil {
		t.Error("a byte too many went unnoticed")
	}
	whole[0] += 2
	if _, err := Restore(n.fleet, instance, n.keys, whole); err == nil || !strings.Contains(err.Error(), fmt.Sprint("format version ", snapshotVersion+1)) {
		t.Errorf("a later version gave %v", err)
	}
}
