package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
)

// A tree is a set of files by their paths. A folder's path ends in a slash.
type tree map[string]file

type file struct {
	content []byte
	mode    int64
}

func (t tree) add(name string, content []byte)        { t.put(name, file{content, 0o644}) }
func (t tree) addProgram(name string, content []byte) { t.put(name, file{content, 0o755}) }

func (t tree) put(name string, f file) {
	t[name] = f
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		t[folder+"/"] = file{mode: 0o755}
	}
}

func (t tree) copy(name, from string) error {
	content, err := os.ReadFile(from)
	if err == nil {
		t.add(name, content)
	}
	return err
}

func (t tree) bytes() (total int64) {
	for _, f := range t {
		total += int64(len(f.content))
	}
	return total
}

// write makes a tar archive that depends on nothing but the files: they are sorted, root's, and from 1970.
func (t tree) write(to io.Writer) error {
	archive := tar.NewWriter(to)
	for _, name := range slices.Sorted(maps.Keys(t)) {
		f := t[name]
		header := &tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: f.mode, Size: int64(len(f.content)), ModTime: time.Unix(0, 0)}
		if strings.HasSuffix(name, "/") {
			header.Typeflag = tar.TypeDir
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(f.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (t tree) layer() (layer v1.Layer, packedBytes int64, err error) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := errors.Join(t.write(packer), packer.Close()); err != nil {
		return nil, 0, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }
	layer, err = tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
	return layer, int64(packed.Len()), err
}
