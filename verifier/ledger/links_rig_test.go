package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/plan"
	"tidelock.dev/tidelock/wire"
)

const tens = "{size: 10s}"

// linkedPlan is that of "total" on the node "hub", which reads the pipeline "sites" on these nodes.
func linkedPlan(t testing.TB, window, steps string, sites ...string) *wire.Plan {
	t.Helper()
	const head = "{apiVersion: tidelock.dev/v1alpha1, kind: StreamPipeline, metadata: "
	all, err := plan.CompileLinkedFile("test.yaml", []byte(
		head+"{name: sites}, spec: {readBy: [total], window: {size: 10s}, sources: [{name: in, fields: [{name: v, type: int64}]}]}}\n---\n"+
			head+"{name: total}, spec: {sources: [{name: in, pipeline: {name: sites}}], window: "+window+", steps: "+steps+"}}"))
	if err != nil {
		t.Fatal(err)
	}
	p := &wire.Plan{Instance: wire.Instance{UID: "total", Node: "hub"}, Revision: 1, Epoch: 1, Program: all[1].Program, Manifest: all[1].Manifest}
	p.Manifest.Upstreams, p.Manifest.Freshness = map[string]string{"in": "sites"}, time.Hour
	for _, node := range sites {
		p.Senders = append(p.Senders, p.Manifest.UpstreamSender(0, node, fleet.Public()))
	}
	return p
}

// A stage is a rig on hardware, whose plan may read a pipeline and have outlets. Its clock stands at 20 s.
type stage struct {
	*rig
	testing.TB
	// next is each sender's next frame, and issued holds all verdicts so far.
	next   map[int]uint64
	issued []wire.Verdict
	state  []wire.Input
}

func stageOf(t testing.TB, p *wire.Plan, outlets ...wire.Outlet) *stage {
	p.Outlets = outlets
	s := &stage{rig: emptyRig(p), TB: t, next: map[int]uint64{}}
	s.certificate.Trust, s.heard = wire.TrustHardware, s.now
	s.tick()
	return s
}

// newSite is "east". It has one sender, which has joined, and these outlets.
func newSite(t testing.TB, outlets ...wire.Outlet) *stage {
	p := planOf(t, tens, sums, wire.Sender{Name: "meter", Key: fleet.Public()})
	p.Instance, p.Manifest.Name, p.Manifest.Freshness = wire.Instance{UID: "sites", Node: "east"}, "sites", time.Hour
	s := stageOf(t, p, outlets...)
	s.join(0, wire.Hello{Incarnation: wire.ID{1}, Horizon: wire.Dawn})
	return s
}

// newHub has had the opening frame of each of its sites.
func newHub(t testing.TB, window, steps string, sites ...string) *stage {
	s := stageOf(t, linkedPlan(t, window, steps, sites...), wire.Outlet{Address: wire.ID{9}, Key: fleet.Public()})
	for site := range sites {
		s.join(site, wire.Run{Started: 1}.Hello(wire.Instance{}, "", wire.Digest{}))
		s.bring(site, wire.Origin{From: wire.Dawn, Until: wire.Dawn, Opens: true}, wire.Dawn)
	}
	return s
}

// tick ends a bundle.
func (s *stage) tick() {
	s.issued = append(s.issued, s.verdicts...)
	bundle, _ := wire.EncodeBundle(nil)
	s.issued, s.verdicts = append(s.issued, s.Append(bundle, s.now)...), nil
}

func (s *stage) join(sender int, hello wire.Hello) {
	s.next[sender] = 0
	s.play(wire.Record{Kind: wire.RecordSession, Sender: sender, ID: hello.Incarnation, Session: &wire.SessionRecord{
		Previous: hello.Previous, Started: hello.Started, Horizon: hello.Horizon, Floor: s.book.frontier,
	}})
	s.tick()
}

// slot is the array that holds a pane's rows.
func slot(pane int64) int { return 10 + int(pane/(10*second))%1000 }

// ingest gives the record of a sender's next frame, with a row at each of these times. Those in closed panes are late.
func (s *stage) ingest(sender int, watermark int64, times ...int64) wire.Record {
	ingest := &wire.IngestRecord{Finished: true, End: watermark == wire.Dusk, Watermark: s.book.program.Floor(watermark), Stamp: s.now.UnixMicro()}
	for _, at := range times {
		if pane := s.book.program.Floor(at); pane < s.book.frontier {
			ingest.Late++
		} else {
			ingest.Outputs = append(ingest.Outputs, wire.PaneArray{Array: slot(pane), Pane: pane})
		}
	}
	s.next[sender]++
	return wire.Record{Kind: wire.RecordIngest, Sender: sender, Number: s.next[sender] - 1, Ingest: ingest}
}

func (s *stage) send(watermark int64, times ...int64) {
	s.play(s.ingest(0, watermark, times...))
	s.tick()
}

// bring ingests a frame from the centre. An origin with no state is Verified, and one with no trust is sealed and from hardware.
func (s *stage) bring(site int, origin wire.Origin, watermark int64, times ...int64) {
	if origin.State = cmp.Or(origin.State, wire.Verified); origin.Trust == "" {
		origin.Trust, origin.Sealed = wire.TrustHardware, true
	}
	frame := s.ingest(site, watermark, times...)
	s.play(wire.Record{Kind: wire.RecordOrigin, Sender: site, Number: frame.Number, Origin: &origin}, frame)
	s.tick()
}

