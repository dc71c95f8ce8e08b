package commands

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

type measurement struct {
	Workload        string
	Checksum        uint64
	Rows            int
	Hints           bool
	RowsPerSecond   float64 `json:"rows_per_second"`
	PeakSecureBytes int     `json:"peak_secure_bytes"`
	SpilledBytes    int     `json:"spilled_bytes"`
}

func (d desk) bench(arguments string) (all []measurement) {
	for line := range strings.Lines(d.tidelock(0, "bench -o json "+arguments).Stdout()) {
		var m measurement
		d.check(json.Unmarshal([]byte(line), &m))
		all = append(all, m)
	}
	return all
}

// powerChecksum works Power out with loops: in each window, the five houses with the most plugs above the mean plug.
func powerChecksum(windows int) (checksum uint64) {
	var state uint64
	for range windows {
		var sums, counts [11_000]float64
		for range 1_000_000 {
			state += 0x9e3779b97f4a7c15
			z := (state ^ state>>30) * 0xbf58476d1ce4e5b9
			z = (z ^ z>>27) * 0x94d049bb133111eb
			z ^= z >> 31
			sums[uint32(z)%11_000] += float64(z >> 32 % 1_000_000)
			counts[uint32(z)%11_000]++
		}
		var typical float64
		for plug := range sums {
			typical += sums[plug] / counts[plug] / 11_000
		}
		houses := make([]struct{ number, hungry int }, 40)
		for plug := range sums {
			if houses[plug/275].number = plug / 275; sums[plug]/counts[plug] > typical {
				houses[plug/275].hungry++
			}
		}
		slices.SortStableFunc(houses, func(a, b struct{ number, hungry int }) int { return cmp.Compare(b.hungry, a.hungry) })
		for _, house := range houses[:5] {
			checksum += uint64((house.number + 1) * house.hungry)
		}
	}
	return checksum
}

func TestBenchGivesTheKnownChecksums(t *testing.T) {
	d := newDesk(t)
	// DuckDB and Flink give the first six.
	want := map[string]uint64{
		"winsum": 2499029824163, "filter": 249091781, "sumbykey": 2499030897393, "distinct": 55000, "topk": 516709111300, "join": 1249827335179,
		"power": powerChecksum(5),
	}
	for _, got := range d.bench("--windows 5") {
		if got.Checksum != want[got.Workload] || got.Rows != 5_000_000 || got.RowsPerSecond <= 0 || !got.Hints || got.PeakSecureBytes <= 0 || got.PeakSecureBytes > 12<<20 {
			t.Errorf("bench gave %+v, and the checksum should be %d", got, want[got.Workload])
		}
		delete(want, got.Workload)
	}
	if len(want) > 0 {
		t.Errorf("bench did not run %v", want)
	}
}

func TestHintsSaveMemoryAndChangeNoResult(t *testing.T) {
	got := newDesk(t).bench("sumbykey --windows 1 --hints both --lanes 1")
	if len(got) != 2 || !got[0].Hints || got[1].Hints || got[0].Checksum != got[1].Checksum ||
		got[0].PeakSecureBytes >= got[1].PeakSecureBytes || got[0].SpilledBytes+got[1].SpilledBytes > 0 {
		t.Errorf("bench gave %+v", got)
	}
}
