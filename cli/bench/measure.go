package bench

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tidelock.dev/tidelock/cli/local"
)

// A measurement is one line of the output.
type measurement struct {
	Workload        string  `json:"workload"`
	RowsPerSecond   float64 `json:"rows_per_second"`
	Checksum        uint64  `json:"checksum"`
	Rows            int64   `json:"rows"`
	Seconds         float64 `json:"seconds"`
	Lanes           int     `json:"lanes"`
	TEE             string  `json:"tee"`
	Hints           bool    `json:"hints"`
	PeakSecureBytes int64   `json:"peak_secure_bytes"`
	SpilledBytes    int64   `json:"spilled_bytes"`
	shape
	*pace
}

// measure times a workload from its first frame sent until the reader has the last row and its verdict.
func (o *options) measure(ctx context.Context, w workload, hints bool) (m measurement, err error) {
	compiled, err := w.compile()
	if err != nil {
		return m, err
	}
	var senders []local.Sender
	for i, source := range w.sources {
		senders = append(senders, local.Sender{Name: source.name, Source: i})
	}
	fleet, err := o.variant.Start(ctx, compiled, senders, local.Options{TEEOptions: o.TEEOptions, NoHints: !hints})
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, fleet.Stop()) }()

	// A real sender has a machine of its own, so its work is done before the clock starts.
	var generators []*generator
	for i, config := range fleet.Senders {
		g, err := o.prepare(fleet.Context, config, w.input, i)
		if err != nil {
			for _, g := range generators {
				err = errors.Join(err, g.close())
			}
			return m, errors.Join(context.Cause(fleet.Context), err)
		}
		generators = append(generators, g)
	}

	m = measurement{Workload: w.name, Lanes: o.resources.Lanes, TEE: o.variant.TEE(o.Backend), Hints: hints, shape: w.shape}
	var delays []time.Duration
	when := schedule{time.Now(), o.rate}
	go when.feed(fleet.Context, generators)
	err = o.variant.Drive(fleet, func(ctx context.Context, i int) error { return generators[i].send(ctx) }, func(result Arrival) {
		if o.rate > 0 && result.Window != nil {
			delays = append(delays, time.Since(when.closes(generators, result.Window.End.UnixMicro())))
		}
		for row := range result.Rows {
			m.Checksum += w.term(row)
		}
		m.Rows, m.Seconds = result.Read, time.Since(when.start).Seconds()
	})
	if err != nil {
		return m, fmt.Errorf("running %s: %w", w.name, err)
	}
	for _, g := range generators {
		err = errors.Join(err, g.free())
	}
	if len(delays) > 0 {
		m.pace = &pace{o.rate, percentileMillis(delays, 50), percentileMillis(delays, 99)}
	}
	usage := fleet.Usage()
	m.RowsPerSecond, m.PeakSecureBytes, m.SpilledBytes = float64(m.Rows)/m.Seconds, usage.PeakSecureBytes, usage.SpilledBytes
	return m, err
}
