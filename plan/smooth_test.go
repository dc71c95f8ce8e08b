package plan_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tidelock.dev/tidelock/plan"
)

func reading(room, i any) []any { return []any{0, i, nil, room, nil} }

func TestSmoothCarriesEachKeyFromWindowToWindow(t *testing.T) {
	compiled := compile(t, withSteps("aggregate: {by: [room], values: {total: sum(i)}}", "smooth: {by: [room], value: total, alpha: 0.25, as: s}"))
	if got := columnsOf(compiled); got != "room:string total:int64 s:float64" || compiled.Manifest.Ordered {
		t.Errorf("the columns are %s; ordered is %v", got, compiled.Manifest.Ordered)
	}
	m := &machine{Program: &compiled.Program}
	for _, window := range []struct {
		sentence    string
		input, want [][]any
		err         error
	}{
		{"it starts at the first x", [][]any{reading("a", 8), reading(nil, 4), reading("b", nil)}, [][]any{{"a", 8, 8.0}, {nil, 4, 4.0}, {"b", nil, nil}}, nil},
		{"an absent key gives no row", [][]any{reading("a", 16), reading("b", 1)}, [][]any{{"a", 16, 10.0}, {"b", 1, 1.0}}, nil},
		{"and keeps its state, as does a null x", [][]any{reading(nil, 8), reading("a", nil)}, [][]any{{nil, 8, 5.0}, {"a", nil, 10.0}}, nil},
		{"an overflow fails its window", [][]any{reading("a", 100), reading("b", math.MaxInt64), reading("b", 1)}, nil, overflow(0)},
		{"which changes no average", [][]any{reading("a", 2), reading("b", 5)}, [][]any{{"a", 2, 8.0}, {"b", 5, 2.0}}, nil},
	} {
		if got, err := m.window(window.input); !errors.Is(err, window.err) || !cmp.Equal(got, window.want) {
			t.Errorf("%s: got %v and %v, and want %v and %v", window.sentence, got, err, window.want, window.err)
		}
	}
}

func TestSmoothKeepsAnOrderWhoseColumnsAreGone(t *testing.T) {
	compiled := compile(t, withSteps("aggregate: {by: [room], values: {total: sum(i)}}", "sort: {orderBy: [total desc]}", "smooth: {by: [room], value: total, alpha: 0.25}"))
	m := &machine{Program: &compiled.Program}
	must(m.window([][]any{reading("a", 100), reading("b", 0)}))
	got := must(m.window([][]any{reading("a", 4), reading("b", 8)}))
	if want := [][]any{{"b", 2.0}, {"a", 76.0}}; !cmp.Equal(got, want) || !compiled.Manifest.Ordered {
		t.Errorf("got %v, and want %v; ordered is %v", got, want, compiled.Manifest.Ordered)
	}
	// The machine's groups come in the order of their first rows, and the TA's do not.
	if stages := compiled.Program.Stages; len(stages[len(stages)-2].Sink.Order) == 0 {
		t.Error("nothing orders the output")
	}
}

func TestSmoothNeedsOneRowForEachKey(t *testing.T) {
	const (
		byRoom  = "{name: each, aggregate: {by: [room], values: {x: avg(x)}}}"
		byBoth  = "aggregate: {by: [room, i], values: {x: avg(x)}}"
		overall = "{name: all, aggregate: {values: {mean: avg(x)}}}"
		floors  = "{name: floors, from: rooms, aggregate: {by: [room], values: {floor: max(floor)}}}"
	)
	for want, pipelines := range map[bool][][]string{
		true: {
			{byRoom, "filter: x > 0", "sort: {orderBy: [x]}", "top: {k: 3, orderBy: [x]}", "smooth: {by: [room], value: x, alpha: 1}"},
			{"aggregate: {values: {x: avg(x), room: max(room)}}"},
			{"aggregate: {by: [ok], values: {x: avg(x)}}", "map: {room: ok}", "select: [room, x]"},
			{"distinct: {by: [room]}", "map: {x: 1}"},
			{"top: {k: 1, by: [room], orderBy: [x]}"},
			{byRoom, overall, "{from: each, join: {with: all}}"},
			{byRoom, overall, "join: {with: each}"},
			{byRoom, floors, "join: {with: each, by: [room]}"},
			{byRoom, floors, "distinct: {by: [floor]}", "top: {k: 1, orderBy: [floor]}", "join: {with: each}"},
		},
		false: {
			{},
			{byBoth},
			{byBoth, "select: [room, x]"},
			{byRoom, `map: {room: 'room == "a"'}`},
			{byRoom, "union: {with: each}"},
			{byRoom, "join: {with: rooms, by: [room]}"},
			{byRoom, "{from: rooms, distinct: {by: [floor]}}", "join: {with: each}"},
			{byRoom, "{from: rooms, distinct: {by: [room, floor]}}", "join: {with: each, by: [room]}"},
			{"top: {k: 2, by: [room], orderBy: [x]}"},
		},
	} {
		for _, steps := range pipelines {
			_, err := plan.CompileFile("p.yaml", []byte(withRooms(append(steps, "smooth: {by: [room], value: x, alpha: 0.5}")...)))
			if (err == nil) != want || err != nil && !strings.Contains(err.Error(), "needs one row for each room in a window") {
				t.Errorf("%q gives %v", steps, err)
			}
		}
	}
}
