package quote

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"slices"
	"strings"
	"testing"
)

// No recorded quote comes with its TA, so these tests hold Predict only to a reading of OP-TEE's source.

func segment(flags elf.ProgFlag, offset, size uint64) elf.Prog64 {
	return elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(flags), Off: offset, Vaddr: offset - pageBytes, Filesz: size, Memsz: size, Align: pageBytes}
}

func encode(value any) []byte {
	encoded, err := binary.Append(nil, binary.LittleEndian, value)
	if err != nil {
		panic(err)
	}
	return encoded
}

// imageOf has six pages. Each after the first is filled with its own number, counted down.
func imageOf(segments ...elf.Prog64) []byte {
	header := elf.Header64{Type: uint16(elf.ET_DYN), Version: 1, Phoff: 64, Phentsize: 56, Phnum: uint16(len(segments))}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	image := pages(slices.Concat(encode(header), encode(segments)))
	for fill := byte(5); fill > 0; fill-- {
		image = append(image, bytes.Repeat([]byte{fill}, pageBytes)...)
	}
	return image
}

func signed(kind uint32, signatureBytes uint16, image []byte) []byte {
	header := signedHeader{Magic: headerMagic, Type: kind, ImageBytes: uint32(len(image)), HashBytes: 32, SignatureBytes: signatureBytes}
	return slices.Concat(encode(header), make([]byte, 32+int(signatureBytes)+uuidAndVersionBytes), image)
}

func TestTheMeasurementIsOfReadOnlyPagesBySizeAndThenContent(t *testing.T) {
	image := imageOf(segment(elf.PF_R|elf.PF_X, 0x1000, 0x1010), segment(elf.PF_R, 0x3000, 0x20), segment(elf.PF_R|elf.PF_W, 0x4008, 0x100))
	want := sha256.Sum256(slices.Concat(
		image[0x3000:0x3020], make([]byte, 0xfe0), // 3 comes before the 0x7f that starts an ELF file
		image[:0x1000],
		image[0x1000:0x2010], make([]byte, 0xff0),
	))
	for _, signatureBytes := range []uint16{256, 512} {
		if got, err := Predict(signed(typeBootstrap, signatureBytes, image)); err != nil || got != want {
			t.Errorf("with a signature of %d bytes: got %v (%v), want %x", signatureBytes, got, err, want)
		}
	}
}

func TestWhatCannotBePredictedIsRefused(t *testing.T) {
	code := segment(elf.PF_R|elf.PF_X, 0x1000, 0x1010)
	with := func(segments ...elf.Prog64) []byte { return signed(typeBootstrap, 256, imageOf(segments...)) }
	for want, file := range map[string][]byte{
		"not a signed TA":       imageOf(code),
		"give the .ta file":     nil,
		"encrypted":             signed(2, 256, imageOf(code)),
		"does not have the":     with(code)[:100],
		"reading its ELF":       signed(typeBootstrap, 256, []byte("text")),
		"outside the file":      with(segment(elf.PF_R, 0x1000, 1<<40)),
		"shares a page":         with(code, segment(elf.PF_R|elf.PF_W, 0x2010, 8)),
		"does not start a page": with(segment(elf.PF_R, 0x1008, 8)),
		"no read-only segment":  with(segment(elf.PF_R|elf.PF_W, 0x1000, 8)),
	} {
		if _, err := Predict(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}
