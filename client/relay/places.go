package relay

import (
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/wire"
)

const (
	// maxPlaces bounds what a subscriber remembers. Past it the oldest quarter goes, and messages from before those count as Old.
	maxPlaces = 1 << 16
	// clockSlack is how far a publisher's clock may be behind a subscriber's.
	clockSlack = time.Minute
)

// A stream is the messages of one run on one topic. Each of its subscribers is due them all.
type stream struct {
	Run   wire.ID
	Topic string
}

// A place is how far a stream has come.
type place struct {
	Publisher string
	// Sequence is the least that a message or mark can have and be new, and Index that of the next message.
	Sequence, Index uint64
	Stamp           int64
	// Following says that all messages after this place are due. After a retained one from before the subscription, they are not.
	Following bool
	// Patience is how long the subscriber listens for more, or 0 if it expects nothing. heard is when that began, by listened.
	Patience, heard time.Duration
}

// places finds replays and gaps. It has no clock and does no I/O. Its exported fields are the state file.
type places struct {
	// Runs that began after Since are due whole. A message from before Floor is refused, unless its stream is followed.
	Since, Floor int64
	Places       map[stream]*place

	// listened is how long the subscriber has waited for the broker. Silence counts only then.
	listened time.Duration
}

func newPlaces(now time.Time) *places {
	return &places{Since: now.UnixMicro(), Floor: now.Add(-clockSlack).UnixMicro(), Places: map[stream]*place{}}
}

// resume goes on from a state file. It is as patient with each stream as when that was last heard.
func (p *places) resume(subscribed func(topic string) bool) {
	if p.Places == nil {
		p.Places = map[stream]*place{}
	}
	for key, at := range p.Places {
		if !subscribed(key.Topic) {
			at.Patience = 0
		}
	}
}

// tookLast reports whether a delivery is the one that its stream has come to.
func (p *places) tookLast(d *wire.Delivery) bool {
	at := p.Places[stream{d.Run, d.Topic}]
	return at != nil && at.Sequence == d.Sequence+1
}

// take reports whether an authentic delivery is new. retained is the broker's word that it is from before the subscription.
func (p *places) take(d *wire.Delivery, retained bool, timing wire.Timing, now time.Time, report func(Trouble)) bool {
	key, isMark := stream{d.Run, d.Topic}, d.Flags.Has(wire.Mark)
	at := p.Places[key]
	// A stamp in the future shows that the publisher's clock is ahead by at least so much. Of a retained one, it may be by any more.
	ahead := max(0, d.Stamp-now.UnixMicro())
	dated := ahead == 0 || !retained || at != nil
	if at == nil {
		at = &place{Publisher: d.Publisher, Following: dated && d.Started > p.Since+ahead}
	}
	trouble := Trouble{Topic: d.Topic, Publisher: d.Publisher, First: d.Index}
	switch {
	case d.Sequence < at.Sequence:
		trouble.Kind, trouble.Detail = Repeated, fmt.Sprintf("message %d has come before, or after a later one", d.Index)
	case d.Stamp < p.Floor && !retained && !at.Following:
		trouble.Kind, trouble.Detail = Old, fmt.Sprintf("message %d is from %s", d.Index, time.UnixMicro(d.Stamp).UTC().Format(time.RFC3339))
	}
	if trouble.Kind != "" {
		if !isMark && !retained { // a broker sends what it retains at each connection
			report(trouble)
		}
		return false
	}

	if missed := d.Index - at.Index; at.Following && d.Index > at.Index {
		trouble.Kind, trouble.First, trouble.Count = Gap, at.Index, missed
		if trouble.Detail = fmt.Sprintf("messages %d to %d are missing", at.Index, d.Index-1); missed == 1 {
			trouble.Detail = fmt.Sprintf("message %d is missing", at.Index)
		}
		report(trouble)
	}
	at.Sequence, at.Index, at.Stamp, at.Patience, at.heard = d.Sequence+1, d.Index, d.Stamp, 0, p.listened
	if at.Following = at.Following || !retained || dated && d.Stamp > p.Since; !isMark {
		at.Index++
	}
	if at.Following && !d.Flags.Has(wire.ClosesTopic) {
		at.Patience = timing.QuietSince(d.Flags)
	}
	if p.Places[key] = at; len(p.Places) > maxPlaces {
		p.forget(now, report)
	}
	return true
}

// putBack has a stream expect the message again that it took last.
func (p *places) putBack(d *wire.Delivery) {
	if at := p.Places[stream{d.Run, d.Topic}]; at != nil {
		at.Sequence, at.Index = d.Sequence, d.Index
	}
}

func (p *places) forget(now time.Time, report func(Trouble)) {
	stamps := make([]int64, 0, len(p.Places))
	for _, at := range p.Places {
		stamps = append(stamps, at.Stamp)
	}
	slices.Sort(stamps)
	last := stamps[len(stamps)/4]
	for key, at := range p.Places {
		if at.Stamp > last {
			continue
		}
		if delete(p.Places, key); at.Patience != 0 {
			report(at.quiet(key, "the subscriber follows too many runs and topics"))
		}
	}
	// A publisher whose clock is ahead must not make the others' messages old.
	p.Floor = max(p.Floor, min(last+1, now.UnixMicro()))
	p.Since = max(p.Since, p.Floor)
}

// findQuiet reports each stream once that should have been heard by now.
func (p *places) findQuiet(report func(Trouble)) (found bool) {
	for key, at := range p.Places {
		if at.Patience != 0 && p.listened-at.heard > at.Patience {
			at.Patience, found = 0, true
			report(at.quiet(key, "nothing has come since "+time.UnixMicro(at.Stamp).UTC().Format(time.RFC3339)))
		}
	}
	return found
}

func (at *place) quiet(key stream, why string) Trouble {
	return Trouble{Kind: Quiet, Topic: key.Topic, Publisher: at.Publisher, First: at.Index, Detail: fmt.Sprintf("%s, so messages from %d on may be missing", why, at.Index)}
}
