package dataplane

import (
	"fmt"
	"testing"

	"tidelock.dev/tidelock/verifier/ledger"
	"tidelock.dev/tidelock/wire"
)

// A recording is the log of an honest node, bundled as its uplink would.
type recording struct {
	bundles           [][]byte
	records, segments int
}

// recordLog runs sums on two lanes. How many rows a frame has makes no difference to its records.
func recordLog(b *testing.B, windows, framesPerWindow int) (*world, *recording) {
	w, r := newWorld(b, sums, "a"), &recording{}
	keep := func(documents [][]byte) {
		for len(documents) > 0 {
			var bundle []byte
			bundle, documents = wire.EncodeBundle(documents)
			r.bundles = append(r.bundles, bundle)
		}
	}
	w.overhear = func(document []byte) { keep([][]byte{document}) }
	w.certify(false)
	w.overhear = w.auditor(func(_ wire.ID, records []wire.Record) { r.records, r.segments = r.records+len(records), r.segments+1 })
	s := w.newSender("a", nil)
	for frame := range windows * framesPerWindow {
		s.frame(at(int64(10*frame/framesPerWindow), 1))
	}
	s.end()
	n := w.newNode(2, 6<<20, func(n *node) { n.overhear = keep })
	n.sync(s, min(framesPerWindow, wire.FrameCredit))
	return w, r
}

// BenchmarkReplay times all that the verifier does with a log short of signing its verdicts: signatures, seals, decoding and judgement.
func BenchmarkReplay(b *testing.B) {
	for _, frames := range []int{1, 10, 100, 1000} {
		b.Run(fmt.Sprint(frames, " frames a window"), func(b *testing.B) {
			windows := min(2000, 50_000/frames)
			w, r := recordLog(b, windows, frames)
			for b.Loop() {
				l := ledger.New(fleet.Public(), instance, auditKey)
				for _, bundle := range r.bundles {
					l.Append(bundle, w.now)
				}
				if results := l.Report(w.now).Results; results != (wire.Counts{Verified: int64(windows)}) {
					b.Fatalf("the results are %+v", results)
				}
			}
			b.ReportMetric(float64(b.N*r.records)/b.Elapsed().Seconds(), "records/s")
			b.ReportMetric(float64(b.N*windows)/b.Elapsed().Seconds(), "windows/s")
			b.ReportMetric(float64(r.records)/float64(r.segments), "records/segment")
		})
	}
}
