package plan_test

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"tidelock.dev/tidelock/internal/seeded"
)

func TestMain(m *testing.M) { seeded.Main(m) }

// The grammar is small, so that steps often share sub-expressions. I, F and B stand for an
// expression of each type, and the first two forms of each are leaves.
var grammar = map[rune][]string{
	'I': {"i", "2", "(I + I)", "(I * I)", "(I / I)", "-(I)", "int(F)", "(B ? I : I)"},
	'F': {"x", "0.5", "(F * F)", "(F - I)", "(I / F)", "sqrt(F)", "(B ? F : I)"},
	'B': {"ok", "(i > 0)", "(I < F)", "(I == null)", "(B && B)", "(B || B)", "!(B)", "(I in [I, 1])"},
}

func drawExpression(t *rapid.T, form string, depth int) (text string) {
	for _, r := range form {
		forms, isType := grammar[r]
		if !isType {
			text += string(r)
			continue
		}
		if depth == 0 {
			forms = forms[:2]
		}
		text += drawExpression(t, rapid.SampledFrom(forms).Draw(t, "form"), depth-1)
	}
	return text
}

// Sharing ops, dropping them and leaving out checks must never show: a row gets the same
// answer, or the same blame, from fused steps as from each step in a pipeline of its own.
func TestFusedStepsActAsSeparateOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		steps := make([]string, rapid.IntRange(2, 5).Draw(t, "steps"))
		for i := range steps {
			steps[i] = drawExpression(t, rapid.SampledFrom([]string{
				`filter: "B"`, `map: {i: "I"}`, `map: {x: "F", ok: "B"}`, `map: {i: "I", x: "F"}`,
			}).Draw(t, "step"), 2)
		}
		fused := compile(t, withSteps(steps...))
		separate := mapped(steps, func(step string) func([]any) ([][]any, error) {
			compiled := compile(t, withSteps(step))
			return func(row []any) ([][]any, error) { return runWindow(&compiled.Program, row) }
		})
		for _, i := range []any{nil, 0, -3, math.MaxInt64} {
			for _, x := range []any{nil, 1.5, 1e300} {
				row := []any{0, i, x, "hall", rapid.SampledFrom([]any{nil, true, false}).Draw(t, "ok")}
				got, gotErr := runWindow(&fused.Program, row)
				want, wantErr := [][]any{row}, error(nil)
				for index := 0; index < len(steps) && len(want) > 0; index++ {
					want[0][0] = 0 // a time goes in as an integer
					if want, wantErr = separate[index](want[0]); wantErr != nil {
						wantErr = overflow(index)
					}
				}
				if !errors.Is(gotErr, wantErr) || !cmp.Equal(got, want) {
					t.Fatalf("%q on %v: fused gives %s, separate %s", steps, row, fmt.Sprint(got, gotErr), fmt.Sprint(want, wantErr))
				}
			}
		}
	})
}
