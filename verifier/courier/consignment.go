package courier

import (
	"errors"
	"fmt"
	"slices"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

const (
	// keptBytes bounds the parcels of a result that a route holds. It reads the others again when their turn comes.
	keptBytes = 1 << 20
	// A route searches bundles a second time at so many bytes a second, and a small one counts for leastSearchBytes.
	searchAgainBytes, leastSearchBytes = 16 << 20, 16 << 10
)

// A consignment is the frames that one verdict gives to one outlet.
type consignment struct {
	verdict wire.Verdict
	run     wire.Run
	// parcels has one for each frame, or none.
	parcels []parcel
	sent    uint64
}

// A parcel is known to be the one that the verdict binds, if it has this digest.
type parcel struct {
	sequence uint64
	digest   wire.Digest
	ours     bool
	document []byte
}

func (c *consignment) place() place { return place{c.run.Started, c.run.First + c.sent} }

var (
	errUnfollowed = errors.New("its verdicts can no longer be followed")
	errGone       = errors.New("the stream no longer has the parcels that it binds")
)

// take puts a verdict in hand, if it has frames that the node lacks.
func (r *route) take(message bus.Message) (err error) {
	if message.Sequence == 0 {
		return errUnfollowed
	}
	verdict, run, ok := r.open(message)
	if !ok || run.Frames == 0 || !end(run).after(r.at) {
		return nil
	}
	c := &consignment{verdict: verdict, run: run}
	if run.Started == r.at.started && r.at.frame > run.First {
		c.sent = r.at.frame - run.First
	}
	if verdict.Handover.Parcels != nil {
		if c.parcels, err = r.find(verdict.Result.ResultID, verdict.Handover.Parcels); err == nil && uint64(len(c.parcels)) != run.Frames {
			err = errGone
		}
	}
	switch {
	case errors.Is(err, errGone):
		r.complain(fmt.Errorf("passing over verdict %d of pipeline %s on node %s: %w", verdict.Number, verdict.Pipeline, verdict.Node, err))
	case err != nil:
		return err
	default:
		r.inHand = c
	}
	return nil
}

// find returns this route's parcels of a result. Like the ledger, it takes the first that came with each index.
func (r *route) find(result wire.ResultID, dispatch *wire.Dispatch) ([]parcel, error) {
	all, kept := make([]parcel, dispatch.Count), 0
	for sequence := dispatch.First - 1; sequence < dispatch.Last; sequence = r.bundles.sequence {
		if err := r.search(sequence); err != nil {
			return nil, err
		}
		for _, found := range r.bundles.parcels {
			if found.ResultID != result || found.Index >= dispatch.Count || all[found.Index].sequence != 0 {
				continue
			}
			p := parcel{sequence: r.bundles.sequence, digest: found.Digest(), ours: found.Address == r.address}
			if p.ours && kept < keptBytes {
				p.document, kept = slices.Clone(found.document), kept+len(found.document)
			}
			all[found.Index] = p
		}
	}
	digests := make([]wire.Digest, len(all))
	for i := range all {
		digests[i] = all[i].digest
	}
	if wire.ResultDigest(digests) != dispatch.Digest {
		return nil, errGone
	}
	return slices.DeleteFunc(all, func(p parcel) bool { return !p.ours }), nil
}

// search is readAfter, paced where it has been before. An upstream node could spread every result over all of its log,
// and a downstream one could ask for a large result again and again.
func (r *route) search(after uint64) error {
	cached := r.bundles.sequence == after+1
	if err := r.readAfter(after); err != nil || cached {
		return err
	}
	if r.bundles.sequence > r.searched {
		r.searched = r.bundles.sequence
		return nil
	}
	return r.searchAgain.WaitN(r.ctx, max(r.bundles.bytes, leastSearchBytes))
}

// next returns what the consignment's next frame holds, and moves past it.
func (r *route) next(c *consignment) (wire.Progress, wire.Cargo, error) {
	v, h, left := &c.verdict, c.verdict.Handover, c.run.Frames-c.sent-1
	progress := wire.Progress{WatermarkBefore: h.Before, WatermarkAfter: h.Before, Stamp: h.Stamp, Revision: r.revision}
	cargo := wire.Cargo{Node: v.Node, Origin: wire.Origin{
		From: h.From, Until: h.Until, State: v.State, Trust: v.Trust, Sealed: v.Sealed, Opens: c.run.First == 0,
		Verdict: v.Number, Results: h.Results - min(left, 1), Bytes: h.Bytes - left,
	}}
	switch {
	case left > 0:
	case h.After == wire.Dusk:
		progress.End = true
	default:
		progress.WatermarkAfter = h.After
	}
	var err error
	if c.parcels != nil {
		cargo.Time = h.From
		cargo.Parcel, err = r.bytesOf(&c.parcels[c.sent])
	}
	c.sent++
	return progress, cargo, err
}

func (r *route) bytesOf(p *parcel) ([]byte, error) {
	if document := p.document; document != nil {
		p.document = nil
		return document, nil
	}
	if err := r.readAfter(p.sequence - 1); err != nil {
		return nil, err
	}
	for _, found := range r.bundles.parcels {
		if found.Address == r.address && found.Digest() == p.digest {
			return found.document, nil
		}
	}
	return nil, errGone
}
