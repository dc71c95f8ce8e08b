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
	// missed, if set, is told of the verdicts that would otherwise be an error. Those before a node's first count only if whole is set.
	missed func(Gap)
	whole  bool
}

// A heldPart came in the bundle with this sequence number in the stream.
type heldPart struct {
	*wire.Part
	sequence uint64
}

type nodeResults struct {
	name string
	// parts are in the order in which they came.
	parts     []heldPart
	heldBytes int
	// last is the number of the last verdict. It is doubtful if that may have been in another stream.
	last uint64
	// cause is at or after that verdict's, or zero if that is not known.
	cause    wire.LogPosition
	doubtful bool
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
func (a *Assembler) Hold(subject string, bundle []byte) { a.hold(subject, bundle, 0) }

func (a *Assembler) hold(subject string, bundle []byte, sequence uint64) {
	node := a.node(subject)
	documents, _ := wire.DecodeBundle(bundle)
	for _, document := range documents {
		if wire.KindOf(document) != wire.KindPart {
			continue
		}
		if part, err := wire.DecodePart(slices.Clone(document)); err == nil {
			node.parts = append(node.parts, heldPart{part, sequence})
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
		a.account(node, -held(node.parts[0].Part))
		node.parts[0], node.parts = heldPart{}, node.parts[1:]
	}
}

func held(part *wire.Part) int { return part.Size() + 256 }

func (a *Assembler) account(node *nodeResults, bytes int) {
	node.heldBytes, a.heldBytes = node.heldBytes+bytes, a.heldBytes+bytes
}

// Open checks a verdict, and opens the result that it binds. For one that it has had before, or that is
// only for other pipelines, it returns nil.
func (a *Assembler) Open(document []byte) (*Result, error) {
	verdict, err := wire.Open[wire.Verdict](a.fleet, document)
	if err != nil {
		return nil, fmt.Errorf("%w: is this the fleet's public key?", err)
	}
	node := a.node(bus.LogSubject(verdict.Instance))
	// Numbers start again if an instance comes back after retention has removed all that the centre knew of it.
	anew := node.doubtful || node.cause.Sequence > 0 && verdict.Cause.After(node.cause)
	if verdict.Number <= node.last && !anew {
		return nil, nil
	}
	if verdict.Number > node.last+1 && (node.last > 0 || a.whole) {
		gap := Gap{Node: verdict.Node, First: node.last + 1, Last: verdict.Number - 1}
		gap.Message = fmt.Sprintf("verdicts %d to %d of node %s are missing from the stream", gap.First, gap.Last, gap.Node)
		if a.missed == nil {
			return nil, errors.New(gap.Message)
		}
		a.missed(gap)
	}
	node.name, node.last, node.cause, node.doubtful = verdict.Node, verdict.Number, verdict.Cause, false
	if verdict.Passed {
		return nil, nil
	}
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
			return errors.New("some of the result came before this reader started, or did not fit in its memory, or the centre has removed it")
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
	var others []heldPart
	seen := 0
	for found := 0; found < len(parts) && seen < len(node.parts); seen++ {
		part := node.parts[seen]
		if part.Lane != ref.Lane || part.Number > ref.Number {
			others = append(others, part)
			continue
		}
		if part.Number == ref.Number && part.Index < ref.Parts && parts[part.Index] == nil {
			parts[part.Index], found = part.Part, found+1
		}
		a.account(node, -held(part.Part))
	}
	clear(node.parts[:seen])
	node.parts = node.parts[seen-len(others):]
	copy(node.parts, others)
	return parts
}
