package dataplane

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/e2e/tell"
	"tidelock.dev/tidelock/engine"
	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// A joined side is spilled as its rows come, so its first chunks are sealed before the last row overflows.
func TestALateOverflowInASpilledSideFailsAJoinWithNothing(t *testing.T) {
	const sides = keyedSources + `{size: 10s}
  steps:
    - {from: right, select: [u], name: nothing}
    - {from: left, sort: {orderBy: [v]}}
    - {map: {twice: v * 2}, name: doubled}
    - `
	for _, join := range []string{"{from: doubled, join: {with: nothing}}", "{from: nothing, join: {with: doubled}}"} {
		t.Run(join, func(t *testing.T) {
			w := newWorld(t, sides+join, "a@left", "b@right")
			rows := make([]row, 40_000)
			for i := range rows {
				rows[i] = row{second, []wire.Value{wire.IntValue(0), wire.IntValue(int64(i))}}
			}
			rows[0].values[1] = wire.IntValue(math.MaxInt64)
			a, b, n := w.newSender("a@left", nil), w.newSender("b@right", nil), w.newNode(1, wire.MinLaneBytes)
			a.stream(4000, rows)
			b.end()
			n.send(a)
			n.send(b)
			w.expect("0 Verified")
			if err := w.results[0].Err; !errors.Is(err, client.ErrOverflow) || !strings.Contains(err.Error(), "map") {
				t.Errorf("the reader's error is %v, and should blame the map", err)
			}
		})
	}
}

// probeSizes runs every stage of a window over one array of the first, and returns the sizes of their outputs.
// It leaves the arrays in outputs, where a stage that reads the previous window finds them the next time.
func (c *cheat) probeSizes(seconds int64, first wire.Reference, outputs map[int]wire.Reference) (sizes []int) {
	outputs[0] = first
	for index := 1; index < len(c.plan.Program.Stages); index++ {
		for from := range c.plan.Program.Stages[index].Left().All() {
			if outputs[from] != 0 {
				c.do(wire.Command{Kind: wire.CommandInput, Array: outputs[from]})
			}
		}
		outputs[index] = c.do(wire.Command{Kind: wire.CommandRun, Stage: index, Time: seconds * second}).Reference()
		sizes = append(sizes, len(c.export(outputs[index])))
	}
	return sizes
}

// The host can add an array to itself. If it saw when that overflows, it could work the total out.
func TestAnOverflowDoesNotShowInTheSizeOfState(t *testing.T) {
	const spec = oneField + `
  window: {size: 10s}
  steps: [{aggregate: {values: {total: sum(v)}}}, {smooth: {value: total, alpha: 0.5}}]`
	sizes := func(value wire.Value) []int {
		w := newWorld(t, spec, "a")
		s := w.newSender("a", nil)
		c, outputs := w.newCheat(s), map[int]wire.Reference{}
		first := row{second, []wire.Value{value}}
		panes := c.ingest(0, s.end(first, first, at(11, 1)))
		return slices.Concat(c.probeSizes(0, panes[0], outputs), c.probeSizes(10, panes[10], outputs))
	}
	want := sizes(wire.IntValue(1))
	for name, value := range map[string]wire.Value{"an overflow": wire.IntValue(math.MaxInt64), "a null": {}} {
		if got := sizes(value); !slices.Equal(got, want) {
			t.Errorf("the stages' outputs take %v bytes after %s, and otherwise %v", got, name, want)
		}
	}
}

// This shows the leak that the threat model states, and for which check notes a sort after an aggregate.
func TestTheChunksThatAMergeWantsCompareWeightedTotals(t *testing.T) {
	w := newWorld(t, oneField+`
  window: {size: 10s}
  steps: [{aggregate: {values: {total: sum(v)}}}, {sort: {orderBy: [total]}}]`, "a")
	s := w.newSender("a", nil)
	c := w.newCheat(s)
	three := c.merge(0, c.ingest(0, s.frame(at(1, 3)))[0])
	other := w.newCheat(s)
	forty := c.load(other.export(other.ingest(0, s.end(at(2, 40)))[0]))

	// padded returns the first chunk of a sealed array in which a total fills more than one.
	padded := func(total wire.Reference) []byte {
		array := c.do(wire.Command{Kind: wire.CommandRun, Stage: 1, From: total}).Reference()
		for {
			for range 2 {
				c.do(wire.Command{Kind: wire.CommandInput, Array: array})
			}
			reply := c.try(wire.Command{Kind: wire.CommandExport})
			if reply.Status == wire.StatusMore {
				return reply.Answer
			}
			c.do(wire.Command{Kind: wire.CommandRelease, Array: array})
			array = c.load(reply.Answer)
		}
	}
	less := func(a, b wire.Reference) bool {
		for _, chunk := range [][]byte{padded(a), padded(b)} {
			c.do(wire.Command{Kind: wire.CommandInput, Document: chunk})
		}
		input, _ := c.try(wire.Command{Kind: wire.CommandExport}).Wanted()
		c.do(wire.Command{Kind: wire.CommandUsage}) // which abandons the scan
		return input == 0
	}
	var weighted wire.Reference
	for range 13 {
		weighted = c.merge(weighted, three)
	}
	if !less(weighted, forty) || less(c.merge(weighted, three), forty) {
		t.Error("the order of the chunks does not put 40 between 13 and 14 times 3, so the threat model can promise more")
	}
}

