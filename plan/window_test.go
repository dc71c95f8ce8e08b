package plan_test

import (
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

func localDays(t *testing.T, zone string) *wire.Program {
	return &compile(t, withSource("")+"  window: {size: 1d, zone: "+zone+"}").Program
}

func dateOf(t time.Time) int64 {
	year, month, day := t.Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).UnixMicro()
}

// Clocks have changed at midnight in São Paulo and Havana, gone back over it in St John's, skipped
// a day in Apia, gone back by 23 hours on Kwajalein, and moved by half an hour on Lord Howe Island.
func TestPanesAreLocalDates(t *testing.T) {
	for _, name := range strings.Fields(`Europe/Berlin America/Sao_Paulo America/Havana America/St_Johns Pacific/Apia
		Pacific/Kwajalein Australia/Lord_Howe Africa/Casablanca Asia/Gaza Asia/Kathmandu UTC`) {
		program, zone := localDays(t, name), must(time.LoadLocation(name))
		latest := wire.Dawn
		probe := func(at time.Time) {
			if date := dateOf(at.In(zone)); date > latest {
				start := program.Instant(date)
				if start > at.UnixMicro() || dateOf(time.UnixMicro(start).In(zone)) != date || dateOf(time.UnixMicro(start-1).In(zone)) >= date ||
					program.Floor(program.Grid(start)) != date || program.Floor(program.Grid(start-1)) >= date {
					t.Fatalf("%s: the day of %v starts at %v", name, at.In(zone), time.UnixMicro(start).In(zone))
				}
				latest = date
			}
			if pane := program.Floor(program.Grid(at.UnixMicro())); pane != latest {
				t.Fatalf("%s: %v is in the pane of %v", name, at.In(zone), time.UnixMicro(pane).UTC())
			}
		}
		offset := func(at time.Time) int { _, seconds := at.In(zone).Zone(); return seconds }
		const day = 24 * time.Hour
		for at := time.Date(1900, 1, 2, 0, 0, 0, 0, time.UTC); at.Year() < 2200; {
			step := day
			if offset(at.Add(-day)) != offset(at.Add(2*day)) {
				step = 30 * time.Minute
			}
			probe(at)
			at = at.Add(step)
		}
		for i, shift := range program.Shifts {
			if i > 0 && shift.From <= program.Shifts[i-1].From || program.Floor(program.Grid(shift.From)) < program.Floor(program.Grid(shift.From-1)) {
				t.Errorf("%s: shift %d goes back", name, i)
			}
		}
	}
}

func TestOutsideItsYearsAZoneKeepsItsJanuaryOffset(t *testing.T) {
	program := localDays(t, "Europe/Berlin")
	for _, year := range []int{1700, 2300} {
		midnight := time.Date(year, 7, 1, 0, 0, 0, 0, time.UTC)
		if got := time.UnixMicro(program.Instant(midnight.UnixMicro())); midnight.Sub(got) != time.Hour {
			t.Errorf("1 July %d starts at %v", year, got.UTC())
		}
	}
}
