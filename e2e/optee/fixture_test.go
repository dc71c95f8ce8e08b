package optee

import (
	"crypto/rand"
	"slices"
	"testing"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// laneBytes gives two lanes the 12 MiB that the data plane is designed for.
const laneBytes = 6 << 20

const (
	node   = "edge-1"
	uid    = "0b6f7c1e-5d0a-4c53-9d53-0e8f6f1c2a77"
	minute = 60_000_000
	// window is the start of the one window that has rows.
	window = 29_000_000 * minute
)

var (
	fleet  = wire.SecretFromSeed([32]byte{1})
	sender = wire.SecretFromSeed([32]byte{2})
	reader = wire.SecretFromSeed([32]byte{3})

	layout = wire.Layout{MaxDelay: minute, Fields: []wire.FieldLayout{
		{Type: wire.String, MaxBytes: 16}, {Type: wire.Int64}, {Type: wire.Float64},
	}}
)

// must unwraps a value that the rest of a test cannot do without: must(f())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func newPlan(stages ...wire.Stage) *wire.Plan {
	return &wire.Plan{
		Instance: wire.Instance{UID: uid, Node: node}, Revision: 1, Epoch: 1,
		Program: wire.Program{Size: minute, Every: minute, Sources: []wire.Layout{layout}, Stages: stages},
		Senders: []wire.Sender{{Name: "gateway", Key: sender.Public()}},
		Readers: []wire.Reader{{Name: "dashboard", Key: reader.Public()}},
	}
}

func attest(t *testing.T, nonce wire.Nonce) *wire.Evidence {
	t.Helper()
	return must(wire.OpenEvidence(must(tee.Attest(device, fleet.Public(), node, nonce, []string{uid}))(t)))(t)
}

func instanceKey(t *testing.T) wire.Public { return attest(t, wire.Nonce{}).Instances[0].Key }

func newSession(t *testing.T, instance wire.Public) *wire.Session {
	t.Helper()
	hello := wire.Hello{Sender: "gateway", Schema: layout.Schema, Horizon: wire.Dawn}
	rand.Read(hello.Incarnation[:])
	return must(wire.NewSession(hello, sender, instance))(t)
}

// openLane starts a lane that has admitted the session.
func openLane(t *testing.T, plan []byte, session *wire.Session) *tee.Lane {
	t.Helper()
	lane := must(tee.Open(device, fleet.Public(), plan, laneBytes))(t)
	t.Cleanup(func() {
		if err := lane.Close(); err != nil {
			t.Error(err)
		}
	})
	do(t, lane, wire.Command{Kind: wire.CommandSession, Time: wire.Dawn, Document: session.Hello})
	return lane
}

// do runs a command that must finish.
func do(t *testing.T, lane *tee.Lane, command wire.Command) wire.Reply {
	t.Helper()
	reply := must(lane.Call(command))(t)[0]
	if reply.Status != wire.StatusDone {
		t.Fatalf("command %d: %v", command.Kind, reply.Status)
	}
	return reply
}

// ingest returns the array of the frame's one pane.
func ingest(t *testing.T, lane *tee.Lane, frame []byte) wire.Reference {
	t.Helper()
	_, outputs := do(t, lane, wire.Command{Kind: wire.CommandIngest, Document: frame}).Ingested()
	if len(outputs) != 1 || outputs[0].Pane != window {
		t.Fatalf("the frame went to %v, want one array of pane %d", outputs, int64(window))
	}
	return outputs[0].Array
}

// audit checks the lane's signatures and chain as a verifier would, and returns its records.
func audit(t *testing.T, lane *tee.Lane, plan []byte, instance wire.Public) (records []wire.Record) {
	t.Helper()
	do(t, lane, wire.Command{Kind: wire.CommandFlush})
	log := lane.TakeLog()
	start := must(wire.DecodeLaneStart(log[0]))(t)
	if start.Plan != wire.DigestOfSigned(plan) {
		t.Errorf("the lane start names plan %v, want %v", start.Plan, wire.DigestOfSigned(plan))
	}
	for _, document := range log {
		if err := instance.Verify(document); err != nil {
			t.Error(err)
		}
	}
	key := must(start.AuditKey(fleet))(t)
	for i, document := range log[1:] {
		segment := must(wire.DecodeSegment(document))(t)
		if segment.Lane != lane.ID || segment.Index != uint64(i) || segment.Previous != wire.DigestOfSigned(log[i]) {
			t.Errorf("segment %d does not follow the document before it", i)
		}
		records = slices.Concat(records, must(segment.Open(key))(t))
	}
	return records
}
