package ledger

import (
	"fmt"
	"slices"

	"tidelock.dev/tidelock/wire"
)

// snapshotVersion is the first number of a snapshot. This file is the format: to change it, raise the version, and walk
// what is new only if the snapshot's version has it. Once a log has been trimmed, a snapshot is all that is left of its past.
const snapshotVersion = 4

// Snapshot returns all that the ledger knows. It holds no key and no row.
func (l *Ledger) Snapshot() []byte {
	s := newSnapshot(walker{numbers: map[any]int{}})
	if s.ledger(l); s.err != nil {
		panic(s.err) // it fails only on what a verdict or a plan could not hold either
	}
	return s.bytes
}

// Restore returns a ledger that goes on as the one that took the snapshot would have. The caller
// answers for the snapshot being one that a verifier took of this instance.
func Restore(fleet wire.Public, instance wire.Instance, keys AuditKeys, snapshot []byte) (*Ledger, error) {
	l, s := New(fleet, instance, keys), newSnapshot(walker{reading: true, bytes: snapshot})
	if s.ledger(l); len(s.bytes) > 0 {
		s.fail(errDamaged)
	}
	if s.err == nil {
		s.fail(l.derive())
	}
	if s.err != nil {
		return nil, fmt.Errorf("reading a snapshot: %w", s.err)
	}
	return l, nil
}

