// Package tell puts results into short lines, so that a test can state the ones that it expects.
package tell

import (
	"fmt"
	"slices"
	"strings"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/wire"
)

// Verdict tells a result's window's start in seconds, its state, its first reason, any remarks, and its rows, sorted.
func Verdict(result *client.Result, remarks ...string) string {
	words := []string{"-", string(result.State)}
	if result.Window != nil {
		words[0] = fmt.Sprint(result.Window.Start.Unix())
	}
	if len(result.Findings) > 0 {
		words = append(words, result.Findings[0].Reason)
	}
	return strings.Join(slices.Concat(words, remarks, slices.Sorted(slices.Values(Rows(result)))), " ")
}

// Rows tells each of a result's rows, as in "[a 2]".
func Rows(result *client.Result) (texts []string) {
	for _, row := range result.Rows {
		texts = append(texts, fmt.Sprint(Values(result.Columns, row)))
	}
	return texts
}

// Values returns a row as Go's own types, with nil for a null.
func Values(columns []wire.Column, row []wire.Value) []any {
	values := make([]any, len(row))
	for i, value := range row {
		switch kind := columns[i].Type; {
		case value.Null():
		case kind == wire.String:
			values[i] = string(value.Text())
		case kind == wire.Float64:
			values[i] = value.Float()
		case kind == wire.Bool:
			values[i] = value.Bool()
		default:
			values[i] = value.Int()
		}
	}
	return values
}
