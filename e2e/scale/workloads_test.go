package scale

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
)

type row struct{ key, value int64 }

// A workload is a pipeline over one window, and the same computation written plainly.
type workload struct {
	name string
	// values names the second field of each source. The first is the key.
	values []string
	steps  string
	// rows makes this many in all, by source.
	rows func(count int, random *rand.Rand) [][]row
	// columns and answer are as CSV, and in the order in which they print.
	columns string
	answer  func(sources [][]row, emit func(cells ...int64))
}

func (w workload) pipeline() string {
	text := "apiVersion: tidelock.dev/v1alpha1\nkind: StreamPipeline\nmetadata: {name: scale}\nspec:\n  sources:\n"
	for _, value := range w.values {
		text += fmt.Sprintf("    - {name: %ss, time: {from: [at], format: unix}, fields: [{name: key, type: int64}, {name: %[1]s, type: int64}]}\n", value)
	}
	return text + "  window: {size: 1d}\n  freshness: 1h\n  steps: " + w.steps + "\n"
}

func draw(count, keys int, random *rand.Rand) []row {
	rows := make([]row, count)
	for i := range rows {
		rows[i] = row{random.Int64N(int64(keys)), random.Int64N(2e9) - 1e9}
	}
	return rows
}

func anyKeys(count int, random *rand.Rand) [][]row { return [][]row{draw(count, count, random)} }

func csv(line []byte, cells []int64) []byte {
	for _, cell := range cells {
		line = strconv.AppendInt(append(line, ','), cell, 10)
	}
	return line
}

var (
	// The median of an even count of integers is a whole number once it is doubled.
	median = workload{
		"median", []string{"value"}, `[{aggregate: {values: {middle: median(value)}}}, {map: {twice: int(2 * middle)}}, {select: [twice]}]`, anyKeys,
		"twice", func(sources [][]row, emit func(...int64)) {
			rows := slices.SortedFunc(slices.Values(sources[0]), func(a, b row) int { return cmp.Compare(a.value, b.value) })
			emit(rows[len(rows)/2-1].value + rows[len(rows)/2].value)
		},
	}
	sorting = workload{
		"sort", []string{"value"}, `[{select: [key, value]}, {sort: {orderBy: [value desc]}}]`, anyKeys,
		"key,value", func(sources [][]row, emit func(...int64)) {
			order := func(a, b row) int { return cmp.Or(cmp.Compare(b.value, a.value), cmp.Compare(a.key, b.key)) }
			for _, r := range slices.SortedFunc(slices.Values(sources[0]), order) {
				emit(r.key, r.value)
			}
		},
	}
	// Each side has half of the rows, and there are about as many pairs.
	join = workload{
		"join", []string{"left", "right"}, `[{join: {with: rights, by: [key]}}]`,
		func(count int, random *rand.Rand) [][]row {
			return [][]row{draw(count/2, count/2, random), draw(count/2, count/2, random)}
		},
		"key,left,right", func(sources [][]row, emit func(...int64)) {
			rights := map[int64][]int64{}
			for _, right := range sources[1] {
				rights[right.key] = append(rights[right.key], right.value)
			}
			var pairs [][3]int64
			for _, left := range sources[0] {
				for _, right := range rights[left.key] {
					pairs = append(pairs, [3]int64{left.key, left.value, right})
				}
			}
			slices.SortFunc(pairs, func(a, b [3]int64) int { return slices.Compare(a[:], b[:]) })
			for _, pair := range pairs {
				emit(pair[:]...)
			}
		},
	}
	// Each key comes twice, anywhere in the window.
	aggregate = workload{
		"aggregate", []string{"value"}, `[{aggregate: {by: [key], values: {rows: count(), total: sum(value)}}}]`,
		func(count int, random *rand.Rand) [][]row {
			rows := draw(count, 1, random)
			for i, place := range random.Perm(count) {
				rows[i].key = int64(place / 2)
			}
			return [][]row{rows}
		},
		"key,rows,total", func(sources [][]row, emit func(...int64)) {
			groups := make([]struct{ rows, total int64 }, len(sources[0])/2)
			for _, r := range sources[0] {
				groups[r.key].rows++
				groups[r.key].total += r.value
			}
			for key, group := range groups {
				emit(int64(key), group.rows, group.total)
			}
		},
	}
)
