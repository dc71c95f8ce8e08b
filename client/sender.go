package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"tidelock.dev/tidelock/client/link"
	"tidelock.dev/tidelock/client/spool"
	"tidelock.dev/tidelock/wire"
)

const (
	// MinSpoolBytes is the least SenderConfig.SpoolBytes other than 0.
	MinSpoolBytes = spool.MinBytes
	// MaxPositionBytes bounds a position.
	MaxPositionBytes = 4 << 10
)

// ErrWhichSource is wrapped by Dial's error for a key that may send to several sources, when none is named.
var ErrWhichSource = link.ErrWhichSource

var errClosed = errors.New("the sender is closed")

// SenderConfig says where to send, and as whom.
type SenderConfig struct {
	// Endpoint is the node's, such as tcp://edge-1:7447.
	Endpoint string
	// Pipeline is "namespace/name".
	Pipeline string
	// Node, if set, is the only node to accept. Source is needed only by a key that may send to several,
	// which dials a Sender for each.
	Node, Source string
	Fleet        wire.Public
	Key          *wire.Secret
	// StateDir is where the sender remembers its earlier runs. Without it, a run that follows a
	// crash makes Partial every window up to the time of the restart.
	StateDir string
	// SpoolBytes bounds the sealed frames that wait in StateDir for the node's checkpoint. With 0 they wait in memory.
	SpoolBytes int64
	// Resume, if set, says that the input can be read again, and that rows will come through SendAt and RejectAt.
	// If the last run did not end, Dial calls it with the position of the last row that was kept, which is
	// empty if none was. It returns whether the caller will go on with the row after that one.
	Resume func(position []byte) bool
	// Delivered, if set, is called by Close once the node has every row, and before the position is forgotten.
	// A caller that notes there that its input is done can be killed at any moment, and never sends it twice.
	Delivered func()
	// BatchRows bounds the rows of a frame. By default a frame takes as many as fit, or fewer if rows come slowly.
	BatchRows int
	// Live raises the watermark with the clock while no rows come, so that a quiet sensor's last window closes.
	// A source with no time.from always starts live.
	Live bool
	// Redelivered says that rows which the last run took may come again, as from a broker. After a crash they then
	// cannot count twice in a window that is not Partial. Such a sender is live only by SetLive.
	Redelivered bool
	// Now is the sender's clock, time.Now by default. Certificates expire by the system's clock all the same.
	Now func() time.Time
	// Waiting, if set, is told why each time the sender must try the node again.
	Waiting func(reason error)
	// Notice, if set, is told what an earlier run left that could not be used, and what follows from that.
	Notice func(line string)
}

// A Sender seals rows into frames for one instance. It is safe for concurrent use.
type Sender struct {
	config  SenderConfig
	link    *link.Link
	source  *wire.Source
	history *history
	// spool is nil without a StateDir. buffer holds this run's frames if the spool does not.
	spool  *spool.Spool
	buffer *link.Buffer
	// earlier is the run to go on with, if any.
	earlier *spool.Run
	// begun is closed once there is a hello and a session.
	begun   chan struct{}
	hello   wire.Hello
	session *wire.Session
	// running ends when the sender stops. done is closed when the link has, with err set.
	running context.Context
	stop    context.CancelCauseFunc
	done    chan struct{}
	err     error
	// failed holds err, unless the sender was told to stop.
	failed  chan error
	workers sync.WaitGroup
	live    *atomic.Bool
	taken   atomic.Uint64

	lock  sync.Mutex
	batch *wire.Batch
	// progress is that of the frame in hand. Its stamp is a recent reading of the clock.
	progress wire.Progress
	// position is that of the last row, and resumable says that it had one.
	position  []byte
	resumable bool
	// kept is the place after the last frame.
	kept   spool.Place
	latest int64
	sealed time.Time
	late   Lateness
	// alarm rings when the frame in hand is due. That is closing once its watermark has reached closesAt.
	alarm    *time.Timer
	cadence  cadence
	closesAt int64
	closing  bool
	// stopped is why no more rows are taken.
	stopped error
	// released says that the state folder is no longer this sender's.
	released bool
}

// Dial waits until the node proves that an attested TA runs the pipeline and takes this sender's rows.
// With a spool it does not wait for a node that is away, while the last such proof is valid.
// ctx bounds only that wait. The caller must Close, Pause or Abort the sender.
func Dial(ctx context.Context, config SenderConfig) (*Sender, error) {
	if config.SpoolBytes != 0 && (config.SpoolBytes < MinSpoolBytes || config.StateDir == "") {
		return nil, fmt.Errorf("a spool needs a StateDir, and SpoolBytes of at least %d", MinSpoolBytes)
	}
	config.BatchRows = cmp.Or(config.BatchRows, wire.MaxFrameRows)
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.Notice == nil {
		config.Notice = func(string) {}
	}
	proof, live := openProof(&config), new(atomic.Bool)
	way, err := link.Dial(ctx, link.Config{
		Endpoint: config.Endpoint, Pipeline: config.Pipeline, Node: config.Node, Source: config.Source,
		Fleet: config.Fleet, Key: config.Key.Public(), Stored: proof.welcome(), Live: live, Waiting: config.Waiting,
	})
	if err != nil {
		return nil, err
	}
	grant := way.Grant()
	s := &Sender{
		config: config, link: way, live: live, source: grant.Source(), begun: make(chan struct{}), done: make(chan struct{}), failed: make(chan error, 1),
		batch: wire.NewBatch(grant.Source().Layout()), latest: wire.Dawn, resumable: config.Resume != nil,
		progress: wire.Progress{WatermarkBefore: wire.Dawn, WatermarkAfter: wire.Dawn}, sealed: time.Now(),
		alarm: time.NewTimer(linger), cadence: cadence{interval: linger},
	}
	s.live.Store(config.Live || len(s.source.Time.From) == 0 && !config.Redelivered)
	if s.history, err = openHistory(config.StateDir, grant); err != nil {
		return nil, errors.Join(err, way.Close())
	}
	if err := s.inherit(grant); err != nil {
		return nil, errors.Join(err, s.release(), way.Close())
	}
	proof.keep(grant)
	s.nextFrame()
	s.cadence.restart(time.Now()) // a short file then needs only one frame
	if config.SpoolBytes == 0 {
		s.buffer = link.NewBuffer(s.firstFrame())
	}

	s.running, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	s.workers.Go(s.deliver)
	s.workers.Go(func() { s.tick(proof) })
	if s.spool != nil {
		s.workers.Go(func() { s.stop(s.spool.Failure(s.running)) })
	}
	return s, nil
}

