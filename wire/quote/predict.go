package quote

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"tidelock.dev/tidelock/wire"
)

const pageBytes = 4096

// Predict returns the digest that HASH_TA_MEMORY gives a running TA, from its signed file. The signer makes no difference.
//
// OP-TEE hashes each mapping that the TA cannot write, the smallest first and equal ones by content. Its loader leaves
// these: the ELF file's first page, and each read-only segment, filled with zeros to a whole page.
func Predict(signedTA []byte) (wire.Digest, error) {
	image, err := unwrap(signedTA)
	var regions [][]byte
	if err == nil {
		regions, err = readOnlyRegions(image)
	}
	if err != nil {
		return wire.Digest{}, fmt.Errorf("predicting the TA's measurement: %w", err)
	}
	slices.SortFunc(regions, func(a, b []byte) int { return cmp.Or(cmp.Compare(len(a), len(b)), bytes.Compare(a, b)) })
	return sha256.Sum256(slices.Concat(regions...)), nil
}

// signedHeader is OP-TEE's struct shdr. The hash, the signature, a UUID and a version follow it, and then the ELF file.
type signedHeader struct {
	Magic, Type, ImageBytes, Algorithm uint32
	HashBytes, SignatureBytes          uint16
}

const (
	headerMagic         = 0x4f545348
	typeBootstrap       = 1
	uuidAndVersionBytes = 16 + 4
)

func unwrap(signedTA []byte) ([]byte, error) {
	var header signedHeader
	size, err := binary.Decode(signedTA, binary.LittleEndian, &header)
	size += int(header.HashBytes) + int(header.SignatureBytes) + uuidAndVersionBytes
	switch {
	case err != nil || header.Magic != headerMagic:
		return nil, errors.New("this is not a signed TA: give the .ta file")
	case header.Type != typeBootstrap:
		return nil, errors.New("the TA is encrypted, or signed with a subkey: give one that is plainly signed, whose measurement is the same")
	case int64(len(signedTA)-size) != int64(header.ImageBytes):
		return nil, errors.New("the file does not have the size that its header states")
	}
	return signedTA[size:], nil
}

// readOnlyRegions refuses the layouts for which the loader merges segments or maps other files. Tidelock's TA has none of them.
func readOnlyRegions(image []byte) ([][]byte, error) {
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return nil, fmt.Errorf("reading its ELF file: %w", err)
	}
	if libraries, err := file.ImportedLibraries(); err != nil || len(libraries) > 0 {
		return nil, errors.Join(errors.New("it may load shared libraries, which are measured too"), err)
	}
	regions := [][]byte{pages(image[:min(len(image), pageBytes)])}
	address, offset := uint64(0), uint64(pageBytes) // where the segment before ended
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_LOAD {
			continue
		}
		writable := segment.Flags&elf.PF_W != 0
		switch {
		case segment.Off > uint64(len(image)) || segment.Filesz > uint64(len(image))-segment.Off:
			return nil, errors.New("a segment lies outside the file")
		case segment.Align != pageBytes || segment.Vaddr&^(pageBytes-1) < address || segment.Off < offset:
			return nil, errors.New("a segment shares a page with what is before it")
		case !writable && (segment.Off%pageBytes != 0 || segment.Filesz != segment.Memsz):
			return nil, errors.New("a read-only segment does not start a page, or is not all in the file")
		case !writable:
			regions = append(regions, pages(image[segment.Off:][:segment.Filesz]))
		}
		address, offset = segment.Vaddr+segment.Memsz, segment.Off+segment.Filesz
	}
	if len(regions) == 1 {
		return nil, errors.New("it has no read-only segment")
	}
	return regions, nil
}

func pages(content []byte) []byte {
	return slices.Concat(content, make([]byte, -len(content)&(pageBytes-1)))
}
