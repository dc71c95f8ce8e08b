package wire

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"testing"
)

func manyGrants(count int) (grants []Grant) {
	for i := range count {
		grants = append(grants, Grant{Publishes: i%2 == 0, Filter: fmt.Sprint("ward/", i/2, "/#"), Client: "bed", Key: senderKey.Public()})
	}
	return grants
}

func TestEveryProofLeadsToTheRootAtEverySize(t *testing.T) {
	stranger, roots := digestOf(subscriberGrant), map[Digest]bool{}
	for size := range 131 {
		list := must(NewAccessList(manyGrants(size)))
		equal(t, "grants", len(list.Grants), size)
		roots[list.Root()] = true
		for i, grant := range list.Grants {
			proof := list.Proof(i)
			at, found := list.Find(digestOf(grant))
			if !found || at != i || ProofRoot(list.Digest(i), proof) != list.Root() || len(proof) > bits.Len(uint(size-1)) {
				t.Fatalf("grant %d of %d was found at %d (%v), with the proof %x", i, size, at, found, proof)
			}
			if ProofRoot(stranger, proof) == list.Root() {
				t.Fatalf("the proof of grant %d of %d serves another", i, size)
			}
		}
		_, found := list.Find(stranger)
		equal(t, "a stranger is found", found, false)
	}
	equal(t, "different roots, and that of no grants", []any{len(roots), must(NewAccessList(nil)).Root()}, []any{131, Digest{}})
}

func TestTheOrderOfGrantsAndTheirRepeatsDoNotMatter(t *testing.T) {
	grants := manyGrants(9)
	want := must(NewAccessList(grants))
	slices.Reverse(grants)
	got := must(NewAccessList(append(grants, grants[:4]...)))
	equal(t, "root and pages", []any{got.Root(), got.Pages()}, []any{want.Root(), want.Pages()})
}

func TestPagesGiveTheListAgain(t *testing.T) {
	for size, count := range map[int]int{0: 1, 1: 1, 512: 1, 513: 2, 1025: 4} {
		list := must(NewAccessList(manyGrants(size)))
		pages := list.Pages()
		equal(t, fmt.Sprint("pages of ", size), len(pages), count)
		slices.Reverse(pages)
		equal(t, "the same grants", slices.Equal(must(OpenAccessList(list.Root(), pages)).Grants, list.Grants), true)
	}
}

func TestOneMoreGrantRewritesOnePageAndNoMixOfRevisionsOpens(t *testing.T) {
	before, after := must(NewAccessList(manyGrants(1100))), must(NewAccessList(manyGrants(1101)))
	old, changed := before.Pages(), 0
	for i, page := range after.Pages() {
		if !slices.Equal(page, old[i]) {
			changed++
		}
	}
	equal(t, "pages that changed", changed, 1)
	for name, pages := range map[string][][]byte{"the old pages": old, "a page short": after.Pages()[1:], "no pages": nil} {
		_, err := OpenAccessList(after.Root(), pages)
		equal(t, name, errors.Is(err, ErrOtherAccessList), true)
	}
	_, err := OpenAccessList(before.Root(), [][]byte{old[0][:len(old[0])-1]})
	wantError(t, err, "malformed bundle: cut short")
	_, err = OpenAccessList(before.Root(), [][]byte{vector(t, "packet-first")})
	wantError(t, err, "malformed grant: it is something else")
}

func TestTheLongestListOfTheLargestGrantsFitsItsPagesAndProofs(t *testing.T) {
	grants, name := make([]Grant, MaxGrants+1), strings.Repeat("n", MaxClientNameBytes)
	for i := range grants {
		grants[i] = Grant{Filter: fmt.Sprintf("%0*d", MaxFilterBytes, i), Client: name, Key: senderKey.Public()}
	}
	wantError(t, grantsError(grants...), "the relay has 65537 grants, and the limit is 65536")
	grants[MaxGrants] = grants[0]
	list := must(NewAccessList(grants))
	pages := list.Pages()
	equal(t, "pages, and digests in a proof", []int{len(pages), len(list.Proof(0))}, []int{MaxAccessPages, MaxProofDigests})
	equal(t, "a page is too large", slices.ContainsFunc(pages, func(page []byte) bool { return len(page) > MaxBundleBytes }), false)
}

func TestGrantsThatNoListTakes(t *testing.T) {
	wantError(t, grantsError(Grant{Filter: "ward/#/ecg", Client: "bed-7"}), `the filter "ward/#/ecg" of client bed-7 must have + only as a whole level`)
	wantError(t, grantsError(Grant{Filter: strings.Repeat("x", 257)}), "must have 1 to 256 bytes")
	wantError(t, grantsError(Grant{Filter: "#", Client: strings.Repeat("n", 254)}), "a client's name has 254 bytes, and the limit is 253")
}

func grantsError(grants ...Grant) error {
	_, err := NewAccessList(grants)
	return err
}
