package ledger

import "tidelock.dev/tidelock/wire"

// A graph says what the stages of a program depend on.
type graph struct {
	// sources holds, for each stage, the source stages whose rows reach it within one window.
	sources [wire.MaxStages]wire.StageSet
	// due are the source stages that a result must cover.
	due wire.StageSet
	// carried are the stages whose rows cross windows, if any result depends on that.
	carried wire.StageSet
}

func newGraph(program *wire.Program) (g graph) {
	var stateful wire.StageSet
	for i := range program.Stages {
		stage := &program.Stages[i]
		inputs := stage.Left() | stage.Join
		if stage.Previous || inputs&stateful != 0 {
			stateful |= 1 << i
		}
		if stage.Previous {
			inputs = stage.Also | stage.Join
		}
		if stage.FromSource {
			g.sources[i] = 1 << i
		}
		for input := range inputs.All() {
			g.sources[i] |= g.sources[input]
		}
		if program.IsOutput(i) {
			g.due |= g.sources[i]
		}
	}
	if stateful.Has(len(program.Stages) - 1) {
		g.carried = program.Carried()
	}
	return g
}

func stageName(plan *wire.Plan, stage int) string {
	if stage < len(plan.Manifest.Stages) {
		return plan.Manifest.Stages[stage]
	}
	return ""
}
