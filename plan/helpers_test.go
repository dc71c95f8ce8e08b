package plan_test

import (
	"fmt"
	"strings"

	"tidelock.dev/tidelock/plan"
)

// header ends at line 4.
const header = `apiVersion: tidelock.dev/v1alpha1
kind: StreamPipeline
metadata: {name: test}
spec:
`

// preamble ends at line 14. Its rows are time, i, x, room and ok.
const preamble = header + `  sources:
    - name: readings
      time: {from: [at]}
      fields:
        - {name: i, type: int64}
        - {name: x, type: float64}
        - {name: room, type: string, maxBytes: 8}
        - {name: ok, type: bool}
  window: {size: 1m}
  steps:
`

// withSteps returns a pipeline whose first step is on line 15.
func withSteps(steps ...string) string {
	return preamble + strings.Join(mapped(steps, func(step string) string { return "    - " + step + "\n" }), "")
}

// withSource returns a pipeline whose source has these further keys, on line 5.
func withSource(keys string) string { return header + "  sources: [{name: s, " + keys + "}]\n" }

func mapStep(expression string) string { return fmt.Sprintf("map: {out: %q}", expression) }

// repeated joins n copies of a format, each given its index.
func repeated(n int, format, separator string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
	}
	return strings.Join(parts, separator)
}

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func compile(t tester, file string) *plan.Compiled {
	t.Helper()
	compiled, err := plan.CompileFile("p.yaml", []byte(file))
	if err != nil {
		t.Fatalf("compiling: %v", err)
	}
	return compiled
}

// refused checks that a file gives a one-line error which holds these parts, in order.
func refused(t tester, file string, parts ...string) {
	t.Helper()
	_, err := plan.CompileFile("p.yaml", []byte(file))
	if err == nil {
		t.Fatalf("compiled, and want an error with %q", parts)
	}
	rest := err.Error()
	if strings.ContainsAny(rest, "\n\r\x1b") {
		t.Fatalf("the error holds a control character: %q", rest)
	}
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("the error lacks %q:\n%v", part, err)
		}
	}
}
