package wire

import "slices"

// A bundle is one message of an instance's log. It holds plans, certificates, lane starts, audit
// segments and result parts, in the order in which they were made.

// EncodeBundle packs as many of the documents as fit in one bundle, and returns the rest.
func EncodeBundle(documents [][]byte) (bundle []byte, rest [][]byte) {
	count, size := 0, headerBytes
	for ; count < len(documents) && (count == 0 || size+4+len(documents[count]) <= MaxBundleBytes); count++ {
		size += 4 + len(documents[count])
	}
	e := slices.Grow(begin(KindBundle), size)
	for _, document := range documents[:count] {
		e.blob(document)
	}
	return e, documents[count:]
}

// JoinBundles returns one bundle with the documents of several, which EncodeBundle made and which fit together.
func JoinBundles(bundles [][]byte) []byte {
	joined := slices.Clip(bundles[0])
	for _, bundle := range bundles[1:] {
		joined = append(joined, bundle[headerBytes:]...)
	}
	return joined
}

// DecodeBundle returns a bundle's documents.
func DecodeBundle(bundle []byte) ([][]byte, error) {
	d := body(KindBundle, bundle)
	var documents [][]byte
	for len(d.rest) > 0 {
		document := d.blob()
		if KindOf(document) == 0 {
			d.fail("it holds something that is not a document")
		}
		documents = append(documents, document)
	}
	if err := d.end(KindBundle); err != nil {
		return nil, err
	}
	return documents, nil
}