// result brings a site's result for the ten seconds from then.
func (s *stage) result(site int, seconds int64, origin wire.Origin) {
	origin.From, origin.Until, origin.Verdict = seconds*second, seconds*second+1, uint64(seconds)
	s.bring(site, origin, (seconds+10)*second, seconds*second)
}

// carry does the courier's part, for all frames that a site's first outlet has yet to get.
func (s *stage) carry(from *stage) {
	for _, v := range from.issued {
		h := v.Handover
		if h == nil || h.Runs[0].Frames == 0 {
			continue
		}
		run := h.Runs[0]
		if run.First == 0 {
			s.join(0, run.Hello(v.Instance, "", wire.Digest{}))
		}
		var times []int64
		if h.Parcels != nil {
			times = []int64{h.From}
		}
		s.bring(0, wire.Origin{
			From: h.From, Until: h.Until, State: v.State, Trust: v.Trust, Sealed: v.Sealed, Opens: run.First == 0, Verdict: v.Number, Results: h.Results, Bytes: h.Bytes,
		}, h.After, times...)
	}
	from.issued = nil
}

// dispatch has a parcel for each outlet arrive, and returns their record.
func (s *stage) dispatch() (records []wire.Record) {
	id, digests := wire.ResultID{Lane: s.lane.id, Number: s.lane.emitted}, []wire.Digest{}
	for i := range s.lane.plan.Outlets {
		parcel := &wire.Parcel{ResultID: id, Index: uint32(i)}
		s.parts.holdParcel(parcel, 100, 7)
		digests = append(digests, parcel.Digest())
		records = []wire.Record{{Kind: wire.RecordDispatch, Number: id.Number, Parts: uint32(len(digests)), Digest: wire.ResultDigest(digests)}}
	}
	return records
}

// close makes the result of the window that starts then, and returns its verdict.
func (s *stage) close(seconds int64) wire.Verdict {
	var inputs []wire.Input
	for _, pane := range s.book.panes.between(seconds*second, seconds*second+s.book.program.Size) {
		inputs = append(inputs, wire.Input{Array: slot(pane)})
	}
	output := s.spill(1, seconds, 1, inputs...)
	if s.book.carried != 0 {
		s.state = s.spill(3, seconds, 1, append(output, s.spill(2, seconds, 1, s.state...)...)...)
		output = s.spill(4, seconds, 1, s.state...)
	}
	s.play(slices.Concat([]wire.Record{scanOf(output...)}, s.dispatch(), []wire.Record{emit(wire.Scanned, seconds)})...)
	verdict := s.verdicts[len(s.verdicts)-1]
	s.tick()
	return verdict
}

// revise has a new lane run the next revision.
func (s *stage) revise(change func(p *wire.Plan)) {
	p := *s.book.plan
	p.Revision++
	change(&p)
	s.certificate.Revision = p.Revision
	s.adopt(&p)
	old := s.lane
	s.lane, s.exports = newLane(wire.ID{byte(p.Revision)}, len(s.lanes), &p, wire.Key{}, nil), 0
	if s.lanes[s.lane.id], s.live = s.lane, append(s.live, s.lane); old.plan != nil {
		s.lane.arrays, s.lane.sessions = old.arrays, old.sessions
	}
	s.tick()
}

// told gives a verdict's state, its first reason, the node that it blames, and what lowers its trust.
func told(v wire.Verdict) string {
	words := []string{string(v.State)}
	if len(v.Findings) > 0 {
		if words = append(words, v.Findings[0].Reason); v.Findings[0].Upstream != nil {
			words = append(words, v.Findings[0].Upstream.Node)
		}
	}
	if v.Trust != wire.TrustHardware {
		words = append(words, string(v.Trust))
	}
	if !v.Sealed {
		words = append(words, "unsealed")
	}
	return strings.Join(words, " ")
}

func (s *stage) expectWindow(seconds int64, want string) {
	s.Helper()
	if verdict := s.close(seconds); told(verdict) != want {
		s.Errorf("the window at %d s is %q, and want %q: %+v", seconds, told(verdict), want, verdict.Findings)
	}
}

// expectNotices checks the verdicts since the last time that are of no window, and for readers.
func (s *stage) expectNotices(want ...string) {
	s.Helper()
	var got []string
	for _, v := range s.issued {
		if v.Counted() && v.Window == nil {
			got = append(got, told(v))
		}
	}
	if s.issued = nil; !slices.Equal(got, want) {
		s.Errorf("the notices are %q, and want %q", got, want)
	}
}

// expectFrames checks those that the last outlet has been given since the last time: the number of each, the seconds that it is about, its watermark and its verdict.
func (s *stage) expectFrames(want ...string) {
	s.Helper()
	at := func(t int64) string {
		return cmp.Or(map[int64]string{wire.Dawn: "dawn", wire.Dusk: "dusk"}[t], fmt.Sprint((t+second-1)/second))
	}
	var got []string
	for _, v := range s.issued {
		if h := v.Handover; h != nil && h.Runs[len(h.Runs)-1].Frames > 0 {
			got = append(got, fmt.Sprintf("%d: %s-%s, %s: %s", h.Runs[len(h.Runs)-1].First, at(h.From), at(h.Until), at(h.After), told(v)))
		}
	}
	if s.issued = nil; !slices.Equal(got, want) {
		s.Errorf("the frames are\n%q, and want\n%q", got, want)
	}
}
