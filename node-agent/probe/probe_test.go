package probe

import (
	"context"
	"errors"
	"testing"
	"time"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// e2e/optee runs a whole probe, on both back ends.

func TestASpreadIsTheQuartiles(t *testing.T) {
	for want, samples := range map[Spread][]float64{
		{Median: 7, P25: 7, P75: 7, Samples: 1}:         {7},
		{Median: 3, P25: 2, P75: 4, Samples: 5}:         {1000, 4, 1, 3, 2},
		{Median: 2.5, P25: 1.75, P75: 3.25, Samples: 4}: {4, 3, 2, 1},
	} {
		if got := spread(samples); got != want {
			t.Errorf("of %v: got %+v, want %+v", samples, got, want)
		}
	}
}

// Rows that were late, or refused, would be quick for the wrong reason.
func TestEveryCallFoldsEveryRow(t *testing.T) {
	l, err := openLane(tee.Simulated{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = l.port.Close() }()
	output, err := l.port.Enter(wire.EntryCall, l.size)
	if err != nil {
		t.Fatal(err)
	}
	replies, _, err := wire.DecodeReplies(output)
	if err != nil {
		t.Fatal(err)
	}
	if _, arrays := replies[0].Ingested(); len(arrays) != 1 || l.size < wire.MaxFrameBytes*9/10 {
		t.Errorf("a frame of %d bytes went to %v, want a full one in one array", l.size, arrays)
	}
	l.port.Input()[l.size-1] ^= 1
	if l.ingest() == nil {
		t.Error("a refused frame passed for work")
	}
}

func TestACallThatTakesTheWholeSliceIsASlowdown(t *testing.T) {
	slowdowns, err := newJob().slowdowns(func() error { time.Sleep(Slice); return nil })
	if err != nil || slowdowns[0] <= 0 || slowdowns[0] > 100 {
		t.Errorf("got %v and error %v", slowdowns, err)
	}
}

func TestAnInterruptEndsAProbe(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, Options{TEE: wire.Simulated, Time: MostTime}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
