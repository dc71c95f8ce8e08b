package ledger

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"time"

	"tidelock.dev/tidelock/wire"
)

var (
	fleet    = wire.SecretFromSeed([32]byte{1})
	instance = wire.Instance{UID: "uid", Node: "edge"}
	stranger = wire.Instance{UID: "uid", Node: "other"}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A notary holds an instance key, so it can sign chains that no TA would. Every audit key is zeros.
type notary struct {
	*Ledger
	key  *ecdsa.PrivateKey
	plan wire.Plan
	// signed is the latest plan that the ledger was given.
	signed []byte
	issued time.Time
	// flavour is the TA that its certificates name.
	flavour wire.Flavour
}

func newNotary(t *testing.T) *notary {
	n := &notary{plan: *planOf(t, "{size: 10s}", sums, wire.Sender{Name: "meter", Key: fleet.Public()}), issued: time.Unix(20, 0)}
	n.Ledger = New(fleet.Public(), instance, func(wire.LaneStart) (wire.Key, error) { return wire.Key{}, nil })
	n.plan.Instance, n.key = instance, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	n.signed = must(n.plan.Sign(fleet))
	return n
}

func (n *notary) give(documents ...[]byte) []wire.Verdict {
	bundle, _ := wire.EncodeBundle(documents)
	return n.Append(bundle, n.issued)
}

func (n *notary) certificate(of wire.Instance) []byte {
	key := fleet.Public()
	copy(key.Sign[:], must(n.key.PublicKey.Bytes()))
	n.issued = n.issued.Add(time.Millisecond)
	return wire.Sign(fleet, wire.Certificate{
		Instance: of, Key: key, Revision: n.plan.Revision, Plan: wire.DigestOfSigned(n.signed), Issued: n.issued,
		Timing: wire.DefaultTiming, Flavour: n.flavour,
	})
}

// begin certifies the plan, and returns the start of lane 1, which the ledger has taken.
func (n *notary) begin() []byte {
	start := n.laneStart(1, n.signed)
	n.give(n.signed, n.certificate(instance), start)
	return start
}

func (n *notary) revise(epoch uint64) {
	n.plan.Revision, n.plan.Epoch = n.plan.Revision+1, epoch
	n.signed = must(n.plan.Sign(fleet))
	n.give(n.signed, n.certificate(instance))
}

func (n *notary) sign(document []byte) []byte {
	digest := sha256.Sum256(document)
	r, s, err := ecdsa.Sign(rand.Reader, n.key, digest[:])
	return slices.Concat(document, must(r, err).FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32)))
}

func header(kind wire.Kind, lane uint16) []byte {
	return append(binary.LittleEndian.AppendUint16([]byte{'T', 'L', byte(kind), 1}, lane), make([]byte, len(wire.ID{})-2)...)
}

func (n *notary) laneStart(lane uint16, plan []byte) []byte {
	digest := wire.DigestOfSigned(plan)
	return n.sign(slices.Concat(header(wire.KindLaneStart, lane), digest[:], make([]byte, len(wire.Wrapped{}))))
}

// heartbeat is a segment of lane 1 with no records.
func (n *notary) heartbeat(index uint64, previous []byte) []byte {
	digest := wire.DigestOfSigned(previous)
	open := append(binary.LittleEndian.AppendUint64(header(wire.KindSegment, 1), index), digest[:]...)
	nonce := append(binary.LittleEndian.AppendUint64(nil, index), 0, 0, 0, 0)
	return n.sign(must(cipher.NewGCM(must(aes.NewCipher(make([]byte, 16))))).Seal(slices.Clone(open), nonce, []byte{0}, open))
}

