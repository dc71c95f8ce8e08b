package plan

import (
	"cmp"
	"time"

	"tidelock.dev/tidelock/api/v1alpha1"
	"tidelock.dev/tidelock/wire"
)

const (
	day = 24 * time.Hour
	// A program knows a zone's days from the start of one year to the start of the other.
	firstZoneYear, lastZoneYear = 1900, 2200
)

func (c *compiler) window(window *v1alpha1.Window) error {
	if window == nil {
		return nil
	}
	const at path = "spec.window"
	if window.Size == "" {
		return at.errorf("a window needs a size, such as 1m")
	}
	size, err := positiveDuration(at.key("size"), window.Size)
	if err != nil {
		return err
	}
	every, err := positiveDuration(at.key("every"), cmp.Or(window.Every, window.Size))
	if err != nil {
		return err
	}
	if size%every != 0 {
		return at.key("every").errorf("%s does not divide the window's size, %s", window.Every, window.Size)
	}
	if panes := int64(size / every); panes > wire.MaxWindowPanes {
		return at.key("every").errorf("a window would have %d panes, and the limit is %d; use a longer every", panes, wire.MaxWindowPanes)
	}
	c.Program.Size, c.Program.Every = size.Microseconds(), every.Microseconds()
	if window.Zone == "" {
		return nil
	}

	const wholeDays = "a window with a zone is made of local days, and %s is not a whole number of days; write one such as 1d, or leave out zone"
	zone, err := loadZone(at.key("zone"), window.Zone)
	switch {
	case err != nil:
		return err
	case size%day != 0:
		return at.key("size").errorf(wholeDays, window.Size)
	case every%day != 0:
		return at.key("every").errorf(wholeDays, window.Every)
	}
	c.Zone, c.Program.Shifts = window.Zone, shiftsOf(dayStarts(zone))
	return at.key("zone").atMost(len(c.Program.Shifts), wire.MaxShifts, "changes of its clocks")
}

var firstMidnight = time.Date(firstZoneYear, 1, 1, 0, 0, 0, 0, time.UTC)

// dayStarts returns, in microseconds, when the zone's clocks first show each date or a later one.
// So a date that they skip takes no time, and clocks that go back over midnight do not bring a day back.
func dayStarts(zone *time.Location) (starts []int64) {
	midnight, last := firstMidnight.UnixMicro(), time.Date(lastZoneYear, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	for from := firstMidnight.Add(-2 * day).In(zone); midnight <= last; {
		_, seconds := from.Zone()
		_, until := from.ZoneBounds()
		if until.IsZero() {
			until = time.UnixMicro(last).Add(2 * day)
		} else if !until.After(from) {
			until = from.Add(time.Hour) // where a rule gives the changes, Go ends a leap year a day early
		}
		for offset := int64(seconds) * 1e6; midnight <= last && midnight-offset < until.UnixMicro(); midnight += day.Microseconds() {
			starts = append(starts, max(from.UnixMicro(), midnight-offset))
		}
		from = until.In(zone)
	}
	return starts
}

// shiftsOf returns a grid whose days begin at these instants. Since it depends on nothing else, copies of
// the zone data give the same program though they differ in form, or in the hour at which the clocks change.
func shiftsOf(starts []int64) []wire.Shift {
	shifts := []wire.Shift{{From: starts[0], Offset: firstMidnight.UnixMicro() - starts[0]}}
	for i, start := range starts[1:] {
		latest := &shifts[len(shifts)-1]
		switch extra := start - starts[i] - day.Microseconds(); {
		case extra > 0: // the grid goes through the first hours of a long day twice
			shifts = append(shifts, wire.Shift{From: starts[i] + extra, Offset: latest.Offset - extra})
		case extra < 0 && latest.From == start:
			latest.Offset -= extra
		case extra < 0: // and skips the last hours of a short one
			shifts = append(shifts, wire.Shift{From: start, Offset: latest.Offset - extra})
		}
	}
	if len(shifts) == 1 && shifts[0].Offset == 0 {
		return nil
	}
	return shifts
}
