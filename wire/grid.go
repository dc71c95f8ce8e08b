package wire

import "sort"

// A Shift says that from an instant on, the grid is Offset ahead of UTC. The first also holds before its instant.
// Shifts are in order, and none takes the grid back into an earlier pane.
type Shift struct{ From, Offset int64 }

// Grid returns an instant's place on the grid, where all panes have one length: with local days, its local time.
// Commands, records and chunks give panes, windows, floors and watermarks on the grid, and all else as instants.
func (p *Program) Grid(instant int64) int64 {
	if len(p.Shifts) == 0 || instant <= Dawn || instant >= Dusk {
		return instant
	}
	after := sort.Search(len(p.Shifts), func(i int) bool { return p.Shifts[i].From > instant })
	return instant + p.Shifts[max(0, after-1)].Offset
}

// Instant returns when the grid first reaches a pane's start.
func (p *Program) Instant(pane int64) int64 {
	if pane <= Dawn || pane >= Dusk {
		return pane
	}
	for i, shift := range p.Shifts {
		instant := pane - shift.Offset
		if i > 0 {
			instant = max(instant, shift.From)
		}
		if i == len(p.Shifts)-1 || instant < p.Shifts[i+1].From {
			return instant
		}
	}
	return pane
}

// Floor returns the start of the pane that holds a place on the grid. Dawn and Dusk stay as they are.
func (p *Program) Floor(t int64) int64 {
	if !p.Windowed() || t <= Dawn || t >= Dusk {
		return t
	}
	return t - (t%p.Every+p.Every)%p.Every
}

// FirstWindow returns the start of the earliest window that holds the pane.
func (p *Program) FirstWindow(pane int64) int64 { return pane + p.Every - p.Size }
