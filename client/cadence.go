package client

import "time"

const (
	// linger is the mean time between frames that are not full. Each costs a sync of the spool, and work at the node.
	linger = 50 * time.Millisecond
	// gather is the least that a row waits, so that those which come together share a frame.
	gather = time.Millisecond
	// savedFrames is how many such frames a quiet stream can save up.
	savedFrames = 4
)

// A cadence says when a frame may leave before it is full. A stream earns one such frame in each interval, so a
// slow one always has one to spend, a trickle gets one an interval, and one that fills its frames is left to.
type cadence struct {
	interval time.Duration
	// earned is when the stream has, or had, just one frame to spend.
	earned time.Time
}

// due returns when to send what has come now. A frame that closes a window may borrow from the next interval.
func (c *cadence) due(now time.Time, closing bool) time.Time {
	if closing {
		return later(now.Add(gather), c.earned.Add(-c.interval))
	}
	return later(now.Add(gather), c.earned)
}

// spend notes a frame that was not full.
func (c *cadence) spend(now time.Time) {
	c.earned = later(c.earned, now.Add(-(savedFrames-1)*c.interval)).Add(c.interval)
}

// restart gives the next frame a whole interval to fill.
func (c *cadence) restart(now time.Time) { c.earned = later(c.earned, now.Add(c.interval)) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
