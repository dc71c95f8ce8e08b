package courier

import (
	"slices"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// A place is a frame of the run that started then. Places are in the order of the verdicts that give them.
type place struct {
	started int64
	frame   uint64
}

func (p place) after(other place) bool {
	return p.started > other.started || p.started == other.started && p.frame > other.frame
}

// open returns a verdict and this route's run in it, if it is upstream's and has one.
func (r *route) open(message bus.Message) (verdict wire.Verdict, run wire.Run, ok bool) {
	verdict, err := wire.Open[wire.Verdict](r.fleet.Public(), message.Data)
	if err != nil || verdict.Instance != r.upstream || verdict.Handover == nil {
		return verdict, run, false
	}
	ours := slices.IndexFunc(verdict.Handover.Runs, func(run wire.Run) bool { return run.Address == r.address })
	if ours < 0 {
		return verdict, run, false
	}
	return verdict, verdict.Handover.Runs[ours], true
}

// end is the place after the frames that a verdict gives to a run.
func end(run wire.Run) place { return place{run.Started, run.First + run.Frames} }

// seek returns a sequence up to which no verdict gives the wanted frame or a later one. A node that knows of no run gets
// all that the stream still has, so one that has lost its disk loses no result.
func (r *route) seek(wanted place) (uint64, error) {
	subject := bus.VerdictSubject(r.upstream)
	newest, err := r.bus.Newest(r.ctx, subject)
	if err != nil {
		return 0, err
	}
	if wanted.started == 0 {
		_, run, ok := r.open(newest)
		if !ok {
			return newest.Sequence, nil
		}
		wanted = place{started: run.Since}
	}
	low, high := uint64(0), newest.Sequence
	for low < high {
		middle := low + (high-low)/2
		message, err := r.bus.Next(r.ctx, subject, middle)
		if err != nil {
			return 0, err
		}
		// One with no run for this outlet is placed by its time: it is stored after the bundle that caused it, by whose arrival a run is named.
		_, run, ok := r.open(message)
		if ok && !end(run).after(wanted) || !ok && message.Sequence > 0 && message.Arrived.UnixMicro() < wanted.started-maxStartLead {
			low = message.Sequence
		} else {
			high = middle
		}
	}
	return low, nil
}

// maxStartLead allows for runs that began with one bundle, and so were named a microsecond apart.
const maxStartLead = 1_000_000