func TestThePartsOfAResultThatACrashCutShortDoNotOverloadTheVerifier(t *testing.T) {
	w := newWorld(t, sums, "a")
	s := w.newSender("a", nil)
	crashed := w.newCheat(s)
	part := crashed.emit(0, crashed.run(0, crashed.ingest(0, s.end(at(1, 7)))[0]), false)
	crashed.publish()
	// Repeats count as parts, so these stand for the first half a gigabyte of a result.
	w.arrive(slices.Repeat([][]byte{part}, 1<<16-1)...)
	w.newNode(1, 1<<20).send(s)
	w.expect("0 Verified [7]")
}

// A dated device has a TA from before scans, which does not know the command that an engine begins with.
type datedDevice struct{ tee.Device }

type datedPort struct{ tee.Port }

func (d datedDevice) Start() (tee.Port, error) {
	port, err := d.Device.Start()
	return datedPort{port}, err
}

func (p datedPort) Enter(entry wire.Entry, size int) ([]byte, error) {
	if input := p.Input(); entry == wire.EntryCall && wire.CommandKind(input[0]) > wire.CommandNext {
		input[0] = 0
	}
	return p.Port.Enter(entry, size)
}

func TestAnEngineSaysWhenTheTAIsTooOld(t *testing.T) {
	w := newWorld(t, sums, "a")
	_, err := engine.Start(engine.Config{
		Device: datedDevice{device}, Resources: engine.Resources{Lanes: 1, SecureBytes: 1 << 20}, Fleet: fleet.Public(),
		Plan: w.signed, Key: w.key, Uplink: &node{world: w}, Store: &disk{}, SpillDir: t.TempDir(),
	})
	if err == nil || !strings.Contains(err.Error(), "install this release's TA") {
		t.Errorf("the engine started with the error %v", err)
	}
}

// The TA of version 1 kept no memory for sorting, so its smallest lane could close a window of 1,152 of these groups.
func TestAnArrayOfVersion1ThatNoLongerFitsItsLaneIsTakenUp(t *testing.T) {
	w := newWorld(t, oneField+`
  window: {size: 10s}
  steps: [{aggregate: {by: [v], values: {times: count()}}}]`, "a")
	s, rows := w.newSender("a", nil), make([]row, 1152)
	for i := range rows {
		rows[i] = at(1, int64(i))
	}
	earlier := w.newCheat(s)
	unpacked := earlier.export(earlier.ingest(0, s.frame(rows...))[0])
	earlier.publish()

	type progress struct {
		Incarnation        wire.ID
		Started, Watermark int64
		Next               uint64
	}
	type piece struct{ Chunks [][]byte }
	n := w.newNode(1, wire.MinLaneBytes)
	w.check(n.disk.Save(struct {
		Key      string
		Epoch    uint64
		Frontier int64
		Senders  map[string]progress
		Pieces   []piece
	}{w.key.Fingerprint(), w.plan.Epoch, wire.Dawn, map[string]progress{"a": {s.hello.Incarnation, s.hello.Started, 0, 1}}, []piece{{[][]byte{unpacked}}}}))
	n.durable[s] = 1
	n.crash(0)
	n.crash(0) // before a checkpoint has replaced the old one
	n.upgrade()
	s.end(at(2, 0))
	n.send(s)
	w.expectReport(wire.Verified, "")
	if got := tell.Rows(w.results[0]); len(got) != len(rows) || !slices.Contains(got, "[0 2]") {
		t.Errorf("the window has %d groups, and should have %d, with 0 counted twice", len(got), len(rows))
	}
}
