package dataplane

import (
	"bytes"
	"crypto/rand"
	"encoding/gob"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/e2e/tell"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/verifier/ledger"
	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const second = 1_000_000

var (
	fleet    = wire.SecretFromSeed([32]byte{1})
	reader   = wire.SecretFromSeed([32]byte{2})
	device   = tee.Simulated{Secret: [32]byte{3}}
	instance = wire.Instance{UID: "uid", Node: "edge"}
)

// A world is the centre and the reader of one instance. The test plays the node and the senders.
type world struct {
	t   testing.TB
	now time.Time
	// home and device are the package's, but for a world that is another's neighbour.
	home   wire.Instance
	device tee.Simulated

	plan   *wire.Plan
	signed []byte
	key    wire.Public

	ledger    *ledger.Ledger
	assembler *client.Assembler
	verdicts  uint64
	results   []*client.Result
	drained   bool
	// overhear, if it is set, sees each document that arrives.
	overhear func(document []byte)
}

// newWorld compiles a pipeline's spec. A sender named "a@right" feeds the source "right", and any other the first source.
func newWorld(t testing.TB, spec string, senders ...string) *world {
	t.Helper()
	return newWorldAt(t, instance, device, spec, senders...)
}

func newWorldAt(t testing.TB, instance wire.Instance, device tee.Simulated, spec string, senders ...string) *world {
	t.Helper()
	w := &world{t: t, now: time.Unix(1_800_000_000, 0), home: instance, device: device, assembler: client.NewAssembler(fleet.Public(), reader)}
	w.ledger = ledger.New(fleet.Public(), instance, auditKey)
	document, err := tee.Attest(device, fleet.Public(), instance.Node, wire.Nonce{}, []string{instance.UID})
	w.check(err)
	evidence, err := wire.OpenEvidence(document)
	w.check(err)
	w.key = evidence.Instances[0].Key
	w.revise(spec, senders...)
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) certify(revoked bool) {
	w.now = w.now.Add(time.Millisecond)
	w.arrive(w.signed, wire.Sign(fleet, wire.Certificate{
		Instance: w.home, Key: w.key, Revision: w.plan.Revision, Plan: wire.DigestOfSigned(w.signed),
		Trust: wire.TrustSimulated, Issued: w.now, Timing: wire.DefaultTiming, Revoked: revoked,
	}))
}

func compileSpec(t testing.TB, spec string) *plan.Compiled {
	t.Helper()
	const head = "apiVersion: tidelock.dev/v1alpha1\nkind: StreamPipeline\nmetadata: {name: test}\nspec:"
	compiled, err := plan.CompileFile("test.yaml", []byte(head+spec))
	if err != nil {
		t.Fatalf("%v in%s", err, spec)
	}
	return compiled
}

// revise signs and certifies the next revision, as the operator and the verifier would.
func (w *world) revise(spec string, senders ...string) {
	w.t.Helper()
	compiled := compileSpec(w.t, spec)
	next := &wire.Plan{
		Instance: w.home, Revision: 1, Program: compiled.Program, Manifest: compiled.Manifest,
		Readers: []wire.Reader{{Name: "reader", Key: reader.Public()}},
	}
	if w.plan != nil {
		next.Revision = w.plan.Revision + 1
	}
	if next.Epoch = next.Revision; w.plan != nil && bytes.Equal(w.plan.Program.Encode(), next.Program.Encode()) {
		next.Epoch = w.plan.Epoch
	}
	for _, name := range senders {
		next.Senders = append(next.Senders, wire.Sender{Name: name, Source: w.sourceOf(next, name), Key: senderKey(name).Public()})
	}
	w.plan = next
	var err error
	w.signed, err = next.Sign(fleet)
	w.check(err)
	w.certify(false)
}

func (w *world) sourceOf(p *wire.Plan, sender string) uint16 {
	_, name, named := strings.Cut(sender, "@")
	index := slices.IndexFunc(p.Manifest.Sources, func(source wire.Source) bool { return !named || source.Name == name })
	if index < 0 {
		w.t.Fatalf("the sender %s has no source", sender)
	}
	return uint16(index)
}

func senderKey(name string) *wire.Secret {
	var seed [32]byte
	copy(seed[:], "sender "+name)
	return wire.SecretFromSeed(seed)
}

// arrive stores documents in the instance's log, and passes the verdicts to the reader.
func (w *world) arrive(documents ...[]byte) {
	w.t.Helper()
	for _, document := range documents {
		if w.overhear != nil {
			w.overhear(document)
		}
	}
	for len(documents) > 0 {
		var bundle []byte
		bundle, documents = wire.EncodeBundle(documents)
		w.assembler.Hold(bus.LogSubject(w.home), bundle)
		for _, verdict := range w.ledger.Append(bundle, w.now) {
			w.verdicts++
			verdict.Number = w.verdicts
			result, err := w.assembler.Open(wire.Sign(fleet, verdict))
			w.check(err)
			if w.drained = result.Drained; !result.Drained {
				w.results = append(w.results, result)
			}
		}
	}
}

// auditor returns what takes a log's documents in order, and shows the records of each segment.
func (w *world) auditor(show func(lane wire.ID, records []wire.Record)) func(document []byte) {
	keys := map[wire.ID]wire.Key{}
	return func(document []byte) {
		switch wire.KindOf(document) {
		case wire.KindLaneStart:
			start, err := wire.DecodeLaneStart(document)
			w.check(err)
			keys[start.Lane], err = auditKey(start)
			w.check(err)
		case wire.KindSegment:
			segment, err := wire.DecodeSegment(document)
			w.check(err)
			records, err := segment.Open(keys[segment.Lane])
			w.check(err)
			show(segment.Lane, records)
		}
	}
}

func auditKey(start wire.LaneStart) (wire.Key, error) { return start.AuditKey(fleet) }

// story tells each verdict in a line.
func (w *world) story() (lines []string) {
	for _, result := range w.results {
		lines = append(lines, tell.Verdict(result))
	}
	return lines
}

func (w *world) expect(story ...string) {
	w.t.Helper()
	if got := w.story(); !slices.Equal(got, story) {
		w.t.Fatalf("the verdicts are\n%q, and should be\n%q\nreport: %+v", got, story, w.ledger.Report(w.now))
	}
}

func (w *world) expectReport(state wire.State, reason string) {
	w.t.Helper()
	if report := w.ledger.Report(w.now); report.State != state || report.Reason != reason {
		w.t.Fatalf("the instance is %s (%s: %s), and should be %s (%s)", report.State, report.Reason, report.Message, state, reason)
	}
}

// A row is a time in microseconds, and a value for each field.
type row struct {
	time   int64
	values []wire.Value
}

// at is a row of a source with one integer field.
func at(seconds, value int64) row { return row{seconds * second, []wire.Value{wire.IntValue(value)}} }

// A sender is one incarnation. It keeps every frame that it has sealed.
type sender struct {
	*world
	source    uint16
	hello     wire.Hello
	session   *wire.Session
	watermark int64
	horizon   int64
	frames    [][]byte
}

// newSender starts an incarnation. It follows previous, unless that is nil.
func (w *world) newSender(name string, previous *sender) *sender {
	w.now = w.now.Add(time.Millisecond)
	s := &sender{world: w, source: w.sourceOf(w.plan, name), watermark: wire.Dawn, horizon: wire.Dawn}
	s.hello = wire.Hello{Sender: name, Schema: w.plan.Program.Sources[s.source].Schema, Started: w.now.UnixMicro(), Horizon: wire.Dawn}
	if previous != nil {
		s.hello.Previous, s.hello.Horizon, s.horizon = previous.hello.Incarnation, previous.horizon, previous.horizon
	}
	rand.Read(s.hello.Incarnation[:])
	var err error
	s.session, err = wire.NewSession(s.hello, senderKey(name), w.key)
	w.check(err)
	return s
}

func (s *sender) frame(rows ...row) []byte { return s.seal(false, rows) }
func (s *sender) end(rows ...row) []byte   { return s.seal(true, rows) }

// stream seals rows in frames of at most batchRows, or as many as fit, and ends.
func (s *sender) stream(batchRows int, rows []row) {
	batch := wire.NewBatch(s.plan.Program.Sources[s.source])
	for {
		for batch.Reset(); batch.Rows() < min(batchRows, len(rows)); {
			if next := rows[batch.Rows()]; !batch.Add(next.time, next.values) {
				break
			}
		}
		if batch.Rows() == len(rows) {
			s.end(rows...)
			return
		}
		s.frame(rows[:batch.Rows()]...)
		rows = rows[batch.Rows():]
	}
}

func (s *sender) seal(end bool, rows []row) []byte {
	layout := s.plan.Program.Sources[s.source]
	batch, before := wire.NewBatch(layout), s.watermark
	for _, r := range rows {
		if !batch.Add(r.time, r.values) {
			s.t.Fatal("the rows do not fit in a frame")
		}
		s.watermark, s.horizon = max(s.watermark, r.time-layout.MaxDelay), max(s.horizon, r.time+1)
	}
	progress := wire.Progress{WatermarkBefore: before, WatermarkAfter: s.watermark, Stamp: s.now.UnixMicro(), Revision: s.plan.Revision, End: end}
	s.frames = append(s.frames, s.session.Seal(progress, batch))
	return s.frames[len(s.frames)-1]
}

// A disk holds a checkpoint.
type disk struct{ saved []byte }

func (d *disk) Load(value any) error {
	if d.saved == nil {
		return fs.ErrNotExist
	}
	return gob.NewDecoder(bytes.NewReader(d.saved)).Decode(value)
}

func (d *disk) Save(value any) error {
	var saved bytes.Buffer
	err := gob.NewEncoder(&saved).Encode(value)
	d.saved = saved.Bytes()
	return err
}

// sums totals v for each 10 s, and rows passes v straight through.
const (
	oneField = `
  sources:
    - {name: in, time: {from: [t], format: unix, maxDelay: 0s}, fields: [{name: v, type: int64}]}
  freshness: 5s`
	sums = oneField + `
  window: {size: 10s}
  steps: [{aggregate: {values: {total: sum(v)}}}]`
	rows = oneField + `
  steps: [{select: [v]}]`
)
