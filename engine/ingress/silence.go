package ingress

import (
	"time"

	"tidelock.dev/tidelock/wire"
)

const (
	// A sender that has lost its connection takes up to rejoinTime to notice that it can have another.
	rejoinTime = 4 * time.Second
	// A turn of work counts for at most this share of a time-out. A frame that waits is served within fewer turns
	// than that, so work alone never makes a sender idle, and yet a dead one times out on an engine that never rests.
	turnsPerTimeout = 256
	// Silent senders are looked for four times in the shortest time-out, within these bounds. Each look may cost a checkpoint.
	minLook, maxLook = minPause, time.Second
)

// A silence measures, for each sender with an idleTimeout, how long it has had the chance to move and has not.
// It has no clock: the caller says how each stretch of time was spent.
type silence struct {
	senders []quietSender
	pane    time.Duration
	// look is how often to ask for the idle senders. It is 0 if none has a time-out.
	look time.Duration
}

type quietSender struct {
	timeout, quiet time.Duration
	// moves is the engine's count when quiet was last 0.
	moves uint64
	// live says that its watermark follows its clock.
	live bool
}

func newSilence(plan *wire.Plan) *silence {
	s := &silence{senders: make([]quietSender, len(plan.Senders)), pane: time.Duration(plan.Program.Every) * time.Microsecond}
	for i := range plan.Senders {
		timeout := plan.IdleTimeout(i)
		if timeout == 0 {
			continue
		}
		s.senders[i] = quietSender{timeout: timeout}
		s.awaitRejoin(i)
		if look := min(max(timeout/4, minLook), maxLook); s.look == 0 || look < s.look {
			s.look = look
		}
	}
	return s
}

// setLive takes what a sender says of itself.
func (s *silence) setLive(sender int, live bool) { s.senders[sender].live = live }

// heard notes a frame, with or without rows. The engine sees a watermark move only from pane to pane, but a live one moves all the time.
func (s *silence) heard(sender int) {
	if q := &s.senders[sender]; q.live {
		q.quiet = 0
	}
}

// awaitRejoin leaves a sender the time to connect, when it is the node's doing that it has no connection.
func (s *silence) awaitRejoin(sender int) {
	q := &s.senders[sender]
	q.quiet = min(q.quiet, q.timeout-rejoinTime)
}

// waited counts time in which a frame would have been served at once. A wait that outlasts a look means that the process was held up.
func (s *silence) waited(span time.Duration) {
	if span > s.look+rejoinTime {
		s.worked(span)
		return
	}
	for i := range s.senders {
		s.senders[i].quiet += min(span, s.look)
	}
}

// worked counts time in which frames had to wait. After a long time their senders have given up on their connections.
func (s *silence) worked(span time.Duration) {
	for i := range s.senders {
		q := &s.senders[i]
		if q.quiet += min(span, q.timeout/turnsPerTimeout); span > rejoinTime {
			s.awaitRejoin(i)
		}
	}
}

// held stands for time in which no sender was served. It does not count, and they may have given up on their connections.
func (s *silence) held() {
	for i := range s.senders {
		s.awaitRejoin(i)
	}
}

// follow starts the silence of each sender that has moved afresh.
func (s *silence) follow(moves func(sender int) uint64) {
	for i := range s.senders {
		if q, count := &s.senders[i], moves(i); count != q.moves {
			q.moves, q.quiet = count, 0
		}
	}
}

// idle returns the senders whose time is up. That of a live one runs from when its next frame was due:
// at the end of the pane, or with its heartbeat.
func (s *silence) idle(heartbeat time.Duration) (senders []int) {
	for i, q := range s.senders {
		if q.live {
			q.quiet -= min(s.pane, heartbeat)
		}
		if q.timeout > 0 && q.quiet >= q.timeout {
			senders = append(senders, i)
		}
	}
	return senders
}
