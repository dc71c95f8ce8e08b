package wire

// An ExportID names a sealed array.
type ExportID struct {
	Lane   ID
	Number uint64
}

// A ChunkHeader is the clear part of a chunk.
type ChunkHeader struct {
	Origin ExportID
	Index  uint32
	// Last ends the sealed array.
	Last bool
	// Packed says that a scan made the array, so that its rows are in order and its chunks small. Only
	// such an array can be a scan's input. Any can be imported, if it fits.
	Packed bool
}

// DecodeChunkHeader reads the start of a chunk.
func DecodeChunkHeader(chunk []byte) (ChunkHeader, error) {
	d := body(KindChunk, chunk)
	var header ChunkHeader
	d.fill(header.Origin.Lane[:])
	header.Origin.Number, header.Index = d.u64(), d.u32()
	d.take(8 + 8 + 8 + 2) // the revision and the label, which are for the TA
	header.Last, header.Packed = d.flag(), d.flag()
	d.take(len(d.rest))
	return header, d.end(KindChunk)
}

// ChunkOrigin returns the sealed array that a chunk belongs to.
func ChunkOrigin(chunk []byte) (ExportID, error) {
	header, err := DecodeChunkHeader(chunk)
	return header.Origin, err
}
