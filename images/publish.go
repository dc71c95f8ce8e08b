package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// localRegistry names the images in an archive. No other party can publish under it.
const localRegistry = "localhost"

// writeArchive writes an OCI layout, for containerd, that also has the manifest.json of `docker save`.
// The library's own writer has no layout, and its order changes from run to run.
func writeArchive(name string, images []image) error {
	files := tree{}
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	var saved tarball.Manifest
	for _, each := range images {
		entry, err := addBlobs(files, each)
		if err != nil {
			return err
		}
		descriptor := each.descriptor
		descriptor.Annotations = map[string]string{
			"io.containerd.image.name": each.reference(localRegistry), "org.opencontainers.image.ref.name": each.reference(localRegistry),
		}
		index.Manifests, saved = append(index.Manifests, descriptor), append(saved, entry)
	}
	for name, value := range map[string]any{
		"index.json": index, "manifest.json": saved, "oci-layout": map[string]string{"imageLayoutVersion": "1.0.0"},
	} {
		text, err := json.Marshal(value)
		if err != nil {
			return err
		}
		files.add(name, text)
	}
	out, err := os.Create(name + ".partial")
	if err != nil {
		return err
	}
	if err := errors.Join(files.write(out), out.Close()); err != nil {
		return errors.Join(err, os.Remove(out.Name()))
	}
	return os.Rename(out.Name(), name)
}

func addBlobs(files tree, from image) (entry tarball.Descriptor, err error) {
	add := func(content []byte, readErr error) string {
		digest, _, hashErr := v1.SHA256(bytes.NewReader(content))
		err = errors.Join(err, readErr, hashErr)
		files.add("blobs/sha256/"+digest.Hex, content)
		return "blobs/sha256/" + digest.Hex
	}
	layers, err := from.Layers()
	add(from.RawManifest())
	entry = tarball.Descriptor{Config: add(from.RawConfigFile()), RepoTags: []string{from.reference(localRegistry)}}
	for _, layer := range layers {
		packed, openErr := layer.Compressed()
		if openErr != nil {
			return entry, openErr
		}
		entry.Layers = append(entry.Layers, add(io.ReadAll(packed)))
	}
	return entry, err
}

// push gives each tag an index of all its architectures. It logs in as `docker login` or `podman login` did.
func push(ctx context.Context, report io.Writer, registry string, images []image) error {
	var tags []name.Tag
	indexes := map[name.Tag]v1.ImageIndex{}
	for _, each := range images {
		tag, err := tagOf(registry, each)
		if err != nil {
			return err
		}
		if indexes[tag] == nil {
			tags, indexes[tag] = append(tags, tag), empty.Index
		}
		indexes[tag] = mutate.AppendManifests(indexes[tag], mutate.IndexAddendum{Add: each.Image, Descriptor: each.descriptor})
	}
	for _, tag := range tags {
		err := remote.WriteIndex(tag, indexes[tag], remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
		if err != nil {
			return fmt.Errorf("pushing %s: %w", tag, err)
		}
		digest, err := indexes[tag].Digest()
		if err != nil {
			return err
		}
		fmt.Fprintf(report, "pushed %s@%s\n", tag, digest)
	}
	return nil
}

// tagOf assumes no registry, so that a slip cannot publish to a public one.
func tagOf(registry string, of image) (name.Tag, error) {
	tag, err := name.NewTag(of.reference(strings.TrimSuffix(registry, "/")), name.StrictValidation)
	if err != nil {
		return tag, fmt.Errorf("pushing to %q: it must be a registry's host, with or without a path: %w", registry, err)
	}
	return tag, nil
}
