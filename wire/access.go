package wire

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
)

const (
	// MaxGrants bounds an access list.
	MaxGrants = 1 << MaxProofDigests
	// MaxProofDigests is the depth of its tree.
	MaxProofDigests = 16
	// MaxClientNameBytes is Kubernetes' limit.
	MaxClientNameBytes = 253
	// pageGrants is the most that a page has on average. Twice as many of the largest would fit a bundle.
	pageGrants = 512
	// MaxAccessPages is how many the longest list has.
	MaxAccessPages = MaxGrants / pageGrants
)

// A Grant is one client's right to publish on, or to subscribe to, the topics of one filter.
type Grant struct {
	Publishes bool
	Filter    string
	Client    string
	Key       Public
}

// Encode returns the grant's bytes, whose SHA-256 is a leaf of the access list's tree.
func (g Grant) Encode() []byte {
	e := begin(KindGrant)
	e.flag(g.Publishes)
	e.text(g.Filter)
	e.text(g.Client)
	e.public(g.Key)
	return e
}

// DecodeGrant reads what Encode wrote.
func DecodeGrant(document []byte) (Grant, error) {
	d := body(KindGrant, document)
	g := Grant{Publishes: d.flag(), Filter: d.text(), Client: d.text(), Key: d.public()}
	return g, d.end(KindGrant)
}

// An AccessList says who may use a relay. A plan signs only its Root, so that a TA holds none of it, however long it is.
type AccessList struct {
	// Grants are in the order of their digests.
	Grants []Grant
	// levels[0] holds those digests, and each further level is half as long.
	levels [][]Digest
}

// NewAccessList takes grants in any order, and drops those that repeat another.
func NewAccessList(grants []Grant) (*AccessList, error) {
	byDigest, leaves := make(map[Digest]Grant, len(grants)), make([]Digest, 0, len(grants))
	for _, grant := range grants {
		if err := CheckFilter(grant.Filter); err != nil {
			return nil, fmt.Errorf("the filter %q of client %s %w", grant.Filter, grant.Client, err)
		}
		if len(grant.Client) > MaxClientNameBytes {
			return nil, fmt.Errorf("a client's name has %d bytes, and the limit is %d", len(grant.Client), MaxClientNameBytes)
		}
		digest := sha256.Sum256(grant.Encode())
		byDigest[digest], leaves = grant, append(leaves, digest)
	}
	slices.SortFunc(leaves, compareDigests)
	if leaves = slices.Compact(leaves); len(leaves) > MaxGrants {
		return nil, fmt.Errorf("the relay has %d grants, and the limit is %d", len(leaves), MaxGrants)
	}
	list := &AccessList{levels: [][]Digest{leaves}}
	for _, leaf := range leaves {
		list.Grants = append(list.Grants, byDigest[leaf])
	}
	for level := leaves; len(level) > 1; list.levels = append(list.levels, level) {
		level = above(level)
	}
	return list, nil
}

func compareDigests(a, b Digest) int { return bytes.Compare(a[:], b[:]) }

func above(level []Digest) (parents []Digest) {
	for pair := range slices.Chunk(level, 2) {
		parents = append(parents, ProofRoot(pair[0], pair[1:]))
	}
	return parents
}

// ProofRoot returns the root that a proof leads to from a leaf. A node is the hash of its two children, the lesser first.
func ProofRoot(leaf Digest, proof []Digest) Digest {
	for _, sibling := range proof {
		if compareDigests(leaf, sibling) > 0 {
			leaf, sibling = sibling, leaf
		}
		leaf = sha256.Sum256(slices.Concat(leaf[:], sibling[:]))
	}
	return leaf
}

// Root stands for the whole list. That of an empty one is zero.
func (l *AccessList) Root() Digest {
	if top := l.levels[len(l.levels)-1]; len(top) > 0 {
		return top[0]
	}
	return Digest{}
}

// Digest returns that of one of the Grants.
func (l *AccessList) Digest(index int) Digest { return l.levels[0][index] }

// Find returns the index of the grant with this digest.
func (l *AccessList) Find(digest Digest) (index int, found bool) {
	return slices.BinarySearchFunc(l.levels[0], digest, compareDigests)
}

// Proof returns the siblings on the way from one of the Grants to the root.
func (l *AccessList) Proof(index int) (proof []Digest) {
	for _, level := range l.levels {
		if index^1 < len(level) {
			proof = append(proof, level[index^1])
		}
		index /= 2
	}
	return proof
}

// Pass is how a command shows the TA one of the Grants.
func (l *AccessList) Pass(index int) []byte {
	var e encoder
	e.blob(l.Grants[index].Encode())
	proof := l.Proof(index)
	e.count(len(proof))
	for _, sibling := range proof {
		e.raw(sibling[:])
	}
	return e
}

// Pages returns the list as bundles of grants. A grant's digest chooses its page, so one change rewrites one page.
func (l *AccessList) Pages() [][]byte {
	count := 1
	for count*pageGrants < len(l.Grants) {
		count *= 2
	}
	pages := make([][]byte, count)
	for i := range pages {
		pages[i] = begin(KindBundle)
	}
	for i, grant := range l.Grants {
		(*encoder)(&pages[int(l.Digest(i)[0])%count]).blob(grant.Encode())
	}
	return pages
}

// ErrOtherAccessList is OpenAccessList's error for pages that are not, or not all, of the plan's revision.
var ErrOtherAccessList = errors.New("the access list is not the one that the plan signs")

// OpenAccessList puts a list together from its pages, and checks it against a plan's root.
func OpenAccessList(root Digest, pages [][]byte) (*AccessList, error) {
	var grants []Grant
	for _, page := range pages {
		documents, err := DecodeBundle(page)
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			grant, err := DecodeGrant(document)
			if err != nil {
				return nil, err
			}
			grants = append(grants, grant)
		}
	}
	list, err := NewAccessList(grants)
	if err == nil && list.Root() != root {
		return nil, ErrOtherAccessList
	}
	return list, err
}
