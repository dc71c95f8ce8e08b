package client

import (
	"context"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

// play gives a cadence a row at each step for ten seconds of a made-up clock. It returns how many frames left early, and the longest waits.
func play(step time.Duration, closeEvery, frameRows int) (early int, longest, longestClosing time.Duration) {
	c, start := cadence{interval: linger}, time.Unix(0, 0)
	var first, closed, due time.Time
	rows := 0
	for i := range int(10 * time.Second / step) {
		now := start.Add(time.Duration(i) * step)
		if rows > 0 && !now.Before(due) {
			c.spend(due)
			if early, rows, longest = early+1, 0, max(longest, due.Sub(first)); !closed.IsZero() {
				longestClosing = max(longestClosing, due.Sub(closed))
			}
		}
		if rows++; rows == 1 {
			first, closed, due = now, time.Time{}, c.due(now, false)
		}
		if i%closeEvery == closeEvery-1 && closed.IsZero() {
			closed, due = now, c.due(now, true)
		}
		if rows == frameRows {
			c.restart(now)
			rows = 0
		}
	}
	return early, longest, longestClosing
}

func TestFramesLeaveEarlyAsOftenAsAStreamHasEarned(t *testing.T) {
	const never, allowed = 1 << 30, int(10*time.Second/linger) + savedFrames + 1
	for name, test := range map[string]struct {
		step                  time.Duration
		closeEvery, frameRows int
		// The most frames that are not full, and the longest waits.
		early        int
		row, closing time.Duration
	}{
		"a slow stream's rows leave at once":         {100 * time.Millisecond, 7, never, 100, gather, gather},
		"a trickle's rows share frames":              {time.Millisecond, never, never, allowed, linger, 0},
		"a trickle's closing rows leave at once":     {time.Millisecond, 230, never, allowed, 2 * linger, gather},
		"closing rows cannot flood the node":         {time.Millisecond, 1, never, allowed, linger, linger},
		"a fast stream fills its frames":             {100 * time.Microsecond, never, 300, savedFrames + 1, linger, 0},
		"a fast stream's closing rows leave at once": {100 * time.Microsecond, 9999, 300, savedFrames + 11, linger, gather},
	} {
		early, row, closing := play(test.step, test.closeEvery, test.frameRows)
		if early > test.early || row > test.row || closing > test.closing {
			t.Errorf("%s: %d frames left early, a row waited %v, and a closing one %v", name, early, row, closing)
		}
	}
}

// paced returns a sender that has passed the first second, and whose cadence is then as given.
func paced(n *node, c cadence) *Sender {
	config := n.config("")
	config.BatchRows = 0
	s, err := Dial(n.context(), config)
	check(n.t, err)
	n.t.Cleanup(s.Abort)
	check(n.t, send(s, 1))
	n.awaitRows(1)
	s.lock.Lock()
	defer s.lock.Unlock()
	s.cadence = c
	return s
}

// awaitRows returns the rows in each frame that has any, once there are so many in all.
func (n *node) awaitRows(total int) (rows []int) {
	n.t.Helper()
	n.await("the rows have come", func() bool {
		sum := 0
		rows = nil
		for _, frame := range n.frames {
			if count := rowsIn(frame); count > 0 {
				rows, sum = append(rows, count), sum+count
			}
		}
		return sum == total
	})
	return rows
}

func TestARowLeavesAloneUntilTheSavedFramesAreSpentAndThenWithOneThatClosesAWindow(t *testing.T) {
	n := newNode(t, nil)
	s := paced(n, cadence{interval: time.Hour})
	for i := range savedFrames {
		check(t, send(s, 2))
		n.awaitRows(2 + i)
	}
	check(t, send(s, 9))
	s.lock.Lock()
	waits := s.alarm.Reset(time.Hour) && time.Until(s.cadence.earned) > time.Hour/2
	s.lock.Unlock()
	equal(t, "whether the next row waits", waits, true)
	check(t, send(s, 10))
	equal(t, "the frames' rows", n.awaitRows(7), []int{1, 1, 1, 1, 1, 2})
}

func TestAFrameFillsWhileTheLinkIsBehindUnlessItClosesAWindow(t *testing.T) {
	n := newNode(t, nil)
	s := paced(n, cadence{})
	held := func() int {
		s.lock.Lock()
		defer s.lock.Unlock()
		s.ring(time.Now())
		return s.batch.Rows()
	}
	const rows = 1000
	defer context.AfterFunc(n.context(), s.Abort)() // a sender that went on sealing would block
	n.with(func() {                                 // the node acknowledges nothing meanwhile
		for range rows {
			check(t, send(s, 2))
			held()
		}
		// The credit, the frame that may have been acknowledged, and one that waits.
		if frames := s.buffer.Backlog().End; frames > wire.FrameCredit+2 {
			t.Errorf("%d frames were sealed", frames)
		}
		check(t, send(s, 10))
		equal(t, "the rows in hand after a closing one", held(), 0)
	})
	n.awaitRows(1 + rows + 1)
}
