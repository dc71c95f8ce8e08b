package run

import (
	"context"
	"slices"
	"sync"

	"tidelock.dev/tidelock/wire"
)

// leadPanes is how many panes a file may open beyond the slowest sender's watermark.
const leadPanes = 8

// A pacer keeps files abreast in event time. A window stays open until the slowest sender has passed it,
// so a file that ran ahead would have the node seal all its rows to disk, and read them again later.
//
// No window waits for a sender that waits here, since that one is past the slowest, and the slowest never waits.
type pacer struct {
	program *wire.Program
	lock    sync.Mutex
	moved   *sync.Cond
	// panes holds the pane of each sender's watermark. It is Dusk for one that is not waited for.
	panes []int64
}

func newPacer(program *wire.Program, senders int) *pacer {
	p := &pacer{program: program, panes: slices.Repeat([]int64{wire.Dawn}, senders)}
	p.moved = sync.NewCond(&p.lock)
	return p
}

// follow returns what a sender calls with its watermark after each row. If it may wait, that returns
// once it is no longer too far ahead, or ctx has ended.
func (p *pacer) follow(ctx context.Context, sender int, mayWait bool) func(watermark int64) {
	context.AfterFunc(ctx, func() { p.leave(sender) })
	next, opened := wire.Dawn+1, make([]int64, 0, leadPanes+1)
	return func(watermark int64) {
		if watermark < next {
			return
		}
		pane := p.program.Floor(watermark)
		next = pane + p.program.Every
		p.lock.Lock()
		defer p.lock.Unlock()
		p.panes[sender] = max(p.panes[sender], pane)
		p.moved.Broadcast()
		if opened = append(opened, pane); len(opened) > leadPanes {
			for mayWait && slices.Min(p.panes) < opened[0] && ctx.Err() == nil {
				p.moved.Wait()
			}
			opened = slices.Delete(opened, 0, 1)
		}
	}
}

// leave ends all waiting for a sender.
func (p *pacer) leave(sender int) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.panes[sender] = wire.Dusk
	p.moved.Broadcast()
}
