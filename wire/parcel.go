package wire

import (
	"crypto/sha256"
	"slices"
)

// A Parcel is what one outlet takes of one part of a result. Only the TA that it is addressed to can open it.
type Parcel struct {
	ResultID
	// Index counts the parcels of the result, to all outlets.
	Index    uint32
	Address  ID
	document []byte
}

// DecodeParcel reads the clear header of a parcel.
func DecodeParcel(document []byte) (*Parcel, error) {
	d := body(KindParcel, document)
	parcel := &Parcel{document: document}
	d.fill(parcel.Lane[:])
	parcel.Number, parcel.Index = d.u64(), d.u32()
	d.fill(parcel.Address[:])
	d.take(len(d.rest))
	return parcel, d.end(KindParcel)
}

// Digest covers every byte of the parcel.
func (p *Parcel) Digest() Digest { return sha256.Sum256(p.document) }

// An Origin is the centre's word on a frame that it sends for an upstream instance.
// The TA puts it on record as it is, so the ledger learns of it from its own instance's log.
type Origin struct {
	// State is about what upstream gave, or failed to give, for the times from From up to Until.
	From, Until int64
	State       State
	Trust       Trust
	Sealed      bool
	// Opens marks the first frame of a run. A State other than Verified then says only that upstream had begun before it.
	Opens bool
	// Verdict is the number of upstream's. Results and Bytes are its Handover's.
	Verdict, Results, Bytes uint64
}

const originBytes = 48

// An Origin holds its state and its trust as their places here. The first of each is the worst, as which an unknown one reads.
var (
	originStates = []State{Incorrect, Partial, Stale, Verified}
	originTrusts = []Trust{TrustSimulated, TrustDevelopment, TrustHardware}
)

func (e *encoder) origin(o Origin) {
	e.i64(o.From)
	e.i64(o.Until)
	e.u64(o.Verdict)
	e.u64(o.Results)
	e.u64(o.Bytes)
	e.u8(uint8(max(0, slices.Index(originStates, o.State))))
	e.u8(uint8(max(0, slices.Index(originTrusts, o.Trust))))
	e.flag(o.Sealed)
	e.flag(o.Opens)
	e.u32(0)
}

func decodeOrigin(bytes [originBytes]byte) *Origin {
	d := decoder{rest: bytes[:]}
	o := &Origin{From: d.i64(), Until: d.i64(), Verdict: d.u64(), Results: d.u64(), Bytes: d.u64()}
	o.State, o.Trust, o.Sealed, o.Opens = known(originStates, d.u8()), known(originTrusts, d.u8()), d.u8() == 1, d.u8() == 1
	return o
}

func known[T any](values []T, place uint8) T {
	if int(place) >= len(values) {
		return values[0]
	}
	return values[place]
}

// A Cargo is what a frame from the centre holds in place of rows.
type Cargo struct {
	Origin
	// Time and Node are those of all its rows.
	Time int64
	Node string
	// Parcel is nil in a frame that only moves the watermark, or reports a lack.
	Parcel []byte
}

const (
	frameWithCargo = 2
	nodeRoomBytes  = 255
	// emptyCargoBytes is the size of a frame with no parcel.
	emptyCargoBytes = frameHeaderBytes + 4*8 + originBytes + 1 + nodeRoomBytes + tagBytes
)

// SealCargo is Seal for the centre. The node's name must fit NodeField.
func (s *Session) SealCargo(progress Progress, cargo Cargo) []byte {
	e := s.beginFrame(progress, emptyCargoBytes+len(cargo.Parcel))
	e[headerBytes-1] = frameWithCargo
	e.i64(cargo.Time)
	e.origin(cargo.Origin)
	var node [nodeRoomBytes]byte
	e.u8(uint8(copy(node[:], cargo.Node)))
	e.raw(node[:])
	e.raw(cargo.Parcel)
	return s.sealFrame(e)
}
