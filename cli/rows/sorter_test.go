package rows

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/wire"
)

func compareRows(columns []wire.Column, a, b []wire.Value) (order int) {
	for i := 0; i < len(columns) && order == 0; i++ {
		switch x, y := &a[i], &b[i]; {
		case x.Null() || y.Null():
			order = cmp.Compare(wire.BoolValue(x.Null()).Int(), wire.BoolValue(y.Null()).Int())
		case columns[i].Type == wire.String:
			order = bytes.Compare(x.Text(), y.Text())
		case columns[i].Type == wire.Float64:
			order = cmp.Compare(x.Float(), y.Float())
		default:
			order = cmp.Compare(x.Int(), y.Int())
		}
	}
	return order
}

func TestRowsSortByEachColumnInTurnWithNullsLast(t *testing.T) {
	values := map[wire.Type][]wire.Value{wire.Bool: {wire.BoolValue(false), wire.BoolValue(true)}}
	for _, v := range []int64{math.MinInt64, -1, 0, 1, math.MaxInt64} {
		values[wire.Int64] = append(values[wire.Int64], wire.IntValue(v))
	}
	for _, v := range []float64{-math.MaxFloat64, -1.5, -5e-324, math.Copysign(0, -1), 0, 5e-324, 2} {
		values[wire.Float64] = append(values[wire.Float64], wire.FloatValue(v))
	}
	for _, v := range []string{"", "\x00", "a", "a\x00", "abcdefgh", "abcdefghi", "abcdefghj", "b", "é"} {
		values[wire.String] = append(values[wire.String], wire.TextValue([]byte(v)))
	}
	for seed := range uint64(200) {
		random, result := rand.New(rand.NewPCG(seed, 0)), &client.Result{}
		for range 1 + random.IntN(4) {
			result.Columns = append(result.Columns, wire.Column{Type: []wire.Type{wire.Bool, wire.Int64, wire.Float64, wire.String}[random.IntN(4)]})
		}
		for range random.IntN(300) {
			row := make([]wire.Value, len(result.Columns))
			for i, column := range result.Columns {
				if choice := random.IntN(len(values[column.Type]) + 1); choice > 0 {
					row[i] = values[column.Type][choice-1]
				}
			}
			result.Rows = append(result.Rows, row)
		}
		compare := func(a, b []wire.Value) int { return compareRows(result.Columns, a, b) }
		var got [][]wire.Value
		for row := range sorted(result) {
			got = append(got, slices.Clone(row))
		}
		if want := slices.SortedFunc(slices.Values(result.Rows), compare); slices.CompareFunc(got, want, compare) != 0 {
			t.Fatalf("seed %d: the rows are\n%v\nand should be\n%v", seed, got, want)
		}
	}
}
