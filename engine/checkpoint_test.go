package engine

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// The files in testdata/v1 are what version 1 wrote. Nodes hold their like, so never make them anew.
//
// The plan sums v for each 10 s. The checkpoint was taken after frames 0, 1, 2 and 4 of these:
//
//	frame    0    1     2     3     4      5 (the end)
//	time     1 s  12 s  13 s  14 s  15 s   16 s
//	v        7    1     20    300   4000   50000
//
// testdata/v2 is the same state as version 2 wrote it, with the array in a spill file. It is as frozen.
var (
	fleet  = wire.SecretFromSeed([32]byte{1})
	reader = wire.SecretFromSeed([32]byte{2})
	device = tee.Simulated{Secret: [32]byte{3}}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func sample(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", "v1", name))
	check(t, err)
	return content
}

// A collector is an uplink that keeps the parts of results.
type collector struct{ parts [][]byte }

func (c *collector) Sync() error { return nil }

func (c *collector) Send(documents [][]byte) error {
	for _, document := range documents {
		if wire.KindOf(document) == wire.KindPart {
			c.parts = append(c.parts, bytes.Clone(document))
		}
	}
	return nil
}

func (c *collector) totals(t *testing.T, plan *wire.Plan) (totals []int64) {
	t.Helper()
	for _, document := range c.parts {
		part, err := wire.DecodePart(document)
		check(t, err)
		key, err := part.ResultKey(reader)
		check(t, err)
		rows, _, err := part.Open(key, plan.Manifest.Columns)
		check(t, err)
		for _, row := range rows {
			totals = append(totals, row[0].Int())
		}
	}
	return totals
}

func instanceKey(t *testing.T) wire.Public {
	t.Helper()
	document, err := tee.Attest(device, fleet.Public(), "edge", wire.Nonce{}, []string{"uid"})
	check(t, err)
	evidence, err := wire.OpenEvidence(document)
	check(t, err)
	return evidence.Instances[0].Key
}

func TestAVersion1CheckpointKeepsEveryField(t *testing.T) {
	var saved checkpoint
	check(t, CheckpointFile("testdata/v1/checkpoint").Load(&saved))
	equal(t, "the key", saved.Key, instanceKey(t).Fingerprint())
	equal(t, "the epoch", saved.Epoch, 2)
	equal(t, "the frontier", saved.Frontier, 10e6)
	equal(t, "the senders", saved.Senders, map[string]progress{
		"meter": {Incarnation: wire.ID{9}, Started: 1234, Next: 3, Watermark: 10e6, Ahead: map[uint64]int64{4: 10e6}},
	})
	if len(saved.Pieces) != 1 || saved.Pieces[0].Pane != 10e6 || len(saved.Pieces[0].Chunks) != 1 {
		t.Errorf("the pieces are %v, and should be one chunk of the pane at 10 s", saved.Pieces)
	}
	equal(t, "the lanes", fmt.Sprint(saved.Lanes), "[{943e62f7f622bffd9b7a334ba4b68ce0 3}]")
}

func TestAnEngineGoesOnFromAVersion1Checkpoint(t *testing.T) {
	for name, test := range map[string]struct {
		checkpoint []byte
		ack        wire.Ack
		frames     []int
		totals     []int64
	}{
		"the frames that it lacks complete the window": {sample(t, "checkpoint"), wire.Ack{Next: 3, Durable: 3}, []int{3, 5}, []int64{54321}},
		"frames that it holds are not counted again":   {sample(t, "checkpoint"), wire.Ack{Next: 3, Durable: 3}, []int{0, 1, 2, 3, 4, 5}, []int64{54321}},
		"one that was cut short is not used":           {sample(t, "checkpoint")[:300], wire.Ack{}, []int{0, 1, 2, 3, 4, 5}, []int64{7, 54321}},
	} {
		t.Run(name, func(t *testing.T) {
			folder, uplink := t.TempDir(), &collector{}
			check(t, os.WriteFile(filepath.Join(folder, "checkpoint"), test.checkpoint, 0o600))
			e, index := startIn(t, folder, uplink)
			equal(t, "the answer to the join", e.Ack(index), test.ack)
			ingestSamples(t, e, index, test.frames...)
			equal(t, "the totals", uplink.totals(t, e.Plan()), test.totals)
		})
	}
}

func TestAnEngineGoesOnFromAVersion2Checkpoint(t *testing.T) {
	folder, uplink := t.TempDir(), &collector{}
	check(t, os.CopyFS(folder, os.DirFS("testdata/v2")))
	e, index := startIn(t, folder, uplink)
	equal(t, "the answer to the join", e.Ack(index), wire.Ack{Next: 3, Durable: 3})
	ingestSamples(t, e, index, 3, 4, 5)
	equal(t, "the totals", uplink.totals(t, e.Plan()), []int64{54321})
}

// startIn starts an engine on the state in a folder, and has the sample's sender join.
func startIn(t *testing.T, folder string, uplink Uplink) (e *Engine, sender int) {
	t.Helper()
	e, err := Start(Config{
		Device: device, Resources: Resources{Lanes: 2, SecureBytes: 12 << 20}, Fleet: fleet.Public(), Plan: sample(t, "plan"), Key: instanceKey(t),
		Uplink: uplink, Store: CheckpointFile(filepath.Join(folder, "checkpoint")), SpillDir: filepath.Join(folder, "spill"),
	})
	check(t, err)
	t.Cleanup(func() { check(t, e.Close()) })
	control, err := wire.DecodeControl(sample(t, "join"))
	check(t, err)
	sender, err = e.Join(control.Join)
	check(t, err)
	return e, sender
}

func ingestSamples(t *testing.T, e *Engine, sender int, numbers ...int) {
	t.Helper()
	frames, err := wire.DecodeBundle(sample(t, "frames"))
	check(t, err)
	for _, number := range numbers {
		refusals, err := e.Ingest([]Frame{{Sender: sender, Sealed: frames[number]}})
		check(t, err)
		equal(t, "the refusals", refusals, map[int]*Refusal{})
	}
}
