package wire

import (
	"bytes"
	"fmt"
)

// A node attests both of its TAs in one answer to one challenge. It offers that in its request, and does so only if the
// challenge accepts: an older verifier would discard such an answer whole.
const luaOffer = 1

// ChallengeRequest is the request of a node that can attest the TA with Lua too. An older node's is empty.
func ChallengeRequest() []byte { return []byte{luaOffer} }

// OffersLua reports whether a request for a challenge says so.
func OffersLua(request []byte) bool { return bytes.HasPrefix(request, ChallengeRequest()) }

// A Challenge is the verifier's answer to that request.
type Challenge struct {
	Nonce Nonce
	// Lua says that the large TA's evidence may come with the small one's.
	Lua bool
}

// Encode returns the challenge's bytes.
func (c Challenge) Encode() []byte {
	if c.Lua {
		return append(c.Nonce[:], luaOffer)
	}
	return c.Nonce[:]
}

// DecodeChallenge reads a challenge.
func DecodeChallenge(answer []byte) (c Challenge, err error) {
	rest := answer[copy(c.Nonce[:], answer):]
	if c.Lua = OffersLua(rest); !bytes.Equal(answer, c.Encode()) {
		return c, fmt.Errorf("%w: the challenge has %d bytes", ErrMalformed, len(answer))
	}
	return c, nil
}

// JoinEvidence makes a node's answer from the evidence of its small TA, and that of its large one or nil.
func JoinEvidence(small, large []byte) []byte {
	if large == nil {
		return small
	}
	bundle, _ := EncodeBundle([][]byte{small, large}) // both are far smaller than a bundle
	return bundle
}

// SplitEvidence undoes JoinEvidence. Anything else comes back as small, for OpenEvidence to refuse.
func SplitEvidence(answer []byte) (small, large []byte) {
	if documents, err := DecodeBundle(answer); err == nil && len(documents) == 2 {
		return documents[0], documents[1]
	}
	return answer, nil
}
