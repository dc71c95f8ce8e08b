package main

import (
	"fmt"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// user is by number, so that a kubelet can check runAsNonRoot.
const user = "65532:65532"

// A recipe says what one image holds. Its first program is the entrypoint.
type recipe struct {
	name, description string
	programs          []string
	embedsTA          bool
}

var recipes = []recipe{
	{name: "operator", description: "Tidelock's operator and gate", programs: []string{"tidelock-operator", "tidelock-gate"}},
	{name: "verifier", description: "Tidelock's verifier", programs: []string{"tidelock-verifier"}},
	{name: "agent", description: "Tidelock's node agent", programs: []string{"tidelock-agent", "tidelock-host"}, embedsTA: true},
	{name: "nats", description: "The stock NATS server, for Tidelock", programs: []string{"nats-server"}},
}

// An image is a recipe made for one architecture.
type image struct {
	v1.Image
	name, version              string
	descriptor                 v1.Descriptor
	packedBytes, unpackedBytes int64
}

func (i image) reference(registry string) string {
	return registry + "/tidelock-" + i.name + ":" + i.version
}

// A builder makes the images of one architecture.
type builder struct {
	repository, bin, arch, version string
	system                         *sysroot
}

func newBuilder(repository, bin, root, arch, version string) (*builder, error) {
	system, err := openSysroot(root, arch)
	return &builder{repository: repository, bin: bin, arch: arch, version: version, system: system}, err
}

func (b *builder) buildAll() (images []image, err error) {
	for _, r := range recipes {
		built, err := b.build(r)
		if err != nil {
			return nil, fmt.Errorf("making the %s image for %s: %w", r.name, b.arch, err)
		}
		images = append(images, built)
	}
	return images, nil
}

func (b *builder) build(r recipe) (image, error) {
	built := image{name: r.name, version: b.version}
	trees, err := b.trees(r)
	if err != nil {
		return built, err
	}
	labels := map[string]string{
		"org.opencontainers.image.title":       "tidelock-" + r.name,
		"org.opencontainers.image.description": r.description + ". The licences of its parts are in /usr/share/doc.",
		"org.opencontainers.image.version":     b.version,
		"org.opencontainers.image.licenses":    "Apache-2.0",
	}
	config := &v1.ConfigFile{OS: "linux", Architecture: b.arch, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{
		User: user, Entrypoint: []string{"/usr/bin/" + r.programs[0]}, Env: []string{"PATH=/usr/bin"}, Labels: labels,
	}}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	if built.Image, err = mutate.ConfigFile(base, config); err != nil {
		return built, err
	}
	for _, files := range trees {
		layer, packedBytes, err := files.layer()
		if err != nil {
			return built, err
		}
		if built.Image, err = mutate.AppendLayers(built.Image, layer); err != nil {
			return built, err
		}
		built.packedBytes += packedBytes
		built.unpackedBytes += files.bytes()
	}
	descriptor, err := partial.Descriptor(built.Image)
	if err != nil {
		return built, err
	}
	built.descriptor = v1.Descriptor{MediaType: descriptor.MediaType, Size: descriptor.Size, Digest: descriptor.Digest, Platform: config.Platform()}
	return built, nil
}

// trees returns an image's layers. What changes least comes first, so an upgrade sends a node only the programs.
func (b *builder) trees(r recipe) ([]tree, error) {
	base, libraries, programs := tree{}, tree{}, tree{}
	base.add("etc/passwd", []byte("root:x:0:0::/:/sbin/nologin\nnonroot:x:"+user+"::/:/sbin/nologin\n"))
	base.add("etc/group", []byte("root:x:0:\nnonroot:x:65532:\n"))
	if err := b.system.addRoots(base); err != nil {
		return nil, err
	}
	for _, name := range r.programs {
		program, err := os.ReadFile(filepath.Join(b.bin, name))
		if err != nil {
			return nil, fmt.Errorf("%w: use make images, which compiles it", err)
		}
		programs.addProgram("usr/bin/"+name, program)
		if err := b.system.addLibraries(libraries, program); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if err := addGoLicences(programs, b.repository, program); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if r.embedsTA {
		if err := b.addSimulatedTAs(libraries, programs); err != nil {
			return nil, fmt.Errorf("the simulated TAs: %w", err)
		}
	}
	return []tree{base, libraries, programs}, nil
}

// addSimulatedTAs adds only what they need: the agent runs its own copies from memory.
func (b *builder) addSimulatedTAs(libraries, programs tree) error {
	for _, name := range []string{"tidelock-simulated", "tidelock-simulated-lua"} {
		ta, err := os.ReadFile(filepath.Join(b.bin, name))
		if err == nil {
			err = b.system.addLibraries(libraries, ta)
		}
		if err == nil {
			err = addRustLicences(programs, b.repository, name, b.system.rustTarget)
		}
		if err != nil {
			return err
		}
	}
	return addLuaLicence(programs, b.repository)
}
