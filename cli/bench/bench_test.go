package bench

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

func bench(t *testing.T, arguments string) (string, error) {
	var out bytes.Buffer
	command := Command()
	command.SetArgs(strings.Fields(arguments))
	command.SetOut(&out)
	command.SilenceErrors, command.SilenceUsage = true, true
	err := command.ExecuteContext(t.Context())
	return out.String(), err
}

type line struct {
	Workload string
	Checksum uint64
	Rows     int
	Seconds  float64
	shape
	pace
}

func lines(t *testing.T, arguments string) (all []line) {
	out, err := bench(t, "-o json "+arguments)
	if err != nil {
		t.Fatal(err)
	}
	for text := range strings.Lines(out) {
		var l line
		if err := json.Unmarshal([]byte(text), &l); err != nil {
			t.Fatal(err)
		}
		all = append(all, l)
	}
	return all
}

// plainChecksums works out the first window with a map and loops.
func plainChecksums(s shape) map[string]uint64 {
	shares := make([]float64, s.Keys+1)
	for rank := 1; rank <= s.Keys && s.Skew > 0; rank++ {
		shares[rank] = shares[rank-1] + math.Pow(float64(rank), -s.Skew)
	}
	sides, state := map[int][2][]uint64{}, uint64(0)
	for i := range 1_000_000 {
		state += 0x9e3779b97f4a7c15
		z := (state ^ state>>30) * 0xbf58476d1ce4e5b9
		z = (z ^ z>>27) * 0x94d049bb133111eb
		z ^= z >> 31
		key := int(uint32(z)) % s.Keys
		if s.Skew > 0 {
			key = sort.SearchFloat64s(shares[1:], float64(uint32(z))/math.MaxUint32*shares[s.Keys])
		}
		both := sides[key]
		both[i%2] = append(both[i%2], z>>32%1_000_000)
		sides[key] = both
	}
	sum := func(values []uint64) (total uint64) {
		for _, value := range values {
			total += value
		}
		return total
	}
	checksums := map[string]uint64{"distinct": uint64(len(sides))}
	for key, both := range sides {
		values := slices.Concat(both[0], both[1])
		slices.Sort(values)
		checksums["sumbykey"] += uint64(key) ^ sum(values)
		checksums["topk"] += sum(values[max(0, len(values)-10):])
		checksums["join"] += sum(both[0])*uint64(len(both[1])) + sum(both[1])*uint64(len(both[0]))
	}
	return checksums
}

func TestEachShapeGivesThePlainChecksums(t *testing.T) {
	for arguments, want := range map[string]shape{
		"sumbykey topk --keys 10":                      {Keys: 10},
		"sumbykey distinct --keys 10000000":            {Keys: 10_000_000},
		"sumbykey distinct topk --string-keys":         {Keys: 11_000, StringKeys: true},
		"sumbykey topk --skew 1.2":                     {Keys: 11_000, Skew: 1.2},
		"join --keys 300000 --skew 0.3 --string-keys ": {Keys: 300_000, Skew: 0.3, StringKeys: true},
	} {
		checksums, got := plainChecksums(want), lines(t, "--windows 1 "+arguments)
		if names, _, _ := strings.Cut(arguments, "--"); len(got) != len(strings.Fields(names)) {
			t.Errorf("%s gave %+v", arguments, got)
		}
		for _, l := range got {
			if l.Checksum != checksums[l.Workload] || l.Rows != 1_000_000 || l.shape != want || l.pace != (pace{}) {
				t.Errorf("%s gave %+v, and the checksum should be %d", arguments, l, checksums[l.Workload])
			}
		}
	}
}

func TestAPacedRunKeepsItsPaceAndItsChecksum(t *testing.T) {
	got := lines(t, "filter --windows 5 --rate 10e6")[0]
	// Only bounds that hold on a machine of any speed: the last row is due at half a second, and the first window closes after a tenth.
	if got.Checksum != 249091781 || got.Rate != 10e6 || got.Seconds < 0.5 ||
		got.DelayP50Millis <= 0 || got.DelayP99Millis < got.DelayP50Millis || got.DelayP99Millis > 1000*(got.Seconds-0.1) {
		t.Errorf("bench gave %+v", got)
	}
}

func TestAWindowClosesWithItsLastSendersFrame(t *testing.T) {
	generators := []*generator{
		{frames: []frame{{nil, 10, 999}, {nil, 20, 1000}, {nil, 30, 2500}, {nil, 40, wire.Dusk}}},
		{frames: []frame{{nil, 15, 1200}, {nil, 35, 2000}, {nil, 39, wire.Dusk}}},
	}
	when := schedule{time.Unix(0, 0), 1}
	for end, want := range map[int64]int64{1000: 20, 2000: 35, 3000: 40} {
		if got := when.closes(generators, end).Unix(); got != want {
			t.Errorf("the window that ends at %d closes at %d s, and should at %d s", end, got, want)
		}
	}
}

func TestPercentilesAreByNearestRank(t *testing.T) {
	for count, want := range map[int][2]float64{1: {1, 1}, 5: {3, 5}, 100: {50, 99}, 200: {100, 198}} {
		var delays []time.Duration
		for i := count; i > 0; i-- {
			delays = append(delays, time.Duration(i)*time.Second)
		}
		if got := [2]float64{percentileMillis(delays, 50) / 1000, percentileMillis(delays, 99) / 1000}; got != want {
			t.Errorf("of 1 to %d, the percentiles are %v, and should be %v", count, got, want)
		}
	}
}

func TestWrongShapesAndRatesAreRefused(t *testing.T) {
	for arguments, want := range map[string]string{
		"--keys 9":        "--keys 9: it must be from 10 to 10000000",
		"--keys 10000001": "--keys 10000001",
		"--skew -1":       "--skew -1: it must be from 0 to 4",
		"--skew NaN":      "--skew NaN",
		"--rate 1":        "--rate 1: it must be from 10000",
		"--rate NaN":      "--rate NaN",
		"--keys 10":       "join would make about 25000 million pairs",
		"join --skew 1":   "join would make about 1985 million pairs",
	} {
		if out, err := bench(t, arguments); err == nil || !strings.Contains(err.Error(), want) || out != "" {
			t.Errorf("%s printed %q and gave %v, and should say %q", arguments, out, err, want)
		}
	}
}
