package wire

import "testing"

func TestAProgramWithAScriptAndItsFailure(t *testing.T) {
	fleet, reader, frozen := SecretFromSeed([32]byte{1}), SecretFromSeed([32]byte{3}), vector(t, "plan-script")
	plan, text := must(OpenPlan(fleet.Public(), frozen)), FieldLayout{String, 16}
	equal(t, "scripts", plan.Program.Scripts, []Script{{
		Kind: ScriptMap, Step: 1, Code: "\nassert(row.room ~= 'Kühlraum', row.room .. ' is cold')",
		Inputs: []ScriptColumn{{"room", text}}, Outputs: []ScriptColumn{{"label", text}},
	}})
	equal(t, "ops", plan.Program.Stages[0].Ops, []Op{{Code: OpColumn, A: 1}, {Code: OpArgument}, {Code: OpCall}, {Code: OpResult}})
	equal(t, "the plan written again", signedPart(must(plan.Sign(fleet))), signedPart(frozen))

	part := must(DecodePart(vector(t, "part-script")))
	rows, step, err := part.Unseal(must(part.ResultKey(reader)), plan.Manifest.Columns)
	if err != nil || step != 1 || rows.Len() != 0 || rows.ScriptFailure(0) != nil {
		t.Fatalf("got %d rows, step %d, %v", rows.Len(), step, err)
	}
	got := *rows.ScriptFailure(1)
	equal(t, "the failure", got, ScriptFailure{Kind: FaultError, Line: 2, Message: "Kühlraum is cold", Rank: got.Rank})
}
