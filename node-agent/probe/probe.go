// Package probe measures what a TEE costs on this machine, after Ning et al., "Preliminary Study of Trusted Execution
// Environments on Heterogeneous Edge Platforms". It is untrusted, and uses keys and rows of its own.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tidelock.dev/tidelock/engine/tee"
	"tidelock.dev/tidelock/wire"
)

// The time that a probe may be given.
const (
	LeastTime   = time.Second
	DefaultTime = 10 * time.Second
	MostTime    = time.Minute
)

// Version is that of a Report as JSON, in which an agent gives it to the command line.
const Version = 1

// A slow machine takes leastSamples even when the time is up.
const leastSamples, mostSamples = 3, 100_000

// A Spread is the median of some samples, between their quartiles.
type Spread struct {
	Median  float64 `json:"median"`
	P25     float64 `json:"p25"`
	P75     float64 `json:"p75"`
	Samples int     `json:"samples"`
}

// A Report holds the three measurements.
type Report struct {
	Version int          `json:"version"`
	TEE     wire.Backend `json:"tee"`
	// Switch is an empty call: into the TA and back.
	Switch Spread `json:"switch_microseconds"`

	// Inside and Outside are one call that opens a frame of FrameRows rows and sums them by key: in the TEE, and in
	// an ordinary process. Ratio is the first over the second, for calls made one after the other.
	FrameRows int    `json:"frame_rows"`
	Inside    Spread `json:"inside_microseconds"`
	Outside   Spread `json:"outside_microseconds"`
	Ratio     Spread `json:"inside_over_outside"`

	// These are the share of its speed that an ordinary job loses: when its own thread hands the TA a frame in
	// every Slice, and when another thread keeps the TA busy.
	SlowdownPaced Spread `json:"slowdown_paced_percent"`
	SlowdownBusy  Spread `json:"slowdown_busy_percent"`
}

// Options say what to probe, and for about how long.
type Options struct {
	TEE  wire.Backend
	Time time.Duration
	// Outside runs the core outside the TEE. The default is the simulated TA that this program holds.
	Outside tee.Device
}

// Check says what is wrong with the flags that gave the options.
func (o Options) Check() error {
	if o.TEE != wire.Simulated && o.TEE != wire.OPTEE {
		return fmt.Errorf("--tee %q: it must be simulated or optee", o.TEE)
	}
	if o.Time < LeastTime || o.Time > MostTime {
		return fmt.Errorf("--duration %v: it must be from %v to %v", o.Time, LeastTime, MostTime)
	}
	return nil
}

// Run takes the measurements. It holds one lane of the smallest size in the TEE.
func Run(ctx context.Context, o Options) (report Report, err error) {
	if err := o.Check(); err != nil {
		return report, err
	}
	var device tee.Device = tee.Simulated{}
	if o.TEE == wire.OPTEE {
		device = tee.OPTEE{}
	}
	inside, err := openLane(device)
	if err != nil {
		return report, fmt.Errorf("opening a lane to probe: %w", err)
	}
	defer func() { err = errors.Join(err, inside.port.Close()) }()
	outside, err := openLane(cmp.Or[tee.Device](o.Outside, tee.Simulated{}))
	if err != nil {
		return report, fmt.Errorf("opening a lane outside the TEE: %w", err)
	}
	defer func() { err = errors.Join(err, outside.port.Close()) }()

	report = Report{Version: Version, TEE: o.TEE, FrameRows: inside.rows}
	err = sample(ctx, o.Time/10, func() ([]float64, error) {
		took, err := microseconds(inside.empty)
		return []float64{took}, err
	}, &report.Switch)
	if err != nil {
		return report, err
	}
	err = sample(ctx, o.Time*2/10, func() ([]float64, error) {
		in, inErr := microseconds(inside.ingest)
		out, outErr := microseconds(outside.ingest)
		return []float64{in, out, in / out}, errors.Join(inErr, outErr)
	}, &report.Inside, &report.Outside, &report.Ratio)
	if err != nil {
		return report, err
	}
	job := newJob()
	err = sample(ctx, o.Time*7/10, func() ([]float64, error) { return job.slowdowns(inside.ingest) }, &report.SlowdownPaced, &report.SlowdownBusy)
	return report, err
}

func microseconds(call func() error) (float64, error) {
	started := time.Now()
	err := call()
	return float64(max(time.Since(started), 1)) / float64(time.Microsecond), err
}

// sample repeats a round, which gives one value for each spread. Figures that are compared come from the same
// round, so that a change in the machine's load falls on both.
func sample(ctx context.Context, limit time.Duration, round func() ([]float64, error), into ...*Spread) error {
	series := make([][]float64, len(into))
	for n, started := 0, time.Now(); n < leastSamples || n < mostSamples && time.Since(started) < limit; n++ {
		values, err := round()
		if err = errors.Join(err, ctx.Err()); err != nil {
			return fmt.Errorf("probing the TEE: %w", err)
		}
		for i, value := range values {
			series[i] = append(series[i], value)
		}
	}
	for i, samples := range series {
		*into[i] = spread(samples)
	}
	return nil
}

func spread(samples []float64) Spread {
	slices.Sort(samples)
	quartile := func(q int) float64 {
		at, part := q*(len(samples)-1)/4, float64(q*(len(samples)-1)%4)/4
		return samples[at] + part*(samples[min(at+1, len(samples)-1)]-samples[at])
	}
	return Spread{Median: quartile(2), P25: quartile(1), P75: quartile(3), Samples: len(samples)}
}
