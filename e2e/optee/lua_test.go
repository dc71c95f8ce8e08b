package optee

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

var luaDevice = tee.For(device, wire.Lua)

// luaPlan has one map, from room to label.
func luaPlan(code string) *wire.Plan {
	text := wire.FieldLayout{Type: wire.String, MaxBytes: 16}
	plan := newPlan(wire.Stage{
		FromSource: true,
		Ops:        []wire.Op{{Code: wire.OpColumn, A: 1}, {Code: wire.OpArgument}, {Code: wire.OpCall}, {Code: wire.OpResult}},
		Sink:       wire.Sink{Columns: []wire.Cell{{Register: 3, Type: text.Type, MaxBytes: text.MaxBytes}}},
	})
	plan.Program.Scripts = []wire.Script{{
		Kind: wire.ScriptMap, Step: 1, Code: code,
		Inputs: []wire.ScriptColumn{{Name: "room", FieldLayout: text}}, Outputs: []wire.ScriptColumn{{Name: "label", FieldLayout: text}},
	}}
	plan.Manifest.Columns = []wire.Column{{Name: "label", Type: wire.String}}
	return plan
}

func attestLua(t *testing.T) *wire.Evidence {
	return must(wire.OpenEvidence(must(tee.Attest(luaDevice, fleet.Public(), node, wire.Nonce{}, []string{uid}))(t)))(t)
}

func TestTheTwoTAsShareNoBuildAndNoKey(t *testing.T) {
	small, large := attest(t, wire.Nonce{}), attestLua(t)
	if small.Build == large.Build || small.Device == large.Device || small.Instances[0].Key == large.Instances[0].Key {
		t.Errorf("the small TA says\n%+v\nand the large one\n%+v", small, large)
	}
}

func TestEachTARefusesScriptsThatItCannotRun(t *testing.T) {
	for name, test := range map[string]struct {
		device tee.Device
		change func(*wire.Program)
	}{
		"any, in the small TA":       {device, func(*wire.Program) {}},
		"a call, in the small TA":    {device, func(p *wire.Program) { p.Scripts = nil }},
		"a call with no scripts":     {luaDevice, func(p *wire.Program) { p.Scripts = nil }},
		"a script that is not there": {luaDevice, func(p *wire.Program) { p.Stages[0].Ops[2].Value = 1 }},
		"too few arguments":          {luaDevice, func(p *wire.Program) { p.Stages[0].Ops[1].Code = wire.OpNull }},
		"too few results":            {luaDevice, func(p *wire.Program) { p.Scripts[0].Outputs = append(p.Scripts[0].Outputs, p.Scripts[0].Inputs...) }},
		"an unknown kind":            {luaDevice, func(p *wire.Program) { p.Scripts[0].Kind = 4 }},
		"the keys of a map":          {luaDevice, func(p *wire.Program) { p.Scripts[0].Keys = 1 }},
		"more keys than columns":     {luaDevice, func(p *wire.Program) { p.Scripts[0].Kind, p.Scripts[0].Keys = wire.ScriptReduce, 2 }},
		"the step of an upstream":    {luaDevice, func(p *wire.Program) { p.Scripts[0].Step = 0xfffe }},
		"too much code":              {luaDevice, func(p *wire.Program) { p.Scripts[0].Code = strings.Repeat(" ", wire.MaxCodeBytes+1) }},
	} {
		plan := luaPlan("return nil")
		test.change(&plan.Program)
		lane, err := tee.Open(test.device, fleet.Public(), must(plan.Sign(fleet))(t), wire.MinLaneBytes)
		if !errors.Is(err, wire.StatusMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
		if err == nil {
			must(0, lane.Close())(t)
		}
	}
}

// runScript returns the first part of a window's result. Its array is sealed by one lane, and read by another.
func runScript(t *testing.T, code string) []byte {
	signed, session := must(luaPlan(code).Sign(fleet))(t), newSession(t, attestLua(t).Instances[0].Key)
	var lanes [2]*tee.Lane
	for i := range lanes {
		lanes[i] = must(tee.Open(luaDevice, fleet.Public(), signed, 2<<20))(t)
		defer func() { must(0, lanes[i].Close())(t) }()
	}
	do(t, lanes[0], wire.Command{Kind: wire.CommandSession, Time: wire.Dawn, Document: session.Hello})
	batch, random := wire.NewBatch(layout), rand.New(rand.NewPCG(1, 2))
	for _, room := range []string{"hall", "kitchen", "Kühlraum"} {
		batch.Add(window+random.Int64N(minute), []wire.Value{wire.TextValue([]byte(room)), {}, {}})
	}
	frame := session.Seal(wire.Progress{WatermarkBefore: window - 1, WatermarkAfter: window - 1, Revision: 1}, batch)
	_, outputs := do(t, lanes[0], wire.Command{Kind: wire.CommandIngest, Document: frame}).IngestedUnder(3)
	chunk := do(t, lanes[0], wire.Command{Kind: wire.CommandExport, Array: outputs[0].Array}).Answer
	array := do(t, lanes[1], wire.Command{Kind: wire.CommandImport, Document: chunk}).Reference()
	return do(t, lanes[1], wire.Command{Kind: wire.CommandEmit, Time: window, Array: array, Last: true}).Answer
}

// OP-TEE has two threads for all pipelines, so no call may keep one for a whole frame of slow rows.
func TestAnIngestOfSlowRowsGivesItsThreadBack(t *testing.T) {
	signed, session := must(luaPlan("for i = 1, 135000 do end").Sign(fleet))(t), newSession(t, attestLua(t).Instances[0].Key)
	lane, batch := must(tee.Open(luaDevice, fleet.Public(), signed, 2<<20))(t), wire.NewBatch(layout)
	defer func() { must(0, lane.Close())(t) }()
	do(t, lane, wire.Command{Kind: wire.CommandSession, Time: wire.Dawn, Document: session.Hello})
	for range 520 {
		batch.Add(window, make([]wire.Value, len(layout.Fields)))
	}
	frame := wire.Command{Kind: wire.CommandIngest, Document: session.Seal(wire.Progress{WatermarkBefore: window - 1, WatermarkAfter: window - 1, Revision: 1}, batch)}
	if replies := must(lane.Call(frame, frame))(t); len(replies) != 1 || replies[0].Status != wire.StatusPaused {
		t.Errorf("got %+v", replies)
	}
	do(t, lane, frame)
}

// The compiler lets none of these through, but a host can sign plans of its own. The deepest try the TA's stack.
func TestCodeThatDoesNotCompileFailsItsRows(t *testing.T) {
	for code, want := range map[string]string{
		"\nreturn return":                          "unexpected symbol near 'return'",
		"\n\x1bLua":                                `unexpected symbol near '<\27>'`,
		"\nx = " + strings.Repeat("(", 300):        "C stack overflow",
		"\nx = " + strings.Repeat("{a = ", 300):    "C stack overflow",
		"\n" + strings.Repeat("f(function()", 99):  "C stack overflow",
		"\n" + strings.Repeat("function f()", 999): "C stack overflow",
	} {
		part := must(wire.DecodePart(runScript(t, code)))(t)
		rows, step, err := part.Unseal(must(part.ResultKey(reader))(t), luaPlan("").Manifest.Columns)
		if got := rows.ScriptFailure(1); err != nil || step != 1 || got.Kind != wire.FaultSyntax || !strings.Contains(got.Message, want) {
			t.Errorf("%.30q: step %d, %+v, %v", code, step, got, err)
		}
	}
}
