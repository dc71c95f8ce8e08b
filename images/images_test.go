package main

import (
	"archive/tar"
	"bytes"
	"debug/buildinfo"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The tests pack what `make images` ships, from this machine's architecture.
var bin = filepath.Join("..", "dist", runtime.GOARCH, "bin")

func native() *builder { return must(newBuilder("..", bin, "/", runtime.GOARCH, "1.2.3")) }

var built = sync.OnceValues(func() ([]image, error) { return native().buildAll() })

func allImages(t *testing.T) []image {
	if _, err := exec.LookPath("dpkg"); err != nil {
		t.Skip("the images are made of Debian's packages")
	}
	images, err := built()
	check(t, err)
	return images
}

// unpack writes an archive's files under a new folder, and returns those that can be run.
func unpack(t *testing.T, from io.ReadCloser) (root string, executables []string) {
	root = t.TempDir()
	check(t, os.Chmod(root, 0o755))
	for archive := tar.NewReader(from); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			check(t, from.Close())
			return root, executables
		}
		if check(t, err); header.Uid != 0 || header.Mode&^0o755 != 0 {
			t.Errorf("%s has the owner %d and the mode %o", header.Name, header.Uid, header.Mode)
		}
		if header.Typeflag == tar.TypeReg {
			check(t, os.MkdirAll(filepath.Join(root, path.Dir(header.Name)), 0o755))
			check(t, os.WriteFile(filepath.Join(root, header.Name), must(io.ReadAll(archive)), header.FileInfo().Mode()))
			if header.Mode&0o111 != 0 && !strings.Contains(header.Name, ".so") {
				executables = append(executables, header.Name)
			}
		}
	}
}

func TestWhatEachImageHolds(t *testing.T) {
	programs := map[string][]string{
		"operator": {"usr/bin/tidelock-gate", "usr/bin/tidelock-operator"}, "verifier": {"usr/bin/tidelock-verifier"},
		"agent": {"usr/bin/tidelock-agent", "usr/bin/tidelock-host"}, "nats": {"usr/bin/nats-server"},
	}
	for _, each := range allImages(t) {
		t.Run(each.name, func(t *testing.T) {
			config := must(each.ConfigFile()).Config
			if config.User != "65532:65532" || config.Labels["org.opencontainers.image.version"] != "1.2.3" {
				t.Errorf("its configuration is %+v", config)
			}
			root, executables := unpack(t, mutate.Extract(each))
			if !slices.Equal(executables, programs[each.name]) {
				t.Errorf("its programs are %v", executables)
			}
			for _, program := range executables {
				for _, module := range must(buildinfo.ReadFile(filepath.Join(root, program))).Deps {
					_, err := os.Stat(filepath.Join(root, docs, module.Path))
					check(t, err)
					if each.name == "agent" && slices.Contains([]string{
						"k8s.io/client-go", "k8s.io/api", "sigs.k8s.io/controller-runtime", "github.com/nats-io/nats-server/v2",
					}, module.Path) {
						t.Errorf("%s holds %s", program, module.Path)
					}
				}
				runInside(t, root, "/"+program, "--help")
			}
			if each.name == "agent" {
				for _, licence := range []string{"libzmq5/copyright", "crates/ring-*/LICENSE", "lua/LICENSE", "tidelock.dev/tidelock/LICENSE", "go/LICENSE"} {
					if must(filepath.Glob(filepath.Join(root, docs, licence))) == nil {
						t.Errorf("it lacks %s", licence)
					}
				}
			}
		})
	}
}

// runInside runs a program with only the image's files, which shows that no library is missing.
func runInside(t *testing.T, root, program string, arguments ...string) {
	command := &exec.Cmd{Path: program, Args: append([]string{program}, arguments...), Dir: "/", Env: []string{}}
	command.SysProcAttr = &syscall.SysProcAttr{Chroot: root, Credential: &syscall.Credential{Uid: 65532, Gid: 65532}}
	if os.Getuid() != 0 {
		t.Logf("%s was not run: chroot takes root", program)
	} else if out, err := command.CombinedOutput(); err != nil {
		t.Errorf("%s: %v: %s", program, err, out)
	}
}

func TestTheArchiveIsReproducibleAndHasBothFormats(t *testing.T) {
	images := slices.Clone(allImages(t))
	first, second := filepath.Join(t.TempDir(), "images.tar"), filepath.Join(t.TempDir(), "images.tar")
	check(t, writeArchive(first, images))
	images[2] = must(native().build(recipes[2]))
	check(t, writeArchive(second, images))
	if !bytes.Equal(must(os.ReadFile(first)), must(os.ReadFile(second))) {
		t.Error("a second build differs from the first")
	}

	folder, _ := unpack(t, must(os.Open(first)))
	index := must(layout.ImageIndexFromPath(folder))
	for i, entry := range must(index.IndexManifest()).Manifests {
		reference := entry.Annotations["io.containerd.image.name"]
		if reference != "localhost/tidelock-"+recipes[i].name+":1.2.3" {
			t.Errorf("image %d is named %q", i, reference)
		}
		check(t, validate.Image(must(index.Image(entry.Digest)), validate.Fast))
		saved := must(tarball.ImageFromPath(first, new(must(name.NewTag(reference)))))
		if must(saved.ConfigName()) != must(images[i].ConfigName()) {
			t.Errorf("manifest.json has another image for %s", reference)
		}
	}
}

func TestPushJoinsTheArchitectures(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	prefix := server.Listener.Addr().String() + "/edge"

	// Two different images stand for the two architectures, since a cross build takes minutes.
	pair := []image{allImages(t)[1], allImages(t)[3]}
	for i, arch := range []string{"amd64", "arm64"} {
		pair[i].name, pair[i].descriptor.Platform = "agent", &v1.Platform{OS: "linux", Architecture: arch}
	}
	check(t, push(t.Context(), io.Discard, prefix+"/", pair))
	for _, each := range pair {
		pulled := must(remote.Image(must(name.NewTag(prefix+"/tidelock-agent:1.2.3")), remote.WithPlatform(*each.descriptor.Platform)))
		if check(t, validate.Image(pulled)); must(pulled.Digest()) != each.descriptor.Digest {
			t.Errorf("%v got another's image", each.descriptor.Platform)
		}
	}
}

func TestWhatCannotBeShippedIsRefused(t *testing.T) {
	allImages(t)
	foreign, unowned := native(), native()
	foreign.system.machine++
	delete(unowned.system.owners, path.Join("/lib", unowned.system.triplet, "libzmq.so.5"))
	_, foreignErr := foreign.build(recipes[2])
	_, unownedErr := unowned.build(recipes[2])
	_, archErr := openSysroot("/", "mips")
	_, tagErr := tagOf("edge", image{name: "agent", version: "1"})
	for want, err := range map[string]error{
		"it was built for": foreignErr, "libzmq.so.5: no Debian package": unownedErr, "amd64 or arm64": archErr,
		"has no licence file": addLicences(tree{}, "bare", t.TempDir()), "a registry's host": tagErr,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, and should have: %s", err, want)
		}
	}
}