// derive works out what a snapshot leaves out.
func (l *Ledger) derive() error {
	if b := l.book; b != nil {
		b.program, b.graph = &b.plan.Program, newGraph(&b.plan.Program)
	}
	for _, lane := range l.live {
		start, err := wire.DecodeLaneStart(lane.start)
		if err == nil {
			lane.key, err = l.keys(start)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type snapshot struct {
	*walker
	version int
	// firsts hold the coverage that all the arrays of a job share.
	firsts map[*job]*lineage
}

func newSnapshot(w walker) *snapshot {
	return &snapshot{walker: &w, version: snapshotVersion, firsts: map[*job]*lineage{}}
}

func (s *snapshot) ledger(l *Ledger) {
	w := s.walker
	if numbers(w, &s.version); s.version > snapshotVersion {
		s.fail(fmt.Errorf("it has format version %d, and this release reads version %d", s.version, snapshotVersion))
	}
	asJSON(w, &l.certificate)
	table(w, &l.certified, s.text, s.time)
	list(w, &l.plans, func(p *signedPlan) { s.fixed(p.digest[:]); s.plan(&p.Plan) })
	table(w, &l.lanes, s.id, s.lane)
	list(w, &l.live, s.lane)
	numbers(w, &l.segments)
	numbers(w, &l.backlog, &l.grownBytes, &l.parts.count, &l.parts.bytes)
	table(w, &l.parts.results, func(id *wire.ResultID) { s.id(&id.Lane); numbers(w, &id.Number) }, s.heldResult)
	shared(w, &l.book, s.book)
	s.time(&l.now)
	s.time(&l.heard)
	s.text(&l.overloaded)
	asJSON(w, &l.results)
	asJSON(w, &l.rows)
	asJSON(w, &l.latest)
	asJSON(w, &l.findings)
	s.open(&l.open)
	if s.version >= 3 {
		asJSON(w, &l.dispatcher)
		asJSON(w, &l.intakes)
	}
	if s.version >= 4 {
		asJSON(w, &l.relay)
	}
	s.finish()
}

func (s *snapshot) id(id *wire.ID)  { s.fixed(id[:]) }
func (s *snapshot) int(n *int)      { numbers(s.walker, n) }
func (s *snapshot) int64(n *int64)  { numbers(s.walker, n) }
func (s *snapshot) flag(flag *bool) { s.flags(flag) }

func (s *snapshot) exportID(id *wire.ExportID) {
	s.id(&id.Lane)
	numbers(s.walker, &id.Number)
}

func (s *snapshot) finding(finding **wire.Finding) {
	shared(s.walker, finding, func(f *wire.Finding) { asJSON(s.walker, f) })
}

func (s *snapshot) open(o *openFindings) {
	walk := func(t *tally) { numbers(s.walker, &t.number, &t.incorrect); s.time(&t.at) }
	walk(&o.found)
	walk(&o.acknowledged)
	list(s.walker, &o.tallies, walk)
	asJSON(s.walker, &o.listed)
}

func (s *snapshot) plan(plan **wire.Plan) {
	shared(s.walker, plan, func(p *wire.Plan) {
		if !s.reading {
			s.blob(p.Encode())
		} else if read, err := wire.DecodePlan(slices.Clone(s.blob(nil))); err != nil {
			s.fail(err)
		} else {
			*p = *read
		}
	})
}

func (s *snapshot) heldResult(held **heldResult) {
	shared(s.walker, held, func(h *heldResult) {
		s.digests(&h.digests)
		if numbers(s.walker, &h.count, &h.bytes); s.version >= 3 {
			shared(s.walker, &h.parcels, func(p *heldParcels) {
				asJSON(s.walker, &p.Dispatch)
				s.digests(&p.digests)
				numbers(s.walker, &p.bytes)
			})
		}
	})
}

func (s *snapshot) digests(all *digests) {
	table(s.walker, all, func(index *uint32) { numbers(s.walker, index) }, func(d *wire.Digest) { s.fixed(d[:]) })
}

func (s *snapshot) lane(ln **lane) {
	w := s.walker
	shared(w, ln, func(ln *lane) {
		s.fixed(ln.id[:], ln.head[:])
		s.int(&ln.order)
		s.plan(&ln.plan)
		ln.start = slices.Clone(s.blob(ln.start))
		numbers(w, &ln.received, &ln.replayed, &ln.exported, &ln.emitted, &ln.spilled.first, &ln.spilled.parts, &ln.resultNumber)
		list(w, &ln.backlog, func(held *heldSegment) { numbers(w, &held.order); list(w, &held.records, s.record) })
		s.time(&ln.waiting)
		table(w, &ln.arrays, s.int, s.lineage)
		table(w, &ln.sessions, s.int, s.incarnation)
		s.coverage(&ln.split)
		list(w, &ln.scan, func(in *input) { s.flag(&in.right); s.lineage(&in.lineage) })
		s.lineage(&ln.result)
	})
}

func (s *snapshot) record(r *wire.Record) {
	w, kind := s.walker, int(r.Kind)
	numbers(w, &kind, &r.Sender, &r.Array, &r.From, &r.Stage)
	r.Kind = wire.RecordKind(kind)
	s.flag(&r.SharedClock)
	numbers(w, &r.UptimeMillis, &r.Window)
	numbers(w, &r.Number)
	numbers(w, &r.Parts)
	s.fixed(r.ID[:], r.Digest[:])
	shared(w, &r.Session, func(hello *wire.SessionRecord) {
		s.id(&hello.Previous)
		numbers(w, &hello.Started, &hello.Horizon, &hello.Floor)
	})
	shared(w, &r.Ingest, func(in *wire.IngestRecord) {
		numbers(w, &in.Stage, &in.FromRow, &in.ToRow)
		s.flags(&in.Finished, &in.End, &in.Carried)
		numbers(w, &in.Watermark, &in.Stamp, &in.Rows, &in.Rejected, &in.Late)
		list(w, &in.Outputs, func(output *wire.PaneArray) { s.int(&output.Array); s.int64(&output.Pane) })
	})
	list(w, &r.Inputs, func(in *wire.Input) {
		s.flags(&in.Right, &in.Sealed, &in.Spent)
		s.int(&in.Array)
		s.exportID(&in.Export)
	})
	if r.Kind == wire.RecordOrigin {
		asJSON(w, &r.Origin)
	}
	if r.Kind == wire.RecordPublisher || r.Kind == wire.RecordMessage {
		asJSON(w, &r.Relayed)
	}
}

func (s *snapshot) book(b *book) {
	w := s.walker
	s.plan(&b.plan)
	s.time(&b.since)
	numbers(w, &b.frontier, &b.kept)
	walkTimeline(s, &b.panes, s.pane)
	list(w, &b.judged, s.int64)
	walkTimeline(s, &b.unchecked, func(waiting **[]*state) {
		shared(w, waiting, func(states *[]*state) { list(w, states, s.state) })
	})
	s.flags(&b.lost, &b.drained)
	s.text(&b.spoiled)
	table(w, &b.incarnations, func(key *incarnationKey) { s.text(&key.sender); s.id(&key.id) }, s.incarnation)
	table(w, &b.active, s.text, func(active *[]*incarnation) { list(w, active, s.incarnation) })
	table(w, &b.exports.byID, s.exportID, s.lineage)
	walkTimeline(s, &b.exports.byWindow, func(ids *map[wire.ExportID]bool) { table(w, ids, s.exportID, s.flag) })
	s.finding(&b.incorrect)
	if s.version >= 2 {
		table(w, &b.absent, s.text, func(gone *absence) { numbers(w, &gone.until, &gone.lateUntil) })
	} else {
		b.absent = map[string]absence{}
	}
	if s.version >= 3 {
		s.flags(&b.stateGrade.simulated, &b.stateGrade.development, &b.stateGrade.unsealed)
	}
}

func walkTimeline[T any](s *snapshot, t *timeline[T], walk func(*T)) {
	list(s.walker, &t.times, s.int64)
	table(s.walker, &t.at, s.int64, walk)
}

func (s *snapshot) pane(p **pane) {
	shared(s.walker, p, func(p *pane) {
		s.coverage(&p.owed)
		s.coverage(&p.empty)
		table(s.walker, &p.carried, s.incarnation, s.flag)
	})
}

func (s *snapshot) incarnation(in **incarnation) {
	w := s.walker
	shared(w, in, func(in *incarnation) {
		s.text(&in.sender)
		s.fixed(in.id[:], in.previous[:])
		numbers(w, &in.stages)
		s.int(&in.order)
		s.flags(&in.joined, &in.ended, &in.superseded, &in.tooLate)
		numbers(w, &in.started, &in.maxDelay, &in.watermark, &in.stamp, &in.horizon, &in.falseFloor)
		numbers(w, &in.next, &in.lostBefore, &in.delivered)
		table(w, &in.ahead, func(frame *uint64) { numbers(w, frame) }, func(f *frameFacts) {
			numbers(w, &f.watermark, &f.stamp)
			s.flag(&f.end)
			s.clock(&f.ingested)
		})
		list(w, &in.marks, func(m *mark) { numbers(w, &m.reaches, &m.stamp); s.clock(&m.ingested) })
		list(w, &in.holes, func(h *hole) { s.span(&h.frames); numbers(w, &h.from, &h.until); s.flag(&h.declared) })
		if s.version >= 3 {
			asJSON(w, &in.provenance)
		}
	})
}

func (s *snapshot) clock(r *reading) {
	s.int64(&r.millis)
	numbers(s.walker, &r.first, &r.end)
}

func (s *snapshot) span(rows *span)   { numbers(s.walker, &rows.from, &rows.to) }
func (s *snapshot) spans(rows *spans) { list(s.walker, rows, s.span) }

func (s *snapshot) coverage(c *coverage) {
	table(s.walker, c, func(f *feed) { s.int64(&f.pane); s.incarnation(&f.from); s.int(&f.stage) }, s.spans)
}

func (s *snapshot) lineage(l **lineage) {
	shared(s.walker, l, func(l *lineage) {
		s.int(&l.stage)
		s.spans(&l.parts)
		s.finding(&l.fault)
		shared(s.walker, &l.job, s.job)
		if first := s.firsts[l.job]; l.job != nil && first != nil {
			l.covers, l.twice = first.covers, first.twice
			return
		}
		s.firsts[l.job] = l
		s.coverage(&l.covers)
		s.coverage(&l.twice)
	})
}

func (s *snapshot) job(j *job) {
	s.int64(&j.window)
	numbers(s.walker, &j.parts)
	list(s.walker, &j.past, func(took *inheritance) { s.int(&took.stage); s.state(&took.from); s.finding(&took.fault) })
	s.state(&j.state)
}

func (s *snapshot) state(carried **state) {
	shared(s.walker, carried, func(carried *state) {
		s.int64(&carried.window)
		s.plan(&carried.plan)
		s.lineage(&carried.unchecked)
		shared(s.walker, &carried.flaw, func(f *flaw) { asJSON(s.walker, &f.Finding); s.flag(&f.excused) })
	})
}