// Source describes the rows that Send takes.
func (s *Sender) Source() wire.Source { return *s.source }

// Certificate returns the instance's, which says what its TEE is worth.
func (s *Sender) Certificate() wire.Certificate { return s.link.Grant().Certificate }

// Answered is closed once the node has answered in this run. Only with a spool can that be after Dial.
func (s *Sender) Answered() <-chan struct{} { return s.link.Answered() }

// Failed gives the error that ends the sender, if one does, to one receiver. Its next use would say so too.
func (s *Sender) Failed() <-chan error { return s.failed }

// Watermark returns the time that this sender has passed, in microseconds. Before its first row, that is wire.Dawn.
func (s *Sender) Watermark() int64 {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.progress.WatermarkAfter
}

// SetLive turns the raising of the watermark by the clock on or off. It never waits.
func (s *Sender) SetLive(live bool) { s.live.Store(live) }

// Mark counts the rows that this run has taken, whether sent or rejected. It never waits.
func (s *Sender) Mark() uint64 { return s.taken.Load() }

// Safe counts those of Mark's rows that are in the spool on disk, or with no spool in the node's checkpoint.
// They are always the first ones. It asks for nothing.
func (s *Sender) Safe() uint64 {
	if s.buffer != nil {
		return s.buffer.Safe()
	}
	return s.spool.Safe()
}

// Send adds a row, with one value for each field of the source. Its time is in microseconds since
// the Unix epoch, and is ignored if the source has no time.from. Send blocks while the spool is full, or with
// no spool while the node is behind. After a *RowError the row is counted as rejected, and the sender goes on.
func (s *Sender) Send(micros int64, values []wire.Value) error { return s.SendAt(nil, micros, values) }

// SendAt is Send for a row that has a position in its input. That is stored with the row's frame, in the clear,
// for SenderConfig.Resume.
func (s *Sender) SendAt(position []byte, micros int64, values []wire.Value) error {
	if len(position) > MaxPositionBytes {
		return fmt.Errorf("the position has %d bytes, and the limit is %d", len(position), MaxPositionBytes)
	}
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.stopped != nil {
		return s.stopped
	}
	// Reading the clock costs more than the rest of a row, so it is read only when it matters.
	clocked := len(s.source.Time.From) == 0
	if clocked || s.batch.Rows()%256 == 0 || micros > s.progress.Stamp {
		s.progress.Stamp = s.config.Now().UnixMicro()
	}
	if clocked {
		micros = s.progress.Stamp
	}
	if cause := checkRow(s.source, micros, s.progress.Stamp, values); cause != "" {
		s.reject(position)
		return &RowError{cause}
	}
	// If a crash loses the row, the next run must be able to say which windows it could have been in.
	if s.session == nil || micros >= s.history.exact {
		if s.stopped = s.cover(micros); s.stopped != nil {
			return s.stopped
		}
	}
	for !s.batch.Add(micros, values) {
		if err := s.sealFull(); err != nil {
			return err
		}
	}
	s.count(position)
	if micros < s.progress.WatermarkAfter {
		s.countIfLate(micros)
	}
	s.latest = max(s.latest, micros)
	s.progress.WatermarkAfter = max(s.progress.WatermarkAfter, micros-s.source.Time.MaxDelay.Microseconds())
	if s.batch.Rows() >= s.config.BatchRows {
		return s.sealFull()
	}
	if closing := s.progress.WatermarkAfter >= s.closesAt; s.batch.Rows() == 1 || closing != s.closing {
		s.closing = closing
		s.alarm.Reset(time.Until(s.cadence.due(time.Now(), closing)))
	}
	return nil
}

// Reject counts a row that could not be read, so that verdicts report it.
func (s *Sender) Reject() { s.RejectAt(nil) }

// RejectAt is Reject for a row that has a position, as in SendAt.
func (s *Sender) RejectAt(position []byte) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.stopped == nil {
		s.reject(position)
	}
}

// reject counts a row. No result waits for that count, so it is in no hurry.
func (s *Sender) reject(position []byte) {
	if !s.inHand() {
		s.alarm.Reset(max(linger, time.Until(s.cadence.due(time.Now(), false))))
	}
	s.progress.Rejected++
	s.count(position)
}

func (s *Sender) count(position []byte) {
	s.taken.Add(1)
	if s.position, s.resumable = s.position[:0], len(position) > 0 && len(position) <= MaxPositionBytes; s.resumable {
		s.position = append(s.position, position...)
	}
}
