package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"tidelock.dev/tidelock/client"
	"tidelock.dev/tidelock/client/link"
	"tidelock.dev/tidelock/wire"
)

// A generator is a sender whose frames are all sealed.
type generator struct {
	link    *link.Link
	session *wire.Session
	frames  []frame
	buffer  *link.Buffer
	// memory holds the frames. On the Go heap, they would change how the node's garbage is collected.
	memory []byte
}

type frame struct {
	sealed []byte
	// rowsSoFar counts the rows of all sources up to its last, and watermark is its sender's after it.
	rowsSoFar int
	watermark int64
}

// prepare seals one source's share of the rows. The caller must close what it returns, or send and then free it.
func (o *options) prepare(ctx context.Context, config client.SenderConfig, in input, source int) (*generator, error) {
	way, err := link.Dial(ctx, link.Config{Endpoint: config.Endpoint, Pipeline: config.Pipeline, Fleet: config.Fleet, Key: config.Key.Public()})
	if err != nil {
		return nil, err
	}
	const fieldBytes, frameOverheadBytes = 4, 128
	rows, rowBytes := o.windows*windowRows/len(in.sources), fieldBytes*(1+len(in.sources[source].fields))
	if in.StringKeys {
		rowBytes += len(keyText)
	}
	size := rows*rowBytes + (rows/min(o.batchRows, wire.MaxFrameBytes/rowBytes/2)+1)*frameOverheadBytes
	g := &generator{link: way, buffer: link.NewBuffer(0)}
	if g.memory, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err != nil {
		return nil, errors.Join(fmt.Errorf("making room for the frames: %w", err), way.Close())
	}
	_ = unix.Madvise(g.memory, unix.MADV_HUGEPAGE) // only to spare the cores that the node shares
	grant := way.Grant()
	hello := wire.Hello{Sender: grant.Sender.Name, Schema: grant.Source().Digest(), Started: time.Now().UnixMicro(), Horizon: wire.Dawn}
	rand.Read(hello.Incarnation[:])
	if g.session, err = wire.NewSession(hello, config.Key, grant.Certificate.Key); err != nil {
		return nil, errors.Join(err, g.close())
	}
	o.seal(g, in, source)
	return g, nil
}

func (o *options) seal(g *generator, in input, source int) {
	grant, free := g.link.Grant(), g.memory
	batch := wire.NewBatch(grant.Source().Layout())
	progress := wire.Progress{WatermarkBefore: wire.Dawn, Revision: grant.Plan.Revision}
	rowsSoFar := 0
	flush := func() {
		progress.Stamp = time.Now().UnixMicro()
		size := copy(free, o.variant.Frame(g.session, progress, batch))
		g.frames = append(g.frames, frame{free[:size], rowsSoFar, progress.WatermarkAfter})
		free, progress.WatermarkBefore = free[size:], progress.WatermarkAfter
		batch.Reset()
	}
	row := in.rows(source)
	for i := source; i < o.windows*windowRows; i += len(in.sources) {
		micros, values := row(i)
		for batch.Rows() == o.batchRows || !batch.Add(micros, values) {
			flush()
		}
		progress.WatermarkAfter, rowsSoFar = micros, i+1
	}
	progress.End = true
	flush()
	g.frames[len(g.frames)-1].watermark = wire.Dusk
}

// send returns once the node has every frame in a checkpoint, and closes the link.
func (g *generator) send(ctx context.Context) error {
	return errors.Join(g.link.Run(ctx, g.session, g.buffer), g.link.Close())
}

func (g *generator) close() error { return errors.Join(g.link.Close(), g.free()) }
func (g *generator) free() error  { return unix.Munmap(g.memory) }
