package wire

import "crypto/sha256"

// A Handover is the part of a verdict that says which frames it gives to the instance's outlets. The frames
// follow from it and from the log alone, so any verifier makes the same ones, at any time, with no state of its own.
type Handover struct {
	// From and Until bound the times that the verdict's state is about. A result's rows all have the time From.
	From  int64 `json:"from"`
	Until int64 `json:"until"`
	// Before is the watermark until the last of the frames, and After with that one. Dusk ends the runs.
	Before int64 `json:"before"`
	After  int64 `json:"after"`
	// Stamp is that of the frame which made the result due, so that freshness runs from the first sender.
	Stamp int64 `json:"stamp"`
	// Parcels is absent if there are no rows to give, or none that can be believed.
	Parcels *Dispatch `json:"parcels,omitempty"`
	// Results and Bytes are running totals: of the instance's results, and of what an outlet has been given.
	Results uint64 `json:"results"`
	Bytes   uint64 `json:"bytes"`
	Runs    []Run  `json:"runs"`
}

// A Dispatch binds a verdict to the parcels of its result, as a ResultRef does to the parts.
type Dispatch struct {
	Count  uint32 `json:"count"`
	Digest Digest `json:"digest"`
	// First and Last are the sequences, in the stream, of the bundles that they lie between.
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
}

// A Run is the incarnation in which one outlet gets an instance's results. A new one begins when the instance has senders again.
type Run struct {
	Address ID `json:"address"`
	// Started names the run. Previous is when the one before it started, or 0, and Since when the first did.
	Started  int64 `json:"started"`
	Previous int64 `json:"previous,omitempty"`
	Since    int64 `json:"since"`
	// Horizon is later than all that the runs before it were about. It is left out unless that is ahead of the centre's clock.
	Horizon int64 `json:"horizon,omitempty"`
	// The verdict gives it so many Frames, from First on.
	First  uint64 `json:"first"`
	Frames uint64 `json:"frames"`
}

// Hello returns the hello of a run of this upstream instance, for the downstream sender that stands for it.
func (r Run) Hello(upstream Instance, sender string, schema Digest) Hello {
	incarnation := func(started int64) ID {
		e := encoder("tidelock/1 run")
		e.text(upstream.UID)
		e.text(upstream.Node)
		e.raw(r.Address[:])
		e.i64(started)
		digest := sha256.Sum256(e)
		return ID(digest[:])
	}
	hello := Hello{Sender: sender, Schema: schema, Incarnation: incarnation(r.Started), Started: r.Started, Horizon: max(r.Started, r.Horizon)}
	if r.Previous != 0 {
		hello.Previous = incarnation(r.Previous)
	}
	return hello
}

// A Flow says in an instance's report how far a link has got, by the running total of Handover.Bytes.
type Flow struct {
	Address ID `json:"address"`
	// Node is the upstream one, in a downstream report.
	Node  string `json:"node,omitempty"`
	Bytes uint64 `json:"bytes"`
	// Due is, in an upstream report, what it had given quietAfter ago, or 0 if the outlet is newer than that.
	Due uint64 `json:"due,omitempty"`
}

// A Fetch is an agent's request for frames. The answer is a bundle: a Control with a Join, if the frames are of
// another session than the one asked for, and then the frames. It is empty if none came in time.
//
// With no Sender it asks whether the instance is to wait for those that read it. The bundle then has a Refusal if so.
type Fetch struct {
	UID      string `json:"uid"`
	Revision uint64 `json:"revision"`
	Sender   string `json:"sender,omitempty"`
	// Started is that of the sender's incarnation, or 0 if the node knows none. Next is the frame of it that is wanted.
	Started int64  `json:"started,omitempty"`
	Next    uint64 `json:"next,omitempty"`
	// Session is DigestOfSigned of the hello whose key the lanes hold.
	Session Digest `json:"session,omitzero"`
}

// Encode returns the request's bytes.
func (f Fetch) Encode() []byte { return encodeJSON(KindFetch, f) }

// DecodeFetch reads a request for frames.
func DecodeFetch(document []byte) (fetch Fetch, err error) {
	err = decodeJSON(KindFetch, document, &fetch)
	return fetch, err
}
