package wire

import (
	"slices"
	"strings"
	"testing"
)

func TestAPlanAtItsLimitsRoundTrips(t *testing.T) {
	plan := foldsPlan()
	plan.Node = strings.Repeat("n", MaxNameBytes)
	plan.Senders, plan.Readers = slices.Repeat(plan.Senders[:1], MaxSenders), slices.Repeat(plan.Readers[:1], MaxReaders)
	plan.Program.Stages[0].Ops = slices.Repeat([]Op{{Code: OpChoose, A: 1, B: 2, C: 3, Value: 1<<64 - 1}}, MaxStageOps)
	equal(t, "plan", must(OpenPlan(fleetKey.Public(), must(plan.Sign(fleetKey)))), plan)
}

func TestAPlanPastALimitIsNotSigned(t *testing.T) {
	for message, change := range map[string]func(*Plan){
		"257 senders, and the limit is 256": func(p *Plan) { p.Senders = make([]Sender, MaxSenders+1) },
		"33 readers, and the limit is 32":   func(p *Plan) { p.Readers = make([]Reader, MaxReaders+1) },
		"bytes, and the limit is 262144":    func(p *Plan) { p.Manifest.Steps[0] = strings.Repeat("x", MaxPlanBytes) },
	} {
		plan := foldsPlan()
		change(plan)
		_, err := plan.Sign(fleetKey)
		wantError(t, err, message)
	}
}

func TestASignedPlanThatMakesNoSenseIsRefused(t *testing.T) {
	for message, change := range map[string]func(*Plan){
		"a sender has no source":    func(p *Plan) { p.Senders[0].Source = 1 },
		"a key is not on the curve": func(p *Plan) { p.Readers[0].Key.Seal[9]++ },
		"a name is too long":        func(p *Plan) { p.Node = strings.Repeat("n", MaxNameBytes+1) },
		"a list is too long":        func(p *Plan) { p.Program.Stages = make([]Stage, MaxStages+1) },
		"no stages":                 func(p *Plan) { p.Program.Stages = nil },
		"its panes do not divide":   func(p *Plan) { p.Program.Every = 0 },
	} {
		plan := foldsPlan()
		change(plan)
		_, err := OpenPlan(fleetKey.Public(), must(plan.Sign(fleetKey)))
		wantError(t, err, message)
	}
}

func TestPanesAreAlignedToTheEpochOnBothSidesOfIt(t *testing.T) {
	program := Program{Size: 30, Every: 10}
	for time, pane := range map[int64]int64{0: 0, 9: 0, 10: 10, -1: -10, -10: -10, -11: -20, Dawn: Dawn, Dusk: Dusk} {
		equal(t, "pane", program.Floor(time), pane)
	}
	equal(t, "first window", program.FirstWindow(10), -10)
}

func TestMaxRowBytesCountsWhatTheTAStores(t *testing.T) {
	// The frozen chunk has four groups, whose keys take 1, 0, 2 and 0 of the 2 words that a key may.
	const chunkOverhead, unusedWords = 64 + 8 + tagBytes, 1 + 2 + 0 + 2
	sink := foldsPlan().Program.Stages[0].Sink
	equal(t, "bytes", 4*sink.MaxRowBytes(), len(vector(t, "chunk"))-chunkOverhead+8*unusedWords)
}
