package dataplane

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
)

// This file gives the aggregate functions their meaning, in arithmetic that never rounds.

// A rough value is a float whose last bits depend on how it is computed. The product's must be
// within 1e-9 of it, or within slack where large terms cancel.
type rough struct{ value, slack float64 }

func about(value, slack float64) rough { return rough{value, slack + 1e-15*math.Abs(value)} }

func roughly(value any) rough {
	if r, ok := value.(rough); ok {
		return r
	}
	return about(widen(value), 0)
}

func (r rough) admits(got float64) bool {
	return math.Abs(got-r.value) <= 1e-9*math.Abs(r.value)+r.slack
}

// A call is one of an aggregate's values.
type call struct {
	column
	function string
	// argument is the zero value for count().
	argument expression
	q        string
}

// call names and types a function's result. of describes its argument.
func (m *model) call(function string, argument expression, of column, q string) call {
	c := call{column: column{kind: of.kind, tame: of.tame}, function: function, argument: argument, q: q}
	exact := true
	switch function {
	case "count", "countDistinct":
		c.kind, c.tame = integer, true
	case "sum":
		exact = of.tame || of.kind == integer
	case "avg":
		c.kind, c.tame, exact = floating, false, of.tame
	case "stddev":
		c.kind, c.tame, exact = floating, false, false
	case "median", "quantile":
		c.kind, c.tame, exact = floating, false, of.tame && slices.Contains([]string{"", "0", "0.25", "0.5", "0.75", "1"}, q)
	}
	c.name = m.fresh(map[bool]string{true: "a", false: "z"}[exact])
	return c
}

// callOn is call for an argument that is just a column.
func (m *model) callOn(function string, of column) call { return m.call(function, of.read(), of, "") }

func (m *model) countRows() call { return m.call("count", expression{}, column{}, "") }

func (c call) text() string {
	if c.function == "quantile" {
		return fmt.Sprintf("quantile(%s, %s)", c.argument.text, c.q)
	}
	return fmt.Sprintf("%s(%s)", c.function, c.argument.text)
}

func (c call) over(members []record) any {
	if c.argument.of == nil {
		return int64(len(members))
	}
	var values []any
	var kept []record
	for _, r := range members {
		if value := c.argument.of(r); value == (overflow{}) {
			return value
		} else if value != nil {
			values, kept = append(values, value), append(kept, r)
		}
	}
	switch {
	case c.function == "count":
		return int64(len(values))
	case c.function == "countDistinct":
		slices.SortFunc(values, compare)
		return int64(len(slices.Compact(values)))
	case len(values) == 0 || (c.function == "stddev" && len(values) == 1):
		return nil
	case c.function == "min":
		return slices.MinFunc(values, compare)
	case c.function == "max":
		return slices.MaxFunc(values, compare)
	case c.function == "first" || c.function == "last":
		best, better := 0, map[string]int{"first": -1, "last": 1}[c.function]
		for i := range values {
			if cmp.Or(compare(kept[i]["time"], kept[best]["time"]), compare(values[i], values[best])) == better {
				best = i
			}
		}
		return values[best]
	}
	exact, slack := c.calculate(values)
	if c.kind == integer {
		whole, _ := exact.Int(nil)
		return fit(whole)
	}
	rounded, _ := exact.Float64()
	if math.IsInf(rounded, 0) || !c.isRough() {
		return finite(rounded)
	}
	return about(rounded, slack)
}

// exactly returns a number with room for any sum of products of two floats.
func exactly(value any) *big.Float {
	number := new(big.Float).SetPrec(4400)
	if whole, ok := value.(int64); ok {
		return number.SetInt64(whole)
	}
	return number.SetFloat64(value.(float64))
}

func quotient(a *big.Float, b int) *big.Float {
	return new(big.Float).SetPrec(200).Quo(a, exactly(int64(b)))
}

func (c call) calculate(values []any) (exact *big.Float, slack float64) {
	if c.function == "median" || c.function == "quantile" {
		return interpolate(values, cmp.Or(c.q, "0.5"))
	}
	total, squares, n := exactly(0.0), exactly(0.0), len(values)
	for _, value := range values {
		x := exactly(value)
		total.Add(total, x)
		if slack += 1e-26 * math.Abs(widen(value)); c.function == "stddev" {
			squares.Add(squares, x.Mul(x, x))
		}
	}
	switch c.function {
	case "sum":
		return total, slack
	case "avg":
		return quotient(total, n), slack / float64(n)
	}
	squares.Mul(squares, exactly(int64(n)))
	variance := quotient(squares.Sub(squares, total.Mul(total, total)), n*(n-1))
	return variance.Sqrt(variance), 0
}

func interpolate(values []any, q string) (exact *big.Float, slack float64) {
	slices.SortFunc(values, compare)
	place, _ := new(big.Rat).SetString(q)
	place.Mul(place, big.NewRat(int64(len(values)-1), 1))
	below := int(new(big.Int).Quo(place.Num(), place.Denom()).Int64())
	share := new(big.Float).SetPrec(200).SetRat(place.Sub(place, big.NewRat(int64(below), 1)))
	low, high := exactly(values[below]), exactly(values[min(below+1, len(values)-1)])
	// A float holds q only nearly, which moves the place a little towards either neighbour.
	for _, value := range values[max(0, below-1):min(below+2, len(values))] {
		slack = max(slack, 1e-15*float64(len(values))*math.Abs(widen(value)))
	}
	return low.Add(low, high.Mul(high.Sub(high, low), share)), slack
}