func TestADocumentThatProvesNothingIsRejectedByName(t *testing.T) {
	for name, test := range map[string]struct {
		// last returns the document to reject, once it has given those before.
		last    func(n *notary) []byte
		message string
	}{
		"a verdict":                      {func(*notary) []byte { return wire.Sign(fleet, wire.Verdict{}) }, "does not belong in a log"},
		"another instance's certificate": {func(n *notary) []byte { return n.certificate(stranger) }, "certificate is for another instance"},
		"another instance's plan": {func(n *notary) []byte {
			n.plan.Instance = stranger
			return must(n.plan.Sign(fleet))
		}, "plan is for another instance"},
		"a lane start with no certificate": {func(n *notary) []byte { return n.laneStart(1, n.signed) }, "before the instance had a certificate"},
		"a lane start with no plan": {func(n *notary) []byte {
			n.give(n.certificate(instance))
			return n.laneStart(1, n.signed)
		}, "a plan that the log has not shown"},
		"a lane start of the large TA under a plan without Lua": {func(n *notary) []byte {
			n.flavour = wire.Lua
			n.give(n.signed, n.certificate(instance))
			return n.laneStart(1, n.signed)
		}, "without Lua in the TA with Lua"},
		"a lane start that another key signed": {func(n *notary) []byte {
			n.begin()
			n.key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
			return n.laneStart(2, n.signed)
		}, "bad signature"},
		"a segment that another key signed": {func(n *notary) []byte {
			start := n.begin()
			n.key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
			return n.heartbeat(0, start)
		}, "bad signature"},
		"a segment that skips a number": {func(n *notary) []byte { return n.heartbeat(1, n.begin()) }, "segment 0 is missing"},
		"a segment that forks the chain": {func(n *notary) []byte {
			start := n.begin()
			n.give(n.heartbeat(0, start))
			return n.heartbeat(1, start)
		}, "does not follow the one before it"},
		"a segment of a lane that began under another key": {func(n *notary) []byte {
			start := n.begin()
			n.key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
			n.give(n.certificate(instance))
			return n.heartbeat(0, start)
		}, "unknown or has ended"},
		"a segment of an earlier computation": {func(n *notary) []byte {
			start := n.begin()
			n.revise(2)
			n.give(n.laneStart(2, n.signed))
			return n.heartbeat(0, start)
		}, "unknown or has ended"},
		"a segment of a lane that too many have followed": {func(n *notary) []byte {
			start := n.begin()
			for lane := range uint16(maxLiveLanes) {
				n.give(n.laneStart(2+lane, n.signed))
			}
			return n.heartbeat(0, start)
		}, "unknown or has ended"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNotary(t)
			last := test.last(n)
			if len(n.findings) > 0 {
				t.Fatalf("what came before was not taken: %+v", n.findings)
			}
			segments := n.segments
			if verdicts := n.give(last); len(verdicts) > 0 || n.segments != segments {
				t.Errorf("it was taken, with the verdicts %+v", verdicts)
			}
			if len(n.findings) != 1 || n.findings[0].Reason != "EvidenceRejected" || !strings.Contains(n.findings[0].Message, test.message) {
				t.Errorf("the findings are %+v, and one should say %q", n.findings, test.message)
			}
		})
	}
}

func TestWhatIsNoBundleIsRejected(t *testing.T) {
	n := newNotary(t)
	if n.Append(n.signed, n.issued); len(n.findings) != 1 || !strings.Contains(n.findings[0].Message, "malformed bundle") {
		t.Errorf("the findings are %+v", n.findings)
	}
}

func TestALaneThatStartsOnAnOldPlanIsIncorrect(t *testing.T) {
	n := newNotary(t)
	n.begin()
	old := n.signed
	n.revise(1)
	n.give(n.laneStart(2, n.signed))
	if verdicts := n.give(n.laneStart(3, old)); len(verdicts) != 1 || verdicts[0].State != wire.Incorrect || verdicts[0].Findings[0].Reason != "RolledBack" {
		t.Errorf("the verdicts are %+v", verdicts)
	}
}

func TestAReportNamesWhatHasYetToHappen(t *testing.T) {
	n := newNotary(t)
	for _, step := range []struct {
		documents [][]byte
		reason    string
	}{{nil, "NotCertified"}, {[][]byte{n.signed, n.certificate(instance)}, "NotStarted"}, {[][]byte{n.laneStart(1, n.signed)}, "NoResults"}} {
		n.give(step.documents...)
		if report := n.Report(n.issued); report.State != wire.Pending || report.Reason != step.reason {
			t.Errorf("the report is %+v, and should be Pending with %s", report, step.reason)
		}
	}
}

func TestAFloodOfPartsIsLetGo(t *testing.T) {
	n := newNotary(t)
	n.begin()
	part := append(header(wire.KindPart, 1), make([]byte, 14)...)
	for range maxHeldParts/4096 + 1 {
		n.give(slices.Repeat([][]byte{part}, 4096)...)
	}
	if report := n.Report(n.issued); report.Reason != "Overloaded" || n.parts.count > 0 || len(n.live) > 0 {
		t.Errorf("it holds %d parts and %d lanes, and the report is %+v", n.parts.count, len(n.live), report)
	}
}

func TestFramesWithNoResultAreReportedWhenTheComputationChanges(t *testing.T) {
	for frames, want := range []wire.Counts{{}, {Partial: 1}} {
		r := rigOf(planOf(t, "null", "[{select: [v]}]", wire.Sender{Name: "meter"}))
		for range frames {
			r.frame(0, wire.PaneArray{})
		}
		next := *r.book.plan
		next.Revision, next.Epoch = 2, 2
		debts := r.Debts()
		if r.adopt(&next); r.results != want || debts.Left() > 0 {
			t.Errorf("after %d frames the results are %+v: %+v", frames, r.results, r.findings)
		}
	}
}
