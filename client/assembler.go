package client

import (
	"errors"
	"fmt"
	"slices"

	"tidelock.dev/tidelock/wire"
	"tidelock.dev/tidelock/wire/bus"
)

// maxHeldBytes bounds the sealed results of all nodes that wait for their verdicts.
const maxHeldBytes = 2 * wire.MaxResultBytes

// An Assembler puts results together from a pipeline's logs and verdicts. Read drives one from NATS.
type Assembler struct {
	// Lazy is as in ReaderConfig.
	Lazy bool

	fleet wire.Public
	key   *wire.Secret
	// nodes are by log subject, so that one node cannot stand in for another's results.
	nodes     map[string]*nodeResults
	heldBytes int
}

type nodeResults struct {
	// parts are in the order in which they came.
	parts     []*wire.Part
	heldBytes int
	// last is the number of the last verdict.
	last uint64
	// key opens the results of lane.
	lane wire.ID
	key  wire.Key
}

// NewAssembler returns one that opens results with a reader's key.
func NewAssembler(fleet wire.Public, key *wire.Secret) *Assembler {
	return &Assembler{fleet: fleet, key: key, nodes: map[string]*nodeResults{}}
}

func (a *Assembler) node(subject string) *nodeResults {
	if a.nodes[subject] == nil {
		a.nodes[subject] = &nodeResults{}
	}
	return a.nodes[subject]
}

// Hold keeps the result parts of a bundle from a log subject. What is malformed is the verifier's to report.
func (a *Assembler) Hold(subject string, bundle []byte) {
	node := a.node(subject)
	documents, _ := wire.DecodeBundle(bundle)
	for _, document := range documents {
		if wire.KindOf(document) != wire.KindPart {
			continue
		}
		if part, err := wire.DecodePart(slices.Clone(document)); err == nil {
			node.parts = append(node.parts, part)
			a.account(node, held(part))
		}
	}
	// The node that holds the most gives way, so a flood harms only its own results.
	for a.heldBytes > maxHeldBytes {
		for _, other := range a.nodes {
			if other.heldBytes > node.heldBytes {
				node = other
			}
		}
		a.account(node, -held(node.parts[0]))
		node.parts[0], node.parts = nil, node.parts[1:]
	}
}

func held(part *wire.Part) int { return part.Size() + 256 }

func (a *Assembler) account(node *nodeResults, bytes int) {
	node.heldBytes, a.heldBytes = node.heldBytes+bytes, a.heldBytes+bytes
}

// Open checks a verdict, and opens the result that it binds. For one that it has had before, it returns nil.
func (a *Assembler) Open(document []byte) (*Result, error) {
	verdict, err := wire.Open[wire.Verdict](a.fleet, document)
	if err != nil {
		return nil, fmt.Errorf("%w: is this the fleet's public key?", err)
	}
	node := a.node(bus.LogSubject(verdict.Instance))
	switch {
	case verdict.Number <= node.last:
		return nil, nil
	case node.last > 0 && verdict.Number > node.last+1:
		return nil, fmt.Errorf("verdicts %d to %d of node %s are missing from the stream", node.last+1, verdict.Number-1, verdict.Node)
	}
	node.last = verdict.Number
	result := &Result{Verdict: verdict}
	if verdict.Result != nil {
		result.Columns = verdict.Result.Columns
		result.Err = a.fill(node, result)
	}
	return result, nil
}

// fill gives a result the rows that its verdict binds.
func (a *Assembler) fill(node *nodeResults, result *Result) error {
	ref := result.Result
	parts := a.claim(node, ref)
	digests := make([]wire.Digest, len(parts))
	for i, part := range parts {
		if part == nil {
			return errors.New("some of the result came before this reader started, or did not fit in its memory")
		}
		digests[i] = part.Digest()
	}
	if wire.ResultDigest(digests) != ref.Digest {
		return errors.New("the result's bytes are not the ones that the TA made")
	}
	if node.lane != ref.Lane {
		key, err := parts[0].ResultKey(a.key)
		if err != nil {
			return err
		}
		node.lane, node.key = ref.Lane, key
	}
	return result.open(parts, node.key, a.Lazy)
}

// claim takes a result's parts: for each index the first that came, as the verifier does.
// A lane's results are judged in order, so its earlier ones will now never be.
func (a *Assembler) claim(node *nodeResults, ref *wire.ResultRef) []*wire.Part {
	parts := make([]*wire.Part, ref.Parts)
	var others []*wire.Part
	seen := 0
	for found := 0; found < len(parts) && seen < len(node.parts); seen++ {
		part := node.parts[seen]
		if part.Lane != ref.Lane || part.Number > ref.Number {
			others = append(others, part)
			continue
		}
		if part.Number == ref.Number && part.Index < ref.Parts && parts[part.Index] == nil {
			parts[part.Index], found = part, found+1
		}
		a.account(node, -held(part))
	}
	clear(node.parts[:seen])
	node.parts = node.parts[seen-len(others):]
	copy(node.parts, others)
	return parts
}
