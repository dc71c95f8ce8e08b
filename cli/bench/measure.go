package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sys/unix"

	"tidelock.dev/tidelock/cli/local"
	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/client/link"
	"tidelock.dev/tidelock/wire"
)

// A measurement is one line of the output.
type measurement struct {
	Workload      string  `json:"workload"`
	RowsPerSecond float64 `json:"rows_per_second"`
	Checksum      uint64  `json:"checksum"`
	Rows          int64   `json:"rows"`
	Seconds       float64 `json:"seconds"`
	Lanes         int     `json:"lanes"`
	TEE           string  `json:"tee"`
}

// measure times a workload from its first frame sent until the reader has the last row and its verdict.
func (o *options) measure(ctx context.Context, w workload) (m measurement, err error) {
	compiled, err := w.compile()
	if err != nil {
		return m, err
	}
	fleet, err := local.Start(ctx, compiled, []local.Sender{{Name: "generator"}}, local.Options{TEEOptions: o.TEEOptions}, slog.New(slog.DiscardHandler))
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, fleet.Stop()) }()

	sender := fleet.Senders[0]
	way, err := link.Dial(fleet.Context, link.Config{Endpoint: sender.Endpoint, Pipeline: sender.Pipeline, Fleet: sender.Fleet, Key: sender.Key.Public()})
	if err != nil {
		return m, errors.Join(context.Cause(fleet.Context), err)
	}
	// A real sender has a machine of its own, so its work is done before the clock starts.
	// Its memory is its own too: on the Go heap, the frames would change how the node's garbage is collected.
	memory, err := unix.Mmap(-1, 0, o.sealedBytes(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return m, errors.Join(fmt.Errorf("making room for the frames: %w", err), way.Close())
	}
	session, frames, err := o.seal(way.Grant(), sender.Key, memory)
	if err != nil {
		return m, errors.Join(err, way.Close(), unix.Munmap(memory))
	}

	m = measurement{Workload: w.name, Lanes: o.resources.Lanes, TEE: o.Backend}
	started := time.Now()
	err = fleet.Drive(func(ctx context.Context, _ int) error {
		return errors.Join(way.Run(ctx, session, frames), way.Close(), unix.Munmap(memory))
	}, func(result *client.Result) error {
		if result.State != wire.Verified || result.Err != nil {
			return errors.Join(fmt.Errorf("a result of %s is %s: %v", w.name, result.State, result.Findings), result.Err)
		}
		for _, row := range result.Rows {
			m.Checksum += w.term(row)
		}
		m.Rows, m.Seconds = result.Verdict.Rows.Read, time.Since(started).Seconds()
		return nil
	})
	m.RowsPerSecond = float64(m.Rows) / m.Seconds
	return m, err
}

// sealedBytes bounds the size of all frames.
func (o *options) sealedBytes() int {
	const rowBytes, frameOverheadBytes = 12, 128
	rows := o.windows * windowRows
	return rows*rowBytes + (rows/min(o.batchRows, 10_000)+1)*frameOverheadBytes
}

// seal returns a session, and a closed channel that holds every frame. The frames lie in memory.
func (o *options) seal(grant *link.Grant, key *wire.Secret, memory []byte) (*wire.Session, <-chan []byte, error) {
	hello := wire.Hello{Sender: grant.Sender.Name, Schema: grant.Source().Digest(), Started: time.Now().UnixMicro(), Horizon: wire.Dawn}
	rand.Read(hello.Incarnation[:])
	session, err := wire.NewSession(hello, key, grant.Certificate.Key)
	if err != nil {
		return nil, nil, err
	}
	var sealed [][]byte
	batch := wire.NewBatch(grant.Source().Layout())
	progress := wire.Progress{WatermarkBefore: wire.Dawn, Revision: grant.Plan.Revision}
	flush := func() {
		progress.Stamp = time.Now().UnixMicro()
		size := copy(memory, session.Seal(progress, batch))
		sealed, memory, progress.WatermarkBefore = append(sealed, memory[:size]), memory[size:], progress.WatermarkAfter
		batch.Reset()
	}
	var values [2]wire.Value
	for i := range o.windows * windowRows {
		micros, key, value := row(i)
		values[0], values[1] = wire.IntValue(key), wire.IntValue(value)
		for batch.Rows() == o.batchRows || !batch.Add(micros, values[:]) {
			flush()
		}
		progress.WatermarkAfter = micros
	}
	progress.End = true
	flush()

	frames := make(chan []byte, len(sealed))
	for _, frame := range sealed {
		frames <- frame
	}
	close(frames)
	return session, frames, nil
}
